//! A call's arguments, read with allowance for the slips that models commonly make.

use serde_json::{Map, Value};

use super::definitions::plain_spelling;

/// Other names for a parameter, in plain spelling.
const ALIASES: [(&str, &[&str]); 13] = [
    ("path", &["filepath", "file", "filename", "directory"]),
    ("content", &["contents", "text", "filetext"]),
    ("old_string", &["oldstr", "oldtext"]),
    ("new_string", &["newstr", "newtext"]),
    ("command", &["cmd"]),
    ("pattern", &["query", "regex"]),
    ("glob", &["include"]),
    ("ignore_case", &["i", "caseinsensitive"]),
    ("context", &["c", "a", "b"]),
    ("query", &["q"]),
    ("count", &["limit", "maxresults", "numresults"]),
    ("offset", &["startline"]),
    ("limit", &["headlimit", "maxresults"]),
];

/// Keyed by plain spelling.
pub(super) struct Arguments(Map<String, Value>);

impl Arguments {
    pub(super) fn new(arguments: &Value) -> Result<Self, String> {
        let fields = match arguments {
            Value::Object(fields) => Some(fields.clone()),
            Value::String(json) => serde_json::from_str(json).ok(),
            Value::Null => Some(Map::new()),
            _ => None,
        };
        let fields = fields.ok_or("the arguments must be one JSON object")?;
        Ok(Self(fields.into_iter().map(|(name, value)| (plain_spelling(&name), value)).collect()))
    }

    pub(super) fn value(&self, name: &str) -> Result<&Value, String> {
        let aliases = ALIASES.iter().filter(|(known, _)| *known == name).flat_map(|(_, aliases)| *aliases);
        let given = self.0.get(&plain_spelling(name)).or_else(|| aliases.into_iter().find_map(|it| self.0.get(*it)));
        given.ok_or_else(|| format!("the argument `{name}` is missing"))
    }

    pub(super) fn text(&self, name: &str) -> Result<&str, String> {
        self.value(name)?.as_str().ok_or_else(|| format!("`{name}` must be a string"))
    }

    pub(super) fn optional_text(&self, name: &str) -> Result<Option<&str>, String> {
        self.optional(name, "a string", Value::as_str)
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<f64>, String> {
        self.optional(name, "a number, not below 0", |value| {
            value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| *number >= 0.0)
        })
    }

    /// Zero counts as left out, since models that fill in every parameter use it so.
    pub(super) fn count(&self, name: &str) -> Result<Option<usize>, String> {
        Ok(self.number(name)?.map(|number| number as usize).filter(|&count| count > 0))
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, String> {
        let read = |value: &Value| value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok());
        Ok(self.optional(name, "true or false", read)?.unwrap_or(false))
    }

    fn optional<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let given = self.value(name).ok().filter(|value| !value.is_null() && *value != "");
        given.map(|value| read(value).ok_or_else(|| format!("`{name}` must be {expected}"))).transpose()
    }
}
