//! Merges a kept branch into the user's working files.
//!
//! The three trees of the merge hold only the paths that the branch changes, so the size of the repository is no matter.

mod plan;
mod transaction;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    path::{Path, PathBuf},
};

use convoke_proto::Worktree;
use git2::Repository;

use self::plan::Plan;
use super::{
    Result, WorkspaceError, files,
    git::{
        self, Objects, Shadow, branch,
        merge::merge,
        objects::{self, Change, Entries, Entry},
    },
};

/// A larger new file is not read to see whether it is a missing one, moved.
const MAX_MOVED_SIZE: u64 = 8 << 20;

/// What became of a branch, with sorted paths relative to the repository's root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    /// These files were written or deleted. With none, the branch had been applied already.
    Changed(Vec<String>),
    /// These paths conflict, and nothing was changed.
    Conflict(Vec<String>),
}

/// Merges three ways: the checkout's base, the working files as they are now, and the branch.
///
/// Only working files are written: either all that the merge changes, or none.
pub fn apply(worktree: &Worktree) -> Result<Applied> {
    let root = Path::new(&worktree.repository);
    let user = git::reopen(&worktree.repository)?;
    let tip = branch::tip(&user, &worktree.branch)?
        .ok_or_else(|| WorkspaceError::NoBranch { branch: worktree.branch.clone(), path: worktree.path.clone() })?;
    let start = user.find_commit(git::parse_id(&user, &worktree.base)?)?;
    let changes = objects::diff(&user, Some(start.tree_id()), Some(user.find_commit(tip)?.tree_id()))?;

    let mut conflicts = BTreeSet::new();
    let (mut base, mut theirs) = (Entries::new(), Entries::new());
    for Change { path, old, new } in changes {
        if !old.into_iter().chain(new).any(Entry::is_submodule) {
            base.extend(old.map(|entry| (path.clone(), entry)));
            theirs.extend(new.map(|entry| (path, entry)));
        } else if objects::select(&user.head()?.peel_to_tree()?, [&path])?.get(&path) != new.as_ref() {
            // No working file can say which commit a submodule is at.
            conflicts.insert(path);
        }
    }

    let mut shadow = Shadow::of_user(&user, root, start.id())?;
    shadow.share_large_files(&user)?;
    let ours = Working::read(root, &user, &shadow, &base, &theirs)?;
    // For the `merge` attributes. libgit2 has its built-in drivers only, and runs no command.
    shadow.repository.set_workdir(root, false)?;
    let merged = merge(&shadow.repository, [&base, &ours.entries, &theirs], &mut conflicts)?;
    let plan = Plan::new(root, &ours, &merged);
    if conflicts.is_empty() {
        conflicts = plan.obstructed()?;
    }
    if !conflicts.is_empty() {
        return Ok(Applied::Conflict(files::names(conflicts.iter())));
    }
    transaction::carry_out(&plan, &shadow)?;
    Ok(Applied::Changed(files::names(plan.deletes.iter().chain(plan.writes.keys()))))
}

/// The user's side of the merge.
struct Working {
    entries: Entries,
    /// How each file looked before it was read. Those that a sparse checkout leaves out are not here.
    seen: BTreeMap<PathBuf, Metadata>,
    /// Paths that the branch adds, which on this file system are other spellings of ones that it deletes.
    respelt: BTreeSet<PathBuf>,
}

impl Working {
    fn read(root: &Path, user: &Repository, shadow: &Shadow, base: &Entries, theirs: &Entries) -> Result<Self> {
        let mut working = Self { entries: Entries::new(), seen: BTreeMap::new(), respelt: BTreeSet::new() };
        if user.config()?.get_bool("core.ignorecase").unwrap_or(false) {
            let fold = |path: &PathBuf| files::name_of(path).to_lowercase();
            let deleted: BTreeSet<_> = base.keys().filter(|path| !theirs.contains_key(*path)).map(fold).collect();
            working.respelt.extend(theirs.keys().filter(|path| deleted.contains(&fold(path))).cloned());
        }
        base.keys().chain(theirs.keys()).try_for_each(|path| working.look_at(root, path))?;

        // Only when a file is missing is the whole tree searched, to see whether it was moved.
        if base.keys().any(|path| !working.seen.contains_key(path)) {
            let index = user.path().join("index");
            for file in shadow.tracked(&index, true)? {
                if file.is_skipped && base.contains_key(&file.path) && !working.seen.contains_key(&file.path) {
                    working.entries.insert(file.path, file.entry);
                }
            }
            let added = shadow
                .status(&index, &[])?
                .into_iter()
                .filter(|file| matches!(file.code, [b'A' | b'?', _] | [_, b'A']));
            let start = shadow.repository.head()?.peel_to_tree()?;
            for file in added {
                let is_small = files::stat(&root.join(&file.path))?.is_some_and(|found| found.len() <= MAX_MOVED_SIZE);
                if is_small && start.get_path(&file.path).is_err() {
                    working.look_at(root, &file.path)?;
                }
            }
        }

        let paths: Vec<_> = working.seen.keys().cloned().collect();
        let known = theirs.iter().chain(base).map(|(path, entry)| (path.clone(), *entry)).collect();
        working.entries.extend(shadow.hash(&paths, &known, Objects::Write)?);
        Ok(working)
    }

    fn look_at(&mut self, root: &Path, path: &Path) -> Result<()> {
        if !self.seen.contains_key(path)
            && !self.respelt.contains(path)
            && let Some(found) = files::stat_within(root, path)?.filter(files::is_storable)
        {
            self.seen.insert(path.to_owned(), found);
        }
        Ok(())
    }
}
