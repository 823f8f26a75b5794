//! The JSON that scripts and other programs read. Unlike the messages behind it, it holds values as JSON, not as text.

mod agent;
pub(crate) mod names;
mod script;

use convoke_proto as proto;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;

pub(crate) use self::{agent::Answer, script::Outline};
pub use self::{
    agent::{Agent, AgentDetail},
    script::{Checked, Workflow},
};

/// JSON text, written as the value that it holds.
#[derive(Clone, Copy, ToSchema)]
#[schema(as = Json, value_type = Value)]
pub struct Embedded<'a>(pub &'a str);

impl Serialize for Embedded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run<'a> {
    run_id: &'a str,
    name: &'a str,
    #[schema(schema_with = names::run_status)]
    status: &'static str,
    resumed_from: Option<&'a str>,
    #[schema(schema_with = names::pause_reason)]
    pause_reason: Option<&'static str>,
    /// Still running, but it starts nothing more.
    pausing: bool,
    pause_detail: Option<&'a str>,
    resets_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Embedded<'a>>,
    error: Option<Failure<'a>>,
    script_path: &'a str,
    cwd: &'a str,
    model: Option<&'a str>,
    dry_run: bool,
    counts: Counts,
    failures: Vec<FailedCall<'a>>,
    worktrees: Vec<KeptWork<'a>>,
    usage: Usage,
    phases: Vec<Phase<'a>>,
    questions: Vec<Question<'a>>,
    started_at: String,
    updated_at: String,
    started_by: Option<&'a str>,
    stopped_by: Option<&'a str>,
}

impl<'a> Run<'a> {
    pub fn with_result(run: &'a proto::Run) -> Self {
        Self { result: Some(Embedded(run.result_json.as_deref().unwrap_or("null"))), ..Self::listed(run) }
    }

    pub fn listed(run: &'a proto::Run) -> Self {
        let phase = |phase: &'a proto::Phase| {
            let models = run.models.iter().filter(|tally| tally.phase == phase.title);
            Phase {
                title: filled(&phase.title),
                counts: phase.counts.unwrap_or_default().into(),
                usage: phase.usage.unwrap_or_default().into(),
                models: models.map(|tally| ModelTally { model: filled(&tally.model), calls: tally.calls }).collect(),
            }
        };
        let pause = run.pause.as_ref().filter(|_| run.status() == proto::RunStatus::Paused);
        Self {
            run_id: &run.run_id,
            name: &run.name,
            status: run.status().name(),
            resumed_from: filled(&run.resumed_from),
            pause_reason: pause.map(|pause| pause.reason().name()),
            pausing: run.status() == proto::RunStatus::Running && run.pause.is_some(),
            pause_detail: pause.and_then(|pause| filled(&pause.detail)),
            resets_at: pause.and_then(|pause| pause.resets_at_ms).map(time),
            result: None,
            error: run.error.as_ref().map(Failure::from),
            script_path: &run.script_path,
            cwd: &run.cwd,
            model: filled(&run.model),
            dry_run: run.runner == proto::DRY_RUNNER,
            counts: run.counts.unwrap_or_default().into(),
            failures: run.failures.iter().map(FailedCall::from).collect(),
            worktrees: run.worktrees.iter().map(KeptWork::from).collect(),
            usage: run.usage.unwrap_or_default().into(),
            phases: run.phases.iter().map(phase).collect(),
            questions: run.questions.iter().filter_map(Question::of).collect(),
            started_at: time(run.started_at_ms),
            updated_at: time(run.updated_at_ms),
            started_by: filled(&run.started_by),
            stopped_by: filled(&run.stopped_by),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Counts {
    total: u32,
    done: u32,
    running: u32,
    queued: u32,
    error: u32,
    skipped: u32,
    reused: u32,
}

impl From<proto::Counts> for Counts {
    fn from(proto::Counts { total, done, running, queued, error, skipped, reused }: proto::Counts) -> Self {
        Self { total, done, running, queued, error, skipped, reused }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Usage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    total: u64,
    cost: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unreported: bool,
}

impl From<proto::Usage> for Usage {
    fn from(usage: proto::Usage) -> Self {
        let proto::Usage { input, output, cache_read, cache_write, unreported, .. } = usage;
        Self { input, output, cache_read, cache_write, total: usage.total(), cost: usage.known_cost(), unreported }
    }
}

#[derive(Serialize, ToSchema)]
struct Phase<'a> {
    title: Option<&'a str>,
    counts: Counts,
    usage: Usage,
    models: Vec<ModelTally<'a>>,
}

#[derive(Serialize, ToSchema)]
struct ModelTally<'a> {
    model: Option<&'a str>,
    calls: u32,
}

#[derive(Serialize, ToSchema)]
pub struct Failure<'a> {
    code: &'static str,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<String>,
}

impl<'a> From<&'a proto::Failure> for Failure<'a> {
    fn from(failure: &'a proto::Failure) -> Self {
        Self {
            code: failure.code().name(),
            message: &failure.message,
            location: failure.location.as_ref().map(ToString::to_string),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct FailedCall<'a> {
    agent: Option<u32>,
    label: &'a str,
    #[serde(flatten)]
    #[schema(value_type = Failure)]
    failure: Option<Failure<'a>>,
}

impl<'a> From<&'a proto::FailedCall> for FailedCall<'a> {
    fn from(failed: &'a proto::FailedCall) -> Self {
        Self { agent: failed.agent, label: &failed.label, failure: failed.failure.as_ref().map(Failure::from) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct KeptWork<'a> {
    agent: u32,
    label: &'a str,
    #[schema(schema_with = names::agent_status)]
    status: &'static str,
    branch: Option<&'a str>,
    path: Option<&'a str>,
    reason: Option<&'a str>,
}

impl<'a> From<&'a proto::KeptWork> for KeptWork<'a> {
    fn from(kept: &'a proto::KeptWork) -> Self {
        let field = |of: fn(&proto::Worktree) -> &str| kept.worktree.as_ref().map(of).and_then(filled);
        Self {
            agent: kept.agent,
            label: &kept.label,
            status: kept.status().name(),
            branch: field(|it| &it.branch),
            path: field(|it| &it.path),
            reason: field(|it| &it.reason),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Question<'a> {
    call: u32,
    prompt: &'a str,
    #[schema(schema_with = names::question_kind)]
    kind: &'static str,
    choices: Vec<Embedded<'a>>,
    default: Option<Embedded<'a>>,
}

impl<'a> Question<'a> {
    pub(crate) fn of(open: &'a proto::OpenQuestion) -> Option<Self> {
        let question = open.question.as_ref()?;
        let kind = match question.kind() {
            proto::QuestionKind::Confirm | proto::QuestionKind::Unspecified => "confirm",
            proto::QuestionKind::Input => "input",
            proto::QuestionKind::Select => "select",
        };
        let choices = question.choices_json.iter().map(|choice| Embedded(choice)).collect();
        Some(Self {
            call: open.call,
            prompt: &question.prompt,
            kind,
            choices,
            default: question.default_json.as_deref().map(Embedded),
        })
    }
}

/// One line of `watch --json`.
#[derive(Serialize)]
pub struct Event<'a> {
    #[serde(flatten)]
    kind: EventKind<'a>,
    at: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum EventKind<'a> {
    Agent(Agent<'a>),
    Log { message: &'a str },
    Notice { message: &'a str },
    Phase { title: &'a str },
    Failure(FailedCall<'a>),
    Run(Box<Run<'a>>),
}

impl<'a> Event<'a> {
    pub fn of(event: &'a proto::RunEvent) -> Option<Self> {
        let kind = match event.kind.as_ref()? {
            proto::run_event::Kind::Agent(agent) => EventKind::Agent(agent.into()),
            proto::run_event::Kind::Log(message) => EventKind::Log { message },
            proto::run_event::Kind::Notice(message) => EventKind::Notice { message },
            proto::run_event::Kind::Phase(title) => EventKind::Phase { title },
            proto::run_event::Kind::Failure(failed) => EventKind::Failure(failed.into()),
        };
        Some(Self { kind, at: time(event.at_ms) })
    }

    pub fn of_run(run: &'a proto::Run) -> Self {
        Self { kind: EventKind::Run(Box::new(Run::with_result(run))), at: time(run.updated_at_ms) }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan<'a> {
    continues: bool,
    hits: Vec<Agent<'a>>,
    misses: Vec<Agent<'a>>,
    changed_paths: &'a [String],
    error: Option<Failure<'a>>,
}

impl<'a> From<&'a proto::ResumePlan> for Plan<'a> {
    fn from(plan: &'a proto::ResumePlan) -> Self {
        Self {
            continues: plan.continues,
            hits: plan.hits.iter().map(Agent::from).collect(),
            misses: plan.misses.iter().map(Agent::from).collect(),
            changed_paths: &plan.changed_paths,
            error: plan.error.as_ref().map(Failure::from),
        }
    }
}

/// The limits among a request's fields. Flattening a struct of them into the request would let a misspelt key pass.
macro_rules! limits_in {
    ($request:expr) => {
        convoke_proto::Limits {
            concurrency: $request.concurrency,
            max_agents: $request.max_agents,
            retries: $request.agent_retries,
            agent_timeout_ms: $request.agent_timeout_ms,
            token_budget: $request.token_budget,
            output_budget: $request.output_budget,
            max_cost: $request.max_cost,
        }
    };
}
pub(crate) use limits_in;

/// Typed args are JSON when they parse as JSON, and text unless they look like broken JSON.
pub fn args_from_text(text: &str, source: &str) -> Result<String, String> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => Ok(text.trim().to_owned()),
        Err(error) if text.trim_start().starts_with(['{', '[']) => Err(format!(
            "{source} starts like JSON but is not: {error}. Mend it or, if it is meant as text, pass it as a JSON string"
        )),
        Err(_) => Ok(serde_json::Value::from(text).to_string()),
    }
}

/// The text that a result holds for people, as each built-in's does.
pub fn prose(result_json: &str) -> Option<String> {
    let fields: std::collections::HashMap<String, &RawValue> = serde_json::from_str(result_json).ok()?;
    let text = |key: &str| serde_json::from_str::<String>(fields.get(key)?.get()).ok();
    ["report", "synthesis"].into_iter().filter_map(text).find(|text| !text.trim().is_empty())
}

pub(crate) fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn time(at_ms: u64) -> String {
    jiff::Timestamp::from_millisecond(at_ms as i64).unwrap_or(jiff::Timestamp::MAX).to_string()
}
