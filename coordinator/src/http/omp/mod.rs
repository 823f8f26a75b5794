//! The routes that exist for clients of omp-dynamic-workflows. Those that serve others too are with their kind.

mod events;
mod shapes;

use std::collections::HashMap;

use axum::extract::Path;
use convoke_proto::{self as proto, call_issued::Request, control_service_server::ControlService, record::Kind};
use futures::TryStreamExt;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use self::shapes::{AgentRecord, Said, Snapshot, Summary, duration_ms, history, keep_last};
use super::{
    Api, Session,
    catalog::{Workflow, WorkflowLocation},
    error::{Reply, json},
};
use crate::{
    Control,
    json::{Embedded, Failure},
};

/// How much of each agent's history comes with its run. The agent's own route has all of it.
const HISTORY_ENTRIES: usize = 40;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(get_state))
        .routes(routes!(get_run))
        .routes(routes!(get_agent))
        .routes(routes!(events::stream_events))
}

#[derive(Serialize, ToSchema)]
#[schema(as = OmpState)]
struct State<'a> {
    cwd: String,
    /// The 500 newest, the last changed first.
    runs: Vec<Summary<'a>>,
    saved: Vec<Workflow<'a>>,
    builtins: Vec<Workflow<'a>>,
}

/// Get the runs and the workflows
#[utoipa::path(get, path = "/api/state", tag = "omp", responses((status = OK, body = State)))]
async fn get_state(session: Session) -> Reply {
    let listed = session.call(Control::watch_runs, proto::WatchRunsRequest::default()).await?.try_next().await?;
    let (listed, catalog) = (listed.unwrap_or_default(), session.workflows(true).await?);
    let workflows = catalog.workflows.iter().map(Workflow::from);
    let (builtins, mut saved): (Vec<_>, Vec<_>) = workflows.partition(|it| it.location == WorkflowLocation::Builtin);
    saved.retain(|it| !it.shadowed);
    json(State { cwd: session.cwd(), runs: summaries(listed.runs.iter()), saved, builtins })
}

fn summaries<'a>(listed: impl Iterator<Item = &'a proto::ListedRun>) -> Vec<Summary<'a>> {
    let mut runs: Vec<_> = listed.flat_map(|listed| &listed.run).collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.updated_at_ms));
    runs.into_iter().map(Summary::from).collect()
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpRun)]
struct WholeRun<'a> {
    run_id: &'a str,
    #[schema(schema_with = crate::json::names::run_status)]
    status: &'static str,
    script: String,
    args: Option<Embedded<'a>>,
    live: bool,
    error: Option<Failure<'a>>,
    duration_ms: Option<u64>,
    snapshot: Snapshot<'a>,
}

/// Get a run with its script, its result and every agent's prompt and answer
#[utoipa::path(get, path = "/api/runs/{id}", tag = "omp", responses((status = OK, body = WholeRun)))]
async fn get_run(session: Session, Path(id): Path<String>) -> Reply {
    let proto::GetRunResponse { run, agents, logs } = session.run(id, true).await?;
    let run = run.unwrap_or_default();

    let (mut started, mut said) = (Box::default(), HashMap::<u32, Said>::new());
    let mut parts = session.call(Control::export_run, proto::ExportRunRequest { run_id: run.run_id.clone() }).await?;
    while let Some(part) = parts.try_next().await? {
        for kind in part.records.into_iter().filter_map(|record| record.kind) {
            match kind {
                Kind::Started(first) => started = first,
                Kind::Issued(issued) => {
                    if let Some(Request::Agent(spec)) = issued.request {
                        said.entry(issued.call).or_default().prompt = spec.prompt;
                    }
                }
                Kind::Settled(settled) => said.entry(settled.call).or_default().outcome = settled.outcome,
                _ => {}
            }
        }
        if let Some(agent) = (part.agent as usize).checked_sub(1).and_then(|index| agents.get(index)) {
            let said = said.entry(agent.call).or_default();
            said.history.extend(history(part.transcript));
            keep_last(&mut said.history, HISTORY_ENTRIES);
        }
    }

    let records = agents.iter().map(|agent| AgentRecord::new(&run.run_id, agent, said.get(&agent.call)));
    let mut snapshot = Snapshot::new(&run, &logs, records.collect());
    snapshot.result = run.result_json.as_deref().map(Embedded);
    json(WholeRun {
        run_id: &run.run_id,
        status: run.status().name(),
        script: started.script.unwrap_or_default().source,
        args: started.args_json.as_deref().map(Embedded),
        live: run.live,
        error: run.error.as_ref().map(Failure::from),
        duration_ms: duration_ms(&run),
        snapshot,
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OmpAgentDetail)]
struct WholeAgent<'a> {
    run_id: &'a str,
    live: bool,
    agent: AgentRecord<'a>,
}

/// Get an agent with all that it was asked and said
#[utoipa::path(get, path = "/api/runs/{id}/agents/{agent}", tag = "omp", responses((status = OK, body = WholeAgent)))]
async fn get_agent(session: Session, Path((id, agent)): Path<(String, u32)>) -> Reply {
    let proto::Run { run_id, live, .. } = session.run(id, false).await?.run.unwrap_or_default();
    let mut whole = session.call(Control::get_agent, proto::GetAgentRequest { run_id: run_id.clone(), agent }).await?;
    let agent = whole.agent.take().unwrap_or_default();
    json(WholeAgent { run_id: &run_id, live, agent: AgentRecord::new(&run_id, &agent, Some(&whole.into())) })
}
