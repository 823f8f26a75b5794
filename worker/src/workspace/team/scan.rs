//! Turns working files into a tree, as `git add -A` would, without writing to any index but a scratch one.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use git2::Oid;
use ignore::WalkBuilder;

use crate::workspace::{
    Result, files,
    git::{
        Objects, Shadow, Status, objects,
        trees::{self, Changes},
    },
};

/// The paths at which working files may differ from the HEAD of a shadow.
pub(super) struct Scan<'a> {
    root: &'a Path,
    shadow: &'a Shadow,
    present: BTreeSet<PathBuf>,
    absent: BTreeSet<PathBuf>,
    /// Untracked folders that are repositories of their own. They are left out unless they are added.
    pub repositories: Vec<PathBuf>,
}

impl<'a> Scan<'a> {
    /// The paths in `skip` stay as HEAD has them.
    pub(super) fn new(shadow: &'a Shadow, root: &'a Path, index: &Path, skip: &[&Path]) -> Result<Self> {
        let mut scan =
            Self { root, shadow, present: BTreeSet::new(), absent: BTreeSet::new(), repositories: Vec::new() };
        for Status { code, path } in shadow.status_without(index, skip)? {
            match &code {
                // Taken out of the index. If it is on disk and not ignored, another line says so.
                b"D " => drop(scan.absent.insert(path)),
                b"??" if files::stat_within(root, &path)?.is_some_and(|it| it.is_dir()) => scan.repositories.push(path),
                _ => scan.add(path)?,
            }
        }
        Ok(scan)
    }

    pub(super) fn add(&mut self, path: PathBuf) -> Result<()> {
        let is_there = files::stat_within(self.root, &path)?.is_some_and(|found| files::is_storable(&found));
        if is_there { &mut self.present } else { &mut self.absent }.insert(path);
        Ok(())
    }

    /// Takes the files of a nested repository as plain files, apart from those that it ignores.
    pub(super) fn add_folder(&mut self, folder: &Path) -> Result<()> {
        if !files::stat_within(self.root, folder)?.is_some_and(|found| found.is_dir()) {
            return Ok(());
        }
        let mut walk = WalkBuilder::new(self.root.join(folder));
        walk.hidden(false).ignore(false).filter_entry(|entry| !entry.file_name().eq_ignore_ascii_case(".git"));
        for entry in walk.build().flatten() {
            if entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()) {
                self.present.extend(entry.path().strip_prefix(self.root).map(Path::to_owned));
            }
        }
        Ok(())
    }

    /// Stores the files, and gives the tree of them all.
    pub(super) fn write_tree(self) -> Result<Oid> {
        let repository = &self.shadow.repository;
        let head = repository.head()?.peel_to_tree()?;
        let present: Vec<_> = self.present.into_iter().collect();
        let hashed = self.shadow.hash(&present, &objects::select(&head, &present)?, Objects::Write)?;
        let mut changes: Changes = self.absent.into_iter().chain(present).map(|path| (path, None)).collect();
        changes.extend(hashed.into_iter().map(|(path, entry)| (path, Some(entry))));
        trees::update(repository, head.id(), &changes)
    }
}
