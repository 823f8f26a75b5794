//! `edit`: replaces text, and leaves every other byte of the file as it was.

use std::io::{self, ErrorKind, Read};

use memchr::{memchr_iter, memmem};

use super::{Arguments, Call, Reply, output::counted, read::explain, rewrite::rewrite};

const LARGEST_FILE: usize = 64 << 20;
const TOO_LARGE: &str = "edit takes files of up to 64 MiB. Change this one with a command";
const LINES_NAMED: usize = 10;

pub(super) fn edit(call: &Call<'_>, arguments: &Arguments) -> Reply {
    let given = arguments.text("path")?;
    let (old, new) = (arguments.text("old_string")?, arguments.text("new_string")?);
    let all = arguments.flag("replace_all")?;
    if old.is_empty() {
        return Err("old_string is empty. Quote the text to replace, or use write to create a file".into());
    }
    let path = call.policy.writable(given)?;
    let edited = rewrite(call, &path, false, |file| {
        let mut content = Vec::new();
        file.ok_or(ErrorKind::NotFound)?.take(LARGEST_FILE as u64 + 1).read_to_end(&mut content)?;
        replace(&content, old, new, all).map_err(io::Error::other)
    });
    Ok(format!("Edited {given}: {}.", edited.map_err(|error| explain("edit", given, &error))?))
}

/// The new content, and what was done. LF and CRLF match each other.
fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, String), String> {
    if content.len() > LARGEST_FILE {
        return Err(TOO_LARGE.into());
    }
    let text = Text::new(content);
    let old = old.replace("\r\n", "\n").into_bytes();
    let new = if text.crlf.is_empty() { new.into() } else { new.replace("\r\n", "\n").into_bytes() };
    if old == new {
        return Err("old_string and new_string are the same".into());
    }
    let first = memmem::find(&text.lf, &old).ok_or_else(|| text.explain_miss(&old))?;
    if !all && memmem::find(&text.lf[first + 1..], &old).is_some() {
        let lines = memmem::find_iter(&text.lf, &old).take(LINES_NAMED).map(|at| text.line_of(at).to_string());
        return Err(format!(
            "old_string matches more than once (see line {}). Add the lines around it, or set replace_all",
            lines.collect::<Vec<_>>().join(", ")
        ));
    }

    // What the two have in common is not rewritten, so unchanged lines keep their own line ends.
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (mut edited, mut copied, mut count) = (Vec::with_capacity(content.len()), 0, 0);
    for at in memmem::find_iter(&text.lf, &old) {
        let (start, end) = (at + head, at + old.len() - tail);
        edited.extend(&content[copied..text.original(start)]);
        text.write_in_place_of(start, end, &new[head..new.len() - tail], &mut edited);
        (copied, count) = (text.original(end), count + 1);
        if edited.len() > 2 * LARGEST_FILE {
            return Err(TOO_LARGE.into());
        }
    }
    edited.extend(&content[copied..]);
    Ok((edited, format!("{}, from line {}", counted(count, "replacement"), text.line_of(first))))
}

/// A file's content with every CRLF read as LF. Positions are in that reading.
struct Text {
    lf: Vec<u8>,
    /// The line feeds that stand for a CRLF, in order.
    crlf: Vec<usize>,
}

impl Text {
    fn new(content: &[u8]) -> Self {
        let (mut text, mut copied) = (Self { lf: Vec::with_capacity(content.len()), crlf: Vec::new() }, 0);
        for at in memmem::find_iter(content, b"\r\n") {
            text.lf.extend(&content[copied..at]);
            text.crlf.push(text.lf.len());
            copied = at + 1;
        }
        text.lf.extend(&content[copied..]);
        text
    }

    fn original(&self, at: usize) -> usize {
        at + self.crlf.partition_point(|&feed| feed < at)
    }

    fn line_of(&self, at: usize) -> usize {
        memchr_iter(b'\n', &self.lf[..at]).count() + 1
    }

    /// Each new line ends as the one it replaces did, and further ones as the line in which the change ends.
    fn write_in_place_of(&self, start: usize, end: usize, new: &[u8], edited: &mut Vec<u8>) {
        if self.crlf.is_empty() || !new.contains(&b'\n') {
            return edited.extend(new);
        }
        let mut replaced = memchr_iter(b'\n', &self.lf[start..end]).map(|at| start + at);
        let nearest = memchr::memchr(b'\n', &self.lf[end..]).map(|at| end + at);
        let nearest = nearest.or_else(|| memchr::memrchr(b'\n', &self.lf));
        for &byte in new {
            if byte == b'\n' && replaced.next().or(nearest).is_some_and(|at| self.crlf.binary_search(&at).is_ok()) {
                edited.push(b'\r');
            }
            edited.push(byte);
        }
    }

    fn explain_miss(&self, old: &[u8]) -> String {
        if self.lf.starts_with(b"\xff\xfe") || self.lf.starts_with(b"\xfe\xff") {
            return "the file is UTF-16. Change it with a command, for instance by way of iconv".into();
        }
        if memmem::find(old, "\u{fffd}".as_bytes()).is_some() {
            return "old_string was not found. A \u{fffd} stands for bytes that are not text: match around it".into();
        }
        let squeezed = |text: &[u8]| text.iter().copied().filter(|it| !it.is_ascii_whitespace()).collect::<Vec<_>>();
        let mut visible = self.lf.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
        match memmem::find(&squeezed(&self.lf), &squeezed(old)).and_then(|at| visible.nth(at)) {
            Some((at, _)) if !old.trim_ascii().is_empty() => format!(
                "old_string was not found, but the text at line {} differs from it only in whitespace. Read it and copy \
                 it exactly",
                self.line_of(at)
            ),
            _ => "old_string was not found. Read the file again and copy the text exactly, without line numbers".into(),
        }
    }
}
