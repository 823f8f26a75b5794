//! Everything that outlives a process or crosses between two: journals, jobs, transcripts, shared values and limits.
//!
//! Coordinators see a store through [`Runs`] and [`OwnedRun`], workers through [`Jobs`], [`LeaseHandle`] and
//! [`SharedState`]. They never meet otherwise.

mod embedded;
mod error;
mod fleet;
mod jobs;
mod runs;
#[cfg(test)]
mod suite;

pub use embedded::EmbeddedStore;
pub use error::{Result, StoreError};
pub use fleet::Fleet;
pub use jobs::{HeadMove, JobBackend, Jobs, Lease, LeaseHandle, SharedState, Versioned};
pub use runs::{Commit, Detail, Inbound, OwnedRun, RunFilter, Runs, StoredRun};

/// All that a coordinator asks of a store.
pub trait Store: Runs + Fleet + SharedState {}
impl<S: Runs + Fleet + SharedState> Store for S {}
