//! What keys do to runs and to saved workflows.

use convoke_coordinator::CHANGED_TREE_ADVICE;
use convoke_proto::{
    AgentCommand, AnswerCheckpointRequest, ControlAgentRequest, DeleteWorkflowRequest, GetSourceRequest,
    GetWorkflowRequest, PauseRunRequest, ResumeRunRequest, ReuseRule, Run, SaveWorkflowRequest, SavedWorkflow, Scope,
    StopRunRequest, resume_run_response::Outcome as Resumed,
};

use super::Launcher;
use crate::{
    client::{Client, Target, catalog::own_workflows},
    commands::{Launch, steer},
    exit::Error,
    ui::{self, Palette, report},
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    Pause(String),
    Stop(String),
    Resume(String, ReuseRule),
    Delete(String),
    Answer(AnswerCheckpointRequest),
    Steer(String, AgentCommand),
    Save {
        run_id: String,
        name: String,
        scope: Scope,
        overwrite: bool,
    },
    /// By its path, since several files can go by one name.
    DeleteWorkflow(String),
    DeleteTeamWorkflow(String),
    ShowScript(String),
    ShowTeamWorkflow(String),
}

pub(super) struct Done {
    pub(super) message: String,
    pub(super) effect: Effect,
}

pub(super) enum Effect {
    None,
    Changed(Run),
    Launched(Run),
    Deleted(String),
    SavedWorkflows,
    /// Nothing was done, and the message says why. This could be done instead.
    Offer {
        question: &'static str,
        action: Action,
    },
    Script {
        title: String,
        source: String,
        args_json: Option<String>,
    },
    TeamWorkflow(SavedWorkflow),
}

impl Done {
    pub(super) fn changed_saved_workflows(&self) -> bool {
        matches!(self.effect, Effect::SavedWorkflows)
    }
}

#[derive(Clone)]
pub(super) struct Actor {
    pub(super) client: Client,
    pub(super) target: Target,
    pub(super) cwd: String,
    pub(super) launch: Option<Launcher>,
}

impl Actor {
    pub(super) async fn act(self, action: Action) -> Result<Done, Error> {
        let (done, said) = ui::overhear(self.perform(action)).await;
        done.map(|(message, effect)| Done { message: format!("{message}\n{said}").trim().to_owned(), effect })
    }

    async fn perform(&self, action: Action) -> Result<(String, Effect), Error> {
        let client = &self.client;
        Ok(match action {
            Action::Pause(run_id) => {
                let run = client.pause_run(PauseRunRequest { run_id }).await?.run.unwrap_or_default();
                (steer::state_after_asking(&run), Effect::Changed(run))
            }
            Action::Stop(run_id) => {
                let run = client.stop_run(StopRunRequest { run_id }).await?.run.unwrap_or_default();
                (steer::state_after_asking(&run), Effect::Changed(run))
            }
            Action::Resume(run_id, rule) => match self.resume(run_id.clone(), rule).await {
                Err(ref error) if let Some(changes) = error.message.strip_suffix(CHANGED_TREE_ADVICE) => {
                    let question = "Reuse those answers anyway? To run everything again, say no and press r.";
                    let action = Action::Resume(run_id, ReuseRule::Anyway);
                    (format!("Not resumed: {changes}"), Effect::Offer { question, action })
                }
                resumed => resumed?,
            },
            Action::Delete(run_id) => {
                let run_id = steer::delete(client, run_id, false).await?;
                (format!("Deleted {run_id}."), Effect::Deleted(run_id))
            }
            Action::Answer(request) => {
                let run = client.answer_checkpoint(request).await?.run.unwrap_or_default();
                let waits = !run.live && !run.status().is_finished() && !run.is_served();
                (if waits { "Answered. Press c to continue the run." } else { "Answered." }.into(), Effect::None)
            }
            Action::Steer(run_id, command) => {
                let message = steer::agent_after_asking(&command);
                client.control_agent(ControlAgentRequest { run_id, command: Some(command) }).await?;
                (message, Effect::None)
            }
            Action::Save { run_id, name, scope, overwrite } => {
                let script = client.get_source(GetSourceRequest { run_id }).await?.script;
                let cwd = self.cwd.clone();
                let request =
                    SaveWorkflowRequest { name, cwd, scope: scope.into(), script, description: None, overwrite };
                let saved = own_workflows(&self.cwd)?.save(&request)?;
                let backup = Some(saved.backup_path).filter(|path| !path.is_empty());
                let backup = backup.map(|path| format!(" The script that it replaced is now {path}."));
                let path = saved.workflow.unwrap_or_default().path;
                (format!("Saved as {path}.{}", backup.unwrap_or_default()), Effect::SavedWorkflows)
            }
            Action::DeleteWorkflow(path) => {
                std::fs::remove_file(&path).map_err(|error| Error::failed(format!("cannot delete {path}: {error}")))?;
                (format!("Deleted {path}."), Effect::SavedWorkflows)
            }
            Action::DeleteTeamWorkflow(name) => {
                let request = DeleteWorkflowRequest { name, cwd: String::new(), scope: Scope::User.into() };
                (format!("Deleted {}.", client.delete_workflow(request).await?.path), Effect::SavedWorkflows)
            }
            Action::ShowScript(run_id) => {
                let found = client.get_source(GetSourceRequest { run_id: run_id.clone() }).await?;
                let source = found.script.unwrap_or_default().source;
                (String::new(), Effect::Script { title: run_id, source, args_json: found.args_json })
            }
            Action::ShowTeamWorkflow(name) => {
                let found = client.get_workflow(GetWorkflowRequest { name, cwd: String::new() }).await?;
                (String::new(), Effect::TeamWorkflow(found.workflow.unwrap_or_default()))
            }
        })
    }

    async fn resume(&self, run_id: String, rule: ReuseRule) -> Result<(String, Effect), Error> {
        let launch = Launch::Resume(ResumeRunRequest { run_id, rule: rule.into(), ..Default::default() });
        let response = match &self.launch {
            Some(host) => host(launch).await?,
            None => launch.in_background(&self.target).await?,
        };
        let Some(Resumed::Run(run)) = response.outcome else { return Err(Error::failed("the run did not start")) };
        let notes: String = response.notes.iter().map(|note| report::note(note, Palette::new(false))).collect();
        Ok((format!("{} is running.\n{notes}", run.run_id), Effect::Launched(run)))
    }
}
