//! What keeps other web pages away from the API and the console.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Api, error::ApiError};

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    // The console's first address holds a token.
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) async fn guard(State(api): State<Api>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&request, api.config.local_only) {
        Some(reason) => ApiError::new(StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(super) fn refusal(request: &Request, local_only: bool) -> Option<String> {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // HTTP/2 has no Host header.
    let host = header(header::HOST.as_str()).or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
    // A browser always names a host.
    if local_only && !host.is_empty() && !cannot_be_rebound(host) {
        return Some(format!(
            "this server does not answer to the name {host:?}. Use localhost, or tell `convoke serve` that it is behind a proxy"
        ));
    }
    let origin = header(header::ORIGIN.as_str())?;
    // A proxy may rewrite Host, but the browser knows whether the page is ours.
    let is_ours = header("sec-fetch-site") == Some("same-origin")
        || origin.split_once("://").is_some_and(|(_, from)| from.eq_ignore_ascii_case(host));
    (!is_ours).then(|| format!("pages from {origin} may not call this server"))
}

/// Whether no one else's DNS can make this name lead here.
fn cannot_be_rebound(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        name.parse::<IpAddr>().is_ok() || name == "localhost" || name.ends_with(".localhost")
    })
}
