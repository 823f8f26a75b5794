//! A store as coordinators see it.

use std::time::Duration;

use async_trait::async_trait;
use convoke_proto::{CallRef, Command, Job, JobReport, JobSignal, Record, Run, SharedWrite, TranscriptEntry};

use crate::Result;

#[async_trait]
pub trait Runs: Send + Sync + 'static {
    /// Creates a run, owned by the caller, whose journal begins with `started`. An id that is in use is
    /// [`crate::StoreError::Exists`].
    async fn create(&self, run_id: &str, cwd: &str, started: Record) -> Result<Box<dyn OwnedRun>>;

    /// Takes a run that nobody owns, and drops the commands left for its last owner. `None` if it is owned or gone.
    async fn own(&self, run_id: &str) -> Result<Option<Box<dyn OwnedRun>>>;

    async fn is_owned(&self, run_id: &str) -> Result<bool>;

    /// Newest first.
    async fn list(&self, filter: RunFilter) -> Result<Vec<StoredRun>>;

    /// The journal from record `from` on, counting from 0.
    async fn read(&self, run_id: &str, from: u64, detail: Detail) -> Result<Vec<Record>>;

    /// One record, with its payload.
    async fn record(&self, run_id: &str, position: u64) -> Result<Option<Record>>;

    /// Returns when the run's journal or its owner may have changed.
    async fn changed(&self, run_id: &str);

    /// Leaves a command for the run's owner.
    async fn send(&self, run_id: &str, command: Command) -> Result<()>;

    async fn transcript(&self, call: &CallRef) -> Result<Vec<TranscriptEntry>>;

    /// The transcript from entry `from` on, counting from 0.
    async fn transcript_from(&self, call: &CallRef, from: u32) -> Result<Vec<TranscriptEntry>> {
        Ok(self.transcript(call).await?.into_iter().skip(from as usize).collect())
    }
}

/// The sole right to append to one run's journal, which ends when this is dropped or its process dies.
///
/// Each run has a thread of its own for its script, so these methods block.
pub trait OwnedRun: Send {
    /// Stores all of a commit or none of it. Its jobs and signals reach workers only afterwards.
    fn append(&mut self, commit: Commit) -> Result<()>;

    /// Everything that has arrived, waiting up to `patience` for the first. It may return early with nothing.
    fn receive(&mut self, patience: Duration) -> Result<Vec<Inbound>>;

    /// Deletes the run and all that is stored for it.
    fn delete(self: Box<Self>) -> Result<()>;
}

#[derive(Debug, Default)]
pub struct Commit {
    pub records: Vec<Record>,
    /// For each call, writes that it made in an earlier run.
    pub restored_writes: Vec<(u32, Vec<SharedWrite>)>,
    /// Calls whose writes to the shared store are taken back.
    pub undone_writes: Vec<u32>,
    pub jobs: Vec<Job>,
    pub signals: Vec<(u32, JobSignal)>,
    /// Set by the commit that brings a run to rest, so that listing it needs no journal. The next commit clears it.
    pub summary: Option<Run>,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.signals.is_empty()
    }
}

#[derive(Debug, PartialEq)]
pub enum Inbound {
    Report(JobReport),
    Command(Command),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Without the payloads of [`Record::take_payload`].
    Outline,
    Full,
}

#[derive(Debug, Default)]
pub struct RunFilter {
    pub id_prefix: String,
    pub cwd: Option<String>,
    /// Leave out this many of the newest matches.
    pub skip: u32,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredRun {
    pub run_id: String,
    /// The number of records in its journal.
    pub length: u64,
    pub summary: Option<Run>,
}
