//! What a job writes down: the call's transcript and its progress.

use std::sync::Arc;

use convoke_proto::{
    CallRef, Edits, Isolation, Job, MessageSource, Outcome, Progress, TranscriptEntry, Usage, now_ms,
    transcript_entry::Kind,
};
use convoke_store::{LeaseHandle, Result};

use super::history::History;
use crate::{control::Halt, observe::Observer, tools};

pub(crate) struct Record {
    pub handle: Arc<dyn LeaseHandle>,
    attempt: u32,
    pub history: History,
    /// Covers the whole call, over all of its jobs and attempts.
    pub progress: Progress,
    /// The call may have written to the shared store.
    pub wrote_shared: bool,
    /// The files as this attempt last saved them, if it works in a checkout of its own.
    pub edits: Option<Box<Edits>>,
    pub observer: Observer,
}

impl Record {
    pub(crate) fn new(job: &Job, handle: Arc<dyn LeaseHandle>) -> Self {
        let progress = Progress { waiting_for: String::new(), ..job.progress.clone().unwrap_or_default() };
        Self {
            handle,
            attempt: job.attempt,
            history: History::default(),
            progress,
            wrote_shared: job.resuming,
            edits: None,
            observer: Observer::new(job),
        }
    }

    /// Reads what earlier jobs saved, and says whether there was anything.
    ///
    /// Usage is summed afresh, since a process may have died between saving a reply and reporting it.
    pub(crate) async fn load(&mut self, job: &Job) -> Result<bool> {
        if !job.resuming {
            return Ok(false);
        }
        let entries = self.handle.transcript(&CallRef { run_id: job.run_id.clone(), call: job.call }).await?;
        let found = !entries.is_empty();
        self.progress.usage = None;
        entries.into_iter().for_each(|entry| self.take_in(entry));
        Ok(found)
    }

    /// The last attempt of an earlier run's call, as entries of this one. That run has paid for them.
    pub(super) async fn inheritance(&self, from: &CallRef, isolation: Isolation) -> Result<Vec<TranscriptEntry>> {
        let mut entries = self.handle.transcript(from).await?;
        let last = entries.last().map(|entry| entry.attempt);
        entries.retain(|entry| Some(entry.attempt) == last);
        // A new checkout lacks the edits that those steps made.
        let edits = |name: &str| tools::touches_workspace(name) && !tools::is_read_only(name);
        if isolation == Isolation::Worktree
            && self.progress.worktree.is_none()
            && entries.iter().all(|it| it.edits.is_none())
            && entries.iter().any(|it| calls(it, edits))
        {
            entries.clear();
        }
        for entry in &mut entries {
            (entry.attempt, entry.usage) = (self.attempt, None);
            // Those messages were sent to the other call, so they must not count among this one's.
            if let Some(Kind::User(message)) = &mut entry.kind
                && message.source() == MessageSource::Person
            {
                message.set_source(MessageSource::Runner);
            }
        }
        Ok(entries)
    }

    pub(crate) async fn save(&mut self, steps: impl IntoIterator<Item = Kind>) -> Result<()> {
        self.save_with(steps, None).await
    }

    /// Saves steps and the files as they left them, in one write.
    pub(super) async fn save_with(
        &mut self,
        steps: impl IntoIterator<Item = Kind>,
        edits: Option<Edits>,
    ) -> Result<()> {
        let mut entries: Vec<_> = steps.into_iter().map(|kind| self.entry(Some(kind), None)).collect();
        if let Some(last) = entries.last_mut() {
            last.edits = edits.map(Box::new);
        }
        self.append(entries).await
    }

    /// Saves a request's usage with its step, if it brought one, and reports the new total.
    pub(crate) async fn save_request(&mut self, step: Option<Kind>, usage: Usage) -> Result<()> {
        self.append(vec![self.entry(step, Some(usage))]).await?;
        self.report().await
    }

    pub(super) async fn append(&mut self, entries: Vec<TranscriptEntry>) -> Result<()> {
        if !entries.is_empty() {
            self.handle.save(&entries).await?;
            entries.into_iter().for_each(|entry| self.take_in(entry));
        }
        Ok(())
    }

    pub(crate) async fn report(&self) -> Result<()> {
        self.handle.report(self.progress.clone()).await
    }

    /// Empty when the wait is over.
    pub(crate) async fn wait_for(&mut self, what: String) -> Result<()> {
        if self.progress.waiting_for == what {
            return Ok(());
        }
        self.progress.waiting_for = what;
        self.report().await
    }

    /// The job's last progress, and its result with what the call has put in the shared store.
    pub(crate) async fn close(self, mut result: Result<Outcome, Halt>) -> (Progress, Result<Outcome, Halt>) {
        if let Some(outcome) = result.as_mut().ok().filter(|_| self.wrote_shared) {
            match self.handle.shared_writes().await {
                Ok(writes) => outcome.writes = writes,
                Err(error) => result = Err(error.into()),
            }
        }
        (Progress { waiting_for: String::new(), ..self.progress }, result)
    }

    fn entry(&self, kind: Option<Kind>, usage: Option<Usage>) -> TranscriptEntry {
        TranscriptEntry { at_ms: now_ms(), attempt: self.attempt, usage, kind, edits: None }
    }

    fn take_in(&mut self, mut entry: TranscriptEntry) {
        if let Some(usage) = entry.usage {
            *self.progress.usage.get_or_insert_default() += usage;
        }
        // This is reported along with the reply's usage, so before any of its tools runs.
        self.progress.used_workspace |= calls(&entry, tools::touches_workspace);
        self.wrote_shared |= calls(&entry, tools::writes_shared);
        if entry.attempt == self.attempt {
            self.edits = entry.edits.take().or(self.edits.take());
            self.history.push(entry);
        }
        self.progress.messages_read = self.history.messages_read;
    }
}

fn calls(entry: &TranscriptEntry, is_wanted: impl Fn(&str) -> bool) -> bool {
    matches!(&entry.kind, Some(Kind::Reply(reply)) if reply.tool_calls.iter().any(|call| is_wanted(&call.name)))
}
