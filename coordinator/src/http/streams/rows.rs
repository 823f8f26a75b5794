//! A run's agents and feed, in as few bytes as will do. An agent's times are milliseconds since its run started.

use convoke_proto::{self as proto, AgentStatus, AgentTrace, run_event::Kind};
use serde::Serialize;
use utoipa::ToSchema;

use crate::json::{Failure, filled, names};

/// What never changes about an agent.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AgentInfo<'a> {
    agent: u32,
    label: &'a str,
    /// Its position among the run's phases.
    phase: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    line: u32,
    issued_at: u64,
    /// The agent whose outcome led the script to make this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<u32>,
    /// The other agents that the script had waited for. Only the first of the calls made together lists them.
    #[serde(skip_serializing_if = "<[u32]>::is_empty")]
    joins: &'a [u32],
}

impl<'a> AgentInfo<'a> {
    pub(super) fn new(agent: &'a proto::Agent, trace: &'a AgentTrace, phase: usize, start_ms: u64) -> Self {
        Self {
            agent: agent.number,
            label: &agent.label,
            phase,
            model: filled(&agent.model),
            line: agent.line,
            issued_at: agent.issued_at_ms.saturating_sub(start_ms),
            after: trace.after,
            joins: &trace.joins,
        }
    }
}

/// Replaces the agent's last state.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AgentState<'a> {
    agent: u32,
    #[schema(schema_with = names::agent_status)]
    status: &'static str,
    /// Left out when it is the run's `queuedFor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_for: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
    /// Left out while it is unknown, or nothing has been spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retries: Option<u32>,
    /// The run that produced the outcome, when it was reused.
    #[serde(skip_serializing_if = "Option::is_none")]
    reused_from: Option<&'a str>,
    /// It left work aside.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    kept: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure<'a>>,
    /// Left out when it was simply queued from `issuedAt`, then working from `startedAt` to `endedAt`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spans: Vec<Span<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Span<'a> {
    kind: SpanKind,
    from: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<u64>,
    /// What was waited for, or why the attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum SpanKind {
    Queued,
    Waiting,
    Working,
    Retried,
}

impl<'a> AgentState<'a> {
    pub(super) fn new(agent: &'a proto::Agent, trace: &'a AgentTrace, queued_for: &str, start_ms: u64) -> Self {
        let since_start = |at_ms: u64| at_ms.saturating_sub(start_ms);
        let span = |span: &'a proto::Span| Span {
            kind: match span.kind() {
                proto::SpanKind::Queued | proto::SpanKind::Unspecified => SpanKind::Queued,
                proto::SpanKind::Waiting => SpanKind::Waiting,
                proto::SpanKind::Working => SpanKind::Working,
                proto::SpanKind::Retried => SpanKind::Retried,
            },
            from: since_start(span.from_ms),
            to: span.to_ms.map(since_start),
            why: filled(&span.why),
        };
        let is_plain = trace.spans.iter().all(|span| match span.kind() {
            proto::SpanKind::Queued => {
                span.from_ms == agent.issued_at_ms && agent.started_at_ms.is_none_or(|it| Some(it) == span.to_ms)
            }
            proto::SpanKind::Working => Some(span.from_ms) == agent.started_at_ms,
            _ => false,
        });
        // An agent that its run's end cut off has no record of its own end.
        let cut_off_at =
            trace.spans.last().and_then(|last| last.to_ms).filter(|_| agent.status() == AgentStatus::Skipped);
        let (usage, worktree) = (agent.usage(), agent.progress.as_ref().and_then(|it| it.worktree.as_ref()));
        Self {
            agent: agent.number,
            status: agent.status().name(),
            waiting_for: agent.waiting_for().filter(|what| *what != queued_for),
            started_at: agent.started_at_ms.map(since_start),
            ended_at: agent.ended_at_ms.or(cut_off_at).map(since_start),
            tokens: Some(usage.total()).filter(|&tokens| tokens > 0),
            cost: usage.known_cost().filter(|_| usage.total() > 0).map(|cost| (cost * 1e8).round() / 1e8),
            retries: Some(agent.retries).filter(|&retries| retries > 0),
            reused_from: agent.produced_by.as_ref().map(|call| call.run_id.as_str()),
            kept: worktree.is_some_and(|worktree| !worktree.reason.is_empty()),
            error: agent.failure.as_deref().map(Failure::from),
            spans: if is_plain { Vec::new() } else { trace.spans.iter().map(span).collect() },
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct FeedItem {
    /// In milliseconds since the Unix epoch.
    at: u64,
    r#type: FeedKind,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum FeedKind {
    Log,
    Notice,
    Phase,
    /// One that is not an agent's.
    Failure,
}

impl FeedItem {
    pub(super) fn of(event: &proto::RunEvent) -> Option<Self> {
        let (kind, text, code) = match event.kind.as_ref()? {
            Kind::Agent(_) => return None,
            Kind::Log(line) => (FeedKind::Log, line.clone(), None),
            Kind::Notice(notice) => (FeedKind::Notice, notice.clone(), None),
            Kind::Phase(title) => (FeedKind::Phase, title.clone(), None),
            Kind::Failure(failed) => {
                let failure = failed.failure.as_ref()?;
                (FeedKind::Failure, format!("{}: {}", failed.label, failure.message), Some(failure.code().name()))
            }
        };
        Some(Self { at: event.at_ms, r#type: kind, text, code })
    }
}
