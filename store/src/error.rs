use std::{
    io,
    path::{Path, PathBuf},
};

use tonic::{Code, Status};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the disk that holds {} is full. Everything saved so far is intact: free some space, then try again", .0.display())]
    Full(PathBuf),
    #[error(
        "{} is damaged ({cause}). It has been left as it is: restore it from a backup, or move it aside to start afresh",
        path.display()
    )]
    Corrupt { path: PathBuf, cause: String },
    #[error(
        "{} was written by a newer Convoke (format {found}; this one reads up to {supported}). Upgrade Convoke to open it",
        path.display()
    )]
    TooNew { path: PathBuf, found: u32, supported: u32 },
    #[error("cannot use {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: String },
    #[error("there is already a run {0}")]
    Exists(String),
    #[error("cannot reach {place}: {cause}")]
    Unreachable { place: String, cause: String },
    /// The store answered, but is not set up as it must be.
    #[error("{0}")]
    Unfit(String),
    #[error("this work now belongs to someone else")]
    LeaseLost,
}

pub(crate) fn io_error(path: &Path, error: &io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => StoreError::Full(path.to_owned()),
        _ => StoreError::Unusable { path: path.to_owned(), cause: error.to_string() },
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        let code = match error {
            StoreError::Full(_) => Code::ResourceExhausted,
            StoreError::Corrupt { .. } => Code::DataLoss,
            StoreError::Exists(_) => Code::AlreadyExists,
            StoreError::Unreachable { .. } => Code::Unavailable,
            StoreError::Unfit(_) | StoreError::TooNew { .. } => Code::FailedPrecondition,
            StoreError::LeaseLost => Code::Aborted,
            StoreError::Unusable { .. } => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}
