//! What a server does unasked: it continues the served runs whose owner has gone, or whose quota has returned.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use convoke_proto::{
    ErrorCode, Failure, Run, RunContinued, RunFinished, RunTakenOver, now_ms, record::Kind, run_finished::Ending,
};
use convoke_store::OwnedRun;
use tokio::sync::Semaphore;

use super::{Control, error::Result, lineage::Earlier};
use crate::run::close;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Each holds a whole journal in memory, and coordinators that go one at a time share a dead one's runs between them.
const TAKE_OVERS_AT_ONCE: usize = 4;
/// A run that keeps losing its owner is tried less and less often, until it has held on for this long.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Connections break for reasons that have nothing to do with a run, so its first few tries are not put off.
const PROMPT_TRIES: u32 = 3;
const STRETCH_DEATHS: u32 = 3;

struct Tries {
    count: u32,
    last: Instant,
}

impl Control {
    /// Never returns.
    pub async fn keep(self) {
        tokio::join!(self.continue_due_runs(), self.publish_stretches());
    }

    async fn continue_due_runs(&self) {
        let (mut tries, room) = (HashMap::<String, Tries>::new(), Arc::new(Semaphore::new(TAKE_OVERS_AT_ONCE)));
        loop {
            tries.retain(|_, tried| tried.last.elapsed() < tried.delay() + LONGEST_DELAY);
            for run_id in self.runs.due().await.unwrap_or_default() {
                if tries.get(&run_id).is_some_and(|tried| tried.last.elapsed() < tried.delay()) {
                    continue;
                }
                let turn = room.clone().acquire_owned().await;
                let Ok(Some(owned)) = self.runs.own(&run_id).await else { continue };
                let count = tries.get(&run_id).map_or(0, |tried| tried.count) + 1;
                tries.insert(run_id.clone(), Tries { count, last: Instant::now() });
                let control = self.clone();
                tokio::spawn(async move {
                    if let Err(error) = control.take_up(owned, &run_id).await {
                        tracing::warn!(run = run_id, %error, "the run cannot be continued yet");
                    }
                    drop(turn);
                });
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Continues a served run if it could go on. One that has come to rest meanwhile is left there.
    async fn take_up(&self, owned: Box<dyn OwnedRun>, run_id: &str) -> Result<()> {
        let Some(earlier) = self.earlier(run_id).await? else { return Ok(()) };
        if self.is_orphan(earlier.state.header()).await? {
            return self.take_over(owned, earlier).await;
        }
        let is_due = earlier.state.header().continues_at_ms().is_some_and(|at_ms| at_ms <= now_ms());
        if is_due { self.go_on(owned, earlier).await.map(drop) } else { Ok(()) }
    }

    /// Continues an orphan, unless its script keeps killing its owners.
    pub(super) async fn take_over(&self, mut owned: Box<dyn OwnedRun>, mut earlier: Earlier) -> Result<()> {
        let run_id = &earlier.started.run_id;
        let during_stretch = self.died_in_stretch(run_id).await?;
        let taken_over = Kind::TakenOver(RunTakenOver { during_stretch });
        tracing::info!(run = run_id, "taking over a run that has lost its owner");
        if earlier.state.stretch_deaths() + u32::from(during_stretch) < STRETCH_DEATHS {
            self.hear_offers().await?;
            return self.carry_on(owned, earlier, taken_over).await.map(drop);
        }
        let message = format!(
            "{STRETCH_DEATHS} servers have died while this script was computing, so it is not run again. Look for a \
             step that takes long or needs much memory"
        );
        let ending = Some(Ending::Error(Failure::new(ErrorCode::ScriptLimitExceeded, message)));
        let failed = Kind::Finished(RunFinished { ending, ..RunFinished::default() });
        self.blocking(move |control| {
            Ok(close(&mut *owned, &mut earlier.state, Some(taken_over), failed, &*control.workspaces)?)
        })
        .await
    }

    /// Continues a run that is at rest, with the settings that it had.
    pub(super) async fn go_on(&self, owned: Box<dyn OwnedRun>, earlier: Earlier) -> Result<Run> {
        self.hear_offers().await?;
        let settings = earlier.state.header().settings.clone();
        self.carry_on(owned, earlier, Kind::Continued(RunContinued { settings })).await
    }

    /// Whether a run that has just been taken had lost its owner in mid-flight, so that its jobs may still be running.
    pub(super) async fn is_orphan(&self, run: &Run) -> Result<bool> {
        Ok(self.is_server() && run.is_served() && self.find(&run.run_id).await?.summary.is_none())
    }
}

impl Tries {
    fn delay(&self) -> Duration {
        match self.count.checked_sub(PROMPT_TRIES) {
            None => Duration::ZERO,
            Some(late) => (LOOK_EVERY * 2u32.pow(late.min(10))).min(LONGEST_DELAY),
        }
    }
}
