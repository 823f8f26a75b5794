//! A run as a model is told of it: bounded in size, with its failures before its result.

use std::path::{Path, PathBuf};

use convoke_proto::{DRY_RUNNER, PauseReason, Run, RunStatus};
use serde_json::{Value, json};

use super::{Manner, Reply};
use crate::{export::SCRIPT, json};

/// Hosts refuse a tool's output at about 25,000 tokens.
const PAGE_BYTES: usize = 40_000;
const PREVIEW_BYTES: usize = 16_000;
const ITEMS_LISTED: usize = 20;
const MESSAGE_BYTES: usize = 600;

pub(super) fn allowed_actions(run: &Run) -> Vec<&'static str> {
    let (status, asks) = (run.status(), !run.questions.is_empty());
    let open = !status.is_finished();
    let actions = [
        ("status", true),
        ("wait", run.live),
        ("result", status == RunStatus::Completed),
        ("answer", open && asks),
        ("pause", run.live),
        ("resume", !run.live && status != RunStatus::Completed),
        ("stop", open),
    ];
    actions.into_iter().filter_map(|(action, allowed)| allowed.then_some(action)).collect()
}

pub fn headline(run: &Run) -> String {
    let counts = run.counts.unwrap_or_default();
    let status = match (run.status(), run.failures.len()) {
        (RunStatus::Running, _) if run.pause.is_some() => "is pausing".into(),
        (RunStatus::Completed, failed @ 1..) => format!("completed, but {failed} of its calls FAILED"),
        (RunStatus::Completed, _) => "completed".into(),
        (RunStatus::Failed, _) => "FAILED".into(),
        (RunStatus::Aborted, _) => "was stopped".into(),
        (status, _) => format!("is {}", status.name()),
    };
    let phase =
        if run.live && !run.current_phase.is_empty() { format!(" in {:?}", run.current_phase) } else { String::new() };
    let dry = if run.runner == DRY_RUNNER { " (a dry run: no answer is real)" } else { "" };
    let tokens = run.usage.unwrap_or_default().total();
    format!("Run {} {status}{phase}{dry}: {}/{} agents done, {tokens} tokens.", run.run_id, counts.done, counts.total)
}

/// One line of `key=value` pairs.
pub(super) fn fields(run: &Run, active: &[String]) -> String {
    let quoted = |text: &str| if text.is_empty() { "-".to_owned() } else { Value::from(text).to_string() };
    let counts = run.counts.unwrap_or_default();
    format!(
        "runId={} name={} status={} phase={} total={} done={} running={} queued={} error={} skipped={} active={} tokens={}",
        run.run_id,
        quoted(&run.name),
        run.status().name(),
        quoted(&run.current_phase),
        counts.total,
        counts.done,
        counts.running,
        counts.queued,
        counts.error,
        counts.skipped,
        quoted(&active.join(", ")),
        run.usage.unwrap_or_default().total(),
    )
}

pub(super) fn brief(run: &Run) -> Value {
    json!({
        "runId": run.run_id,
        "workflowName": run.name,
        "status": run.status().name(),
        "phase": Some(&run.current_phase).filter(|phase| !phase.is_empty()),
        "counts": json::Counts::from(run.counts.unwrap_or_default()),
        "failureCount": run.failures.len(),
        "tokenTotal": run.usage.unwrap_or_default().total(),
        "allowedActions": allowed_actions(run),
    })
}

pub(super) fn report(
    run: &Run,
    folder: Option<&Path>,
    own_file: Option<PathBuf>,
    notes: Vec<String>,
    manner: Manner,
) -> Reply {
    let mut listed = Run { result_json: None, ..run.clone() };
    listed.failures.truncate(ITEMS_LISTED);
    listed.worktrees.truncate(ITEMS_LISTED);
    for failure in listed.failures.iter_mut().filter_map(|failed| failed.failure.as_mut()) {
        failure.message = cut(&failure.message, MESSAGE_BYTES);
    }
    listed.error.iter_mut().for_each(|error| error.message = cut(&error.message, PREVIEW_BYTES));
    let (mut whole, mut details, mut text) = (json!(json::Run::listed(&listed)), brief(run), headline(run));
    details["message"] = text.as_str().into();
    details["agentsStarted"] = details["counts"]["total"].clone();
    details["worktreeCount"] = run.worktrees.len().into();
    for key in ["name", "dryRun", "resumedFrom", "usage", "pauseReason", "pauseDetail", "resetsAt"] {
        details[key] = whole[key].take();
    }
    whole["notes"] = notes.into();
    let script = own_file.or_else(|| Some(folder?.join(SCRIPT)));
    whole["scriptPath"] = json!(script.map(|path| path.display().to_string()));
    whole["transcriptDir"] = json!(folder.map(|path| path.display().to_string()));
    whole["next"] = json!(next_step(run, manner));
    for key in ["error", "failures", "worktrees", "questions", "notes", "scriptPath", "transcriptDir", "next"] {
        match &whole[key] {
            Value::Null => continue,
            Value::String(line) => text += &format!("\n{key}: {line}"),
            Value::Array(items) => items.iter().for_each(|item| text += &format!("\n{key}: {item}")),
            other => text += &format!("\n{key}: {other}"),
        }
        details[key] = whole[key].take();
    }
    if let Some(result) = &run.result_json {
        // A result may be nested more deeply than a value can be, and is then passed on as text.
        let value =
            Some(result).filter(|it| it.len() <= PAGE_BYTES).and_then(|it| serde_json::from_str::<Value>(it).ok());
        if let Some(value) = value {
            text += &format!("\nresult:\n{}", as_text(result));
            details["result"] = value;
        } else {
            let preview = cut(&gist(result), PREVIEW_BYTES);
            let more = "This is only part of the result. workflow_control with `result` gives all of it.";
            text += &format!("\nresultPreview:\n{preview}\n{more}");
            details["resultPreview"] = format!("{preview}\n{more}").into();
        }
    }
    if manner != Manner::Polled && (run.status() != RunStatus::Completed || run.result_json.is_some()) {
        details["receipt"] = receipt(run).into();
    }
    let is_error = matches!(run.status(), RunStatus::Failed | RunStatus::Aborted | RunStatus::Interrupted);
    Reply { text, details, is_error }
}

/// Names a rest that a conversation must be told of, once. A reply that tells of it carries the same name.
pub fn receipt(run: &Run) -> Option<String> {
    let done = run.counts.unwrap_or_default().done;
    match run.status() {
        status if status.is_finished() => Some(format!("{}:{}", run.run_id, status.name())),
        // An attempt that got no further is no news, and each would cost the conversation a turn.
        _ if waits_for_quota(run) => Some(format!("{}:paused:{done}", run.run_id)),
        _ => None,
    }
}

fn waits_for_quota(run: &Run) -> bool {
    run.status() == RunStatus::Paused && !run.live && is_paused_for(run, PauseReason::UsageLimit)
}

fn is_paused_for(run: &Run, reason: PauseReason) -> bool {
    run.pause.as_ref().is_some_and(|pause| pause.reason() == reason)
}

/// What a delivery adds to the report of a run without its result.
pub(super) fn delivered(run: &Run, result: Option<&str>, data_chars: usize) -> String {
    let cost = run.usage.and_then(|usage| usage.known_cost()).map_or("unknown".into(), |cost| format!("${cost:.4}"));
    let seconds = run.updated_at_ms.saturating_sub(run.started_at_ms) as f64 / 1000.0;
    let mut text = format!("\nworkflow: {}, cost: {cost}, seconds: {seconds:.1}", Value::from(run.name.as_str()));
    if let Some(pause) = run.pause.as_ref().filter(|pause| !pause.detail.is_empty()) {
        text += &format!("\npaused: {}", cut(&pause.detail, MESSAGE_BYTES));
    }
    let Some(result) = result else { return text };
    let value = serde_json::from_str::<Value>(result).ok();
    let field = |key| value.as_ref()?[key].as_str().filter(|text| !text.trim().is_empty());
    let whole = value.as_ref().and_then(Value::as_str);
    let (shown, is_all) =
        match whole.or_else(|| ["verdict", "report", "summary", "synthesis"].into_iter().find_map(field)) {
            Some(prose) => (cut(prose, PAGE_BYTES), whole.is_some() && prose.len() <= PAGE_BYTES),
            None => {
                let data = value.as_ref().map_or_else(|| result.to_owned(), |value| format!("{value:#}"));
                let bytes = data.char_indices().nth(data_chars).map_or(data.len(), |(at, _)| at);
                (cut(&data, bytes), bytes == data.len())
            }
        };
    let more = if is_all { "" } else { "\nworkflow_control with `result` gives the whole result." };
    format!("{text}\nresult:\n{shown}{more}")
}

fn next_step(run: &Run, manner: Manner) -> Option<String> {
    let mend = "pass scriptPath (edited, if need be) and resumeFromRunId to `workflow`. Finished calls are reused.";
    Some(match run.status() {
        _ if run.live && run.pause.is_none() && manner == Manner::Delivered => {
            "The result will arrive in this conversation by itself. Do not wait or poll for it.".into()
        }
        status if !status.is_finished() && !run.questions.is_empty() => {
            "Put the question to the user, then call workflow_control with `answer`.".into()
        }
        _ if waits_for_quota(run) && manner == Manner::Delivered => {
            "It tries again by itself when the quota returns. Tell the user, and resume it only if they ask.".into()
        }
        _ if run.live && is_paused_for(run, PauseReason::User) => {
            "It starts nothing more. Once it is paused, workflow_control with `resume` goes on from there.".into()
        }
        _ if run.live => "Call workflow_control with `wait` for the result.".into(),
        RunStatus::Completed if !run.worktrees.is_empty() => {
            format!("The work in `worktrees` is not in the project yet. `convoke apply {}` merges it.", run.run_id)
        }
        RunStatus::Completed if run.failures.is_empty() => return None,
        RunStatus::Completed | RunStatus::Failed => format!("To try again what failed, {mend}"),
        _ => "workflow_control with `resume` goes on from here, and reuses the finished calls.".into(),
    })
}

pub(super) fn result_page(run: &Run, offset: usize) -> Reply {
    let whole = as_text(run.result_json.as_deref().unwrap_or("null"));
    let start = whole.floor_char_boundary(offset);
    let end = whole.floor_char_boundary(start + PAGE_BYTES);
    let (page, next) = (&whole[start..end], (end < whole.len()).then_some(end));
    let more = next.map(|next| format!(" nextOffset={next}")).unwrap_or_default();
    Reply {
        text: format!(" runId={} length={}{more}\n{page}", run.run_id, whole.len()),
        details: json!({ "runId": run.run_id, "length": whole.len(), "nextOffset": next, "page": page }),
        is_error: false,
    }
}

/// A string as its text, and anything else as JSON.
fn as_text(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
}

/// The part of a result that was written for people, if it has one.
pub fn gist(json: &str) -> String {
    json::prose(json).unwrap_or_else(|| as_text(json))
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}
