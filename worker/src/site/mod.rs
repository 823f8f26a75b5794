//! Where a call works, whichever runner hosts it: entering its workspace, and leaving it along with the job's end.

mod checked_out;
mod in_place;

use std::{path::PathBuf, sync::Arc};

use convoke_proto::{AgentSpec, Edits, Isolation, Job, Outcome, Progress, Sandbox, Workspace};
use convoke_store::LeaseHandle;

use self::{checked_out::CheckedOut, in_place::InPlace};
use crate::{
    WorkerConfig,
    control::{Control, Halt},
    sandbox::Host,
    workspace::{
        Worktrees,
        team::{self, Checkouts},
    },
};

/// What the sites of one worker share.
pub(crate) struct Sites {
    host: Arc<Host>,
    worktrees: Worktrees,
    pub checkouts: Arc<Checkouts>,
    shared_roots: Option<Vec<PathBuf>>,
}

/// One job's stay in its workspace.
pub(crate) struct Site {
    call: Call,
    kind: Kind,
}

enum Kind {
    InPlace(InPlace),
    CheckedOut(Box<CheckedOut>),
}

struct Call {
    sites: Arc<Sites>,
    handle: Arc<dyn LeaseHandle>,
    run_id: String,
    agent: u32,
    label: String,
    sandbox: Sandbox,
    is_isolated: bool,
    read_only: bool,
}

/// What a call is about to do with the workspace's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Only with tools that cannot change them.
    Read,
    Write,
}

pub(crate) struct Place {
    /// The writable root. Its files may not be there until [`Site::open`].
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub preview: Preview,
    /// The folder is the run's own, and outlives the call.
    pub is_lasting: bool,
    /// The folder is a copy, whose edits travel as commits.
    pub is_copy: bool,
}

/// Where to read the project's instructions and skills before the workspace is open.
#[derive(Clone)]
pub(crate) struct Preview {
    pub root: PathBuf,
    pub cwd: PathBuf,
    _files: Option<team::Preview>,
}

impl Sites {
    pub(crate) fn new(config: &WorkerConfig) -> Self {
        Self {
            host: config.host.clone(),
            worktrees: config.worktrees.clone(),
            checkouts: config.checkouts.clone(),
            shared_roots: config.shared_roots.clone(),
        }
    }

    pub(crate) fn of(self: &Arc<Self>, job: &Job, spec: &AgentSpec, handle: Arc<dyn LeaseHandle>) -> Site {
        let call = Call {
            sites: self.clone(),
            handle,
            run_id: job.run_id.clone(),
            agent: job.agent,
            label: spec.label.clone(),
            sandbox: job.sandbox.clone().unwrap_or_default(),
            is_isolated: spec.isolation() == Isolation::Worktree,
            read_only: spec.tools.as_ref().is_some_and(|tools| tools.read_only),
        };
        let kind = match job.workspace.as_deref().cloned() {
            Some(Workspace { snapshot: Some(snapshot), setup, .. }) => {
                Kind::CheckedOut(Box::new(CheckedOut::new(snapshot, setup, job.head.clone())))
            }
            _ => Kind::InPlace(InPlace::new(job.cwd.clone().into())),
        };
        Site { call, kind }
    }
}

impl Site {
    /// Before entering: the files as they were saved with the session's last turn.
    pub(crate) fn carry_on_from(&mut self, edits: Edits) {
        if let Kind::CheckedOut(site) = &mut self.kind {
            site.saved = Some(edits);
        }
    }

    pub(crate) async fn enter(&mut self, progress: &mut Progress, control: &mut Control) -> Result<Place, Halt> {
        match &mut self.kind {
            Kind::InPlace(site) => site.enter(&self.call, progress).await,
            Kind::CheckedOut(site) => site.enter(&self.call, progress, control).await,
        }
    }

    /// Must come before anything uses the workspace's files. For a copy, it gives the files as they were last saved.
    pub(crate) async fn open(&mut self, access: Access, control: &mut Control) -> Result<Option<Edits>, Halt> {
        match &mut self.kind {
            Kind::InPlace(_) => Ok(None),
            Kind::CheckedOut(site) => site.open(&self.call, access, control).await,
        }
    }

    /// Whether the workspace's path is a link to files that other calls read too, as it may be until the first write.
    pub(crate) fn borrows_files(&self) -> bool {
        matches!(&self.kind, Kind::CheckedOut(site) if site.borrows_files())
    }

    /// Makes the files outlast this worker. If they have changed, it gives what to save with the step that changed them.
    pub(crate) async fn save(&mut self, progress: &mut Progress, control: &mut Control) -> Result<Option<Edits>, Halt> {
        match &mut self.kind {
            Kind::InPlace(_) => Ok(None),
            Kind::CheckedOut(site) => site.save(&self.call, progress, control).await,
        }
    }

    /// Puts the call's edits where they belong, and ends the job. Nothing may be running in the workspace.
    pub(crate) async fn leave(self, progress: Progress, result: Result<Outcome, Halt>, control: &mut Control) {
        match self.kind {
            Kind::InPlace(site) => site.leave(&self.call, progress, result).await,
            Kind::CheckedOut(site) => control.while_leased(site.leave(&self.call, progress, result)).await,
        }
    }
}

/// After any other end, the call's next job carries on with the same files.
fn is_final(result: &Result<Outcome, Halt>) -> bool {
    matches!(result, Ok(_) | Err(Halt::Failed(_) | Halt::Cancelled))
}
