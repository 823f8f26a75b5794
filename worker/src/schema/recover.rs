//! Finding the JSON objects in prose.

use serde::Deserialize;
use serde_json::Value;

use super::OUTPUT_TOOL;

pub(super) struct Found {
    pub value: Value,
    /// It ends a Markdown code block.
    pub fenced: bool,
}

/// The outermost objects in `text`, in order.
///
/// The scan goes on from where each attempt to parse ended, or from the last brace before a syntax error, which a
/// stray quote may have hidden. So no byte is parsed more than twice.
pub(super) fn objects(text: &str) -> impl Iterator<Item = Found> {
    let mut rest = text.as_bytes();
    std::iter::from_fn(move || {
        loop {
            let attempt = &rest[rest.iter().position(|&byte| byte == b'{')?..];
            rest = attempt;
            match Value::deserialize(&mut serde_json::Deserializer::from_reader(&mut rest)) {
                Ok(value) => {
                    return Some(Found {
                        value: unwrap_call(value),
                        fenced: rest.trim_ascii_start().starts_with(b"```"),
                    });
                }
                // What an unfinished object holds is part of an answer, and not one itself.
                Err(error) if error.is_eof() => return None,
                Err(_) => {
                    let read = &attempt[1..attempt.len() - rest.len()];
                    if let Some(brace) = read.iter().rposition(|&byte| byte == b'{') {
                        rest = &attempt[1 + brace..];
                    }
                }
            }
        }
    })
}

/// Small models write the tool call out as text.
fn unwrap_call(mut value: Value) -> Value {
    let key =
        ["arguments", "parameters"].into_iter().find(|key| value["name"] == OUTPUT_TOOL && value[key].is_object());
    match key {
        Some(key) => value[key].take(),
        None => value,
    }
}
