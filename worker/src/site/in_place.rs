//! A call that works in the run's own folder, or in a worktree of the repository there.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_proto::{Outcome, Progress, Snapshot};

use super::{Call, Place, Preview, is_final};
use crate::{
    control::{Halt, failure, job_end},
    sync::blocking,
    worker::finish,
    workspace::{self, team::RunFiles},
};

pub(super) struct InPlace {
    cwd: PathBuf,
    /// A worker that is a process of its own has to learn when to remove the run's `TMPDIR`.
    _run: Option<Arc<RunFiles>>,
}

impl InPlace {
    pub(super) fn new(cwd: PathBuf) -> Self {
        Self { cwd, _run: None }
    }

    /// Makes or reopens an isolated call's worktree, and reports it before anything can be written there.
    pub(super) async fn enter(&mut self, call: &Call, progress: &mut Progress) -> Result<Place, Halt> {
        let (sites, folder) = (call.sites.clone(), self.cwd.clone());
        let (mut workspace, mut cwd) = blocking(move || match &sites.shared_roots {
            None => Ok((workspace::root_of(&folder), folder)),
            Some(roots) => allowed(&folder, roots),
        })
        .await?;
        if call.sites.shared_roots.is_some() {
            self._run = call.sites.checkouts.of_run(&call.run_id, &Snapshot::default()).await.ok();
            check_reachable(progress)?;
        }
        if call.is_isolated {
            let (worktrees, existing) = (call.sites.worktrees.clone(), progress.worktree.clone());
            let (run_id, agent, label) = (call.run_id.clone(), call.agent, call.label.clone());
            if call.sites.shared_roots.is_some() && workspace != workspace::root_of(&cwd) {
                return Err(failure("the agent could not be isolated: its repository is not all under a shared root"));
            }
            let prepare = move || worktrees.prepare(&run_id, agent, &label, &cwd, existing.as_deref());
            let checkout = blocking(prepare)
                .await
                .map_err(|error| failure(format!("the agent could not be isolated: {error}")))?;
            (workspace, cwd) = (PathBuf::from(&checkout.worktree.path), checkout.cwd);
            progress.worktree = Some(Box::new(checkout.worktree));
            call.handle.report(progress.clone()).await?;
        }
        let preview = Preview { root: workspace.clone(), cwd: cwd.clone(), _files: None };
        Ok(Place { workspace, cwd, preview, is_lasting: !call.is_isolated, is_copy: false })
    }

    pub(super) async fn leave(self, call: &Call, mut progress: Progress, result: Result<Outcome, Halt>) {
        // In a team the next job may go to another worker, which can carry on only from the branch.
        let is_due = is_final(&result) || call.sites.shared_roots.is_some();
        if let Some(worktree) = progress.worktree.take_if(|_| is_due) {
            let worktrees = call.sites.worktrees.clone();
            progress.worktree = blocking(move || worktrees.settle(&worktree)).await.map(Box::new);
        }
        finish(&*call.handle, Some(progress), job_end(result)).await;
    }
}

/// The workspace and the working folder, if that is under one of `roots`. The workspace never reaches above that root.
fn allowed(cwd: &Path, roots: &[PathBuf]) -> Result<(PathBuf, PathBuf), Halt> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let real = cwd.canonicalize().ok().filter(|real| real.is_dir());
    let under = |real: &PathBuf| roots.iter().filter(|root| real.starts_with(root)).min();
    let Some((root, cwd)) = real.and_then(|real| Some((under(&real)?, real))) else {
        return Err(failure(format!(
            "the worker on {host} has no shared folder {}. Start the workers with --permit-write and that folder or one \
             above it, or use --workspace snapshot",
            cwd.display()
        )));
    };
    Ok((Some(workspace::root_of(&cwd)).filter(|workspace| workspace.starts_with(root)).unwrap_or(root.clone()), cwd))
}

/// A session must not carry on without the edits that it made in the worktree of a worker that was lost.
fn check_reachable(progress: &Progress) -> Result<(), Halt> {
    match progress.worktree.as_ref().filter(|it| it.reason.is_empty() && !Path::new(&it.path).is_dir()) {
        Some(lost) => Err(failure(format!("its edits are in {} on a worker that was lost", lost.path))),
        None => Ok(()),
    }
}
