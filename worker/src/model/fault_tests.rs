use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::{Fault, FaultKind::*};

fn fault(status: u16, headers: &[(&'static str, &str)], error: &Value) -> Fault {
    let headers: HeaderMap =
        headers.iter().map(|(name, it)| (HeaderName::from_static(name), it.parse().unwrap())).collect();
    Fault::of_response(status, &headers, &json!({ "error": error }).to_string())
}

fn gemini_quota(id: &str) -> Value {
    json!({
        "code": 429, "status": "RESOURCE_EXHAUSTED",
        "message": "You exceeded your current quota, please check your plan and billing details.",
        "details": [{ "violations": [{ "quotaId": id }] }, { "retryDelay": "17s" }],
    })
}

#[test]
fn each_providers_errors_are_told_apart() {
    let typed = |kind: &str, message: &str| json!({ "type": kind, "message": message });
    let invalid = |message: &str| typed("invalid_request_error", message);
    let quota = Quota { resets_at_ms: None };
    for (status, error, expected) in [
        (401, typed("authentication_error", "invalid x-api-key"), BadKey),
        (403, typed("permission_error", "Your key may not use this resource"), BadKey),
        (400, json!({ "status": "INVALID_ARGUMENT", "details": [{ "reason": "API_KEY_INVALID" }] }), BadKey),
        (400, json!("Incorrect API key provided: xa***yz."), BadKey),
        (403, json!({ "message": "This model requires moderation. Your input was flagged." }), Rejected),
        (402, json!({ "message": "Insufficient credits" }), quota),
        (429, json!({ "code": "insufficient_quota" }), quota),
        (400, invalid("Your credit balance is too low to access the Anthropic API."), quota),
        (
            429,
            json!({ "type": "rate_limit_error", "details": { "error_code": "enforced_spend_limit_reached" } }),
            quota,
        ),
        (
            400,
            invalid(
                "You have reached your specified API usage limits. You will regain access on 2027-02-01 at 00:00 UTC.",
            ),
            Quota { resets_at_ms: Some(1_801_440_000_000) },
        ),
        (429, typed("rate_limit_error", "Too many input tokens per minute. Reduce the prompt length."), RateLimited),
        (429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), RateLimited),
        (429, typed("tokens", "Limit on tokens per day (TPD). Please try again in 1m2.5s."), RateLimited),
        (
            429,
            json!({ "message": "Quota exceeded for metric: requests, limit: 0, model: m. Please retry in 9s." }),
            quota,
        ),
        (429, json!({ "message": "Quota exceeded for metric: requests, limit: 0.5, model: m" }), RateLimited),
        (400, json!({ "message": "Your project has exceeded its monthly spend cap." }), quota),
        (400, json!({ "type": "invalid_request_error", "details": { "error_code": "organization_on_hold" } }), BadKey),
        (529, typed("overloaded_error", "Overloaded"), Transient),
        (408, json!("timeout"), Transient),
        (400, invalid("prompt is too long: 210000 tokens > 200000 maximum"), Overflow),
        (400, json!({ "code": "context_length_exceeded" }), Overflow),
        (400, invalid("The input token count (9) exceeds the maximum number of tokens allowed (8)."), Overflow),
        (500, typed("server_error", "Context size has been exceeded."), Overflow),
        (429, typed("tokens", "Request too large for gpt-4o on tokens per min (TPM)"), Overflow),
        (404, typed("not_found_error", "model: claude-none"), NoSuchModel),
        (404, json!("model 'none' not found"), NoSuchModel),
        (403, json!({ "code": "model_not_found" }), NoSuchModel),
        (404, json!("Not Found"), Rejected),
        (400, invalid("Unsupported value for reasoning_effort"), Rejected),
    ] {
        assert_eq!(fault(status, &[], &error).kind, expected, "{status} {error}");
    }
}

#[test]
fn a_server_may_ask_for_another_try() {
    assert_eq!(fault(400, &[("x-should-retry", "true")], &json!("busy")).kind, Transient);
}

#[test]
fn a_daily_quota_is_not_waited_out() {
    let groq = json!({ "message": "Limit on tokens per day (TPD). Please try again in 7m12.5s." });
    assert!(matches!(fault(429, &[], &groq).kind, Quota { resets_at_ms: Some(_) }));
    assert!(matches!(fault(429, &[], &gemini_quota("GenerateRequestsPerDayPerProjectPerModel")).kind, Quota { .. }));
}

#[test]
fn every_form_of_retry_after_is_read() {
    let dated = [("retry-after", "Sat, 02 Jan 2027 00:00:09 GMT"), ("date", "Sat, 02 Jan 2027 00:00:00 GMT")];
    for (headers, error, millis) in [
        (&[("retry-after", "2")][..], json!({}), Some(2000)),
        (&[("retry-after", "1"), ("retry-after-ms", "250")], json!({}), Some(250)),
        (&dated, json!({}), Some(9000)),
        (&[], gemini_quota("PerMinute"), Some(17_000)),
        (&[], json!({ "message": "Please try again in 120ms. Visit us." }), Some(120)),
        (&[], json!({ "message": "Please retry in 412ms.", "details": [{ "retryDelay": "0s" }] }), Some(412)),
        (&[], json!({ "details": [{ "retryDelay": "0s" }] }), None),
        (&[("retry-after", "NaN")], json!({}), None),
        (&[("retry-after", "soon")], json!({}), None),
    ] {
        assert_eq!(fault(429, headers, &error).retry_after, millis.map(Duration::from_millis), "{headers:?}");
    }
}

#[test]
fn errors_inside_a_stream_are_classified_too() {
    for (frame, expected) in [
        (json!({ "type": "error", "error": { "type": "rate_limit_error" } }), RateLimited),
        (json!({ "type": "error", "code": "insufficient_quota" }), Quota { resets_at_ms: None }),
        (json!({ "error": { "code": 401, "message": "no" } }), BadKey),
        (json!({ "code": "context_length_exceeded" }), Overflow),
        (json!({ "code": "invalid_prompt" }), Rejected),
        (json!({ "code": "bio_policy" }), Rejected),
        (json!({ "code": "data_residency_mismatch" }), Rejected),
        (json!({ "code": "image_too_large" }), Rejected),
        (json!({ "code": "server_error" }), Transient),
        (json!({ "error": "the runner stopped" }), Transient),
    ] {
        assert_eq!(Fault::in_stream(&frame).kind, expected, "{frame}");
    }
}

#[test]
fn a_page_of_html_is_quoted_on_one_short_line() {
    let detail = Fault::of_response(502, &HeaderMap::new(), &"<p>\n\u{1b}[31mdown</p>".repeat(1000)).detail();
    assert!(detail.starts_with("HTTP 502: <p> [31mdown") && detail.len() < 1100 && !detail.contains(char::is_control));
}
