//! The commands. Each is a few calls to the Control service, and what to print of the answer.

mod bridge;
mod check;
mod console;
mod detach;
mod doctor;
mod export;
mod follow;
mod kept;
mod list;
mod local_team;
mod mcp;
mod models;
mod read;
mod run;
mod serve;
mod setup;
pub(crate) mod steer;
mod tokens;
mod tool_backend;
pub(crate) mod upload;
mod worker;
mod workers;
mod workflows;

use std::path::Path;

use clap::CommandFactory;
use convoke_coordinator::read_script;
use convoke_proto::{Cancel, ListRunsRequest, Restart, Script, WorkflowSource, agent_command, workflow_source::Source};

pub(crate) use self::{
    list::ListArgs,
    local_team::TeamArgs,
    mcp::McpArgs,
    models::ModelsCommand,
    run::Launch,
    serve::ServeArgs,
    setup::SetupArgs,
    tokens::TokensCommand,
    worker::WorkerArgs,
    workers::WorkersCommand,
    workflows::{SaveArgs, WorkflowsCommand},
};
use crate::{
    Outcome,
    args::{Cli, Command},
    client::Client,
    exit::{Error, Exit},
    ui,
};

pub(crate) async fn execute(Cli { command, json, target }: Cli) -> Outcome {
    let target = &target;
    match command {
        Command::Run { workflow, flags } => run::run(target, &workflow, flags, json).await,
        Command::Resume(args) => run::resume(target, args, json).await,
        Command::Bridge { manifest } => bridge::bridge(target, manifest).await,
        Command::Host => detach::host().await,
        Command::ToolRelay { socket } => convoke_worker::relay(&socket).map(|()| Exit::Done).map_err(Error::failed),
        Command::Check { workflow } => check::check(target, &workflow, json).await,
        Command::Ls(args) => list::list(target, args, json).await,
        Command::Show { run, agent: None } => read::show_run(target, run.id, json).await,
        Command::Show { run, agent: Some(agent) } => read::show_agent(target, run.id, agent, json).await,
        Command::Watch(run) => follow::watch(target, run.id, json).await,
        Command::Ui { id } => crate::navigator::navigate(target, id, current_folder()?, json).await,
        Command::Export { run, dir, force } => export::export(target, run.id, &dir, force, json).await,
        Command::Pause(run) => steer::pause(target, run.id, json).await,
        Command::Stop(run) => steer::stop(target, run.id, json).await,
        Command::Answer { run, value, call } => steer::answer(target, run.id, value, call, json).await,
        Command::Cancel(agent) => steer::agent(target, agent, agent_command::Kind::Cancel(Cancel {}), json).await,
        Command::Restart(agent) => steer::agent(target, agent, agent_command::Kind::Restart(Restart {}), json).await,
        Command::Message { agent, text } => {
            steer::agent(target, agent, agent_command::Kind::Message(text.join(" ")), json).await
        }
        Command::Apply(selection) => kept::apply(target, selection, json).await,
        Command::Kept { id } => kept::list(target, id, json).await,
        Command::Discard(selection) => kept::discard(target, selection, json).await,
        Command::Rm { ids, discard_work } => steer::remove(target, ids, discard_work, json).await,
        Command::Worker(args) => worker::work(target, args, json).await,
        Command::Save(args) => workflows::save(target, args, json).await,
        Command::Workflows { command } => workflows::workflows(target, command, json).await,
        Command::Models { command } => models::models(target, command, json).await,
        Command::Mcp(args) => mcp::mcp(target, args).await,
        Command::Setup(args) => setup::setup(target, args, json),
        Command::Doctor { live } => doctor::doctor(target, live, json).await,
        Command::Team(args) => local_team::team(args, json).await,
        Command::Serve(args) => serve::serve(args, json).await,
        Command::Workers { command } => workers::workers(target, command, json).await,
        Command::Tokens { command } => tokens::tokens(target, command, json).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "convoke", &mut script);
            ui::print(|out| out.write_all(&script)).map(|()| Exit::Done)
        }
    }
}

async fn given_or_newest(client: &Client, id: Option<String>) -> Result<String, Error> {
    if let Some(id) = id {
        return Ok(id);
    }
    let newest = client.list_runs(ListRunsRequest { cwd: current_folder()?, limit: 1, ..Default::default() }).await?;
    let none = || Error::refused("nothing has run in this folder. Name one of the runs that `convoke ls` lists");
    Ok(newest.runs.into_iter().next().ok_or_else(none)?.run_id)
}

fn current_folder() -> Result<String, Error> {
    let folder =
        std::env::current_dir().map_err(|error| Error::refused(format!("cannot find the current folder: {error}")))?;
    folder.into_os_string().into_string().map_err(|_| Error::refused("the current folder's path is not UTF-8"))
}

/// A file, or what looks like the path of one, is a script. Anything else is a saved workflow's name.
fn workflow_source(workflow: &str) -> Result<Option<WorkflowSource>, Error> {
    let path = Path::new(workflow);
    let is_path = workflow == "-" || workflow.contains('/') || workflow.ends_with(".js") || path.is_file();
    let source = if is_path { Source::Script(script_at(path)?) } else { Source::Name(workflow.to_owned()) };
    Ok(Some(WorkflowSource { source: Some(source) }))
}

fn script_at(path: &Path) -> Result<Script, Error> {
    if path == Path::new("-") {
        return Ok(read_script(path)?);
    }
    Ok(read_script(&std::path::absolute(path).map_err(Error::refused)?)?)
}
