//! A worker's copy of what it needs of a store. Its checkouts borrow their objects from here.

use std::{
    collections::{HashSet, VecDeque},
    path::PathBuf,
    sync::Arc,
};

use convoke_proto::{Edits, FetchObjectsRequest, PushObjectsRequest, Snapshot};
use git2::{Oid, Repository};
use tokio::sync::Mutex;

use super::{Link, commits_of, format_of, id, ids, texts};
use crate::{
    sync::blocking,
    workspace::{
        Result, files,
        git::{
            Shadow, directory,
            packs::Durable,
            trees::{self, Merged},
        },
    },
};

/// How many of the latest commits the server is told of, so that it leaves their objects out.
const HAVES: usize = 16;
/// A mirror that was at least this costly to fetch is kept for a while after its runs.
const LARGE_BYTES: u64 = 64 << 20;
/// The worker's own ignore list must not hide an agent's files.
const CONFIG: &str = "excludesFile = /dev/null\nattributesFile = /dev/null\nautocrlf = false\n";

pub(super) struct Mirror {
    pub folder: PathBuf,
    store: String,
    pub link: Link,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    /// Commits with all that they lead to. That a commit's own object is here does not prove that.
    whole: HashSet<Oid>,
    latest: VecDeque<Oid>,
    bytes: u64,
}

pub(crate) enum MergeResult {
    Head(String),
    Conflict(Vec<String>),
}

impl Mirror {
    pub(super) fn new(folder: PathBuf, store: String, link: Link) -> Self {
        Self { folder, store, link, contents: Arc::default() }
    }

    /// A fetch may outlast the call that began it.
    pub(super) fn is_fetching(&self) -> bool {
        self.contents.try_lock().is_err()
    }

    pub(super) fn is_large(&self) -> bool {
        self.contents.try_lock().is_ok_and(|contents| contents.bytes >= LARGE_BYTES)
    }

    /// Gets whatever it lacks of the snapshot and of these commits.
    pub(super) async fn fetch(&self, snapshot: &Snapshot, commits: &[Oid]) -> Result<()> {
        let mut contents = self.contents.clone().lock_owned().await;
        let mut wanted = [&commits_of(snapshot)?, commits].concat();
        let mut haves = Vec::from(contents.latest.clone());
        haves.extend(wanted.extract_if(.., |id| contents.whole.contains(id)));
        let Some(&first) = wanted.first() else { return Ok(()) };
        let folder = self.folder.clone();
        if contents.whole.is_empty() {
            directory::create_bare(&folder, format_of(first), &ids(&snapshot.shallow)?, CONFIG)?;
            // Files stay as git stores them. A filter such as Git LFS would keep their contents on this machine.
            files::write(&folder.join("info/attributes"), "* -filter\n")?;
        }
        let request = FetchObjectsRequest { store: self.store.clone(), commits: texts(&wanted), haves: texts(&haves) };
        let pack = self.link.fetch(request, &folder).await?;
        blocking(move || {
            contents.bytes += pack.metadata().map_or(0, |pack| pack.len());
            Shadow::open(&folder, &folder)?.unpack(pack, Durable::No)?;
            wanted.into_iter().for_each(|id| contents.add(id));
            Ok(())
        })
        .await
    }

    /// Returns once the server holds `commit` for the run. It must have the `haves`.
    pub(super) async fn push(&self, run_id: &str, commit: Oid, haves: Vec<Oid>) -> Result<()> {
        let (run_id, store, folder) = (run_id.to_owned(), self.store.clone(), self.folder.clone());
        let first =
            PushObjectsRequest { store, run_id, commits: texts(&[commit]), haves: texts(&haves), ..Default::default() };
        let pack = blocking(move || Shadow::open(&folder, &folder)?.pack_range(&[commit], &haves)).await?;
        self.link.push(first, pack).await?;
        self.contents.lock().await.add(commit);
        Ok(())
    }

    /// Merges a call's edits into `head`, and has the server hold the result.
    pub(super) async fn merge(
        &self,
        run_id: &str,
        snapshot: &Snapshot,
        edits: &Edits,
        head: &str,
    ) -> Result<MergeResult> {
        if head == edits.base {
            return Ok(MergeResult::Head(edits.commit.clone()));
        }
        let (base, commit, head) = (id(&edits.base)?, id(&edits.commit)?, id(head)?);
        self.fetch(snapshot, &[commit, head]).await?;
        let folder = self.folder.clone();
        let merged = blocking(move || -> Result<_> {
            let mirror = Repository::open_bare(folder)?;
            let [base, ours, theirs] = [base, head, commit].map(|commit| trees::of(&mirror, commit));
            let subject =
                String::from_utf8_lossy(mirror.find_commit(commit)?.summary_bytes().unwrap_or_default()).into_owned();
            Ok(match trees::merge(&mirror, base?, ours?, theirs?)? {
                Merged::Tree(tree) => {
                    Ok(trees::commit(&mirror, tree, &[head, commit], &format!("Merge: {subject}\n"))?)
                }
                Merged::Conflict(paths) => Err(files::names(paths.iter())),
            })
        });
        match merged.await? {
            Ok(new) => self.push(run_id, new, vec![head, commit]).await.map(|()| MergeResult::Head(new.to_string())),
            Err(paths) => Ok(MergeResult::Conflict(paths)),
        }
    }
}

impl Contents {
    fn add(&mut self, commit: Oid) {
        if self.whole.insert(commit) {
            self.latest.push_front(commit);
            self.latest.truncate(HAVES);
        }
    }
}
