//! Where a call works, whichever runner hosts it: entering its workspace, and leaving it along with the job's end.

use std::{path::PathBuf, sync::Arc};

use convoke_proto::{AgentSpec, ErrorCode, Isolation, Job, Outcome, Progress};
use convoke_store::LeaseHandle;

use crate::{
    WorkerConfig,
    control::{Control, Halt, job_end},
    sync::blocking,
    worker::finish,
    workspace::{self, Worktrees},
};

/// What the sites of one worker share.
pub(crate) struct Sites {
    worktrees: Worktrees,
}

/// One job's stay in its workspace.
pub(crate) struct Site {
    sites: Arc<Sites>,
    handle: Arc<dyn LeaseHandle>,
    run_id: String,
    agent: u32,
    label: String,
    cwd: PathBuf,
    is_isolated: bool,
}

pub(crate) struct Place {
    /// The writable root. Its files may not be there until [`Site::open`].
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub preview: Preview,
}

/// Where to read the project's instructions and skills before the workspace is open.
pub(crate) struct Preview {
    pub root: PathBuf,
    pub cwd: PathBuf,
}

impl Sites {
    pub(crate) fn new(config: &WorkerConfig) -> Self {
        Self { worktrees: config.worktrees.clone() }
    }

    pub(crate) fn of(self: &Arc<Self>, job: &Job, spec: &AgentSpec, handle: Arc<dyn LeaseHandle>) -> Site {
        Site {
            sites: self.clone(),
            handle,
            run_id: job.run_id.clone(),
            agent: job.agent,
            label: spec.label.clone(),
            cwd: job.cwd.clone().into(),
            is_isolated: spec.isolation() == Isolation::Worktree,
        }
    }
}

impl Site {
    /// Makes or reopens an isolated call's worktree, and reports it before anything can be written there.
    pub(crate) async fn enter(&mut self, progress: &mut Progress, _: &mut Control) -> Result<Place, Halt> {
        let (workspace, cwd);
        let folder = self.cwd.clone();
        if self.is_isolated {
            let (worktrees, existing) = (self.sites.worktrees.clone(), progress.worktree.clone());
            let (run_id, agent, label) = (self.run_id.clone(), self.agent, self.label.clone());
            let prepare = move || worktrees.prepare(&run_id, agent, &label, &folder, existing.as_deref());
            let checkout = blocking(prepare).await.map_err(|error| {
                Halt::failed(ErrorCode::AgentExecutionError, format!("the agent could not be isolated: {error}"))
            })?;
            (workspace, cwd) = (PathBuf::from(&checkout.worktree.path), checkout.cwd);
            progress.worktree = Some(Box::new(checkout.worktree));
            self.handle.report(progress.clone()).await?;
        } else {
            (workspace, cwd) = blocking(move || (workspace::root_of(&folder), folder)).await;
        }
        Ok(Place { preview: Preview { root: workspace.clone(), cwd: cwd.clone() }, workspace, cwd })
    }

    /// Must come before anything uses the workspace's files. It costs nothing the second time.
    pub(crate) async fn open(&mut self, _: &mut Control) -> Result<(), Halt> {
        Ok(())
    }

    /// Puts the call's edits where they belong, and ends the job. Nothing may be running in the workspace.
    pub(crate) async fn leave(self, mut progress: Progress, result: Result<Outcome, Halt>, _: &mut Control) {
        // After any other end, the call's next job carries on in the same worktree.
        if matches!(result, Ok(_) | Err(Halt::Failed(_) | Halt::Cancelled))
            && let Some(worktree) = progress.worktree.take()
        {
            let worktrees = self.sites.worktrees.clone();
            progress.worktree = blocking(move || worktrees.settle(&worktree)).await.map(Box::new);
        }
        finish(&*self.handle, Some(progress), job_end(result)).await;
    }
}
