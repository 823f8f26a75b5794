//! The IO around a run core. It all blocks: each run has a thread of its own, which its script needs anyway.

use std::{
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use convoke_proto::{
    CallProgressed, Failure, Progress, Record, RunFinished, now_ms, record::Kind, run_finished::Ending,
};
use convoke_store::{Commit, Inbound, OwnedRun, Pools, StoreError};
use tokio::runtime::Handle;

use super::{
    Precedent, RunState,
    core::{Action, Core},
    observe,
};
use crate::{
    Workspaces,
    catalog::Catalog,
    script::{STACK_BYTES, SandboxLimits},
};

/// All that a core is made from. Unlike a core, it can be sent to another thread.
pub(crate) struct Launch {
    pub(crate) journal: Vec<Record>,
    pub(crate) precedent: Option<Precedent>,
    pub(crate) catalog: Catalog,
    pub(crate) sandbox: SandboxLimits,
}

impl Launch {
    fn core(self) -> Result<Core, Failure> {
        Core::new(self.journal, self.precedent, self.catalog, self.sandbox, now_ms())
    }

    /// Drives a core with no store and no worker.
    pub(crate) fn rehearse(self) -> Result<(RunState, Option<Failure>), Failure> {
        let catalog = self.catalog.clone();
        let mut core = self.core()?;
        loop {
            let error = match core.next(now_ms()) {
                Action::ReadChild(child) => {
                    core.child_read(catalog.read_child(&child));
                    continue;
                }
                Action::Commit(_) => continue,
                Action::Rest(Kind::Finished(RunFinished { ending: Some(Ending::Error(error)), .. })) => Some(error),
                Action::Rest(_) | Action::Wait { .. } | Action::Abandon(_) => None,
            };
            return Ok((core.into_state(), error));
        }
    }
}

pub(crate) struct Driver {
    pub(crate) run: Box<dyn OwnedRun>,
    pub(crate) workspaces: Arc<dyn Workspaces>,
    pub(crate) stopwatch: Arc<Stopwatch>,
    pub(crate) pools: Arc<dyn Pools>,
    pub(crate) runtime: Handle,
}

/// Lets another thread see how long a script has been computing.
#[derive(Default)]
pub(crate) struct Stopwatch {
    /// 0 while it is not.
    began_at_ms: AtomicU64,
}

impl Stopwatch {
    fn time<T>(&self, work: impl FnOnce(u64) -> T) -> T {
        let now_ms = now_ms();
        self.began_at_ms.store(now_ms, Ordering::Relaxed);
        let output = work(now_ms);
        self.began_at_ms.store(0, Ordering::Relaxed);
        output
    }

    pub(crate) fn elapsed(&self) -> Duration {
        match self.began_at_ms.load(Ordering::Relaxed) {
            0 => Duration::ZERO,
            began_at_ms => Duration::from_millis(now_ms().saturating_sub(began_at_ms)),
        }
    }
}

impl Driver {
    /// Runs until the run comes to rest. After an error it is left as it stands, to be continued.
    pub(crate) fn drive(&mut self, launch: Launch) -> Result<(), String> {
        let catalog = launch.catalog.clone();
        let mut core = self.stopwatch.time(|_| launch.core()).map_err(|failure| failure.to_string())?;
        core.adopt(self.run.adopted());
        if self.run.keeps_reports() {
            core.rely_on_kept_reports();
        }
        self.share_pool(&mut core).map_err(|error| error.to_string())?;
        loop {
            let done = match self.stopwatch.time(|now_ms| core.next(now_ms)) {
                Action::ReadChild(child) => {
                    core.child_read(catalog.read_child(&child));
                    Ok(())
                }
                Action::Commit(commit) => observe::append(&mut *self.run, *commit, core.state()),
                Action::Wait { until_ms } => {
                    let patience =
                        until_ms.map_or(Duration::MAX, |until| Duration::from_millis(until.saturating_sub(now_ms())));
                    self.run.receive(patience).and_then(|arrived| self.hand_in(&mut core, arrived))
                }
                Action::Rest(last) => {
                    let closed = close(&mut *self.run, &mut core.into_state(), None, last, &*self.workspaces);
                    return closed.map_err(|error| error.to_string());
                }
                Action::Abandon(cause) => return Err(cause),
            };
            done.map_err(|error| error.to_string())?;
        }
    }

    /// The pool is read first, since the script gets each outcome with the spend as it stood at that record.
    fn hand_in(&self, core: &mut Core, arrived: Vec<Inbound>) -> Result<(), StoreError> {
        self.share_pool(core)?;
        let (now_ms, share) = (now_ms(), core.state().pool_share());
        arrived.into_iter().for_each(|inbound| core.handle(inbound, now_ms));
        if core.state().pool_share() == share { Ok(()) } else { self.share_pool(core) }
    }

    /// Tells the run's output pool what the run has spent, and the core what the others have.
    fn share_pool(&self, core: &mut Core) -> Result<(), StoreError> {
        let (run, share) = (core.state().header(), core.state().pool_share());
        let Some(pool) = run.output_pool() else { return Ok(()) };
        let others = self.runtime.block_on(self.pools.charge(&pool.id, &run.run_id, share))?;
        core.read_pool(others);
        Ok(())
    }
}

/// Brings a run to rest with its `last` record, after noting what its agents left on disk.
pub(crate) fn close(
    run: &mut dyn OwnedRun,
    state: &mut RunState,
    first: Option<Kind>,
    last: Kind,
    workspaces: &dyn Workspaces,
) -> Result<(), StoreError> {
    let finished = matches!(last, Kind::Finished(_));
    let mut kinds = Vec::from_iter(first);
    if finished {
        kinds.extend(state.agents().filter_map(|agent| {
            let progress = agent.progress.as_deref().filter(|_| agent.produced_by.is_none())?;
            let unexamined = progress.worktree.as_ref().filter(|worktree| worktree.reason.is_empty())?;
            let progress = Progress { worktree: workspaces.settle(unexamined).map(Box::new), ..progress.clone() };
            Some(Kind::Progressed(CallProgressed { call: agent.call, progress: Some(progress) }))
        }));
    }
    let mut records = Vec::new();
    let mut record = |state: &mut RunState, kind| {
        let record = Record { at_ms: now_ms(), kind: Some(kind) };
        state.apply(&record);
        records.push(record);
    };
    kinds.into_iter().for_each(|kind| record(state, kind));
    // The journal itself says what became of a snapshot.
    if state.tree_unrecorded() && state.header().snapshot().is_none() {
        let tree = workspaces.capture_tree(Path::new(&state.header().cwd)).map_or_else(
            |cause| Kind::Notice(format!("a resume will not be able to tell whether files have changed: {cause}")),
            Kind::Tree,
        );
        record(state, tree);
    }
    record(state, last);
    observe::append(run, Commit { records, summary: Some(state.view()), ..Commit::default() }, state)?;
    if finished {
        workspaces.release(&state.header().run_id);
    }
    Ok(())
}

/// Starts a thread with the stack that a script needs.
pub(crate) fn on_script_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("run".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}
