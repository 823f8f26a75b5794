//! Failures as HTTP clients see them, and the reading of request bodies.

use axum::{
    Json,
    body::{Bytes, to_bytes},
    extract::{FromRequest, Request},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use convoke_proto::Failure;
use serde::{Serialize, de::DeserializeOwned};
use tonic::{Code, Status};
use utoipa::ToSchema;

pub(super) type Reply<T = Response> = Result<T, ApiError>;

/// The body of every 4xx and 5xx response, and of a stream's `fault` event.
#[derive(Serialize, ToSchema)]
pub(super) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[schema(required = false)]
    ok: bool,
    error: String,
    /// Where a script is at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
}

#[derive(Serialize, ToSchema)]
struct Location {
    file: String,
    line: u32,
    column: u32,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, ok: false, error: error.into(), location: None }
    }

    pub(super) fn invalid(error: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

/// The fault in a script that a status was made from.
pub(super) fn failure_of(status: &Status) -> Option<&Failure> {
    std::error::Error::source(status)?.downcast_ref()
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::FailedPrecondition | Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let location = failure_of(&status).and_then(|failure| failure.location.as_deref());
        let location = location.map(|it| Location { file: it.file.clone(), line: it.line, column: it.column });
        Self { location, ..Self::new(code, status.message()) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

/// Gives axum's own refusals, which are plain text or empty, the shape of ours.
pub(super) async fn as_json(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json") {
        return response;
    }
    let text = to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    let reason = if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into() };
    ApiError::new(status, reason).into_response()
}

pub(super) fn json(value: impl Serialize) -> Reply {
    Ok(Json(value).into_response())
}

/// A JSON body, whatever its declared type. An empty one is an empty object.
pub(super) struct Body<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync + Send> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Reply<Self> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|it| ApiError::new(it.status(), it.body_text()))?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if text.first().is_some_and(|&first| first != b'{') {
            return Err(ApiError::invalid("the body must be a JSON object"));
        }
        let Json(value) = Json::from_bytes(if text.is_empty() { b"{}" } else { text }).map_err(|rejection| {
            let cause = std::error::Error::source(&rejection).map_or(rejection.body_text(), ToString::to_string);
            ApiError::invalid(format!("the body is wrong: {cause}"))
        })?;
        Ok(Self(value))
    }
}
