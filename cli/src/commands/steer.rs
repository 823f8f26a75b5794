//! The commands that control a run from outside: `pause`, `stop`, `answer`, `cancel`, `restart`, `message` and `rm`.

use convoke_coordinator::json;
use convoke_proto::{
    AgentCommand, AnswerCheckpointRequest, ControlAgentRequest, DeleteRunRequest, PauseRunRequest, Run, RunStatus,
    StopRunRequest, agent_command, control_service_server::ControlService,
};
use serde_json::json;

use super::call;
use crate::{
    Outcome,
    args::AgentId,
    exit::{Error, Exit},
    local, ui,
};

pub(super) async fn pause(run_id: String, json: bool) -> Outcome {
    let control = local::control()?;
    let run = call(PauseRunRequest { run_id }, |it| control.pause_run(it)).await?.run.unwrap_or_default();
    let now = match run.status() {
        RunStatus::Running => "will pause once its requests in flight have finished".to_owned(),
        status => format!("is {}", status.name()),
    };
    done(&run, &format!("{} {now}.", run.run_id), json)
}

pub(super) async fn stop(run_id: String, json: bool) -> Outcome {
    let control = local::control()?;
    let run = call(StopRunRequest { run_id }, |it| control.stop_run(it)).await?.run.unwrap_or_default();
    done(&run, &format!("{} is {}.", run.run_id, run.status().name()), json)
}

pub(super) async fn answer(run_id: String, answer: String, question: Option<u32>, json: bool) -> Outcome {
    let control = local::control()?;
    let request = AnswerCheckpointRequest { run_id, answer, call: question };
    let run = call(request, |it| control.answer_checkpoint(it)).await?.run.unwrap_or_default();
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

pub(super) async fn agent(AgentId { run, agent }: AgentId, command: agent_command::Kind, json: bool) -> Outcome {
    let control = local::control()?;
    let done = match command {
        agent_command::Kind::Cancel(_) => "has ended",
        agent_command::Kind::Restart(_) => "starts again",
        agent_command::Kind::Message(_) => "will read that on its next turn",
    };
    let request = ControlAgentRequest { run_id: run.id, command: Some(AgentCommand { agent, kind: Some(command) }) };
    call(request, |it| control.control_agent(it)).await?;
    ui::say(&format!("Agent {agent} {done}.\n"));
    if json {
        ui::print_json(&json!({ "agent": agent }))?;
    }
    Ok(Exit::Done)
}

pub(super) async fn remove(ids: Vec<String>, discard_work: bool, json: bool) -> Outcome {
    let control = local::control()?;
    let (mut deleted, mut exit) = (Vec::new(), Exit::Done);
    for run_id in ids {
        match call(DeleteRunRequest { run_id, discard_work }, |it| control.delete_run(it)).await {
            Ok(response) => {
                ui::say(&format!("Deleted {}.\n", response.run_id));
                deleted.push(response.run_id);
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
