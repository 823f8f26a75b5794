//! What a job does to the embedded store.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
    mpsc::Sender,
};

use async_trait::async_trait;
use convoke_proto::{CallRef, JobEnd, JobReport, JobSignal, Progress, SharedWrite, TranscriptEntry};
use rusqlite::{Connection, OptionalExtension, params};
use tokio::sync::mpsc::WeakUnboundedSender;

use super::EmbeddedStore;
use crate::{HeadMove, Inbound, LeaseHandle, Result, Runs, StoreError, locked, rows::encode};

pub(super) struct EmbeddedLease {
    store: EmbeddedStore,
    run: i64,
    call: u32,
    reports: Sender<Inbound>,
    /// The owner holds the strong end for as long as it counts on this job.
    owner: WeakUnboundedSender<JobSignal>,
    head: Arc<Mutex<Option<String>>>,
    finished: AtomicBool,
}

impl EmbeddedLease {
    pub(super) fn new(
        store: EmbeddedStore,
        run: i64,
        call: u32,
        reports: Sender<Inbound>,
        owner: WeakUnboundedSender<JobSignal>,
        head: Arc<Mutex<Option<String>>>,
    ) -> Self {
        store.0.busy.fetch_add(1, Ordering::Relaxed);
        Self { store, run, call, reports, owner, head, finished: AtomicBool::new(false) }
    }

    fn check(&self) -> Result<()> {
        let held = self.owner.strong_count() > 0 && !self.finished.load(Ordering::Relaxed);
        held.then_some(()).ok_or(StoreError::LeaseLost)
    }

    async fn write(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static) -> Result<()> {
        self.check()?;
        self.store.blocking(move |store| store.0.database.write(work)).await
    }

    fn send(&self, progress: Option<Progress>, end: Option<JobEnd>) -> Result<()> {
        self.check()?;
        self.finished.store(end.is_some(), Ordering::Relaxed);
        self.reports
            .send(Inbound::Report(JobReport { call: self.call, progress, end }))
            .map_err(|_| StoreError::LeaseLost)
    }
}

impl Drop for EmbeddedLease {
    fn drop(&mut self) {
        self.store.0.busy.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(super) fn write_shared(db: &Connection, run: i64, call: u32, write: &SharedWrite) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO shared (run, call, key, version, value) VALUES (?, ?, ?, ?, ?)")?
        .execute(params![run, call, write.key, write.version as i64, write.value_json])
        .map(drop)
}

#[async_trait]
impl LeaseHandle for EmbeddedLease {
    async fn transcript(&self, call: &CallRef) -> Result<Vec<TranscriptEntry>> {
        self.store.transcript(call).await
    }

    async fn save(&self, entries: &[TranscriptEntry]) -> Result<()> {
        self.check()?;
        self.store.save_entries(self.run, self.call, entries.iter().map(encode).collect()).await
    }

    async fn put_shared(&self, key: &str, value_json: &str) -> Result<()> {
        let (run, call, key, value_json) = (self.run, self.call, key.to_owned(), value_json.to_owned());
        self.write(move |db| {
            let latest: i64 = db
                .prepare_cached("SELECT coalesce(max(version), 0) FROM shared WHERE run = ? AND key = ?")?
                .query_one(params![run, key], |row| row.get(0))?;
            write_shared(db, run, call, &SharedWrite { key, value_json, version: latest as u64 + 1 })
        })
        .await
    }

    async fn get_shared(&self, key: &str) -> Result<Option<String>> {
        const QUERY: &str = "SELECT value FROM shared WHERE run = ? AND key = ? ORDER BY version DESC LIMIT 1";
        let (run, key) = (self.run, key.to_owned());
        let get =
            move |db: &Connection| db.prepare_cached(QUERY)?.query_one(params![run, key], |row| row.get(0)).optional();
        self.store.blocking(move |store| store.0.database.read(get)).await
    }

    async fn shared_writes(&self) -> Result<Vec<SharedWrite>> {
        const QUERY: &str = "SELECT key, value, version FROM shared WHERE run = ? AND call = ? ORDER BY key";
        let (run, call) = (self.run, self.call);
        let list = move |db: &Connection| {
            db.prepare_cached(QUERY)?
                .query_map(params![run, call], |row| {
                    Ok(SharedWrite { key: row.get(0)?, value_json: row.get(1)?, version: row.get::<_, i64>(2)? as u64 })
                })?
                .collect()
        };
        self.store.blocking(move |store| store.0.database.read(list)).await
    }

    async fn report(&self, progress: Progress) -> Result<()> {
        self.send(Some(progress), None)
    }

    async fn finish(&self, progress: Option<Progress>, end: JobEnd) -> Result<()> {
        self.send(progress, Some(end))
    }

    async fn head(&self) -> Result<Option<String>> {
        Ok(locked(&self.head).clone())
    }

    async fn finish_merged(&self, moved: HeadMove, progress: Option<Progress>, end: JobEnd) -> Result<bool> {
        // Held throughout, so that the owner gets outcomes in the order of their merges.
        let mut head = locked(&self.head);
        if *head != moved.from {
            return self.check().map(|()| false);
        }
        self.send(progress, Some(end))?;
        *head = Some(moved.to);
        Ok(true)
    }
}
