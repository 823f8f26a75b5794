//! A tree in a git repository: HEAD's tree, and the files that differ from it.

use std::{
    collections::BTreeSet,
    fs::File,
    path::{Path, PathBuf},
};

use convoke_proto::TreeState;
use git2::{Oid, Repository};

use super::{Fingerprints, capture_root, inside, unread};
use crate::workspace::{
    Result, WorkspaceError, files,
    git::{
        self, Objects, Shadow,
        objects::{self, Entry},
    },
    root::has_git,
};

/// A larger file that no commit holds, such as a data set, is known by its size and time instead of its content.
const MAX_UNTRACKED_SIZE: u64 = 32 << 20;

pub(super) fn capture(user: &Repository, root: &Path, head: Oid, skip: &[PathBuf]) -> Result<TreeState> {
    let base = user.find_commit(head)?.tree()?;
    let shadow = Shadow::of_user(user, root, head)?;
    let paths = suspects(&shadow, root, &user.path().join("index"), &inside(root, skip))?;
    let committed = objects::select(&base, &paths)?;

    let (mut fingerprints, mut present) = (Fingerprints::new(), Vec::new());
    for path in paths {
        let (file, old) = (root.join(&path), committed.get(&path));
        let fingerprint = match files::stat_within(root, &path)? {
            Some(found) if found.is_dir() && has_git(&file) => digest(&file, skip)?,
            Some(found)
                if found.is_file()
                    && ((old.is_none() && found.len() > MAX_UNTRACKED_SIZE) || File::open(&file).is_err()) =>
            {
                unread(&found)
            }
            Some(found) if files::is_storable(&found) => {
                present.push(path);
                continue;
            }
            _ if old.is_some_and(|old| !old.is_submodule()) => String::new(),
            _ => continue,
        };
        fingerprints.insert(files::name_of(&path), fingerprint);
    }
    for (path, entry) in shadow.hash(&present, &committed, Objects::Skip)? {
        if committed.get(&path) != Some(&entry) {
            fingerprints.insert(files::name_of(&path), fingerprint(Some(entry)));
        }
    }
    Ok(TreeState { root: files::utf8(root)?, base: base.id().to_string(), files: fingerprints, depth: 0 })
}

/// The paths that may differ from HEAD: those that `git status` lists, and those that it does not look at.
fn suspects(shadow: &Shadow, root: &Path, index: &Path, skip: &[&Path]) -> Result<BTreeSet<PathBuf>> {
    let status = shadow.status_without(index, skip)?;
    let mut paths: BTreeSet<_> = status.into_iter().map(|file| file.path).collect();
    for file in shadow.tracked(index, true)? {
        if file.is_assumed && !file.is_skipped || files::stat(&root.join(&file.path))?.is_some() {
            paths.insert(file.path);
        }
    }
    paths.retain(|path| !skip.iter().any(|skipped| path.starts_with(skipped)));
    Ok(paths)
}

pub(super) fn changed_since(state: &TreeState, skip: &[PathBuf]) -> Result<BTreeSet<String>> {
    let root = Path::new(&state.root);
    let user = git::reopen(&state.root)?;
    let head = git::head(&user)?.ok_or_else(|| WorkspaceError::RepositoryGone(root.to_owned()))?;
    let current = capture(&user, root, head, skip)?;

    // Where the two commits agree, a path that only one state lists has changed. Where they differ, fill in the other.
    let (mut then, mut now) = (state.files.clone(), current.files);
    let (old, new) = (git::parse_id(&user, &state.base)?, git::parse_id(&user, &current.base)?);
    let skip = inside(root, skip);
    for change in objects::diff(&user, Some(old), Some(new))? {
        if !skip.iter().any(|skipped| change.path.starts_with(skipped)) {
            let name = files::name_of(&change.path);
            then.entry(name.clone()).or_insert_with(|| fingerprint(change.old));
            now.entry(name).or_insert_with(|| fingerprint(change.new));
        }
    }
    Ok(then.keys().chain(now.keys()).filter(|name| then.get(*name) != now.get(*name)).cloned().collect())
}

/// Empty for no file, and for a submodule, which is known by what its folder holds.
fn fingerprint(entry: Option<Entry>) -> String {
    entry
        .filter(|entry| !entry.is_submodule())
        .map(|entry| format!("{:o} {}", entry.mode, entry.id))
        .unwrap_or_default()
}

/// One fingerprint for all the files of a nested repository, whichever of them are committed.
fn digest(root: &Path, skip: &[PathBuf]) -> Result<String> {
    let mut state = capture_root(root, skip)?;
    if !state.base.is_empty() {
        let repository = git::reopen(&state.root)?;
        for file in objects::diff(&repository, None, Some(git::parse_id(&repository, &state.base)?))? {
            state.files.entry(files::name_of(&file.path)).or_insert_with(|| fingerprint(file.new));
        }
    }
    let mut hasher = blake3::Hasher::new();
    for (name, fingerprint) in state.files.iter().filter(|(_, fingerprint)| !fingerprint.is_empty()) {
        hasher.update(format!("{name}\0{fingerprint}\0").as_bytes());
    }
    Ok(format!("repository {:.32}", hasher.finalize().to_hex()))
}
