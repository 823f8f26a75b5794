//! Journals as rows of SQLite.

use std::ops::Range;

use convoke_proto::Record;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::database::damaged;
use crate::{
    Detail,
    rows::{self, Reader, Row},
};

fn row_key(run: i64, length: u64) -> i64 {
    (run << 32) + length as i64
}

pub(super) fn run_key(db: &Connection, run_id: &str) -> Result<Option<i64>> {
    db.prepare_cached("SELECT key FROM runs WHERE id = ?")?.query_one([run_id], |row| row.get(0)).optional()
}

pub(super) fn length(db: &Connection, run: i64) -> Result<u64> {
    db.prepare_cached("SELECT coalesce(max(key), ?1) - ?1 FROM journal WHERE key > ?1 AND key < ?2")?
        .query_one([row_key(run, 0), row_key(run + 1, 0)], |row| Ok(row.get::<_, i64>(0)? as u64))
}

/// Appends to a journal that holds `length` records, and returns its new length.
pub(super) fn append(db: &Connection, run: i64, length: u64, records: Vec<Record>) -> Result<u64> {
    let end = length + records.len() as u64;
    rows::pack(length, records).try_for_each(|row| insert(db, run, &row))?;
    Ok(end)
}

pub(crate) fn insert(db: &Connection, run: i64, row: &Row) -> Result<()> {
    db.prepare_cached("INSERT INTO journal (key, outlines, payloads) VALUES (?, ?, ?)")?
        .execute(params![row_key(run, row.end), row.outlines, row.payloads])
        .map(drop)
}

pub(crate) fn read(db: &Connection, run: i64, range: Range<u64>, detail: Detail) -> Result<Vec<Record>> {
    let mut select = db.prepare_cached(match detail {
        Detail::Outline => "SELECT key, outlines, NULL FROM journal WHERE key > ? AND key < ? ORDER BY key",
        Detail::Full => "SELECT key, outlines, payloads FROM journal WHERE key > ? AND key < ? ORDER BY key",
    })?;
    let mut rows = select.query([row_key(run, range.start), row_key(run + 1, 0)])?;
    let mut reader = Reader::new(range);
    while reader.next().is_some()
        && let Some(row) = rows.next()?
    {
        let end = (row.get::<_, i64>(0)? - row_key(run, 0)) as u64;
        reader.take_row(end, row.get_ref(1)?.as_blob()?, row.get_ref(2)?.as_blob_or_null()?).map_err(damaged)?;
    }
    Ok(reader.finish())
}

pub(super) fn delete(db: &Connection, run: i64) -> Result<()> {
    db.execute("DELETE FROM journal WHERE key > ? AND key < ?", [row_key(run, 0), row_key(run + 1, 0)]).map(drop)
}
