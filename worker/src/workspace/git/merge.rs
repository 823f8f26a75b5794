use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use git2::{Delta, DiffFindOptions, Index, IndexEntry, IndexTime, Oid, Repository, Tree};

use crate::workspace::{
    Result,
    files::{bytes_of, path_from},
    git::objects::{Entries, Entry},
};

/// Merges base, ours and theirs, following renames. Paths that conflict are added to `conflicts`.
pub(crate) fn merge(
    repository: &Repository,
    sides: [&Entries; 3],
    conflicts: &mut BTreeSet<PathBuf>,
) -> Result<Entries> {
    let [base, ours, theirs] = sides;
    if ours == base || ours == theirs {
        return Ok(theirs.clone());
    }
    let base = with_shared_renames(repository, base, ours, theirs)?;
    let [base, ours, theirs] = [&base, ours, theirs].map(|side| tree_of(repository, side));
    let index = repository.merge_trees(&base?, &ours?, &theirs?, None)?;
    for conflict in index.conflicts()? {
        let conflict = conflict?;
        let sides = [conflict.ancestor, conflict.our, conflict.their];
        conflicts.extend(sides.into_iter().flatten().map(|entry| path_from(&entry.path).to_owned()));
    }
    Ok(index
        .iter()
        .map(|entry| (path_from(&entry.path).to_owned(), Entry { mode: entry.mode, id: entry.id }))
        .collect())
}

/// `base`, with the renames that both sides made. libgit2 would take them for two new files of one name.
fn with_shared_renames(repository: &Repository, base: &Entries, ours: &Entries, theirs: &Entries) -> Result<Entries> {
    let gone = base.iter().filter(|(path, _)| !ours.contains_key(*path) && !theirs.contains_key(*path));
    let added = theirs.iter().filter(|(path, _)| ours.contains_key(*path) && !base.contains_key(*path));
    let (gone, added) = (tree_of(repository, gone)?, tree_of(repository, added)?);
    let mut diff = repository.diff_tree_to_tree(Some(&gone), Some(&added), None)?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;

    let mut base = base.clone();
    for delta in diff.deltas().filter(|delta| delta.status() == Delta::Renamed) {
        if let (Some(from), Some(to)) = (delta.old_file().path(), delta.new_file().path())
            && let Some(entry) = base.remove(from)
        {
            base.insert(to.to_owned(), entry);
        }
    }
    Ok(base)
}

fn tree_of<'a, 'b>(
    repository: &'a Repository,
    entries: impl IntoIterator<Item = (&'b PathBuf, &'b Entry)>,
) -> Result<Tree<'a>> {
    let mut index = Index::new_ext(repository.object_format())?;
    for (path, entry) in entries {
        index.add(&index_entry(path, entry.mode, entry.id))?;
    }
    Ok(repository.find_tree(index.write_tree_to(repository)?)?)
}

fn index_entry(path: &Path, mode: u32, id: Oid) -> IndexEntry {
    let (never, path) = (IndexTime::new(0, 0), bytes_of(path).to_owned());
    IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}
