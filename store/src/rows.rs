//! A journal as rows of bytes, which is how every store keeps one.
//!
//! A row holds consecutive records. Their payloads are apart from their outlines, so that most readers skip the bulk,
//! and are one LZ4 block, since the prompts of a fan-out mostly repeat each other.

use std::ops::Range;

use convoke_proto::Record;
use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use prost::Message;

/// A large commit is split into rows of about this size. LZ4 looks back no further, and the allocator is slow to reuse
/// larger buffers.
const ROW_BYTES: usize = 56 * 1024;

/// Why stored bytes are not what this program wrote.
pub(crate) type Damage = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Row {
    /// The journal's length after these records.
    pub(crate) end: u64,
    pub(crate) outlines: Vec<u8>,
    pub(crate) payloads: Vec<u8>,
}

/// The rows that add `records` to a journal that holds `length`.
pub(crate) fn pack(mut length: u64, records: Vec<Record>) -> impl Iterator<Item = Row> {
    let (mut records, mut payloads) = (records.into_iter(), Vec::with_capacity(ROW_BYTES));
    std::iter::from_fn(move || {
        let mut outlines = Vec::with_capacity(1024);
        payloads.clear();
        while outlines.len() + payloads.len() < ROW_BYTES
            && let Some(mut record) = records.next()
        {
            push(&record.take_payload(), &mut payloads);
            push(&record, &mut outlines);
            length += 1;
        }
        (!outlines.is_empty()).then(|| Row { end: length, outlines: seal(outlines), payloads: compress(&payloads) })
    })
}

/// Gathers a range of a journal from its rows, in order.
pub(crate) struct Reader {
    range: Range<u64>,
    records: Vec<Record>,
}

impl Reader {
    pub(crate) fn new(range: Range<u64>) -> Self {
        Self { range, records: Vec::new() }
    }

    /// The position of the record that it needs next, unless it has them all.
    pub(crate) fn next(&self) -> Option<u64> {
        Some(self.range.start + self.records.len() as u64).filter(|&next| next < self.range.end)
    }

    pub(crate) fn take_row(&mut self, end: u64, outlines: &[u8], payloads: Option<&[u8]>) -> Result<(), Damage> {
        let (mut outlines, unpacked) = (unseal(outlines)?, payloads.map(decompress).transpose()?);
        let mut payloads = unpacked.as_deref();
        let (records, from) = (&mut self.records, self.range.start);
        let first_row = records.is_empty();
        while !outlines.is_empty() {
            let mut record = Record::decode_length_delimited(&mut outlines)?;
            if let Some(payloads) = &mut payloads {
                record.merge_length_delimited(payloads)?;
            }
            records.push(record);
        }
        let wanted = (end - from) as usize;
        if first_row && from > 0 {
            records.drain(..records.len().saturating_sub(wanted));
        }
        if records.len() == wanted { Ok(()) } else { Err("a run's journal has a gap".into()) }
    }

    pub(crate) fn finish(mut self) -> Vec<Record> {
        self.records.truncate(usize::try_from(self.range.end - self.range.start).unwrap_or(usize::MAX));
        self.records
    }
}

pub(crate) fn push(message: &impl Message, buffer: &mut Vec<u8>) {
    message.encode_length_delimited(buffer).expect("a vector grows as needed");
}

/// The messages that [`push`] put one after another.
pub(crate) fn pushed<M: Message + Default>(mut bytes: &[u8]) -> Result<Vec<M>, Damage> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| Ok(M::decode_length_delimited(&mut bytes)?))).collect()
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    seal(compress_prepend_size(bytes))
}

pub(crate) fn decompress(sealed: &[u8]) -> Result<Vec<u8>, Damage> {
    Ok(decompress_size_prepended(unseal(sealed)?)?)
}

pub(crate) fn encode(message: &impl Message) -> Vec<u8> {
    seal(message.encode_to_vec())
}

pub(crate) fn decode<M: Message + Default>(sealed: &[u8]) -> Result<M, Damage> {
    Ok(M::decode(unseal(sealed)?)?)
}

/// For a message that is mostly text. Redis hashes each byte that a function handles, and logs each that it stores.
pub(crate) fn encode_compressed(message: &impl Message) -> Vec<u8> {
    compress(&message.encode_to_vec())
}

pub(crate) fn decode_compressed<M: Message + Default>(sealed: &[u8]) -> Result<M, Damage> {
    Ok(M::decode(&*decompress(sealed)?)?)
}

/// Adds a checksum, since no store notices damage inside a value, and a damaged answer must not be reused.
fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn unseal(sealed: &[u8]) -> Result<&[u8], Damage> {
    let intact = sealed.split_last_chunk().filter(|(bytes, sum)| crc32fast::hash(bytes).to_le_bytes() == **sum);
    intact.map(|(bytes, _)| bytes).ok_or_else(|| "a stored value does not match its checksum".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::notice;

    #[test]
    fn fuzz_a_changed_row_is_damage_and_never_other_records() {
        let records = vec![notice("first"), notice("second".repeat(20))];
        let row = pack(0, records.clone()).next().unwrap();
        let read = |outlines: &[u8], payloads: &[u8]| {
            let mut reader = Reader::new(0..u64::MAX);
            reader.take_row(row.end, outlines, Some(payloads)).map(|()| reader.finish()).ok()
        };
        assert_eq!(read(&row.outlines, &row.payloads).unwrap(), records);
        convoke_test_fuzz::bytes(3_000, &[&row.outlines, &row.payloads], &[], |bytes| {
            for found in [read(bytes, &row.payloads), read(&row.outlines, bytes)] {
                assert!(found.is_none_or(|found| found == records));
            }
            // Damage from before the checksum was taken cannot always be seen, but must not bring the reader down.
            assert!(read(&seal(bytes.to_vec()), &row.payloads).is_none_or(|found| found.len() == records.len()));
        });
    }
}
