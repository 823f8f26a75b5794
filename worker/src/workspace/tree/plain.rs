//! A tree with no commit to compare with: a fingerprint of each file, within limits that suit even a home folder.

use std::{
    collections::BTreeSet,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use convoke_proto::TreeState;
use ignore::WalkBuilder;

use super::{Fingerprints, UNREAD, inside, unread};
use crate::workspace::{Result, WorkspaceError, files};

/// With more files and folders than this, only as many levels of folders are recorded as fit.
const MAX_ENTRIES: usize = 20_000;
/// Once this much has been read, smallest files first, the rest are known by their size and time.
const MAX_BYTES: u64 = 256 << 20;

pub(super) fn capture(root: &Path, skip: &[PathBuf]) -> Result<TreeState> {
    let mut depth = 0;
    let mut listing = list(root, skip, 0, MAX_ENTRIES);
    if listing.is_none() {
        while let Some(deeper) = list(root, skip, depth + 1, MAX_ENTRIES) {
            (depth, listing) = (depth + 1, Some(deeper));
            if depth as usize > MAX_ENTRIES {
                break;
            }
        }
    }
    let mut listing = listing.ok_or_else(|| WorkspaceError::TooManyFiles(root.to_owned()))?;
    listing.sort_by_key(|(_, file)| file.len());

    let (mut fingerprints, mut bytes) = (Fingerprints::new(), 0);
    for (path, file) in listing {
        bytes += file.len();
        fingerprints.insert(files::name_of(&path), fingerprint(&root.join(path), &file, bytes <= MAX_BYTES));
    }
    Ok(TreeState { root: files::utf8(root)?, base: String::new(), files: fingerprints, depth })
}

pub(super) fn changed_since(state: &TreeState, skip: &[PathBuf]) -> Result<BTreeSet<String>> {
    let root = Path::new(&state.root);
    let listing =
        list(root, skip, state.depth, 10 * MAX_ENTRIES).ok_or_else(|| WorkspaceError::TooManyFiles(root.to_owned()))?;
    let mut changed: BTreeSet<_> = state.files.keys().cloned().collect();
    for (path, file) in listing {
        let name = files::name_of(&path);
        let is_same = |old: &String| *old == fingerprint(&root.join(&path), &file, !old.starts_with(UNREAD));
        if state.files.get(&name).is_some_and(is_same) {
            changed.remove(&name);
        } else {
            changed.insert(name);
        }
    }
    Ok(changed)
}

/// The files down to `depth`, or at any depth for 0, unless there are over `limit` entries. What is unreadable is left out.
fn list(root: &Path, skip: &[PathBuf], depth: u32, limit: usize) -> Option<Vec<(PathBuf, Metadata)>> {
    let skip: Vec<_> = inside(root, skip).into_iter().map(|path| root.join(path)).collect();
    let walk = WalkBuilder::new(root)
        .hidden(false)
        .parents(false)
        .require_git(false)
        .current_dir(root)
        .max_depth((depth > 0).then_some(depth as usize))
        .filter_entry(move |entry| entry.file_name() != ".git" && !skip.iter().any(|path| path == entry.path()))
        .build();
    let entries: Vec<_> = walk.flatten().take(limit + 1).collect();
    let file = |entry: &ignore::DirEntry| {
        Some((entry.path().strip_prefix(root).ok()?.to_owned(), entry.metadata().ok().filter(files::is_storable)?))
    };
    (entries.len() <= limit).then(|| entries.iter().filter_map(file).collect())
}

fn fingerprint(path: &Path, file: &Metadata, may_read: bool) -> String {
    let read = || -> io::Result<String> {
        let mut hasher = blake3::Hasher::new();
        if file.is_symlink() {
            hasher.update(b"l").update(files::bytes_of(&fs::read_link(path)?));
        } else {
            hasher.update(if file.mode() & 0o100 == 0 { b"f" } else { b"x" }).update_reader(File::open(path)?)?;
        }
        Ok(hasher.finalize().to_hex()[..32].to_owned())
    };
    may_read.then(read).and_then(Result::ok).unwrap_or_else(|| unread(file))
}
