//! One agent, in brief and in full.

use convoke_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Embedded, Failure, Usage, filled, names, time};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Agent<'a> {
    agent: u32,
    label: &'a str,
    phase: Option<&'a str>,
    model: Option<&'a str>,
    #[schema(schema_with = names::agent_status)]
    status: &'static str,
    waiting_for: Option<&'a str>,
    /// The run that produced the outcome, when it was reused.
    reused_from: Option<&'a str>,
    error: Option<Failure<'a>>,
    retries: u32,
    line: u32,
    usage: Usage,
    started_at: Option<String>,
    ended_at: Option<String>,
}

impl<'a> From<&'a proto::Agent> for Agent<'a> {
    fn from(agent: &'a proto::Agent) -> Self {
        Self {
            agent: agent.number,
            label: &agent.label,
            phase: filled(&agent.phase),
            model: filled(&agent.model),
            status: agent.status().name(),
            waiting_for: agent.waiting_for(),
            reused_from: agent.produced_by.as_ref().map(|call| call.run_id.as_str()),
            error: agent.failure.as_deref().map(Failure::from),
            retries: agent.retries,
            line: agent.line,
            usage: agent.usage().into(),
            started_at: agent.started_at_ms.map(time),
            ended_at: agent.ended_at_ms.map(time),
        }
    }
}

/// An agent with all that it was asked and said.
#[derive(Serialize)]
pub struct AgentDetail<'a> {
    #[serde(flatten)]
    agent: Option<Agent<'a>>,
    prompt: Option<&'a str>,
    schema: Option<Embedded<'a>>,
    result: Option<Answer<'a>>,
    transcript: &'a [proto::TranscriptEntry],
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum Answer<'a> {
    Text(&'a str),
    Value(Embedded<'a>),
}

impl<'a> Answer<'a> {
    pub(crate) fn of(outcome: &'a proto::Outcome) -> Option<Self> {
        match outcome.result.as_ref()? {
            proto::outcome::Result::Text(text) => Some(Self::Text(text)),
            proto::outcome::Result::ValueJson(json) => Some(Self::Value(Embedded(json))),
            proto::outcome::Result::Failure(_) => None,
        }
    }
}

impl<'a> From<&'a proto::GetAgentResponse> for AgentDetail<'a> {
    fn from(detail: &'a proto::GetAgentResponse) -> Self {
        Self {
            agent: detail.agent.as_ref().map(Agent::from),
            prompt: detail.spec.as_ref().map(|spec| spec.prompt.as_str()),
            schema: detail.spec.as_ref().and_then(|spec| filled(&spec.schema_json)).map(Embedded),
            result: detail.outcome.as_ref().and_then(Answer::of),
            transcript: &detail.transcript,
        }
    }
}
