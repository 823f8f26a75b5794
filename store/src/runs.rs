//! A store as coordinators see it.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use convoke_proto::{
    CallRef, Command, Job, JobReport, JobSignal, Record, Run, SharedWrite, TranscriptEntry, record::Kind,
};

use crate::Result;

/// How often a process looks for what other processes have written to a run.
pub(crate) const POLL: Duration = Duration::from_millis(50);

#[async_trait]
pub trait Runs: Send + Sync + 'static {
    /// Creates a run, owned by the caller, whose journal begins with `started`. An id that is in use is
    /// [`crate::StoreError::Exists`].
    async fn create(&self, run_id: &str, cwd: &str, started: Record) -> Result<Box<dyn OwnedRun>>;

    /// Takes a run that nobody owns. `None` if it is owned or gone.
    async fn own(&self, run_id: &str) -> Result<Option<Box<dyn OwnedRun>>>;

    async fn is_owned(&self, run_id: &str) -> Result<bool>;

    /// The served runs that nobody owns and that could go on: their owner has died, or their quota has returned.
    async fn due(&self) -> Result<Vec<String>>;

    /// Newest first.
    async fn list(&self, filter: RunFilter) -> Result<Vec<StoredRun>>;

    /// Those of these records that the journal has, counting from 0.
    async fn read_range(&self, run_id: &str, range: Range<u64>, detail: Detail) -> Result<Vec<Record>>;

    /// The journal from record `from` on.
    async fn read(&self, run_id: &str, from: u64, detail: Detail) -> Result<Vec<Record>> {
        self.read_range(run_id, from..u64::MAX, detail).await
    }

    /// One record, with its payload.
    async fn record(&self, run_id: &str, position: u64) -> Result<Option<Record>> {
        Ok(self.read_range(run_id, position..position + 1, Detail::Full).await?.pop())
    }

    /// Returns when the run's owner may have changed, or its journal may no longer hold just `seen` records. The journal
    /// gets at least `gather` to grow in.
    async fn changed(&self, run_id: &str, seen: u64, gather: Duration);

    /// Leaves a command for the run's owner. It may be dropped if that owner goes away, and is if there is none.
    async fn send(&self, run_id: &str, command: Command) -> Result<()>;

    async fn transcript(&self, call: &CallRef) -> Result<Vec<TranscriptEntry>> {
        self.transcript_from(call, 0).await
    }

    /// The transcript from entry `from` on, counting from 0.
    async fn transcript_from(&self, call: &CallRef, from: u32) -> Result<Vec<TranscriptEntry>>;

    /// The transcripts of several calls of one run, in the order given.
    async fn transcripts(&self, run_id: &str, calls: Vec<u32>) -> Result<Vec<Vec<TranscriptEntry>>>;
}

/// The sole right to append to one run's journal, which ends when this is dropped or its process dies.
///
/// Each run has a thread of its own for its script, so these methods block.
///
/// After any error the owner must let go. Whoever takes the run next finds it as of its last stored commit.
pub trait OwnedRun: Send {
    /// The calls whose jobs an earlier owner left with the store. Each will still be heard from.
    fn adopted(&self) -> Vec<u32>;

    /// Whether what has been received would reach the next owner too, if this one died before its commit.
    fn keeps_reports(&self) -> bool;

    /// Stores all of a commit or none of it. Its jobs and signals reach workers only afterwards.
    ///
    /// It must cover all that has been received, which no later owner will be given again.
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
    /// Calls whose jobs end as suspended if they still wait for a worker. Those that have one are left alone.
    pub withdrawn: Vec<u32>,
    /// Set by the commit that brings a run to rest, so that listing it needs no journal. The next commit clears it.
    pub summary: Option<Run>,
    /// The owner's next step is to receive, with no deadline. A store may send the two together.
    pub then_waits: bool,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.signals.is_empty() && self.withdrawn.is_empty()
    }

    /// `None` if this commit leaves that as it was.
    pub(crate) fn wake(&self) -> Option<Wake> {
        match &self.summary {
            Some(summary) => Some(summary.continues_at_ms().map_or(Wake::Never, Wake::At)),
            None => self.records.iter().rev().find_map(Wake::after),
        }
    }
}

/// When a run is [due](Runs::due), if nobody owns it then.
#[derive(Clone, Copy)]
pub(crate) enum Wake {
    At(u64),
    Never,
}

impl Wake {
    pub(crate) fn after(record: &Record) -> Option<Self> {
        let settings = match record.kind.as_ref()? {
            Kind::Started(started) => started.settings.as_ref()?,
            Kind::Continued(continued) => continued.settings.as_ref()?,
            _ => return None,
        };
        Some(if settings.served { Self::At(0) } else { Self::Never })
    }

    pub(crate) fn at_ms(self) -> Option<u64> {
        if let Self::At(at_ms) = self { Some(at_ms) } else { None }
    }
}

#[derive(Debug, PartialEq)]
pub enum Inbound {
    Report(JobReport),
    Command(Command),
    /// A job has waited a while for a worker that meets this need. With no need, one has now taken it.
    Waiting {
        call: u32,
        need: Option<String>,
    },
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
