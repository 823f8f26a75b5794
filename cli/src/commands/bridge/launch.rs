//! Setting a conversation's runs going, and putting them down when the host goes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use convoke_coordinator::{conversation::TurnBudget, host_tools::Manner};
use convoke_proto::{PauseRunRequest, ResumeRunResponse, resume_run_response::Outcome as Resumed};
use futures::future::join_all;

use super::{Bridge, Chat, ledger::Claim, locked, protocol::Level};
use crate::{
    commands::{run::Launch, tool_backend::Launcher, upload},
    exit::Error,
};

impl Bridge {
    /// For the model's own calls, which spend from the turn's budget.
    pub(super) fn launcher(self: &Arc<Self>, chat: Weak<Chat>) -> Launcher {
        let bridge = self.clone();
        Arc::new(move |mut launch| {
            let (bridge, chat) = (bridge.clone(), chat.upgrade().expect("a bridge keeps its conversations"));
            let turn = locked(&chat.modes).as_ref().map(|it| (it.pool(), it.budget().map(TurnBudget::charge)));
            let (pool, charge) = turn.unwrap_or_default();
            launch.options().output_pool = Some(pool);
            Box::pin(async move {
                if let Some(charge) = charge {
                    bridge.client.charge_pool(charge).await?;
                }
                bridge.launch(&chat, launch).await
            })
        })
    }

    /// The run belongs to `chat` from here on.
    pub(super) async fn launch(self: &Arc<Self>, chat: &Chat, mut launch: Launch) -> Result<ResumeRunResponse, Error> {
        match &self.here {
            Some(_) => self.borrow_models(Some(chat.id.clone())).await?,
            None => self.choose_team_model(Some(chat.id.clone()), &mut launch).await?,
        }
        launch.options().headless = chat.manner != Manner::Delivered;
        upload::prepare(&self.target, &mut launch).await?;
        let _launching = self.launching.read().await;
        if self.leaving.is_cancelled() {
            return Err(Error::refused("the host is closing"));
        }
        let response = launch.send(&self.client).await?;
        if let Some(Resumed::Run(run)) = &response.outcome {
            self.claim(chat, &run.run_id, true);
        }
        Ok(response)
    }

    fn claim(self: &Arc<Self>, chat: &Chat, run_id: &str, wake: bool) {
        let is_delivered = chat.manner == Manner::Delivered;
        if let Err(error) =
            self.ledger.put(run_id, &Claim { conversation: chat.id.clone(), wake, unseen: is_delivered })
        {
            let warning = format!("The result of {run_id} cannot be delivered: {error}. /workflows status shows it.");
            self.pipe.notify(Level::Warning, &warning);
        }
        if is_delivered {
            self.follow(run_id);
        }
    }

    /// A run that comes to life here with no launch of ours is the console's. Its result wakes no turn.
    pub(super) async fn adopt_console_runs(self: Arc<Self>) {
        let Some((control, _)) = &self.here else { return };
        let (mut hosted, mut before) = (control.hosted(), BTreeMap::new());
        while hosted.changed().await.is_ok() {
            let _no_launch = self.launching.write().await;
            let now = hosted.borrow_and_update().clone();
            let shown = self.shown.borrow().clone();
            for (run_id, is_here) in &now {
                let is_new = before.get(run_id).is_none_or(|was_here: &bool| *is_here && !was_here);
                match (self.ledger.get(run_id), shown.as_ref().filter(|_| is_new)) {
                    (None, Some(chat)) => self.claim(chat, run_id, false),
                    (Some(_), Some(_)) => self.follow(run_id),
                    (_, None) => {}
                }
            }
            before = now;
        }
    }

    /// Pauses the runs that live here, and waits for their requests in flight, which have been paid for.
    pub(super) async fn leave(&self) {
        self.leaving.cancel();
        let Some((control, _)) = &self.here else { return };
        let _no_launch = self.launching.write().await;
        let mut hosted = control.hosted();
        let live: Vec<_> = hosted.borrow().iter().filter(|(_, is_here)| **is_here).map(|(id, _)| id.clone()).collect();
        let pause = |run_id: String| {
            self.ledger.mark(&run_id, true);
            // One that has just ended refuses, which is as good.
            self.client.pause_run(PauseRunRequest { run_id })
        };
        join_all(live.into_iter().map(pause)).await;
        hosted.wait_for(|runs| runs.values().all(|is_here| !is_here)).await.ok();
    }
}
