//! The run core, driven with no store, no worker and no clock.

mod control;
mod fuzz;
mod lifecycle;
mod pool;
mod properties;
mod reuse;

use std::{collections::BTreeMap, sync::Arc};

use convoke_proto::{record::Kind, run_finished::Ending, *};
use convoke_store::Inbound;

use super::{
    Precedent, PrecedentRules, RunState,
    core::{Action, Core},
};
use crate::{
    Models, SandboxLimits,
    catalog::Catalog,
    script::{ChildRef, STACK_BYTES},
};

const COST: Usage =
    Usage { input: 100, output: 10, cache_read: 0, cache_write: 0, cost: 0.25, unpriced: false, unreported: false };

fn script(body: &str) -> Script {
    let source = format!("export const meta = {{ name: 'case', description: 'a case' }};\n{body}");
    Script { path: "case.js".into(), source, meta_json: None }
}

fn fan_out(count: u32) -> String {
    format!("await parallel(Array.from({{ length: {count} }}, (_, i) => () => agent(`n${{i}}`)))")
}

fn with_limits(limits: Limits) -> Settings {
    Settings { limits: Some(limits), headless: true, ..Default::default() }
}

fn first_record(run_id: &str, body: &str, settings: Settings) -> Record {
    let started = RunStarted {
        run_id: run_id.into(),
        script: Some(script(body)),
        cwd: "/project".into(),
        model: "local/m1".into(),
        default_model: "local/m1".into(),
        runner: NATIVE_RUNNER.into(),
        settings: Some(settings),
        ..Default::default()
    };
    Record { at_ms: 0, kind: Some(Kind::Started(Box::new(started))) }
}

fn broken(code: ErrorCode) -> Outcome {
    Failure::new(code, "it broke").into()
}

/// Plays the parts of the store and the workers.
struct Sim {
    core: Core,
    now_ms: u64,
    journal: Vec<Record>,
    /// The journal's length after each commit.
    commits: Vec<usize>,
    children: BTreeMap<String, String>,
    in_flight: BTreeMap<u32, Job>,
    /// Every job that was ever dispatched.
    jobs: Vec<Job>,
    signals: Vec<(u32, job_signal::Kind)>,
    restored: Vec<SharedWrite>,
    undone: Vec<u32>,
    wake_at: Option<u64>,
    rest: Option<Kind>,
}

impl Sim {
    fn start(body: &str, limits: Limits) -> Self {
        Self::open(vec![first_record("first", body, with_limits(limits))], None, BTreeMap::new())
    }

    fn open(journal: Vec<Record>, precedent: Option<Precedent>, children: BTreeMap<String, String>) -> Self {
        Self::adopting(journal, precedent, children, BTreeMap::new())
    }

    fn adopting(
        journal: Vec<Record>,
        precedent: Option<Precedent>,
        children: BTreeMap<String, String>,
        in_flight: BTreeMap<u32, Job>,
    ) -> Self {
        let models =
            Models { offers: vec![ProviderOffer { name: "local".into(), ..Default::default() }], ..Default::default() };
        let catalog = Catalog {
            models: Arc::new(models),
            is_priced: Arc::new(|model| model.id != "unpriced"),
            excluded_tools: Vec::new(),
            workflows: crate::Workflows::new(None, &Default::default()),
            files: crate::catalog::Files::OnDisk("/project".into()),
            agent_types: Default::default(),
        };
        let mut sim = Self {
            core: Core::new(journal.clone(), precedent, catalog, SandboxLimits::default(), 0).unwrap(),
            now_ms: 0,
            commits: vec![journal.len()],
            journal,
            children,
            in_flight,
            jobs: Vec::new(),
            signals: Vec::new(),
            restored: Vec::new(),
            undone: Vec::new(),
            wake_at: None,
            rest: None,
        };
        sim.core.adopt(sim.in_flight.keys().copied().collect());
        sim.advance();
        sim
    }

    fn continued(&self, settings: Settings) -> Self {
        let continued = Record { at_ms: 0, kind: Some(Kind::Continued(RunContinued { settings: Some(settings) })) };
        Self::open([self.journal.clone(), vec![continued]].concat(), None, self.children.clone())
    }

    fn resumed(&self, body: &str, limits: Limits, rules: PrecedentRules) -> Self {
        let precedent = Precedent::new(self.journal.clone(), &rules, |worktree| worktree.path != "gone");
        let run_id = format!("{}+", self.core.state().header().run_id);
        Self::open(vec![first_record(&run_id, body, with_limits(limits))], Some(precedent), self.children.clone())
    }

    fn advance(&mut self) {
        let mut must_wait = false;
        while self.rest.is_none() {
            let action = self.core.next(self.now_ms);
            assert!(!must_wait || matches!(action, Action::Wait { until_ms: None }), "it said that it would wait");
            match action {
                Action::ReadChild(ChildRef::Saved(name) | ChildRef::Path(name)) => {
                    let missing = Failure::new(ErrorCode::ScriptValidationError, "no such child");
                    self.core.child_read(self.children.get(&name).map(|body| script(body)).ok_or(missing));
                }
                Action::Commit(commit) => {
                    must_wait = commit.then_waits;
                    self.journal.extend(commit.records);
                    self.commits.push(self.journal.len());
                    self.restored.extend(commit.restored_writes.into_iter().flat_map(|(_, writes)| writes));
                    self.undone.extend(commit.undone_writes);
                    self.signals.extend(commit.signals.into_iter().map(|(call, signal)| (call, signal.kind.unwrap())));
                    for job in commit.jobs {
                        self.jobs.push(job.clone());
                        assert!(self.in_flight.insert(job.call, job).is_none(), "a call was dispatched twice");
                    }
                }
                Action::Wait { until_ms } => return self.wake_at = until_ms,
                Action::Rest(last) => {
                    assert!(self.in_flight.is_empty(), "the run came to rest with calls in flight");
                    self.journal.push(Record { at_ms: self.now_ms, kind: Some(last.clone()) });
                    self.rest = Some(last);
                }
                Action::Abandon(cause) => self.rest = Some(Kind::Notice(cause)),
            }
        }
    }

    fn report(&mut self, prompt: &str, progress: Option<Progress>, end: Option<job_end::Kind>) {
        let call = self
            .in_flight
            .values()
            .find(|job| prompt_of(job) == prompt)
            .unwrap_or_else(|| panic!("{prompt} is not in flight"))
            .call;
        if end.is_some() {
            self.in_flight.remove(&call);
        }
        self.core.handle(
            Inbound::Report(JobReport { call, progress, end: end.map(|end| JobEnd { kind: Some(end) }) }),
            self.now_ms,
        );
        self.advance();
    }

    fn end(&mut self, prompt: &str, end: job_end::Kind) {
        self.report(prompt, Some(Progress { usage: Some(COST), ..Default::default() }), Some(end));
    }

    fn settle(&mut self, prompt: &str, outcome: Outcome) {
        self.end(prompt, job_end::Kind::Outcome(outcome));
    }

    fn succeed(&mut self, prompt: &str) {
        self.settle(prompt, Outcome::text(format!("re:{prompt}")));
    }

    /// Ends every call, oldest first, until none is left. Those named in `failing` fail.
    fn finish(mut self, failing: &[&str]) -> Self {
        while let Some(job) = self.in_flight.values().next() {
            let prompt = prompt_of(job).to_owned();
            match self.signals.iter().rfind(|(call, _)| *call == job.call) {
                Some((_, job_signal::Kind::Cancel(_))) => {
                    self.report(&prompt, None, Some(job_end::Kind::Cancelled(Cancel {})))
                }
                _ if failing.contains(&prompt.as_str()) => self.settle(&prompt, broken(ErrorCode::AgentExecutionError)),
                _ => self.succeed(&prompt),
            }
        }
        self
    }

    fn command(&mut self, command: command::Kind) {
        self.core.handle(Inbound::Command(Command { kind: Some(command), ..Command::default() }), self.now_ms);
        self.advance();
    }

    fn running(&self) -> Vec<&str> {
        self.in_flight.values().map(prompt_of).collect()
    }

    fn dispatched(&self) -> Vec<&str> {
        self.jobs.iter().map(prompt_of).collect()
    }

    /// The run as a reader of the journal sees it.
    fn run(&self) -> Run {
        RunState::fold(&self.journal).view()
    }

    fn ending(&self) -> &Ending {
        match &self.rest {
            Some(Kind::Finished(RunFinished { ending: Some(ending), .. })) => ending,
            other => panic!("the run has not finished: {other:?}"),
        }
    }

    fn result(&self) -> &str {
        match self.ending() {
            Ending::ResultJson(result) => result,
            other => panic!("the run did not complete: {other:?}"),
        }
    }

    fn error(&self) -> ErrorCode {
        self.run().error.unwrap().code()
    }

    fn failures(&self) -> Vec<ErrorCode> {
        self.run().failures.iter().map(|failed| failed.failure.as_ref().unwrap().code()).collect()
    }
}

fn prompt_of(job: &Job) -> &str {
    &job.spec.as_ref().unwrap().prompt
}

/// For cases that need the stack that a run's own thread has.
fn on_big_stack(case: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(case).unwrap().join().unwrap();
}
