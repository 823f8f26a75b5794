//! Deleting a project's old runs, unasked. A run with kept work is never among them.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use convoke_proto::{Run, RunStatus, now_ms};
use convoke_store::{RunFilter, locked};

use super::{Control, error::Result, lineage::is_idle};

/// However many runs end at once on a server, their clients have this long to fetch the results.
const SERVER_GRACE: Duration = Duration::from_secs(3600);
/// A look reads every run of the project, so a server takes one for all the runs that end in this time.
const SERVER_DELAY: Duration = Duration::from_secs(60);

/// The folders that a server is about to look at.
#[derive(Clone, Default)]
pub(super) struct Due(Arc<Mutex<HashSet<String>>>);

impl Control {
    /// For when a run has come to rest in `cwd`. The runs that ended while it was going are left for a later one.
    pub(super) async fn prune_after(&self, cwd: String, began_at_ms: u64) {
        if !self.is_server() {
            return self.prune(&cwd, began_at_ms).await;
        }
        if locked(&self.due_for_pruning.0).insert(cwd.clone()) {
            let control = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(SERVER_DELAY).await;
                control.prune(&cwd, now_ms().saturating_sub(SERVER_GRACE.as_millis() as u64)).await;
                locked(&control.due_for_pruning.0).remove(&cwd);
            });
        }
    }

    async fn prune(&self, cwd: &str, ended_before_ms: u64) {
        if let Err(error) = self.try_prune(cwd, ended_before_ms).await {
            tracing::warn!(%error, "could not delete old runs");
        }
    }

    async fn try_prune(&self, cwd: &str, ended_before_ms: u64) -> Result<()> {
        let keep = self.config.keep_runs;
        let project = || RunFilter { cwd: Some(cwd.to_owned()), ..RunFilter::default() };
        if self.runs.list(RunFilter { skip: keep, limit: Some(1), ..project() }).await?.is_empty() {
            return Ok(());
        }
        let at_rest: Vec<_> =
            self.runs.list(project()).await?.into_iter().filter_map(|stored| stored.summary).collect();
        let (cutoff_ms, mut needed) = (last_ends(&at_rest, keep).min(ended_before_ms), HashSet::new());
        for run in at_rest {
            if run.updated_at_ms >= cutoff_ms || !run.status().is_finished() || needed.contains(&run.run_id) {
                // A resume that got nothing done would be resumed from its ancestor's journal.
                needed.extend((run.status() != RunStatus::Completed && is_idle(&run)).then_some(run.resumed_from));
            } else if let run = self.present(run, false)
                && run.worktrees.is_empty()
                && let Some(owned) = self.runs.own(&run.run_id).await?
            {
                self.blocking(move |control| {
                    owned.delete()?;
                    run.snapshot().inspect(|snapshot| control.workspaces.forget(&run.run_id, snapshot));
                    Ok(())
                })
                .await?;
            }
        }
        Ok(())
    }
}

/// When the earliest of the last `count` runs to finish did so. A long run is not old on the day that it ends.
fn last_ends(runs: &[Run], count: u32) -> u64 {
    let mut ends: Vec<_> = runs.iter().filter(|run| run.status().is_finished()).map(|run| run.updated_at_ms).collect();
    ends.sort_unstable();
    ends.len().checked_sub(count as usize).and_then(|first| ends.get(first).copied()).unwrap_or(0)
}
