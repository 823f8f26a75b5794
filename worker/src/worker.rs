//! The apalis worker, which hands each job to its runner and ends it exactly once.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use apalis::{
    layers::tracing::TraceLayer,
    prelude::{Task, WorkerBuilder, WorkerBuilderExt, WorkerError},
};
use convoke_proto::{DRY_RUNNER, ErrorCode, JobEnd, NATIVE_RUNNER, Progress, WorkerProfile};
use convoke_store::{Jobs, Lease, LeaseHandle, SharedState};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Providers, Runners, SharedTools,
    acp::Acp,
    control::{Control, Halt, job_end},
    dry_run,
    native::{Native, Record},
    observe::Busy,
    sandbox::{Host, Leeway},
    schema::Schemas,
    site::Sites,
    sync::blocking,
    workspace::{Worktrees, team::Checkouts},
};

pub struct WorkerConfig {
    pub providers: Providers,
    pub runners: Runners,
    pub tools: Arc<SharedTools>,
    pub host: Arc<Host>,
    pub worktrees: Worktrees,
    pub checkouts: Arc<Checkouts>,
    /// The folders under which runs may work in place. `None` allows any, for a worker inside its user's own process.
    pub shared_roots: Option<Vec<PathBuf>>,
    /// How many jobs it runs at once.
    pub slots: usize,
    pub leeway: Leeway,
}

pub struct Worker {
    pub profile: WorkerProfile,
    leeway: Leeway,
    schemas: Schemas,
    sites: Arc<Sites>,
    native: Native,
    acp: Acp,
}

impl Worker {
    pub fn new(config: WorkerConfig, state: Arc<dyn SharedState>) -> Self {
        let installed = config.runners.states().into_iter().filter(|it| it.missing.is_none()).map(|it| it.name);
        let profile = WorkerProfile {
            name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            version: env!("CARGO_PKG_VERSION").into(),
            slots: u32::try_from(config.slots).unwrap_or(u32::MAX).max(1),
            providers: config.providers.offers(),
            runners: [NATIVE_RUNNER.into()].into_iter().chain(installed).collect(),
            ..WorkerProfile::default()
        };
        let sites = Arc::new(Sites::new(&config));
        Self {
            profile,
            leeway: config.leeway.clone(),
            schemas: Schemas::default(),
            sites,
            acp: Acp::new(&config),
            native: Native::new(config, state),
        }
    }

    /// Runs jobs until `shutdown`, then suspends those that are left and waits for them.
    pub async fn run(self, jobs: impl Jobs, shutdown: CancellationToken) -> Result<(), WorkerError> {
        let (slots, backend) = (self.profile.slots as usize, jobs.backend(self.profile.clone(), shutdown.clone()));
        convoke_telemetry::metrics::worker().map(|it| it.slots.set(self.profile.slots.into()));
        let stopped = shutdown.clone().cancelled_owned();
        let (checkouts, worker) = (self.sites.checkouts.clone(), Arc::new(self));
        let ended = WorkerBuilder::new("convoke")
            .backend(backend)
            .concurrency(slots)
            .layer(TraceLayer::new().make_span_with(span))
            .build(move |lease: Lease| worker.clone().supervise(lease, shutdown.clone()))
            .run_until(async {
                stopped.await;
                Ok::<_, WorkerError>(())
            })
            .await;
        blocking(move || checkouts.clear()).await;
        ended
    }

    /// A job has a task of its own, so that its stream never wakes the backend and its panic fails only itself.
    async fn supervise(self: Arc<Self>, lease: Lease, shutdown: CancellationToken) -> Result<(), Infallible> {
        let (handle, _busy) = (lease.handle.clone(), Busy::new());
        if let Err(crash) = tokio::spawn(self.work(lease, shutdown).in_current_span()).await
            && crash.is_panic()
        {
            let halt = Halt::failed(ErrorCode::AgentExecutionError, format!("a bug in Convoke ended it: {crash}"));
            finish(&*handle, None, job_end(Err(halt))).await;
        }
        Ok(())
    }

    async fn work(self: Arc<Self>, lease: Lease, shutdown: CancellationToken) {
        let Lease { mut job, signals, handle } = lease;
        let spec = job.spec.take().unwrap_or_default();
        if let Some(sandbox) = &mut job.sandbox
            && let Err(failure) = self.leeway.admit(sandbox, &job.cwd)
        {
            return finish(&*handle, None, job_end(Err(Halt::Failed(failure)))).await;
        }
        let mut control = Control::new(signals, shutdown, spec.timeout_ms);
        if spec.runner == DRY_RUNNER {
            let delay = Duration::from_millis(job.dry_run_delay_ms);
            return finish(&*handle, None, job_end(dry_run::run(spec, delay, control, &self.schemas).await)).await;
        }
        let session = async {
            let mut site = self.sites.of(&job, &spec, handle.clone());
            let (mut record, schemas) = (Record::new(&job, handle), &self.schemas);
            control.carry_on_from(record.progress.worked_ms);
            let result = match spec.runner.as_str() {
                NATIVE_RUNNER => self.native.run(&job, &spec, &mut control, &mut site, &mut record, schemas).await,
                _ => Box::pin(self.acp.run(&job, &spec, &mut control, &mut site, &mut record, schemas)).await,
            };
            record.progress.worked_ms = control.worked_ms();
            let (progress, result) = record.close(result).await;
            site.leave(progress, result, &mut control).await;
        };
        // Boxed, or every dry run's task would be as large as a session.
        Box::pin(session).await;
    }
}

fn span(task: &Task<Lease>) -> tracing::Span {
    tracing::debug_span!("job", run = task.args.job.run_id, agent = task.args.job.agent)
}

pub(crate) async fn finish(handle: &dyn LeaseHandle, progress: Option<Progress>, end: JobEnd) {
    if let Err(error) = handle.finish(progress, end).await {
        tracing::debug!(%error, "the job's owner no longer waits for it");
    }
}
