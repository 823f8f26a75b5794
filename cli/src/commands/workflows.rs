//! `workflows` and `save`.

use clap::{Args, Subcommand, ValueEnum};
use convoke_coordinator::{json, script_of};
use convoke_proto::{
    DeleteWorkflowRequest, DescribeServerRequest, GetSourceRequest, SaveWorkflowRequest, SavedWorkflow, Scope,
};
use serde_json::{Value, json};

use super::{current_folder, given_or_newest};
use crate::{
    Outcome,
    client::{
        Client, Target,
        catalog::{find_workflow, merged, own_workflows, team_workflows},
    },
    exit::{Error, Exit},
    ui::{self, Palette, report, text},
};

#[derive(Args)]
pub(crate) struct SaveArgs {
    /// The name to run it by
    name: String,
    /// A run's id, or the start of one [default: this folder's newest]
    id: Option<String>,
    #[arg(long, ignore_case = true, default_value = "project")]
    scope: ScopeArg,
}

#[derive(Subcommand)]
pub(crate) enum WorkflowsCommand {
    /// Show what a workflow does and what it takes
    Show {
        name: String,
        /// Print only its script
        #[arg(long)]
        script: bool,
    },
    /// Delete a saved workflow's file
    #[command(visible_alias = "delete")]
    Rm {
        name: String,
        /// [default: whichever of your own the name stands for]
        #[arg(long, ignore_case = true)]
        scope: Option<ScopeArg>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ScopeArg {
    /// In the repository, to commit
    Project,
    /// For all of your projects
    User,
    /// On the team's server, for everyone
    Team,
}

impl ScopeArg {
    /// The server that holds this scope, if it is not on this disk, and what the scope is called where it is.
    async fn place(self, target: &Target) -> Result<(Option<Client>, Scope), Error> {
        if self != Self::Team {
            return Ok((None, if self == Self::Project { Scope::Project } else { Scope::User }));
        }
        let server = target.server("save --scope team")?;
        if !server.describe_server(DescribeServerRequest {}).await?.team {
            return Err(Error::refused("that server is no team's. Use --scope user or --scope project"));
        }
        Ok((Some(server), Scope::User))
    }
}

pub(super) async fn save(target: &Target, SaveArgs { name, id, scope }: SaveArgs, json: bool) -> Outcome {
    let (client, cwd) = (target.client()?, current_folder()?);
    let run_id = given_or_newest(&client, id).await?;
    let script = client.get_source(GetSourceRequest { run_id: run_id.clone() }).await?.script;
    let (server, scope) = scope.place(target).await?;
    let request = SaveWorkflowRequest { name, cwd, scope: scope.into(), script, description: None, overwrite: true };
    let saved = match &server {
        Some(server) => server.save_workflow(request).await?,
        None => own_workflows(&request.cwd)?.save(&request)?,
    };
    let workflow = SavedWorkflow { script: None, ..saved.workflow.unwrap_or_default() };
    ui::say(&text::block(&format!("Saved the script of {run_id} as {}.\n", workflow.path)));
    if !saved.backup_path.is_empty() {
        ui::say(&report::note(&format!("the script that it replaced is now {}", saved.backup_path), Palette::stderr()));
    }
    if workflow.shadowed {
        let note = "another workflow of that name comes first. `convoke workflows` shows which";
        ui::say(&report::note(note, Palette::stderr()));
    }
    if json {
        ui::print_json(&as_json(&workflow, server.is_some()))?;
    }
    Ok(Exit::Done)
}

pub(super) async fn workflows(target: &Target, command: Option<WorkflowsCommand>, json: bool) -> Outcome {
    let cwd = current_folder()?;
    match command {
        None => list(target, &cwd, json).await?,
        Some(WorkflowsCommand::Show { name, script }) => {
            let workflow = find_workflow(target.remote()?.as_ref(), &name, &cwd).await?;
            let source = script_of(workflow.clone())?.source;
            match (json, script) {
                (true, _) => ui::print_json(&json::Workflow::from(&workflow))?,
                (_, true) => ui::print_result(&Value::from(source).to_string())?,
                _ => ui::print_text(&report::workflow(&workflow, Palette::stdout()))?,
            }
        }
        Some(WorkflowsCommand::Rm { name, scope }) => {
            let (server, scope) = match scope {
                Some(scope) => scope.place(target).await?,
                None => (None, Scope::Unspecified),
            };
            let (own, request) =
                (own_workflows(&cwd)?, DeleteWorkflowRequest { name: name.clone(), cwd, scope: scope.into() });
            let path =
                if let Some(server) = server { server.delete_workflow(request).await? } else { own.delete(&request)? }
                    .path;
            let now = own.find(&name).map(|next| format!(" {name} now stands for {}.", next.path)).unwrap_or_default();
            ui::say(&text::block(&format!("Deleted {path}.{now}\n")));
            if json {
                ui::print_json(&json!({ "deleted": path }))?;
            }
        }
    }
    Ok(Exit::Done)
}

async fn list(target: &Target, cwd: &str, json: bool) -> Result<(), Error> {
    let mut team = Vec::new();
    if let Some(remote) = target.remote()? {
        match team_workflows(&remote).await {
            Ok(listed) => team = listed,
            Err(status) => {
                ui::say(&report::note(&format!("the server's are missing: {}", status.message()), Palette::stderr()))
            }
        }
    }
    let all = merged(own_workflows(cwd)?.list(false).workflows, team);
    if json {
        ui::print_json(&all.iter().map(|(workflow, of_team)| as_json(workflow, *of_team)).collect::<Vec<_>>())?;
    } else {
        let palette = Palette::stdout();
        let row = |(workflow, of_team): &(SavedWorkflow, bool)| {
            let about = match workflow {
                SavedWorkflow { problem: Some(_), .. } => palette.bad("broken"),
                SavedWorkflow { shadowed: true, path, .. } => palette.dim(format!("shadowed: {}", text::line(path))),
                _ => text::fit(&workflow.description, 100),
            };
            [text::line(&workflow.name), palette.dim(as_json(workflow, *of_team).scope), about]
        };
        let heading = ["NAME", "SCOPE", "DESCRIPTION"].map(|title| palette.dim(title));
        ui::print_text(&text::table([heading].into_iter().chain(all.iter().map(row))))?;
    }
    for (workflow, _) in &all {
        workflow.problem.iter().for_each(|problem| ui::complain(&format!("{} is broken: {problem}", workflow.name)));
    }
    Ok(())
}

fn as_json(workflow: &SavedWorkflow, of_team: bool) -> json::Workflow<'_> {
    let mut listed = json::Workflow::from(workflow);
    listed.scope = if of_team { "team" } else { listed.scope };
    listed
}
