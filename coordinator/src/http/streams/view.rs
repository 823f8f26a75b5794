//! A run as the console's streams show it. Times are milliseconds since the Unix epoch.

use std::collections::BTreeMap;

use convoke_proto::{self as proto, BudgetKind, RunStatus};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    api::may_control,
    json::{Counts, Failure, Question, Usage, filled, names},
};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunSummary<'a> {
    run_id: &'a str,
    name: &'a str,
    description: &'a str,
    #[schema(schema_with = names::run_status)]
    status: &'static str,
    /// Some process owns it. A paused run that is live goes on as soon as it is answered.
    live: bool,
    /// Still running, but it starts nothing more.
    pausing: bool,
    #[schema(schema_with = names::pause_reason)]
    pause_reason: Option<&'static str>,
    pause_detail: Option<&'a str>,
    resets_at: Option<u64>,
    resumed_from: Option<&'a str>,
    dry_run: bool,
    current_phase: Option<&'a str>,
    counts: Counts,
    usage: Usage,
    failure_count: u32,
    question_count: usize,
    error: Option<Failure<'a>>,
    started_by: Option<&'a str>,
    stopped_by: Option<&'a str>,
    started_at: u64,
    updated_at: u64,
    /// The caller may pause, resume, stop, answer and delete it.
    can_control: bool,
}

impl<'a> RunSummary<'a> {
    pub(super) fn new(run: &'a proto::Run, failure_count: u32, caller: &proto::Caller) -> Self {
        let pause = run.pause.as_ref();
        Self {
            run_id: &run.run_id,
            name: &run.name,
            description: &run.description,
            status: run.status().name(),
            live: run.live,
            pausing: run.status() == RunStatus::Running && pause.is_some(),
            pause_reason: pause.map(|pause| pause.reason().name()),
            pause_detail: pause.and_then(|pause| filled(&pause.detail)),
            resets_at: pause.and_then(|pause| pause.resets_at_ms),
            resumed_from: filled(&run.resumed_from),
            dry_run: run.runner == proto::DRY_RUNNER,
            current_phase: filled(&run.current_phase),
            counts: run.counts.unwrap_or_default().into(),
            usage: run.usage.unwrap_or_default().into(),
            failure_count,
            question_count: run.questions.len(),
            error: run.error.as_ref().map(Failure::from),
            started_by: filled(&run.started_by),
            stopped_by: filled(&run.stopped_by),
            started_at: run.started_at_ms,
            updated_at: run.updated_at_ms,
            can_control: may_control(caller, run),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunView<'a> {
    #[serde(flatten)]
    summary: RunSummary<'a>,
    cwd: &'a str,
    script_path: &'a str,
    model: Option<&'a str>,
    runner: &'a str,
    concurrency: u32,
    questions: Vec<Question<'a>>,
    /// By position, from 0. It is not an array, so that a patch can change one phase.
    #[schema(value_type = BTreeMap<String, PhaseView>)]
    phases: BTreeMap<usize, PhaseView<'a>>,
    models: BTreeMap<&'a str, ModelView>,
    budgets: Budgets,
    /// What the reused calls had cost.
    saved: Usage,
    /// What a queued agent waits for, unless it says otherwise.
    queued_for: &'a str,
    /// The times when it was paused, or had no process.
    pauses: Vec<Pause>,
}

#[derive(Serialize, ToSchema)]
struct PhaseView<'a> {
    /// Null for the calls made outside any phase.
    title: Option<&'a str>,
    counts: Counts,
    usage: Usage,
    /// In tokens.
    budget: Option<Budget>,
}

#[derive(Serialize, ToSchema)]
struct ModelView {
    calls: u32,
    usage: Usage,
}

#[derive(Serialize, ToSchema)]
struct Budgets {
    tokens: Option<Budget>,
    output: Option<Budget>,
    cost: Option<Budget>,
}

#[derive(Serialize, ToSchema)]
struct Budget {
    limit: f64,
    spent: f64,
}

/// In milliseconds since the run started.
#[derive(Serialize, ToSchema)]
struct Pause {
    from: u64,
    to: Option<u64>,
}

impl<'a> RunView<'a> {
    pub(super) fn new(run: &'a proto::Run, insight: &'a proto::Insight, caller: &proto::Caller) -> Self {
        let budget = |kind, phase: Option<&str>| {
            let found = insight.budgets.iter().find(|it| it.kind() == kind && it.phase.as_deref() == phase);
            found.map(|it| Budget { limit: it.limit, spent: it.spent })
        };
        let phases = run.phases.iter().map(|phase| PhaseView {
            title: filled(&phase.title),
            counts: phase.counts.unwrap_or_default().into(),
            usage: phase.usage.unwrap_or_default().into(),
            budget: budget(BudgetKind::Tokens, Some(&phase.title)),
        });
        let mut models = BTreeMap::<_, (u32, proto::Usage)>::new();
        for tally in &run.models {
            let (calls, usage) = models.entry(tally.model.as_str()).or_default();
            *calls += tally.calls;
            *usage += tally.usage.unwrap_or_default();
        }
        let models =
            models.into_iter().map(|(model, (calls, usage))| (model, ModelView { calls, usage: usage.into() }));
        let since_start = |at_ms: u64| at_ms.saturating_sub(run.started_at_ms);
        let pauses =
            insight.pauses.iter().map(|it| Pause { from: since_start(it.from_ms), to: it.to_ms.map(since_start) });
        Self {
            summary: RunSummary::new(run, insight.failure_count, caller),
            cwd: &run.cwd,
            script_path: &run.script_path,
            model: filled(&run.model),
            runner: &run.runner,
            concurrency: run.limits().slots(),
            questions: run.questions.iter().filter_map(Question::of).collect(),
            phases: phases.enumerate().collect(),
            models: models.collect(),
            budgets: Budgets {
                tokens: budget(BudgetKind::Tokens, None),
                output: budget(BudgetKind::Output, None),
                cost: budget(BudgetKind::Cost, None),
            },
            saved: insight.saved.unwrap_or_default().into(),
            queued_for: &insight.queued_for,
            pauses: pauses.collect(),
        }
    }
}
