use std::path::Path;

use convoke_proto::{FileDiff, TreeState, Worktree};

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
}
