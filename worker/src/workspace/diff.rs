//! What a kept branch changes, for people to read.

use convoke_proto::{FileChange, FileDiff, Worktree};
use git2::{Oid, Patch, Repository};

use super::{
    Result, WorkspaceError,
    git::{
        self, branch,
        objects::{self, Change, Entry},
    },
};

/// A larger file is not compared.
const MAX_FILE_BYTES: usize = 2 << 20;
/// Once the patches add up to this, the other files are only listed.
const MAX_PATCH_BYTES: usize = 8 << 20;

/// The files that differ between the work's base and its branch, sorted by path.
pub fn diff(worktree: &Worktree) -> Result<Vec<FileDiff>> {
    let repository = git::reopen(&worktree.repository)?;
    let tip = branch::tip(&repository, &worktree.branch)?
        .ok_or_else(|| WorkspaceError::NoBranch { branch: worktree.branch.clone(), path: worktree.path.clone() })?;
    diff_commits(&repository, git::parse_id(&repository, &worktree.base)?, tip)
}

pub(super) fn diff_commits(repository: &Repository, base: Oid, tip: Oid) -> Result<Vec<FileDiff>> {
    let tree = |commit| repository.find_commit(commit).map(|commit| Some(commit.tree_id()));
    let mut changes = objects::diff(repository, tree(base)?, tree(tip)?)?;
    changes.sort_by(|a, b| a.path.cmp(&b.path));

    let mut sent = 0;
    let compare = |change: &Change| {
        let file = compare(repository, change, sent < MAX_PATCH_BYTES)?;
        sent += file.patch.len();
        Ok(file)
    };
    changes.iter().map(compare).collect()
}

fn compare(repository: &Repository, Change { path, old, new }: &Change, has_room: bool) -> Result<FileDiff> {
    let change = match (old, new) {
        (None, _) => FileChange::Added,
        (_, None) => FileChange::Deleted,
        _ => FileChange::Modified,
    };
    let listed = FileDiff { path: path.to_string_lossy().into(), change: change.into(), ..FileDiff::default() };
    let sides = if has_room { content(repository, *old)?.zip(content(repository, *new)?) } else { None };
    let Some((old, new)) = sides else { return Ok(FileDiff { omitted: true, ..listed }) };

    let mut patch = Patch::from_buffers(&old, None, &new, None, None)?;
    let (_, added, removed) = patch.line_stats()?;
    let text = patch.to_buf()?;
    let text = String::from_utf8_lossy(&text);
    Ok(FileDiff {
        added: added as u32,
        removed: removed as u32,
        binary: patch.delta().flags().is_binary(),
        patch: text.find("\n@@").map(|header_end| text[header_end + 1..].to_owned()).unwrap_or_default(),
        ..listed
    })
}

/// `None` if it is too large.
fn content(repository: &Repository, entry: Option<Entry>) -> Result<Option<Vec<u8>>> {
    Ok(match entry {
        None => Some(Vec::new()),
        Some(entry) if entry.is_submodule() => Some(format!("Subproject commit {}\n", entry.id).into()),
        Some(entry) if repository.odb()?.read_header(entry.id)?.0 > MAX_FILE_BYTES => None,
        Some(entry) => Some(repository.find_blob(entry.id)?.content().to_vec()),
    })
}
