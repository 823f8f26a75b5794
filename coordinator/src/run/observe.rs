//! A run's spans, metrics and log lines. Each comes from a record once that is stored, so a replay repeats none.

use std::{collections::HashMap, time::Duration};

use convoke_proto::{
    Agent, AgentStatus, DRY_RUNNER, NATIVE_RUNNER, Outcome, Record, RunStatus, call_issued::Request, outcome,
    record::Kind,
};
use convoke_store::{Commit, OwnedRun, StoreError};
use convoke_telemetry::{Span, TraceContext, content, metrics};
use serde_json::json;

use super::RunState;

/// For each span, as the SDKs of OpenTelemetry have it.
const MOST_EVENTS: usize = 128;

/// What a traced run's spans need beyond the rest of its state. It is folded from the journal, so whoever owns the
/// run when a span ends can tell all of it.
#[derive(Clone, Default)]
pub(super) struct Trail(Option<Box<Traced>>);

#[derive(Clone)]
struct Traced {
    context: TraceContext,
    /// A server hands its calls to whichever worker is free.
    is_remote: bool,
    events: Events,
    calls: HashMap<u32, CallTrail>,
}

#[derive(Clone, Default)]
struct CallTrail {
    runner: String,
    agent_type: String,
    prompt: String,
    events: Events,
}

#[derive(Clone, Default)]
struct Events(Vec<(&'static str, u64)>);

impl Events {
    fn add(&mut self, name: &'static str, at_ms: u64) {
        if self.0.len() < MOST_EVENTS {
            self.0.push((name, at_ms));
        }
    }

    fn write(&self, span: &mut Span) {
        self.0.iter().for_each(|&(name, at_ms)| span.event(name, at_ms));
    }
}

impl Trail {
    pub(super) fn note(&mut self, kind: &Kind, at_ms: u64) {
        if let Kind::Started(started) = kind {
            let is_remote = started.settings.as_ref().is_some_and(|settings| settings.served);
            let traced = |context| Traced { context, is_remote, events: Events::default(), calls: HashMap::new() };
            self.0 = TraceContext::parse(&started.traceparent).map(traced).map(Box::new);
        }
        let Some(traced) = &mut self.0 else { return };
        let (call, event) = match kind {
            Kind::Issued(issued) => {
                if let Some(Request::Agent(spec)) = &issued.request {
                    let prompt = if content::is_captured() { content::clipped(&spec.prompt) } else { "" }.to_owned();
                    let (runner, agent_type) = (spec.runner.clone(), spec.agent_type.clone());
                    traced.calls.insert(issued.call, CallTrail { runner, agent_type, prompt, ..CallTrail::default() });
                }
                return;
            }
            Kind::Paused(_) => return traced.events.add("paused", at_ms),
            Kind::Continued(_) => return traced.events.add("continued", at_ms),
            Kind::TakenOver(_) => return traced.events.add("taken_over", at_ms),
            Kind::Dispatched(dispatched) => (dispatched.call, "dispatched"),
            Kind::Requeued(requeued) if requeued.worker_lost => (requeued.call, "worker_lost"),
            Kind::Requeued(requeued) if requeued.retried.is_some() => (requeued.call, "retried"),
            Kind::Requeued(requeued) => (requeued.call, "requeued"),
            _ => return,
        };
        traced.calls.entry(call).or_default().events.add(event, at_ms);
    }
}

/// A new run's `traceparent`.
pub(crate) fn new_trace() -> String {
    TraceContext::begin().map(|context| context.to_string()).unwrap_or_default()
}

/// A run gets its thread, after this record.
pub(crate) fn hosted(run: &str, after: Option<&Record>) {
    match after.and_then(|record| record.kind.as_ref()) {
        Some(Kind::Started(started)) => {
            let trace_id = started.traceparent.split('-').nth(1);
            tracing::info!(run, by = started.started_by, trace_id, "a run has started");
            metrics::coordinator().map(|it| it.runs_started.inc());
        }
        Some(Kind::TakenOver(_)) => drop(metrics::coordinator().map(|it| it.take_overs.inc())),
        _ => tracing::info!(run, "a run continues"),
    }
}

enum News {
    /// With its answer, if content is captured.
    Settled(u32, Option<String>),
    Retried,
    WorkerLost(u32),
    Paused(&'static str),
    Finished,
}

/// Stores a commit whose records `state` has already taken in, and then tells of them.
pub(super) fn append(run: &mut dyn OwnedRun, commit: Commit, state: &RunState) -> Result<(), StoreError> {
    if state.trail.0.is_none() && metrics::coordinator().is_none() {
        return run.append(commit);
    }
    let news: Vec<_> = commit.records.iter().filter_map(|record| news(record.kind.as_ref()?)).collect();
    run.append(commit)?;
    news.into_iter().for_each(|news| tell(news, state));
    Ok(())
}

fn news(kind: &Kind) -> Option<News> {
    let answer = |outcome: &Outcome| match outcome.result.as_ref().filter(|_| content::is_captured())? {
        outcome::Result::Text(text) | outcome::Result::ValueJson(text) => Some(content::clipped(text).to_owned()),
        outcome::Result::Failure(_) => None,
    };
    Some(match kind {
        Kind::Settled(settled) => News::Settled(settled.call, settled.outcome.as_ref().and_then(answer)),
        Kind::Requeued(requeued) if requeued.worker_lost => News::WorkerLost(requeued.call),
        Kind::Requeued(requeued) if requeued.retried.is_some() => News::Retried,
        Kind::Paused(paused) => News::Paused(paused.reason().name()),
        Kind::Finished(_) => News::Finished,
        _ => return None,
    })
}

fn tell(news: News, state: &RunState) {
    let (run, metrics) = (state.header().run_id.as_str(), metrics::coordinator());
    let agent = |call| state.agent_of_call(call).map(|agent| &agent.view);
    match news {
        News::Settled(call, answer) => {
            agent(call).into_iter().for_each(|agent| call_ended(state, agent, answer.as_deref()))
        }
        News::Retried => drop(metrics.map(|it| it.retries.inc())),
        News::WorkerLost(call) => {
            tracing::warn!(
                run,
                agent = agent(call).map(|it| it.number),
                "an agent has lost its worker, and is queued again"
            );
            metrics.map(|it| it.workers_lost.inc());
        }
        News::Paused(reason) => tracing::info!(run, reason, "a run has paused"),
        News::Finished => {
            state.agents().filter(|agent| agent.ended_at_ms.is_none()).for_each(|agent| call_ended(state, agent, None));
            run_ended(state);
        }
    }
}

fn call_ended(state: &RunState, agent: &Agent, answer: Option<&str>) {
    let (run, is_reused) = (state.header(), agent.produced_by.is_some());
    let ended_ms = agent.ended_at_ms.unwrap_or(run.updated_at_ms);
    let status = if is_reused { "reused" } else { agent.status().name() };
    let spent = agent.progress.as_ref().and_then(|progress| progress.usage).filter(|_| !is_reused);
    let failure = agent.failure.as_ref().filter(|_| agent.ended_at_ms.is_some());
    if let Some(failure) = failure.filter(|_| agent.status() == AgentStatus::Error && !is_reused) {
        tracing::info!(run = run.run_id, agent = agent.number, code = failure.code().name(), "an agent has failed");
    }
    if let Some(metrics) = metrics::coordinator() {
        let took = agent.started_at_ms.map(|started_ms| Duration::from_millis(ended_ms.saturating_sub(started_ms)));
        metrics.call_ended(if run.runner == DRY_RUNNER { DRY_RUNNER } else { &agent.model }, status, took, spent);
    }

    let Some(traced) = &state.trail.0 else { return };
    let Some(call) = traced.calls.get(&agent.call) else { return };
    let mut span = Span::agent(traced.context, agent.call, &agent.label);
    match agent.model.split_once('/').filter(|_| call.runner == NATIVE_RUNNER) {
        Some((provider, id)) => span.model(provider, id),
        None => span.model(&call.runner, &agent.model),
    };
    span.conversation(&run.run_id, agent.number)
        .text("gen_ai.agent.id", &format!("{}/{}", run.run_id, agent.number))
        .text("convoke.run.id", &run.run_id)
        .count("convoke.agent.number", agent.number)
        .text("convoke.agent.status", status)
        .text("convoke.agent.phase", &agent.phase)
        .text("convoke.agent.type", &call.agent_type)
        .text("convoke.agent.runner", &call.runner)
        .content("gen_ai.input.messages", || json!([content::user(&call.prompt)]));
    if let Some(answer) = answer {
        span.content("gen_ai.output.messages", || json!([content::answer(answer)]));
    }
    if let Some(usage) = &spent {
        span.usage(usage);
    }
    if traced.is_remote {
        span.remote();
    }
    if let Some(failure) = failure {
        span.fail(failure.code().name(), &failure.message);
    } else if agent.ended_at_ms.is_none() {
        span.fail("AGENT_CANCELLED", "the run ended first");
    }
    call.events.write(&mut span);
    span.end_between(agent.issued_at_ms, ended_ms);
}

fn run_ended(state: &RunState) {
    let (run, failures) = (state.header(), state.failures().count() as u64);
    let (status, code) = (run.status(), run.error.as_ref().map(|error| error.code().name()));
    tracing::info!(run = run.run_id, status = status.name(), code, failures, "a run has finished");
    metrics::coordinator().inspect(|it| it.run_finished(status));

    let Some(traced) = &state.trail.0 else { return };
    let mut span = Span::workflow(traced.context, &run.name);
    span.text("convoke.run.id", &run.run_id)
        .text("convoke.run.status", status.name())
        .text("convoke.run.resumed_from", &run.resumed_from)
        .text("convoke.run.started_by", &run.started_by)
        .count("convoke.run.failures", failures)
        .usage(&state.usage());
    if let Some(error) = &run.error {
        span.fail(error.code().name(), &error.message);
    } else if status == RunStatus::Aborted {
        span.fail("WORKFLOW_ABORTED", "the run was stopped");
    }
    traced.events.write(&mut span);
    span.end_between(run.started_at_ms, run.updated_at_ms);
}
