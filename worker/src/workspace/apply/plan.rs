use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::Working;
use crate::workspace::{Result, files, git::objects::Entries};

/// What turns the working files into the result of a merge.
pub(super) struct Plan<'a> {
    pub root: &'a Path,
    pub ours: &'a Working,
    pub deletes: BTreeSet<PathBuf>,
    pub writes: Entries,
}

impl<'a> Plan<'a> {
    pub(super) fn new(root: &'a Path, ours: &'a Working, merged: &Entries) -> Self {
        let deletes = ours.entries.keys().filter(|path| !merged.contains_key(*path)).cloned().collect();
        let writes = merged.iter().filter(|(path, entry)| ours.entries.get(*path) != Some(entry));
        Self { root, ours, deletes, writes: writes.map(|(path, entry)| (path.clone(), *entry)).collect() }
    }

    /// The paths where something that the merge did not see, ignored files included, is in the way.
    pub(super) fn obstructed(&self) -> Result<BTreeSet<PathBuf>> {
        // A file outside a sparse checkout has no working file whose removal would show the deletion.
        let mut paths: BTreeSet<_> =
            self.deletes.iter().filter(|path| !self.ours.seen.contains_key(*path)).cloned().collect();
        for path in self.writes.keys() {
            if !self.is_clear(path)? {
                paths.insert(path.clone());
            }
        }
        Ok(paths)
    }

    fn is_clear(&self, path: &Path) -> Result<bool> {
        if let Some(obstacle) = files::obstacle(self.root, path)? {
            return Ok(self.deletes.contains(obstacle));
        }
        let target = self.root.join(path);
        Ok(match files::stat(&target)? {
            None => true,
            Some(found) if found.is_dir() => files::files_below(&target)?
                .iter()
                .all(|file| file.strip_prefix(self.root).is_ok_and(|file| self.deletes.contains(file))),
            Some(_) => self.ours.seen.contains_key(path) || self.ours.respelt.contains(path),
        })
    }
}
