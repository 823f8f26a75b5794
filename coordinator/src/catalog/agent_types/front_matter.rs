//! Divides a definition into the fields of its front matter and its body.
//!
//! Front matter is YAML in name only: descriptions are full of unquoted colons, and other programs accept them. What
//! does not parse as a whole is read one field at a time, so that a loose description costs nothing.

use saphyr_parser::{Event, Parser, ScalarStyle};

#[derive(Debug, PartialEq)]
pub(super) enum Value {
    Absent,
    Text(String),
    List(Vec<String>),
    /// A mapping, an alias or a nested list.
    Other,
    /// Not YAML. It holds what look like keys inside it, with their lines, since they may be fields gone astray.
    Invalid(Vec<(String, usize)>),
}

pub(super) struct Field {
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) line: usize,
}

pub(super) enum Document<'a> {
    Plain,
    Fenced { fields: Vec<Field>, body: &'a str },
    Unclosed { fields: Vec<Field>, line: usize },
}

/// `text` has LF line ends.
pub(super) fn split(text: &str) -> Document<'_> {
    let mut start = text.trim_start();
    while let Some((_, rest)) = start.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        start = rest.trim_start();
    }
    let is_fence = |line: &str| line.trim_end() == "---";
    let Some((_, inside)) = start.split_once('\n').filter(|(first, _)| is_fence(first)) else { return Document::Plain };
    let line = text[..text.len() - inside.len()].matches('\n').count();
    let length = inside.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    let (matter, rest) = inside.split_at(length);
    let fields = as_yaml(matter, line).unwrap_or_else(|| one_by_one(matter, line));
    match rest.strip_prefix("---") {
        Some(body) => Document::Fenced { fields, body },
        None => Document::Unclosed { fields, line },
    }
}

/// The key and the rest of a line such as `key: value` or `key = value`.
pub(super) fn key_of(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once([':', '='])?;
    let key = key.trim().trim_matches(['"', '\'']);
    let is_word = key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c));
    is_word.then_some((key, rest))
}

/// Works on events rather than a tree, so that neither aliases nor nesting can make a small file costly.
fn as_yaml(text: &str, lines_before: usize) -> Option<Vec<Field>> {
    let (mut fields, mut key, mut depth) = (Vec::<Field>::new(), None, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        let opens = matches!(event, Event::MappingStart(..) | Event::SequenceStart(..));
        let value = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null") => Value::Absent,
            Event::Scalar(text, ..) => Value::Text(text.trim().to_owned()),
            Event::SequenceStart(..) => Value::List(Vec::new()),
            Event::MappingStart(..) | Event::Alias(_) => Value::Other,
            Event::MappingEnd | Event::SequenceEnd => {
                depth -= 1;
                continue;
            }
            _ => continue,
        };
        match (depth, key.take(), value) {
            (0, _, Value::Other | Value::Absent) => {}
            (1, None, Value::Text(text)) => key = Some((text, lines_before + span.start.line())),
            (1, Some((key, line)), value) => fields.push(Field { key, value, line }),
            (0 | 1, ..) => return None,
            (_, _, item) => match (&mut fields.last_mut()?.value, item) {
                (Value::List(items), Value::Text(item)) => items.push(item),
                (_, Value::Absent) => {}
                (value, _) => *value = Value::Other,
            },
        }
        depth += usize::from(opens);
    }
    Some(fields)
}

fn one_by_one(matter: &str, lines_before: usize) -> Vec<Field> {
    let lines: Vec<_> = matter.lines().collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = lines.iter().find(|line| key_of(line).is_some()).map_or(0, |line| indent(line));
    let continues = |line: &str| {
        indent(line) > margin || !line.trim_start().starts_with(char::is_alphabetic) && key_of(line).is_none()
    };
    let mut next = lines_before + 1;
    let fields = lines.chunk_by(|_, line| continues(line)).map(|chunk| {
        let line = next;
        next += chunk.len();
        // A line with no colon may be a field that lacks it.
        let (key, value) = match key_of(chunk[0]) {
            Some((key, rest)) => {
                (key, value_of(rest.trim(), &chunk[1..]).unwrap_or_else(|| invalid(&chunk[1..], line + 1)))
            }
            None => (chunk[0].split_whitespace().next().unwrap_or_default(), invalid(chunk, line)),
        };
        Field { key: key.to_owned(), value, line }
    });
    fields.collect()
}

fn value_of(first: &str, more: &[&str]) -> Option<Value> {
    let yaml = format!("key: {first}\n{}", more.join("\n").replace('\t', "  "));
    let is_blank = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    match as_yaml(&yaml, 0).and_then(|fields| <[Field; 1]>::try_from(fields).ok()) {
        Some([field]) => Some(field.value),
        None => {
            (more.iter().all(is_blank) && !first.starts_with(['[', '{', '"', '\''])).then(|| Value::Text(first.into()))
        }
    }
}

fn invalid(lines: &[&str], first_line: usize) -> Value {
    let keys = lines.iter().zip(first_line..).flat_map(|(text, line)| {
        let parts = text.trim_start_matches([' ', '\t', '-']).split(['{', ',']);
        parts.filter_map(move |part| Some((key_of(part)?.0.to_owned(), line)))
    });
    Value::Invalid(keys.collect())
}
