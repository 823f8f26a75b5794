//! Starting and resuming runs.

use axum::extract::Path;
use convoke_proto::{
    ResumeRunRequest, ReuseRule, RunOptions, Script, StartRunRequest, WorkflowSource, Workspace, WorkspaceKind,
    control_service_server::ControlService, resume_run_response::Outcome, workflow_source::Source,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api, Session,
    error::{ApiError, Body, Reply, json},
    runs::Done,
};
use crate::{Control, json as shapes};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(start_run)).routes(routes!(resume_run))
}

/// Declares a request with the options of a run. Flattening a struct into it would let a misspelt `dryRun` pass.
macro_rules! with_run_options {
    (struct $name:ident { $($own:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct $name {
            $($own)*
            /// What the script sees as `args`.
            #[schema(value_type = Option<Value>)]
            args: Option<Box<RawValue>>,
            /// In place of `args`: JSON if it parses as JSON, and otherwise a string.
            args_text: Option<String>,
            model: Option<String>,
            runner: Option<String>,
            dry_run: Option<bool>,
            dry_run_delay_ms: Option<u64>,
            concurrency: Option<u32>,
            max_agents: Option<u32>,
            agent_retries: Option<u32>,
            agent_timeout_ms: Option<u64>,
            token_budget: Option<u64>,
            output_budget: Option<u64>,
            /// In US dollars.
            max_cost: Option<f64>,
            /// Drops the budgets that would be taken from the configuration or the earlier run.
            no_budget: Option<bool>,
            /// Nobody will answer a checkpoint, so it takes its default if it has one.
            headless: Option<bool>,
        }

        impl $name {
            fn options(&self) -> Reply<RunOptions> {
                let args_json = match (&self.args, self.args_text.as_deref().filter(|it| !it.trim().is_empty())) {
                    (Some(_), Some(_)) => return Err(ApiError::invalid("give args or argsText, not both")),
                    (_, Some(text)) => Some(shapes::args_from_text(text, "argsText").map_err(ApiError::invalid)?),
                    (args, None) => args.as_ref().map(|args| args.get().to_owned()),
                };
                Ok(RunOptions {
                    args_json,
                    model: self.model.clone(),
                    runner: self.runner.clone(),
                    limits: Some(shapes::limits_in!(self)),
                    headless: self.headless.unwrap_or_default(),
                    dry_run: self.dry_run,
                    dry_run_delay_ms: self.dry_run_delay_ms,
                    no_budget: self.no_budget.unwrap_or_default(),
                    ..RunOptions::default()
                })
            }
        }
    };
}

with_run_options! {
    struct StartRequest {
        /// Comes before `name`.
        script: Option<String>,
        /// A saved or built-in workflow.
        name: Option<String>,
        /// By default `shared`, but `none` on a team's server.
        workspace: Option<WorkspaceChoice>,
        /// A repeat of a key returns the run that it first started.
        idempotency_key: Option<String>,
    }
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum WorkspaceChoice {
    /// An empty folder.
    None,
    /// The server's folder.
    Shared,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Started {
    run_id: String,
}

pub(super) fn script(source: String) -> Script {
    Script { path: "<script>".into(), source, meta_json: None }
}

/// Start a run
#[utoipa::path(post, path = "/api/runs", tag = "runs", request_body = StartRequest, responses((status = OK, body = Started)))]
async fn start_run(session: Session, Body(request): Body<StartRequest>) -> Reply {
    let mut options = request.options()?;
    options.workspace = request.workspace.map(|choice| match choice {
        WorkspaceChoice::None => Workspace { kind: WorkspaceKind::None.into(), ..Workspace::default() },
        WorkspaceChoice::Shared => Workspace { kind: WorkspaceKind::Shared.into(), ..Workspace::default() },
    });
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let source = given(request.script).map(script).map(Source::Script).or(given(request.name).map(Source::Name));
    let request = StartRunRequest {
        workflow: Some(WorkflowSource { source }),
        cwd: session.cwd(),
        options: Some(options),
        idempotency_key: request.idempotency_key.unwrap_or_default(),
    };
    let run = session.call(Control::start_run, request).await?.run.unwrap_or_default();
    json(Started { run_id: run.run_id })
}

with_run_options! {
    struct ResumeRequest {
        /// An edited script.
        script: Option<String>,
        /// Agents that must run again, and with them all that came of their answers.
        rerun: Option<Vec<u32>>,
        reuse: Option<Reuse>,
        keep_failures: Option<bool>,
        /// Only say what would be reused.
        plan: Option<bool>,
    }
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
enum Reuse {
    Cause,
    Anyway,
    Prefix,
    None,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Resumed<'a> {
    #[serde(flatten)]
    done: Done,
    /// The same run if it was continued, and otherwise a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<&'a str>,
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<shapes::Plan<'a>>,
}

/// Continue a run, or resume it as a new run that reuses its work
#[utoipa::path(
    post, path = "/api/runs/{id}/resume", tag = "runs",
    request_body = Option<ResumeRequest>, responses((status = OK, body = Resumed))
)]
async fn resume_run(session: Session, Path(id): Path<String>, Body(request): Body<ResumeRequest>) -> Reply {
    let rule = match request.reuse {
        None | Some(Reuse::Cause) => ReuseRule::Unspecified,
        Some(Reuse::Anyway) => ReuseRule::Anyway,
        Some(Reuse::Prefix) => ReuseRule::Prefix,
        Some(Reuse::None) => ReuseRule::None,
    };
    let request = ResumeRunRequest {
        run_id: id,
        options: Some(request.options()?),
        script: request.script.map(script),
        rule: rule.into(),
        rerun: request.rerun.unwrap_or_default(),
        keep_failures: request.keep_failures.unwrap_or_default(),
        plan: request.plan.unwrap_or_default(),
    };
    let (done, response) = Done::of(session.call(Control::resume_run, request).await)?;
    let (run_id, plan) = match &response.outcome {
        Some(Outcome::Run(run)) => (Some(run.run_id.as_str()), None),
        Some(Outcome::Plan(plan)) => (None, Some(plan.into())),
        None => (None, None),
    };
    json(Resumed { done, run_id, notes: &response.notes, plan })
}
