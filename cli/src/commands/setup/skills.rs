//! The skills that teach a host's model to write workflows.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Component, Path, PathBuf},
};

use convoke_coordinator::Draft;
use rust_embed::Embed;

/// In each skill's folder: the hash of each file as it was installed, by which an edit is told from an older version.
const RECEIPT: &str = ".convoke.json";

#[derive(Embed)]
#[folder = "skills"]
struct Skills;

#[derive(Default)]
pub(super) struct Installed {
    pub(super) changed: bool,
    /// The skills and files that are someone else's work.
    pub(super) left: Vec<PathBuf>,
}

/// Brings the skills up to date or, if they are not `wanted`, removes them.
pub(super) fn install(root: &Path, wanted: bool, force: bool) -> io::Result<Installed> {
    let mut skills = BTreeMap::<String, BTreeMap<String, Vec<u8>>>::new();
    for path in Skills::iter() {
        if let Some(((skill, file), content)) = path.split_once('/').zip(Skills::get(&path)) {
            skills.entry(skill.into()).or_default().extend(wanted.then(|| (file.into(), content.data.into())));
        }
    }
    let mut installed = Installed::default();
    for (skill, files) in skills {
        installed.update(&root.join(skill), &files, force)?;
    }
    Ok(installed)
}

impl Installed {
    pub(super) fn update(&mut self, folder: &Path, files: &BTreeMap<String, Vec<u8>>, force: bool) -> io::Result<()> {
        let receipt = fs::read(folder.join(RECEIPT)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let on_disk = |name: &str| fs::read(folder.join(name)).ok();
        if receipt.is_none() && !force && on_disk("SKILL.md").is_some_and(|it| files.get("SKILL.md") != Some(&it)) {
            self.left.push(folder.into());
            return Ok(());
        }
        let before: BTreeMap<String, String> = receipt.unwrap_or_default();
        let mut after = BTreeMap::new();
        let is_inside = |name: &&String| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        for name in files.keys().chain(before.keys()).filter(is_inside).collect::<BTreeSet<_>>() {
            let (path, old, new) = (folder.join(name), on_disk(name), files.get(name));
            after.extend(new.map(|new| (name.clone(), hash(new))));
            if old.as_ref() == new {
                continue;
            }
            if !force && old.is_some_and(|old| before.get(name) != Some(&hash(&old))) {
                self.left.push(path);
                continue;
            }
            new.map_or_else(|| fs::remove_file(&path), |new| Draft::replace(&path, new))?;
            // Only a folder that is empty goes.
            path.ancestors().skip(1).take_while(|parent| *parent != folder).try_for_each(fs::remove_dir).ok();
            self.changed = true;
        }
        if after == before {
            return Ok(());
        }
        if after.is_empty() {
            return fs::remove_file(folder.join(RECEIPT)).map(|()| drop(fs::remove_dir(folder)));
        }
        Draft::replace(&folder.join(RECEIPT), &serde_json::to_vec_pretty(&after)?)
    }
}

fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}
