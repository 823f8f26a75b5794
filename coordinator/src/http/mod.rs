//! The HTTP API and the console's files: a thin adapter over the Control service.

mod assets;
mod catalog;
mod error;
mod fleet;
mod guard;
mod omp;
mod runs;
mod sse;
mod starting;
mod streams;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, sync::Arc};

use axum::{
    Json, Router,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    middleware,
    routing::{any, get},
};
use convoke_proto::Caller;
use futures::future::BoxFuture;
use tonic::{Request, Response, Status};
use tower_http::compression::{
    CompressionLayer, CompressionLevel,
    predicate::{NotForContentType, Predicate, SizeAbove},
};
use utoipa::{
    OpenApi,
    openapi::{
        Content, Ref, ResponseBuilder,
        security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use self::error::ApiError;
use crate::Control;

pub struct WebConfig {
    /// The folder of the runs that are started over HTTP, and of the project's saved workflows.
    pub cwd: String,
    pub console: Console,
    /// The server is meant to be reached from this machine alone, so no other host's name is accepted.
    pub local_only: bool,
}

pub enum Console {
    Embedded,
    Folder(PathBuf),
    Off,
}

/// Serves `/api/`, whose requests must come with a [`Caller`] among their extensions, and the console elsewhere.
pub fn router(control: Control, config: WebConfig) -> Router {
    let api = Api { control, config: Arc::new(config) };
    // Event streams are compressed too: the encoder flushes whenever a stream pauses.
    let worthwhile = SizeAbove::new(512).and(NotForContentType::IMAGES).and(NotForContentType::const_new("font/"));
    Router::from(routes())
        .route("/api/openapi.json", get(async || Json(openapi())))
        .route("/api/{*unknown}", any(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route")))
        .layer(middleware::map_response(error::as_json))
        .fallback(get(assets::serve))
        .layer(middleware::from_fn_with_state(api.clone(), guard::guard))
        .layer(CompressionLayer::new().quality(CompressionLevel::Precise(4)).compress_when(worthwhile))
        .with_state(api)
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Convoke", description = "Start, watch and control workflow runs."),
    security(("bearer" = []), ("header" = []), ("query" = [])),
    components(schemas(ApiError))
)]
struct Document;

fn routes() -> OpenApiRouter<Api> {
    [starting::routes(), runs::routes(), streams::routes(), catalog::routes(), fleet::routes(), omp::routes()]
        .into_iter()
        .fold(OpenApiRouter::with_openapi(Document::openapi()), OpenApiRouter::merge)
}

fn openapi() -> utoipa::openapi::OpenApi {
    let mut document = routes().into_openapi();
    document.components.get_or_insert_default().add_security_schemes_from_iter([
        ("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))),
        ("header", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("x-workflow-token")))),
        ("query", SecurityScheme::ApiKey(ApiKey::Query(ApiKeyValue::new("token")))),
    ]);
    let error = Content::new(Some(Ref::from_schema_name("ApiError")));
    let failed = ResponseBuilder::new().description("The request failed.").content("application/json", error).build();
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), failed.clone().into());
        }
    }
    document
}

#[derive(Clone)]
struct Api {
    control: Control,
    config: Arc<WebConfig>,
}

/// The Control service, as one caller may use it.
struct Session {
    control: Control,
    config: Arc<WebConfig>,
    caller: Caller,
}

impl FromRequestParts<Api> for Session {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let caller = parts.extensions.get().cloned().ok_or(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized"))?;
        Ok(Self { control: api.control.clone(), config: api.config.clone(), caller })
    }
}

impl Session {
    async fn call<'a, Q, R>(
        &'a self,
        rpc: impl FnOnce(&'a Control, Request<Q>) -> BoxFuture<'a, Result<Response<R>, Status>>,
        message: Q,
    ) -> Result<R, Status> {
        let mut request = Request::new(message);
        request.extensions_mut().insert(self.caller.clone());
        rpc(&self.control, request).await.map(Response::into_inner)
    }

    fn cwd(&self) -> String {
        self.config.cwd.clone()
    }
}
