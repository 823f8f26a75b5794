//! Which scripts are in a long stretch of computing, kept in the store so that it outlives a server that one kills.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, Weak},
    time::Duration,
};

use convoke_store::locked;

use super::{Control, error::Result};
use crate::run::Stopwatch;

const NAME: &str = "stretches";
const LONG_STRETCH: Duration = Duration::from_millis(300);
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Stretches(Mutex<Watched>);

#[derive(Default)]
struct Watched {
    hosted: HashMap<String, Weak<Stopwatch>>,
    /// What this process has told the store.
    published: BTreeSet<String>,
}

impl Stretches {
    pub(super) fn watch(&self, run_id: &str, stopwatch: Weak<Stopwatch>) {
        locked(&self.0).hosted.insert(run_id.into(), stopwatch);
    }

    pub(super) fn hosted(&self) -> usize {
        locked(&self.0).hosted.values().filter(|stopwatch| stopwatch.strong_count() > 0).count()
    }

    fn long_ones(&self) -> BTreeSet<String> {
        let hosted = &mut locked(&self.0).hosted;
        hosted.retain(|_, stopwatch| stopwatch.strong_count() > 0);
        let is_long = |stopwatch: &Weak<Stopwatch>| stopwatch.upgrade().is_some_and(|it| it.elapsed() >= LONG_STRETCH);
        hosted.iter().filter(|(_, stopwatch)| is_long(stopwatch)).map(|(run_id, _)| run_id.clone()).collect()
    }
}

impl Control {
    pub(super) async fn publish_stretches(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let (long, published) = (self.stretches.long_ones(), locked(&self.stretches.0).published.clone());
            if long != published && self.change_stretches(|all| &(all - &published) | &long).await.is_ok() {
                locked(&self.stretches.0).published = long;
            }
        }
    }

    /// Whether a run's last owner died with its script in a long stretch. Asking clears that.
    pub(super) async fn died_in_stretch(&self, run_id: &str) -> Result<bool> {
        let before = self.change_stretches(|all| all.iter().filter(|it| *it != run_id).cloned().collect()).await?;
        Ok(before.contains(run_id) && !locked(&self.stretches.0).published.contains(run_id))
    }

    /// Gives the set as it was.
    async fn change_stretches(
        &self,
        change: impl Fn(&BTreeSet<String>) -> BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        loop {
            let stored = self.runs.load(NAME).await?;
            let before = String::from_utf8_lossy(&stored.bytes).split_whitespace().map(str::to_owned).collect();
            let after = change(&before);
            if after == before || self.runs.swap(NAME, stored.version, Vec::from_iter(after).join(" ").into()).await? {
                return Ok(before);
            }
        }
    }
}
