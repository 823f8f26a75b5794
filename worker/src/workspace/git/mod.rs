//! The parts of git that checkouts, merges and tree checks share.

pub(super) mod branch;
pub(super) mod directory;
pub(super) mod merge;
pub(super) mod objects;
pub(super) mod packs;
mod shadow;
pub(super) mod trees;

use std::path::Path;

use git2::{ErrorCode, Oid, Repository, RepositoryOpenFlags};
pub(super) use shadow::{Objects, Shadow, Status, Tracked};

use super::{Result, WorkspaceError};

/// Who commits when the user has told git no name.
pub(super) const NAME: &str = "Convoke";
pub(super) const EMAIL: &str = "convoke@localhost";

/// Opens the repository whose working files are at `root`, never one above it.
pub(super) fn open(root: &Path) -> Result<Option<Repository>> {
    match optional(Repository::open_ext(root, RepositoryOpenFlags::NO_SEARCH, [""; 0]))? {
        Some(repository) if repository.is_bare() => Err(WorkspaceError::Bare(root.to_owned())),
        found => Ok(found),
    }
}

/// Opens a repository that was there when its path was recorded.
pub(super) fn reopen(root: &str) -> Result<Repository> {
    open(Path::new(root))?.ok_or_else(|| WorkspaceError::RepositoryGone(root.into()))
}

/// The commit that is checked out, unless there is none yet.
pub(super) fn head(repository: &Repository) -> Result<Option<Oid>> {
    Ok(optional(repository.head())?.and_then(|head| head.target()))
}

pub(super) fn parse_id(repository: &Repository, id: &str) -> Result<Oid> {
    Ok(Oid::from_str_ext(id, repository.object_format())?)
}

/// Turns "there is no such thing" into `None`.
pub(super) fn optional<T>(found: Result<T, git2::Error>) -> Result<Option<T>> {
    match found {
        Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::UnbornBranch) => Ok(None),
        found => Ok(Some(found?)),
    }
}
