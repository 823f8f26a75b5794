//! The plugins, which a host loads as they are: the files that all share, and the host's own folder.

use std::{collections::BTreeMap, io, path::Path};

use rust_embed::Embed;
use serde_json::json;

use super::{Launcher, skills::Installed};

#[derive(Embed)]
#[folder = "plugin"]
struct Plugin;

/// Brings the plugin in `folder` up to date or, without a launcher, removes it.
pub(super) fn install(folder: &Path, host: &str, launcher: Option<&Launcher>, force: bool) -> io::Result<Installed> {
    let mut files = BTreeMap::new();
    if let Some(Launcher { command, settings, .. }) = launcher {
        let is_wanted = |path: &str| path.split_once('/').map_or(path != "tsconfig.json", |(top, _)| top == host);
        let wanted = Plugin::iter().filter(|path| is_wanted(path));
        files.extend(wanted.filter_map(|path| Some((path.to_string(), Plugin::get(&path)?.data.into()))));
        let env: BTreeMap<_, _> = settings.iter().cloned().collect();
        files.insert("launcher.json".into(), format!("{:#}\n", json!({ "command": command, "env": env })).into());
    }
    let mut installed = Installed::default();
    installed.update(folder, &files, force).map(|()| installed)
}
