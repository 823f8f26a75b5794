//! Which files a run works on, and where its names are looked up.

use std::{path::Path, sync::Arc};

use convoke_proto::{Definitions, RunStarted, Snapshot, Workspace, WorkspaceKind};

use super::{
    Control, Mode,
    error::{Error, Result},
};
use crate::catalog::{AgentTypes, Catalog, Files};

const MAX_SETUP_BYTES: usize = 64 << 10;

impl Control {
    /// The workspace of a new run: what was `asked` for, and on a resume, what the `earlier` run had besides.
    pub(super) fn workspace_for(
        &self,
        cwd: &str,
        earlier: Option<Workspace>,
        asked: Option<Workspace>,
    ) -> Result<Workspace> {
        let mut workspace = asked.unwrap_or_default();
        if let Some(earlier) = earlier {
            workspace = inherit(earlier, workspace)?;
        }
        if workspace.kind() == WorkspaceKind::Unspecified {
            workspace.set_kind(match (&workspace.snapshot, self.config.mode) {
                (Some(_), _) => WorkspaceKind::Snapshot,
                (None, Mode::Team) => WorkspaceKind::None,
                (None, _) => WorkspaceKind::Shared,
            });
        }
        let is_absent = |cwd: &Path| !cwd.is_absolute() || (self.config.mode != Mode::Team && !cwd.is_dir());
        match workspace.kind() {
            _ if workspace.setup.len() > MAX_SETUP_BYTES => Err(Error::invalid(format!(
                "the setup command is over {} KiB. Put it in a file",
                MAX_SETUP_BYTES >> 10
            ))),
            WorkspaceKind::Snapshot if workspace.snapshot.is_none() => {
                Err(Error::invalid("a snapshot workspace needs a snapshot. Upload one with WorkspaceService"))
            }
            WorkspaceKind::Snapshot => Ok(workspace),
            WorkspaceKind::None => Ok(Workspace { snapshot: None, ..workspace }),
            _ if !workspace.setup.is_empty() => Err(Error::invalid(
                "--setup prepares a checkout, and agents that work in place have none. Run the command yourself, or pass \
                 --workspace snapshot",
            )),
            _ if is_absent(cwd.as_ref()) => Err(Error::invalid(format!("the run's folder, {cwd}, is not there"))),
            _ => Ok(Workspace { snapshot: None, ..workspace }),
        }
    }

    /// A run's folder, unless this is a server and the run works on a copy. Then the path is only a name.
    pub(super) fn usable_folder<'a>(&self, cwd: &'a str, workspace: Option<&Workspace>) -> Option<&'a str> {
        let is_copy = workspace.is_some_and(|it| matches!(it.kind(), WorkspaceKind::Snapshot | WorkspaceKind::None));
        (!is_copy || !self.is_server()).then_some(cwd)
    }

    /// Gives a run that starts from nothing its snapshot.
    pub(super) async fn with_files(&self, mut started: RunStarted) -> Result<RunStarted> {
        if let Some(workspace) = started.workspace.as_mut().filter(|it| it.kind() == WorkspaceKind::None) {
            let empty = self.blocking(|control| control.workspaces.empty_snapshot().map_err(Error::internal));
            workspace.snapshot = Some(empty.await?);
        }
        Ok(started)
    }

    /// Has the server keep a new run's files.
    pub(super) async fn admit_files(&self, started: &RunStarted) -> Result<()> {
        let (run_id, snapshot) = (started.run_id.clone(), started.snapshot().cloned());
        if snapshot.is_none() && self.config.mode != Mode::Team {
            return Ok(());
        }
        let earlier = started.reuse.as_ref().map(|reuse| reuse.resumed_from.clone());
        self.blocking(move |control| {
            control.workspaces.admit(&run_id, snapshot.as_ref(), earlier.as_deref()).map_err(Error::refused)
        })
        .await
    }

    pub(super) fn catalog(&self, run: &RunStarted) -> Catalog {
        let definitions = run.definitions.as_ref();
        let uploaded = definitions.map(|it| it.workflows.as_slice()).unwrap_or_default();
        let files = match self.folder_of(run) {
            Some(cwd) => Files::OnDisk(cwd.to_owned()),
            None => Files::Uploaded {
                cwd: run.cwd.clone().into(),
                snapshot: run.snapshot().cloned().map(Box::new),
                workspaces: Arc::clone(&self.workspaces),
            },
        };
        // The list is part of each call's key, so a client with the server's own settings must not change it.
        let own = &self.config.excluded_tools;
        Catalog {
            models: self.models(),
            is_priced: self.is_priced(),
            workflows: crate::Workflows::new(self.folder_of(run), &self.config.user_folders).with_uploaded(uploaded),
            files,
            excluded_tools: own
                .iter()
                .chain(run.excluded_tools.iter().filter(|tool| !own.contains(tool)))
                .cloned()
                .collect(),
            agent_types: self.agent_types(self.folder_of(run), definitions),
        }
    }

    pub(super) fn agent_types(&self, folder: Option<&Path>, definitions: Option<&Definitions>) -> AgentTypes {
        match definitions.filter(|it| !it.agent_types_json.is_empty()) {
            Some(definitions) => AgentTypes::uploaded(definitions.agent_types_json.clone()),
            None => AgentTypes::load(folder, &self.config.user_folders),
        }
    }

    /// The run's folder, if its agents work there and it is on this disk.
    fn folder_of<'a>(&self, run: &'a RunStarted) -> Option<&'a Path> {
        self.client_folder(&run.cwd).filter(|_| run.snapshot().is_none())
    }
}

/// The edits that a resume brings back are commits of the earlier run's store.
fn inherit(earlier: Workspace, asked: Workspace) -> Result<Workspace> {
    if asked.kind() != WorkspaceKind::Unspecified && asked.kind().name() != earlier.kind().name() {
        let kind = earlier.kind().name();
        return Err(Error::refused(format!(
            "a resume keeps the run's workspace, which is {kind}. Start a new run instead"
        )));
    }
    let store = |snapshot: &Option<Snapshot>| snapshot.as_ref().map(|snapshot| snapshot.store.clone());
    if asked.snapshot.is_some() && store(&asked.snapshot) != store(&earlier.snapshot) {
        return Err(Error::invalid("a resume's snapshot must be in the same store as the run's"));
    }
    let setup = if asked.setup.is_empty() { earlier.setup } else { asked.setup };
    Ok(Workspace { kind: earlier.kind, snapshot: asked.snapshot.or(earlier.snapshot), setup })
}
