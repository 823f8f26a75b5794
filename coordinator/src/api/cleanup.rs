//! Deleting runs and kept work. Nothing here removes an agent's work unless it was asked to.

use convoke_proto::{DeleteRunRequest, DiscardWorkRequest, KeptWork, Run};
use convoke_store::{OwnedRun, RunFilter};

use super::{
    Control,
    error::{Error, Result},
};

impl Control {
    pub(super) async fn delete(&self, request: DeleteRunRequest) -> Result<String> {
        let (owned, run) = self.take(&request.run_id).await?;
        let run_id = run.run_id;
        if !run.worktrees.is_empty() && !request.discard_work {
            return Err(Error::refused(format!(
                "{run_id} has kept work, which `convoke kept {run_id}` lists. Take it with `convoke apply {run_id}` if you \
                 want it, then pass --discard-work"
            )));
        }
        self.blocking(move |control| {
            control.discard_all(&run.worktrees)?;
            owned.delete()?;
            control.workspaces.release(&run_id);
            Ok(run_id)
        })
        .await
    }

    pub(super) async fn discard(&self, request: DiscardWorkRequest) -> Result<Vec<KeptWork>> {
        let (owned, run) = self.take(&request.run_id).await?;
        let kept: Vec<_> = run.kept_by(&request.agents).map_err(Error::refused)?.into_iter().cloned().collect();
        self.blocking(move |control| {
            let _held_meanwhile = owned;
            control.discard_all(&kept).map(|()| kept)
        })
        .await
    }

    /// Deletes a project's oldest finished runs beyond the number to keep, except for those with kept work.
    pub(super) async fn prune(&self, cwd: &str) {
        if let Err(error) = self.try_prune(cwd).await {
            tracing::warn!(%error, "could not delete old runs");
        }
    }

    async fn try_prune(&self, cwd: &str) -> Result<()> {
        let keep = self.config.keep_runs;
        let project = || RunFilter { cwd: Some(cwd.to_owned()), ..RunFilter::default() };
        if self.runs.list(RunFilter { skip: keep, limit: Some(1), ..project() }).await?.is_empty() {
            return Ok(());
        }
        let finished = self.runs.list(project()).await?.into_iter().filter_map(|stored| stored.summary);
        for run in finished.filter(|run| run.status().is_finished()).skip(keep as usize) {
            let run = self.present(run, false);
            if run.worktrees.is_empty()
                && let Some(owned) = self.runs.own(&run.run_id).await?
            {
                self.blocking(move |_| Ok(owned.delete()?)).await?;
            }
        }
        Ok(())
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
