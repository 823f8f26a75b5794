//! Deleting runs and kept work. Nothing here removes an agent's work unless it was asked to.

use std::collections::HashSet;

use convoke_proto::{DeleteRunRequest, DiscardWorkRequest, KeptWork, ListRunsRequest, Run, Worktree};
use convoke_store::OwnedRun;

use super::{
    Control, Mode,
    error::{Error, Result},
};

impl Control {
    pub(super) async fn delete(&self, request: DeleteRunRequest) -> Result<String> {
        let (owned, run) = self.take(&request.run_id).await?;
        let snapshot = run.snapshot().cloned();
        let Run { run_id, cwd, mut worktrees, .. } = run;
        // Work that a resume has reused belongs to both runs, and stays for as long as either does.
        if !worktrees.is_empty() {
            let others = self
                .list(ListRunsRequest { cwd, ..Default::default() })
                .await?
                .runs
                .into_iter()
                .filter(|it| it.run_id != run_id);
            let shared: HashSet<_> = others.flat_map(|it| it.worktrees).map(|kept| kept.identity()).collect();
            worktrees.retain(|kept| !shared.contains(&kept.identity()));
        }
        if !worktrees.is_empty() && !request.discard_work {
            return Err(Error::refused(format!(
                "{run_id} has kept work, which `convoke kept {run_id}` lists. Take it with `convoke apply {run_id}` if you \
                 want it, then pass --discard-work"
            )));
        }
        self.blocking(move |control| {
            control.discard_all(&worktrees)?;
            owned.delete()?;
            control.workspaces.release(&run_id);
            snapshot.inspect(|snapshot| control.workspaces.forget(&run_id, snapshot));
            Ok(run_id)
        })
        .await
    }

    pub(super) async fn discard(&self, request: DiscardWorkRequest) -> Result<Vec<KeptWork>> {
        let (owned, run) = self.take(&request.run_id).await?;
        let kept: Vec<_> = run.kept_by(&request.agents).map_err(Error::refused)?.into_iter().cloned().collect();
        // Such work is only marked as discarded, and the mark would hide the edits that are still to be added to it.
        let will_grow = |kept: &KeptWork| {
            let is_marked = self.config.mode == Mode::Team || kept.worktree.as_ref().is_some_and(Worktree::is_stored);
            is_marked && (kept.agent == 0 || kept.status().is_open())
        };
        if !run.status().is_finished() && kept.iter().any(will_grow) {
            let run_id = run.run_id;
            return Err(Error::refused(format!(
                "{run_id} is not over, and would go on from that work. `convoke stop {run_id}` first"
            )));
        }
        self.blocking(move |control| {
            let _held_meanwhile = owned;
            control.discard_all(&kept).map(|()| kept)
        })
        .await
    }

    async fn take(&self, prefix: &str) -> Result<(Box<dyn OwnedRun>, Run)> {
        let run_id = self.find(prefix).await?.run_id;
        let live = || Error::refused(format!("{run_id} is live. `convoke stop {run_id}` first"));
        let owned = self.runs.own(&run_id).await?.ok_or_else(live)?;
        Ok((owned, self.view(self.find(&run_id).await?).await?))
    }

    fn discard_all(&self, kept: &[KeptWork]) -> Result<()> {
        kept.iter()
            .flat_map(|kept| &kept.worktree)
            .try_for_each(|it| self.workspaces.discard(it).map_err(Error::refused))
    }
}
