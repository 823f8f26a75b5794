//! The workers and their queues.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use convoke_proto::{ListWorkersResponse, Model, ProviderStatus, WorkerStatus};
use convoke_store::SharedState;
use futures::future::{BoxFuture, try_join_all};

use super::{
    Control, Mode,
    error::{Error, Result},
};

/// Reads a provider's limits, whose rules only the workers' side knows.
pub(super) type ReadLimits =
    for<'a> fn(&'a dyn SharedState, &'a str) -> BoxFuture<'a, convoke_store::Result<ProviderStatus>>;

impl Control {
    pub(super) async fn fleet(&self) -> Result<ListWorkersResponse> {
        let (workers, queues) = tokio::try_join!(self.runs.workers(), self.runs.queues())?;
        let offers = workers.iter().flat_map(|worker| &worker.profile).flat_map(|profile| &profile.providers);
        let names: BTreeSet<_> = offers.map(|offer| offer.name.as_str()).collect();
        let asked: Vec<_> = names.into_iter().map(|name| (self.config.provider_status)(&*self.runs, name)).collect();
        let providers = try_join_all(asked).await?;
        Ok(ListWorkersResponse { workers, queues, providers })
    }

    /// Brings a team's models up to date, before any name is resolved.
    pub(super) async fn hear_offers(&self) -> Result<()> {
        if self.config.mode == Mode::Team {
            let (present, workers) = tokio::try_join!(self.runs.workers(), self.runs.offers())?;
            let present: Vec<_> = present.into_iter().rev().filter_map(|worker| worker.profile).collect();
            let (models, known) = (self.config.models.with_workers(&present, &workers), self.config.is_priced.clone());
            let priced: HashSet<_> = workers.into_iter().flat_map(|worker| worker.priced_models).collect();
            let is_priced = Arc::new(move |model: &Model| known(model) || priced.contains(&model.to_string()));
            self.set_models(Arc::new(models), is_priced);
        }
        Ok(())
    }

    pub(super) async fn drain(&self, prefix: &str) -> Result<WorkerStatus> {
        let mut workers = self.runs.workers().await?;
        workers.retain(|worker| !prefix.is_empty() && worker.id.starts_with(prefix));
        if workers.len() > 1 {
            return Err(Error::invalid(format!("{prefix:?} fits {} workers. Give more of the id", workers.len())));
        }
        let missing = || Error::not_found(format!("there is no worker {prefix:?}. `convoke workers` lists them"));
        let worker = workers.pop().ok_or_else(missing)?;
        self.runs.drain(&worker.id).await?;
        Ok(WorkerStatus { draining: true, ..worker })
    }
}
