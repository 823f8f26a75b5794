//! The list of runs, as it changes.

use axum::extract::Query;
use convoke_proto::{WatchRunsRequest, control_service_server::ControlService, now_ms};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::view::RunSummary;
use crate::{
    Control,
    http::{Session, error::Reply, sse},
};

#[derive(Deserialize, IntoParams)]
pub(super) struct Newest {
    /// How many of the newest runs to follow. 500 by default.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct RunsUpdate<'a> {
    now: u64,
    /// This is the whole list, as the first event of every connection is.
    reset: bool,
    /// New or changed, newest first.
    runs: Vec<RunSummary<'a>>,
    removed: &'a [String],
}

/// Follow the list of runs
///
/// Each `runs` event holds this body.
#[utoipa::path(
    get, path = "/api/streams/runs", tag = "streams", params(Newest),
    responses((status = OK, body = RunsUpdate, content_type = "text/event-stream"))
)]
pub(super) async fn stream_runs(session: Session, Query(query): Query<Newest>) -> Reply {
    let news = session.call(Control::watch_runs, WatchRunsRequest { limit: query.limit.unwrap_or_default() }).await?;
    let (caller, mut first) = (session.caller.clone(), true);
    let events = news.map_ok(move |news| {
        let runs = news.runs.iter().filter_map(|it| Some(RunSummary::new(it.run.as_ref()?, it.failure_count, &caller)));
        let reset = std::mem::take(&mut first);
        vec![sse::event("runs", RunsUpdate { now: now_ms(), reset, runs: runs.collect(), removed: &news.removed })]
    });
    sse::respond(events)
}
