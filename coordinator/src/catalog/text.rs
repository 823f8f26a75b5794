//! The text of a file that a person saved.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// UTF-8, or what a byte order mark says. A byte that fits neither would silently change a prompt or a name.
pub(super) fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text.into_owned());
    }
    let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {line} is not UTF-8 text. Save it as UTF-8")))
}

/// Reads standard input for `-`. `limit` is a whole number of MiB, in bytes.
pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    let input: Box<dyn Read> = if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    if input.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {} MiB", limit >> 20)));
    }
    decode(&bytes)
}
