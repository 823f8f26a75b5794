use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a workspace operation failed.
#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("{0} is not in a git repository; run `git init` and commit, or leave out `isolation`")]
    NoRepository(PathBuf),
    #[error("the git repository at {0} has no commit to check out; commit first, or leave out `isolation`")]
    NoCommit(PathBuf),
    #[error("{0} is a bare git repository; run from a clone of it that has working files")]
    Bare(PathBuf),
    #[error("the git repository at {0} is gone; put it back there and try again")]
    RepositoryGone(PathBuf),
    #[error("the git command was not found; install git and put it on PATH")]
    NoGit,
    #[error("`git {command}` failed: {message}")]
    Command { command: String, message: String },
    #[error("git: {}", .0.message())]
    Library(#[from] git2::Error),
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("the path {0} is not UTF-8, so it cannot be recorded; rename the folder")]
    NotUtf8(PathBuf),
    #[error("{0:?} is not a run id, which has only letters, digits, `-` and `_`")]
    RunId(String),
    #[error("{0} is not one of Convoke's checkouts and was left alone; delete it yourself if it is not needed")]
    NotOurs(PathBuf),
    #[error("the branch {0} is checked out; switch to another branch first")]
    CheckedOut(String),
    #[error("the branch {branch} does not exist; the agent's files, unless deleted too, are in {path}")]
    NoBranch { branch: String, path: String },
    #[error("every name like {0} is taken; delete or rename those git branches")]
    NoBranchName(String),
    #[error("a commit holds the path {0:?}, which git forbids; copy the other files by hand")]
    ForbiddenPath(PathBuf),
    #[error("the checkout's .git {0}")]
    Untrusted(&'static str),
    #[error("{0} changed while it was being merged, so nothing was applied; try again")]
    ChangedMeanwhile(PathBuf),
    #[error("{cause}; some files could not be put back, and their earlier contents are in {saved}")]
    HalfApplied { cause: Box<WorkspaceError>, saved: PathBuf },
    #[error("{0} holds too many files to compare; run from a smaller folder, or list some in an .ignore file")]
    TooManyFiles(PathBuf),
}

/// Adds to an IO error what was being done, and to which file.
pub(super) trait IoContext<T> {
    fn cannot(self, action: &'static str, path: &Path) -> super::Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> super::Result<T> {
        self.map_err(|cause| WorkspaceError::Io { action, path: path.to_owned(), cause })
    }
}
