//! `read`: part of a file with line numbers, an image, or the names in a folder.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use convoke_proto::Image;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::fs::{Dir, FileType};

use super::{
    Arguments, Call,
    image::{Format, SIGNATURE_BYTES},
    output::{PAGE_BYTES, clipped_line, counted},
};
use crate::sandbox::paths::{open_folder, open_regular, reopen_folder, split};

const DEFAULT_LINES: usize = 2000;
const LONGEST_LINE: usize = 8000;

pub(super) fn read(call: &Call<'_>, arguments: &Arguments) -> Result<(String, Option<Image>), String> {
    let given = arguments.text("path")?;
    let first = arguments.count("offset")?.unwrap_or(1);
    let through_end_line = arguments.count("end_line")?.map(|last| last.saturating_sub(first).saturating_add(1));
    let page = Page { first, limit: arguments.count("limit")?.or(through_end_line).unwrap_or(DEFAULT_LINES) };
    let path = call.policy.readable(given)?;
    let shown = match open(&path) {
        Ok(file) => read_file(call, given, file, &page),
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            list_folder(call, &path, &page).map(|text| (text, None))
        }
        Err(error) => Err(error),
    };
    shown.map_err(|error| explain("read", given, &error))
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    let (folder, name) = split(path)?;
    open_regular(open_folder(folder, false)?, name)
}

pub(super) fn explain(action: &str, path: &str, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => format!("{path} does not exist. Use glob to find the right path"),
        _ => format!("cannot {action} {path}: {error}"),
    }
}

struct Page {
    first: usize,
    limit: usize,
}

impl Page {
    /// `lines` starts at the page's first line.
    fn fill(&self, lines: impl Iterator<Item = io::Result<String>>) -> io::Result<String> {
        let mut text = String::new();
        for (shown, line) in lines.enumerate() {
            let line = line?;
            if shown == self.limit || text.len() + line.len() > PAGE_BYTES {
                return Ok(format!("{text}[There is more. Continue with offset={}.]", self.first + shown));
            }
            text.extend([&line, "\n"]);
        }
        Ok(text)
    }
}

fn read_file(call: &Call<'_>, path: &str, file: File, page: &Page) -> io::Result<(String, Option<Image>)> {
    let size = file.metadata()?.len();
    let mut start = Vec::new();
    (&file).take(SIGNATURE_BYTES).read_to_end(&mut start)?;
    let whole = start.chain(file);
    let Some(format) = Format::of(&start) else { return Ok((read_text(call, whole, size, page)?, None)) };
    let image = format.load(whole)?;
    Ok((format!("[{path}: {}, {}x{}]", image.media_type, image.width, image.height), Some(image)))
}

fn read_text(call: &Call<'_>, file: impl Read, size: u64, page: &Page) -> io::Result<String> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut reader = BufReader::with_capacity(64 * 1024, Wanted(call, decoded));
    let mut start = Vec::new();
    reader.by_ref().take(8192).read_to_end(&mut start)?;
    if start.contains(&0) {
        return Err(io::Error::other(format!("it is a binary file of {size} bytes. Inspect it with a command")));
    }
    let mut reader = start.chain(reader);

    let mut number = 0;
    while number + 1 < page.first && reader.skip_until(b'\n')? > 0 {
        number += 1;
    }
    let lines_before = number;
    let mut next_line = || {
        let mut line = Vec::new();
        if reader.by_ref().take(LONGEST_LINE as u64 + 2).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        number += 1;
        Ok(Some(format!("{number}\t{}", clipped_line(&line, LONGEST_LINE))))
    };
    let text = page.fill(std::iter::from_fn(|| next_line().transpose()))?;
    match (text.is_empty(), lines_before) {
        (false, _) => Ok(text),
        (true, 0) => Ok("[The file is empty.]".into()),
        (true, lines) => Err(io::Error::other(format!("it has only {}", counted(lines, "line")))),
    }
}

fn list_folder(call: &Call<'_>, path: &Path, page: &Page) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in Dir::new(reopen_folder(open_folder(path, false)?)?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." && !call.policy.hides(&path.join(name)) {
            let slash = if entry.file_type() == FileType::Directory { "/" } else { "" };
            names.push(format!("{}{slash}", name.display()));
        }
    }
    names.sort();
    let count = names.len();
    let text = page.fill(names.into_iter().skip(page.first - 1).map(Ok))?;
    Ok(if text.is_empty() { format!("[The folder holds {}.]", counted(count, "name")) } else { text })
}

/// Stops reading, however large the file, once the call has been abandoned.
pub(super) struct Wanted<'a, R>(pub(super) &'a Call<'a>, pub(super) R);

impl<R: Read> Read for Wanted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.check_wanted()?;
        self.1.read(buffer)
    }
}
