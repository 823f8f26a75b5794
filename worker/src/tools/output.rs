//! Keeps what goes back to the model small.

use std::collections::VecDeque;

/// What a tool shows in one call, before the note that says how to get more.
pub(super) const PAGE_BYTES: usize = 48_000;

const HEAD_BYTES: usize = 10_000;
const TAIL_BYTES: usize = 20_000;

/// The start and the end of a stream of any length.
#[derive(Default)]
pub(super) struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl HeadAndTail {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        let (skipped, tail) = tail.split_at(tail.len().saturating_sub(TAIL_BYTES));
        let excess = (self.tail.len() + tail.len()).saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.tail.extend(tail);
        self.left_out += (skipped.len() + excess) as u64;
    }

    pub(super) fn into_text(self) -> String {
        let mut bytes = self.head;
        if self.left_out > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        bytes.extend(self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// One page of a text, from the byte at `offset`.
pub(super) fn page(text: &str, offset: Option<usize>) -> String {
    let start = text.floor_char_boundary(offset.unwrap_or(0));
    let end = text.floor_char_boundary(start + PAGE_BYTES);
    let more = if end < text.len() { format!("\n[Continue with offset={end}.]") } else { String::new() };
    format!("{}{more}", &text[start..end])
}

/// The last word on every reply, an error that quotes a huge argument included.
pub(super) fn capped(text: String) -> String {
    // In a request's JSON, a control character takes six bytes.
    let text = text.replace(|c: char| c.is_ascii_control() && !"\n\r\t\x1b".contains(c), "\u{fffd}");
    if text.len() <= PAGE_BYTES + 2_000 {
        return text;
    }
    let mut ends = HeadAndTail::default();
    ends.push(text.as_bytes());
    ends.into_text()
}

/// One line of a file without its line end, cut to `most` bytes.
pub(super) fn clipped_line(line: &[u8], most: usize) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if line.len() <= most {
        return String::from_utf8_lossy(line).into_owned();
    }
    format!("{} [line cut]", String::from_utf8_lossy(&line[..most]).trim_end_matches('\u{fffd}'))
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
