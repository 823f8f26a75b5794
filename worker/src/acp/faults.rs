//! What an agent's errors mean for its call.

use convoke_proto::{ErrorCode, QuotaExhausted};
use serde_json::Value;

use super::{agent::AgentError, config::Runner};
use crate::{
    control::{Halt, failure},
    model::{Fault, FaultKind},
    text::{clip, one_line},
};

const AUTH_REQUIRED: i32 = -32000;
const QUOTA_EXCEEDED: i32 = -32003;

impl AgentError {
    pub(super) fn halt(self, runner: &Runner) -> Halt {
        let error = match self {
            Self::Answered(error) => error,
            Self::Lost(fate) => return failure(format!("{} could not go on: {fate}", runner.name)),
        };
        let (code, data) = (i32::from(error.code), error.data.unwrap_or_default());
        let details = [&data, &data["details"], &data["message"]].into_iter().find_map(Value::as_str);
        let said = details.map_or_else(|| error.message.clone(), |details| format!("{}: {details}", error.message));
        let resets_at = data["resetsAt"].as_str().and_then(|it| it.parse::<jiff::Timestamp>().ok());
        match (code, data["errorKind"].as_str().or(data["errorName"].as_str())) {
            (AUTH_REQUIRED, _) | (_, Some("authentication_failed" | "ProviderAuthError")) => {
                of_kind(runner, FaultKind::BadKey, &said)
            }
            (QUOTA_EXCEEDED, _) | (_, Some("billing_error" | "rate_limit")) => {
                let resets_at_ms = resets_at.and_then(|it| it.as_millisecond().try_into().ok());
                of_kind(runner, FaultKind::Quota { resets_at_ms }, &said)
            }
            // Gemini passes its provider's status on as the code.
            _ => of_provider(runner, u16::try_from(code).ok(), &said),
        }
    }
}

/// For a provider's error, as the agent has passed it on.
pub(super) fn of_provider(runner: &Runner, status: Option<u16>, said: &str) -> Halt {
    of_kind(runner, Fault::of_response(status.unwrap_or(400), &Default::default(), said).kind, said)
}

pub(super) fn of_kind(runner: &Runner, kind: FaultKind, said: &str) -> Halt {
    let (name, said) = (&runner.name, one_line(&clip(said, 1000)));
    match kind {
        FaultKind::BadKey => {
            let how = runner.preset.map_or("Log in to it".into(), |it| format!("Run `{}` and log in", it.name()));
            let message = format!(
                "{name} is not logged in: {said}. {how}. If it takes a key from a variable, name that in pass_env under \
                 [runners.{name}] in config.toml"
            );
            Halt::failed(ErrorCode::ProviderAuthFailed, message)
        }
        FaultKind::Quota { resets_at_ms } => {
            Halt::Quota(QuotaExhausted { detail: format!("{name} has no quota left: {said}"), resets_at_ms })
        }
        // The agent has done its own retries, and Gemini words a spent daily quota no differently.
        FaultKind::RateLimited => {
            Halt::Quota(QuotaExhausted { detail: format!("{name} has met a limit: {said}"), resets_at_ms: None })
        }
        _ => failure(format!("{name} failed: {said}")),
    }
}
