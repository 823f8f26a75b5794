//! What a failed request means, judged from the provider's own error and nothing else.

use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime, civil, fmt::rfc2822, tz::TimeZone};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text::{clip, one_line};

/// A provider that asks for a longer wait has no quota left, and the run pauses.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(300);
const QUOTED_BYTES: usize = 1000;
/// Anything shorter is a placeholder for a local server, and may well be part of an ordinary word.
const SHORTEST_SECRET: usize = 6;

/// Each list is matched against the error's codes and message, in lower case.
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "usage_limit_reached",
    "spend_limit_reached",
    "api usage limits",
    "credit balance is too low",
    "credits are depleted",
    "insufficient balance",
    "key limit exceeded",
    "spending limit",
    "spending cap",
    "spend cap",
];
const BAD_KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "incorrect api key", "authentication_error"];
/// Anthropic answers these with 400, although no request of the account's can succeed.
const CLOSED_ACCOUNT: &[&str] = &[
    "organization_on_hold",
    "key_creator_not_member",
    "cmek_key_disabled",
    "cmek_not_approved",
    "inference_geo_required",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "input is too long",
    "input token count",
    "context length",
    "context limit",
    "context size",
    "context window",
    "maximum prompt length",
    "model token limit",
    "reduce the length of the messages",
];
const NO_MODEL: &[&str] =
    &["model_not_found", "model_decommissioned", "not a valid model", "invalid model", "model not"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    RateLimited,
    /// The same request may well succeed later.
    Transient,
    Quota {
        resets_at_ms: Option<u64>,
    },
    BadKey,
    NoSuchModel,
    /// The request is too large for the model.
    Overflow,
    Rejected,
}

#[derive(Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    pub retry_after: Option<Duration>,
    detail: String,
}

impl Fault {
    pub(super) fn new(kind: FaultKind, detail: impl Into<String>) -> Self {
        Self { kind, retry_after: None, detail: detail.into() }
    }

    pub(crate) fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let error = ProviderError::read(&body);
        let mut fault = error.classify(status, retry_after(headers));
        // Anthropic's and OpenAI's own clients obey this. A "false" is passed over: a few more tries cost nothing.
        if fault.kind == FaultKind::Rejected && headers.get("x-should-retry").is_some_and(|it| it == "true") {
            fault.kind = FaultKind::Transient;
        }
        let hint = match status {
            300..400 => " (redirects are not followed: set base_url to the final address)",
            404 | 405 if fault.kind == FaultKind::Rejected => " (check the provider's base_url and api)",
            _ => "",
        };
        fault.detail = format!("HTTP {status}: {}{hint}", fault.detail);
        fault
    }

    /// An error inside a stream that began with 200.
    pub(super) fn in_stream(frame: &Value) -> Self {
        let error = ProviderError::read(frame);
        let named = |names: &[&str]| names.iter().any(|name| error.codes.contains(name));
        let status = match error.fields["code"].as_u64() {
            Some(status @ 400..600) => status as u16,
            _ if named(&["rate_limit", "resource_exhausted"]) => 429,
            _ if named(&["permission_"]) => 403,
            _ if named(&["invalid_", "image", "_policy", "_mismatch"]) => 400,
            _ if named(&["not_found"]) => 404,
            _ => 500,
        };
        error.classify(status, None)
    }

    pub(super) fn redact(&mut self, key: Option<&str>) {
        if let Some(key) = key.filter(|key| key.len() >= SHORTEST_SECRET) {
            self.detail = self.detail.replace(key, "[key]");
        }
    }

    /// Whether the same request might pass without its images. Servers refuse them under all sorts of statuses.
    pub(crate) fn may_be_due_to_images(&self, out_of_retries: bool) -> bool {
        let said = self.detail.to_lowercase();
        let names_images = ["image", "multimodal", " vision"].iter().any(|word| said.contains(word));
        match self.kind {
            FaultKind::Rejected | FaultKind::NoSuchModel | FaultKind::Overflow => true,
            FaultKind::Transient => names_images || out_of_retries && said.starts_with("http 500"),
            FaultKind::BadKey => names_images,
            FaultKind::RateLimited | FaultKind::Quota { .. } => false,
        }
    }

    /// Whether the request might pass without the signed reasoning of earlier replies.
    ///
    /// Anthropic binds that to all that came before it, so it is void once an image has been left out or the tools
    /// have changed. OpenAI's can be read only with a key of the organisation that made it.
    pub(crate) fn is_due_to_reasoning(&self) -> bool {
        let said = self.detail.to_lowercase().replace('`', "");
        self.kind == FaultKind::Rejected
            && ["in thinking block", "in redacted_thinking block", "encrypted content"]
                .iter()
                .any(|it| said.contains(it))
    }

    /// The provider's words, on one short line.
    pub(crate) fn detail(&self) -> String {
        one_line(&clip(&self.detail, QUOTED_BYTES))
    }
}

struct ProviderError<'a> {
    fields: &'a Value,
    message: String,
    /// Its machine-readable names, in lower case.
    codes: String,
}

impl<'a> ProviderError<'a> {
    fn read(body: &'a Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let fields = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let message =
            [&fields["message"], &fields["error"], &fields["detail"], fields].into_iter().find_map(Value::as_str);
        let mut message = message.map_or_else(|| fields.to_string(), str::to_owned);
        // OpenRouter's own message says only that the provider behind it failed.
        if let Some(upstream) = fields["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        let mut error = Self { fields, message, codes: String::new() };
        let codes = [&fields["type"], &fields["code"], &fields["status"], &fields["details"]["error_code"]];
        let codes = codes.into_iter().chain(error.details().map(|detail| &detail["reason"])).filter_map(Value::as_str);
        error.codes = codes.collect::<Vec<_>>().join(" ").to_lowercase();
        error
    }

    /// Google's typed details.
    fn details(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.fields["details"].as_array().into_iter().flatten()
    }

    fn classify(&self, status: u16, retry_after: Option<Duration>) -> Fault {
        let said = format!("{} {}", self.codes, self.message.to_lowercase());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let retry_info = || self.details().find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?));
        // Google rounds a wait down to whole seconds, so its 0 does not mean "at once".
        let retry_after =
            retry_after.or_else(|| retry_info().filter(|wait| !wait.is_zero())).or_else(|| self.try_again_in());
        let long_wait = retry_after.filter(|wait| *wait > LONGEST_WAIT);
        let after = |wait: Duration| convoke_proto::now_ms().saturating_add(wait.as_millis() as u64);

        // Gemini words its limits by the minute and by the day alike, and suggests a short delay for both.
        let violations = self.details().flat_map(|it| it["violations"].as_array().into_iter().flatten());
        let daily =
            violations.filter_map(|it| it["quotaId"].as_str()).any(|id| id.contains("PerDay") || id.contains("Daily"));
        let kind = match status {
            401 => FaultKind::BadKey,
            // Gemini's words for a model that the plan does not include. No wait helps.
            429 if says(&["limit: 0,", "limit: 0\n"]) => FaultKind::Quota { resets_at_ms: None },
            429 if daily => FaultKind::Quota { resets_at_ms: long_wait.map(after).or_else(pacific_midnight) },
            _ if status == 402 || says(QUOTA) || status == 429 && long_wait.is_some() => {
                FaultKind::Quota { resets_at_ms: self.access_returns().or(retry_after.map(after)) }
            }
            429 if retry_after.is_none() && says(&["per day", "per-day"]) => FaultKind::Quota { resets_at_ms: None },
            // One request that exceeds the tokens allowed in a minute would never get through.
            429 if says(&["request too large"]) => FaultKind::Overflow,
            429 => FaultKind::RateLimited,
            _ if says(BAD_KEY) || says(CLOSED_ACCOUNT) => FaultKind::BadKey,
            _ if status == 413 || says(OVERFLOW) => FaultKind::Overflow,
            400..500 if says(NO_MODEL) || status == 404 && says(&["model"]) => FaultKind::NoSuchModel,
            403 if !says(&["moderation", "flagged", "content_policy", "content_filter"]) => FaultKind::BadKey,
            408 | 409 | 498 | 499 | 500 | 502.. => FaultKind::Transient,
            _ => FaultKind::Rejected,
        };
        Fault { kind, retry_after: retry_after.map(|wait| wait.min(LONGEST_WAIT)), detail: self.message.clone() }
    }

    /// OpenAI and Groq write "Please try again in 7m12.5s", which is all that there is inside a stream. Gemini writes
    /// "Please retry in 0.4s".
    fn try_again_in(&self) -> Option<Duration> {
        let wait = ["try again in ", "retry in "]
            .iter()
            .find_map(|words| self.message.split_once(words))?
            .1
            .split_whitespace()
            .next()?;
        wait.trim_end_matches('.').parse::<jiff::SignedDuration>().ok()?.try_into().ok()
    }

    /// Anthropic writes "You will regain access on 2027-02-01 at 00:00 UTC".
    fn access_returns(&self) -> Option<u64> {
        let (when, _) = self.message.split_once("regain access on ")?.1.split_once(" UTC")?;
        millis(&civil::DateTime::strptime("%Y-%m-%d at %H:%M", when).ok()?.to_zoned_datetime(TimeZone::UTC).ok()?)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| rfc2822::DateTimeParser::new().parse_timestamp(header(name)?).ok();
    // A date is measured against the server's own clock, where it shows one.
    let until_date =
        || date("retry-after")?.duration_since(date("date").unwrap_or_else(Timestamp::now)).try_into().ok();
    (header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000))
        .or_else(|| header("retry-after").and_then(seconds))
        .or_else(until_date)
}

fn seconds(text: &str) -> Option<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    Duration::try_from_secs_f64(text.parse::<f64>().ok()?.clamp(0.0, YEAR)).ok()
}

/// When Gemini's daily quotas reset.
fn pacific_midnight() -> Option<u64> {
    millis(&Timestamp::now().in_tz("America/Los_Angeles").ok()?.tomorrow().ok()?.start_of_day().ok()?)
}

fn millis(time: &ZonedDateTime) -> Option<u64> {
    time.timestamp().as_millisecond().try_into().ok()
}
