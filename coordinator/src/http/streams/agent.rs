//! One agent, and its transcript as it grows.

use axum::{extract::Path, http::HeaderMap, response::sse::Event};
use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_proto::{self as proto, MessageSource, control_service_server::ControlService, transcript_entry::Kind};
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Control,
    http::{Session, error::Reply, sse},
    json::{Agent, Answer, Embedded, Usage, filled},
};

#[derive(Serialize, ToSchema)]
struct AgentUpdate<'a> {
    agent: Agent<'a>,
    /// In the first event of a connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<AgentSpec<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Answer<'a>>,
    /// The position of the first of these entries in the transcript.
    from: usize,
    entries: Vec<Entry<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AgentSpec<'a> {
    prompt: &'a str,
    schema: Option<Embedded<'a>>,
    agent_type: Option<&'a str>,
    /// The instructions of the agent type.
    role: Option<&'a str>,
    runner: &'a str,
    effort: Option<&'a str>,
    isolated: bool,
    read_only: bool,
}

#[derive(Serialize, ToSchema)]
struct Entry<'a> {
    at: u64,
    /// From 0. A later attempt began again from the prompt.
    attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(flatten)]
    step: Step<'a>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Step<'a> {
    User {
        text: &'a str,
        source: Source,
    },
    #[serde(rename_all = "camelCase")]
    Reply {
        text: &'a str,
        reasoning: &'a str,
        truncated: bool,
        tool_calls: Vec<ToolCall<'a>>,
    },
    ToolsStarted {
        ids: &'a [String],
    },
    #[serde(rename_all = "camelCase")]
    ToolResult {
        id: &'a str,
        name: &'a str,
        output: &'a str,
        is_error: bool,
        /// A `data:` URL.
        #[serde(skip_serializing_if = "Option::is_none")]
        image: Option<String>,
    },
    Compaction {
        summary: &'a str,
    },
    Note {
        text: String,
    },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum Source {
    Script,
    Person,
    Runner,
}

#[derive(Serialize, ToSchema)]
pub(in crate::http) struct ToolCall<'a> {
    id: &'a str,
    name: &'a str,
    /// As the model wrote them, which is usually JSON.
    arguments: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::http) path: Option<String>,
    /// What an edit or a write asks for, as a unified diff. An edit's lines count from the text that it replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::http) diff: Option<String>,
}

impl<'a> From<&'a proto::ToolCall> for ToolCall<'a> {
    fn from(call: &'a proto::ToolCall) -> Self {
        let arguments: Value = serde_json::from_str(&call.arguments_json).unwrap_or_default();
        Self {
            id: &call.id,
            name: &call.name,
            arguments: &call.arguments_json,
            path: arguments["path"].as_str().map(Into::into),
            diff: crate::edit_as_diff(&call.name, &arguments),
        }
    }
}

/// Follow an agent until it has ended
///
/// Each `agent` event holds this body. The stream resumes from `Last-Event-ID`.
#[utoipa::path(
    get, path = "/api/streams/runs/{id}/agents/{agent}", tag = "streams",
    responses((status = OK, body = AgentUpdate, content_type = "text/event-stream"))
)]
pub(super) async fn stream_agent(
    session: Session,
    Path((id, agent)): Path<(String, u32)>,
    headers: HeaderMap,
) -> Reply {
    let request = proto::WatchAgentRequest { run_id: id, agent, cursor: sse::cursor(&headers)? };
    sse::respond(session.call(Control::watch_agent, request).await?.map_ok(|news| vec![event(news)]))
}

fn event(news: proto::WatchAgentResponse) -> Event {
    let agent = news.agent.unwrap_or_default();
    let spec = news.spec.as_ref().map(|spec| AgentSpec {
        prompt: &spec.prompt,
        schema: filled(&spec.schema_json).map(Embedded),
        agent_type: filled(&spec.agent_type),
        role: filled(&spec.role),
        runner: &spec.runner,
        effort: filled(spec.effort().name()),
        isolated: spec.isolation() == proto::Isolation::Worktree,
        read_only: spec.tools.as_ref().is_some_and(|tools| tools.read_only),
    });
    let entries = news.transcript.iter().map(|entry| Entry {
        at: entry.at_ms,
        attempt: entry.attempt,
        usage: entry.usage.map(Usage::from),
        step: entry.kind.as_ref().map_or(Step::Note { text: String::new() }, step),
    });
    let update = AgentUpdate {
        agent: (&agent).into(),
        spec,
        result: news.outcome.as_ref().and_then(Answer::of),
        from: news.cursor as usize - news.transcript.len(),
        entries: entries.collect(),
    };
    sse::event("agent", update).id(news.cursor.to_string())
}

fn step(kind: &Kind) -> Step<'_> {
    match kind {
        Kind::User(message) => Step::User {
            text: &message.text,
            source: match message.source() {
                MessageSource::Script | MessageSource::Unspecified => Source::Script,
                MessageSource::Person => Source::Person,
                MessageSource::Runner => Source::Runner,
            },
        },
        Kind::Reply(reply) => Step::Reply {
            text: &reply.text,
            reasoning: &reply.reasoning,
            truncated: reply.truncated,
            tool_calls: reply.tool_calls.iter().map(ToolCall::from).collect(),
        },
        Kind::ToolsStarted(started) => Step::ToolsStarted { ids: &started.ids },
        Kind::ToolResult(result) => Step::ToolResult {
            id: &result.id,
            name: &result.name,
            output: &result.output,
            is_error: result.is_error,
            image: (result.image.as_ref())
                .map(|it| format!("data:{};base64,{}", it.media_type, BASE64_STANDARD.encode(&it.data))),
        },
        Kind::Compaction(compaction) => Step::Compaction { summary: &compaction.summary },
        Kind::ImagesRefused(refused) => {
            Step::Note { text: format!("The provider refused the images: {}", refused.reason) }
        }
    }
}
