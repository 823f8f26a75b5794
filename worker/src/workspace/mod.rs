//! Git workspaces: private checkouts, merging their work back, and telling whether a tree has changed.
//!
//! libgit2 handles objects, refs and merges. Working files are left to the git command, which knows filters, sparse
//! checkouts and every form of index, and which only ever runs in a git directory that we wrote ourselves.

mod apply;
mod diff;
mod error;
mod files;
mod git;
mod root;
pub mod team;
pub mod tree;
mod worktrees;

pub use apply::{Applied, apply};
pub use diff::diff;
pub use error::WorkspaceError;
pub use root::root_of;
pub use worktrees::{Checkout, Worktrees, not_on_the_branch};

type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

#[cfg(test)]
mod tests;
