//! A scripted model server on loopback, which speaks every wire format that Convoke does.
//!
//! It runs on a thread of its own, so synchronous and async tests can both use it.
//!
//! ```text
//! let model = FakeModel::scripted(|request| match request.turn {
//!     0 => Reply::call("read", json!({ "path": "a.txt" })),
//!     _ => Reply::text(&request.results[0]),
//! });
//! ```

mod reply;
mod request;
mod server;
mod wire;

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use reply::{Gate, Reply, Tokens};
pub use request::{Api, Request};
pub use serde_json::json;
use tokio::sync::oneshot;

/// How long a test waits for a request before it fails.
const PATIENCE: Duration = Duration::from_secs(30);

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// The server stops when this is dropped.
pub struct FakeModel {
    address: SocketAddr,
    shared: Arc<Shared>,
    _running: oneshot::Sender<()>,
}

struct Shared {
    log: Mutex<Log>,
    arrived: Condvar,
}

struct Log {
    script: Script,
    requests: Vec<Arc<Request>>,
    tags: BTreeMap<String, usize>,
    active: usize,
    peak: usize,
}

impl FakeModel {
    /// Answers every request with `re:<tag>`.
    pub fn start() -> Self {
        Self::scripted(|_| Reply::default())
    }

    /// The script runs on a thread of its own for each request, so it may block.
    pub fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback has a free port");
        let address = listener.local_addr().expect("a bound socket has an address");
        let log = Log { script: Arc::new(script), requests: Vec::new(), tags: BTreeMap::new(), active: 0, peak: 0 };
        let shared = Arc::new(Shared { log: Mutex::new(log), arrived: Condvar::new() });
        let (running, stopped) = oneshot::channel();
        let served = shared.clone();
        std::thread::spawn(move || server::serve(listener, served, stopped));
        Self { address, shared, _running: running }
    }

    /// Replaces the script, for the requests that arrive from now on.
    pub fn script(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.shared.log().script = Arc::new(script);
    }

    /// The `base_url` of a provider that uses `api`.
    pub fn base_url(&self, api: Api) -> String {
        let path = if matches!(api, Api::OpenAiChat | Api::OpenAiResponses) { "/v1" } else { "" };
        format!("http://{}{path}", self.address)
    }

    /// A keyless `[providers.NAME]` table for this server. More keys may be appended.
    pub fn provider_toml(&self, name: &str, api: Api) -> String {
        format!("[providers.{name}]\napi = \"{}\"\nbase_url = \"{}\"\n", api.name(), self.base_url(api))
    }

    /// In order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.log().requests.clone()
    }

    /// How many requests each tag has had.
    pub fn tags(&self) -> BTreeMap<String, usize> {
        self.shared.log().tags.clone()
    }

    /// The most requests that awaited the start of their replies at once.
    pub fn peak(&self) -> usize {
        self.shared.log().peak
    }

    /// Forgets the requests so far.
    pub fn clear(&self) {
        let mut log = self.shared.log();
        (log.requests, log.tags, log.peak) = (Vec::new(), BTreeMap::new(), log.active);
    }

    /// Blocks until the nth request, counting from 1, has arrived.
    pub fn wait_for(&self, nth: usize) -> Arc<Request> {
        self.shared.wait_for(nth)
    }

    /// As [`Self::wait_for`], for async tests.
    pub async fn arrival(&self, nth: usize) -> Arc<Request> {
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || shared.wait_for(nth)).await.expect("the request arrives")
    }
}

impl Shared {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for(&self, nth: usize) -> Arc<Request> {
        let waited = self.arrived.wait_timeout_while(self.log(), PATIENCE, |log| log.requests.len() < nth);
        let (log, _) = waited.unwrap_or_else(PoisonError::into_inner);
        assert!(log.requests.len() >= nth, "request {nth} never came; there were {:?}", log.tags);
        log.requests[nth - 1].clone()
    }
}
