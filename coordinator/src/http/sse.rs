//! Server-sent events. A stream is read only as fast as its client reads, so nothing piles up for a slow one.

use std::{convert::Infallible, time::Duration};

use axum::{
    http::HeaderMap,
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{Stream, StreamExt, stream};
use serde::Serialize;
use tonic::Status;

use super::error::{ApiError, Reply};

/// Changes closer together than this are sent as one.
const PACE: Duration = Duration::from_millis(100);

pub(super) fn event(name: &str, data: impl Serialize) -> Event {
    Event::default().event(name).json_data(data).unwrap_or_else(|error| fault(Status::internal(error.to_string())))
}

fn fault(status: Status) -> Event {
    event("fault", ApiError::from(status))
}

pub(super) fn last_event_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("last-event-id").map(|id| id.to_str().unwrap_or("?")).filter(|id| !id.is_empty())
}

/// For a stream whose ids are counts.
pub(super) fn cursor<N: std::str::FromStr + Default>(headers: &HeaderMap) -> Reply<N> {
    last_event_id(headers).map_or(Ok(N::default()), |id| id.parse().map_err(|_| foreign_id(id)))
}

pub(super) fn foreign_id(id: &str) -> ApiError {
    ApiError::invalid(format!("Last-Event-ID {id:?} is not from this stream. Leave it out to start again"))
}

/// Sends batches of events, then `end` or `fault`. A stream that is cut has neither, so clients reconnect.
pub(super) fn respond(batches: impl Stream<Item = Result<Vec<Event>, Status>> + Send + 'static) -> Reply {
    let events = stream::unfold(Some((batches.boxed(), Duration::ZERO)), async |state| {
        let (mut batches, pause) = state?;
        tokio::time::sleep(pause).await;
        Some(match batches.next().await {
            Some(Ok(batch)) => (batch, Some((batches, PACE))),
            Some(Err(status)) => (vec![fault(status)], None),
            None => (vec![event("end", serde_json::Map::new())], None),
        })
    });
    // The compressor polls once more after the end.
    let events = events.flat_map(stream::iter).fuse();
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // nginx would otherwise hold events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}
