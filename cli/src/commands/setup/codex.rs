//! Codex's `config.toml`.

use std::path::Path;

use toml_edit::{Array, Item};

use super::{Launcher, NAME};
use crate::{
    exit::Error,
    settings_file::{self, edit_toml, set},
};

const SERVERS: &str = "mcp_servers";
/// So that a run in the foreground is not given up on.
const TOOL_TIMEOUT_SECONDS: i64 = 24 * 60 * 60;

/// Removes the server if there is no launcher. Says whether the file changed. What the user has added to it stays.
pub(super) fn register(path: &Path, launcher: Option<&Launcher>) -> Result<bool, Error> {
    edit_toml(path, |config| {
        let Some(launcher) = launcher else {
            config.get_mut(SERVERS).and_then(Item::as_table_like_mut).map(|servers| servers.remove(NAME));
            return Ok(());
        };
        let server = settings_file::table(settings_file::table(config, SERVERS)?, NAME)?;
        if server.contains_key("url") {
            return Err(format!("its {SERVERS}.{NAME} is another server. Rename that one"));
        }
        set(server, "command", &launcher.command);
        if server.get("args").and_then(|args| args.get(0)?.as_str()) != Some("mcp") {
            set(server, "args", Array::from_iter(["mcp"]));
        }
        if !server.contains_key("tool_timeout_sec") {
            set(server, "tool_timeout_sec", TOOL_TIMEOUT_SECONDS);
        }
        // Codex passes on hardly any variable unless it is listed, and so no key.
        let mut listed = server.get("env_vars").and_then(Item::as_array).cloned().unwrap_or_default();
        for name in &launcher.inherited {
            if !listed.iter().any(|it| it.as_str() == Some(name)) {
                listed.push(name);
            }
        }
        set(server, "env_vars", listed);
        for (name, value) in &launcher.settings {
            set(settings_file::table(server, "env")?, name, value);
        }
        Ok(())
    })
}
