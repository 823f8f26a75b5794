//! Runs, agents and plans, written out for people.

use convoke_proto::{
    Agent, AgentStatus, Counts, DRY_RUNNER, FailedCall, KeptWork, OpenQuestion, PauseReason, Phase, QuestionKind,
    ResumePlan, Run, RunStatus, SavedWorkflow, now_ms,
};
use serde_json::{Map, Value};

use super::{Palette, text};

/// How many entries of a list to print before pointing to the rest.
const LISTED: usize = 20;

/// The line that a run starts with: what will be spent on, and within which limits.
pub(crate) fn launch(run: &Run, palette: Palette) -> String {
    let limits = run.limits();
    let sandbox_off =
        run.settings.as_ref().and_then(|settings| settings.sandbox.as_ref()).is_some_and(|sandbox| sandbox.off);
    let parts = [
        Some(palette.bold(&run.run_id)),
        (!run.resumed_from.is_empty()).then(|| format!("resumes {}", run.resumed_from)),
        (run.runner == DRY_RUNNER).then(|| palette.warn("dry run")),
        Some(text::line(&run.model)),
        Some(format!("{} at once", limits.slots())),
        Some(format!("up to {}", text::counted(limits.agent_cap(), "agent"))),
        limits.token_budget.map(|budget| format!("budget {} tokens", text::tokens(budget))),
        limits.output_budget.map(|budget| format!("budget {} output tokens", text::tokens(budget))),
        run.output_pool().map(|pool| format!("shares {} output tokens", text::tokens(pool.total))),
        limits.max_cost.map(|ceiling| format!("ceiling ${ceiling}")),
        limits.agent_timeout_ms.map(|timeout| format!("timeout {}", text::duration(timeout))),
        limits.retries.filter(|&retries| retries > 0).map(|retries| format!("retries {retries}")),
        sandbox_off.then(|| palette.warn("sandbox off")),
    ];
    text::dotted(parts.into_iter().flatten()) + "\n"
}

pub(crate) fn note(note: &str, palette: Palette) -> String {
    format!("{} {}\n", palette.warn("note:"), text::line(note))
}

pub(crate) fn status(run: &Run, palette: Palette) -> String {
    status_with(run, run.failures.len(), palette)
}

/// For a run whose failures are only counted. What it needs from a person comes before its status.
pub(crate) fn standing(run: &Run, failures: usize, palette: Palette) -> String {
    match run.pause.as_ref().map(|pause| pause.reason()) {
        _ if run.status().is_finished() => status_with(run, failures, palette),
        _ if !run.questions.is_empty() => palette.warn("needs an answer"),
        Some(PauseReason::UsageLimit) => palette.warn("out of quota"),
        _ => status_with(run, failures, palette),
    }
}

pub(crate) fn run_icon(run: &Run, failures: usize, palette: Palette) -> String {
    match run.status() {
        RunStatus::Completed if failures > 0 => palette.warn("✓"),
        RunStatus::Completed => icon(AgentStatus::Done, palette),
        RunStatus::Running => icon(AgentStatus::Running, palette),
        RunStatus::Failed => icon(AgentStatus::Error, palette),
        RunStatus::Aborted => icon(AgentStatus::Skipped, palette),
        RunStatus::Paused | RunStatus::Interrupted => palette.warn("⏸"),
        RunStatus::Unspecified => icon(AgentStatus::Queued, palette),
    }
}

fn status_with(run: &Run, failures: usize, palette: Palette) -> String {
    let name = run.status().name();
    let status = match run.status() {
        RunStatus::Completed if failures == 0 => palette.good(name),
        RunStatus::Completed => palette.warn(format!("completed with {}", text::counted(failures, "failure"))),
        RunStatus::Running if run.pause.is_some() => palette.warn("pausing"),
        RunStatus::Running => palette.busy(name),
        RunStatus::Failed => palette.bad(name),
        RunStatus::Aborted if !run.stopped_by.is_empty() => {
            palette.warn(format!("{name} by {}", text::line(&run.stopped_by)))
        }
        _ => palette.warn(name),
    };
    if run.runner == DRY_RUNNER { format!("{status} (dry run)") } else { status }
}

pub(crate) fn counts(counts: Counts, palette: Palette) -> String {
    let some = |count: u32, word: &str| if count > 0 { format!("{count} {word}") } else { String::new() };
    text::dotted([
        format!("{}/{} done", counts.done, counts.total),
        some(counts.reused, "reused"),
        some(counts.running, "running"),
        some(counts.queued, "queued"),
        if counts.error > 0 { palette.bad(some(counts.error, "failed")) } else { String::new() },
        some(counts.skipped, "skipped"),
    ])
}

pub(crate) fn totals(run: &Run, palette: Palette) -> String {
    let until = if run.live { now_ms() } else { run.updated_at_ms };
    text::dotted([
        status(run, palette),
        counts(run.counts.unwrap_or_default(), palette),
        text::spend(&run.usage.unwrap_or_default()),
        text::duration(until.saturating_sub(run.started_at_ms)),
    ])
}

/// A row for each phase. A run that has no phases has no rows.
pub(crate) fn phases(run: &Run, palette: Palette) -> Vec<[String; 3]> {
    if run.phases.iter().all(|phase| phase.title.is_empty()) {
        return Vec::new();
    }
    let row = |it: &Phase| {
        let tally = it.counts.filter(|tally| tally.total > 0).map(|tally| counts(tally, palette));
        [phase(it, palette), tally.unwrap_or_default(), text::spend(&it.usage.unwrap_or_default())]
    };
    run.phases.iter().map(row).collect()
}

/// A phase's icon and name.
pub(crate) fn phase(phase: &Phase, palette: Palette) -> String {
    let title = phase_name(&phase.title);
    let status = match phase.counts.unwrap_or_default() {
        Counts { total: 0, .. } => return palette.dim(format!("· {title}")),
        Counts { running: 1.., .. } => AgentStatus::Running,
        Counts { queued: 1.., .. } => AgentStatus::Queued,
        Counts { error: 1.., .. } => AgentStatus::Error,
        Counts { skipped: 1.., .. } => AgentStatus::Skipped,
        _ => AgentStatus::Done,
    };
    format!("{} {title}", icon(status, palette))
}

fn phase_name(title: &str) -> String {
    if title.is_empty() { "(no phase)".into() } else { text::fit(title, 40) }
}

fn icon(status: AgentStatus, palette: Palette) -> String {
    match status {
        AgentStatus::Done => palette.good("✓"),
        AgentStatus::Error => palette.bad("✗"),
        AgentStatus::Running => palette.busy("◆"),
        AgentStatus::Skipped => palette.warn("⊘"),
        AgentStatus::Queued | AgentStatus::Unspecified => palette.dim("·"),
    }
}

/// An agent's name, and what there is to say about it.
pub(crate) fn agent(agent: &Agent, palette: Palette) -> [String; 2] {
    let took = agent.started_at_ms.filter(|_| agent.ended_at_ms.is_some() || agent.status() == AgentStatus::Running);
    let facts = [
        agent.produced_by.as_ref().map(|_| "reused".to_owned()),
        took.map(|started| text::duration(agent.ended_at_ms.unwrap_or_else(now_ms).saturating_sub(started))),
        agent.produced_by.is_none().then(|| text::spend(&agent.usage())),
        (agent.retries > 0).then(|| format!("retry {}", agent.retries)),
        Some(hindrance(agent, palette)),
    ];
    [
        format!("{} #{} {}", icon(agent.status(), palette), agent.number, text::fit(&agent.label, 60)),
        text::dotted(facts.into_iter().flatten()),
    ]
}

/// What an agent waits for, or why it failed.
pub(crate) fn hindrance(agent: &Agent, palette: Palette) -> String {
    let waits = agent.waiting_for().map(|what| palette.warn(format!("waiting for {}", text::fit(what, 120))));
    let failed = agent.failure.as_ref().map(|failure| palette.bad(text::fit(&failure.message, 200)));
    text::dotted(waits.into_iter().chain(failed))
}

pub(crate) fn failure(failed: &FailedCall, palette: Palette) -> String {
    let number = failed.agent.map(|agent| format!("#{agent} ")).unwrap_or_default();
    let Some(failure) = &failed.failure else { return String::new() };
    let place =
        failure.location.as_ref().map(|location| palette.dim(format!(" at {}", text::line(&location.to_string()))));
    let (label, message) = (text::fit(&failed.label, 60), text::fit(&failure.message, 400));
    format!("{} {number}{label}: {message} [{}]{}", palette.bad("✗"), failure.code().name(), place.unwrap_or_default())
}

pub(crate) fn kept_name(kept: &KeptWork, palette: Palette) -> String {
    let cut_short = matches!(kept.status(), AgentStatus::Error | AgentStatus::Skipped);
    let warning =
        if cut_short { palette.warn(" (its agent did not finish, so this may be half done)") } else { String::new() };
    format!("#{} {}{warning}", kept.agent, text::fit(&kept.label, 60))
}

pub(crate) fn kept_work(kept: &[KeptWork], palette: Palette) -> String {
    let entry = |kept: &KeptWork| {
        let worktree = kept.worktree.clone().unwrap_or_default();
        let reason =
            if worktree.reason.is_empty() { "its agent has not ended".into() } else { text::line(&worktree.reason) };
        let places =
            palette.dim(text::indent(format!("branch {}\n{}", worktree.branch, worktree.path).trim_end(), "      "));
        format!("  {}: {reason}\n{places}", kept_name(kept, palette))
    };
    kept.iter().map(entry).collect()
}

/// A question and the answers that it takes.
pub(crate) fn question(open: &OpenQuestion, palette: Palette) -> String {
    let question = open.question.clone().unwrap_or_default();
    let mut out = format!("{} {}\n", palette.warn("?"), palette.bold(text::block(&question.prompt)));
    for (position, json) in question.choices_json.iter().enumerate() {
        out += &format!("  {}) {}\n", position + 1, choice(json));
    }
    let terms = question_terms(open);
    if terms.is_empty() { out } else { format!("{out}  {}\n", palette.dim(terms)) }
}

pub(crate) fn choice(json: &str) -> String {
    text::line(&serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
}

pub(crate) fn question_terms(open: &OpenQuestion) -> String {
    let question = open.question.clone().unwrap_or_default();
    let hints = [
        (question.kind() == QuestionKind::Confirm).then(|| "yes or no".to_owned()),
        question.default_json.map(|default| format!("default {}", text::fit(&default, 60))),
        question
            .timeout_ms
            .map(|timeout| format!("within {}", text::duration((open.asked_at_ms + timeout).saturating_sub(now_ms())))),
    ];
    text::dotted(hints.into_iter().flatten())
}

/// How a run came to rest, all that went wrong in it, and what to do next.
pub(crate) fn ending(run: &Run, palette: Palette) -> String {
    let id = &run.run_id;
    let mut out = if run.runner == DRY_RUNNER { calls_by_model(run) } else { text::table(phases(run, palette)) };
    out += &(totals(run, palette) + "\n");

    out.extend(run.failures.iter().take(LISTED).map(|failed| format!("  {}\n", failure(failed, palette))));
    if run.failures.len() > LISTED {
        out += &format!("  and {} more, which `convoke show {id} --json` lists\n", run.failures.len() - LISTED);
    }
    if let Some(error) = &run.error {
        out += &format!(
            "{} {}\n",
            palette.bad(format!("error[{}]:", error.code().name())),
            text::block(&error.to_string())
        );
    }
    if !run.worktrees.is_empty() {
        let work = match run.snapshot() {
            Some(_) => "The agents' work".into(),
            None => format!("Work by {}", text::counted(run.worktrees.len(), "isolated agent")),
        };
        out += &format!("{work} is kept. `convoke apply {id}` merges it into the working tree.\n");
        out += &kept_work(&run.worktrees[..run.worktrees.len().min(LISTED)], palette);
    }
    if let Some(pause) = run.pause.as_ref().filter(|pause| pause.reason() == PauseReason::UsageLimit) {
        let resets =
            pause.resets_at_ms.map(|at| format!(" It resets in {}.", text::duration(at.saturating_sub(now_ms()))));
        out +=
            &format!("The provider's quota is used up: {}{}\n", text::line(&pause.detail), resets.unwrap_or_default());
    }
    for open in &run.questions {
        let which = if run.questions.len() > 1 { format!(" --call {}", open.call) } else { String::new() };
        out += &format!("{}  Answer with `convoke answer {id} <value>{which}`.\n", question(open, palette));
    }
    let next = match run.status() {
        _ if run.live => return out,
        RunStatus::Paused | RunStatus::Interrupted => "continues it",
        RunStatus::Completed if run.failures.is_empty() => return out,
        _ if run.counts.unwrap_or_default().done == 0 => return out,
        _ => "runs it again and reuses the finished work",
    };
    out + &format!("`convoke resume {id}` {next}.\n")
}

/// What a real run would ask of each model.
fn calls_by_model(run: &Run) -> String {
    let model = |name: &str| if name.is_empty() { "(no model set)".into() } else { text::line(name) };
    text::table(
        run.models
            .iter()
            .map(|tally| [phase_name(&tally.phase), model(&tally.model), text::counted(tally.calls, "call")]),
    )
}

/// Everything about a run but its result.
pub(crate) fn whole(run: &Run, agents: &[Agent], logs: &[String], palette: Palette) -> String {
    let mut out = launch(run, palette);
    out += &format!("{}: {}\n", text::line(&run.name), text::line(&run.description));
    let by =
        if run.started_by.is_empty() { String::new() } else { format!(", started by {}", text::line(&run.started_by)) };
    out += &palette.dim(format!("{} in {}{by}", text::line(&run.script_path), text::line(&run.cwd)));
    out += "\n\n";
    let row = |it: &Agent| {
        let [name, facts] = agent(it, palette);
        [name, text::fit(&it.phase, 30), text::line(&it.model), facts]
    };
    for section in [text::table(agents.iter().map(row)), logs.iter().map(|log| text::indent(log, "│ ")).collect()] {
        if !section.is_empty() {
            out += &(section + "\n");
        }
    }
    out += &ending(run, palette);
    if run.result_json.is_some() { out + "\n" } else { out }
}

pub(crate) fn plan(plan: &ResumePlan, palette: Palette) -> String {
    let list = |agents: &[Agent]| {
        let name = |it: &Agent| format!("  #{} {}\n", it.number, text::fit(&it.label, 80));
        let rest = agents.len().checked_sub(LISTED).filter(|&rest| rest > 0).map(|rest| format!("  and {rest} more\n"));
        agents.iter().take(LISTED).map(name).chain(rest).collect::<String>()
    };
    let saved = text::spend(&plan.hits.iter().map(Agent::usage).sum());
    let keep = if plan.continues { "The run would continue, and keep" } else { "A new run would reuse" };
    let mut out = palette.bold(text::dotted([format!("{keep} {}", text::counted(plan.hits.len(), "call")), saved]))
        + "\n"
        + &list(&plan.hits);
    out += &match plan.misses.len() {
        0 => palette.bold("No agent would run live.") + "\n",
        misses => {
            let heading =
                format!("{} would run live first, then whatever waits for them", text::counted(misses, "call"));
            palette.bold(heading) + "\n" + &list(&plan.misses)
        }
    };
    if let Some(error) = &plan.error {
        out += &format!("{} {}\n", palette.bad("The script would fail:"), text::block(&error.to_string()));
    }
    if !plan.changed_paths.is_empty() {
        out += &format!(
            "{}\n",
            palette.warn("These files have changed, so resuming needs --reuse anyway or --reuse none")
        );
        out += &text::indent(&plan.changed_paths.join("\n"), "  ");
    }
    out
}

/// What a saved workflow does, and what it takes.
pub(crate) fn workflow(workflow: &SavedWorkflow, palette: Palette) -> String {
    let SavedWorkflow { name, description, when_to_use, path, parameters_json, .. } = workflow;
    let mut out =
        format!("{}: {}\n{}\n", palette.bold(text::line(name)), text::line(description), palette.dim(text::line(path)));
    if !when_to_use.is_empty() {
        out += &format!("\nWhen to use it: {}\n", text::line(when_to_use));
    }
    let parameters: Map<_, _> = serde_json::from_str(parameters_json.as_deref().unwrap_or("{}")).unwrap_or_default();
    let row = |(key, declared): (&String, &Value)| {
        let traits = text::dotted([
            if declared["required"] == true { "required".into() } else { String::new() },
            if declared["words"].is_string() { "plain words".into() } else { String::new() },
            declared.get("default").map(|default| format!("default {default}")).unwrap_or_default(),
        ]);
        let about = text::line(declared["description"].as_str().unwrap_or_default());
        [format!("  {}", text::line(key)), about, palette.dim(text::line(&traits))]
    };
    if parameters.is_empty() { out } else { out + "\n" + &text::table(parameters.iter().map(row)) }
}
