//! The console's event streams, which send changes rather than snapshots.

mod agent;
mod list;
mod rows;
mod run;
mod view;

use utoipa_axum::{router::OpenApiRouter, routes};

pub(super) use self::agent::ToolCall;
use super::Api;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list::stream_runs))
        .routes(routes!(run::stream_run))
        .routes(routes!(agent::stream_agent))
}
