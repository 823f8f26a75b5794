//! What a run needs from this machine when its agents do not work here: a snapshot, and the definitions.

use std::path::Path;

use clap::{Args, ValueEnum};
use convoke_proto::{Definitions, DescribeServerRequest, Snapshot, Workspace, WorkspaceKind};
use convoke_worker::workspace::{
    WorkspaceError,
    team::{self, Link},
};

use super::{kept, run::Launch};
use crate::{
    client::{Client, Target},
    config::{Config, Folders},
    exit::{Error, Exit},
    local,
    ui::{self, Palette, report},
};

#[derive(Args)]
#[command(next_help_heading = "Workspace")]
pub(crate) struct WorkspaceFlags {
    /// The files that agents work on [default: snapshot in a team, otherwise shared]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    workspace: Option<Kind>,
    /// A shell command that prepares each new checkout, such as "npm ci"
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A copy of the working tree; edits come back with `convoke apply`
    Snapshot,
    /// This very folder, which every worker has at the same path
    Shared,
    /// An empty folder
    None,
}

impl From<&WorkspaceFlags> for Workspace {
    fn from(flags: &WorkspaceFlags) -> Self {
        let kind = flags.workspace.map_or(WorkspaceKind::Unspecified, |kind| match kind {
            Kind::Snapshot => WorkspaceKind::Snapshot,
            Kind::Shared => WorkspaceKind::Shared,
            Kind::None => WorkspaceKind::None,
        });
        Self { kind: kind.into(), snapshot: None, setup: flags.setup.clone().unwrap_or_default() }
    }
}

/// Uploads what the run needs, and says so in its request.
pub(super) async fn prepare(target: &Target, launch: &mut Launch) -> Result<(), Error> {
    let is_team = is_team(target).await?;
    let (options, cwd, earlier) = match launch {
        Launch::Start(request) => (&mut request.options, request.cwd.clone(), None),
        Launch::Resume(request) => {
            let run = kept::get(&target.client()?, request.run_id.clone()).await.map_err(not_started)?;
            (&mut request.options, run.cwd, Some(run.workspace.unwrap_or_default()))
        }
    };
    let options = options.get_or_insert_default();
    if target.remote()?.is_some() {
        let config = Config::load(&Folders::find()?)?;
        config.problems().iter().for_each(|problem| note(problem));
        options.excluded_tools = config.excluded_tools();
    }
    let workspace = options.workspace.get_or_insert_default();
    if is_team && earlier.is_none() && workspace.kind() == WorkspaceKind::Unspecified {
        workspace.set_kind(WorkspaceKind::Snapshot);
    }
    let kind = earlier.as_ref().unwrap_or(workspace).kind();
    let earlier = earlier.and_then(|earlier| earlier.snapshot);
    let has_repository = |it: &Snapshot| it.root.is_empty() || Path::new(&it.root).join(".git").exists();
    let is_here = Path::new(&cwd).is_dir() && earlier.as_ref().is_none_or(has_repository);
    match kind {
        WorkspaceKind::Snapshot if is_here => workspace.snapshot = Some(snapshot(target, &cwd, earlier).await?),
        WorkspaceKind::Snapshot => {
            note(&format!("{cwd} is not on this machine, so the run keeps the files that it had"))
        }
        _ => {}
    }
    if is_here && (is_team || matches!(kind, WorkspaceKind::Snapshot | WorkspaceKind::None)) {
        options.definitions = Some(definitions(&cwd)?);
    }
    Ok(())
}

pub(super) async fn is_team(target: &Target) -> Result<bool, Error> {
    let Some(remote) = target.remote()? else { return Ok(false) };
    Ok(Client::Remote(remote).describe_server(DescribeServerRequest {}).await?.team)
}

pub(super) fn definitions(cwd: &str) -> Result<Definitions, Error> {
    Ok(convoke_coordinator::definitions(cwd.as_ref(), &Folders::find()?.user()))
}

async fn snapshot(target: &Target, cwd: &str, earlier: Option<Snapshot>) -> Result<Snapshot, Error> {
    let uploaded = team::upload(&link(target)?, cwd.into(), Folders::find()?.private(), earlier).await;
    let upload = uploaded.map_err(|error| not_started(explain(target, error)))?;
    upload.notes.iter().for_each(|text| note(text));
    Ok(upload.snapshot)
}

fn note(text: &str) {
    ui::say(&report::note(text, Palette::stderr()));
}

pub(super) fn link(target: &Target) -> Result<Link, Error> {
    Ok(match target.remote()? {
        Some(remote) => Link::new(remote.connection()),
        None => local::depot(&Folders::find()?).link(),
    })
}

pub(super) fn explain(target: &Target, error: WorkspaceError) -> Error {
    match (error, target.remote()) {
        (WorkspaceError::Server(status), Ok(Some(remote))) => remote.explain(status).into(),
        (error, _) => Error::failed(error),
    }
}

/// Whatever went wrong, nothing has run yet.
pub(super) fn not_started(error: Error) -> Error {
    if error.exit == Exit::Unreachable { error } else { Error::refused(error.message) }
}
