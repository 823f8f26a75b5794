//! The SQLite connections: opening, migrating, transactions, flushing and errors.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use prost::Message;
use rusqlite::{Connection, ErrorCode, types::FromSqlError};

use super::schema::{MIGRATIONS, VERSION};
use crate::{
    Result, StoreError,
    error::io_error,
    locked,
    rows::{self, Damage},
};

/// A commit survives the death of its process at once, and a power cut after this long.
const FLUSH_DELAY: Duration = Duration::from_secs(1);
/// How long to wait for another process's write.
const BUSY_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Database {
    path: PathBuf,
    writer: Mutex<Connection>,
    /// Idle connections for reads, which in WAL mode neither wait for the writer nor hold it up.
    readers: Mutex<Vec<Connection>>,
    flush: mpsc::SyncSender<()>,
}

impl Database {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let writer = connect(&path).map_err(|error| explain(&path, error))?;
        let found = format_version(&writer).map_err(|error| explain(&path, error))?;
        if found > VERSION {
            return Err(StoreError::TooNew { path, found, supported: VERSION });
        }
        let flush = flush_in_background(&path)?;
        let database = Self { path, writer: Mutex::new(writer), readers: Mutex::default(), flush };
        if found < VERSION {
            database.migrate()?;
        }
        Ok(database)
    }

    fn migrate(&self) -> Result<()> {
        self.enter_wal_mode()?;
        self.write(|db| {
            // Read again inside the transaction: another process may have migrated meanwhile.
            for (done, step) in MIGRATIONS.iter().enumerate().skip(format_version(db)? as usize) {
                db.execute_batch(step)?;
                db.pragma_update(None, "user_version", done as u32 + 1)?;
            }
            Ok(())
        })
    }

    /// SQLite does not wait for the lock that this takes, so first runs that start together must try again.
    fn enter_wal_mode(&self) -> Result<()> {
        // The database is still empty, so there is nothing for the usual syncs to protect.
        const ENTER: &str =
            "PRAGMA page_size = 8192; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";
        let deadline = Instant::now() + BUSY_LIMIT;
        loop {
            match locked(&self.writer).execute_batch(ENTER) {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline =>
                {
                    thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
                }
                done => return done.map_err(|error| explain(&self.path, error)),
            }
        }
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let value =
            transact(&locked(&self.writer), "BEGIN IMMEDIATE", work).map_err(|error| explain(&self.path, error))?;
        // A full channel means that a flush is due already.
        self.flush.try_send(()).ok();
        Ok(value)
    }

    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let idle = locked(&self.readers).pop();
        let read = idle.map_or_else(|| connect(&self.path), Ok).and_then(|db| Ok((transact(&db, "BEGIN", work)?, db)));
        let (value, db) = read.map_err(|error| explain(&self.path, error))?;
        locked(&self.readers).push(db);
        Ok(value)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(BUSY_LIMIT)?;
    db.execute_batch("PRAGMA synchronous = NORMAL")?;
    Ok(db)
}

fn format_version(db: &Connection) -> rusqlite::Result<u32> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Like `Connection::transaction`, but on cached statements: parsing them would be a good part of a small commit.
fn transact<T>(
    db: &Connection,
    begin: &str,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    db.prepare_cached(begin)?.execute([])?;
    let done = work(db).and_then(|value| db.prepare_cached("COMMIT")?.execute([]).map(|_| value));
    // After some errors, a full disk among them, SQLite has rolled back by itself.
    if !db.is_autocommit() {
        db.execute_batch("ROLLBACK")?;
    }
    done
}

/// Syncs the write-ahead log soon after each write, off the path of the commit itself.
fn flush_in_background(database: &Path) -> Result<mpsc::SyncSender<()>> {
    let log = database.with_extension("db-wal");
    let (flush, due) = mpsc::sync_channel(1);
    let flusher = move || {
        while due.recv().is_ok() {
            thread::sleep(FLUSH_DELAY);
            if let Err(error) = File::open(&log).and_then(|log| log.sync_data()) {
                tracing::debug!(%error, "could not sync the write-ahead log");
            }
        }
    };
    thread::Builder::new().name("store-flush".into()).spawn(flusher).map_err(|error| io_error(database, &error))?;
    Ok(flush)
}

pub(crate) fn decode<M: Message + Default>(sealed: &[u8]) -> rusqlite::Result<M> {
    rows::decode(sealed).map_err(damaged)
}

/// Marks stored bytes as not what this program wrote.
pub(crate) fn damaged(cause: Damage) -> rusqlite::Error {
    FromSqlError::Other(cause).into()
}

pub(crate) fn explain(path: &Path, error: rusqlite::Error) -> StoreError {
    let path = path.to_owned();
    match (error.sqlite_error_code(), error) {
        (Some(ErrorCode::DiskFull), _) => StoreError::Full(path),
        (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), error) => {
            StoreError::Corrupt { path, cause: error.to_string() }
        }
        (_, rusqlite::Error::FromSqlConversionFailure(_, _, cause)) => {
            StoreError::Corrupt { path, cause: cause.to_string() }
        }
        (Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen), error) => StoreError::Unusable {
            path,
            cause: format!("{error}. Check that its disk has free space and that you may write to its folder"),
        },
        (_, error) => StoreError::Unusable { path, cause: error.to_string() },
    }
}
