//! Spans that follow the GenAI conventions of OpenTelemetry 1.41.
//!
//! A run outlives its processes, so the one that ends a span may not be the one that began it. That takes a span whose
//! id and start are given, which the SDK's tracer cannot make. So spans are built here and handed to its processor.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use convoke_proto::Usage;
use opentelemetry::{
    Array, InstrumentationScope, KeyValue, Value,
    trace::{Event, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState},
};
use opentelemetry_sdk::trace::{SamplingDecision, SpanData, SpanProcessor};

use crate::{content, export::pipeline};

const SCHEMA: &str = "https://opentelemetry.io/schemas/1.41.0";

/// One span's place in a trace that is being recorded. It displays as a W3C `traceparent`.
#[derive(Clone, Copy)]
pub struct TraceContext {
    trace: TraceId,
    span: SpanId,
}

impl TraceContext {
    /// The root of a new trace, unless nothing is traced or the sampler passes this one over.
    pub fn begin() -> Option<Self> {
        let config = &pipeline()?.config;
        let trace = config.id_generator.new_trace_id();
        let sampled = config.sampler.should_sample(None, trace, "invoke_workflow", &SpanKind::Internal, &[], &[]);
        (sampled.decision == SamplingDecision::RecordAndSample)
            .then(|| Self { trace, span: config.id_generator.new_span_id() })
    }

    /// `None` also when this process does not trace.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let (trace, span) = traceparent.strip_prefix("00-")?.strip_suffix("-01")?.split_once('-')?;
        pipeline()?;
        Some(Self { trace: TraceId::from_hex(trace).ok()?, span: SpanId::from_hex(span).ok()? })
    }

    /// The span of one of this run's calls. Every coordinator and worker arrives at the same id.
    pub fn of_call(self, call: u32) -> Self {
        // Any odd factor keeps the calls apart. A large one makes their ids look unrelated.
        let offset = u64::from(call).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { span: u64::from_be_bytes(self.span.to_bytes()).wrapping_add(offset).into(), ..self }
    }

    fn new_child(self) -> Self {
        Self { span: pipeline().map_or(SpanId::INVALID, |it| it.config.id_generator.new_span_id()), ..self }
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-01", self.trace, self.span)
    }
}

/// Nothing is exported until it is ended.
pub struct Span(Box<SpanData>);

impl Span {
    pub fn workflow(run: TraceContext, name: &str) -> Self {
        let mut span = Self::new("invoke_workflow", name, run, SpanId::INVALID);
        span.text("gen_ai.workflow.name", name);
        span
    }

    pub fn agent(run: TraceContext, call: u32, name: &str) -> Self {
        let mut span = Self::new("invoke_agent", name, run.of_call(call), run.span);
        span.text("gen_ai.agent.name", name);
        span
    }

    pub fn chat(agent: TraceContext, provider: &str, model: &str) -> Self {
        let mut span = Self::new("chat", model, agent.new_child(), agent.span);
        span.remote().model(provider, model);
        span
    }

    pub fn tool(agent: TraceContext, name: &str) -> Self {
        let mut span = Self::new("execute_tool", name, agent.new_child(), agent.span);
        span.text("gen_ai.tool.name", name).text("gen_ai.tool.type", "function");
        span
    }

    fn new(operation: &'static str, subject: &str, own: TraceContext, parent: SpanId) -> Self {
        let (now, scope) = (SystemTime::now(), InstrumentationScope::builder("convoke"));
        Self(Box::new(SpanData {
            span_context: SpanContext::new(own.trace, own.span, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: parent,
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: format!("{operation} {subject}").into(),
            start_time: now,
            end_time: now,
            attributes: vec![KeyValue::new("gen_ai.operation.name", operation)],
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: scope.with_version(env!("CARGO_PKG_VERSION")).with_schema_url(SCHEMA).build(),
        }))
    }

    /// Another process does the work.
    pub fn remote(&mut self) -> &mut Self {
        self.0.span_kind = SpanKind::Client;
        self
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) -> &mut Self {
        self.0.attributes.push(KeyValue::new(key, value));
        self
    }

    /// An empty value is left out.
    pub fn text(&mut self, key: &'static str, value: &str) -> &mut Self {
        if value.is_empty() { self } else { self.set(key, value.to_owned()) }
    }

    pub fn count(&mut self, key: &'static str, value: impl Into<u64>) -> &mut Self {
        self.set(key, i64::try_from(value.into()).unwrap_or(i64::MAX))
    }

    /// For whatever a script, a model or a tool wrote, which is left out unless it has been asked for.
    pub fn content<T: ToString>(&mut self, key: &'static str, value: impl FnOnce() -> T) -> &mut Self {
        if content::is_captured() { self.set(key, value().to_string()) } else { self }
    }

    pub fn model(&mut self, provider: &str, id: &str) -> &mut Self {
        let well_known = match provider {
            "gemini" => "gcp.gemini",
            "mistral" => "mistral_ai",
            "xai" => "x_ai",
            other => other,
        };
        self.text("gen_ai.provider.name", well_known).text("gen_ai.request.model", id)
    }

    /// A call's session is one conversation, whichever workers host it.
    pub fn conversation(&mut self, run_id: &str, agent: u32) -> &mut Self {
        self.set("gen_ai.conversation.id", format!("{run_id}/{agent}"))
    }

    pub fn finish_reason(&mut self, reason: &'static str) -> &mut Self {
        self.set("gen_ai.response.finish_reasons", Value::Array(Array::String(vec![reason.into()])))
    }

    pub fn usage(&mut self, usage: &Usage) -> &mut Self {
        self.count("gen_ai.usage.input_tokens", usage.total().saturating_sub(usage.output))
            .count("gen_ai.usage.output_tokens", usage.output)
            .count("gen_ai.usage.cache_read.input_tokens", usage.cache_read)
            .count("gen_ai.usage.cache_creation.input_tokens", usage.cache_write);
        match usage.known_cost() {
            Some(cost) => self.set("convoke.cost_usd", cost),
            None => self,
        }
    }

    /// `message` may quote a prompt or a tool's output, so it counts as content.
    pub fn fail(&mut self, kind: &'static str, message: &str) -> &mut Self {
        let description = if content::is_captured() { content::clipped(message) } else { kind };
        self.0.status = Status::error(description.to_owned());
        self.set("error.type", kind)
    }

    pub fn event(&mut self, name: &'static str, at_ms: u64) {
        self.0.events.events.push(Event::new(name, time(at_ms), Vec::new(), 0));
    }

    /// Ends a span that began when it was made.
    pub fn end(mut self) {
        self.0.end_time = SystemTime::now();
        self.export();
    }

    /// Ends a span whose times come from a journal.
    pub fn end_between(mut self, start_ms: u64, end_ms: u64) {
        // The end's millisecond is included, or a child that ended within it would outlast its parent.
        (self.0.start_time, self.0.end_time) = (time(start_ms), time(end_ms.max(start_ms) + 1));
        self.export();
    }

    fn export(self) {
        if let Some(pipeline) = pipeline() {
            pipeline.processor.on_end(*self.0);
        }
    }
}

fn time(ms: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(ms)
}
