//! The git objects that a server keeps for its runs, in a folder that several coordinators may share.
//!
//! ```text
//! open/<run id>               a run that has not finished
//! stores/<store>/             a bare repository, and in it:
//!   runs/<run id>/<commit>    what a run needs
//!   uploads/<commit>          what a client has sent for a run that is not there yet
//!   tips/<commit>             hints for the next upload
//!   discarded/<hash>          kept work that was discarded
//! ```
//!
//! All of these are empty files. Unlike refs, they cost git nothing until objects are collected.

mod retention;
mod reuse;
mod service;

use std::{
    fs::{self, File},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use convoke_proto::{FileDiff, PushObjectsRequest, Snapshot, Worktree};
use git2::{ObjectFormat, Oid, Repository};
use tempfile::TempDir;

pub use self::reuse::Drift;
use super::{commits_of, format_of, id, ids};
use crate::workspace::{
    Result, WorkspaceError,
    diff::diff_commits,
    error::IoContext,
    files,
    git::{Shadow, directory, packs::Durable, trees},
    worktrees::check_run_id,
};

/// The store of the runs that start from an empty folder.
const EMPTY_STORE: &str = "00000000000000000000000000000000";

/// Nothing is written to its folder until a run needs it.
#[derive(Clone)]
pub struct Depot {
    folder: Arc<Path>,
}

struct Store {
    folder: PathBuf,
    lock: PathBuf,
}

impl Depot {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: folder.into() }
    }

    pub fn empty_snapshot(&self) -> Result<Snapshot> {
        let store = self.store(EMPTY_STORE)?;
        let _in_use = store.lock(File::lock_shared)?;
        store.create(ObjectFormat::Sha1, &[])?;
        let commit = trees::empty_commit(&store.open_durably()?)?;
        store.mark("uploads", &[commit], Durable::No)?;
        Ok(Snapshot {
            store: EMPTY_STORE.into(),
            commit: commit.to_string(),
            head: commit.to_string(),
            ..Snapshot::default()
        })
    }

    /// Takes on a new run, and keeps its snapshot and all that the run that it resumes had.
    pub fn admit(&self, run_id: &str, snapshot: Option<&Snapshot>, resumed_from: Option<&str>) -> Result<()> {
        if let Some(snapshot) = snapshot {
            check(snapshot)?;
            let (store, own) = (self.store(&snapshot.store)?, commits_of(snapshot)?);
            let _in_use = store.lock(File::lock_shared)?;
            let repository = store.open()?;
            if let Some(absent) = own.iter().find(|id| repository.find_commit(**id).is_err()) {
                return Err(WorkspaceError::NotStored(format!("the snapshot's commit {absent}")));
            }
            let inherited = resumed_from.map(pins_of).transpose()?.map(|pins| store.marked(&pins)).unwrap_or_default();
            let all: Vec<_> = own.iter().copied().chain(inherited.into_iter().map(|(id, _)| id)).collect();
            store.mark(&pins_of(run_id)?, &all, Durable::Yes)?;
            own.iter().for_each(|id| drop(fs::remove_file(store.folder.join(format!("uploads/{id}")))));
        }
        files::write(&self.open_mark(run_id)?, "")
    }

    /// A file of a snapshot, or its first `limit` bytes.
    pub fn read_file(&self, snapshot: &Snapshot, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let repository = self.store(&snapshot.store)?.open()?;
        read_file(&repository, id(&snapshot.commit)?, path, limit)
    }

    /// Whether kept work is still there. Of work on a worker's disk, only that it was discarded can be known.
    pub fn has(&self, work: &Worktree) -> bool {
        self.discard_mark(work).is_ok_and(|mark| !mark.exists())
    }

    pub fn diff(&self, work: &Worktree) -> Result<Vec<FileDiff>> {
        diff_commits(&self.store(&work.store)?.open()?, id(&work.base)?, id(&work.commit)?)
    }

    pub fn discard(&self, work: &Worktree) -> Result<()> {
        files::write(&self.discard_mark(work)?, "")
    }

    fn discard_mark(&self, work: &Worktree) -> Result<PathBuf> {
        let folder =
            if work.is_stored() { self.store(&work.store)?.existing()?.to_owned() } else { self.folder.to_path_buf() };
        Ok(folder.join("discarded").join(&blake3::hash(work.branch.as_bytes()).to_hex()[..32]))
    }

    fn receive(&self, request: &PushObjectsRequest, pack: File) -> Result<()> {
        let (store, commits) = (self.store(&request.store)?, ids(&request.commits)?);
        let first = *commits.first().ok_or(WorkspaceError::Malformed(String::new(), "a list of commits"))?;
        let _in_use = store.lock(File::lock_shared)?;
        let pins = match request.run_id.as_str() {
            "" => store.create(format_of(first), &ids(&request.shallow)?).map(|()| "uploads".to_owned())?,
            run_id if store.folder.join(pins_of(run_id)?).is_dir() => pins_of(run_id)?,
            run_id => return Err(WorkspaceError::NotStored(format!("the workspace of {run_id}"))),
        };
        let shadow = store.shadow()?;
        shadow.unpack(pack, Durable::Yes)?;
        commits.iter().try_for_each(|id| shadow.repository.find_commit(*id).map(drop))?;
        shadow.check_whole(&commits, &ids(&request.haves)?)?;
        store.mark(&pins, &commits, Durable::Yes)?;
        if request.run_id.is_empty() { store.mark("tips", &commits, Durable::No) } else { Ok(()) }
    }

    fn store(&self, name: &str) -> Result<Store> {
        if name.len() != EMPTY_STORE.len() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(WorkspaceError::Malformed(name.chars().take(80).collect(), "the name of a store"));
        }
        // A lock has to outlive its store, so there is a fixed number of them.
        Ok(Store { folder: self.folder.join("stores").join(name), lock: self.folder.join("locks").join(&name[..2]) })
    }

    fn open_mark(&self, run_id: &str) -> Result<PathBuf> {
        Ok(self.folder.join("open").join(check_run_id(run_id)?))
    }
}

impl Store {
    /// Shared while anything is added, and exclusive while anything is deleted.
    fn lock(&self, how: fn(&File) -> std::io::Result<()>) -> Result<File> {
        if !self.lock.exists() {
            files::write(&self.lock, "")?;
        }
        let file = File::options().read(true).write(true).open(&self.lock);
        file.and_then(|file| how(&file).map(|()| file)).cannot("lock", &self.lock)
    }

    fn create(&self, format: ObjectFormat, shallow: &[Oid]) -> Result<()> {
        if self.folder.is_dir() {
            return Ok(());
        }
        let draft = self.beside()?;
        directory::create_bare(draft.path(), format, shallow, "")?;
        files::write(&draft.path().join("durable"), "[core]\nfsyncObjectFiles = true\n")?;
        files::write(&draft.path().join(retention::COLLECTED), "")?;
        for file in files::files_below(draft.path())? {
            sync(&file)?;
        }
        // Another upload may have been quicker.
        fs::rename(draft.path(), &self.folder)
            .or_else(|error| if self.folder.is_dir() { Ok(()) } else { Err(error) })
            .cannot("create", &self.folder)
    }

    fn beside(&self) -> Result<TempDir> {
        let stores = self.folder.parent().expect("a store is in the folder of stores");
        fs::create_dir_all(stores).and_then(|()| TempDir::new_in(stores)).cannot("write to", stores)
    }

    fn existing(&self) -> Result<&Path> {
        if self.folder.is_dir() { Ok(&self.folder) } else { Err(WorkspaceError::NotStored("the run's files".into())) }
    }

    fn open(&self) -> Result<Repository> {
        Ok(Repository::open_bare(self.existing()?)?)
    }

    /// The setting that makes libgit2 flush is one that git warns of, so it has a file of its own.
    fn open_durably(&self) -> Result<Repository> {
        let repository = self.open()?;
        repository.config()?.add_file(&self.folder.join("durable"), git2::ConfigLevel::App, true)?;
        Ok(repository)
    }

    fn shadow(&self) -> Result<Shadow> {
        Shadow::open(self.existing()?, &self.folder)
    }

    fn mark(&self, folder: &str, commits: &[Oid], durable: Durable) -> Result<()> {
        let folder = self.folder.join(folder);
        commits.iter().try_for_each(|id| files::write(&folder.join(id.to_string()), ""))?;
        if durable == Durable::Yes { sync(&folder) } else { Ok(()) }
    }

    /// The commits that are marked in a folder, each with its mark.
    fn marked(&self, folder: &str) -> Vec<(Oid, fs::DirEntry)> {
        let marks = fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        marks.filter_map(|mark| Some((id(mark.file_name().to_str()?).ok()?, mark))).collect()
    }
}

fn pins_of(run_id: &str) -> Result<String> {
    Ok(format!("runs/{}", check_run_id(run_id)?))
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).cannot("write", path)
}

fn read_file(repository: &Repository, commit: Oid, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let found = trees::resolve(repository, &repository.find_commit(commit)?.tree()?, path)?;
    let blob = found.map(|id| repository.find_object(id, None)).transpose()?.and_then(|it| it.into_blob().ok());
    Ok(blob.map(|blob| blob.content()[..blob.size().min(limit)].to_owned()))
}

/// Workers make files and refs of these names.
fn check(snapshot: &Snapshot) -> Result<()> {
    let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    if !Path::new(&snapshot.folder).components().all(is_plain) {
        return Err(WorkspaceError::Malformed(snapshot.folder.clone(), "a folder inside the snapshot"));
    }
    let branch = (!snapshot.branch.is_empty()).then(|| format!("refs/heads/{}", snapshot.branch));
    let remotes = snapshot.remotes.keys().map(|remote| format!("refs/remotes/{remote}/HEAD"));
    let is_ref = |name: &str| name.starts_with("refs/") && !name.contains('\0') && git2::Reference::is_valid_name(name);
    match snapshot.refs.keys().cloned().chain(branch).chain(remotes).find(|name| !is_ref(name)) {
        Some(name) => Err(WorkspaceError::Malformed(name, "the name of a git branch")),
        None => ids(&snapshot.shallow).map(drop),
    }
}
