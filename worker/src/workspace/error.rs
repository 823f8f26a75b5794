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
    #[error(
        "{0} is not in a git repository, so there is no snapshot to upload. Pass --workspace none for an empty folder, \
         or --workspace shared if every worker has this folder at the same path"
    )]
    NothingToSnapshot(PathBuf),
    #[error(
        "this partial clone lacks {0} of the files of its HEAD, and a snapshot needs them all. Fetch them with \
         `git sparse-checkout disable`, or pass --workspace shared or none"
    )]
    PartialClone(usize),
    #[error(
        "there is no git repository at {0} to bring the work to; run this in a clone of the project, or `git init`"
    )]
    NoHome(PathBuf),
    #[error("the work builds on the commit {0}, which this repository lacks; fetch that first")]
    NoBase(String),
    #[error("{0:?} is not {1}")]
    Malformed(String, &'static str),
    #[error("the server does not have {0}. Its run has been deleted, or the coordinators do not share one blob folder")]
    NotStored(String),
    #[error("the upload is over {0} GiB. List large files in .gitignore, or start from a shallow clone")]
    TooLarge(u64),
    #[error("the setup command failed:\n{0}")]
    Setup(String),
    #[error("{}", .0.message())]
    Server(#[from] tonic::Status),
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
