//! Every Prometheus metric. Counters are of what this process has done; a [`Team`]'s gauges are of the whole store.

use std::{
    collections::HashSet,
    sync::{Mutex, OnceLock, PoisonError, atomic::AtomicU64},
    time::Duration,
};

use convoke_proto::{ListWorkersResponse, RunStatus, Usage};
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Scripts name models and models name tools, so past this many different names, further ones count as `other`.
const MOST_NAMES: usize = 200;
const LONGEST_NAME: usize = 128;
const QUICK_SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];
const SLOW_SECONDS: [f64; 12] = [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0];

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

static COORDINATOR: OnceLock<Coordinator> = OnceLock::new();
static WORKER: OnceLock<Worker> = OnceLock::new();

/// `None` until [`Coordinator::enable`].
pub fn coordinator() -> Option<&'static Coordinator> {
    COORDINATOR.get()
}

/// `None` until [`Worker::enable`].
pub fn worker() -> Option<&'static Worker> {
    WORKER.get()
}

/// All that is enabled, in the format of [`CONTENT_TYPE`].
pub fn render(team: Option<Team>) -> String {
    let registries =
        [coordinator().map(|it| &it.registry), worker().map(|it| &it.registry), team.as_ref().map(|it| &it.0)];
    let mut text = String::new();
    for registry in registries.into_iter().flatten() {
        prometheus_text::encode(&mut text, registry).expect("a string takes any write");
    }
    text
}

pub struct Coordinator {
    registry: Registry,
    pub runs_started: Counter,
    pub retries: Counter,
    pub workers_lost: Counter,
    pub take_overs: Counter,
    runs_finished: Counters,
    calls: Counters,
    call_duration: Histograms,
    spending: Spending,
    api_duration: Histograms,
    models: Names,
    methods: Names,
}

impl Coordinator {
    pub fn enable() {
        let mut registry = Registry::with_prefix("convoke");
        let to = &mut registry;
        let metrics = Self {
            runs_started: new(to, "runs_started", "Runs started"),
            retries: new(to, "call_retries", "Failed attempts that were tried again"),
            workers_lost: new(to, "jobs_lost", "Jobs queued again because their worker died or fell silent"),
            take_overs: new(to, "run_takeovers", "Runs taken over from a coordinator that had gone"),
            runs_finished: new(to, "runs_finished", "Runs finished"),
            calls: new(to, "calls", "Agent calls that have ended"),
            call_duration: slow(to, "call_duration_seconds", "From a call's start on a worker to its outcome"),
            spending: Spending::new(to, "calls that have ended"),
            api_duration: quick(to, "api_request_duration_seconds", "Until the headers of the response"),
            models: Names::default(),
            methods: Names::default(),
            registry,
        };
        // A series that first appears at 1 shows no increase.
        for status in [RunStatus::Completed, RunStatus::Failed, RunStatus::Aborted] {
            drop(metrics.runs_finished.get_or_create(&labels([("status", status.name())])));
        }
        COORDINATOR.get_or_init(|| metrics);
    }

    pub fn run_finished(&self, status: RunStatus) {
        self.runs_finished.get_or_create(&labels([("status", status.name())])).inc();
    }

    pub fn call_ended(&self, model: &str, status: &str, took: Option<Duration>, spent: Option<Usage>) {
        let model = self.models.admit(model);
        self.calls.get_or_create(&labels([("model", model), ("status", status)])).inc();
        took.inspect(|&took| observe(&self.call_duration, [("model", model)], took));
        spent.inspect(|usage| self.spending.add(model, usage));
    }

    pub fn api_request(&self, method: &str, took: Duration) {
        observe(&self.api_duration, [("method", self.methods.admit(method))], took);
    }
}

pub struct Worker {
    registry: Registry,
    pub slots: Gauge,
    pub busy: Gauge,
    request_duration: Histograms,
    tool_duration: Histograms,
    spending: Spending,
    models: Names,
    tools: Names,
}

impl Worker {
    pub fn enable() {
        let mut registry = Registry::with_prefix("convoke_worker");
        let to = &mut registry;
        let metrics = Self {
            slots: new(to, "slots", "How many jobs this worker runs at once"),
            busy: new(to, "busy_slots", "Jobs that this worker is running"),
            request_duration: slow(to, "model_request_duration_seconds", "Requests to models"),
            tool_duration: quick(to, "tool_duration_seconds", "Tool calls"),
            spending: Spending::new(to, "this worker's requests to models"),
            models: Names::default(),
            tools: Names::default(),
            registry,
        };
        WORKER.get_or_init(|| metrics);
    }

    pub fn model_request(&self, model: &str, outcome: &str, took: Duration, spent: Option<Usage>) {
        let model = self.models.admit(model);
        observe(&self.request_duration, [("model", model), ("outcome", outcome)], took);
        spent.inspect(|usage| self.spending.add(model, usage));
    }

    pub fn tool_call(&self, tool: &str, outcome: &str, took: Duration) {
        observe(&self.tool_duration, [("tool", self.tools.admit(tool)), ("outcome", outcome)], took);
    }
}

/// The store as it stands, which every coordinator reports alike.
pub struct Team(Registry);

impl Team {
    /// With nothing, the store could not be read.
    pub fn new(stored: Option<(Vec<RunStatus>, ListWorkersResponse)>) -> Self {
        let mut registry = Registry::with_prefix("convoke");
        let mut gauges = |name, help| new::<Family<Labels, Gauge<f64, AtomicU64>>>(&mut registry, name, help);
        let set = |gauges: &Family<Labels, Gauge<f64, AtomicU64>>, label: (&'static str, &str), value: f64| {
            gauges.get_or_create(&labels([label])).set(value);
        };
        if let Some((statuses, fleet)) = &stored {
            use RunStatus::{Aborted, Completed, Failed, Interrupted, Paused, Running};
            let runs = gauges("runs", "Runs in the store");
            for status in [Running, Paused, Interrupted, Completed, Failed, Aborted] {
                set(&runs, ("status", status.name()), statuses.iter().filter(|&&it| it == status).count() as f64);
            }

            let depth = gauges("queue_depth", "Jobs that wait for a worker");
            let wait = gauges("queue_oldest_wait_seconds", "How long the oldest of them has waited");
            for queue in fleet.queues.iter().take(MOST_NAMES) {
                set(&depth, ("need", &queue.need), queue.depth.into());
                set(&wait, ("need", &queue.need), Duration::from_millis(queue.oldest_wait_ms).as_secs_f64());
            }

            let (draining, active): (Vec<_>, Vec<_>) = fleet.workers.iter().partition(|worker| worker.draining);
            let workers = gauges("workers", "Workers that have joined");
            set(&workers, ("state", "active"), active.len() as f64);
            set(&workers, ("state", "draining"), draining.len() as f64);
            let slots = gauges("slots", "The slots of all workers");
            let free = active.iter().map(|it| it.profile.as_ref().map_or(0, |it| it.slots).saturating_sub(it.busy));
            set(&slots, ("state", "busy"), fleet.workers.iter().map(|worker| f64::from(worker.busy)).sum());
            set(&slots, ("state", "free"), free.map(f64::from).sum());

            let held = gauges("provider_limited", "1 while a provider's limits hold requests back");
            for provider in &fleet.providers {
                let is_held = provider.waiting || provider.cool_until_ms.is_some();
                set(&held, ("provider", &provider.name), is_held.into());
            }
        }
        new::<Gauge>(&mut registry, "store_up", "1 if the store could be read").set(stored.is_some().into());
        Self(registry)
    }
}

struct Spending {
    tokens: Counters,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
}

impl Spending {
    fn new(to: &mut Registry, of: &str) -> Self {
        let tokens = new(to, "tokens", &format!("Tokens of {of}"));
        Self { tokens, cost: new(to, "cost_dollars", &format!("The known cost, in US dollars, of {of}")) }
    }

    fn add(&self, model: &str, usage: &Usage) {
        let Usage { input, output, cache_read, cache_write, cost, .. } = *usage;
        for (kind, count) in
            [("input", input), ("output", output), ("cache_read", cache_read), ("cache_write", cache_write)]
        {
            self.tokens.get_or_create(&labels([("model", model), ("type", kind)])).inc_by(count);
        }
        self.cost.get_or_create(&labels([("model", model)])).inc_by(cost);
    }
}

/// Keeps the values of a label few.
#[derive(Default)]
struct Names(Mutex<HashSet<String>>);

impl Names {
    fn admit<'a>(&self, name: &'a str) -> &'a str {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = known.len() < MOST_NAMES && name.len() <= LONGEST_NAME;
        if known.contains(name) || has_room && known.insert(name.to_owned()) { name } else { "other" }
    }
}

fn new<M: Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
    register(to, name, help, M::default())
}

fn quick(to: &mut Registry, name: &str, help: &str) -> Histograms {
    register(to, name, help, Histograms::new_with_constructor(|| Histogram::new(QUICK_SECONDS)))
}

fn slow(to: &mut Registry, name: &str, help: &str) -> Histograms {
    register(to, name, help, Histograms::new_with_constructor(|| Histogram::new(SLOW_SECONDS)))
}

fn register<M: Metric + Clone>(to: &mut Registry, name: &str, help: &str, metric: M) -> M {
    to.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

fn observe<const N: usize>(histograms: &Histograms, pairs: [(&'static str, &str); N], took: Duration) {
    histograms.get_or_create(&labels(pairs)).observe(took.as_secs_f64());
}
