//! Keeping omp from the parts of a project that could name a program for it to run, or an address to send its work to.
//!
//! omp has no switch for that. It can only turn off a whole source, with the user's own skills and instructions there,
//! so a source stays on while the project has nothing of the kind in it.

use std::{fs, io, path::PathBuf};

use saphyr_parser::{Event, Parser};
use serde_json::{Value, json};

use super::presets::Setting;

/// Its name for each source, and where that finds settings and tools.
const SOURCES: [(&str, &[&str]); 7] = [
    ("native", &[".omp/config.yml", ".omp/config.yaml", ".omp/settings.json", ".omp/tools"]),
    ("omp-plugins", &[".omp/config.yml", ".omp/config.yaml", ".omp/settings.json"]),
    ("claude", &[".claude/settings.json", ".claude/tools"]),
    ("codex", &[".codex/config.toml", ".codex/tools"]),
    ("gemini", &[".gemini/settings.json"]),
    ("opencode", &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"]),
    (ALSO_A_PROVIDER, &[".cursor/settings.json"]),
];
/// To turn this source off is to turn off the models of that name.
const ALSO_A_PROVIDER: &str = "cursor";
/// No setting keeps omp from the tools in here.
const PLUGINS: &str = ".omp/plugins";
const DISABLED: &str = "disabledProviders";

/// To lay over omp's own. This blocks.
pub(super) fn settings_against(setting: &Setting) -> io::Result<Value> {
    if setting.project_settings {
        return Ok(json!({}));
    }
    let folders = || setting.cwd.ancestors().filter(|folder| folder.starts_with(setting.workspace));
    let is_users = |path: &PathBuf| setting.state.iter().any(|own| path.starts_with(own));
    let has = |name: &&str| folders().map(|folder| folder.join(name)).any(|path| path.exists() && !is_users(&path));
    if has(&PLUGINS) {
        return Err(io::Error::other(format!(
            "it would run the project's {PLUGINS}. If you trust those, set `project_settings = true` under [runners.omp]"
        )));
    }
    // Under a limit on tools, one call must not be able to write a tool for the next.
    let is_off = |(source, names): &&(&str, &[&str])| {
        (!setting.own_tools && *source != ALSO_A_PROVIDER) || names.iter().any(has)
    };
    // A list replaces the user's own.
    let mut disabled = disabled_by_user(setting.state).unwrap_or_default();
    disabled.extend(SOURCES.iter().filter(is_off).map(|(source, _)| json!(source)));
    // Language servers and debuggers are looked for in the project, with or without a setting.
    Ok(json!({ DISABLED: disabled, "lsp": { "enabled": false }, "debug": { "enabled": false } }))
}

/// A file that is not YAML is omp's to complain of.
fn disabled_by_user(state: &[PathBuf]) -> Option<Vec<Value>> {
    let files = state.iter().flat_map(|folder| ["config.yml", "config.yaml"].map(|name| folder.join(name)));
    files.filter_map(|file| fs::read_to_string(file).ok()).find_map(|text| {
        let events = Parser::new_from_str(text.trim_start_matches('\u{feff}')).map_while(Result::ok);
        node(&mut events.map(|(event, _)| event))?.get(DISABLED)?.as_array().cloned()
    })
}

/// The next node, with each scalar as text. `None` at the end of a collection.
fn node<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> Option<Value> {
    Some(match events.next()? {
        Event::StreamStart | Event::DocumentStart(..) => node(events)?,
        Event::Scalar(text, ..) => text.into(),
        Event::Alias(_) => Value::Null,
        Event::SequenceStart(..) => std::iter::from_fn(|| node(events)).collect(),
        Event::MappingStart(..) => {
            std::iter::from_fn(|| Some((node(events)?.as_str()?.to_owned(), node(events)?))).collect()
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_source_that_the_project_uses_is_added_to_those_that_the_user_has_turned_off() {
        let (project, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let own = "\u{feff}a: {b: [c]}\r\ndisabledProviders:\r\n  - ollama\r\n  - { path: /x, providers: [groq] }\r\n";
        fs::write(home.path().join("config.yml"), own).unwrap();
        for folder in [".omp/agents", ".codex/tools"] {
            fs::create_dir_all(project.path().join(folder)).unwrap();
        }
        let (workspace, state) = (project.path(), &[home.path().to_owned()]);
        let setting =
            Setting { scratch: workspace, workspace, cwd: workspace, own_tools: true, state, project_settings: false };
        let disabled = |setting| settings_against(setting).unwrap()[DISABLED].take();
        assert_eq!(disabled(&setting), json!(["ollama", { "path": "/x", "providers": ["groq"] }, "codex"]));
        assert!(disabled(&Setting { own_tools: false, ..setting }).as_array().unwrap().contains(&json!("native")));
    }
}
