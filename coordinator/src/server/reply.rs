//! Refusing a request, and cutting a stream short, in the protocol that the client speaks.

use std::future::pending;

use axum::{
    Json,
    body::{Body, HttpBody},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

pub(super) fn refusal(status: Status, grpc: bool) -> Response {
    if grpc {
        return status.into_http();
    }
    let (code, advice) = match status.code() {
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, Some((header::WWW_AUTHENTICATE, "Bearer"))),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, None),
        Code::FailedPrecondition => (StatusCode::BAD_REQUEST, None),
        Code::OutOfRange => (StatusCode::PAYLOAD_TOO_LARGE, None),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, Some((header::RETRY_AFTER, "1"))),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, None),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, None),
    };
    let error = if code == StatusCode::UNAUTHORIZED { "unauthorized" } else { status.message() };
    let mut response = (code, Json(json!({ "error": error }))).into_response();
    response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Ends a streamed response once its token is revoked, or when it would have to wait during a shutdown.
pub(super) fn until(
    response: Response,
    revoked: Option<impl Future<Output = ()> + Send + 'static>,
    shutdown: CancellationToken,
) -> Response {
    let grpc = is_grpc(response.headers());
    let is_events = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
    if !(grpc || is_events) || response.body().is_end_stream() {
        return response;
    }
    let revoked = Box::pin(async {
        match revoked {
            Some(revoked) => revoked.await,
            None => pending().await,
        }
    });
    response.map(|body| {
        let frames = stream::unfold(Some((body, revoked, shutdown)), move |state| async move {
            let (mut body, mut revoked, shutdown) = state?;
            let status = tokio::select! {
                biased;
                () = &mut revoked => Status::unauthenticated("it has been revoked"),
                frame = body.frame() => return Some((frame?, Some((body, revoked, shutdown)))),
                () = shutdown.cancelled() => Status::unavailable("it is shutting down"),
            };
            let mut trailers = HeaderMap::new();
            status.add_header(&mut trailers).ok().filter(|()| grpc)?;
            Some((Ok(Frame::trailers(trailers)), None))
        });
        Body::new(StreamBody::new(futures::StreamExt::fuse(frames)))
    })
}
