use std::{collections::HashSet, path::Path};

use convoke_proto::{FileDiff, Merge, Snapshot, TreeState, Worktree};

/// The files that agents work on. They belong to the workers' side, so the coordinator is handed this.
///
/// Every method blocks. An error is text for the user.
pub trait Workspaces: Send + Sync + 'static {
    fn capture_tree(&self, cwd: &Path) -> Result<TreeState, String>;

    /// The paths that differ now, relative to the tree's root.
    fn changed_since(&self, tree: &TreeState) -> Result<Vec<String>, String>;

    /// Examines a worktree whose call never ended. `None` if it was untouched and has been removed.
    fn settle(&self, worktree: &Worktree) -> Option<Worktree>;

    /// Whether anything is left of the work, as a checkout or as a branch.
    fn exists(&self, worktree: &Worktree) -> bool;

    fn has_checkout(&self, worktree: &Worktree) -> bool;

    /// What the work's branch changes.
    fn diff(&self, worktree: &Worktree) -> Result<Vec<FileDiff>, String>;

    fn discard(&self, worktree: &Worktree) -> Result<(), String>;

    /// Removes a finished run's scratch files.
    fn release(&self, run_id: &str);

    fn empty_snapshot(&self) -> Result<Snapshot, String>;

    /// Takes on a new run, and keeps its snapshot and the commits of the run that it resumes.
    fn admit(&self, run_id: &str, snapshot: Option<&Snapshot>, resumed_from: Option<&str>) -> Result<(), String>;

    /// Lets go of a deleted run's commits.
    fn forget(&self, run_id: &str, snapshot: &Snapshot);

    /// A file of a snapshot, or its first `limit` bytes.
    fn read_file(&self, snapshot: &Snapshot, path: &Path, limit: usize) -> Result<Option<Vec<u8>>, String>;

    /// Compares `now` with a run that went from the snapshot `then` to `head`.
    fn drift(&self, then: &Snapshot, head: &str, now: &Snapshot) -> Result<Drift, String>;

    /// A resumed run's head once it has the edits of `merge` too, but for the `applied` paths. `None` if they conflict.
    fn bring_back(
        &self,
        run_id: &str,
        store: &str,
        head: &str,
        merge: &Merge,
        applied: &HashSet<String>,
    ) -> Result<Option<String>, String>;
}

/// How a user's files now compare with those of an earlier run.
pub struct Drift {
    /// Neither as the run found them nor as it left them.
    pub changed: Vec<String>,
    /// The run changed these, and the user's have its changes already.
    pub applied: HashSet<String>,
}
