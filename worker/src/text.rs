//! Shortening text for models and messages.

use std::borrow::Cow;

/// At most about `limit` bytes of `text`, with the middle left out.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    format!("{head} [… {} bytes left out …] {tail}", text.len() - head.len() - tail.len()).into()
}

/// The words of `text`, without line ends or control characters.
pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}
