//! One run's checkouts on a worker, and their loan to its calls.
//!
//! Lending one is a matter of memory alone. Nothing is fetched or written until a call opens it.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

use convoke_proto::{Edits, ReadFilesRequest, Snapshot};
use tempfile::TempDir;
use tokio::sync::{Mutex as AsyncMutex, MutexGuard, OnceCell};

use super::{
    checkout::Checkout,
    id, ids,
    mirror::{MergeResult, Mirror},
};
use crate::{
    sync::{blocking, locked},
    workspace::{Result, WorkspaceError, error::IoContext, files},
};

/// What a worker has for one run.
pub(crate) struct RunFiles {
    pub run_id: String,
    pub snapshot: Arc<Snapshot>,
    pub(super) folder: PathBuf,
    mirror: Arc<Mirror>,
    desks: Mutex<Desks>,
    merging: AsyncMutex<()>,
    preview: AsyncMutex<Option<(String, Preview)>>,
}

/// A folder with a few files of a commit.
pub(crate) type Preview = Arc<TempDir>;

#[derive(Default)]
struct Desks {
    /// Those that have files come last.
    free: VecDeque<Idle>,
    /// The one that was last shared. A call that took it for its own would have the next readers fill another.
    for_readers: Option<Idle>,
    /// The desks of read-only calls, by commit.
    shared: HashMap<String, Weak<Desk>>,
    made: u32,
}

/// A checkout's path, and whether it has files.
type Idle = (PathBuf, Arc<AsyncMutex<Checkout>>, bool);

impl Desks {
    fn take_idle(&mut self, to_share: bool) -> Option<Idle> {
        let is_all_there_is =
            self.free.len() + 1 == self.made as usize && !self.free.back().is_some_and(|(.., has_files)| *has_files);
        self.for_readers.take_if(|_| to_share || is_all_there_is).or_else(|| self.free.pop_back())
    }
}

/// A checkout on loan.
pub(crate) struct Desk {
    pub files: PathBuf,
    run: Arc<RunFiles>,
    checkout: Arc<AsyncMutex<Checkout>>,
    was_used: bool,
    is_shared: bool,
    opened: OnceCell<()>,
}

impl RunFiles {
    pub(super) fn new(run_id: &str, snapshot: &Snapshot, folder: PathBuf, mirror: Arc<Mirror>) -> Self {
        let (desks, merging, preview) = Default::default();
        Self { run_id: run_id.into(), snapshot: Arc::new(snapshot.clone()), folder, mirror, desks, merging, preview }
    }

    /// A checkout for these edits. Read-only calls that see the same files share one.
    pub(crate) fn desk(self: &Arc<Self>, edits: &Edits, read_only: bool) -> Arc<Desk> {
        let is_shared = read_only && edits.commit.is_empty();
        let mut desks = locked(&self.desks);
        if let Some(desk) = desks.shared.get(&edits.base).filter(|_| is_shared).and_then(Weak::upgrade) {
            return desk;
        }
        let (files, checkout, was_used) = desks.take_idle(is_shared).unwrap_or_else(|| {
            desks.made += 1;
            let folder = self.folder.join(desks.made.to_string());
            let checkout = Checkout::new(folder, self.mirror.folder.clone(), self.snapshot.clone());
            (checkout.files(), Arc::new(AsyncMutex::new(checkout)), false)
        });
        let desk = Arc::new(Desk { files, run: self.clone(), checkout, was_used, is_shared, opened: OnceCell::new() });
        if is_shared {
            desks.shared.retain(|_, desk| desk.strong_count() > 0);
            desks.shared.insert(edits.base.clone(), Arc::downgrade(&desk));
        }
        desk
    }

    /// Those of `paths` that `commit` has. They must be the same each time.
    pub(crate) async fn preview(
        self: &Arc<Self>,
        commit: &str,
        paths: impl FnOnce() -> Vec<String>,
    ) -> Result<Preview> {
        let mut last = self.preview.lock().await;
        if let Some((_, preview)) = last.as_ref().filter(|(of, _)| of == commit) {
            return Ok(preview.clone());
        }
        let request = ReadFilesRequest { store: self.snapshot.store.clone(), commit: commit.into(), paths: paths() };
        let (found, run) = (self.mirror.link.read_files(request).await?.files, self.clone());
        let preview = blocking(move || {
            let folder = &run.folder;
            let preview = fs::create_dir_all(folder).and_then(|()| TempDir::new_in(folder)).cannot("create", folder)?;
            for (path, content) in found {
                if !Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))) {
                    return Err(WorkspaceError::ForbiddenPath(path.into()));
                }
                files::write(&preview.path().join(path), content)?;
            }
            Ok(Arc::new(preview))
        });
        Ok(last.insert((commit.to_owned(), preview.await?)).1.clone())
    }

    /// Calls on one worker merge in turn, so that they do not make each other begin again.
    pub(crate) async fn turn_to_merge(&self) -> MutexGuard<'_, ()> {
        self.merging.lock().await
    }

    pub(crate) async fn merge(&self, edits: &Edits, head: &str) -> Result<MergeResult> {
        self.mirror.merge(&self.run_id, &self.snapshot, edits, head).await
    }
}

impl Desk {
    pub(crate) fn has_files(&self) -> bool {
        self.was_used || self.opened.initialized()
    }

    /// Has this desk's path show another's files, until it is opened itself.
    pub(crate) async fn link_to(&self, other: &Self) -> Result<()> {
        let target = other.files.clone();
        self.with(move |checkout| checkout.link_to(&target)).await
    }

    /// Must come between opening it and any write to its files.
    pub(crate) async fn touch(&self) {
        self.checkout.lock().await.touch();
    }

    /// Puts the files there, unless that has been done. `setup` is awaited if the folder is a new one.
    pub(crate) async fn open(&self, edits: &Edits, setup: Option<impl Future<Output = Result<()>>>) -> Result<()> {
        let fill = async {
            self.run.mirror.fetch(&self.run.snapshot, &commits_in(edits)?).await?;
            let (wanted, has_setup) = (edits.clone(), setup.is_some());
            let needs_setup = self.with(move |checkout| checkout.fill(&wanted, has_setup)).await?;
            if let Some(setup) = setup.filter(|_| needs_setup) {
                setup.await?;
                let edits = edits.clone();
                self.with(move |checkout| checkout.absorb_setup(&edits)).await?;
            }
            Ok(())
        };
        self.opened.get_or_try_init(|| fill).await.copied()
    }

    /// Has the server hold the files as they are now, and gives their commit. It is empty if they are as in the base.
    pub(crate) async fn save(&self, last: &Edits, subject: &str, superseded: Option<&str>) -> Result<String> {
        let (edits, subject, superseded) = (last.clone(), subject.to_owned(), superseded.map(id).transpose()?);
        self.run.mirror.fetch(&self.run.snapshot, superseded.as_slice()).await?;
        let captured = self.with(move |checkout| {
            let superseded = superseded.or(checkout.superseded_by(&edits)?);
            let capture = || checkout.capture(&edits, &subject, superseded);
            // Something that the agent left running may be writing a file just as git reads it.
            capture().or_else(|_| capture()).or_else(|_| capture())
        });
        let Some(commit) = captured.await? else { return Ok(String::new()) };
        if commit.to_string() != last.commit {
            self.run.mirror.push(&self.run.run_id, commit, commits_in(last)?).await?;
        }
        Ok(commit.to_string())
    }

    /// The work runs on even if nobody waits for it any more. So the lock goes with it, and so does a hold on the run's
    /// folder, which could not be removed while it is being written to.
    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Checkout) -> T + Send + 'static) -> T {
        let (mut checkout, run) = (self.checkout.clone().lock_owned().await, self.run.clone());
        blocking(move || {
            let _held = run;
            work(&mut checkout)
        })
        .await
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let has_files = self.has_files();
        let desk = (self.files.clone(), self.checkout.clone(), has_files);
        let desks = &mut *locked(&self.run.desks);
        match (has_files, self.is_shared) {
            (true, true) => desks.free.extend(desks.for_readers.replace(desk)),
            (true, false) => desks.free.push_back(desk),
            (false, _) => desks.free.push_front(desk),
        }
    }
}

fn commits_in(edits: &Edits) -> Result<Vec<git2::Oid>> {
    ids([&edits.base, &edits.commit].into_iter().filter(|commit| !commit.is_empty()))
}
