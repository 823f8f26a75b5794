//! Takes a connection only while there is room, so that clients cannot use up the descriptors that live runs need.

use std::{
    future::{Ready, ready},
    io,
    net::SocketAddr,
    num::NonZeroU32,
    sync::Arc,
};

use axum_server::{
    Handle,
    accept::{Accept, NoDelayAcceptor},
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpStream;

const MAX_CONNECTIONS: u64 = 10_000;

#[derive(Clone)]
pub(super) struct Door {
    server: Handle<SocketAddr>,
    most: usize,
    warnings: Arc<DefaultDirectRateLimiter>,
}

impl Door {
    pub(super) fn of(server: Handle<SocketAddr>) -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let warnings = Arc::new(RateLimiter::direct(Quota::per_minute(NonZeroU32::MIN)));
        Self { server, most: MAX_CONNECTIONS.min(files / 2) as usize, warnings }
    }
}

impl<S> Accept<TcpStream, S> for Door {
    type Stream = TcpStream;
    type Service = S;
    type Future = Ready<io::Result<(TcpStream, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        // The count includes this one.
        if self.server.connection_count() <= self.most {
            return NoDelayAcceptor.accept(stream, service);
        }
        if self.warnings.check().is_ok() {
            tracing::warn!("turning connections away, since {} are open, which is the limit", self.most);
        }
        ready(Err(io::ErrorKind::ConnectionRefused.into()))
    }
}
