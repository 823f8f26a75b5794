//! How the process ends.

use convoke_proto::{Failure, Run, RunStatus};
use convoke_store::StoreError;
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    /// Nothing ran.
    Refused = 2,
    DoneWithFailures = 3,
    Paused = 4,
    /// The server or its store cannot be reached, or the token was refused.
    Unreachable = 5,
    Stopped = 130,
}

impl Exit {
    pub(crate) fn of(run: &Run, allow_failures: bool) -> Self {
        match run.status() {
            RunStatus::Completed if run.failures.is_empty() || allow_failures => Self::Done,
            RunStatus::Completed => Self::DoneWithFailures,
            RunStatus::Paused => Self::Paused,
            RunStatus::Aborted => Self::Stopped,
            RunStatus::Failed | RunStatus::Interrupted | RunStatus::Running | RunStatus::Unspecified => Self::Failed,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Error {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

impl Error {
    pub(crate) fn refused(message: impl ToString) -> Self {
        Self { exit: Exit::Refused, message: message.to_string() }
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::InvalidArgument
            | Code::NotFound
            | Code::FailedPrecondition
            | Code::AlreadyExists
            | Code::OutOfRange => Self::refused(status.message()),
            Code::Unavailable | Code::Unauthenticated | Code::PermissionDenied => {
                Self { exit: Exit::Unreachable, message: status.message().into() }
            }
            _ => Self::failed(status.message()),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Status::from(error).into()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::refused(failure)
    }
}
