//! Letting go of objects: a whole store with its last run, and otherwise now and then.

use std::{
    fs::{self, File},
    path::Path,
    thread::{self, JoinHandle},
    time::Duration,
};

use convoke_proto::Snapshot;
use git2::Oid;

use super::{Depot, Store, pins_of};
use crate::workspace::{Result, error::IoContext, files};

/// The file whose time says when a store's objects were last collected.
pub(super) const COLLECTED: &str = "collected";
/// How long an upload waits for its run, and how often objects are collected.
const GRACE: Duration = Duration::from_secs(3600);
const MAX_TIPS: usize = 128;

impl Depot {
    /// Lets workers remove a run's checkouts, and takes the occasion to collect objects.
    pub fn finish(&self, run_id: &str) {
        if self.open_mark(run_id).is_ok_and(|mark| fs::remove_file(mark).is_ok()) {
            self.collect();
        }
    }

    /// Lets go of what a deleted run needed.
    pub fn forget(&self, run_id: &str, snapshot: &Snapshot) -> Result<()> {
        let store = self.store(&snapshot.store)?;
        files::remove_folder(&store.folder.join(pins_of(run_id)?))?;
        store.remove_if_unused()?;
        let _ = fs::remove_file(self.open_mark(run_id)?);
        Ok(())
    }

    /// Collects, in the background, the stores whose time has come.
    pub(crate) fn collect(&self) -> JoinHandle<()> {
        let depot = self.clone();
        thread::spawn(move || {
            let entries = fs::read_dir(depot.folder.join("stores")).into_iter().flatten().flatten();
            let due = entries.filter(|entry| is_old(&entry.path().join(COLLECTED)));
            let due = due.filter_map(|entry| depot.store(entry.file_name().to_str()?).ok());
            for error in due.filter_map(|store| store.collect().err()) {
                tracing::warn!("the objects that no run needs could not be removed: {error}");
            }
        })
    }
}

impl Store {
    /// The commits of the latest uploads. Older hints are dropped.
    pub(super) fn tips(&self) -> Vec<Oid> {
        let mut tips = self.marked("tips");
        tips.sort_by_cached_key(|(_, mark)| std::cmp::Reverse(mark.metadata().and_then(|it| it.modified()).ok()));
        tips.iter().skip(MAX_TIPS).for_each(|(_, mark)| drop(fs::remove_file(mark.path())));
        tips.into_iter().take(MAX_TIPS).map(|(id, _)| id).collect()
    }

    fn is_used(&self) -> bool {
        fs::read_dir(self.folder.join("runs")).is_ok_and(|mut runs| runs.next().is_some())
            || self.marked("uploads").iter().any(|(_, mark)| !is_old(&mark.path()))
    }

    fn remove_if_unused(&self) -> Result<()> {
        if self.is_used() {
            return Ok(());
        }
        let bin = self.beside()?;
        let _alone = self.lock(File::lock)?;
        if !self.is_used() && self.folder.is_dir() {
            fs::rename(&self.folder, bin.path()).cannot("remove", &self.folder)?;
        }
        Ok(())
    }

    fn collect(&self) -> Result<()> {
        self.remove_if_unused()?;
        let stamp = self.folder.join(COLLECTED);
        if !is_old(&stamp) {
            return Ok(());
        }
        fs::write(&stamp, "").cannot("write", &stamp)?;
        let shadow = self.shadow()?;
        let index = shadow.no_index();
        // Repacking takes long but deletes no object, so uploads go on meanwhile.
        self.write_refs()?;
        shadow.run(&index, &["repack", "-q", "-A", "-d"], b"")?;
        let _alone = self.lock(File::lock)?;
        self.write_refs()?;
        shadow.run(&index, &["prune", "--expire=1.hour.ago"], b"").map(drop)
    }

    /// Shows git what is needed.
    fn write_refs(&self) -> Result<()> {
        let (fresh, stale): (Vec<_>, Vec<_>) =
            self.marked("uploads").into_iter().partition(|(_, it)| !is_old(&it.path()));
        stale.iter().for_each(|(_, mark)| drop(fs::remove_file(mark.path())));
        let mut needed: Vec<_> = fresh.iter().map(|(id, _)| id.to_string()).collect();
        let runs = self.folder.join("runs");
        // A mark that cannot be read must not pass for one that is not there.
        if runs.exists() {
            let marks = files::files_below(&runs)?;
            needed
                .extend(marks.iter().filter_map(|mark| Some(super::id(mark.file_name()?.to_str()?).ok()?.to_string())));
        }
        needed.sort();
        needed.dedup();
        let (draft, refs) = (self.folder.join(format!("refs-{}", fastrand::u64(..))), self.folder.join("packed-refs"));
        files::write(&draft, needed.iter().map(|id| format!("{id} refs/needed/{id}\n")).collect::<String>())?;
        fs::rename(draft, &refs).cannot("write", &refs)
    }
}

fn is_old(path: &Path) -> bool {
    path.metadata().and_then(|found| found.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|age| age > GRACE))
}
