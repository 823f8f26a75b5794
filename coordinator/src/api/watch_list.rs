//! Following the list of runs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use convoke_proto::{ListedRun, Run, WatchRunsRequest, WatchRunsResponse};
use convoke_store::{RunFilter, StoredRun};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::{Control, error::Result, list::READS_AT_ONCE, watch::POLL};

const DEFAULT_LIMIT: u32 = 500;

/// The last look at the store, which all watchers share.
pub(super) type LastListing = Arc<tokio::sync::Mutex<Option<Arc<Listing>>>>;

pub(super) struct Listing {
    taken: Instant,
    limit: u32,
    /// Each with whether it is owned.
    runs: Vec<(StoredRun, bool)>,
}

struct ListWatcher {
    control: Control,
    limit: u32,
    /// For each run, the length of its journal and whether it was owned.
    told: HashMap<String, (u64, bool)>,
    /// These stay in the list however many newer runs start, so that the client hears how they end.
    unfinished: HashSet<String>,
    /// An older listing would take the client back in time.
    as_of: Instant,
}

impl Control {
    pub(super) fn watch_list(
        &self,
        request: WatchRunsRequest,
    ) -> impl Stream<Item = Result<WatchRunsResponse>> + use<> {
        let limit = if request.limit == 0 { DEFAULT_LIMIT } else { request.limit };
        let watcher = ListWatcher {
            control: self.clone(),
            limit,
            told: HashMap::new(),
            unfinished: HashSet::new(),
            as_of: Instant::now(),
        };
        stream::try_unfold((watcher, true), async |(mut watcher, is_first)| {
            loop {
                if !is_first {
                    watcher.as_of = Instant::now();
                    tokio::time::sleep(POLL).await;
                }
                let news = watcher.news().await?;
                if is_first || news != WatchRunsResponse::default() {
                    return Ok(Some((news, (watcher, false))));
                }
            }
        })
    }
}

impl ListWatcher {
    async fn news(&mut self) -> Result<WatchRunsResponse> {
        let listing = self.listing().await?;
        let overtaken = self.overtaken(&listing).await?;
        let (mut before, mut runs) = (std::mem::take(&mut self.told), Vec::new());
        for (StoredRun { run_id, length, summary }, owned) in listing.runs.iter().chain(&overtaken) {
            let mut now = (*length, *owned);
            if before.remove(run_id) != Some(now) {
                let (run, failure_count) = match summary {
                    Some(run) => {
                        (Run { failures: Vec::new(), worktrees: Vec::new(), ..run.clone() }, run.failures.len())
                    }
                    None => {
                        let (folded, owned) = self.control.folded(run_id).await?;
                        now = (folded.state.length(), owned);
                        (folded.state.brief(), folded.state.failures().count())
                    }
                };
                // One that was deleted just now reads as an empty journal.
                if !run.run_id.is_empty() {
                    let run = self.control.present(run, now.1);
                    if run.status().is_finished() {
                        self.unfinished.remove(run_id);
                    } else {
                        self.unfinished.insert(run_id.clone());
                    }
                    runs.push(ListedRun { run: Some(run), failure_count: failure_count as u32, cursor: now.0 });
                }
            }
            self.told.insert(run_id.clone(), now);
        }
        self.unfinished.retain(|run_id| self.told.contains_key(run_id));
        Ok(WatchRunsResponse { runs, removed: before.into_keys().collect() })
    }

    /// The unfinished runs that are no longer among the newest.
    async fn overtaken(&self, listing: &Listing) -> Result<Vec<(StoredRun, bool)>> {
        let newest: HashSet<_> = listing.runs.iter().map(|(stored, _)| &stored.run_id).collect();
        let mut runs = Vec::new();
        for run_id in self.unfinished.iter().filter(|run_id| !newest.contains(run_id)) {
            let found = self.list(RunFilter { id_prefix: run_id.clone(), ..RunFilter::default() }).await?;
            runs.extend(found.into_iter().filter(|(stored, _)| stored.run_id == *run_id));
        }
        Ok(runs)
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<(StoredRun, bool)>> {
        let store = &self.control.runs;
        let with_owner = |stored: StoredRun| async move {
            let owned = stored.summary.is_none() && store.is_owned(&stored.run_id).await?;
            Ok((stored, owned))
        };
        stream::iter(store.list(filter).await?).map(with_owner).buffered(READS_AT_ONCE).try_collect().await
    }

    async fn listing(&self) -> Result<Arc<Listing>> {
        let mut last = self.control.last_listing.lock().await;
        if let Some(listing) = last.as_ref().filter(|it| it.limit == self.limit && it.taken > self.as_of) {
            return Ok(listing.clone());
        }
        let taken = Instant::now();
        let runs = self.list(RunFilter { limit: Some(self.limit), ..RunFilter::default() }).await?;
        Ok(last.insert(Arc::new(Listing { taken, limit: self.limit, runs })).clone())
    }
}
