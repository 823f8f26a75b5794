//! Claude Code's `.claude.json`. It holds the user's login and history too, so only one member of it is rewritten.

use std::{collections::HashMap, path::Path};

use serde_json::{Map, Value, json, value::RawValue};

use super::{Launcher, NAME};
use crate::{exit::Error, settings_file};

const SERVERS: &str = "mcpServers";

/// Removes the server if there is no launcher. Says whether the file changed.
pub(super) fn register(path: &Path, launcher: Option<&Launcher>) -> Result<bool, Error> {
    settings_file::rewrite(path, |old| {
        let text = if old.trim().is_empty() { "{\n}\n" } else { old };
        let members: HashMap<String, &RawValue> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
        let written = members.get(SERVERS).map(|raw| raw.get());
        let before: Option<Map<String, Value>> =
            serde_json::from_str(written.unwrap_or("null")).map_err(|_| format!("its {SERVERS} is not an object"))?;
        let (before, mut servers) = (before.clone().unwrap_or_default(), before.unwrap_or_default());
        match launcher {
            Some(launcher) => drop(servers.insert(NAME.into(), entry(launcher, before.get(NAME)))),
            None => drop(servers.shift_remove(NAME)),
        }
        if servers == before {
            return Ok(old.into());
        }
        let line_end = if text.contains("\r\n") { "\r\n  " } else { "\n  " };
        let servers = format!("{:#}", Value::from(servers)).replace('\n', line_end);
        let mut new = text.to_owned();
        match written {
            Some(written) => {
                let start = written.as_ptr().addr() - text.as_ptr().addr();
                new.replace_range(start..start + written.len(), &servers);
            }
            None => {
                let (brace, comma) = (text.find('{').unwrap_or_default(), if members.is_empty() { "" } else { "," });
                new.insert_str(brace + 1, &format!("{line_end}\"{SERVERS}\": {servers}{comma}"));
            }
        }
        Ok(new)
    })
}

/// What the user has added to an earlier entry stays.
fn entry(launcher: &Launcher, earlier: Option<&Value>) -> Value {
    let mut entry =
        earlier.filter(|it| it["command"].is_string()).cloned().unwrap_or_else(|| json!({ "type": "stdio" }));
    entry["command"] = launcher.command.as_str().into();
    if entry["args"][0] != "mcp" {
        entry["args"] = json!(["mcp"]);
    }
    if !entry["env"].is_object() {
        entry["env"] = json!({});
    }
    for (name, value) in &launcher.settings {
        entry["env"][name] = value.as_str().into();
    }
    entry
}
