//! A worker's metrics and health, over HTTP.

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use convoke_store::{RedisQueue, SharedState};
use convoke_telemetry::metrics;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::exit::Error;

const REDIS_PATIENCE: Duration = Duration::from_secs(2);

/// Serves until the process ends, and gives the address that it listens on.
///
/// It shares the sessions' thread, so `/healthz` also fails if that is stuck.
pub(crate) async fn serve(
    address: SocketAddr,
    queue: RedisQueue,
    draining: CancellationToken,
) -> Result<SocketAddr, Error> {
    let cannot_listen =
        |error| Error::refused(format!("cannot listen on {address}: {error}. --metrics-listen names another address"));
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    let bound = listener.local_addr().map_err(cannot_listen)?;
    metrics::Worker::enable();

    let ready = async move || match timeout(REDIS_PATIENCE, queue.load("probe")).await {
        _ if draining.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        Ok(Ok(_)) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "Redis is unreachable\n"),
    };
    let routes = Router::new()
        .route("/metrics", get(async || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(None))))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(bound)
}
