//! The run core: a synchronous machine that does no IO.
//!
//! Its driver asks [`Core::next`] what to do, does it, and passes in what happened. Everything that the core decides
//! becomes a journal record first, and the script is given one outcome at a time in the journal's order, so a journal
//! determines a run: a new run is just the continuation of a journal that holds one record.
//!
//! ```text
//! call:  issued ─ queued ─ dispatched ─ settled ─ committed ─ delivered
//!           │       ▲ └──────── │ ────────▲ over budget, or cancelled
//!           │       └───────────┘ paused, retried, restarted, or its process died
//!           └─ refused, or a hit from an earlier run
//! ```

mod commands;
mod dispatch;
mod replay;
mod requests;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    mem::take,
};

use convoke_proto::{
    AgentSpec, CallRef, CallSettled, ErrorCode, Failure, Origin, Outcome, PauseReason, PoolSpend, Record, RunContinued,
    RunPaused, RunStarted, RunStatus, Script, ScriptNote, Settings, outcome, record::Kind, run_finished::Ending,
    script_note,
};
use convoke_store::{Commit, Inbound};

use self::replay::Replay;
use super::{Precedent, RunState, budget, precedent::Due, question};
use crate::{
    catalog::Catalog,
    script::{self, BudgetReading, ChildRef, Engine, Request, SandboxLimits, Workflow},
};

/// A wide fan-out is journaled this many records at a time, so that its prompts are never all in memory twice.
const COMMIT_RECORDS: usize = 256;
/// A server holds the log of each run that is watched, outside any script's own memory.
const MAX_NOTE_BYTES: usize = 256 << 20;
const NOTE_OVERHEAD_BYTES: usize = 100;

/// What the driver must do next.
#[derive(Debug)]
pub(crate) enum Action {
    /// Read this workflow and pass it to [`Core::child_read`].
    ReadChild(ChildRef),
    /// Store this. Asking for the next action says that it is stored.
    Commit(Box<Commit>),
    /// Pass what arrives to [`Core::handle`], and ask again then or at this time.
    Wait { until_ms: Option<u64> },
    /// Nothing is in flight. Close the journal with this record.
    Rest(Kind),
    /// The store has failed. Let go of the run as it stands, so that it can be continued.
    Abandon(String),
}

pub(crate) struct Core {
    state: RunState,
    /// The journal's first record, without its script.
    started: RunStarted,
    catalog: Catalog,
    engine: Engine,
    now_ms: u64,
    commit: Commit,

    replay: Replay,
    precedent: Option<Precedent>,
    /// The script's result, once it has returned.
    returned: Option<String>,
    last_seen: Seen,
    delivered: u32,
    /// What the script is waiting for, in the order that it is served.
    requests: VecDeque<Request>,
    wanted_children: VecDeque<(u32, ChildRef)>,
    refusals: VecDeque<(u32, Failure)>,
    deliverable: VecDeque<Delivery>,
    uncommitted: Vec<Delivery>,
    /// The store has each outcome safe before it is journaled, so one commit can hold it and what the script did next.
    delivers_early: bool,
    /// The last source read for each child, parsed.
    children: HashMap<ChildRef, (Script, Workflow)>,
    /// Refusals and children so far. They cost no tokens, so no budget would end a script that loops on them.
    free_calls: u32,

    /// The agent calls that have not settled, and where each one is.
    open: HashMap<u32, Box<OpenCall>>,
    queue: VecDeque<u32>,
    running: BTreeMap<u32, Intent>,
    /// By phase, the running calls that no budget has been found to be used up for.
    funded: BTreeMap<String, HashSet<u32>>,
    /// The calls whose jobs outlived the run's last owner, until the replay reaches them.
    adopted: HashSet<u32>,

    /// Set once the run is on its way to a rest.
    winding_down: Option<WindDown>,
    /// What the script's notes have added to the journal.
    note_bytes: usize,
}

struct OpenCall {
    spec: AgentSpec,
    carries_on: Option<CallRef>,
}

/// What should become of a running call if it ends without an outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    Keep,
    Cancel,
    Restart,
}

enum WindDown {
    Pausing(RunPaused),
    Ending(Ending),
    Abandoning(String),
}

struct Delivery {
    call: u32,
    outcome: Outcome,
    seen: Seen,
}

/// The run's spend as the script sees it: as it stood at the record of the last outcome delivered.
#[derive(Clone, Copy, Default)]
struct Seen {
    budget: BudgetReading,
    tokens: u64,
}

impl Seen {
    fn of(state: &RunState) -> Self {
        Self { budget: budget::reading(state), tokens: state.usage_with_reused().total() }
    }
}

impl Core {
    /// Runs the script as far as it goes on its own. `journal` must have its payloads.
    pub(crate) fn new(
        journal: Vec<Record>,
        precedent: Option<Precedent>,
        catalog: Catalog,
        limits: SandboxLimits,
        now_ms: u64,
    ) -> Result<Self, Failure> {
        let replay::Loaded { state, mut started, first_seen, replay, outcomes } = replay::load(journal)?;
        let workflow = script::parse(&started.script.take().unwrap_or_default())?;
        let args_json = started.args_json.take();
        // Continuing a run clears its pause, so one that is still there was under way when its owner went.
        let run = state.header();
        let pausing =
            run.pause.clone().filter(|it| run.status() == RunStatus::Running || it.reason() != PauseReason::Checkpoint);
        started.definitions = None;
        let mut core = Self {
            engine: Engine::new(limits, &started.cwd)?,
            state,
            started,
            catalog,
            now_ms,
            commit: Commit::default(),
            replay,
            precedent,
            returned: None,
            last_seen: first_seen,
            delivered: 0,
            requests: VecDeque::new(),
            wanted_children: VecDeque::new(),
            refusals: VecDeque::new(),
            deliverable: outcomes,
            uncommitted: Vec::new(),
            delivers_early: false,
            children: HashMap::new(),
            free_calls: 0,
            open: HashMap::new(),
            queue: VecDeque::new(),
            running: BTreeMap::new(),
            funded: BTreeMap::new(),
            adopted: HashSet::new(),
            winding_down: pausing.map(WindDown::Pausing),
            note_bytes: 0,
        };
        core.requests = core.engine.start(&workflow, args_json.as_deref(), first_seen.budget).into();
        Ok(core)
    }

    /// Takes these calls to be with the store still, so that they are waited for rather than dispatched again.
    pub(crate) fn adopt(&mut self, calls: Vec<u32>) {
        self.adopted.extend(calls);
    }

    /// For a store that keeps reports until a commit covers them. A script that has killed its owner is not given
    /// another outcome that way, since the run may be failed with nobody left to journal it.
    pub(crate) fn rely_on_kept_reports(&mut self) {
        self.delivers_early = self.state.stretch_deaths() == 0;
    }

    pub(crate) fn state(&self) -> &RunState {
        &self.state
    }

    pub(crate) fn into_state(self) -> RunState {
        self.state
    }

    pub(crate) fn handle(&mut self, inbound: Inbound, now_ms: u64) {
        self.now_ms = now_ms;
        match inbound {
            Inbound::Report(report) => self.take_report(report),
            Inbound::Waiting { call, need } => self.note_wait(call, need.as_deref()),
            Inbound::Command(command) => command.kind.into_iter().for_each(|kind| self.obey(kind, &command.sender)),
        }
    }

    /// Takes in what the others in the run's output pool have spent. A store that has forgotten some frees nothing.
    pub(crate) fn read_pool(&mut self, others: PoolSpend) {
        let Some(known) = self.state.header().output_pool().map(|pool| pool.others.unwrap_or_default()) else { return };
        let others =
            PoolSpend { output: others.output.max(known.output), unreported: others.unreported || known.unreported };
        if others != known {
            self.record(Kind::PoolRead(others));
        }
    }

    pub(crate) fn next(&mut self, now_ms: u64) -> Action {
        self.now_ms = now_ms;
        if self.delivers_early {
            self.deliverable.extend(self.uncommitted.drain(..));
        }
        if let Some(action) = self.feed_script() {
            return action;
        }
        self.finish_stopping();
        self.withdraw_unfunded();
        if self.winding_down.is_none() {
            self.dispatch();
            self.settle_unanswered();
        }
        if self.running.is_empty() && self.uncommitted.is_empty() && !self.is_ending() {
            self.conclude();
        }

        if let Some(WindDown::Abandoning(cause)) = &self.winding_down
            && self.commit.is_empty()
        {
            return Action::Abandon(cause.clone());
        }
        if !self.commit.is_empty() {
            self.commit.then_waits = self.uncommitted.is_empty()
                && !self.running.is_empty()
                && self.winding_down.is_none()
                && self.state.questions().is_empty();
            return self.take_commit();
        }
        match self.winding_down.take_if(|_| self.running.is_empty()) {
            Some(WindDown::Pausing(paused)) => Action::Rest(Kind::Paused(paused)),
            Some(WindDown::Ending(ending)) => {
                let stopped_by = self.state.stopping().map(|it| it.stopped_by.clone()).unwrap_or_default();
                Action::Rest(Kind::Finished(convoke_proto::RunFinished { ending: Some(ending), stopped_by }))
            }
            _ if self.winding_down.is_some() => Action::Wait { until_ms: None },
            _ => Action::Wait { until_ms: self.state.questions().values().filter_map(question::deadline).min() },
        }
    }

    fn take_commit(&mut self) -> Action {
        self.deliverable.extend(take(&mut self.uncommitted));
        Action::Commit(Box::new(take(&mut self.commit)))
    }

    /// Serves the script and gives it all that is ready for it, unless the driver must do something first.
    ///
    /// Children and refusals come before any outcome, so to the order of outcomes they are as good as instant.
    fn feed_script(&mut self) -> Option<Action> {
        while !self.is_ending() {
            if self.commit.records.len() >= COMMIT_RECORDS && self.precedent.is_none() {
                return Some(self.take_commit());
            } else if let Some(request) = self.requests.pop_front() {
                self.serve(request);
            } else if let Some((call, child)) = self.wanted_children.front().cloned() {
                if !self.replay_child(call, &child) {
                    return Some(Action::ReadChild(child));
                }
            } else if let Some((call, failure)) = self.refusals.pop_front() {
                self.deliver_refusal(call, failure);
            } else if let Some(delivery) = self.deliverable.pop_front() {
                self.check_issued(delivery.call);
                self.deliver(delivery.call, &delivery.outcome, delivery.seen);
            } else if let Some(due) = self.precedent.as_mut().and_then(Precedent::next_hit) {
                match due {
                    Due::Hit(hit) => self.deliver_hit(hit),
                    Due::Miss(call, spec, why) => {
                        self.notice(format!(
                            "{:?} runs again, since its edits cannot be brought back: {why}",
                            spec.label
                        ));
                        self.enqueue(call, *spec, None);
                    }
                }
            } else {
                self.precedent = None;
                self.check_replay_ended();
                break;
            }
        }
        None
    }

    fn deliver(&mut self, call: u32, outcome: &Outcome, seen: Seen) {
        if self.is_ending() {
            return;
        }
        self.delivered += 1;
        self.last_seen = seen;
        self.requests = self.engine.settle(call, outcome, seen.budget).into();
    }

    /// A hit is safe in the earlier run's journal, so it need not wait for a commit. That puts all of a run's reuse
    /// in its first commit, and a continued run never has to pick up half-way through it.
    fn deliver_hit(&mut self, hit: Box<CallSettled>) {
        let (call, outcome) = (hit.call, hit.outcome.clone().unwrap_or_default());
        if !outcome.writes.is_empty() {
            self.commit.restored_writes.push((call, outcome.writes.clone()));
        }
        self.record(Kind::Settled(hit));
        self.deliver(call, &outcome, Seen::of(&self.state));
    }

    fn settle(&mut self, call: u32, outcome: Outcome, origin: Origin) {
        if self.open.remove(&call).is_some() && outcome.failure().is_some() {
            self.commit.undone_writes.push(call);
        }
        if self.state.header().status() == RunStatus::Paused && self.winding_down.is_none() {
            self.record(Kind::Continued(RunContinued { settings: Some(self.settings()) }));
        }
        let settled =
            CallSettled { call, outcome: Some(outcome.clone()), origin: origin.into(), ..CallSettled::default() };
        self.record(Kind::Settled(Box::new(settled)));
        self.uncommitted.push(Delivery { call, outcome, seen: Seen::of(&self.state) });
    }

    fn settle_unanswered(&mut self) {
        let unanswered = |open| Some((open, question::unanswered(open, self.is_headless(), self.now_ms)?));
        let outcomes: Vec<_> = self
            .state
            .questions()
            .values()
            .filter_map(unanswered)
            .map(|(open, outcome)| (open.call, outcome))
            .collect();
        for (call, outcome) in outcomes {
            if let (Some(outcome::Result::ValueJson(default)), Some(asked)) =
                (&outcome.result, &self.state.questions()[&call].question)
            {
                self.notice(format!("nobody answered {:?}, so it takes its default, {default}", asked.prompt));
            }
            self.settle(call, outcome, Origin::Rule);
        }
    }

    /// Decides what becomes of a run that has no call in flight and nothing left to tell its script.
    fn conclude(&mut self) {
        if !self.open.is_empty() {
            return;
        }
        let Some(asked) = self.state.questions().values().next() else {
            let Some(result) = self.returned.take() else { return self.fail(self.engine.stalled()) };
            for rejection in self.engine.unhandled_rejections() {
                self.note(script_note::Kind::ItemFailed(rejection));
            }
            return self.end(Ending::ResultJson(result));
        };
        let detail = asked.question.as_ref().map(|question| question.prompt.clone()).unwrap_or_default();
        let paused = RunPaused { reason: PauseReason::Checkpoint.into(), detail, resets_at_ms: None };
        if self.is_headless() {
            self.pause(paused);
        } else if self.winding_down.is_none() && self.state.header().status() == RunStatus::Running {
            self.record(Kind::Paused(paused));
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.end(Ending::Error(failure));
    }

    fn diverge(&mut self, difference: &str) {
        let message = format!(
            "the script no longer does what its journal says: {difference}. Resume the run again to reuse the calls that still match"
        );
        self.fail(Failure::new(ErrorCode::ReplayDiverged, message));
    }

    fn is_ending(&self) -> bool {
        matches!(self.winding_down, Some(WindDown::Ending(_) | WindDown::Abandoning(_)))
    }

    fn settings(&self) -> Settings {
        self.state.header().settings.clone().unwrap_or_default()
    }

    fn is_headless(&self) -> bool {
        self.state.header().settings.as_ref().is_some_and(|settings| settings.headless)
    }

    fn record(&mut self, kind: Kind) {
        let record = Record { at_ms: self.now_ms, kind: Some(kind) };
        self.state.apply(&record);
        self.commit.records.push(record);
    }

    fn note(&mut self, note: script_note::Kind) {
        self.note_bytes += NOTE_OVERHEAD_BYTES + note.encoded_len();
        if self.replay.skip_note() {
            return;
        }
        if self.note_bytes > MAX_NOTE_BYTES {
            let message =
                format!("the script has logged more than {} MiB. Log less, then resume", MAX_NOTE_BYTES >> 20);
            return self.fail(Failure::new(ErrorCode::ScriptLimitExceeded, message));
        }
        self.record(Kind::Note(ScriptNote { kind: Some(note) }));
    }

    /// Tells the user something, once in a run.
    fn notice(&mut self, notice: String) {
        if !self.state.has_noticed(&notice) {
            self.record(Kind::Notice(notice));
        }
    }
}
