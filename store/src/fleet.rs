//! The workers, as coordinators see them.

use async_trait::async_trait;
use convoke_proto::{QueueStatus, WorkerProfile, WorkerStatus};

use crate::Result;

#[async_trait]
pub trait Fleet: Send + Sync + 'static {
    /// Longest-serving first.
    async fn workers(&self) -> Result<Vec<WorkerStatus>>;

    /// Only the queues that hold a job.
    async fn queues(&self) -> Result<Vec<QueueStatus>>;

    /// Tells a worker to hand over its jobs and leave.
    async fn drain(&self, worker_id: &str) -> Result<()>;

    /// What workers in other processes have offered, newest first. An offer outlives its worker, so that a model's
    /// name still resolves, and its calls wait, while every worker that has it is restarting.
    async fn offers(&self) -> Result<Vec<WorkerProfile>>;
}
