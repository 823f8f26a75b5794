//! A call that works in a checkout of the run's head, and whose edits are merged into that when it succeeds.

use std::{path::Path, sync::Arc};

use convoke_proto::{Edits, ErrorCode, Failure, Merge, Outcome, Progress, Snapshot, ToolLimits, Worktree};
use convoke_store::HeadMove;

use super::{Access, Call, Place, Preview, is_final};
use crate::{
    control::{Control, Doing, Halt, job_end},
    native::GUIDANCE_FILES,
    tools::{self, SKILL_FILES, SKILL_FOLDERS, ToolScope},
    worker::finish,
    workspace::{
        WorkspaceError,
        team::{self, Desk, MergeResult, RunFiles},
    },
};

const CONFLICTS_NAMED: usize = 10;

pub(super) struct CheckedOut {
    snapshot: Snapshot,
    setup: String,
    journal_head: String,
    pub saved: Option<Edits>,
    entered: Option<Entered>,
}

struct Entered {
    run: Arc<RunFiles>,
    desk: Arc<Desk>,
    /// What the server holds.
    edits: Edits,
    /// The work of an earlier try. It stays kept until this one has edits, whose commit then leads to it.
    superseded: Option<Box<Worktree>>,
    /// Where a call whose own desk is empty reads, until it first writes.
    borrowed: Option<Arc<Desk>>,
    may_have_written: bool,
}

impl CheckedOut {
    pub(super) fn new(snapshot: Snapshot, setup: String, journal_head: String) -> Self {
        Self { snapshot, setup, journal_head, saved: None, entered: None }
    }

    pub(super) async fn enter(
        &mut self,
        call: &Call,
        progress: &mut Progress,
        control: &mut Control,
    ) -> Result<Place, Halt> {
        let unfinished = progress.worktree.as_ref().filter(|work| call.is_isolated || work.reason.is_empty());
        let unfinished = unfinished.map(|work| Edits { base: work.base.clone(), commit: work.commit.clone() });
        let edits = match self.saved.take().or(unfinished) {
            Some(edits) => edits,
            None => Edits {
                base: call.handle.head().await?.unwrap_or_else(|| self.journal_head.clone()),
                commit: String::new(),
            },
        };
        let run = call.sites.checkouts.of_run(&call.run_id, &self.snapshot).await.map_err(trouble("prepared"))?;
        let previewed = run.preview(&edits.base, || previewed_paths(&self.snapshot.folder));
        let files = control.during(Doing::Queueing, previewed).await?.map_err(trouble("prepared"))?;
        let desk = run.desk(&edits, call.read_only);

        let below = |root: &Path| root.join(&self.snapshot.folder).components().collect();
        let preview = Preview { root: files.path().to_owned(), cwd: below(files.path()), _files: Some(files) };
        let place =
            Place { workspace: desk.files.clone(), cwd: below(&desk.files), preview, is_lasting: false, is_copy: true };
        let superseded = progress.worktree.take().filter(|work| !work.reason.is_empty() && edits.commit.is_empty());
        let entered =
            self.entered.insert(Entered { run, desk, edits, superseded, borrowed: None, may_have_written: false });
        progress.worktree = entered.work(call);
        Ok(place)
    }

    pub(super) fn borrows_files(&self) -> bool {
        self.entered.as_ref().is_some_and(|entered| entered.borrowed.is_some())
    }

    pub(super) async fn open(
        &mut self,
        call: &Call,
        access: Access,
        control: &mut Control,
    ) -> Result<Option<Edits>, Halt> {
        let Some(entered) = &mut self.entered else { return Ok(None) };
        let writes = access == Access::Write && !call.read_only;
        let borrows = !writes && !call.read_only && entered.edits.commit.is_empty() && !entered.desk.has_files();
        if borrows && entered.borrowed.is_some() {
            return Ok(Some(entered.edits.clone()));
        }
        entered.borrowed = None;
        let desk = if borrows { entered.run.desk(&entered.edits, true) } else { entered.desk.clone() };
        let setup = async {
            let (workspace, run_id) = (desk.files.clone(), call.run_id.clone());
            let cwd = workspace.join(&self.snapshot.folder);
            let scope = ToolScope {
                run_id,
                workspace,
                cwd,
                limits: ToolLimits::default(),
                sandbox: call.sandbox.clone(),
                is_lasting: false,
            };
            tools::run_command(call.sites.host.clone(), scope, &self.setup).await.map_err(WorkspaceError::Setup)
        };
        let opening = async {
            desk.open(&entered.edits, (!self.setup.is_empty()).then_some(setup)).await?;
            if borrows {
                entered.desk.link_to(&desk).await?;
            } else if writes {
                desk.touch().await;
            }
            Ok(())
        };
        control.during(Doing::Queueing, Box::pin(opening)).await?.map_err(trouble("prepared"))?;
        entered.borrowed = borrows.then_some(desk);
        entered.may_have_written |= writes;
        Ok(Some(entered.edits.clone()))
    }

    pub(super) async fn save(
        &mut self,
        call: &Call,
        progress: &mut Progress,
        control: &mut Control,
    ) -> Result<Option<Edits>, Halt> {
        let Some(entered) = &mut self.entered else { return Ok(None) };
        if !control.during(Doing::Saving, Box::pin(entered.save(call))).await?? {
            return Ok(None);
        }
        // Reported first, so that the work is listed even if no job ever follows this one.
        progress.worktree = entered.work(call);
        call.handle.report(progress.clone()).await?;
        Ok(Some(entered.edits.clone()))
    }

    pub(super) async fn leave(mut self, call: &Call, mut progress: Progress, mut result: Result<Outcome, Halt>) {
        if let Some(mut entered) = self.entered.take() {
            // A tool that was cut off, or something left running, may have written since the last turn.
            if let Err(halt) = entered.save(call).await {
                result = result.and(Err(halt));
            }
            progress.worktree = entered.work(call);
            let Entered { run, desk, edits, borrowed, .. } = entered;
            drop((desk, borrowed));
            if let Some(earlier) = progress.worktree.as_mut().filter(|_| result.is_ok() && edits.commit.is_empty()) {
                earlier.reason = team::SUPERSEDED.into();
            }
            if let Ok(outcome) = &result
                && !call.is_isolated
                && !edits.commit.is_empty()
            {
                match self.merge(call, &run, &edits, &progress, outcome).await {
                    Ok(()) => return,
                    Err(halt) => result = Err(halt),
                }
            }
        }
        if let Some(work) = progress.worktree.as_mut().filter(|work| work.reason.is_empty() && is_final(&result)) {
            work.reason = match &result {
                Ok(_) => "the edits of an isolated agent",
                Err(Halt::Failed(failure)) if failure.code() == ErrorCode::WorkspaceConflict => {
                    "edits that conflict with the run's"
                }
                Err(_) => "edits that were not merged",
            }
            .into();
        }
        finish(&*call.handle, Some(progress), job_end(result)).await;
    }

    /// Moves the run's head and ends the job, in one write.
    async fn merge(
        &self,
        call: &Call,
        run: &RunFiles,
        edits: &Edits,
        progress: &Progress,
        outcome: &Outcome,
    ) -> Result<(), Halt> {
        let _turn = run.turn_to_merge().await;
        loop {
            let moved = call.handle.head().await?;
            let from = moved.clone().unwrap_or_else(|| self.journal_head.clone());
            let to = match run.merge(edits, &from).await.map_err(trouble("merged"))? {
                MergeResult::Head(to) => to,
                MergeResult::Conflict(paths) => return Err(conflict(&paths)),
            };
            let merged = Some(Box::new(Merge { from, to: to.clone() }));
            let progress = Progress { worktree: None, merged, ..progress.clone() };
            if call
                .handle
                .finish_merged(HeadMove { from: moved, to }, Some(progress), job_end(Ok(outcome.clone())))
                .await?
            {
                return Ok(());
            }
        }
    }
}

impl Entered {
    /// Says whether the files had changed.
    async fn save(&mut self, call: &Call) -> Result<bool, Halt> {
        if !self.may_have_written {
            return Ok(false);
        }
        let subject = format!("Agent {}: {:.100}", call.agent, call.label.replace(char::is_control, " "));
        let superseded = self.superseded.as_ref().map(|work| work.commit.as_str());
        let commit = self.desk.save(&self.edits, &subject, superseded).await.map_err(trouble("saved"))?;
        Ok(std::mem::replace(&mut self.edits.commit, commit) != self.edits.commit)
    }

    fn work(&self, call: &Call) -> Option<Box<Worktree>> {
        if self.edits.commit.is_empty() {
            return self.superseded.clone();
        }
        let branch = team::branch_name(&call.run_id, call.agent, &call.label);
        Some(Box::new(self.run.snapshot.work(branch, &self.edits.base, &self.edits.commit)))
    }
}

/// The files that a session reads as it begins.
fn previewed_paths(folder: &str) -> Vec<String> {
    let skills = SKILL_FOLDERS.iter().flat_map(|folder| SKILL_FILES.map(|name| format!("{folder}/*/{name}")));
    let names = GUIDANCE_FILES.map(String::from).into_iter().chain(skills);
    let below = names.clone().filter(|_| !folder.is_empty()).map(|name| format!("{folder}/{name}"));
    names.chain(below).collect()
}

/// The session is not to blame, so a retry or a resume carries on from its last saved turn.
fn trouble(what: &'static str) -> impl Fn(WorkspaceError) -> Halt {
    move |error| {
        let failure = Failure::new(ErrorCode::AgentExecutionError, format!("its files could not be {what}: {error}"));
        Halt::Failed(Failure { session_intact: true, ..failure })
    }
}

fn conflict(paths: &[String]) -> Halt {
    let more = paths.len().checked_sub(CONFLICTS_NAMED + 1).map(|more| format!(" and {} more", more + 1));
    let message = format!(
        "its edits conflict with those of an agent that finished first, in {}{}. They are kept aside",
        paths[..paths.len().min(CONFLICTS_NAMED)].join(", "),
        more.unwrap_or_default()
    );
    Halt::failed(ErrorCode::WorkspaceConflict, message)
}
