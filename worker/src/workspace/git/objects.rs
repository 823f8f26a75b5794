//! Reading, comparing and copying git objects, in time that follows the size of the change.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use git2::{ObjectType, OdbLookupFlags, Oid, Repository, Tree, TreeEntry};

use super::{directory, optional};
use crate::workspace::{Result, WorkspaceError, files::path_from};

pub(super) const FOLDER: u32 = 0o040_000;
const SUBMODULE: u32 = 0o160_000;
/// From this many objects on, one pack is written instead of a file for each, as git's own fetch does.
pub(super) const PACK_FROM: usize = 100;

/// What a tree or an index holds at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry {
    pub mode: u32,
    pub id: Oid,
}

pub(crate) type Entries = BTreeMap<PathBuf, Entry>;

impl Entry {
    pub(crate) fn is_submodule(self) -> bool {
        self.mode == SUBMODULE
    }

    pub(super) fn of(entry: &TreeEntry) -> Self {
        Self { mode: entry.filemode().cast_unsigned(), id: entry.id() }
    }
}

/// A path at which two trees differ.
pub(crate) struct Change {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// The files that differ between two trees. Unlike libgit2's diff, this never opens a folder that they share.
pub(crate) fn diff(repository: &Repository, old: Option<Oid>, new: Option<Oid>) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut folders = vec![(PathBuf::new(), [old, new])];
    while let Some((folder, sides)) = folders.pop() {
        let mut names = BTreeMap::<Vec<u8>, [Option<Entry>; 2]>::new();
        for (side, id) in sides.into_iter().enumerate() {
            for entry in id.map(|id| repository.find_tree(id)).transpose()?.iter().flatten() {
                names.entry(entry.name_bytes().to_owned()).or_default()[side] = Some(Entry::of(&entry));
            }
        }
        for (name, sides) in names.into_iter().filter(|(_, [old, new])| old != new) {
            let path = folder.join(path_from(&name));
            if matches!(&*name, b"" | b"." | b"..") || name.contains(&b'/') || name.eq_ignore_ascii_case(b".git") {
                return Err(WorkspaceError::ForbiddenPath(path));
            }
            let trees = sides.map(|side| side.filter(|entry| entry.mode == FOLDER).map(|entry| entry.id));
            if trees != [None, None] {
                folders.push((path.clone(), trees));
            }
            let [old, new] = sides.map(|side| side.filter(|entry| entry.mode != FOLDER));
            if old != new {
                changes.push(Change { path, old, new });
            }
        }
    }
    Ok(changes)
}

/// The entries that `tree` has at these paths, folders aside.
pub(crate) fn select(tree: &Tree, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Entries> {
    let mut entries = Entries::new();
    for path in paths {
        let entry = optional(tree.get_path(path.as_ref()))?.map(|entry| Entry::of(&entry));
        entries.extend(entry.filter(|entry| entry.mode != FOLDER).map(|entry| (path.as_ref().to_owned(), entry)));
    }
    Ok(entries)
}

/// Copies into `target` all that it lacks of these commits. libgit2 checks each object against its id as it reads it.
pub(crate) fn copy(source: &Repository, target: &Repository, commits: impl IntoIterator<Item = Oid>) -> Result<()> {
    let (from, to) = (source.odb()?, target.odb()?);
    let is_partial = is_partial_clone(target)?;
    let (mut seen, mut missing) = (HashSet::new(), Vec::new());
    // An object comes after those it names, so that a copy cut short leaves nothing that seems whole and is not.
    let mut stack: Vec<_> = commits.into_iter().map(|id| (id, false)).collect();
    while let Some((id, is_expanded)) = stack.pop() {
        if is_expanded {
            missing.push(id);
            continue;
        }
        if !seen.insert(id) || to.exists_ext(id, OdbLookupFlags::NO_REFRESH) || (is_partial && !from.exists(id)) {
            continue;
        }
        stack.push((id, true));
        match from.read_header(id)?.1 {
            ObjectType::Commit => {
                let commit = source.find_commit(id)?;
                stack.extend(commit.parent_ids().chain([commit.tree_id()]).map(|id| (id, false)));
            }
            ObjectType::Tree => {
                let tree = source.find_tree(id)?;
                let entries = tree.iter().map(|entry| Entry::of(&entry)).filter(|entry| !entry.is_submodule());
                stack.extend(entries.map(|entry| (entry.id, false)));
            }
            _ => {}
        }
    }

    if missing.len() < PACK_FROM {
        for id in missing {
            let object = from.read(id)?;
            to.write(object.kind(), object.data())?;
        }
    } else {
        let mut pack = source.packbuilder()?;
        missing.into_iter().try_for_each(|id| pack.insert_object(id, None))?;
        pack.write(&directory::objects_of(target).join("pack"), 0)?;
        to.refresh()?;
    }
    Ok(())
}

/// Whether a remote has promised the objects that the repository lacks.
pub(crate) fn is_partial_clone(repository: &Repository) -> Result<bool> {
    let config = repository.config()?;
    let mut promises = config.entries(Some(r"^(remote\..*\.promisor|extensions\.partialclone)$"))?;
    Ok(promises.next().is_some())
}
