//! The HTTP side: it logs each request, asks the script, and streams the answer.

use std::{convert::Infallible, net::TcpListener, sync::Arc};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{self, State},
    http::StatusCode,
    response::Response,
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use tokio::sync::oneshot;

use crate::{Api, Reply, Request, Shared, reply::Ending, wire};

pub(crate) fn serve(listener: TcpListener, shared: Arc<Shared>, stopped: oneshot::Receiver<()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    runtime.block_on(async {
        listener.set_nonblocking(true).expect("a socket can be made non-blocking");
        let listener = tokio::net::TcpListener::from_std(listener).expect("the runtime takes the socket");
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(shared)).into_future());
        stopped.await.ok();
    });
    // A script may still be blocked at a gate.
    runtime.shutdown_background();
}

/// Counts a request as active until it is answered or its client hangs up.
struct Active<'a>(&'a Shared);

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.log().active -= 1;
    }
}

async fn answer(State(shared): State<Arc<Shared>>, http: extract::Request) -> Result<Response, StatusCode> {
    let (head, body) = http.into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut request = Request::parse(&head, String::from_utf8_lossy(&body).into()).ok_or(StatusCode::NOT_FOUND)?;
    let (request, script) = {
        let mut log = shared.log();
        log.active += 1;
        log.peak = log.peak.max(log.active);
        request.nth_of_tag = *log.tags.entry(request.tag.clone()).and_modify(|count| *count += 1).or_insert(1);
        (request.number, request.active) = (log.requests.len() + 1, log.active);
        let request = Arc::new(request);
        log.requests.push(request.clone());
        (request, log.script.clone())
    };
    let _active = Active(&shared);
    shared.arrived.notify_all();

    let asked = request.clone();
    // A script that panics gets a status that no client retries.
    let reply = tokio::task::spawn_blocking(move || script(&asked)).await.map_err(|_| StatusCode::IM_A_TEAPOT)?;
    if let Some(gate) = &reply.gate {
        gate.opened().await;
    }
    Ok(respond(&request, reply))
}

fn respond(request: &Request, reply: Reply) -> Response {
    let (status, frames) = match &reply.raw {
        Some((status, body)) => (*status, vec![body.clone()]),
        None => (200, wire::frames(request, &reply)),
    };
    let content_type = match (status, request.api) {
        (200, Api::Ollama) => "application/x-ndjson",
        (200, _) => "text/event-stream",
        _ => "application/json",
    };
    let body = match (reply.drip, reply.ending) {
        (_, Ending::Stalled) => {
            Body::from_stream(stream::iter(frames).chain(stream::pending()).map(Ok::<_, Infallible>))
        }
        (None, _) => frames.concat().into(),
        (Some(pause), _) => Body::from_stream(stream::iter(frames).then(move |frame| async move {
            tokio::time::sleep(pause).await;
            Ok::<_, Infallible>(frame)
        })),
    };
    let response = Response::builder().status(status).header("content-type", content_type);
    let response = reply.headers.iter().fold(response, |response, (name, value)| response.header(name, value));
    response.body(body).expect("the script gives a valid status and headers")
}
