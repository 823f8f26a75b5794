//! One port for gRPC, HTTP and the console, behind one gate.

mod door;
mod gate;
mod keyring;
mod metrics;
mod reply;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    time::Duration,
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::StatusCode,
    middleware,
    routing::get,
};
use axum_server::{
    Handle,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use convoke_proto::control_service_server::{ControlServiceServer, SERVICE_NAME};
use hyper_util::rt::TokioTimer;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::ServiceExt;

pub use self::keyring::AdminToken;
use self::{door::Door, gate::Gate, keyring::Keyring};
use crate::Control;

/// Room for the largest `args` beside the largest script.
const MAX_REQUEST_BYTES: usize = 160 << 20;
/// Health checks need no token, and name one service at most.
const MAX_HEALTH_REQUEST_BYTES: usize = 1 << 10;
/// How long a connection may take over a request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Pings find the watchers that have gone without a word, and keep proxies from closing a quiet stream.
const PING_EVERY: Duration = Duration::from_secs(30);
/// How long the requests under way get to finish at a shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// How soon a revoked token's open streams end.
const KEYRING_REFRESH: Duration = Duration::from_millis(500);

pub struct Server {
    pub control: Control,
    pub admin_token: AdminToken,
    /// The gRPC services beside Control. Only admins reach one, until `gate::may_call` says who else does.
    pub services: Routes,
    /// All but a GET outside `/api` and `/metrics` needs a token, and then has its `Caller` in the request's extensions.
    pub routes: Router,
    pub tls: Option<Tls>,
}

pub struct Tls(RustlsConfig);

impl Tls {
    pub async fn from_pem(chain: Vec<u8>, key: Vec<u8>) -> io::Result<Self> {
        RustlsConfig::from_pem(chain, key).await.map(Self)
    }
}

impl Server {
    /// Serves until `shutdown`, then ends the open streams and lets the other requests finish.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) -> io::Result<()> {
        let keyring = Keyring::new(self.control.clone(), self.admin_token);
        let gate = Gate::new(keyring.clone(), shutdown.clone());
        let (health, health_service) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(convoke_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let grpc = (self.services)
            .add_service(ControlServiceServer::new(self.control.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
            .add_service(health_service.max_decoding_message_size(MAX_HEALTH_REQUEST_BYTES))
            .add_service(reflection().build_v1().map_err(io::Error::other)?)
            .add_service(reflection().build_v1alpha().map_err(io::Error::other)?)
            .prepare()
            .into_axum_router();
        let routes = self.routes.route("/metrics", metrics::route(self.control));
        let http = with_probes(routes, keyring.clone()).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES));
        let either = tower::service_fn(move |request: Request| {
            if reply::is_grpc(request.headers()) { grpc.clone() } else { http.clone() }.oneshot(request)
        });
        let app = Router::new()
            .fallback_service(either)
            .layer(middleware::from_fn_with_state(gate.clone(), gate::guard))
            .into_make_service_with_connect_info::<SocketAddr>();

        listener.set_nonblocking(true)?;
        let handle = Handle::new();
        let mut server = axum_server::from_tcp(listener)?.handle(handle.clone()).first_request_timeout(HEADER_TIMEOUT);
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        server.http_builder().http2().timer(TokioTimer::new()).keep_alive_interval(PING_EVERY);
        let door = Door::of(handle.clone());
        let serving = async {
            match self.tls {
                Some(Tls(tls)) => server.acceptor(RustlsAcceptor::new(tls).acceptor(door)).serve(app).await,
                None => server.acceptor(door).serve(app).await,
            }
        };
        let tending = async {
            shutdown.run_until_cancelled(tend(&keyring, &gate, &health)).await;
            handle.graceful_shutdown(Some(SHUTDOWN_GRACE));
            Ok(())
        };
        tokio::try_join!(serving, tending).map(drop)
    }
}

/// `/healthz` says that the process lives, and `/readyz` that it also reaches its store.
fn with_probes(routes: Router, keyring: Keyring) -> Router {
    let ready = async move || match keyring.reaches_store() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the store is unreachable\n"),
    };
    routes.route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}

async fn tend(keyring: &Keyring, gate: &Gate, health: &HealthReporter) {
    let mut reported = None;
    loop {
        let status = if keyring.refresh().await.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            health.set_service_status(SERVICE_NAME, status).await;
        }
        gate.forget_idle();
        tokio::time::sleep(KEYRING_REFRESH).await;
    }
}
