//! The commands that control a run from outside: `pause`, `stop`, `answer`, `cancel`, `restart`, `message` and `rm`.

use convoke_coordinator::{export, json};
use convoke_proto::{
    AgentCommand, AnswerCheckpointRequest, ControlAgentRequest, DeleteRunRequest, PauseRunRequest, Run, RunStatus,
    agent_command,
};
use serde_json::json;

use super::kept;
use crate::{
    Outcome,
    args::AgentId,
    client::{Client, Target},
    config::Folders,
    exit::{Error, Exit},
    ui,
};

pub(super) async fn pause(target: &Target, run_id: String, json: bool) -> Outcome {
    let client = target.client()?;
    let run = client.pause_run(PauseRunRequest { run_id }).await?.run.unwrap_or_default();
    done(&run, &state_after_asking(&run), json)
}

pub(super) async fn stop(target: &Target, run_id: String, json: bool) -> Outcome {
    let client = target.client()?;
    let run = client.stop_surely(&run_id).await?;
    done(&run, &state_after_asking(&run), json)
}

/// How a run stands that has been asked to pause or to stop.
pub(crate) fn state_after_asking(run: &Run) -> String {
    match run.status() {
        RunStatus::Running => format!("{} will pause once its requests in flight have finished.", run.run_id),
        status => format!("{} is {}.", run.run_id, status.name()),
    }
}

pub(super) async fn answer(
    target: &Target,
    run_id: String,
    answer: String,
    question: Option<u32>,
    json: bool,
) -> Outcome {
    let client = target.client()?;
    let request = AnswerCheckpointRequest { run_id, answer, call: question };
    let run = client.answer_checkpoint(request).await?.run.unwrap_or_default();
    let waits = !run.live && !run.status().is_finished();
    let next =
        if waits { format!("`convoke resume {}` continues the run", run.run_id) } else { "The run goes on".into() };
    done(&run, &format!("Answered. {next}."), json)
}

fn done(run: &Run, message: &str, json: bool) -> Outcome {
    ui::say(&format!("{message}\n"));
    if json {
        ui::print_json(&json::Run::listed(run))?;
    }
    Ok(Exit::Done)
}

pub(super) async fn agent(
    target: &Target,
    AgentId { run, agent }: AgentId,
    command: agent_command::Kind,
    json: bool,
) -> Outcome {
    let client = target.client()?;
    let command = AgentCommand { agent, kind: Some(command) };
    let done = agent_after_asking(&command);
    client.control_agent(ControlAgentRequest { run_id: run.id, command: Some(command) }).await?;
    ui::say(&format!("{done}\n"));
    if json {
        ui::print_json(&json!({ "agent": agent }))?;
    }
    Ok(Exit::Done)
}

pub(crate) fn agent_after_asking(command: &AgentCommand) -> String {
    let done = match command.kind {
        Some(agent_command::Kind::Cancel(_)) => "has ended",
        Some(agent_command::Kind::Restart(_)) => "starts again",
        Some(agent_command::Kind::Message(_)) | None => "will read that on its next turn",
    };
    format!("Agent {} {done}.", command.agent)
}

/// Gives the run's whole id.
pub(crate) async fn delete(client: &Client, run_id: String, discard_work: bool) -> Result<String, Error> {
    let run_id = client.delete_run(DeleteRunRequest { run_id, discard_work }).await?.run_id;
    // The host tools' copy of its transcripts, which most runs do not have.
    export::folder_of(&Folders::find()?.run_folders(), &run_id).map(std::fs::remove_dir_all);
    Ok(run_id)
}

pub(super) async fn remove(target: &Target, ids: Vec<String>, discard_work: bool, json: bool) -> Outcome {
    let client = target.client()?;
    let (mut deleted, mut exit) = (Vec::new(), Exit::Done);
    for run_id in ids {
        let run = if discard_work { kept::get(&client, run_id.clone()).await.ok() } else { None };
        match delete(&client, run_id, discard_work).await {
            Ok(run_id) => {
                kept::delete_branches(target, &run.unwrap_or_default().worktrees)?;
                ui::say(&format!("Deleted {run_id}.\n"));
                deleted.push(run_id);
            }
            Err(Error { exit: code, message }) => {
                ui::complain(&message);
                exit = code;
            }
        }
    }
    if json {
        ui::print_json(&json!({ "deleted": deleted }))?;
    }
    Ok(exit)
}
