use axum::{body::Body, http::Request};

use super::{guard::refusal, openapi};

#[test]
fn the_committed_openapi_document_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../web/openapi.json");
    let current = openapi().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == current;
    assert!(is_current, "web/openapi.json is out of date. Run this test again with UPDATE_OPENAPI=1");
}

fn is_let_in(local_only: bool, headers: &[(&str, &str)]) -> bool {
    let request = headers.iter().fold(Request::get("/"), |request, (name, value)| request.header(*name, *value));
    refusal(&request.body(Body::empty()).unwrap(), local_only).is_none()
}

#[test]
fn a_local_server_answers_only_to_names_that_cannot_be_rebound() {
    for host in ["localhost:7", "LOCALHOST", "127.0.0.1:7", "[::1]:7", "convoke.localhost:7"] {
        assert!(is_let_in(true, &[("host", host)]), "{host}");
    }
    for host in ["other.test:7", "localhost.other.test", "127.0.0.1.other.test"] {
        assert!(!is_let_in(true, &[("host", host)]), "{host}");
        assert!(is_let_in(false, &[("host", host)]), "{host}");
    }
}

#[test]
fn only_its_own_pages_may_call_a_server() {
    let from = |origin| is_let_in(false, &[("host", "localhost:7"), ("origin", origin)]);
    assert!(from("http://localhost:7"));
    assert!(!from("http://localhost:8") && !from("https://other.test") && !from("null"));
    assert!(is_let_in(
        false,
        &[("host", "inner:7"), ("origin", "https://outer.test"), ("sec-fetch-site", "same-origin")]
    ));
}
