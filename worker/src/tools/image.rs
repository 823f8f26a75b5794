//! Telling an image by its first bytes, and checking it against what providers take.

use std::io::{self, Read};

use convoke_proto::Image;

/// 4 MB in base64, where Anthropic takes 5.
const MAX_BYTES: u64 = 3_000_000;
/// Anthropic's limit.
const MAX_SIDE: u32 = 8000;
/// OpenAI takes 30,000 patches of 32 by 32 pixels.
const MAX_PIXELS: u32 = 30_000_000;

/// Enough of a file for [`Format::of`].
pub(super) const SIGNATURE_BYTES: u64 = 12;

#[derive(Clone, Copy)]
pub(super) struct Format {
    media_type: &'static str,
    dimensions: fn(&[u8]) -> Option<(u32, u32)>,
}

impl Format {
    pub(super) fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x89, b'P', b'N', b'G', ..] => Self { media_type: "image/png", dimensions: png },
            [0xff, 0xd8, 0xff, ..] => Self { media_type: "image/jpeg", dimensions: jpeg },
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self { media_type: "image/gif", dimensions: gif },
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
                Self { media_type: "image/webp", dimensions: webp }
            }
            _ => return None,
        })
    }

    pub(super) fn load(self, file: impl Read) -> io::Result<Image> {
        let too_large = |what: String| {
            io::Error::other(format!(
                "the image is too large to show ({what}). Scale it down or crop it with a command, into $TMPDIR, and \
                 read the copy"
            ))
        };
        let mut data = Vec::new();
        if file.take(MAX_BYTES + 1).read_to_end(&mut data)? as u64 > MAX_BYTES {
            return Err(too_large(format!("over {MAX_BYTES} bytes")));
        }
        let (width, height) = (self.dimensions)(&data)
            .filter(|&(width, height)| width > 0 && height > 0)
            .ok_or_else(|| io::Error::other(format!("it is a damaged {} file", self.media_type)))?;
        if width.max(height) > MAX_SIDE || width * height > MAX_PIXELS {
            return Err(too_large(format!("{width}x{height}; the most is {MAX_SIDE} a side and {MAX_PIXELS} pixels")));
        }
        Ok(Image { media_type: self.media_type.into(), data, width, height })
    }
}

fn png(data: &[u8]) -> Option<(u32, u32)> {
    Some((big(data, 16, 4)?, big(data, 20, 4)?))
}

fn gif(data: &[u8]) -> Option<(u32, u32)> {
    Some((little(data, 6, 2)?, little(data, 8, 2)?))
}

/// Steps over segments, which may hold thumbnails, to the start of the frame.
fn jpeg(data: &[u8]) -> Option<(u32, u32)> {
    let mut at = 2;
    loop {
        at += match *data.get(at..at + 2)? {
            [0xff, 0xff] => 1,
            [0xff, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf] => {
                return Some((big(data, at + 7, 2)?, big(data, at + 5, 2)?));
            }
            [0xff, _] => 2 + big(data, at + 2, 2)? as usize,
            _ => return None,
        };
    }
}

fn webp(data: &[u8]) -> Option<(u32, u32)> {
    const FOURTEEN_BITS: u32 = 0x3fff;
    match data.get(12..16)? {
        b"VP8 " => Some((little(data, 26, 2)? & FOURTEEN_BITS, little(data, 28, 2)? & FOURTEEN_BITS)),
        b"VP8L" => little(data, 21, 4).map(|bits| ((bits & FOURTEEN_BITS) + 1, ((bits >> 14) & FOURTEEN_BITS) + 1)),
        b"VP8X" => Some((little(data, 24, 3)? + 1, little(data, 27, 3)? + 1)),
        _ => None,
    }
}

fn big(data: &[u8], at: usize, bytes: usize) -> Option<u32> {
    Some(data.get(at..at + bytes)?.iter().fold(0, |number, &byte| (number << 8) | u32::from(byte)))
}

fn little(data: &[u8], at: usize, bytes: usize) -> Option<u32> {
    Some(data.get(at..at + bytes)?.iter().rfold(0, |number, &byte| (number << 8) | u32::from(byte)))
}
