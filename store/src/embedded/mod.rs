//! The store of local mode: SQLite for what must last, channels for jobs, and file locks for ownership.
//!
//! Any number of processes may open one folder. A run's jobs stay in the process that owns it.

mod commands;
pub(crate) mod database;
mod fleet;
pub(crate) mod journal;
mod lease;
mod lock;
mod owned_run;
mod pools;
mod reserve;
mod saves;
mod schema;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, atomic::AtomicU32, mpsc::Sender},
    time::Duration,
};

use async_trait::async_trait;
use convoke_proto::{CallRef, Command, Record, TranscriptEntry, now_ms};
use rusqlite::{Connection, OptionalExtension, params};
use tokio::sync::mpsc;

use self::{
    database::{Database, decode},
    fleet::OwnWorker,
    lock::RunLock,
    owned_run::EmbeddedRun,
    reserve::Reserve,
};
use crate::{
    Detail, Inbound, Lease, OwnedRun, Result, RunFilter, Runs, SharedState, StoreError, StoredRun, Versioned, blocking,
    error::io_error,
    locked,
    pulse::Listener,
    rows::encode,
    runs::{POLL, Wake},
};

#[derive(Clone)]
pub struct EmbeddedStore(Arc<Shared>);

struct Shared {
    database: Database,
    saves: saves::Saves,
    reserve: Reserve,
    locks: PathBuf,
    ready: mpsc::UnboundedSender<Lease>,
    claims: tokio::sync::Mutex<mpsc::UnboundedReceiver<Lease>>,
    /// The jobs that this process has given its worker, and that have not ended.
    busy: AtomicU32,
    worker: Mutex<Option<OwnWorker>>,
    /// The runs that this process owns.
    owned: Mutex<HashMap<String, Presence>>,
}

struct Presence {
    inbox: Sender<Inbound>,
    pulse: Listener,
}

impl EmbeddedStore {
    /// Opens the store in `folder`, creating it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let locks = folder.join("locks");
        crate::make_private_folder(&locks).map_err(|error| io_error(&locks, &error))?;
        let reserve = Reserve::in_folder(folder);
        let database = reserve.spend_on(|| Database::open(folder.join("convoke.db")))?;
        reserve.hold();
        let (ready, claims) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            database,
            saves: saves::Saves::default(),
            reserve,
            locks,
            ready,
            claims: claims.into(),
            busy: AtomicU32::new(0),
            worker: Mutex::default(),
            owned: Mutex::default(),
        });
        commands::deliver_in_background(&shared).map_err(|error| io_error(folder, &error))?;
        Ok(Self(shared))
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let store = self.clone();
        blocking(move || work(&store)).await
    }

    fn lock_path(&self, run_id: &str) -> PathBuf {
        self.0.locks.join(run_id)
    }
}

#[async_trait]
impl Runs for EmbeddedStore {
    async fn create(&self, run_id: &str, cwd: &str, started: Record) -> Result<Box<dyn OwnedRun>> {
        let (run_id, cwd) = (run_id.to_owned(), cwd.to_owned());
        self.blocking(move |store| {
            // Locked first, so that no other process sees the run without an owner.
            let lock = RunLock::acquire(&store.lock_path(&run_id))?;
            let is_new = store.0.database.read(|db| journal::run_key(db, &run_id))?.is_none();
            let lock = lock.filter(|_| is_new).ok_or_else(|| StoreError::Exists(run_id.clone()))?;
            let key = store.0.database.write(|db| {
                let insert = "INSERT INTO runs (id, cwd, wake_at_ms) VALUES (?, ?, ?) RETURNING key";
                let wake_at_ms = Wake::after(&started).and_then(Wake::at_ms).map(|ms| ms as i64);
                let key = db.query_one(insert, params![run_id, cwd, wake_at_ms], |row| row.get(0))?;
                journal::append(db, key, 0, vec![started])?;
                Ok(key)
            })?;
            Ok(EmbeddedRun::boxed(store.clone(), run_id, key, 1, lock))
        })
        .await
    }

    async fn own(&self, run_id: &str) -> Result<Option<Box<dyn OwnedRun>>> {
        let run_id = run_id.to_owned();
        self.blocking(move |store| {
            let Some(key) = store.0.database.read(|db| journal::run_key(db, &run_id))? else { return Ok(None) };
            let Some(lock) = RunLock::acquire(&store.lock_path(&run_id))? else { return Ok(None) };
            let length = store.0.database.write(|db| {
                db.execute("DELETE FROM commands WHERE run = ?", [key])?;
                // The last owner may have deleted the run just now.
                journal::run_key(db, &run_id)?.filter(|&now| now == key).map(|key| journal::length(db, key)).transpose()
            })?;
            Ok(length.map(|length| EmbeddedRun::boxed(store.clone(), run_id, key, length, lock)))
        })
        .await
    }

    async fn is_owned(&self, run_id: &str) -> Result<bool> {
        let is_here = locked(&self.0.owned).contains_key(run_id);
        Ok(is_here || RunLock::is_held(&self.lock_path(run_id))?)
    }

    async fn due(&self) -> Result<Vec<String>> {
        self.blocking(|store| {
            let awake: Vec<String> = store.0.database.read(|db| {
                db.prepare_cached("SELECT id FROM runs WHERE wake_at_ms <= ?")?
                    .query_map([now_ms() as i64], |row| row.get(0))?
                    .collect()
            })?;
            let elsewhere = awake.into_iter().filter(|run_id| !locked(&store.0.owned).contains_key(run_id));
            Ok(elsewhere.filter(|run_id| matches!(RunLock::is_held(&store.lock_path(run_id)), Ok(false))).collect())
        })
        .await
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<StoredRun>> {
        // U+10FFFF sorts after every character, which makes the prefix a range that an index can serve. A test that
        // was not asked for is written so that no index serves it, or SQLite would sort every run to find the newest.
        let by_id = if filter.id_prefix.is_empty() { "?1 = ''" } else { "id >= ?1 AND id < ?1 || char(1114111)" };
        let by_cwd = if filter.cwd.is_none() { "?2 IS NULL" } else { "cwd = ?2" };
        let query = format!(
            "SELECT key, id, summary FROM runs WHERE {by_id} AND {by_cwd} ORDER BY key DESC LIMIT ?3 OFFSET ?4"
        );
        self.blocking(move |store| {
            store.0.database.read(|db| {
                let values = params![filter.id_prefix, filter.cwd, filter.limit.map_or(-1, i64::from), filter.skip];
                db.prepare_cached(&query)?
                    .query_map(values, |row| {
                        let summary = row.get_ref(2)?.as_blob_or_null()?.map(decode).transpose()?;
                        Ok(StoredRun { run_id: row.get(1)?, length: journal::length(db, row.get(0)?)?, summary })
                    })?
                    .collect()
            })
        })
        .await
    }

    async fn read_range(&self, run_id: &str, range: Range<u64>, detail: Detail) -> Result<Vec<Record>> {
        let run_id = run_id.to_owned();
        self.blocking(move |store| {
            store.0.database.read(|db| match journal::run_key(db, &run_id)? {
                Some(key) => journal::read(db, key, range, detail),
                None => Ok(Vec::new()),
            })
        })
        .await
    }

    async fn changed(&self, run_id: &str, seen: u64, gather: Duration) {
        let pulse = locked(&self.0.owned).get(run_id).map(|presence| presence.pulse.clone());
        match pulse {
            Some(pulse) => pulse.changed(seen, gather).await,
            None if matches!(self.is_owned(run_id).await, Ok(false)) => {}
            None => tokio::time::sleep(POLL).await,
        }
    }

    async fn send(&self, run_id: &str, command: Command) -> Result<()> {
        if let Some(presence) = locked(&self.0.owned).get(run_id) {
            // An owner that is leaving misses the command, as one in another process would.
            presence.inbox.send(Inbound::Command(command)).ok();
            return Ok(());
        }
        let run_id = run_id.to_owned();
        self.blocking(move |store| {
            store.0.database.write(|db| {
                let insert = "INSERT INTO commands (run, command) SELECT key, ? FROM runs WHERE id = ?";
                db.execute(insert, params![encode(&command), run_id]).map(drop)
            })
        })
        .await
    }

    async fn transcript_from(&self, call: &CallRef, from: u32) -> Result<Vec<TranscriptEntry>> {
        let CallRef { run_id, call } = call.clone();
        self.blocking(move |store| store.0.database.read(|db| transcript(db, &run_id, call, from))).await
    }

    async fn transcripts(&self, run_id: &str, calls: Vec<u32>) -> Result<Vec<Vec<TranscriptEntry>>> {
        let run_id = run_id.to_owned();
        let read = move |db: &Connection| calls.into_iter().map(|call| transcript(db, &run_id, call, 0)).collect();
        self.blocking(move |store| store.0.database.read(read)).await
    }
}

fn transcript(db: &Connection, run_id: &str, call: u32, from: u32) -> rusqlite::Result<Vec<TranscriptEntry>> {
    const QUERY: &str = "SELECT entry FROM transcripts JOIN runs ON runs.key = transcripts.run
        WHERE runs.id = ? AND call = ? ORDER BY transcripts.rowid LIMIT -1 OFFSET ?";
    db.prepare_cached(QUERY)?
        .query_map(params![run_id, call, from], |row| decode(row.get_ref(0)?.as_blob()?))?
        .collect()
}

#[async_trait]
impl SharedState for EmbeddedStore {
    async fn load(&self, name: &str) -> Result<Versioned> {
        let name = name.to_owned();
        self.blocking(move |store| {
            store.0.database.read(|db| {
                let found =
                    db.prepare_cached("SELECT version, bytes FROM state WHERE name = ?")?.query_one([name], |row| {
                        Ok(Versioned { version: row.get::<_, i64>(0)? as u64, bytes: row.get(1)? })
                    });
                Ok(found.optional()?.unwrap_or_default())
            })
        })
        .await
    }

    async fn swap(&self, name: &str, version: u64, bytes: Vec<u8>) -> Result<bool> {
        const SWAP: &str = "INSERT OR REPLACE INTO state (name, version, bytes) SELECT ?1, ?2 + 1, ?3
            WHERE ?2 = coalesce((SELECT version FROM state WHERE name = ?1), 0)";
        let name = name.to_owned();
        self.blocking(move |store| {
            store
                .0
                .database
                .write(|db| Ok(db.prepare_cached(SWAP)?.execute(params![name, version as i64, bytes])? == 1))
        })
        .await
    }
}
