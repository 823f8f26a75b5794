//! Making, merging and reading trees with no working files, in time that follows the size of the change.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    path::{Component, Path, PathBuf},
};

use git2::{Commit, Oid, Repository, Signature, Time, Tree};

use super::{
    EMAIL, NAME, merge,
    objects::{self, Change, Entries, Entry, FOLDER},
    optional,
};
use crate::workspace::{Result, files::path_from};

const LINK: u32 = 0o120_000;
const MAX_LINKS: usize = 16;

/// With `None` for a file that is deleted.
pub(crate) type Changes = BTreeMap<PathBuf, Option<Entry>>;

pub(crate) enum Merged {
    Tree(Oid),
    Conflict(BTreeSet<PathBuf>),
}

pub(crate) fn of(repository: &Repository, commit: Oid) -> Result<Oid> {
    Ok(repository.find_commit(commit)?.tree_id())
}

/// `tree` with these changes.
pub(crate) fn update(repository: &Repository, tree: Oid, changes: &Changes) -> Result<Oid> {
    let changes = changes.iter().map(|(path, entry)| (path.as_path(), *entry)).collect();
    update_folder(repository, Some(tree), changes)?.map_or_else(|| Ok(repository.treebuilder(None)?.write()?), Ok)
}

/// `None` if nothing is left in it. Unlike libgit2's own update, this lets a file and a folder replace each other.
fn update_folder(
    repository: &Repository,
    tree: Option<Oid>,
    changes: Vec<(&Path, Option<Entry>)>,
) -> Result<Option<Oid>> {
    let mut names = BTreeMap::<&OsStr, (Option<Option<Entry>>, Vec<_>)>::new();
    for (path, entry) in changes {
        let mut parts = path.iter();
        let (file, below) = names.entry(parts.next().unwrap_or_default()).or_default();
        match parts.as_path() {
            rest if rest.as_os_str().is_empty() => *file = Some(entry),
            rest => below.push((rest, entry)),
        }
    }
    let mut builder = repository.treebuilder(tree.map(|id| repository.find_tree(id)).transpose()?.as_ref())?;
    for (name, (file, below)) in names {
        let old = builder.get(name)?.map(|entry| Entry::of(&entry));
        let mut folder = old.filter(|old| old.mode == FOLDER).map(|old| old.id);
        if !below.is_empty() {
            folder = update_folder(repository, folder, below)?;
        }
        let untouched = old.filter(|old| old.mode != FOLDER && file.is_none());
        match file.flatten().or(folder.map(|id| Entry { mode: FOLDER, id })).or(untouched) {
            new if new == old => {}
            Some(new) => drop(builder.insert(name, new.id, new.mode.cast_signed())?),
            None => builder.remove(name)?,
        }
    }
    Ok((!builder.is_empty()).then(|| builder.write()).transpose()?)
}

/// Makes in `ours` the changes that lead from `base` to `theirs`.
pub(crate) fn merge(repository: &Repository, base: Oid, ours: Oid, theirs: Oid) -> Result<Merged> {
    if base == ours {
        return Ok(Merged::Tree(theirs));
    }
    let (changes, conflicts) = merge_changes(repository, base, ours, theirs)?;
    if !conflicts.is_empty() {
        return Ok(Merged::Conflict(conflicts));
    }
    update(repository, ours, &changes).map(Merged::Tree)
}

/// What a merge would change in `ours`, and where it conflicts.
pub(crate) fn merge_changes(
    repository: &Repository,
    base: Oid,
    ours: Oid,
    theirs: Oid,
) -> Result<(Changes, BTreeSet<PathBuf>)> {
    let ours = objects::diff(repository, Some(base), Some(ours))?;
    let theirs = objects::diff(repository, Some(base), Some(theirs))?;
    let base: Entries = ours.iter().chain(&theirs).filter_map(|it| Some((it.path.clone(), it.old?))).collect();
    let [ours, theirs] = [ours, theirs].map(|changes| {
        let mut side = base.clone();
        for Change { path, new, .. } in changes {
            match new {
                Some(new) => side.insert(path, new),
                None => side.remove(&path),
            };
        }
        side
    });
    let mut conflicts = BTreeSet::new();
    let merged = merge::merge(repository, [&base, &ours, &theirs], &mut conflicts)?;
    let changed = ours.keys().chain(merged.keys()).filter(|path| ours.get(*path) != merged.get(*path));
    Ok((changed.map(|path| (path.clone(), merged.get(path).copied())).collect(), conflicts))
}

/// A commit by Convoke. It takes its time from its first parent, so the same one is never made twice.
pub(crate) fn commit(repository: &Repository, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
    let parents = parents.iter().map(|id| repository.find_commit(*id)).collect::<Result<Vec<_>, _>>()?;
    let author = Signature::new(NAME, EMAIL, &parents.first().map_or(Time::new(0, 0), Commit::time))?;
    Ok(repository.commit(None, &author, &author, message, &repository.find_tree(tree)?, &Vec::from_iter(&parents))?)
}

/// Stands for the history of a project that has none.
pub(crate) fn empty_commit(repository: &Repository) -> Result<Oid> {
    commit(repository, repository.treebuilder(None)?.write()?, &[], "Start from nothing\n")
}

/// The file or folder at `path`. Links are followed, and nothing lies outside the tree.
pub(crate) fn resolve(repository: &Repository, tree: &Tree, path: &Path) -> Result<Option<Oid>> {
    let (mut found, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    let mut id = tree.id();
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Ok(Some(id)),
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) if found.pop() => {}
            Some(Component::Normal(name)) => found.push(name),
            Some(_) => return Ok(None),
        }
        rest = parts.as_path().to_owned();
        if found.as_os_str().is_empty() {
            id = tree.id();
            continue;
        }
        let entry = optional(tree.get_path(&found))?.map(|entry| Entry::of(&entry));
        let Some(entry) = entry.filter(|entry| !entry.is_submodule() && links < MAX_LINKS) else { return Ok(None) };
        id = entry.id;
        if entry.mode == LINK {
            rest = path_from(repository.find_blob(id)?.content()).join(rest);
            found.pop();
            links += 1;
        }
    }
}
