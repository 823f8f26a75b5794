//! `workflow_control`.

use std::time::Duration;

use convoke_proto::{
    AgentStatus, AnswerCheckpointRequest, GetRunRequest, ListRunsRequest, ListWorkflowsRequest, PauseRunRequest,
    ResumeRunRequest, Run, RunStatus, StopRunRequest,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tonic::Status;

use super::{
    Backend, Call, HostTools, Reply, Result,
    input::{self, Reuse},
    summary::{self, allowed_actions},
};
use crate::json;

pub(super) const ACTIONS: [&str; 9] =
    ["list", "workflows", "status", "wait", "result", "answer", "pause", "resume", "stop"];
const USUAL_WAIT_MS: u64 = 50_000;
const RUNS_LISTED: u32 = 20;
const LABELS_LISTED: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Input {
    action: String,
    run_id: Option<String>,
    timeout_ms: Option<u64>,
    offset: usize,
    answer: Option<Value>,
    call: Option<u32>,
    reuse: Option<Reuse>,
}

impl<B: Backend> HostTools<B> {
    pub(super) async fn control(&self, arguments: Map<String, Value>, call: &Call) -> Reply {
        let given = |key| arguments.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (action, run_id) = (given("action"), given("runId"));
        let acted = async { self.act(input::read(arguments)?, call).await };
        let (result, Reply { text, details, is_error }) = match acted.await {
            Ok(done) => done,
            Err(status) => {
                let allowed = self.get(&run_id).await.map_or(vec!["list"], |run| allowed_actions(&run));
                let text = format!("\n{}\nallowedActions={}", status.message(), allowed.join(","));
                let details = json!({ "runId": run_id, "error": status.message(), "allowedActions": allowed });
                ("error", Reply { text, details, is_error: true })
            }
        };
        let mut all = Map::from_iter([("action".into(), action.as_str().into()), ("result".into(), result.into())]);
        all.extend(details.as_object().cloned().unwrap_or_default());
        Reply { text: format!("action={action} result={result}{text}"), details: all.into(), is_error }
    }

    /// One word for what was done, and what there is to tell.
    async fn act(&self, input: Input, call: &Call) -> Result<(&'static str, Reply)> {
        let action = input.action.as_str();
        let run = match (action, &input.run_id) {
            ("list", _) => return Ok(("ok", self.list().await?)),
            ("workflows", _) => return Ok(("ok", self.workflows().await?)),
            _ if !ACTIONS.contains(&action) => {
                return Err(Status::invalid_argument(format!("`action` must be one of {}", ACTIONS.join(", "))));
            }
            (_, None) => return Err(Status::invalid_argument(format!("`{action}` needs a `runId`"))),
            (_, Some(run_id)) => self.get(run_id).await?,
        };
        // Waiting for a run that has just ended is no mistake.
        if action != "wait" && !allowed_actions(&run).contains(&action) {
            let status = run.status().name();
            return Err(Status::failed_precondition(format!(
                "{} is {status}, so `{action}` does not apply",
                run.run_id
            )));
        }
        let (run_id, mut notes) = (run.run_id.clone(), Vec::new());
        let mut resume = async || {
            let request =
                ResumeRunRequest { run_id: run_id.clone(), rule: input::rule(input.reuse), ..Default::default() };
            let resumed;
            (resumed, notes) = self.resume(request).await?;
            self.files.keep_up(self.backend.clone(), &resumed);
            Ok::<_, Status>(Some(resumed))
        };
        let (result, run) = match action {
            "result" => return Ok(("ok", summary::result_page(&run, input.offset))),
            "wait" => {
                let patience = Duration::from_millis(input.timeout_ms.unwrap_or(USUAL_WAIT_MS));
                ("ok", Some(self.wait(&run_id, Some(patience), call).await?))
            }
            "pause" => ("paused", self.backend.pause_run(PauseRunRequest { run_id: run_id.clone() }).await?.run),
            "stop" => ("stopped", self.backend.stop_run(StopRunRequest { run_id: run_id.clone() }).await?.run),
            "resume" => ("resumed", resume().await?),
            "answer" => {
                let answer = input.answer.as_ref().ok_or_else(|| Status::invalid_argument("give the `answer`"))?;
                let answer = answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
                let request = AnswerCheckpointRequest { run_id: run_id.clone(), answer, call: input.call };
                let answered = self.backend.answer_checkpoint(request).await?.run;
                let rests = answered.as_ref().is_some_and(waits_only_for_a_process);
                ("answered", if rests { resume().await? } else { answered })
            }
            _ => ("ok", Some(Run { result_json: None, ..run })),
        };
        let run = run.unwrap_or_default();
        let (active, mut report) = (self.active_labels(&run).await, self.report(&run, None, notes).await);
        report.details["activeLabels"] = active.as_slice().into();
        let text = format!(" {}\n{}", summary::fields(&run, &active), report.text);
        Ok((
            result,
            Reply { text, details: json!({ "run": report.details }), is_error: action == "wait" && report.is_error },
        ))
    }

    async fn list(&self) -> Result<Reply> {
        let request = ListRunsRequest { cwd: self.cwd.clone(), limit: RUNS_LISTED, ..Default::default() };
        let runs = self.backend.list_runs(request).await?.runs;
        let (mut text, mut listed) = (format!(" runs={}", runs.len()), Vec::new());
        for run in &runs {
            let active = self.active_labels(run).await;
            text += &format!("\n{}", summary::fields(run, &active));
            let mut brief = summary::brief(run);
            brief["activeLabels"] = active.into();
            listed.push(brief);
        }
        Ok(Reply { text, details: json!({ "runs": listed }), is_error: false })
    }

    async fn workflows(&self) -> Result<Reply> {
        let request = ListWorkflowsRequest { cwd: self.cwd.clone(), with_scripts: false };
        let workflows = self.backend.list_workflows(request).await?.workflows;
        let listed: Vec<_> =
            workflows.iter().filter(|it| !it.shadowed).map(|it| json!(json::Workflow::from(it))).collect();
        let text = listed.iter().fold(String::new(), |text, workflow| format!("{text}\n{workflow}"));
        Ok(Reply { text, details: json!({ "workflows": listed }), is_error: false })
    }

    async fn active_labels(&self, run: &Run) -> Vec<String> {
        if run.counts.is_none_or(|counts| counts.running == 0) {
            return Vec::new();
        }
        let whole = self.backend.get_run(GetRunRequest { run_id: run.run_id.clone(), with_agents: true }).await;
        let running = whole.into_iter().flat_map(|it| it.agents).filter(|agent| agent.status() == AgentStatus::Running);
        running.take(LABELS_LISTED).map(|agent| agent.label).collect()
    }
}

/// It paused for questions that have all been answered, and no server will take it up unasked.
fn waits_only_for_a_process(run: &Run) -> bool {
    let served = run.settings.as_ref().is_some_and(|settings| settings.served);
    let for_questions =
        run.pause.as_ref().is_some_and(|pause| pause.reason() == convoke_proto::PauseReason::Checkpoint);
    run.status() == RunStatus::Paused && for_questions && run.questions.is_empty() && !run.live && !served
}
