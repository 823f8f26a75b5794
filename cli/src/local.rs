//! Local mode: a coordinator, and a worker if need be, in this process, on the embedded store.

use std::{env, path::PathBuf, sync::Arc};

use convoke_coordinator::{Control, ControlConfig, Mode};
use convoke_proto::Limits;
use convoke_store::EmbeddedStore;
use convoke_worker::{Leeway, Providers, Worker, workspace::team::Depot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, Folders},
    exit::Error,
    files::{Files, WorkerFiles, depot_in},
    ui,
};

/// For commands that start no agent. They leave `config.toml` unread, so a mistake in it cannot keep a run from being
/// stopped.
pub(crate) fn control() -> Result<Control, Error> {
    without_worker(|_| Ok(Config::default()))
}

pub(crate) fn control_with_models() -> Result<Control, Error> {
    without_worker(Config::load)
}

fn without_worker(config: fn(&Folders) -> Result<Config, Error>) -> Result<Control, Error> {
    let folders = Folders::find()?;
    let (config, _) = config(&folders)?.split(&folders)?;
    Ok(Parts::open(&folders, Vec::new())?.control(config))
}

pub(crate) fn control_with_worker() -> Result<Control, Error> {
    embedded(Mode::Local, Leeway::UNLIMITED, CancellationToken::new()).map(|(control, _)| control)
}

/// A coordinator with a worker of its own, whose task ends once it has put its jobs down after `shutdown`.
pub(crate) fn embedded(
    mode: Mode,
    leeway: Leeway,
    shutdown: CancellationToken,
) -> Result<(Control, JoinHandle<()>), Error> {
    let (control, worker, _) = assemble(Config::load(&Folders::find()?)?, mode, leeway, shutdown)?;
    Ok((control, worker))
}

/// Also gives the worker's providers, to be superseded once an agent host has lent its own.
pub(crate) fn control_for_host() -> Result<(Control, Providers), Error> {
    let config = Config::load(&Folders::find()?)?.before_loans();
    let (control, _, providers) = assemble(config, Mode::Local, Leeway::UNLIMITED, CancellationToken::new())?;
    Ok((control, providers))
}

fn assemble(
    config: Config,
    mode: Mode,
    leeway: Leeway,
    shutdown: CancellationToken,
) -> Result<(Control, JoinHandle<()>, Providers), Error> {
    let folders = Folders::find()?;
    let equipment = config.equipment(&folders)?;
    let (config, providers) = config.split(&folders)?;
    let parts = Parts::open(&folders, equipment.secret_variables(&providers))?;

    let runner_folders = leeway.writable.iter().cloned().chain(project_folder()).collect();
    // Each run's own concurrency is the limit.
    let worker = parts.files.worker_config(providers.clone(), equipment, Limits::MAX_CONCURRENCY, leeway);
    let working = Worker::new(worker, Arc::new(parts.store.clone())).run(parts.store.clone(), shutdown);
    let worker = tokio::spawn(async {
        if let Err(error) = working.await {
            // The run would wait for ever. Leaving makes it an interrupted one, which can be continued.
            ui::complain(&format!("the worker has stopped: {error}"));
            std::process::exit(1);
        }
    });
    Ok((parts.control(ControlConfig { mode, runner_folders, ..config }), worker, providers))
}

/// The current folder, unless it is plainly no project: a service manager starts programs in `/` or the home folder.
fn project_folder() -> Option<PathBuf> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
    env::current_dir().ok().filter(|current| !home.starts_with(current))
}

pub(crate) fn depot(folders: &Folders) -> Depot {
    depot_in(&folders.state)
}

struct Parts {
    store: EmbeddedStore,
    depot: Depot,
    files: WorkerFiles,
}

impl Parts {
    fn open(folders: &Folders, key_variables: Vec<String>) -> Result<Self, Error> {
        let store = EmbeddedStore::open(&folders.state).map_err(Error::refused)?;
        let depot = depot(folders);
        Ok(Self { store, files: WorkerFiles::new(folders, key_variables, depot.link()), depot })
    }

    fn control(self, config: ControlConfig) -> Control {
        Control::new(Arc::new(self.store), Arc::new(Files { depot: self.depot, here: Some(self.files) }), config)
    }
}
