//! A value as Redis holds it: the bytes themselves or, when they are many, the name of a blob.

use convoke_proto::BlobRef;

use super::{BlobFolder, Blobs};
use crate::Result;

/// The most that Redis holds of one job, report, shared value or batch of a transcript.
pub(super) const INLINE_BYTES: usize = 64 << 10;
/// A journal's rows are read a few at a time, and each commit would wait for its blob to reach the disk.
pub(super) const INLINE_ROW_BYTES: usize = 512 << 10;

// The last byte says which it is.
const INLINE: u8 = 0;
const BLOB: u8 = 1;

/// Gives the parcel, and the content if that must first be stored as a blob.
fn wrap(mut bytes: Vec<u8>, limit: usize) -> (Vec<u8>, Option<Vec<u8>>) {
    if bytes.len() <= limit {
        bytes.push(INLINE);
        return (bytes, None);
    }
    ([blake3::hash(&bytes).as_bytes(), &[BLOB][..]].concat(), Some(bytes))
}

fn unwrap(run_id: &str, mut parcel: Vec<u8>) -> Result<Vec<u8>, BlobRef> {
    if parcel.pop() == Some(BLOB) { Err(BlobRef { run_id: run_id.into(), hash: parcel }) } else { Ok(parcel) }
}

pub(super) async fn pack(blobs: &dyn Blobs, run_id: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let (parcel, large) = wrap(bytes, INLINE_BYTES);
    if let Some(large) = large {
        blobs.put(run_id, large).await?;
    }
    Ok(parcel)
}

pub(super) async fn open(blobs: &dyn Blobs, run_id: &str, parcel: Vec<u8>) -> Result<Vec<u8>> {
    match unwrap(run_id, parcel) {
        Ok(bytes) => Ok(bytes),
        Err(blob) => blobs.get(blob).await,
    }
}

/// The same, for a run's own thread.
impl BlobFolder {
    pub(super) fn pack(&self, run_id: &str, bytes: Vec<u8>, limit: usize) -> Result<Vec<u8>> {
        let (parcel, large) = wrap(bytes, limit);
        large.map_or(Ok(()), |large| self.write(run_id, &large)).map(|()| parcel)
    }

    pub(super) fn unpack(&self, run_id: &str, parcel: Vec<u8>) -> Result<Vec<u8>> {
        unwrap(run_id, parcel).or_else(|blob| self.read(&blob))
    }
}
