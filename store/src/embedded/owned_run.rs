//! A run in the hands of its owner.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, Sender, channel},
    },
    time::Duration,
};

use convoke_proto::{Job, JobReport, JobSignal};
use rusqlite::{Connection, params};
use tokio::sync::mpsc;

use super::{
    EmbeddedStore, Presence, Shared, journal,
    lease::{self, EmbeddedLease},
    lock::RunLock,
};
use crate::{Commit, Inbound, Lease, OwnedRun, Result, locked, pulse::Pulse, rows::encode};

/// An owner that hears nothing still looks at its output pool this often.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct EmbeddedRun {
    store: EmbeddedStore,
    id: String,
    key: i64,
    length: u64,
    lock: RunLock,
    inbox: Receiver<Inbound>,
    reports: Sender<Inbound>,
    /// The jobs that are with a worker, by call. Dropping one's sender ends its lease.
    leased: HashMap<u32, mpsc::UnboundedSender<JobSignal>>,
    head: Arc<Mutex<Option<String>>>,
    may_have_summary: bool,
    /// Dropped after the lock has been released.
    pulse: Pulse,
}

impl EmbeddedRun {
    pub(super) fn boxed(store: EmbeddedStore, id: String, key: i64, length: u64, lock: RunLock) -> Box<dyn OwnedRun> {
        let (reports, inbox) = channel();
        let pulse = Pulse::new(length);
        let presence = Presence { inbox: reports.clone(), pulse: pulse.listener() };
        locked(&store.0.owned).insert(id.clone(), presence);
        let (leased, head, may_have_summary) = (HashMap::new(), Arc::default(), length > 1);
        Box::new(Self { store, id, key, length, lock, inbox, reports, leased, head, may_have_summary, pulse })
    }

    fn enqueue(&mut self, job: Job) {
        let (sender, signals) = mpsc::unbounded_channel();
        let (reports, owner) = (self.reports.clone(), sender.downgrade());
        let handle = EmbeddedLease::new(self.store.clone(), self.key, job.call, reports, owner, self.head.clone());
        self.leased.insert(job.call, sender);
        let lease = Lease { job, signals, handle: Arc::new(handle) };
        self.store.0.ready.send(lease).expect("the store itself holds the receiver");
    }
}

impl OwnedRun for EmbeddedRun {
    fn adopted(&self) -> Vec<u32> {
        Vec::new()
    }

    fn keeps_reports(&self) -> bool {
        false
    }

    fn append(&mut self, commit: Commit) -> Result<()> {
        let wake = commit.wake();
        // The worker here has a slot for every job, so there is none to withdraw.
        let Commit { records, restored_writes, undone_writes, jobs, signals, summary, .. } = commit;
        self.length = self.store.0.database.write(|db| {
            for call in undone_writes {
                db.prepare_cached("DELETE FROM shared WHERE run = ? AND call = ?")?.execute(params![self.key, call])?;
            }
            for (call, writes) in &restored_writes {
                writes.iter().try_for_each(|write| lease::write_shared(db, self.key, *call, write))?;
            }
            if self.may_have_summary || summary.is_some() {
                let summary = summary.as_ref().map(encode);
                db.execute("UPDATE runs SET summary = ? WHERE key = ?", params![summary, self.key])?;
            }
            if let Some(wake) = wake {
                let at_ms = wake.at_ms().map(|ms| ms as i64);
                db.execute("UPDATE runs SET wake_at_ms = ? WHERE key = ?", params![at_ms, self.key])?;
            }
            journal::append(db, self.key, self.length, records)
        })?;
        self.may_have_summary = summary.is_some();
        self.pulse.grew_to(self.length);
        jobs.into_iter().for_each(|job| self.enqueue(job));
        for (call, signal) in signals {
            // A job that has just ended has no use for the signal.
            self.leased.get(&call).and_then(|job| job.send(signal).ok());
        }
        Ok(())
    }

    fn receive(&mut self, patience: Duration) -> Result<Vec<Inbound>> {
        let wait = patience.min(LONGEST_WAIT);
        let arrived: Vec<_> = self.inbox.recv_timeout(wait).into_iter().chain(self.inbox.try_iter()).collect();
        for inbound in &arrived {
            if let Inbound::Report(JobReport { call, end: Some(_), .. }) = inbound {
                self.leased.remove(call);
            }
        }
        Ok(arrived)
    }

    /// The run goes in one small commit, which the reserve has room for. Its bulk may have to wait for a later deletion.
    fn delete(self: Box<Self>) -> Result<()> {
        let Shared { database, reserve, .. } = &*self.store.0;
        reserve.spend_on(|| {
            database.write(|db| {
                db.execute("DELETE FROM runs WHERE key = ?", [self.key])?;
                db.execute("INSERT INTO state (name, version, bytes) VALUES ('deleted:' || ?1, ?1, x'')", [self.key])
            })
        })?;
        if let Err(error) = database.write(sweep) {
            tracing::debug!(%error, "a deleted run's rows stay for now");
        }
        self.lock.remove_file()
    }
}

/// Removes what deleted runs have left. A run's key is never used again.
fn sweep(db: &Connection) -> rusqlite::Result<()> {
    let mut deleted = db.prepare("DELETE FROM state WHERE name GLOB 'deleted:*' RETURNING version")?;
    for run in deleted.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()? {
        for table in ["transcripts", "shared", "commands"] {
            db.execute(&format!("DELETE FROM {table} WHERE run = ?"), [run])?;
        }
        journal::delete(db, run)?;
    }
    Ok(())
}

impl Drop for EmbeddedRun {
    fn drop(&mut self) {
        self.leased.clear();
        // Held throughout, so that a new owner's presence is not the one removed.
        let mut owned = locked(&self.store.0.owned);
        self.lock.release();
        owned.remove(&self.id);
    }
}
