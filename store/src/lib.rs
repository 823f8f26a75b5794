//! Everything that outlives a process or crosses between two: journals, jobs, transcripts, shared values and limits.
//!
//! Coordinators see a store through [`Runs`] and [`OwnedRun`], workers through [`Jobs`], [`LeaseHandle`] and
//! [`SharedState`]. They never meet otherwise.

mod embedded;
mod error;
mod fleet;
mod folder;
mod jobs;
mod pools;
mod pulse;
mod rows;
mod runs;
#[cfg(test)]
mod suite;
mod team;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use embedded::EmbeddedStore;
pub use error::{Result, StoreError};
pub use fleet::Fleet;
pub use folder::make_private_folder;
pub use jobs::{HeadMove, JobBackend, Jobs, Lease, LeaseHandle, SharedState, Versioned};
pub use pools::Pools;
pub use runs::{Commit, Detail, Inbound, OwnedRun, RunFilter, Runs, StoredRun};
pub use team::{BlobFolder, Blobs, RedisQueue, RedisStore};

/// All that a coordinator asks of a store.
pub trait Store: Runs + Fleet + Pools + SharedState {}
impl<S: Runs + Fleet + Pools + SharedState> Store for S {}

/// Ignores poisoning: a job or a request that panics fails alone, and leaves nothing half-done behind a lock.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(StoreError::LeaseLost),
    }
}
