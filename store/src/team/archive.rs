//! A finished run as one SQLite file, which is written once and never changed.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use convoke_proto::{Record, Run, TranscriptEntry};
use rusqlite::{Connection, OpenFlags, params};

use super::reading::entries;
use crate::{
    Detail, Result, StoreError,
    embedded::{
        database::{damaged, decode, explain},
        journal,
    },
    rows::Row,
};

const FORMAT: u32 = 1;
/// A draft is thrown away if anything fails, so it needs no rollback journal.
const BEGIN: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE summary (run BLOB NOT NULL) STRICT;
    CREATE TABLE journal (key INTEGER PRIMARY KEY, outlines BLOB NOT NULL, payloads BLOB NOT NULL) STRICT;
    CREATE TABLE transcripts (call INTEGER NOT NULL, batch BLOB NOT NULL) STRICT;
    CREATE INDEX transcripts_by_call ON transcripts (call);
";
/// Locks are of no use on a file that never changes, and are unreliable on a shared file system.
const NO_LOCKS: &str = "unix-none";

pub(super) struct Archive {
    db: Connection,
    path: PathBuf,
}

impl Archive {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        if !path.exists() {
            return Err(StoreError::Corrupt { path, cause: "it is missing".into() });
        }
        let archive = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        match archive.with(|db| db.pragma_query_value(None, "user_version", |row| row.get(0)))? {
            found if found > FORMAT => Err(StoreError::TooNew { path: archive.path, found, supported: FORMAT }),
            _ => Ok(archive),
        }
    }

    pub(super) fn begin(draft: &Path, summary: &[u8]) -> Result<Self> {
        let archive = Self::connect(draft.to_owned(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        archive.with(|db| {
            db.execute_batch(BEGIN)?;
            db.pragma_update(None, "user_version", FORMAT)?;
            db.execute("INSERT INTO summary (run) VALUES (?)", [summary])
        })?;
        Ok(archive)
    }

    fn connect(path: PathBuf, flags: OpenFlags) -> Result<Self> {
        let db = Connection::open_with_flags_and_vfs(&path, flags, NO_LOCKS).map_err(|error| explain(&path, error))?;
        Ok(Self { db, path })
    }

    pub(super) fn add_row(&self, row: &Row) -> Result<()> {
        self.with(|db| journal::insert(db, 0, row))
    }

    pub(super) fn add_batch(&self, call: u32, batch: &[u8]) -> Result<()> {
        let insert = "INSERT INTO transcripts (call, batch) VALUES (?, ?)";
        self.with(|db| db.prepare_cached(insert)?.execute(params![call, batch]).map(drop))
    }

    pub(super) fn end(self) -> Result<()> {
        self.with(|db| db.execute_batch("COMMIT"))
    }

    pub(super) fn summary(&self) -> Result<Run> {
        self.with(|db| db.query_one("SELECT run FROM summary", [], |row| decode(row.get_ref(0)?.as_blob()?)))
    }

    pub(super) fn read(&self, range: Range<u64>, detail: Detail) -> Result<Vec<Record>> {
        self.with(|db| journal::read(db, 0, range, detail))
    }

    pub(super) fn transcript(&self, call: u32) -> Result<Vec<TranscriptEntry>> {
        let batches: Vec<_> = self.with(|db| {
            db.prepare_cached("SELECT batch FROM transcripts WHERE call = ? ORDER BY rowid")?
                .query_map([call], |row| entries(row.get_ref(0)?.as_blob()?).map_err(damaged))?
                .collect()
        })?;
        Ok(batches.into_iter().flatten().collect())
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.db).map_err(|error| explain(&self.path, error))
    }
}
