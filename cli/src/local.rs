//! Local mode: a coordinator, and a worker if need be, in this process, on the embedded store.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_coordinator::{Control, ControlConfig, Mode, Workspaces};
use convoke_proto::{FileDiff, Limits, TreeState, Worktree};
use convoke_store::EmbeddedStore;
use convoke_worker::{
    Leeway, Providers, SandboxHost, Worker, WorkerConfig,
    workspace::{Worktrees, tree},
};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, Folders},
    exit::Error,
    ui,
};

/// For commands that start no agent. They leave `config.toml` unread, so a mistake in it cannot keep a run from being
/// stopped.
pub(crate) fn control() -> Result<Control, Error> {
    let folders = Folders::find()?;
    let (config, _) = Config::default().split(&folders)?;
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
    let folders = Folders::find()?;
    let (config, providers) = Config::load(&folders)?.split(&folders)?;
    let parts = Parts::open(&folders, providers.key_variables())?;

    let runner_folders = leeway.writable.iter().cloned().chain(project_folder()).collect();
    // Each run's own concurrency is the limit.
    let worker = parts.files.worker_config(providers, Limits::MAX_CONCURRENCY, leeway);
    let working = Worker::new(worker, Arc::new(parts.store.clone())).run(parts.store.clone(), shutdown);
    let worker = tokio::spawn(async {
        if let Err(error) = working.await {
            // The run would wait for ever. Leaving makes it an interrupted one, which can be continued.
            ui::complain(&format!("the worker has stopped: {error}"));
            std::process::exit(1);
        }
    });
    Ok((parts.control(ControlConfig { mode, runner_folders, ..config }), worker))
}

/// The current folder, unless it is plainly no project: a service manager starts programs in `/` or the home folder.
fn project_folder() -> Option<PathBuf> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
    env::current_dir().ok().filter(|current| !home.starts_with(current))
}

struct Parts {
    store: EmbeddedStore,
    files: LocalFiles,
}

impl Parts {
    fn open(folders: &Folders, key_variables: Vec<String>) -> Result<Self, Error> {
        let store = EmbeddedStore::open(&folders.state).map_err(Error::refused)?;
        Ok(Self { store, files: LocalFiles::new(folders, key_variables) })
    }

    fn control(self, config: ControlConfig) -> Control {
        Control::new(Arc::new(self.store), Arc::new(self.files), config)
    }
}

pub(crate) struct LocalFiles {
    host: Arc<SandboxHost>,
    worktrees: Worktrees,
    private: Vec<PathBuf>,
}

impl LocalFiles {
    pub(crate) fn new(folders: &Folders, key_variables: Vec<String>) -> Self {
        let host = Arc::new(SandboxHost::new(folders.private(), key_variables));
        Self { host, worktrees: Worktrees::new(folders.state.join("worktrees")), private: folders.private() }
    }

    pub(crate) fn worker_config(&self, providers: Providers, slots: u32, leeway: Leeway) -> WorkerConfig {
        let (host, worktrees) = (self.host.clone(), self.worktrees.clone());
        WorkerConfig { providers, host, worktrees, slots: slots as usize, leeway }
    }
}

impl Workspaces for LocalFiles {
    fn capture_tree(&self, cwd: &Path) -> Result<TreeState, String> {
        tree::capture(cwd, &self.private).map_err(|error| error.to_string())
    }

    fn changed_since(&self, state: &TreeState) -> Result<Vec<String>, String> {
        tree::changed_since(state, &self.private).map_err(|error| error.to_string())
    }

    fn settle(&self, worktree: &Worktree) -> Option<Worktree> {
        self.worktrees.settle(worktree)
    }

    fn exists(&self, worktree: &Worktree) -> bool {
        self.worktrees.exists(worktree)
    }

    fn has_checkout(&self, worktree: &Worktree) -> bool {
        Path::new(&worktree.path).is_dir()
    }

    fn diff(&self, worktree: &Worktree) -> Result<Vec<FileDiff>, String> {
        convoke_worker::workspace::diff(worktree).map_err(|error| error.to_string())
    }

    fn discard(&self, worktree: &Worktree) -> Result<(), String> {
        self.worktrees.discard(worktree).map_err(|error| error.to_string())
    }

    fn release(&self, run_id: &str) {
        self.host.release_run(run_id);
    }
}
