//! The Control service: the one way in, for the command line in this process and for every other client.

mod access;
mod bounds;
mod catalog;
mod cleanup;
mod drift;
mod error;
mod export;
mod fleet;
mod folds;
mod idempotency;
mod inspect;
pub mod json;
mod keeper;
mod launch;
mod lineage;
mod list;
mod pools;
mod prune;
mod read;
mod resume;
mod service;
mod steer;
mod stretches;
mod tokens;
mod watch;
mod watch_list;
mod workspace;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use convoke_proto::Limits;
use convoke_store::{Store, locked};

use self::error::Result;
pub(crate) use self::{
    access::{lacks_role, may_control},
    tokens::{ADMIN, SECRET_PREFIX, fingerprint},
};
pub use self::{
    bounds::MAX_ARGS_BYTES,
    resume::{CHANGED_TREE_ADVICE, note_on_edits},
    tokens::new_secret,
};
use crate::{Models, PriceCheck, SandboxLimits, UserFolders, Workspaces};

pub struct ControlConfig {
    pub models: Arc<Models>,
    pub is_priced: PriceCheck,
    pub provider_status: fleet::ReadLimits,
    /// For what a run leaves unset.
    pub limits: Limits,
    /// No agent gets these tools.
    pub excluded_tools: Vec<String>,
    pub sandbox: SandboxLimits,
    pub user_folders: UserFolders,
    /// How many finished runs to keep for each project folder.
    pub keep_runs: u32,
    /// How many runs a server hosts before it turns new ones away.
    pub max_live_runs: u32,
    pub mode: Mode,
    /// The real paths under which runners may start runs, when the agents work on this machine's own files.
    pub runner_folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Part of one command.
    Local,
    /// A server with a worker of its own.
    Served,
    /// A server whose workers, and whose clients' files, may be on other machines.
    Team,
}

/// Implements [`convoke_proto::control_service_server::ControlService`]. The runs that it starts live in this process.
#[derive(Clone)]
pub struct Control {
    runs: Arc<dyn Store>,
    workspaces: Arc<dyn Workspaces>,
    config: Arc<ControlConfig>,
    /// In a team, the configured ones with what workers had offered at the last look.
    models: Arc<Mutex<(Arc<Models>, PriceCheck)>>,
    stretches: Arc<stretches::Stretches>,
    /// Why this process had to let go of a run. The journal cannot say, since writing it is what failed.
    faults: Arc<Mutex<HashMap<String, String>>>,
    folds: folds::Folds,
    /// Whether this handle keeps its folds for the next request.
    keeps_folds: bool,
    due_for_pruning: prune::Due,
    last_listing: watch_list::LastListing,
    hosted: tokio::sync::watch::Sender<BTreeMap<String, bool>>,
}

impl Control {
    pub fn new(runs: Arc<dyn Store>, workspaces: Arc<dyn Workspaces>, config: ControlConfig) -> Self {
        let models = Arc::new(Mutex::new((config.models.clone(), config.is_priced.clone())));
        Self {
            models,
            stretches: Arc::default(),
            keeps_folds: config.mode != Mode::Local,
            runs,
            workspaces,
            config: Arc::new(config),
            faults: Arc::default(),
            folds: Default::default(),
            due_for_pruning: Default::default(),
            last_listing: Arc::default(),
            hosted: Default::default(),
        }
    }

    /// For the runs that start or continue from now on.
    pub fn set_models(&self, models: Arc<Models>, is_priced: PriceCheck) {
        *locked(&self.models) = (models, is_priced);
    }

    /// Each run that has lived in this process, with whether it does now. A server, which has no end, keeps no list.
    pub fn hosted(&self) -> tokio::sync::watch::Receiver<BTreeMap<String, bool>> {
        self.hosted.subscribe()
    }

    fn note_hosted(&self, run_id: &str, is_here: bool) {
        if !self.is_server() {
            self.hosted.send_modify(|runs| _ = runs.insert(run_id.into(), is_here));
        }
    }

    fn is_server(&self) -> bool {
        self.config.mode != Mode::Local
    }

    fn models(&self) -> Arc<Models> {
        locked(&self.models).0.clone()
    }

    fn is_priced(&self) -> PriceCheck {
        locked(&self.models).1.clone()
    }

    /// Runs work that blocks, such as an owner's writes or a look at the disk, off the async threads.
    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let control = self.clone();
        tokio::task::spawn_blocking(move || work(&control)).await.map_err(error::Error::internal)?
    }
}
