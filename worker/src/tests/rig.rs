//! One process's worth of Convoke, with the test standing in for the coordinator.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use convoke_fake_model::{Api, FakeModel};
use convoke_proto::{
    AgentSpec, CallRef, ErrorCode, Failure, Job, JobReport, JobSignal, Model, NATIVE_RUNNER, Outcome, Progress, Record,
    TranscriptEntry, Usage, job_end, job_signal, outcome,
};
use convoke_store::{Commit, EmbeddedStore, Inbound, OwnedRun, Runs, SharedState};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{runtime::Runtime, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    ModelConfig, ProviderConfig, Providers, Worker, WorkerConfig,
    sandbox::Host,
    workspace::{
        Worktrees,
        team::{Checkouts, Depot},
    },
};

pub(super) const KEY: &str = "key-canary-7f3a";

pub(super) struct Rig {
    pub model: Arc<FakeModel>,
    pub cwd: PathBuf,
    pub shutdown: CancellationToken,
    pub worker: Option<JoinHandle<()>>,
    run: Box<dyn OwnedRun>,
    run_id: String,
    store: EmbeddedStore,
    calls: u32,
    reports: HashMap<u32, VecDeque<JobReport>>,
    config: String,
    host: Arc<Host>,
    pub runtime: Runtime,
    folder: Arc<TempDir>,
}

#[derive(Debug)]
pub(super) struct Ended {
    pub progress: Progress,
    pub end: job_end::Kind,
}

#[derive(serde::Deserialize)]
struct Config {
    providers: BTreeMap<String, ProviderConfig>,
    #[serde(default)]
    models: BTreeMap<String, ModelConfig>,
}

impl Rig {
    pub(super) fn new() -> Self {
        Self::with(Api::OpenAiChat, "")
    }

    /// `more` is TOML that follows the table of the provider `local`.
    pub(super) fn with(api: Api, more: &str) -> Self {
        Self::configured(|model| format!("{}api_key_env = 'LOCAL_KEY'\n{more}", model.provider_toml("local", api)))
    }

    pub(super) fn configured(config: impl FnOnce(&FakeModel) -> String) -> Self {
        let (model, folder) = (FakeModel::start(), TempDir::new().unwrap());
        fs::create_dir(folder.path().join("repo")).unwrap();
        fs::write(folder.path().join("repo/a.txt"), "needle-42\n").unwrap();
        Self::open(config(&model), Arc::new(model), Arc::new(folder), None)
    }

    /// Another store handle, worker and run on the same files, as a second process would have.
    pub(super) fn neighbour(&self) -> Self {
        Self::open(self.config.clone(), self.model.clone(), self.folder.clone(), None)
    }

    /// A neighbour whose provider limits are kept in `state`.
    pub(super) fn neighbour_on(&self, state: Arc<dyn SharedState>) -> Self {
        Self::open(self.config.clone(), self.model.clone(), self.folder.clone(), Some(state))
    }

    fn open(config: String, model: Arc<FakeModel>, folder: Arc<TempDir>, state: Option<Arc<dyn SharedState>>) -> Self {
        let root = folder.path().canonicalize().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let store = EmbeddedStore::open(&root.join("home")).unwrap();
        let run_id = format!("run-{:x}", fastrand::u64(..));
        let run = runtime.block_on(store.create(&run_id, "", Record::default())).unwrap();

        let Config { providers, models } = toml::from_str(&config).unwrap();
        let providers = Providers::new(providers, models, |name| (name == "LOCAL_KEY").then(|| KEY.into())).unwrap();
        let host = Arc::new(Host::new(vec![root.join("home")], providers.key_variables()));
        let worktrees = Worktrees::new(root.join("worktrees"));
        let tools =
            Arc::new(crate::SharedTools::new(&Default::default(), Default::default(), Vec::new(), |_| None).unwrap());
        let checkouts = Checkouts::new(root.join("home"), Depot::new(root.join("depot")).link(), host.clone());
        let settings = WorkerConfig {
            providers,
            runners: Default::default(),
            tools,
            host: host.clone(),
            worktrees,
            checkouts,
            shared_roots: None,
            slots: 64,
            leeway: crate::Leeway::UNLIMITED,
        };
        let shutdown = CancellationToken::new();
        let running = Worker::new(settings, state.unwrap_or_else(|| Arc::new(store.clone())))
            .run(store.clone(), shutdown.clone());
        let worker = Some(runtime.spawn(async { running.await.unwrap() }));
        let (cwd, reports) = (root.join("repo"), HashMap::new());
        Self { model, cwd, shutdown, worker, run, run_id, store, calls: 0, reports, config, host, runtime, folder }
    }

    /// A new call's first job.
    pub(super) fn job(&mut self, prompt: &str, change: impl FnOnce(&mut AgentSpec)) -> Job {
        self.calls += 1;
        let model = Some(Model { provider: "local".into(), id: "m1".into() });
        let mut spec = AgentSpec { prompt: prompt.into(), model, runner: NATIVE_RUNNER.into(), ..AgentSpec::default() };
        change(&mut spec);
        let (run_id, cwd) = (self.run_id.clone(), self.cwd.display().to_string());
        Job { run_id, call: self.calls, agent: self.calls, spec: Some(spec), cwd, ..Job::default() }
    }

    pub(super) fn commit(&mut self, commit: Commit) {
        self.run.append(commit).unwrap();
    }

    /// Lets go of the run, which ends the leases of its jobs.
    pub(super) fn disown(&mut self) {
        self.run = self.runtime.block_on(self.store.create("another", "", Record::default())).unwrap();
    }

    pub(super) fn dispatch(&mut self, job: &Job) -> u32 {
        self.commit(Commit { jobs: vec![job.clone()], ..Commit::default() });
        job.call
    }

    pub(super) fn start(&mut self, prompt: &str) -> u32 {
        let job = self.job(prompt, |_| {});
        self.dispatch(&job)
    }

    pub(super) fn run(&mut self, job: &Job) -> Ended {
        self.dispatch(job);
        self.end(job.call)
    }

    /// Runs a later job of the same call and attempt.
    pub(super) fn resume(&mut self, job: &Job) -> Ended {
        self.run(&Job { resuming: true, ..job.clone() })
    }

    pub(super) fn ask(&mut self, prompt: &str, change: impl FnOnce(&mut AgentSpec)) -> Ended {
        let job = self.job(prompt, change);
        self.run(&job)
    }

    pub(super) fn signal(&mut self, call: u32, kind: job_signal::Kind) {
        self.commit(Commit { signals: vec![(call, JobSignal { kind: Some(kind) })], ..Commit::default() });
    }

    fn next_report(&mut self, call: u32) -> JobReport {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            if let Some(report) = self.reports.entry(call).or_default().pop_front() {
                return report;
            }
            assert!(Instant::now() < deadline, "call {call} never reported");
            for inbound in self.run.receive(Duration::from_secs(1)).unwrap() {
                let Inbound::Report(report) = inbound else { panic!("nobody sends commands") };
                self.reports.entry(report.call).or_default().push_back(report);
            }
        }
    }

    /// The first progress that satisfies `wanted`, which must come before the job's end.
    pub(super) fn progress(&mut self, call: u32, wanted: impl Fn(&Progress) -> bool) -> Progress {
        loop {
            let report = self.next_report(call);
            assert_eq!(report.end, None);
            if let Some(progress) = report.progress.filter(&wanted) {
                return progress;
            }
        }
    }

    pub(super) fn end(&mut self, call: u32) -> Ended {
        loop {
            if let JobReport { progress, end: Some(end), .. } = self.next_report(call) {
                return Ended { progress: progress.unwrap_or_default(), end: end.kind.unwrap() };
            }
        }
    }

    pub(super) fn transcript(&self, call: u32) -> Vec<TranscriptEntry> {
        self.runtime.block_on(self.store.transcript(&CallRef { run_id: self.run_id.clone(), call })).unwrap()
    }

    pub(super) fn sql(&self, statements: &str) {
        let database = rusqlite::Connection::open(self.folder.path().join("home/convoke.db")).unwrap();
        database.execute_batch(statements).unwrap();
    }

    pub(super) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.cwd.join(path)).unwrap_or_default()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.host.release_run(&self.run_id);
    }
}

impl Ended {
    #[track_caller]
    pub(super) fn outcome(&self) -> &Outcome {
        let job_end::Kind::Outcome(outcome) = &self.end else { panic!("no outcome: {self:?}") };
        outcome
    }

    #[track_caller]
    pub(super) fn text(&self) -> &str {
        let Some(outcome::Result::Text(text)) = &self.outcome().result else { panic!("no text: {self:?}") };
        text
    }

    #[track_caller]
    pub(super) fn value(&self) -> Value {
        let Some(outcome::Result::ValueJson(json)) = &self.outcome().result else { panic!("no value: {self:?}") };
        serde_json::from_str(json).unwrap()
    }

    #[track_caller]
    pub(super) fn failure(&self, code: ErrorCode, words: &str) -> &Failure {
        let failure = self.outcome().failure().filter(|it| it.code() == code && it.message.contains(words));
        failure.unwrap_or_else(|| panic!("expected {code:?} with {words:?}: {self:?}"))
    }

    pub(super) fn usage(&self) -> Usage {
        self.progress.usage.unwrap_or_default()
    }
}

pub(super) const SUSPEND: job_signal::Kind = job_signal::Kind::Suspend(convoke_proto::Suspend {});
pub(super) const CANCEL: job_signal::Kind = job_signal::Kind::Cancel(convoke_proto::Cancel {});
pub(super) const SUSPENDED: job_end::Kind = job_end::Kind::Suspended(convoke_proto::Suspend {});
pub(super) const CANCELLED: job_end::Kind = job_end::Kind::Cancelled(convoke_proto::Cancel {});

pub(super) fn plain(_: &mut AgentSpec) {}

pub(super) fn on_model(id: &str) -> impl FnOnce(&mut AgentSpec) {
    move |spec| spec.model.as_mut().unwrap().id = id.into()
}

pub(super) fn wanting_n(spec: &mut AgentSpec) {
    spec.schema_json = r#"{"type":"object","properties":{"n":{"type":"integer","minimum":1}},"required":["n"]}"#.into();
}
