//! The files that a worker holds for the runs that it serves, and their removal afterwards.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, Weak},
    time::{Duration, Instant},
};

use convoke_proto::Snapshot;
use tokio::sync::OnceCell;

use super::{Link, desk::RunFiles, mirror::Mirror};
use crate::{
    sandbox::Host,
    sync::{blocking, locked},
    workspace::{Result, error::IoContext, files},
};

/// How often the server is asked about runs that have no call here.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// How long the checkouts of a run that has not finished wait for its next call.
const IDLE_RUN: Duration = Duration::from_secs(30 * 60);
const IDLE_MIRROR: Duration = Duration::from_secs(60 * 60);

pub struct Checkouts {
    /// Workers may share a state folder, so each has a folder of this name in `checkouts` and in `mirrors`.
    name: String,
    state: PathBuf,
    link: Link,
    host: Arc<Host>,
    /// Held while this worker lives, so that others can tell what a dead one has left.
    claim: OnceCell<File>,
    janitor: OnceLock<()>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// Each with when it was last seen in use.
    runs: HashMap<String, (Arc<RunFiles>, Instant)>,
    mirrors: HashMap<String, (Arc<Mirror>, Instant)>,
}

impl Checkouts {
    pub fn new(state: PathBuf, link: Link, host: Arc<Host>) -> Arc<Self> {
        let (claim, janitor, held) = Default::default();
        Arc::new(Self { name: random_name(), state, link: link.patient(), host, claim, janitor, held })
    }

    /// The folder in `state` that agents must be able to read, since their repositories borrow its objects.
    pub fn lent_folder(state: &Path) -> PathBuf {
        state.join("mirrors")
    }

    /// Removes a finished run's files. This blocks.
    pub fn release(&self, run_id: &str) {
        let run = locked(&self.held).runs.remove(run_id);
        if let Some((run, _)) = run {
            remove(&run.folder);
        }
        self.host.release_run(run_id);
        self.drop_mirrors();
    }

    /// Removes all that this worker has. This blocks.
    pub(crate) fn clear(&self) {
        if self.claim.initialized() {
            self.remove_all_of(&self.name);
        }
    }

    /// Keeps a run's files, its `TMPDIR` among them, for as long as the result is held.
    pub(crate) async fn of_run(self: &Arc<Self>, run_id: &str, snapshot: &Snapshot) -> Result<Arc<RunFiles>> {
        self.claim.get_or_try_init(|| async { self.clone().stake_claim().await }).await?;
        self.janitor.get_or_init(|| drop(tokio::spawn(janitor(Arc::downgrade(self)))));
        let mut held = locked(&self.held);
        if let Some((run, seen)) = held.runs.get_mut(run_id) {
            *seen = Instant::now();
            return Ok(run.clone());
        }
        // A new name each time, so that the removal of an earlier folder cannot meet this one.
        let (mirror, _) = held.mirrors.entry(snapshot.store.clone()).or_insert_with(|| {
            let folder = Self::lent_folder(&self.state).join(&self.name).join(random_name());
            (Arc::new(Mirror::new(folder, snapshot.store.clone(), self.link.clone())), Instant::now())
        });
        let folder = self.folder().join(&self.name).join(random_name());
        let run = Arc::new(RunFiles::new(run_id, snapshot, folder, mirror.clone()));
        held.runs.insert(run_id.to_owned(), (run.clone(), Instant::now()));
        Ok(run)
    }

    fn folder(&self) -> PathBuf {
        self.state.join("checkouts")
    }

    async fn stake_claim(self: Arc<Self>) -> Result<File> {
        blocking(move || {
            for entry in fs::read_dir(self.folder()).into_iter().flatten().flatten() {
                if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".lock"))
                    && File::open(entry.path()).is_ok_and(|lock| lock.try_lock().is_ok())
                {
                    self.remove_all_of(name);
                }
            }
            let path = self.folder().join(format!("{}.lock", self.name));
            files::write(&path, "")?;
            File::open(&path).and_then(|lock| lock.lock().map(|()| lock)).cannot("lock", &path)
        })
        .await
    }

    fn remove_all_of(&self, name: &str) {
        remove(&self.folder().join(name));
        remove(&Self::lent_folder(&self.state).join(name));
        let _ = fs::remove_file(self.folder().join(format!("{name}.lock")));
    }

    /// The runs that have no call here, each with for how long.
    fn idle_runs(&self) -> HashMap<String, Duration> {
        let mut idle = HashMap::new();
        for (run_id, (run, seen)) in &mut locked(&self.held).runs {
            match Arc::strong_count(run) {
                1 => drop(idle.insert(run_id.clone(), seen.elapsed())),
                _ => *seen = Instant::now(),
            }
        }
        idle
    }

    fn drop_idle(&self, run_id: &str, is_finished: bool) {
        let mut held = locked(&self.held);
        if held.runs.get(run_id).is_none_or(|(run, _)| Arc::strong_count(run) > 1) {
            return;
        }
        let run = held.runs.remove(run_id);
        drop(held);
        run.iter().for_each(|(run, _)| remove(&run.folder));
        if is_finished {
            self.host.release_run(run_id);
        }
    }

    fn drop_mirrors(&self) {
        let is_spare = |_: &String, (mirror, seen): &mut (Arc<Mirror>, Instant)| {
            if Arc::strong_count(mirror) > 1 || mirror.is_fetching() {
                *seen = Instant::now();
                return false;
            }
            !mirror.is_large() || seen.elapsed() > IDLE_MIRROR
        };
        let spare: Vec<_> = locked(&self.held).mirrors.extract_if(is_spare).collect();
        spare.iter().for_each(|(_, (mirror, _))| remove(&mirror.folder));
    }
}

async fn janitor(checkouts: Weak<Checkouts>) {
    loop {
        tokio::time::sleep(ASK_EVERY).await;
        let Some(checkouts) = checkouts.upgrade() else { return };
        // Every run has a mirror. With nothing to do, it must not keep the runtime's spare threads from ending.
        if locked(&checkouts.held).mirrors.is_empty() {
            continue;
        }
        let idle = checkouts.idle_runs();
        let mut finished = Vec::new();
        if !idle.is_empty() {
            finished = checkouts.link.finished(idle.keys().cloned().collect()).await.unwrap_or_default();
        }
        blocking(move || {
            for (run_id, time) in idle {
                if finished.contains(&run_id) || time > IDLE_RUN {
                    checkouts.drop_idle(&run_id, finished.contains(&run_id));
                }
            }
            checkouts.drop_mirrors();
        })
        .await;
    }
}

fn random_name() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(8).collect()
}

fn remove(folder: &Path) {
    if let Err(error) = files::remove_folder(folder) {
        tracing::warn!("{error}");
    }
}
