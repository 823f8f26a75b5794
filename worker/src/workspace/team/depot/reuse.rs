//! What a resume needs to know of an earlier run's files, and bringing its calls' edits back.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    path::PathBuf,
};

use convoke_proto::{Merge, Snapshot};

use super::{Depot, pins_of};
use crate::workspace::{
    Result, files,
    git::{
        objects::{self, Change},
        packs::Durable,
        trees::{self, Changes, Merged},
    },
    team::id,
};

/// How a user's files now compare with those of an earlier run.
#[derive(Default)]
pub struct Drift {
    /// Neither as the run found them nor as it left them.
    pub changed: Vec<String>,
    /// The run changed these, and the user's have its changes already.
    pub applied: Vec<String>,
}

impl Depot {
    /// Compares `now` with a run that went from the snapshot `then` to `head`.
    pub fn drift(&self, then: &Snapshot, head: &str, now: &Snapshot) -> Result<Drift> {
        if then.commit == now.commit {
            return Ok(Drift::default());
        }
        let repository = self.store(&then.store)?.open_durably()?;
        let tree = |commit: &str| trees::of(&repository, id(commit)?);
        let (base, head, now) = (tree(&then.commit)?, tree(head)?, tree(&now.commit)?);
        let differing = |old, new| -> Result<BTreeSet<PathBuf>> {
            Ok(objects::diff(&repository, Some(old), Some(new))?.into_iter().map(|change| change.path).collect())
        };
        let changed = files::names(differing(base, now)?.intersection(&differing(head, now)?));
        let (lacking, conflicts) = trees::merge_changes(&repository, base, now, head)?;
        let edited = differing(base, head)?;
        let applied = edited.iter().filter(|path| !lacking.contains_key(*path) && !conflicts.contains(*path));
        Ok(Drift { changed, applied: files::names(applied) })
    }

    /// The head of a resumed run once it has the edits of `merge` too, apart from those to the `applied` paths.
    /// `None` if they conflict with it.
    pub fn bring_back(
        &self,
        run_id: &str,
        store: &str,
        head: &str,
        merge: &Merge,
        applied: &HashSet<String>,
    ) -> Result<Option<String>> {
        let store = self.store(store)?;
        let _in_use = store.lock(File::lock_shared)?;
        let repository = store.open_durably()?;
        let (parent, original) = (id(head)?, repository.find_commit(id(&merge.to)?)?);
        let (base, ours) = (trees::of(&repository, id(&merge.from)?)?, trees::of(&repository, parent)?);
        let changes = objects::diff(&repository, Some(base), Some(original.tree_id()))?.into_iter();
        let changes = changes.filter(|change| !applied.contains(&files::name_of(&change.path)));
        let changes: Changes = changes.map(|Change { path, new, .. }| (path, new)).collect();
        let commit = match trees::merge(&repository, base, ours, trees::update(&repository, base, &changes)?)? {
            Merged::Conflict(_) => return Ok(None),
            Merged::Tree(tree) if tree == ours => return Ok(Some(head.to_owned())),
            Merged::Tree(tree) => {
                trees::commit(&repository, tree, &[parent], &String::from_utf8_lossy(original.message_bytes()))?
            }
        };
        // A resume that is only being planned has no run.
        let pins = pins_of(run_id)?;
        if store.folder.join(&pins).is_dir() {
            store.mark(&pins, &[commit], Durable::Yes)?;
        }
        Ok(Some(commit.to_string()))
    }
}
