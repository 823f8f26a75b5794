//! Journals as rows of SQLite.

use std::{mem::take, ops::Range};

use convoke_proto::Record;
use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::database::{damaged, seal, unseal};
use crate::Detail;

/// A large commit is split into rows of about this size, so that it is never all in one buffer.
const ROW_BYTES: usize = 256 * 1024;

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
pub(super) fn append(db: &Connection, run: i64, mut length: u64, records: Vec<Record>) -> Result<u64> {
    let mut insert = db.prepare_cached("INSERT INTO journal (key, outlines, payloads) VALUES (?, ?, ?)")?;
    let (mut outlines, mut payloads) = (Vec::new(), Vec::new());
    let end = length + records.len() as u64;
    for mut record in records {
        push(&record.take_payload(), &mut payloads);
        push(&record, &mut outlines);
        length += 1;
        if length == end || outlines.len() + payloads.len() >= ROW_BYTES {
            insert.execute(params![
                row_key(run, length),
                seal(take(&mut outlines)),
                seal(compress_prepend_size(&payloads))
            ])?;
            payloads.clear();
        }
    }
    Ok(end)
}

fn push(record: &Record, buffer: &mut Vec<u8>) {
    record.encode_length_delimited(buffer).expect("a vector grows as needed");
}

pub(super) fn read(db: &Connection, run: i64, range: Range<u64>, detail: Detail) -> Result<Vec<Record>> {
    let (from, count) = (range.start, usize::try_from(range.end - range.start).unwrap_or(usize::MAX));
    let mut select = db.prepare_cached(match detail {
        Detail::Outline => "SELECT key, outlines FROM journal WHERE key > ? AND key < ? ORDER BY key",
        Detail::Full => "SELECT key, outlines, payloads FROM journal WHERE key > ? AND key < ? ORDER BY key",
    })?;
    let mut rows = select.query([row_key(run, from), row_key(run + 1, 0)])?;
    let mut records = Vec::new();
    while records.len() < count
        && let Some(row) = rows.next()?
    {
        let mut outlines = unseal(row.get_ref(1)?.as_blob()?)?;
        let packed = if detail == Detail::Full { Some(unseal(row.get_ref(2)?.as_blob()?)?) } else { None };
        let unpacked = packed.map(decompress_size_prepended).transpose().map_err(damaged)?;
        let mut payloads = unpacked.as_deref();
        let first_row = records.is_empty();
        while !outlines.is_empty() {
            let mut record = Record::decode_length_delimited(&mut outlines).map_err(damaged)?;
            if let Some(payloads) = &mut payloads {
                record.merge_length_delimited(payloads).map_err(damaged)?;
            }
            records.push(record);
        }
        let wanted = (row.get::<_, i64>(0)? - row_key(run, from)) as usize;
        if first_row && from > 0 {
            records.drain(..records.len().saturating_sub(wanted));
        }
        if records.len() != wanted {
            return Err(damaged("a run's journal has a gap"));
        }
    }
    records.truncate(count);
    Ok(records)
}

pub(super) fn delete(db: &Connection, run: i64) -> Result<()> {
    db.execute("DELETE FROM journal WHERE key > ? AND key < ?", [row_key(run, 0), row_key(run + 1, 0)]).map(drop)
}
