//! The spans and metrics of a job's model requests and tool calls. Their parent, the agent's span, is the run's
//! owner's to end, so it survives this worker.

use std::{collections::HashMap, fmt::Display, time::Instant};

use convoke_proto::{Job, Reply, ToolCall, Usage, transcript_entry::Kind};
use convoke_telemetry::{Span, TraceContext, content, metrics};
use serde_json::{Value, json};

use crate::{
    control::Halt,
    model::{self, Fault, FaultKind, Message, Reading, Request},
    providers::Provider,
};

const LONGEST_TOOL_NAME: usize = 128;

/// Counts a slot as busy for as long as it lives.
pub(crate) struct Busy(());

impl Busy {
    pub(crate) fn new() -> Self {
        metrics::worker().map(|it| it.busy.inc());
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        metrics::worker().map(|it| it.busy.dec());
    }
}

pub(crate) struct Observer {
    parent: Option<TraceContext>,
    run_id: String,
    agent: u32,
    /// The calls that an agent runs by itself, by id, until their results arrive.
    followed: HashMap<String, ToolUse>,
}

impl Observer {
    pub(crate) fn new(job: &Job) -> Self {
        tracing::info!(run = job.run_id, agent = job.agent, resuming = job.resuming, "hosting an agent");
        let parent = TraceContext::parse(&job.traceparent).map(|run| run.of_call(job.call));
        Self { parent, run_id: job.run_id.clone(), agent: job.agent, followed: HashMap::new() }
    }

    pub(crate) fn request(&self, provider: &Provider, request: &Request) -> Exchange {
        let span = self.parent.map(|parent| {
            let mut span = Span::chat(parent, &provider.name, request.model_id);
            span.conversation(&self.run_id, self.agent)
                .content("gen_ai.system_instructions", || json!([content::text_part(request.system)]))
                .content("gen_ai.input.messages", || since_last_reply(&request.messages));
            if let Ok(url) = &provider.base_url {
                span.text("server.address", url.host_str().unwrap_or_default())
                    .count("server.port", url.port_or_known_default().unwrap_or_default());
            }
            if let Some(cap) = request.facts.output_cap() {
                span.count("gen_ai.request.max_tokens", cap);
            }
            span
        });
        Exchange { span, model: format!("{}/{}", provider.name, request.model_id), began: Instant::now() }
    }

    pub(crate) fn tool(&self, call: &ToolCall, arguments: &dyn Display) -> ToolUse {
        // An agent that names no tool gives a title, which may be a whole command.
        let is_a_name = call.name.len() <= LONGEST_TOOL_NAME
            && call.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let name = if is_a_name { &call.name } else { "other" };
        let span = self.parent.map(|parent| {
            let mut span = Span::tool(parent, name);
            span.text("gen_ai.tool.call.id", &call.id)
                .content("gen_ai.tool.call.arguments", || content::clipped(&arguments.to_string()).to_owned());
            span
        });
        ToolUse { span, name: name.to_owned(), began: Instant::now(), outcome: "interrupted" }
    }

    /// For an agent whose tool calls are only reported to us.
    pub(crate) fn follow(&mut self, steps: &[Kind]) {
        for step in steps {
            match step {
                Kind::Reply(reply) => {
                    for call in &reply.tool_calls {
                        self.followed.insert(call.id.clone(), self.tool(call, &call.arguments_json));
                    }
                }
                Kind::ToolResult(result) => {
                    if let Some(tool) = self.followed.remove(&result.id) {
                        tool.end(&result.output, result.is_error);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Earlier spans hold the rest. With the whole history in each, a session's spans would grow with its square.
fn since_last_reply(messages: &[Message]) -> Value {
    let new = messages.rsplit(|message| matches!(message, Message::Reply(_))).next().unwrap_or_default();
    let shaped = new.iter().filter_map(|message| match message {
        Message::User(text) => Some(content::user(text)),
        Message::Result(result) => Some(content::tool_result(result)),
        Message::Reply(_) => None,
    });
    shaped.collect()
}

/// One request to a model.
pub(crate) struct Exchange {
    span: Option<Span>,
    model: String,
    began: Instant,
}

impl Exchange {
    pub(crate) fn end(self, reply: &Result<Result<Reply, Fault>, Halt>, reading: &Reading, usage: Option<Usage>) {
        let outcome = match reply {
            Ok(Ok(_)) => "ok",
            Ok(Err(fault)) => fault_name(fault.kind),
            Err(_) => "interrupted",
        };
        if let Ok(Err(_)) = reply {
            tracing::info!(model = self.model, outcome, "a request to a model has failed");
        }
        metrics::worker().inspect(|it| it.model_request(&self.model, outcome, self.began.elapsed(), usage));

        let Some(mut span) = self.span else { return };
        let identity = reading.identity();
        span.text("gen_ai.response.id", &identity.id).text("gen_ai.response.model", &identity.model);
        if let Some(usage) = &usage {
            span.usage(usage);
        }
        match reply {
            Ok(Ok(reply)) => {
                let reason = finish_reason(reply);
                span.finish_reason(reason).content("gen_ai.output.messages", || json!([content::reply(reply, reason)]))
            }
            Ok(Err(fault)) => span.fail(outcome, &fault.detail()),
            Err(_) => span.fail(outcome, "the agent was cancelled or ran out of time"),
        };
        span.end();
    }
}

fn fault_name(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::RateLimited => "rate_limited",
        FaultKind::Transient => "transient",
        FaultKind::Quota { .. } => "quota",
        FaultKind::BadKey => "bad_key",
        FaultKind::NoSuchModel => "no_such_model",
        FaultKind::Overflow => "context_overflow",
        FaultKind::Rejected => "rejected",
    }
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply {
        _ if model::refusal(reply).is_some() => "content_filter",
        Reply { truncated: true, .. } => "length",
        Reply { tool_calls, .. } if !tool_calls.is_empty() => "tool_call",
        _ => "stop",
    }
}

/// One tool call. If it is dropped before it has ended, it was interrupted.
pub(crate) struct ToolUse {
    span: Option<Span>,
    name: String,
    began: Instant,
    outcome: &'static str,
}

impl ToolUse {
    pub(crate) fn end(mut self, output: &str, is_error: bool) {
        self.outcome = if is_error { "error" } else { "ok" };
        if let Some(span) = &mut self.span {
            span.content("gen_ai.tool.call.result", || content::clipped(output));
        }
    }
}

impl Drop for ToolUse {
    fn drop(&mut self) {
        metrics::worker().inspect(|it| it.tool_call(&self.name, self.outcome, self.began.elapsed()));
        if let Some(mut span) = self.span.take() {
            if self.outcome != "ok" {
                span.fail(self.outcome, self.outcome);
            }
            span.end();
        }
    }
}
