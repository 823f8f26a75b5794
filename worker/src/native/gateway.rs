//! The way to a provider, shared by all of a worker's sessions.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, Weak},
};

use convoke_proto::ErrorCode;
use convoke_store::SharedState;

use crate::{control::Halt, limits::Limiter, model::Client, providers::Provider, sync::locked};

pub(super) struct Gateways {
    state: Arc<dyn SharedState>,
    open: Mutex<HashMap<String, Arc<Gateway>>>,
}

pub(super) struct Gateway {
    pub client: Client,
    pub limiter: Limiter,
    fuses: Mutex<HashMap<String, Weak<Fuse>>>,
}

/// Set when a provider rejects the key or has no quota left. The run's other jobs then end the same way without asking.
///
/// It lasts only while some job of the run holds it, so a run that is resumed tries again at once.
pub(super) type Fuse = OnceLock<Halt>;

impl Gateways {
    pub(super) fn new(state: Arc<dyn SharedState>) -> Self {
        Self { state, open: Mutex::default() }
    }

    /// A gateway is made on first use, since loading certificates is slow.
    pub(super) fn to(&self, provider: &Provider) -> Result<Arc<Gateway>, Halt> {
        let mut open = locked(&self.open);
        // A lent provider's address and key can change under one name.
        let route = format!("{:?}", (&provider.name, provider.api, &provider.base_url, &provider.key));
        if let Some(gateway) = open.get(&route) {
            return Ok(gateway.clone());
        }
        let client = Client::new(provider).map_err(|why| {
            Halt::failed(ErrorCode::AgentExecutionError, format!("cannot connect to {}: {why}", provider.name))
        })?;
        let limiter = Limiter::new(&provider.name, provider.limits, self.state.clone());
        let gateway = Arc::new(Gateway { client, limiter, fuses: Mutex::default() });
        open.insert(route, gateway.clone());
        Ok(gateway)
    }
}

impl Gateway {
    pub(super) fn fuse(&self, run_id: &str) -> Arc<Fuse> {
        let mut fuses = locked(&self.fuses);
        fuses.get(run_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fuse = Arc::default();
            fuses.retain(|_, fuse| fuse.strong_count() > 0);
            fuses.insert(run_id.to_owned(), Arc::downgrade(&fuse));
            fuse
        })
    }
}
