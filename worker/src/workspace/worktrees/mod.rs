//! Private checkouts for isolated agents, and the work that is kept from them.

pub(super) mod history;
mod import;
mod prepare;
mod settle;
mod slot;

use std::path::{Path, PathBuf};

use convoke_proto::Worktree;

pub use self::settle::not_on_the_branch;
use self::slot::Slot;
pub(super) use self::{
    prepare::enter,
    slot::{check_run_id, copy_index},
};
use super::{
    Result, WorkspaceError, files,
    git::{self, branch},
};

/// The checkouts under one folder.
#[derive(Clone, Debug)]
pub struct Worktrees {
    folder: PathBuf,
}

/// A checkout that is ready for its agent.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    /// Its `path` is all that the agent may write to.
    pub worktree: Worktree,
    /// Where the agent starts: the folder of the checkout that matches the run's.
    pub cwd: PathBuf,
}

impl Worktrees {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Whether kept work is still there, as a checkout or as a branch.
    pub fn exists(&self, worktree: &Worktree) -> bool {
        Path::new(&worktree.path).is_dir() || has_branch(worktree).unwrap_or(false)
    }

    /// Removes the checkout and the branch, whichever are left.
    pub fn discard(&self, worktree: &Worktree) -> Result<()> {
        let slot = Slot::holding(&self.folder, worktree);
        if slot.is_none() && files::stat(Path::new(&worktree.path))?.is_some() {
            return Err(WorkspaceError::NotOurs(worktree.path.clone().into()));
        }
        if let Some(user) = git::open(Path::new(&worktree.repository))? {
            branch::delete(&user, &worktree.branch)?;
        }
        slot.map_or(Ok(()), |slot| slot.remove())
    }
}

fn has_branch(worktree: &Worktree) -> Result<bool> {
    let Some(user) = git::open(Path::new(&worktree.repository))? else { return Ok(false) };
    Ok(branch::tip(&user, &worktree.branch)?.is_some())
}
