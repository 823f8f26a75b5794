//! What a definition's text means. Whatever may be a restriction is either kept or reported, never passed over.

use convoke_proto::{Effort, Isolation};

use super::{
    AgentType,
    front_matter::{self, Document, Field, Value, key_of},
    plain,
};

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Name,
    Model,
    Effort,
    Tools,
    DisallowedTools,
    Isolation,
    ReadOnly,
    PermissionMode,
}

const KEYS: [(&str, Key); 9] = [
    ("name", Key::Name),
    ("model", Key::Model),
    ("effort", Key::Effort),
    ("tools", Key::Tools),
    ("allowedTools", Key::Tools),
    ("disallowedTools", Key::DisallowedTools),
    ("isolation", Key::Isolation),
    ("readOnly", Key::ReadOnly),
    ("permissionMode", Key::PermissionMode),
];

/// Fields that other programs act on, or that only the user's own settings may hold.
const NOT_APPLIED: [&str; 6] = ["hooks", "maxturns", "mcpservers", "provider", "sandbox", "skills"];

impl Key {
    fn of(written: &str) -> Option<Self> {
        let letters = || written.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase());
        KEYS.iter().find(|(name, _)| name.chars().map(|c| c.to_ascii_lowercase()).eq(letters())).map(|(_, key)| *key)
    }

    fn restricts(self) -> bool {
        !matches!(self, Self::Name | Self::Model | Self::Effort)
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Fault {
    pub(super) line: usize,
    pub(super) message: String,
}

pub(super) struct Parsed {
    /// Known even if the rest is broken, so that the file keeps its claim to the name.
    pub(super) name: Option<String>,
    /// Whether its front matter shows it to be a definition, rather than just any Markdown.
    pub(super) declared: bool,
    pub(super) definition: Result<AgentType, Fault>,
}

pub(super) fn parse(text: &str) -> Parsed {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (fields, definition) = match front_matter::split(&text) {
        Document::Fenced { fields, body } => {
            let definition = define(&fields, body);
            (fields, definition)
        }
        Document::Unclosed { fields, line } => {
            (fields, Err(Fault { line, message: "the front matter never ends. Close it with a line of ---".into() }))
        }
        Document::Plain => {
            let keys = text.lines().zip(1..).filter_map(|(text, line)| Some((key_of(text)?.0, line)));
            let stray = stray_restriction(keys, "is outside the front matter. Start the file with ---");
            (Vec::new(), stray.and_then(|()| define(&[], &text)))
        }
    };
    let named = fields.iter().find(|field| Key::of(&field.key) == Some(Key::Name));
    let name = named.and_then(|field| word(&field.value).ok()?).map(str::to_owned);
    Parsed {
        name: name.or_else(|| definition.as_ref().err().and_then(|_| likely_name(&text))),
        declared: fields.iter().any(|field| Key::of(&field.key).is_some()),
        definition,
    }
}

fn likely_name(text: &str) -> Option<String> {
    let (_, name) = text.lines().filter_map(key_of).find(|(key, _)| Key::of(key) == Some(Key::Name))?;
    Some(name.trim_matches(|c: char| !c.is_alphanumeric()).to_owned())
}

fn define(fields: &[Field], body: &str) -> Result<AgentType, Fault> {
    let mut agent = AgentType { role: body.trim().to_owned(), ..AgentType::default() };
    let mut seen = Vec::new();
    for Field { key: written, value, line } in fields {
        let fault = |problem| Fault { line: *line, message: format!("`{written}` {problem}") };
        match Key::of(written) {
            Some(key) if seen.contains(&key) => return Err(fault("is given twice. Keep one".into())),
            Some(key) => {
                seen.push(key);
                apply(&mut agent, key, value).map_err(fault)?;
            }
            None => pass_over(&mut agent, written).map_err(fault)?,
        }
        if let Value::Invalid(keys) = value {
            let keys = keys.iter().map(|(key, line)| (key.as_str(), *line));
            stray_restriction(
                keys,
                "is inside text that is not YAML. Start a line with it, in line with the other fields",
            )?;
        }
    }
    Ok(agent)
}

fn apply(agent: &mut AgentType, key: Key, value: &Value) -> Result<(), String> {
    match key {
        Key::Name => drop(word(value)?),
        Key::Model => agent.model = word(value)?.map(str::to_owned),
        Key::Effort => {
            agent.effort = match word(value)?.and_then(Effort::from_name) {
                Some(effort) => effort,
                None => one_of(value, &Effort::LEVELS)?,
            }
        }
        // No list at all means every tool, so an empty one becomes a tool that every agent has anyway.
        Key::Tools if *value == Value::List(Vec::new()) => agent.tools.allowed = vec!["store_get".into()],
        Key::Tools => agent.tools.allowed = tool_list(value)?,
        Key::DisallowedTools => agent.tools.disallowed = tool_list(value)?,
        Key::Isolation => {
            agent.isolation = one_of(value, &[("worktree", Isolation::Worktree), ("none", Isolation::default())])?;
        }
        Key::ReadOnly => agent.tools.read_only |= one_of(value, &[("true", true), ("false", false)])?,
        // Its other modes only loosen, which a file cannot do.
        Key::PermissionMode => agent.tools.read_only |= word(value)?.is_some_and(|mode| plain(mode) == "plan"),
    }
    Ok(())
}

/// An unknown field is somebody else's, unless it looks like a slip for a restriction.
fn pass_over(agent: &mut AgentType, written: &str) -> Result<(), String> {
    let key = plain(written);
    if key == "<<" {
        return Err("is not supported. Write the fields out".into());
    }
    if NOT_APPLIED.contains(&key.as_str()) {
        agent.notices.push(format!("`{written}` has no effect in Convoke"));
    }
    let is_near = |name: &str| {
        let slips = 1 + name.len() / 10;
        name.len().abs_diff(key.len()) <= slips && strsim::osa_distance(&plain(name), &key) <= slips
    };
    match KEYS.iter().find(|(name, known)| known.restricts() && is_near(name)) {
        Some((name, _)) => Err(format!("is not a field. Did you mean `{name}`?")),
        None => Ok(()),
    }
}

fn stray_restriction<'a>(mut keys: impl Iterator<Item = (&'a str, usize)>, problem: &str) -> Result<(), Fault> {
    match keys.find(|(key, _)| Key::of(key).is_some_and(Key::restricts)) {
        Some((key, line)) => Err(Fault { line, message: format!("`{key}` {problem}") }),
        None => Ok(()),
    }
}

fn word(value: &Value) -> Result<Option<&str>, String> {
    match value {
        Value::Absent => Ok(None),
        Value::Text(text) if !text.contains(char::is_control) => Ok(Some(text.as_str()).filter(|it| !it.is_empty())),
        _ => Err("must be one line of text after a colon, with any quotes closed".into()),
    }
}

fn one_of<T: Copy + Default>(value: &Value, known: &[(&str, T)]) -> Result<T, String> {
    let Some(given) = word(value)? else { return Ok(T::default()) };
    known.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)).map(|(_, it)| *it).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
        format!("must be one of {}, not {given:?}", names.join(", "))
    })
}

/// Commas and spaces divide entries, except inside brackets: `Read, Bash(git log:*)`.
fn tool_list(value: &Value) -> Result<Vec<String>, String> {
    let malformed = || "must be a list of tools, such as: Read, Grep, Bash(git diff:*)".to_owned();
    let text = match value {
        Value::Absent => return Ok(Vec::new()),
        Value::Text(text) => text.clone(),
        Value::List(items) => items.join(", "),
        Value::Other | Value::Invalid(_) => return Err(malformed()),
    };
    let mut depth = 0;
    let divides = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (matches!(c, ',' | ';') || c.is_whitespace())
    };
    let entries: Vec<_> = text.split(divides).filter(|entry| !entry.is_empty()).map(str::to_owned).collect();
    let is_tool = |entry: &String| {
        let name = entry.strip_suffix(')').and_then(|entry| entry.split_once('(')).map_or(&**entry, |(name, _)| name);
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-*.:/".contains(c))
    };
    if depth == 0 && entries.iter().all(is_tool) { Ok(entries) } else { Err(malformed()) }
}
