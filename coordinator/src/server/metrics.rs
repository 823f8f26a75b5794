//! `GET /metrics`.

use std::time::Duration;

use axum::{
    http::header::CONTENT_TYPE,
    routing::{MethodRouter, get},
};
use convoke_proto::{ListRunsRequest, ListWorkersRequest, Run, control_service_server::ControlService};
use convoke_telemetry::metrics::{self, Team};
use tonic::Request;

use crate::Control;

/// Well within a scraper's usual 10 s, so that the counters still reach it while the store is frozen.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn route(control: Control) -> MethodRouter {
    get(async move || {
        let reading = async {
            let runs = control.list_runs(Request::new(ListRunsRequest::default())).await.ok()?;
            let fleet = control.list_workers(Request::new(ListWorkersRequest {})).await.ok()?;
            Some((runs.get_ref().runs.iter().map(Run::status).collect(), fleet.into_inner()))
        };
        let stored = tokio::time::timeout(STORE_PATIENCE, reading).await.ok().flatten();
        ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(Some(Team::new(stored))))
    })
}
