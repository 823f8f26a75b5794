//! Seeing a conversation's runs through: their questions, their results, and those that the last host left behind.

use std::{collections::HashSet, sync::Arc, time::Duration};

use convoke_coordinator::host_tools::{Call, Reply, headline, receipt};
use convoke_proto::{
    AnswerCheckpointRequest, GetRunRequest, OpenQuestion, QuestionKind, ResumeRunRequest, Run, RunStatus,
    WatchRunRequest, now_ms,
};
use futures::TryStreamExt;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use super::{
    Bridge, Chat, locked,
    protocol::{Ask, Event, Level},
};
use crate::{
    client::{News, persist},
    commands::run::Launch,
    exit::Error,
    ui::text,
};

/// Between two pieces of news for a person's eyes.
pub(super) const LEAST_GAP: Duration = Duration::from_millis(200);
/// Beyond this many, the claims on runs that are gone are looked for and removed.
const CLAIMS_KEPT: usize = 600;
const RETRY_AFTER: Duration = Duration::from_secs(2);
const CLOCK_READ_EVERY: Duration = Duration::from_secs(30);

impl Bridge {
    pub(super) fn open(self: &Arc<Self>, chat: Arc<Chat>, receipts: HashSet<String>) {
        let is_first = self.shown.send_replace(Some(chat.clone())).is_none();
        if is_first {
            tokio::spawn(self.clone().greet());
        }
        let (bridge, receipts) = (self.clone(), Arc::new(receipts));
        tokio::spawn(async move {
            let claims = bridge.ledger.all();
            let prunes = is_first && claims.len() > CLAIMS_KEPT;
            for (run_id, claim) in claims {
                let (is_own, left) = (claim.conversation == chat.id, is_first && claim.unseen);
                if !(is_own || left || prunes) {
                    continue;
                }
                match persist(|| bridge.brief(&run_id)).await {
                    Err(status) if status.code() == Code::NotFound => bridge.ledger.remove(&run_id),
                    Ok(run) if is_own || left => {
                        tokio::spawn(bridge.clone().catch_up(chat.clone(), run, is_own, left, receipts.clone()));
                    }
                    _ => {}
                }
            }
        });
    }

    pub(super) async fn brief(&self, run_id: &str) -> Result<Run, Status> {
        let request = GetRunRequest { run_id: run_id.into(), with_agents: false };
        Ok(self.client.get_run(request).await?.run.unwrap_or_default())
    }

    /// Deals with what became of a run while its conversation was not shown. It was `left` if a host went away from it.
    async fn catch_up(
        self: Arc<Self>,
        chat: Arc<Chat>,
        mut run: Run,
        is_own: bool,
        left: bool,
        receipts: Arc<HashSet<String>>,
    ) -> Result<(), Error> {
        let run_id = run.run_id.clone();
        if is_own && !run.status().is_finished() {
            self.follow(&run_id);
        }
        // The last host's bridge may still be waiting for its requests in flight.
        if left && self.here.is_some() && run.live && run.pause.is_some() {
            let mut news = self.client.follow(&run_id, u64::MAX, true);
            while news.try_next().await?.is_some() {}
            run = self.brief(&run_id).await?;
        }
        let is_finished = run.status().is_finished();
        if is_own && receipt(&run).is_some_and(|it| !receipts.contains(&it)) {
            self.deliver(&run).await?;
        } else if left && is_finished && !is_own {
            self.tell_of_anothers(&run);
        }
        if !left || run.live || (run.is_served() && !is_finished) {
            return Ok(());
        }
        if is_finished {
            self.ledger.mark(&run_id, false);
            return Ok(());
        }
        let title = format!("A workflow was left unfinished.\n{}", headline(&run));
        // The first option is the one that a stray Enter takes, so it is the one that costs nothing.
        let choice = self.pipe.select(&title, ["Leave it paused", "Resume it in this conversation"]).await;
        self.ledger.mark(&run_id, false);
        if choice == Some(1)
            && let Err(error) = self.resume(&chat, run_id).await
        {
            self.pipe.notify(Level::Warning, &error.message);
        }
        Ok(())
    }

    pub(super) async fn resume(self: &Arc<Self>, chat: &Chat, run_id: String) -> Result<(Run, Vec<String>), Error> {
        self.launch_run(chat, Launch::Resume(ResumeRunRequest { run_id, ..Default::default() })).await
    }

    pub(super) async fn launch_run(self: &Arc<Self>, chat: &Chat, launch: Launch) -> Result<(Run, Vec<String>), Error> {
        let response = self.launch(chat, launch).await?;
        match response.outcome {
            Some(convoke_proto::resume_run_response::Outcome::Run(run)) => Ok((run, response.notes)),
            _ => Err(Error::failed("the run did not start")),
        }
    }

    /// Follows a run to its end, through pauses and outages.
    pub(super) fn follow(self: &Arc<Self>, run_id: &str) {
        if !locked(&self.followed).insert(run_id.into()) {
            return;
        }
        self.screens.track(run_id);
        let (bridge, run_id) = (self.clone(), run_id.to_owned());
        tokio::spawn(async move {
            let mut is_lost = false;
            while let Some(Err(status)) = bridge.leaving.run_until_cancelled(bridge.watch(&run_id, &mut is_lost)).await
            {
                if status.code() == Code::NotFound {
                    bridge.ledger.remove(&run_id);
                    break;
                }
                if !std::mem::replace(&mut is_lost, true) {
                    let warning = format!("Lost touch with {run_id}, and trying again: {}", status.message());
                    bridge.pipe.notify(Level::Warning, &warning);
                }
                tokio::time::sleep(RETRY_AFTER).await;
            }
            locked(&bridge.followed).remove(&run_id);
        });
    }

    async fn watch(self: &Arc<Self>, run_id: &str, is_lost: &mut bool) -> Result<(), Status> {
        let request =
            WatchRunRequest { run_id: run_id.into(), cursor: u64::MAX, until_finished: true, ..Default::default() };
        let mut news = self.client.watch_run(request).await?;
        let (mut dialog, mut retry, mut was_live) = (None, None, false);
        while let Some(run) = news.try_next().await?.and_then(|response| response.run) {
            *is_lost = false;
            let open = run.questions.first().filter(|_| run.live || run.is_served());
            if dialog.as_ref().map(|(call, _)| *call) != open.map(|open| open.call) {
                let put = |open: &OpenQuestion| tokio::spawn(self.clone().put(run.run_id.clone(), open.clone()));
                dialog = open.map(|open| (open.call, AbortOnDropHandle::new(put(open))));
            }
            let due = self.retries_at_ms(&run);
            if retry.as_ref().map(|(at_ms, _)| *at_ms) != due {
                let again = |at_ms| tokio::spawn(self.clone().retry(run.run_id.clone(), at_ms));
                retry = due.map(|at_ms| (at_ms, AbortOnDropHandle::new(again(at_ms))));
            }
            if receipt(&run).is_some() {
                self.deliver(&run).await?;
            } else if was_live && run.status() == RunStatus::Interrupted && !run.is_served() {
                let warning = format!("{} /workflows resume {run_id} continues it.", headline(&run));
                self.pipe.notify(Level::Warning, &warning);
            }
            // A run that waits for quota is left unfinished if the host goes first.
            if !run.live && due.is_none() && (was_live && self.has_hosted(run_id) || run.status().is_finished()) {
                self.ledger.mark(run_id, false);
            }
            was_live = run.live;
        }
        Ok(())
    }

    fn has_hosted(&self, run_id: &str) -> bool {
        self.here.as_ref().is_some_and(|(control, _)| control.hosted().borrow().contains_key(run_id))
    }

    /// A server sees to its own runs, and one that an earlier host left is offered instead.
    fn retries_at_ms(&self, run: &Run) -> Option<u64> {
        let rests_here = run.status() == RunStatus::Paused && !run.live && self.has_hosted(&run.run_id);
        run.quota_returns_at_ms().filter(|_| rests_here)
    }

    /// Continues a run when its quota should have returned, on the keys that were lent for it.
    async fn retry(self: Arc<Self>, run_id: String, at_ms: u64) {
        // In steps, since a timer stands still while the machine sleeps.
        while let left @ 1.. = at_ms.saturating_sub(now_ms()) {
            tokio::time::sleep(Duration::from_millis(left).min(CLOCK_READ_EVERY)).await;
        }
        // In a task of its own, since the run's coming to life ends this one.
        tokio::spawn(async move {
            let _launching = self.launching.read().await;
            let is_due = self.brief(&run_id).await.is_ok_and(|run| self.retries_at_ms(&run) == Some(at_ms));
            if is_due
                && !self.leaving.is_cancelled()
                && let Err(status) = self.client.resume_run(ResumeRunRequest { run_id, ..Default::default() }).await
            {
                self.pipe.notify(Level::Warning, status.message());
            }
        });
    }

    /// Puts a checkpoint to the user. To dismiss the dialog is not to answer.
    pub(super) async fn put(self: Arc<Self>, run_id: String, OpenQuestion { call, question, .. }: OpenQuestion) {
        let question = question.unwrap_or_default();
        let title = format!("{run_id} asks:\n{}", question.prompt);
        let plain = |json: &String| serde_json::from_str(json).unwrap_or_else(|_| json.clone());
        let answer = match question.kind() {
            QuestionKind::Input => {
                let placeholder = text::line(&question.default_json.as_ref().map(plain).unwrap_or_default());
                let typed: Option<String> = self.pipe.ask(Ask::Input { title: text::block(&title), placeholder }).await;
                let default = |typed: &String| question.default_json.clone().filter(|_| typed.is_empty());
                typed.map(|typed| default(&typed).unwrap_or_else(|| Value::from(typed).to_string()))
            }
            QuestionKind::Select => {
                let choices: Vec<String> = question.choices_json.iter().map(plain).collect();
                let choice = self.pipe.select(&title, choices).await;
                choice.map(|place| question.choices_json[place].clone())
            }
            // A dialog can open under fingers that are about to press Enter, which must approve nothing.
            _ => self.pipe.select(&title, ["No", "Yes"]).await.map(|place| (place == 1).to_string()),
        };
        let Some(answer) = answer else {
            return self.pipe.notify(Level::Info, &format!("The run waits. /workflows resume {run_id} asks again."));
        };
        // In a task of its own, since the answer's arrival ends this one.
        tokio::spawn(async move {
            let request = AnswerCheckpointRequest { run_id, answer, call: Some(call) };
            if let Err(status) = self.client.answer_checkpoint(request).await {
                self.pipe.notify(Level::Warning, status.message());
            }
        });
    }

    async fn deliver(&self, run: &Run) -> Result<(), Status> {
        let (Some(claim), Some(chat)) = (self.ledger.get(&run.run_id), self.shown.borrow().clone()) else {
            return Ok(());
        };
        if claim.conversation != chat.id {
            self.tell_of_anothers(run);
            return Ok(());
        }
        let Reply { text, details, .. } = self.delivery(&chat, &run.run_id).await?;
        let wake = match run.status() {
            RunStatus::Aborted => false,
            RunStatus::Paused => true,
            _ => claim.wake,
        };
        if let Some(receipt) = details["receipt"].as_str().map(str::to_owned) {
            let text = text::block(&text);
            self.pipe.tell(Event::Deliver { conversation: claim.conversation, receipt, text, details, wake });
        }
        Ok(())
    }

    /// A warning, since a host writes each plain notice over the last.
    fn tell_of_anothers(&self, run: &Run) {
        let way = format!("/workflows status {} shows the result, which waits in its own conversation.", run.run_id);
        self.pipe.notify(Level::Warning, &format!("{} {way}", headline(run)));
    }

    pub(super) async fn delivery(&self, chat: &Chat, run_id: &str) -> Result<Reply, Status> {
        chat.tools.delivery(run_id, self.preferences().delivered_chars).await
    }

    /// Tells the call how far the run has come, until it rests.
    pub(super) async fn await_rest(&self, run_id: &str, call: &Call) -> Result<(), Error> {
        let followed = async {
            let mut news = self.client.follow(run_id, u64::MAX, false);
            while let Some(news) = news.try_next().await? {
                call.progress.send_replace(match news {
                    News::Run(response) => headline(&response.run.unwrap_or_default()),
                    News::Notice(notice) => notice,
                });
            }
            Ok::<_, Status>(())
        };
        Ok(call.abandoned.run_until_cancelled(followed).await.ok_or_else(|| Error::refused("cancelled"))??)
    }
}
