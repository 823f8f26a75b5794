//! Reading and controlling runs and their agents.

use axum::{
    body,
    extract::{Path, Query},
    http::header::CONTENT_TYPE,
    response::IntoResponse,
};
use convoke_proto::{self as proto, agent_command, control_service_server::ControlService};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tonic::{Code, Status};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api, Session,
    error::{ApiError, Body, Reply, json},
};
use crate::{Control, json as shapes};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_runs))
        .routes(routes!(get_report))
        .routes(routes!(get_source))
        .routes(routes!(export_run))
        .routes(routes!(pause_run))
        .routes(routes!(stop_run))
        .routes(routes!(delete_run))
        .routes(routes!(answer_checkpoint))
        .routes(routes!(cancel_agent))
        .routes(routes!(restart_agent))
        .routes(routes!(message_agent))
        .routes(routes!(diff_work))
        .routes(routes!(discard_work))
}

/// The answer to a well-formed command. If the state of things refuses it, `ok` is false and `error` says why.
#[derive(Serialize, ToSchema)]
pub(super) struct Done {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Done {
    pub(super) fn of<T: Default>(result: Result<T, Status>) -> Reply<(Self, T)> {
        match result {
            Err(status) if status.code() == Code::FailedPrecondition => {
                Ok((Self { ok: false, error: Some(status.message().into()) }, T::default()))
            }
            result => Ok((Self { ok: true, error: None }, result?)),
        }
    }
}

pub(super) fn done<T: Default>(result: Result<T, Status>) -> Reply {
    json(Done::of(result)?.0)
}

impl Session {
    pub(super) async fn run(&self, run_id: String, with_agents: bool) -> Result<proto::GetRunResponse, Status> {
        self.call(Control::get_run, proto::GetRunRequest { run_id, with_agents }).await
    }

    async fn command_agent(&self, (run_id, agent): (String, u32), kind: agent_command::Kind) -> Reply {
        let command = Some(proto::AgentCommand { agent, kind: Some(kind) });
        done(self.call(Control::control_agent, proto::ControlAgentRequest { run_id, command }).await)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct ListQuery {
    /// The size of a page: 100 by default, and 0 for all.
    limit: Option<u32>,
    /// The `nextPageToken` of the page before.
    page_token: Option<String>,
    /// Statuses, separated by commas.
    status: Option<String>,
    /// A workflow's name.
    name: Option<String>,
    /// A token's name.
    started_by: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RunPage<'a> {
    runs: Vec<shapes::Run<'a>>,
    /// Null on the last page.
    next_page_token: Option<&'a str>,
}

/// List runs, newest first
#[utoipa::path(get, path = "/api/runs", tag = "runs", params(ListQuery), responses((status = OK, body = RunPage)))]
async fn list_runs(session: Session, Query(query): Query<ListQuery>) -> Reply {
    let statuses = query.status.iter().flat_map(|names| names.split(',')).map(|name| {
        let status = proto::RunStatus::from_str_name(&format!("RUN_STATUS_{}", name.trim().to_ascii_uppercase()));
        status.map(i32::from).ok_or_else(|| ApiError::invalid(format!("{name:?} is not a run's status")))
    });
    let request = proto::ListRunsRequest {
        statuses: statuses.collect::<Reply<_>>()?,
        cwd: String::new(),
        limit: query.limit.unwrap_or(100),
        page_token: query.page_token.unwrap_or_default(),
        name: query.name.unwrap_or_default(),
        started_by: query.started_by.unwrap_or_default(),
    };
    let page = session.call(Control::list_runs, request).await?;
    json(RunPage {
        runs: page.runs.iter().map(shapes::Run::listed).collect(),
        next_page_token: shapes::filled(&page.next_page_token),
    })
}

/// Get a run as `convoke show --json` prints it
#[utoipa::path(get, path = "/api/runs/{id}/report", tag = "runs", responses((status = OK, body = shapes::Run)))]
async fn get_report(session: Session, Path(id): Path<String>) -> Reply {
    json(shapes::Run::with_result(&session.run(id, false).await?.run.unwrap_or_default()))
}

#[derive(Serialize, ToSchema)]
struct RunSource {
    path: String,
    script: String,
    /// JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<String>,
    children: Vec<ChildSource>,
}

#[derive(Serialize, ToSchema)]
struct ChildSource {
    path: String,
    script: String,
}

/// Get a run's script and args, and the child workflows that it loaded
#[utoipa::path(get, path = "/api/runs/{id}/source", tag = "runs", responses((status = OK, body = RunSource)))]
async fn get_source(session: Session, Path(id): Path<String>) -> Reply {
    let source = session.call(Control::get_source, proto::GetSourceRequest { run_id: id }).await?;
    let children = source.children.into_iter().map(|it| ChildSource { path: it.path, script: it.source }).collect();
    let script = source.script.unwrap_or_default();
    json(RunSource { path: script.path, script: script.source, args: source.args_json, children })
}

/// Export a run's journal and transcripts
///
/// Each line is a `convoke.v1.ExportRunResponse` in protobuf's JSON form.
#[utoipa::path(
    get, path = "/api/runs/{id}/export", tag = "runs",
    responses((status = OK, body = String, content_type = "application/x-ndjson"))
)]
async fn export_run(session: Session, Path(id): Path<String>) -> Reply {
    let parts = session.call(Control::export_run, proto::ExportRunRequest { run_id: id }).await?;
    let lines = parts.map(|part| Ok::<_, axum::BoxError>(serde_json::to_string(&part?)? + "\n"));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body::Body::from_stream(lines)).into_response())
}

/// Pause a run once its requests in flight have ended
#[utoipa::path(post, path = "/api/runs/{id}/pause", tag = "runs", responses((status = OK, body = Done)))]
async fn pause_run(session: Session, Path(id): Path<String>) -> Reply {
    done(session.call(Control::pause_run, proto::PauseRunRequest { run_id: id }).await)
}

/// Stop a run at once
#[utoipa::path(post, path = "/api/runs/{id}/stop", tag = "runs", responses((status = OK, body = Done)))]
async fn stop_run(session: Session, Path(id): Path<String>) -> Reply {
    done(session.call(Control::stop_run, proto::StopRunRequest { run_id: id }).await)
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct DeleteQuery {
    /// Without it, a run that has kept work is not deleted.
    discard_work: Option<bool>,
}

/// Delete a run, stopping it first if it is live
#[utoipa::path(delete, path = "/api/runs/{id}", tag = "runs", params(DeleteQuery), responses((status = OK, body = Done)))]
async fn delete_run(session: Session, Path(id): Path<String>, Query(query): Query<DeleteQuery>) -> Reply {
    let proto::Run { run_id, live, .. } = session.run(id, false).await?.run.unwrap_or_default();
    if live {
        // It is as good if the run has just ended by itself.
        Done::of(session.call(Control::stop_run, proto::StopRunRequest { run_id: run_id.clone() }).await)?;
    }
    // A run's owner lets go of it a moment after its last record.
    let watch = proto::WatchRunRequest { run_id: run_id.clone(), ..Default::default() };
    let mut news = session.call(Control::watch_run, watch).await?;
    while let Some(Ok(response)) = news.next().await
        && response.run.is_some_and(|run| run.status().is_finished())
    {}
    let request = proto::DeleteRunRequest { run_id, discard_work: query.discard_work.unwrap_or_default() };
    done(session.call(Control::delete_run, request).await)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AnswerRequest {
    #[schema(value_type = Value)]
    answer: Box<RawValue>,
    /// The question's `call`. By default the oldest that is open.
    call: Option<u32>,
}

/// Answer a checkpoint
#[utoipa::path(
    post, path = "/api/runs/{id}/answer", tag = "runs",
    request_body = AnswerRequest, responses((status = OK, body = Done))
)]
async fn answer_checkpoint(session: Session, Path(id): Path<String>, Body(request): Body<AnswerRequest>) -> Reply {
    let request =
        proto::AnswerCheckpointRequest { run_id: id, answer: request.answer.get().into(), call: request.call };
    done(session.call(Control::answer_checkpoint, request).await)
}

/// Cancel an agent, whose call then gives null
#[utoipa::path(post, path = "/api/runs/{id}/agents/{agent}/cancel", tag = "agents", responses((status = OK, body = Done)))]
async fn cancel_agent(session: Session, Path((id, agent)): Path<(String, u32)>) -> Reply {
    session.command_agent((id, agent), agent_command::Kind::Cancel(proto::Cancel {})).await
}

/// Start an agent again from its prompt
#[utoipa::path(post, path = "/api/runs/{id}/agents/{agent}/restart", tag = "agents", responses((status = OK, body = Done)))]
async fn restart_agent(session: Session, Path((id, agent)): Path<(String, u32)>) -> Reply {
    session.command_agent((id, agent), agent_command::Kind::Restart(proto::Restart {})).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MessageRequest {
    text: String,
}

/// Give an agent text to read on its next turn
#[utoipa::path(
    post, path = "/api/runs/{id}/agents/{agent}/message", tag = "agents",
    request_body = MessageRequest, responses((status = OK, body = Done))
)]
async fn message_agent(
    session: Session,
    Path((id, agent)): Path<(String, u32)>,
    Body(request): Body<MessageRequest>,
) -> Reply {
    session.command_agent((id, agent), agent_command::Kind::Message(request.text)).await
}

#[derive(Serialize, ToSchema)]
struct WorkDiff {
    files: Vec<FileDiff>,
}

#[derive(Serialize, ToSchema)]
struct FileDiff {
    path: String,
    status: FileStatus,
    added: u32,
    removed: u32,
    binary: bool,
    /// A unified diff, from its first `@@` line on.
    patch: String,
    /// The patch is left out for its size.
    omitted: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum FileStatus {
    Added,
    Modified,
    Deleted,
}

/// Get what an agent's kept work changes
///
/// Agent 0 stands for the merged edits of a team run.
#[utoipa::path(get, path = "/api/runs/{id}/agents/{agent}/diff", tag = "agents", responses((status = OK, body = WorkDiff)))]
async fn diff_work(session: Session, Path((id, agent)): Path<(String, u32)>) -> Reply {
    let diff = session.call(Control::diff_work, proto::DiffWorkRequest { run_id: id, agent }).await?;
    let files = diff.files.into_iter().map(|file| {
        let status = match file.change() {
            proto::FileChange::Added => FileStatus::Added,
            proto::FileChange::Deleted => FileStatus::Deleted,
            proto::FileChange::Modified | proto::FileChange::Unspecified => FileStatus::Modified,
        };
        let proto::FileDiff { path, added, removed, binary, patch, omitted, .. } = file;
        FileDiff { path, status, added, removed, binary, patch, omitted }
    });
    json(WorkDiff { files: files.collect() })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DiscardRequest {
    /// By default every agent.
    agents: Option<Vec<u32>>,
}

/// Remove kept worktrees and their branches
#[utoipa::path(
    post, path = "/api/runs/{id}/discard", tag = "runs",
    request_body = Option<DiscardRequest>, responses((status = OK, body = Done))
)]
async fn discard_work(session: Session, Path(id): Path<String>, Body(request): Body<DiscardRequest>) -> Reply {
    // To the service an empty list means all, which a client that has selected nothing cannot have meant.
    if request.agents.as_ref().is_some_and(Vec::is_empty) {
        return done(Ok(()));
    }
    let request = proto::DiscardWorkRequest { run_id: id, agents: request.agents.unwrap_or_default() };
    done(session.call(Control::discard_work, request).await)
}
