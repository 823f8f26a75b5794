//! What a request may hold, whichever way it came in. docs/limits.md lists these.

use convoke_proto::{JOURNAL_FORMAT, Limits, RunOptions, Script};
use tonic::Status;

use super::{
    Control,
    error::{Error, Result},
};
use crate::run::RunState;

pub const MAX_ARGS_BYTES: usize = 128 << 20;
/// As for a child's args and a result.
const MAX_ARGS_DEPTH: usize = 100;
/// Of a name or a path. These are in every listing of the run.
const MAX_NAME_BYTES: usize = 4 << 10;
const MAX_NAMES: usize = 1_000;
/// Of an answer, or a message to an agent.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A status travels in headers, where clients take 16 KiB or less, and a byte may be written as three.
const MAX_ERROR_BYTES: usize = 4 << 10;

impl Control {
    /// A run that loses its coordinator is taken over whatever the count, since its work is under way.
    pub(super) fn check_room(&self) -> Result<()> {
        let most = self.config.max_live_runs;
        if self.stretches.hosted() < most as usize {
            return Ok(());
        }
        let message = format!(
            "this server already has its limit of {most} live runs. Try again when one has ended, or raise \
             max_live_runs in its [limits]"
        );
        Err(Status::resource_exhausted(message).into())
    }
}

/// Refuses to add to, or to reuse, a journal that may not mean what it seems to.
pub(super) fn check_format(state: &RunState) -> Result<()> {
    let (run_id, found) = (&state.header().run_id, state.format());
    if found <= JOURNAL_FORMAT {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{run_id} was written by a newer Convoke (journal format {found}; this one reads up to {JOURNAL_FORMAT}). \
         Upgrade Convoke to go on with it"
    )))
}

pub(super) fn check_names(cwd: &str, script: &Script, options: &RunOptions) -> Result<()> {
    let lists = [("an --allow-write folder", &options.allow_write), ("an excluded tool", &options.excluded_tools)];
    if lists.iter().any(|(_, list)| list.len() > MAX_NAMES) {
        return Err(Error::invalid(format!(
            "a run may name {MAX_NAMES} folders to write to, and as many excluded tools"
        )));
    }
    let mut names = vec![("the run's folder", cwd), ("the script's path", script.path.as_str())];
    names.extend(options.model.as_deref().map(|name| ("the model's name", name)));
    names.extend(lists.iter().flat_map(|(what, list)| list.iter().map(|name| (*what, name.as_str()))));
    match names.iter().find(|(_, name)| name.len() > MAX_NAME_BYTES) {
        Some((what, _)) => Err(Error::invalid(format!("{what} is over {} KiB", MAX_NAME_BYTES >> 10))),
        None => Ok(()),
    }
}

pub(super) fn check_text(what: &str, text: &str) -> Result<()> {
    if text.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} is over {} MiB. Name a file for an agent to read", MAX_TEXT_BYTES >> 20)))
}

pub(super) fn check_limits(limits: &Limits) -> Result<()> {
    let ranges = [
        ("concurrency", limits.concurrency.map(u64::from), 1, Limits::MAX_CONCURRENCY.into()),
        ("max-agents", limits.max_agents.map(u64::from), 1, Limits::MAX_AGENTS.into()),
        ("retries", limits.retries.map(u64::from), 0, Limits::MAX_RETRIES.into()),
        ("agent-timeout (in ms)", limits.agent_timeout_ms, 1, u64::from(u32::MAX)),
        ("token-budget", limits.token_budget, 1, Limits::MAX_BUDGET),
        ("output-budget", limits.output_budget, 1, Limits::MAX_BUDGET),
    ];
    for (name, value, least, most) in ranges {
        if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
            return Err(Error::invalid(format!("{name} must be from {least} to {most}, not {value}")));
        }
    }
    match limits.max_cost {
        Some(cost) if !(cost.is_finite() && cost > 0.0) => {
            Err(Error::invalid(format!("max-cost must be above 0, not {cost}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_args(json: &str) -> Result<()> {
    let fault = if json.len() > MAX_ARGS_BYTES {
        format!("are over {} MiB. Put the data in a file for the agents to read", MAX_ARGS_BYTES >> 20)
    } else if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(json) {
        format!("are not JSON: {error}")
    } else if depth(json) > MAX_ARGS_DEPTH {
        format!("nest more than {MAX_ARGS_DEPTH} levels deep. Flatten them, or pass them as a string")
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("args {fault}")))
}

/// Of valid JSON.
fn depth(json: &str) -> usize {
    let (mut open, mut deepest, mut in_string, mut bytes) = (0, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => (open, deepest) = (open + 1, deepest.max(open + 1)),
            b']' | b'}' if !in_string => open -= 1,
            _ => {}
        }
    }
    deepest
}

/// An error may quote a request's text, however long. The cause is at its start, and the way out at its end.
pub(super) fn shortened(status: Status) -> Status {
    let text = status.message();
    if text.len() <= MAX_ERROR_BYTES {
        return status;
    }
    let (start, end) = (MAX_ERROR_BYTES / 2, text.len() - MAX_ERROR_BYTES / 2);
    Status::new(
        status.code(),
        format!("{}…{}", &text[..text.floor_char_boundary(start)], &text[text.ceil_char_boundary(end)..]),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn levels(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(levels).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(levels).max().unwrap_or(0),
            _ => 0,
        }
    }

    #[test]
    fn fuzz_brackets_in_strings_are_not_nesting() {
        convoke_test_fuzz::texts(5_000, &[r#"[{"a":["]\\", "\"[[[[", [{}]]}, "é{"]"#], &["[[]],", "\\\""], |text| {
            if let Ok(value) = serde_json::from_str::<Value>(text) {
                assert_eq!(depth(&value.to_string()), levels(&value));
            }
        });
    }
}
