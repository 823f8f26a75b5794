//! The agents of the plugins that Claude Code has installed.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::folder::{Folder, Owner, read_text};

const MAX_JSON_BYTES: usize = 16 << 20;

/// `plugins/installed_plugins.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Registry {
    /// By `plugin@marketplace`. Version 1 of the file has one install of each, and version 2 a list.
    plugins: BTreeMap<String, OneOrMore<Install>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Install {
    install_path: PathBuf,
    /// Set if it was installed for one project only.
    project_path: Option<PathBuf>,
}

/// A plugin's `.claude-plugin/plugin.json`, which is optional.
#[derive(Default, Deserialize)]
struct Manifest {
    name: Option<String>,
    /// Files or folders, in place of `agents/`.
    agents: Option<OneOrMore<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMore<T> {
    More(Vec<T>),
    One(T),
}

impl<T> OneOrMore<T> {
    fn into_vec(self) -> Vec<T> {
        match self {
            Self::More(all) => all,
            Self::One(one) => vec![one],
        }
    }
}

pub(super) fn installed(claude_folder: &Path, cwd: &Path) -> Vec<Folder> {
    let registry: Registry = match read_json(&claude_folder.join("plugins/installed_plugins.json")) {
        Ok(registry) => registry,
        Err(fault) => return vec![Folder { unread: Some(fault), ..Folder::default() }],
    };
    let installs = registry.plugins.into_iter().filter_map(|(id, installs)| {
        let applies = |install: &Install| install.project_path.as_ref().is_none_or(|project| cwd.starts_with(project));
        let here = installs.into_vec().into_iter().filter(applies);
        Some((id, here.min_by_key(|install| Reverse(install.project_path.clone()))?))
    });
    installs
        .flat_map(|(id, it)| agents_of(id.split_once('@').map_or(&id, |(name, _)| name), &it.install_path))
        .collect()
}

fn agents_of(name: &str, root: &Path) -> Vec<Folder> {
    match read_json::<Manifest>(&root.join(".claude-plugin/plugin.json")) {
        Ok(manifest) => {
            let owner = Owner::Plugin { name: manifest.name.as_deref().unwrap_or(name), root };
            let paths = manifest.agents.map_or_else(|| vec!["agents".into()], OneOrMore::into_vec);
            paths.iter().map(|path| Folder::read(&root.join(path), owner)).collect()
        }
        Err(fault) => vec![Folder { prefix: format!("{name}:"), entries: Vec::new(), unread: Some(fault) }],
    }
}

/// A file that is not there says nothing.
fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, String> {
    match read_text(path, MAX_JSON_BYTES).and_then(|text| Ok(serde_json::from_str(&text)?)) {
        Err(_) if !path.exists() => Ok(T::default()),
        read => read.map_err(|error| format!("{} may list it, and cannot be read: {error}", path.display())),
    }
}
