//! Reading journals and transcripts, which may move from Redis to an archive in the middle of it.

use std::ops::Range;

use convoke_proto::{CallRef, Record, TranscriptEntry};
use futures::future::try_join_all;
use redis::Cmd;

use super::{
    BlobFolder, Blobs,
    archive::Archive,
    link::{Link, function, key},
    parcel,
};
use crate::{
    Detail, Result,
    rows::{self, Damage, Reader, Row},
};

const ROWS_PER_PAGE: u64 = 256;
/// Enough for most reads, and shows how many records a row of this journal holds.
const ROWS_AT_FIRST: u64 = 16;

/// Entries of a stream, each with its id and its fields.
pub(super) type Entries = Vec<(String, Vec<(String, Vec<u8>)>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whereabouts {
    Redis,
    Archive,
    Gone,
}

impl Whereabouts {
    pub(super) async fn of(link: &Link, run_id: &str) -> Result<Self> {
        link.call(&Self::ask(run_id)).await.map(Self::from_reply)
    }

    fn ask(run_id: &str) -> Cmd {
        redis::cmd("HMGET").arg(key("run", run_id)).arg(&["length", "archived"]).take()
    }

    fn from_reply((length, archived): (Option<u64>, bool)) -> Self {
        match (length, archived) {
            (None, _) => Self::Gone,
            (_, true) => Self::Archive,
            (_, false) => Self::Redis,
        }
    }
}

/// Up to `count` rows from the one that holds record `from`, with empty payloads for an outline.
pub(super) async fn page(
    link: &Link,
    blobs: &dyn Blobs,
    run_id: &str,
    (from, count): (u64, usize),
    detail: Detail,
) -> Result<(Vec<Row>, Whereabouts)> {
    let mut read = redis::pipe();
    read.atomic().add_command(Whereabouts::ask(run_id));
    for (stream, count) in [("outlines", count), ("payloads", if detail == Detail::Full { count } else { 0 })] {
        read.cmd("XRANGE").arg(key(stream, run_id)).arg(from + 1).arg("+").arg("COUNT").arg(count);
    }
    let (whereabouts, outlines, payloads): (_, Entries, Entries) = link.pipeline(&read).await?;
    let mut payloads = payloads.into_iter().map(|(_, fields)| fields);
    let mut rows = Vec::with_capacity(outlines.len());
    for (id, outline) in outlines {
        let open = |mut fields: Vec<(String, _)>| parcel::open(blobs, run_id, fields.pop().unwrap_or_default().1);
        rows.push(Row {
            end: id.trim_end_matches("-0").parse().map_err(|error| link.damaged(run_id, Box::new(error)))?,
            outlines: open(outline).await?,
            payloads: open(payloads.next().unwrap_or_default()).await?,
        });
    }
    Ok((rows, Whereabouts::from_reply(whereabouts)))
}

pub(super) async fn journal(
    link: &Link,
    folder: &BlobFolder,
    run_id: &str,
    range: Range<u64>,
    detail: Detail,
) -> Result<Vec<Record>> {
    let in_redis = async {
        let (mut reader, mut rows_read) = (Reader::new(range.clone()), 0);
        while let Some(from) = reader.next() {
            let count = match (from - range.start).checked_div(rows_read) {
                Some(records_per_row) => (range.end - from).div_ceil(records_per_row).min(ROWS_PER_PAGE),
                None => (range.end - from).min(ROWS_AT_FIRST),
            };
            rows_read += count;
            let count = count as usize;
            let (rows, Whereabouts::Redis) = page(link, folder, run_id, (from, count), detail).await? else {
                return Ok(None);
            };
            for row in &rows {
                let Some(_) = reader.next() else { break };
                let payloads = (detail == Detail::Full).then_some(&row.payloads[..]);
                reader.take_row(row.end, &row.outlines, payloads).map_err(|damage| link.damaged(run_id, damage))?;
            }
            if rows.len() < count {
                break;
            }
        }
        Ok(Some(reader.finish()))
    };
    let archived = folder.with_archive(run_id, {
        let range = range.clone();
        move |archive| archive.read(range, detail)
    });
    wherever(link, run_id, in_redis, archived).await
}

pub(super) async fn transcript(
    link: &Link,
    blobs: &dyn Blobs,
    call: &CallRef,
    from: u32,
) -> Result<Vec<TranscriptEntry>> {
    let run_id = &call.run_id;
    let in_redis = async {
        let found: Option<(usize, Vec<Vec<u8>>)> =
            link.call(function("transcript").arg(run_id).arg(call.call).arg(from)).await?;
        let Some((count, batches)) = found else { return Ok(None) };
        let mut transcript = Vec::new();
        for batch in batches {
            let batch = parcel::open(blobs, run_id, batch).await?;
            transcript.extend(entries(&batch).map_err(|damage| link.damaged(run_id, damage))?);
        }
        transcript.drain(..transcript.len().saturating_sub(count));
        Ok(Some(transcript))
    };
    let archived =
        async { Ok(blobs.archived_transcript(call.clone()).await?.into_iter().skip(from as usize).collect()) };
    wherever(link, run_id, in_redis, archived).await
}

pub(super) async fn transcripts(
    link: &Link,
    folder: &BlobFolder,
    run_id: &str,
    calls: Vec<u32>,
) -> Result<Vec<Vec<TranscriptEntry>>> {
    if Whereabouts::of(link, run_id).await? == Whereabouts::Archive {
        let read = move |archive: &Archive| calls.into_iter().map(|call| archive.transcript(call)).collect();
        return folder.with_archive(run_id, read).await;
    }
    let calls: Vec<_> = calls.into_iter().map(|call| CallRef { run_id: run_id.into(), call }).collect();
    try_join_all(calls.iter().map(|call| transcript(link, folder, call, 0))).await
}

/// A read of Redis also fails when the run's blobs are tidied away under it.
async fn wherever<T>(
    link: &Link,
    run_id: &str,
    in_redis: impl Future<Output = Result<Option<Vec<T>>>>,
    archived: impl Future<Output = Result<Vec<T>>>,
) -> Result<Vec<T>> {
    let first_try = match in_redis.await {
        Ok(Some(found)) => return Ok(found),
        Err(error @ crate::StoreError::Unreachable { .. }) => return Err(error),
        first_try => first_try,
    };
    match Whereabouts::of(link, run_id).await? {
        Whereabouts::Redis => first_try.map(Option::unwrap_or_default),
        Whereabouts::Archive => archived.await,
        Whereabouts::Gone => Ok(Vec::new()),
    }
}

/// The entries that one save adds to a transcript.
pub(super) fn batch(entries: &[TranscriptEntry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    entries.iter().for_each(|entry| rows::push(entry, &mut bytes));
    rows::compress(&bytes)
}

pub(super) fn entries(batch: &[u8]) -> Result<Vec<TranscriptEntry>, Damage> {
    rows::pushed(&rows::decompress(batch)?)
}
