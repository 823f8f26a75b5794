//! A run's state: one fold over its journal, used by the core that writes the journal and by all who read it.

mod reading;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::RangeInclusive,
};

use convoke_proto::{
    Agent, AgentSpec, AgentStatus, CallIssued, CallRequeued, CallSettled, Counts, FailedCall, ModelTally, OpenQuestion,
    Origin, Outcome, Phase, PhaseEntered, Progress, Record, Run, RunFinished, RunStarted, RunStatus, Usage,
    call_issued::Request, record::Kind, run_finished::Ending, script_note,
};

use super::observe::Trail;

#[derive(Clone, Default)]
pub(crate) struct RunState {
    /// Its lists of failures, kept work and questions are filled in only for a view.
    run: Run,
    agents: Vec<AgentState>,
    phase_positions: HashMap<String, usize>,
    model_positions: HashMap<(usize, String), usize>,
    phase_budgets: HashMap<String, PhaseEntered>,
    questions: BTreeMap<u32, OpenQuestion>,
    /// Each with the call that it belongs to, if any.
    failures: Vec<(Option<u32>, FailedCall)>,
    accepted_limits: Vec<RangeInclusive<u32>>,
    notices: HashSet<String>,
    reused_usage: Usage,
    /// What the run had spent when it joined its output pool.
    usage_before_pool: Usage,
    admitted_calls: u32,
    reused_calls: u32,
    tree_unrecorded: bool,
    stretch_deaths: u32,
    format: u32,
    stopping: Option<RunFinished>,
    head: String,
    length: u64,
    pub(super) trail: Trail,
}

#[derive(Clone, Default)]
pub(crate) struct AgentState {
    pub(crate) view: Agent,
    pub(crate) attempt: u32,
    pub(crate) messages: Vec<String>,
    pub(crate) workers_lost: u32,
    /// It has had a job, so it may have saved turns.
    pub(crate) was_dispatched: bool,
    /// It has one now, which may still be waiting for a worker.
    pub(crate) has_job: bool,
    phase: usize,
    tally: usize,
}

/// What a record changed, for those who follow a run.
pub(crate) enum Change {
    /// By number.
    Agent(u32),
    Failure(FailedCall),
    Other,
}

impl RunState {
    pub(crate) fn fold(records: &[Record]) -> Self {
        let mut state = Self::default();
        records.iter().for_each(|record| drop(state.apply(record)));
        state
    }

    pub(crate) fn apply(&mut self, record: &Record) -> Change {
        let at_ms = record.at_ms;
        self.length += 1;
        self.run.updated_at_ms = at_ms;
        let Some(kind) = &record.kind else { return Change::Other };
        self.trail.note(kind, at_ms);
        match kind {
            Kind::Started(started) => self.start(started, at_ms),
            Kind::Issued(issued) => return self.issue(issued, at_ms),
            Kind::Refused(refused) => {
                let failed = FailedCall { agent: None, label: refused.label.clone(), failure: refused.failure.clone() };
                return self.fail(Some(refused.call), failed);
            }
            Kind::Dispatched(dispatched) => {
                return self.update_agent(dispatched.call, |state, index| {
                    (state.agents[index].was_dispatched, state.agents[index].has_job) = (true, true);
                    state.begin(index, at_ms);
                });
            }
            Kind::Waiting(waiting) => {
                return self.update_agent(waiting.call, |state, index| match waiting.waiting_for.as_str() {
                    "" => state.begin(index, at_ms),
                    what => state.wait(index, what),
                });
            }
            Kind::TakenOver(taken) => self.stretch_deaths += u32::from(taken.during_stretch),
            Kind::Progressed(progressed) => {
                return self.update_agent(progressed.call, |state, index| state.progress(index, &progressed.progress));
            }
            Kind::Requeued(requeued) => {
                return self.update_agent(requeued.call, |state, index| state.requeue(index, requeued));
            }
            Kind::Settled(settled) => return self.settle(settled, at_ms),
            Kind::MessageQueued(message) => {
                self.update_agent(message.call, |state, index| state.agents[index].messages.push(message.text.clone()));
            }
            Kind::Note(note) => return note.kind.as_ref().map_or(Change::Other, |note| self.note(note)),
            Kind::Notice(notice) => drop(self.notices.insert(notice.clone())),
            Kind::Pausing(pausing) => self.run.pause = Some(pausing.clone()),
            Kind::Stopping(stopping) => self.stopping = Some(stopping.clone()),
            Kind::Paused(paused) => {
                self.run.set_status(RunStatus::Paused);
                self.run.pause = Some(paused.clone());
            }
            Kind::Continued(continued) => {
                self.run.set_status(RunStatus::Running);
                (self.run.pause, self.stopping) = (None, None);
                let left = self.run.output_pool().map(|pool| pool.id.clone());
                self.run.settings.clone_from(&continued.settings);
                if self.run.output_pool().map(|pool| &pool.id) != left.as_ref() {
                    self.usage_before_pool = self.usage();
                }
            }
            Kind::PoolRead(others) => {
                if let Some(pool) = self.run.settings.as_mut().and_then(|settings| settings.output_pool.as_mut()) {
                    pool.others = Some(*others);
                }
            }
            Kind::Finished(finished) => {
                self.run.stopped_by.clone_from(&finished.stopped_by);
                self.finish(finished.ending.as_ref());
            }
            Kind::Tree(_) => self.tree_unrecorded = false,
            Kind::ChildLoaded(_) => {}
        }
        Change::Other
    }

    fn start(&mut self, started: &RunStarted, at_ms: u64) {
        self.run = Run {
            run_id: started.run_id.clone(),
            name: started.name.clone(),
            description: started.description.clone(),
            status: RunStatus::Running.into(),
            resumed_from: started.reuse.as_ref().map(|reuse| reuse.resumed_from.clone()).unwrap_or_default(),
            script_path: started.script.as_ref().map(|script| script.path.clone()).unwrap_or_default(),
            cwd: started.cwd.clone(),
            model: started.default_model.clone(),
            runner: started.runner.clone(),
            settings: started.settings.clone(),
            counts: Some(Counts::default()),
            usage: Some(Usage::default()),
            current_phase: started.phases.first().cloned().unwrap_or_default(),
            started_by: started.started_by.clone(),
            workspace: started.workspace.clone(),
            started_at_ms: at_ms,
            updated_at_ms: at_ms,
            ..Run::default()
        };
        self.format = started.format;
        self.head = self.run.snapshot().map(|snapshot| snapshot.commit.clone()).unwrap_or_default();
        for title in &started.phases {
            self.phase_position(title);
        }
    }

    fn issue(&mut self, issued: &CallIssued, at_ms: u64) -> Change {
        self.admitted_calls += 1;
        self.reused_usage += issued.inheritance.as_ref().and_then(|it| it.usage).unwrap_or_default();
        match &issued.request {
            Some(Request::Agent(spec)) => return self.add_agent(issued, spec, at_ms),
            Some(Request::Question(question)) => {
                let open = OpenQuestion { call: issued.call, question: Some(question.clone()), asked_at_ms: at_ms };
                self.questions.insert(issued.call, open);
            }
            None => {}
        }
        Change::Other
    }

    fn add_agent(&mut self, issued: &CallIssued, spec: &AgentSpec, at_ms: u64) -> Change {
        let phase = self.phase_position(&spec.phase);
        let model = spec.model.as_ref().map(ToString::to_string).unwrap_or_default();
        let tally = *self.model_positions.entry((phase, model.clone())).or_insert_with(|| {
            self.run.models.push(ModelTally {
                phase: spec.phase.clone(),
                model: model.clone(),
                ..ModelTally::default()
            });
            self.run.models.len() - 1
        });
        self.run.models[tally].calls += 1;

        let number = self.agents.len() as u32 + 1;
        let worktree = issued.inheritance.as_ref().and_then(|inheritance| inheritance.worktree.clone());
        let view = Agent {
            progress: worktree.map(|it| Progress { worktree: Some(Box::new(it)), ..Progress::default() }.into()),
            number,
            call: issued.call,
            label: spec.label.clone(),
            phase: spec.phase.clone(),
            model,
            status: AgentStatus::Queued.into(),
            line: issued.line,
            issued_at_ms: at_ms,
            ..Agent::default()
        };
        self.agents.push(AgentState { view, phase, tally, ..AgentState::default() });
        self.count(phase, |counts| {
            counts.total += 1;
            counts.queued += 1;
        });
        Change::Agent(number)
    }

    fn begin(&mut self, index: usize, at_ms: u64) {
        self.agents[index].view.started_at_ms.get_or_insert(at_ms);
        self.set_status(index, AgentStatus::Running);
    }

    fn wait(&mut self, index: usize, what: &str) {
        self.set_status(index, AgentStatus::Queued);
        let agent = &mut self.agents[index].view;
        // Its dispatch was taken for its start.
        agent.started_at_ms.take_if(|_| agent.progress.as_ref().is_none_or(|progress| progress.usage.is_none()));
        agent.progress.get_or_insert_default().waiting_for = what.into();
    }

    fn progress(&mut self, index: usize, progress: &Option<Progress>) {
        let agent = &mut self.agents[index];
        let added = usage_of(progress.as_ref()).since(&usage_of(agent.view.progress.as_deref()));
        *self.run.usage.get_or_insert_default() += added;
        *self.run.phases[agent.phase].usage.get_or_insert_default() += added;
        *self.run.models[agent.tally].usage.get_or_insert_default() += added;
        agent.view.progress = progress.clone().map(Box::new);
        // Only a running agent can have changed files. A waiting one's progress changes when its worktree is put away.
        if agent.view.status() == AgentStatus::Running {
            self.follow_files(progress);
        }
    }

    fn follow_files(&mut self, progress: &Option<Progress>) {
        let Some(progress) = progress else { return };
        self.tree_unrecorded |= progress.used_workspace;
        if let Some(merged) = &progress.merged {
            self.head.clone_from(&merged.to);
        }
    }

    fn requeue(&mut self, index: usize, requeued: &CallRequeued) {
        let agent = &mut self.agents[index];
        agent.attempt += u32::from(requeued.afresh);
        agent.workers_lost += u32::from(requeued.worker_lost);
        agent.has_job = false;
        if let Some(progress) = agent.view.progress.as_mut().filter(|_| requeued.afresh || requeued.retried.is_some()) {
            progress.worked_ms = 0;
        }
        if requeued.retried.is_some() {
            agent.view.retries += 1;
            agent.view.failure = requeued.retried.clone().map(Box::new);
        }
        self.set_status(index, AgentStatus::Queued);
    }

    fn settle(&mut self, settled: &CallSettled, at_ms: u64) -> Change {
        let failure = settled.outcome.as_ref().and_then(Outcome::failure).cloned();
        self.reused_calls += u32::from(settled.produced_by.is_some());
        if let Some(asked) = self.questions.remove(&settled.call) {
            self.run.answers += u32::from(settled.produced_by.is_none() && settled.origin() == Origin::Person);
            let label = format!("checkpoint: {}", asked.question.unwrap_or_default().prompt);
            return match failure {
                Some(_) => self.fail(Some(settled.call), FailedCall { agent: None, label, failure }),
                None => Change::Other,
            };
        }
        self.update_agent(settled.call, |state, index| {
            let status = match (&failure, settled.origin()) {
                (None, _) => AgentStatus::Done,
                (Some(_), Origin::Rule) => AgentStatus::Skipped,
                (Some(_), _) => AgentStatus::Error,
            };
            state.set_status(index, status);
            if settled.produced_by.is_some() {
                state.reuse(index, settled);
            }
            let agent = &mut state.agents[index].view;
            agent.ended_at_ms = Some(at_ms);
            agent.failure = failure.clone().map(Box::new);
            if failure.is_some() {
                let failed = FailedCall { agent: Some(agent.number), label: agent.label.clone(), failure };
                state.fail(Some(settled.call), failed);
            }
        })
    }

    fn reuse(&mut self, index: usize, settled: &CallSettled) {
        self.follow_files(&settled.progress);
        let agent = &mut self.agents[index];
        agent.view.produced_by = settled.produced_by.clone().map(Box::new);
        agent.view.progress = settled.progress.clone().map(Box::new);
        self.reused_usage += usage_of(settled.progress.as_ref());
        if agent.view.status() == AgentStatus::Done {
            let phase = agent.phase;
            self.count(phase, |counts| counts.reused += 1);
        }
    }

    fn note(&mut self, note: &script_note::Kind) -> Change {
        match note {
            script_note::Kind::Log(_) => {}
            script_note::Kind::Phase(entered) => {
                self.phase_position(&entered.title);
                self.run.current_phase.clone_from(&entered.title);
                if entered.budget.is_some() {
                    self.phase_budgets.insert(entered.title.clone(), entered.clone());
                }
            }
            script_note::Kind::ItemFailed(item) => {
                return self
                    .fail(None, FailedCall { agent: None, label: item.label.clone(), failure: item.failure.clone() });
            }
            script_note::Kind::LimitAccepted(calls) => self.accepted_limits.push(calls.first_call..=calls.last_call),
        }
        Change::Other
    }

    fn finish(&mut self, ending: Option<&Ending>) {
        self.run.pause = None;
        self.run.set_status(match ending {
            Some(Ending::ResultJson(_)) => RunStatus::Completed,
            Some(Ending::Error(_)) => RunStatus::Failed,
            Some(Ending::Stopped(_)) | None => RunStatus::Aborted,
        });
        if let Some(Ending::Error(error)) = ending {
            self.run.error = Some(error.clone());
        }
        self.questions.clear();
        for index in 0..self.agents.len() {
            if self.agents[index].view.status().is_open() {
                self.set_status(index, AgentStatus::Skipped);
            }
        }
    }

    fn fail(&mut self, call: Option<u32>, failed: FailedCall) -> Change {
        self.failures.push((call, failed.clone()));
        Change::Failure(failed)
    }

    fn update_agent(&mut self, call: u32, update: impl FnOnce(&mut Self, usize)) -> Change {
        let Some(index) = self.index_of(call) else { return Change::Other };
        update(self, index);
        Change::Agent(index as u32 + 1)
    }

    fn set_status(&mut self, index: usize, status: AgentStatus) {
        let agent = &mut self.agents[index];
        let (before, phase) = (agent.view.status(), agent.phase);
        agent.view.set_status(status);
        if let Some(progress) = &mut agent.view.progress {
            progress.waiting_for.clear();
        }
        self.count(phase, |counts| {
            *tally(counts, before) -= 1;
            *tally(counts, status) += 1;
        });
    }

    fn count(&mut self, phase: usize, change: impl Fn(&mut Counts)) {
        change(self.run.counts.get_or_insert_default());
        change(self.run.phases[phase].counts.get_or_insert_default());
    }

    fn phase_position(&mut self, title: &str) -> usize {
        if let Some(&position) = self.phase_positions.get(title) {
            return position;
        }
        self.phase_positions.insert(title.to_owned(), self.run.phases.len());
        self.run.phases.push(Phase { title: title.to_owned(), ..Phase::default() });
        self.run.phases.len() - 1
    }

    fn index_of(&self, call: u32) -> Option<usize> {
        self.agents.binary_search_by_key(&call, |agent| agent.view.call).ok()
    }
}

fn usage_of(progress: Option<&Progress>) -> Usage {
    progress.and_then(|progress| progress.usage).unwrap_or_default()
}

fn tally(counts: &mut Counts, status: AgentStatus) -> &mut u32 {
    match status {
        AgentStatus::Queued | AgentStatus::Unspecified => &mut counts.queued,
        AgentStatus::Running => &mut counts.running,
        AgentStatus::Done => &mut counts.done,
        AgentStatus::Error => &mut counts.error,
        AgentStatus::Skipped => &mut counts.skipped,
    }
}
