use convoke_proto::Failure;
use convoke_store::StoreError;
use tonic::Status;

pub(super) type Result<T> = std::result::Result<T, Error>;

/// A status with conversions from our own errors. Each message names the cause and the way out.
#[derive(Debug)]
pub(super) struct Error(Status);

impl Error {
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self(Status::invalid_argument(message))
    }

    pub(super) fn not_found(message: impl Into<String>) -> Self {
        Self(Status::not_found(message))
    }

    /// The request is well formed, but the run is in no state for it.
    pub(super) fn refused(message: impl Into<String>) -> Self {
        Self(Status::failed_precondition(message))
    }

    pub(super) fn internal(cause: impl ToString) -> Self {
        Self(Status::internal(cause.to_string()))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let mut status = Status::invalid_argument(failure.to_string());
        // An adapter in this process can then give the line and column as data.
        status.set_source(std::sync::Arc::new(failure));
        Self(status)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        super::bounds::shortened(error.0)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.message())
    }
}
