//! The workers and their queues.

use convoke_proto::{ListWorkersResponse, WorkerStatus};

use super::{
    Control,
    error::{Error, Result},
};

impl Control {
    pub(super) async fn fleet(&self) -> Result<ListWorkersResponse> {
        let (workers, queues) = tokio::try_join!(self.runs.workers(), self.runs.queues())?;
        Ok(ListWorkersResponse { workers, queues })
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
