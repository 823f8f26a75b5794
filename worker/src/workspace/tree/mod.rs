//! Records a working tree, to tell later which files have changed in content.

mod plain;
mod tracked;

use std::{
    collections::BTreeMap,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use convoke_proto::TreeState;

use super::{Result, WorkspaceError, error::IoContext, files, git, root_of};

type Fingerprints = BTreeMap<String, String>;

/// Starts the fingerprint of a file that was too large to read.
const UNREAD: &str = "unread ";

/// Records the tree around `cwd`, apart from ignored files and the folders in `skip`. Nothing is written to it.
pub fn capture(cwd: &Path, skip: &[PathBuf]) -> Result<TreeState> {
    capture_root(&root_of(&cwd.canonicalize().cannot("read", cwd)?), &resolve(skip))
}

/// The files whose content is no longer what `state` recorded, sorted and relative to its root.
///
/// A submodule or a nested repository is named as a whole.
pub fn changed_since(state: &TreeState, skip: &[PathBuf]) -> Result<Vec<String>> {
    let skip = resolve(skip);
    let changed =
        if state.base.is_empty() { plain::changed_since(state, &skip) } else { tracked::changed_since(state, &skip) };
    Ok(changed?.into_iter().collect())
}

fn capture_root(root: &Path, skip: &[PathBuf]) -> Result<TreeState> {
    // A repository that git cannot use is still a folder of files.
    if let Ok(Some(user)) = git::open(root)
        && let Ok(Some(head)) = git::head(&user)
    {
        match tracked::capture(&user, root, head, skip) {
            Err(WorkspaceError::NoGit) => {}
            captured => return captured,
        }
    }
    plain::capture(root, skip)
}

pub(super) fn resolve(skip: &[PathBuf]) -> Vec<PathBuf> {
    skip.iter().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone())).collect()
}

/// Those of `skip` that lie inside `root`, relative to it.
pub(super) fn inside<'a>(root: &Path, skip: &'a [PathBuf]) -> Vec<&'a Path> {
    skip.iter()
        .filter_map(|path| path.strip_prefix(root).ok())
        .filter(|path| !files::bytes_of(path).is_empty())
        .collect()
}

fn unread(file: &Metadata) -> String {
    format!("{UNREAD}{} {}.{}", file.len(), file.mtime(), file.mtime_nsec())
}
