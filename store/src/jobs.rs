//! A store as workers see it.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll},
};

use apalis_core::{
    backend::{Backend, BackendConfig, finalize::Ephemeral},
    task::{Task, builder::TaskBuilder, task_id::RandomId},
    worker::context::WorkerContext,
};
use async_trait::async_trait;
use convoke_proto::{CallRef, Job, JobEnd, JobSignal, Progress, SharedWrite, TranscriptEntry, WorkerProfile};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tower::layer::util::Identity;

use crate::{Result, StoreError};

pub trait Jobs: Send + Sync + 'static {
    /// A source of jobs for one apalis worker. Each job goes to one backend only.
    ///
    /// No more jobs are taken once `draining` is cancelled, which [`crate::Fleet::drain`] also does.
    fn backend(&self, profile: WorkerProfile, draining: CancellationToken) -> JobBackend;
}

/// A job, and the right to work on it.
pub struct Lease {
    pub job: Job,
    /// Closes when the lease is lost, which a worker treats as a cancellation.
    pub signals: mpsc::UnboundedReceiver<JobSignal>,
    pub handle: Arc<dyn LeaseHandle>,
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("run", &self.job.run_id).field("call", &self.job.call).finish()
    }
}

/// What a job may do to the store. Once its lease has ended, every write fails with [`StoreError::LeaseLost`].
#[async_trait]
pub trait LeaseHandle: Send + Sync + 'static {
    async fn transcript(&self, call: &CallRef) -> Result<Vec<TranscriptEntry>>;

    /// Appends all of the entries to the call's transcript, or none.
    async fn save(&self, entries: &[TranscriptEntry]) -> Result<()>;

    /// Sets a value in the run's shared store. Every call sees it at once; it is taken back if this attempt fails.
    async fn put_shared(&self, key: &str, value_json: &str) -> Result<()>;

    async fn get_shared(&self, key: &str) -> Result<Option<String>>;

    /// The last value that this call put under each key, over all of its jobs.
    async fn shared_writes(&self) -> Result<Vec<SharedWrite>>;

    async fn report(&self, progress: Progress) -> Result<()>;

    /// Ends the job and its lease.
    async fn finish(&self, progress: Option<Progress>, end: JobEnd) -> Result<()>;

    /// The commit that holds the merged edits of the run's calls. `None` if no call has moved it since the run was
    /// last at rest, so that the journal's head is the latest.
    async fn head(&self) -> Result<Option<String>>;

    /// Moves the head and finishes in one write, or does neither if the head has moved on. Says whether it did.
    async fn finish_merged(&self, head: HeadMove, progress: Option<Progress>, end: JobEnd) -> Result<bool>;
}

#[derive(Clone, Debug)]
pub struct HeadMove {
    /// What [`LeaseHandle::head`] gave.
    pub from: Option<String>,
    pub to: String,
}

/// Small named values that every process shares, changed by compare-and-swap. Provider limits live here, so their
/// rules are written once, in the worker, for every store.
#[async_trait]
pub trait SharedState: Send + Sync + 'static {
    /// A name that was never written has version 0 and no bytes.
    async fn load(&self, name: &str) -> Result<Versioned>;

    /// Writes `bytes` as the next version, unless the value has moved on from `version`. Says whether it did.
    async fn swap(&self, name: &str, version: u64, bytes: Vec<u8>) -> Result<bool>;
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Versioned {
    pub version: u64,
    pub bytes: Vec<u8>,
}

/// An apalis backend over a store's leases.
///
/// apalis polls for a task only when its worker has a free slot, so a lease is never taken before it can be run.
pub struct JobBackend {
    // Never contended: the mutex only makes the stream `Sync`, which apalis asks of a backend.
    leases: Mutex<BoxStream<'static, Lease>>,
}

impl JobBackend {
    pub(crate) fn new(leases: BoxStream<'static, Lease>) -> Self {
        Self { leases: Mutex::new(leases) }
    }
}

impl Backend for JobBackend {
    type Task = Task<Lease>;
    type Error = StoreError;

    fn poll_ready(&mut self, _: &mut Context<'_>, _: &WorkerContext) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>, _: &WorkerContext) -> Poll<Option<Result<Self::Task>>> {
        let leases = self.leases.get_mut().unwrap_or_else(PoisonError::into_inner);
        leases.poll_next_unpin(cx).map(|lease| lease.map(|lease| Ok(TaskBuilder::new(lease).build())))
    }

    fn poll_close(&mut self, _: &mut Context<'_>, _: &WorkerContext) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl BackendConfig for JobBackend {
    type Args = Lease;
    type Id = RandomId;
    type Kind = Ephemeral;
    type Config = ();
    type Layer = Identity;

    fn config(&self) -> &() {
        &()
    }

    fn middleware(&mut self, _: &mut WorkerContext) -> Identity {
        Identity::new()
    }
}
