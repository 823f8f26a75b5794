//! Everything that outlives a process or crosses between two: journals, jobs, transcripts, shared values and limits.
//!
//! Coordinators see a store through [`Runs`] and [`OwnedRun`], workers through [`Jobs`], [`LeaseHandle`] and
//! [`SharedState`]. They never meet otherwise.

mod embedded;
mod error;
mod jobs;
mod runs;
#[cfg(test)]
mod suite;

pub use embedded::EmbeddedStore;
pub use error::{Result, StoreError};
pub use jobs::{JobBackend, Jobs, Lease, LeaseHandle, SharedState, Versioned};
pub use runs::{Commit, Detail, Inbound, OwnedRun, RunFilter, Runs, StoredRun};
