//! The embedded store's one worker, which is in this process and has a slot for every job.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use convoke_proto::{QueueStatus, WorkerProfile, WorkerStatus, now_ms};
use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::EmbeddedStore;
use crate::{Fleet, JobBackend, Jobs, Result, StoreError, locked};

pub(super) struct OwnWorker {
    profile: WorkerProfile,
    joined_at_ms: u64,
}

impl Jobs for EmbeddedStore {
    fn backend(&self, profile: WorkerProfile, draining: CancellationToken) -> JobBackend {
        *locked(&self.0.worker) = Some(OwnWorker { profile, joined_at_ms: now_ms() });
        let leases = stream::unfold(self.clone(), |store| async {
            let lease = store.0.claims.lock().await.recv().await?;
            Some((lease, store))
        });
        JobBackend::new(leases.take_until(draining.cancelled_owned()).chain(stream::pending()).boxed())
    }
}

#[async_trait]
impl Fleet for EmbeddedStore {
    async fn workers(&self) -> Result<Vec<WorkerStatus>> {
        let status = |worker: &OwnWorker| WorkerStatus {
            id: "embedded".into(),
            profile: Some(worker.profile.clone()),
            busy: self.0.busy.load(Ordering::Relaxed),
            draining: false,
            joined_at_ms: worker.joined_at_ms,
            seen_at_ms: now_ms(),
        };
        Ok(locked(&self.0.worker).iter().map(status).collect())
    }

    async fn queues(&self) -> Result<Vec<QueueStatus>> {
        Ok(Vec::new())
    }

    async fn drain(&self, _: &str) -> Result<()> {
        let why = "this worker is part of the server, and no other could take its jobs. Pause the runs instead";
        Err(StoreError::Unfit(why.into()))
    }

    async fn offers(&self) -> Result<Vec<WorkerProfile>> {
        Ok(Vec::new())
    }
}
