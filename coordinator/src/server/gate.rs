//! What every request passes, over gRPC and HTTP alike, before any of its body is read: its token, then the limits.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::Arc,
    time::Instant,
};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, Method, Uri, header},
    middleware::Next,
    response::Response,
};
use convoke_proto::{Caller, Protocols, Role, blob_service_server, control_service_server};
use convoke_telemetry::metrics;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tracing::Instrument;

use super::{MAX_REQUEST_BYTES, keyring::Keyring, reply};
use crate::api::{fingerprint, lacks_role};

/// For each token. A second's worth, four times over, may come at once.
const REQUESTS_PER_SECOND: u32 = 500;
/// Transfers are counted apart, since a whole fleet of workers may share one token.
const TRANSFERS_PER_SECOND: u32 = 10_000;
/// For each address.
const FAILURES_PER_SECOND: u32 = 10;
const BURST_SECONDS: u32 = 4;

const HEALTH: &str = "grpc.health.v1.Health";
const WORKSPACES: &str = convoke_proto::workspace_service_server::SERVICE_NAME;

pub(super) struct Gate {
    keyring: Keyring,
    shutdown: CancellationToken,
    requests: DefaultKeyedRateLimiter<String>,
    transfers: DefaultKeyedRateLimiter<String>,
    failures: DefaultKeyedRateLimiter<IpAddr>,
}

/// What a request is for.
#[derive(Clone, Copy)]
enum Destination<'a> {
    /// Health checks and the console's own files.
    Open,
    Http,
    Grpc {
        service: &'a str,
        method: &'a str,
    },
}

impl<'a> Destination<'a> {
    fn of(method: &Method, uri: &'a Uri, headers: &HeaderMap) -> Self {
        let path = uri.path().trim_start_matches('/');
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        match (reply::is_grpc(headers), first) {
            (true, HEALTH) => Self::Open,
            (true, service) => Self::Grpc { service, method: rest },
            (false, _) if !matches!(first, "api" | "metrics") && matches!(*method, Method::GET | Method::HEAD) => {
                Self::Open
            }
            (false, _) => Self::Http,
        }
    }

    fn is_transfer(self) -> bool {
        matches!(self, Self::Grpc { service: blob_service_server::SERVICE_NAME | WORKSPACES, .. })
    }
}

/// Who reaches a service at all. The Control service, which HTTP also goes through, has finer rules of its own.
fn may_call(caller: &Caller, destination: Destination<'_>) -> Result<(), Status> {
    let roles: &[Role] = match destination {
        Destination::Open | Destination::Grpc { service: control_service_server::SERVICE_NAME, .. } => return Ok(()),
        Destination::Grpc { service, .. } if service.starts_with("grpc.reflection.") => return Ok(()),
        Destination::Http => &[Role::Viewer, Role::Runner],
        Destination::Grpc { service: blob_service_server::SERVICE_NAME, .. } => &[Role::Worker],
        Destination::Grpc { service: WORKSPACES, method: "FetchObjects" | "ReadFiles" } => {
            &[Role::Viewer, Role::Runner, Role::Worker]
        }
        Destination::Grpc { service: WORKSPACES, .. } => &[Role::Runner, Role::Worker],
        Destination::Grpc { .. } => &[],
    };
    if caller.role() == Role::Admin || roles.contains(&caller.role()) {
        return Ok(());
    }
    Err(lacks_role(caller, roles.first().copied().unwrap_or(Role::Admin)))
}

pub(super) async fn guard(
    State(gate): State<Arc<Gate>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let grpc = reply::is_grpc(&parts.headers);
    let hash = match Destination::of(&parts.method, &parts.uri, &parts.headers) {
        Destination::Open => None,
        destination => match gate.admit(&parts.uri, &parts.headers, destination, peer.ip()).await {
            Ok((caller, hash)) => {
                parts.extensions.insert(caller);
                Some(hash)
            }
            Err(status) => return reply::refusal(status, grpc),
        },
    };
    let timed = hash.is_some().then(|| (if grpc { parts.uri.path() } else { "http" }.to_owned(), Instant::now()));
    // In a task of its own, a change is carried through even if its client goes away in the middle.
    match tokio::spawn(next.run(Request::from_parts(parts, body)).in_current_span()).await {
        Ok(response) => {
            metrics::coordinator().zip(timed).inspect(|(it, (method, began))| it.api_request(method, began.elapsed()));
            let revoked = hash.map(|hash| gate.keyring.clone().revoked(hash));
            reply::until(response, revoked, gate.shutdown.clone())
        }
        Err(_) => reply::refusal(Status::internal("Convoke met a fault of its own"), grpc),
    }
}

impl Gate {
    pub(super) fn new(keyring: Keyring, shutdown: CancellationToken) -> Arc<Self> {
        let quota = |rate: u32| {
            let positive = |count| NonZeroU32::new(count).expect("every rate is above 0");
            Quota::per_second(positive(rate)).allow_burst(positive(rate * BURST_SECONDS))
        };
        Arc::new(Self {
            keyring,
            shutdown,
            requests: RateLimiter::keyed(quota(REQUESTS_PER_SECOND)),
            transfers: RateLimiter::keyed(quota(TRANSFERS_PER_SECOND)),
            failures: RateLimiter::keyed(quota(FAILURES_PER_SECOND)),
        })
    }

    pub(super) fn forget_idle(&self) {
        self.requests.retain_recent();
        self.transfers.retain_recent();
        self.failures.retain_recent();
    }

    /// Gives the caller, and the hash of their token.
    async fn admit(
        &self,
        uri: &Uri,
        headers: &HeaderMap,
        destination: Destination<'_>,
        peer: IpAddr,
    ) -> Result<(Caller, String), Status> {
        let hash = token(uri, headers).map(|token| fingerprint(&token));
        // A good token never counts here, so wrong ones from behind the same proxy lock nobody out.
        if !hash.as_ref().is_some_and(|hash| self.keyring.has_seen(hash)) && self.failures.check_key(&peer).is_err() {
            return Err(too_fast("too many requests without a good token. Check the token".into()));
        }
        let hash = hash.ok_or_else(|| Status::unauthenticated("send a token, as `authorization: Bearer TOKEN`"))?;
        let (limiter, rate) = match destination.is_transfer() {
            true => (&self.transfers, TRANSFERS_PER_SECOND),
            false => (&self.requests, REQUESTS_PER_SECOND),
        };
        if limiter.check_key(&hash).is_err() {
            return Err(too_fast(format!("a token may make {rate} requests a second. Slow down")));
        }
        let caller = self.keyring.identify(&hash).await?;
        let caller = caller.ok_or_else(|| Status::unauthenticated("it is unknown, or has been revoked"))?;
        check_protocol(headers)?;
        may_call(&caller, destination)?;

        let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if length.is_some_and(|length| length > MAX_REQUEST_BYTES as u64) && !destination.is_transfer() {
            return Err(Status::out_of_range(format!("a request may be {} MiB at most", MAX_REQUEST_BYTES >> 20)));
        }
        Ok((caller, hash))
    }
}

/// A caller that names no protocol, such as `curl`, is taken to speak ours.
fn check_protocol(headers: &HeaderMap) -> Result<(), Status> {
    let Some(named) = headers.get(Protocols::HEADER) else { return Ok(()) };
    let refusal = match named.to_str().ok().and_then(Protocols::parse) {
        Some(theirs) => Protocols::OURS.mismatch(theirs),
        None => Some(format!("{} must be a number, or a range such as 1-2", Protocols::HEADER)),
    };
    refusal.map_or(Ok(()), |message| Err(Status::failed_precondition(message)))
}

/// The advice to retry tells this from a full disk, which has the same code.
fn too_fast(message: String) -> Status {
    let mut status = Status::resource_exhausted(message);
    status.metadata_mut().insert("retry-after", 1.into());
    status
}

/// The first that is present of `?token=`, `x-workflow-token` and `authorization: Bearer`.
fn token(uri: &Uri, headers: &HeaderMap) -> Option<String> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let bearer =
        || header("authorization")?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let in_query = query.find(|(name, _)| name == "token").map(|(_, token)| token.into_owned());
    in_query.or_else(|| Some(header("x-workflow-token").or_else(|| Some(bearer()?.1))?.trim().to_owned()))
}
