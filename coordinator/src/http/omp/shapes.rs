//! Runs and agents in the shapes of omp-dynamic-workflows.

use std::borrow::Cow;

use convoke_proto::{self as proto, transcript_entry::Kind};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    http::streams::ToolCall,
    json::{Answer, Embedded, filled, names, time},
};

const PREVIEW_CHARS: usize = 80;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpSummary)]
pub(super) struct Summary<'a> {
    run_id: &'a str,
    name: &'a str,
    #[schema(schema_with = names::run_status)]
    status: &'static str,
    current_phase: Option<&'a str>,
    #[serde(flatten)]
    counts: Counts,
    started_at: String,
    updated_at: String,
    completed_at: Option<String>,
    duration_ms: Option<u64>,
    tokens: u64,
    /// Of the requests whose price is known.
    cost: f64,
    pause_reason: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpCounts)]
struct Counts {
    agent_count: u32,
    done_count: u32,
    error_count: u32,
    running_count: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpUsage)]
pub(super) struct Usage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    total: u64,
    /// Left out when a price is unknown, since omp's clients take any cost that is there for a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
}

impl From<proto::Usage> for Usage {
    fn from(usage: proto::Usage) -> Self {
        let proto::Usage { input, output, cache_read, cache_write, .. } = usage;
        Self { input, output, cache_read, cache_write, total: usage.total(), cost: usage.known_cost() }
    }
}

impl From<&proto::Run> for Counts {
    fn from(run: &proto::Run) -> Self {
        let proto::Counts { total, done, error, running, .. } = run.counts.unwrap_or_default();
        Self { agent_count: total, done_count: done, error_count: error, running_count: running }
    }
}

impl<'a> From<&'a proto::Run> for Summary<'a> {
    fn from(run: &'a proto::Run) -> Self {
        let usage = run.usage.unwrap_or_default();
        Self {
            run_id: &run.run_id,
            name: &run.name,
            status: run.status().name(),
            current_phase: filled(&run.current_phase),
            counts: run.into(),
            started_at: time(run.started_at_ms),
            updated_at: time(run.updated_at_ms),
            completed_at: run.status().is_finished().then(|| time(run.updated_at_ms)),
            duration_ms: duration_ms(run),
            tokens: usage.total(),
            cost: usage.cost,
            pause_reason: run.pause.as_ref().map(|pause| pause.reason().name()),
        }
    }
}

pub(super) fn duration_ms(run: &proto::Run) -> Option<u64> {
    run.status().is_finished().then(|| run.updated_at_ms.saturating_sub(run.started_at_ms))
}

pub(super) fn phase_titles(run: &proto::Run) -> Vec<&str> {
    run.phases.iter().filter_map(|phase| filled(&phase.title)).collect()
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpSnapshot)]
pub(super) struct Snapshot<'a> {
    run_id: &'a str,
    name: &'a str,
    description: &'a str,
    phases: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_phase: Option<&'a str>,
    logs: &'a [String],
    agents: Vec<AgentRecord<'a>>,
    #[serde(flatten)]
    counts: Counts,
    token_usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) result: Option<Embedded<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(run: &'a proto::Run, logs: &'a [String], agents: Vec<AgentRecord<'a>>) -> Self {
        Self {
            run_id: &run.run_id,
            name: &run.name,
            description: &run.description,
            phases: phase_titles(run),
            current_phase: filled(&run.current_phase),
            logs,
            agents,
            counts: run.into(),
            token_usage: run.usage.unwrap_or_default().into(),
            result: None,
            duration_ms: duration_ms(run),
        }
    }
}

/// What an agent was asked and what it said, or as much of that as is wanted.
#[derive(Default)]
pub(super) struct Said {
    pub(super) prompt: String,
    pub(super) outcome: Option<proto::Outcome>,
    pub(super) history: Vec<HistoryEntry>,
}

impl From<proto::GetAgentResponse> for Said {
    fn from(agent: proto::GetAgentResponse) -> Self {
        Self {
            prompt: agent.spec.unwrap_or_default().prompt,
            outcome: agent.outcome,
            history: history(agent.transcript),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpAgent)]
pub(super) struct AgentRecord<'a> {
    id: u32,
    call_id: String,
    label: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<&'a str>,
    prompt: &'a str,
    #[schema(schema_with = names::agent_status)]
    status: &'static str,
    /// Null for an agent that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Answer>)]
    result: Option<Option<Answer<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_preview: Option<Cow<'a, str>>,
    #[serde(flatten)]
    fault: Fault<'a>,
    history: &'a [HistoryEntry],
    tokens: u64,
    token_usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpFault)]
pub(super) struct Fault<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recoverable: Option<bool>,
}

impl<'a> From<&'a proto::Agent> for Fault<'a> {
    fn from(agent: &'a proto::Agent) -> Self {
        let failure = agent.failure.as_ref().filter(|_| !agent.status().is_open());
        Self {
            error: failure.map(|it| it.message.as_str()),
            error_code: failure.map(|it| it.code().name()),
            recoverable: failure.map(|it| it.code().is_recoverable()),
        }
    }
}

impl<'a> AgentRecord<'a> {
    pub(super) fn new(run_id: &str, agent: &'a proto::Agent, said: Option<&'a Said>) -> Self {
        let outcome = said.and_then(|said| said.outcome.as_ref()).filter(|_| !agent.status().is_open());
        let result = outcome.and_then(Answer::of);
        let preview = |&(Answer::Text(text) | Answer::Value(Embedded(text))): &Answer<'a>| cut(text, PREVIEW_CHARS);
        Self {
            id: agent.number,
            call_id: call_id(run_id, agent),
            label: &agent.label,
            phase: filled(&agent.phase),
            prompt: said.map_or("", |said| &said.prompt),
            status: agent.status().name(),
            result_preview: result.as_ref().map(preview),
            result: outcome.map(|_| result),
            fault: agent.into(),
            history: said.map_or(&[], |said| &said.history),
            tokens: agent.usage().total(),
            token_usage: agent.usage().into(),
            model: filled(&agent.model),
            started_at: agent.started_at_ms.map(time),
            ended_at: agent.ended_at_ms.map(time),
        }
    }
}

pub(super) fn call_id(run_id: &str, agent: &proto::Agent) -> String {
    format!("{run_id}:{}", agent.call)
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpHistoryEntry)]
pub(super) struct HistoryEntry {
    /// `user`, `assistant` or `tool`.
    role: &'static str,
    /// `text`, `toolCall`, `toolResult` or `error`.
    kind: &'static str,
    pub(super) text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) diff: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
    timestamp: u64,
}

pub(super) fn history(transcript: Vec<proto::TranscriptEntry>) -> Vec<HistoryEntry> {
    let mut history = Vec::new();
    for step in transcript {
        let entry =
            |role, kind, text| HistoryEntry { role, kind, text, timestamp: step.at_ms, ..HistoryEntry::default() };
        match step.kind {
            Some(Kind::User(message)) if message.source() != proto::MessageSource::Runner => {
                history.push(entry("user", "text", message.text));
            }
            Some(Kind::Reply(reply)) => {
                history.extend((!reply.text.is_empty()).then(|| entry("assistant", "text", reply.text)));
                for call in reply.tool_calls {
                    let ToolCall { path, diff, .. } = (&call).into();
                    let tool_name = Some(call.name);
                    history.push(HistoryEntry {
                        tool_name,
                        path,
                        diff,
                        ..entry("assistant", "toolCall", call.arguments_json)
                    });
                }
            }
            Some(Kind::ToolResult(proto::ToolResult { name, output, is_error, .. })) => {
                let kind = if is_error { "error" } else { "toolResult" };
                history.push(HistoryEntry { tool_name: Some(name), is_error, ..entry("tool", kind, output) });
            }
            _ => {}
        }
    }
    history
}

pub(super) fn cut(text: &str, chars: usize) -> Cow<'_, str> {
    text.char_indices().nth(chars).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

pub(super) fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
