//! The server, its workers and its providers.

use axum::extract::Path;
use convoke_proto::{self as proto, control_service_server::ControlService, now_ms};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api, Session,
    error::{Reply, json},
    runs::{Done, done},
};
use crate::Control;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(describe_server)).routes(routes!(get_fleet)).routes(routes!(drain_worker))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ServerInfo {
    version: String,
    /// Its workers are other processes.
    team: bool,
    cwd: String,
    caller: Caller,
    can_start: bool,
    can_save: bool,
    can_drain: bool,
    now: u64,
}

#[derive(Serialize, ToSchema)]
struct Caller {
    name: String,
    role: Role,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum Role {
    Viewer,
    Runner,
    Worker,
    Admin,
}

/// Say what kind of server this is, and what the caller may do on it
#[utoipa::path(get, path = "/api/server", tag = "fleet", responses((status = OK, body = ServerInfo)))]
async fn describe_server(session: Session) -> Reply {
    let server = session.call(Control::describe_server, proto::DescribeServerRequest {}).await?;
    let role = match session.caller.role() {
        proto::Role::Viewer | proto::Role::Unspecified => Role::Viewer,
        proto::Role::Runner => Role::Runner,
        proto::Role::Worker => Role::Worker,
        proto::Role::Admin => Role::Admin,
    };
    json(ServerInfo {
        version: server.version,
        team: server.team,
        cwd: session.cwd(),
        can_start: matches!(role, Role::Runner | Role::Admin),
        can_save: matches!(role, Role::Admin),
        can_drain: matches!(role, Role::Admin) && server.team,
        caller: Caller { name: session.caller.name, role },
        now: now_ms(),
    })
}

#[derive(Serialize, ToSchema)]
struct Fleet {
    now: u64,
    workers: Vec<Worker>,
    queues: Vec<Queue>,
    providers: Vec<Provider>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Worker {
    id: String,
    name: String,
    version: String,
    slots: u32,
    busy: u32,
    draining: bool,
    providers: Vec<String>,
    runners: Vec<String>,
    joined_at: u64,
    seen_at: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Queue {
    /// A runner's name, followed for the native runner by `/` and a provider's.
    need: String,
    depth: u32,
    oldest_wait_ms: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Provider {
    name: String,
    /// No request is sent before then, since the provider has asked for a pause.
    cool_until: Option<u64>,
    /// How many requests may be in flight, while the provider's refusals have lowered that.
    ceiling: Option<u32>,
    /// Counted only while a limit applies.
    in_flight: u32,
    /// Requests are being held back.
    waiting: bool,
}

/// List the workers, the queues and the providers' limits
#[utoipa::path(get, path = "/api/fleet", tag = "fleet", responses((status = OK, body = Fleet)))]
async fn get_fleet(session: Session) -> Reply {
    let fleet = session.call(Control::list_workers, proto::ListWorkersRequest {}).await?;
    let workers = fleet.workers.into_iter().map(|worker| {
        let proto::WorkerProfile { name, version, slots, providers, runners, .. } = worker.profile.unwrap_or_default();
        Worker {
            id: worker.id,
            name,
            version,
            slots,
            busy: worker.busy,
            draining: worker.draining,
            providers: providers.into_iter().map(|offer| offer.name).collect(),
            runners,
            joined_at: worker.joined_at_ms,
            seen_at: worker.seen_at_ms,
        }
    });
    let queues =
        fleet.queues.into_iter().map(|it| Queue { need: it.need, depth: it.depth, oldest_wait_ms: it.oldest_wait_ms });
    let providers = fleet.providers.into_iter().map(|provider| {
        let proto::ProviderStatus { name, cool_until_ms, ceiling, in_flight, waiting } = provider;
        Provider { name, cool_until: cool_until_ms, ceiling, in_flight, waiting }
    });
    json(Fleet { now: now_ms(), workers: workers.collect(), queues: queues.collect(), providers: providers.collect() })
}

/// Have a worker hand over its jobs and exit
#[utoipa::path(post, path = "/api/workers/{id}/drain", tag = "fleet", responses((status = OK, body = Done)))]
async fn drain_worker(session: Session, Path(id): Path<String>) -> Reply {
    done(session.call(Control::drain_worker, proto::DrainWorkerRequest { worker_id: id }).await)
}
