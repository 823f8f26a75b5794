//! The coordinator's way to the files that agents work on.

use std::{
    collections::HashSet,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_coordinator::{Drift, Workspaces};
use convoke_proto::{FileDiff, Merge, Snapshot, TreeState, Worktree};
use convoke_worker::{
    Leeway, Providers, SandboxHost, WorkerConfig,
    workspace::{
        self, WorkspaceError, Worktrees,
        team::{Checkouts, Depot, Link},
        tree,
    },
};

use crate::config::{Equipment, Folders};

const ELSEWHERE: &str = "the workspace is on the workers' machines";

pub(crate) struct Files {
    pub(crate) depot: Depot,
    /// Absent in a team, whose coordinators touch no path that a client or a worker names.
    pub(crate) here: Option<WorkerFiles>,
}

/// What a worker keeps on its machine.
pub(crate) struct WorkerFiles {
    pub(crate) host: Arc<SandboxHost>,
    worktrees: Worktrees,
    checkouts: Arc<Checkouts>,
    private: Vec<PathBuf>,
}

impl WorkerFiles {
    pub(crate) fn new(folders: &Folders, key_variables: Vec<String>, link: Link) -> Self {
        keep_private(&folders.state);
        let host = SandboxHost::new(folders.private(), key_variables).lending(Checkouts::lent_folder(&folders.state));
        let host = Arc::new(host);
        let checkouts = Checkouts::new(folders.state.clone(), link, host.clone());
        Self { host, worktrees: Worktrees::new(folders.state.join("worktrees")), checkouts, private: folders.private() }
    }

    pub(crate) fn worker_config(
        &self,
        providers: Providers,
        Equipment { runners, tools }: Equipment,
        slots: u32,
        leeway: Leeway,
    ) -> WorkerConfig {
        let (host, worktrees, checkouts) = (self.host.clone(), self.worktrees.clone(), self.checkouts.clone());
        WorkerConfig {
            providers,
            runners,
            tools,
            host,
            worktrees,
            checkouts,
            shared_roots: None,
            slots: slots as usize,
            leeway,
        }
    }
}

/// Makes one of Convoke's folders, or closes one that the user made, to the machine's other users: it will hold source
/// code and transcripts. If that cannot be done, whatever writes there says so, or the folder is its owner's to guard.
pub(crate) fn keep_private(folder: &Path) {
    const STICKY: u32 = 0o1000;
    match fs::metadata(folder).map(|about| about.permissions().mode()) {
        Err(_) => drop(convoke_store::make_private_folder(folder)),
        // A sticky folder, such as /tmp, is meant for everyone.
        Ok(mode) if mode & 0o077 == 0 || mode & STICKY != 0 => {}
        Ok(mode) => drop(fs::set_permissions(folder, Permissions::from_mode(mode & !0o077))),
    }
}

/// The depot in a blob folder.
pub(crate) fn depot_in(blobs: &Path) -> Depot {
    Depot::new(blobs.join("workspaces"))
}

impl Files {
    /// Where a worktree is, unless the depot answers for it.
    fn holding(&self, worktree: &Worktree) -> Option<&WorkerFiles> {
        self.here.as_ref().filter(|_| !worktree.is_stored())
    }
}

impl Workspaces for Files {
    fn capture_tree(&self, cwd: &Path) -> Result<TreeState, String> {
        told(tree::capture(cwd, &self.here.as_ref().ok_or(ELSEWHERE)?.private))
    }

    fn changed_since(&self, state: &TreeState) -> Result<Vec<String>, String> {
        told(tree::changed_since(state, &self.here.as_ref().ok_or(ELSEWHERE)?.private))
    }

    fn settle(&self, worktree: &Worktree) -> Option<Worktree> {
        let reason = match self.holding(worktree) {
            Some(here) => return here.worktrees.settle(worktree),
            None if worktree.is_stored() => "edits that were not merged".into(),
            None => format!("its work is only in the checkout, {} on its worker", worktree.path),
        };
        Some(Worktree { reason, ..worktree.clone() })
    }

    fn exists(&self, worktree: &Worktree) -> bool {
        self.holding(worktree).map_or_else(|| self.depot.has(worktree), |here| here.worktrees.exists(worktree))
    }

    fn has_checkout(&self, worktree: &Worktree) -> bool {
        self.holding(worktree).map_or_else(|| self.depot.has(worktree), |_| Path::new(&worktree.path).is_dir())
    }

    fn diff(&self, worktree: &Worktree) -> Result<Vec<FileDiff>, String> {
        match self.holding(worktree) {
            Some(_) => told(workspace::diff(worktree)),
            None if worktree.is_stored() => told(self.depot.diff(worktree)),
            None => Err(format!("{ELSEWHERE}. See the branch {} there", worktree.branch)),
        }
    }

    fn discard(&self, worktree: &Worktree) -> Result<(), String> {
        told(self.holding(worktree).map_or_else(|| self.depot.discard(worktree), |it| it.worktrees.discard(worktree)))
    }

    fn release(&self, run_id: &str) {
        self.depot.finish(run_id);
        self.here.iter().for_each(|here| here.checkouts.release(run_id));
    }

    fn empty_snapshot(&self) -> Result<Snapshot, String> {
        told(self.depot.empty_snapshot())
    }

    fn admit(&self, run_id: &str, snapshot: Option<&Snapshot>, resumed_from: Option<&str>) -> Result<(), String> {
        told(self.depot.admit(run_id, snapshot, resumed_from))
    }

    fn forget(&self, run_id: &str, snapshot: &Snapshot) {
        if let Err(error) = self.depot.forget(run_id, snapshot) {
            tracing::warn!("the files of {run_id} were left behind: {error}");
        }
    }

    fn read_file(&self, snapshot: &Snapshot, path: &Path, limit: usize) -> Result<Option<Vec<u8>>, String> {
        told(self.depot.read_file(snapshot, path, limit))
    }

    fn drift(&self, then: &Snapshot, head: &str, now: &Snapshot) -> Result<Drift, String> {
        let drift = told(self.depot.drift(then, head, now))?;
        Ok(Drift { changed: drift.changed, applied: drift.applied.into_iter().collect() })
    }

    fn bring_back(
        &self,
        run_id: &str,
        store: &str,
        head: &str,
        merge: &Merge,
        applied: &HashSet<String>,
    ) -> Result<Option<String>, String> {
        told(self.depot.bring_back(run_id, store, head, merge, applied))
    }
}

fn told<T>(result: Result<T, WorkspaceError>) -> Result<T, String> {
    result.map_err(|error| error.to_string())
}
