//! Commands to a run. Its owner carries them out, and if it has none, the sender owns it for that long.

use std::time::{Duration, Instant};

use convoke_proto::{
    AgentStatus, Answer, AnswerCheckpointRequest, CallSettled, Caller, Command, ControlAgentRequest, Origin, Outcome,
    PauseReason, Run, RunFinished, RunPaused, RunStatus, Suspend, agent_command, command, record::Kind,
    run_finished::Ending,
};

use super::{
    Control,
    bounds::{check_format, check_text},
    error::{Error, Result},
    folds::Fold,
    read::numbered,
};
use crate::run::{AgentState, RunState, close, read_answer};

/// An owner reads its commands between stretches of computing, and a stop waits for worktrees to be put away.
const OWNER_PATIENCE: Duration = Duration::from_secs(120);
/// An owner that goes away may take a command with it, so a command that has had no effect is sent again.
const RESEND_EVERY: Duration = Duration::from_secs(1);
/// The shortest time between two looks at whether a command has had its effect.
const LOOK_AFTER: Duration = Duration::from_millis(1);

/// A run with its fold, so that a command reads each record once.
struct Steered {
    run_id: String,
    fold: Fold,
}

impl Control {
    pub(super) async fn pause(&self, prefix: &str) -> Result<Run> {
        let (steered, _) = self.unfinished(prefix).await?;
        let heeded = |state: &RunState| {
            let run = state.header();
            run.status().is_finished()
                || run.pause.as_ref().is_some_and(|pause| pause.reason() != PauseReason::Checkpoint)
        };
        let alone = |state: &RunState| Ok((None, paused_as_before(state, PauseReason::User)));
        self.carry_out(&steered, unsigned(command::Kind::Pause(Suspend {})), heeded, alone).await
    }

    pub(super) async fn stop(&self, prefix: &str, caller: Caller) -> Result<Run> {
        let (steered, run) = self.steered(prefix).await?;
        if matches!(run.status(), RunStatus::Completed | RunStatus::Failed) {
            return Err(finished_already(&run));
        }
        let reason = "stopped by the user".to_owned();
        let last = Kind::Finished(RunFinished {
            ending: Some(Ending::Stopped(reason.clone())),
            stopped_by: caller.name.clone(),
        });
        let stopped = |state: &RunState| state.header().status().is_finished();
        let command = Command { kind: Some(command::Kind::Stop(reason)), sender: caller.name };
        self.carry_out(&steered, command, stopped, move |_| Ok((None, last))).await
    }

    pub(super) async fn answer(&self, request: AnswerCheckpointRequest) -> Result<Run> {
        check_text("the answer", &request.answer)?;
        let (steered, run) = self.unfinished(&request.run_id).await?;
        let asked = run.questions.iter().find(|open| request.call.is_none_or(|call| call == open.call));
        let asked = asked.ok_or_else(|| Error::refused(format!("{} is not waiting for that answer", run.run_id)))?;
        let call = asked.call;
        let value_json =
            read_answer(&asked.question.clone().unwrap_or_default(), &request.answer).map_err(Error::invalid)?;

        let outcome = Some(Outcome::json(&value_json));
        let settled = CallSettled {
            call,
            outcome: outcome.clone(),
            origin: Origin::Person.into(),
            at_rest: true,
            ..CallSettled::default()
        };
        let alone = |state: &RunState| {
            Ok((Some(Kind::Settled(Box::new(settled))), paused_as_before(state, PauseReason::Checkpoint)))
        };
        let answered = move |state: &RunState| !state.questions().contains_key(&call);
        let run = self
            .carry_out(&steered, unsigned(command::Kind::Answer(Answer { call, value_json })), answered, alone)
            .await?;

        // Another person, the timeout or the end of the run may have got there first.
        let place = self.catch_up(&run.run_id, &steered.fold).await?.0.answers.get(&call).copied();
        if let Some(Kind::Settled(taken)) = self.whole_record(&run.run_id, place.unwrap_or(0)).await?
            && taken.outcome == outcome
        {
            return self.go_on_if_served(run).await;
        }
        Err(Error::refused("the question was closed before this answer arrived"))
    }

    async fn go_on_if_served(&self, answered: Run) -> Result<Run> {
        let waited = |run: &Run| run.pause.as_ref().is_some_and(|pause| pause.reason() == PauseReason::Checkpoint);
        if self.is_server()
            && answered.is_served()
            && !answered.live
            && let Some(owned) = self.runs.own(&answered.run_id).await?
            && let Some(earlier) = self.earlier(&answered.run_id).await?.filter(|it| waited(it.state.header()))
        {
            return self.go_on(owned, earlier).await;
        }
        Ok(answered)
    }

    pub(super) async fn command_agent(&self, request: ControlAgentRequest) -> Result<()> {
        let (steered, Run { run_id, .. }) = self.steered(&request.run_id).await?;
        let command = request.command.filter(|command| command.kind.is_some());
        let command = command.ok_or_else(|| Error::invalid("say what to do with the agent"))?;
        if let Some(agent_command::Kind::Message(text)) = &command.kind {
            check_text("the message", text)?;
        }
        let folded = steered.fold.lock().await;
        let agent = numbered(&folded.state, command.agent)?;
        if !agent.status().is_open() {
            let number = agent.number;
            return Err(Error::refused(format!(
                "agent {number} has ended. To run it again once the run is over: convoke resume {run_id} --rerun {number}"
            )));
        }
        // A restart begins another attempt, and a message joins the agent's others.
        let (call, marks) = (agent.call, |agent: &AgentState| (agent.attempt, agent.messages.len()));
        let before = folded.state.agent_of_call(call).map(marks);
        drop(folded);
        let heeded = |state: &RunState| {
            state
                .agent_of_call(call)
                .is_some_and(|agent| !agent.view.status().is_open() || Some(marks(agent)) != before)
        };
        let not_running = Error::refused(format!("{run_id} is not running. `convoke resume {run_id}` continues it"));
        let cancels = matches!(command.kind, Some(agent_command::Kind::Cancel(_)));
        self.carry_out(&steered, unsigned(command::Kind::Agent(command)), heeded, |_| Err(not_running)).await?;

        let folded = steered.fold.lock().await;
        let took_effect = folded.state.agent_of_call(call).is_some_and(|agent| match agent.view.status() {
            AgentStatus::Skipped => cancels,
            AgentStatus::Error if cancels => true,
            _ => Some(marks(agent)) != before,
        });
        if took_effect { Ok(()) } else { Err(Error::refused("the agent or its run ended first")) }
    }

    async fn steered(&self, prefix: &str) -> Result<(Steered, Run)> {
        let run_id = self.find(prefix).await?.run_id;
        let fold = self.fold_of(&run_id, false);
        let run = self.catch_up(&run_id, &fold).await.map(|(folded, live)| self.present(folded.state.brief(), live))?;
        Ok((Steered { run_id, fold }, run))
    }

    async fn unfinished(&self, prefix: &str) -> Result<(Steered, Run)> {
        let (steered, run) = self.steered(prefix).await?;
        if run.status().is_finished() { Err(finished_already(&run)) } else { Ok((steered, run)) }
    }

    /// Sees to it that `done` holds: by a command to the run's owner, or else by writing the records that `alone`
    /// gives, which are an optional first one and the one that puts the run back to rest.
    async fn carry_out(
        &self,
        Steered { run_id, fold }: &Steered,
        command: Command,
        done: impl Fn(&RunState) -> bool,
        alone: impl FnOnce(&RunState) -> Result<(Option<Kind>, Kind)> + Send + 'static,
    ) -> Result<Run> {
        let (began, mut sent, mut taken_up) = (Instant::now(), None::<Instant>, false);
        loop {
            let owned = self.runs.own(run_id).await?;
            let (folded, _) = self.catch_up(run_id, fold).await?;
            let seen = folded.state.length();
            if seen == 0 {
                return Err(Error::not_found(format!("{run_id} has been deleted")));
            }
            if done(&folded.state) {
                return Ok(self.present(folded.state.view(), owned.is_none()));
            }
            let owned = owned.map(|owned| (owned, folded.state.clone()));
            drop(folded);
            if let Some((mut owned, mut state)) = owned {
                check_format(&state)?;
                // Its jobs may still be running, so it is given one chance to wind them down.
                if !std::mem::replace(&mut taken_up, true)
                    && self.is_orphan(state.header()).await?
                    && let Ok(Some(earlier)) = self.earlier(run_id).await
                {
                    self.take_over(owned, earlier).await.ok();
                    continue;
                }
                let write = move |control: &Self| {
                    let (first, last) = alone(&state)?;
                    close(&mut *owned, &mut state, first, last, &*control.workspaces)?;
                    Ok(control.present(state.view(), false))
                };
                return self.blocking(write).await;
            }
            if began.elapsed() > OWNER_PATIENCE {
                return Err(Error::internal(format!(
                    "the process that runs {run_id} does not respond. End it, then try again"
                )));
            }
            let repeatable = match &command.kind {
                Some(command::Kind::Agent(agent)) => matches!(agent.kind, Some(agent_command::Kind::Cancel(_))),
                _ => true,
            };
            if sent.is_none_or(|sent| repeatable && sent.elapsed() > RESEND_EVERY) {
                self.runs.send(run_id, command.clone()).await?;
                sent = Some(Instant::now());
            }
            tokio::time::timeout(RESEND_EVERY, self.runs.changed(run_id, seen, LOOK_AFTER)).await.ok();
        }
    }
}

fn unsigned(kind: command::Kind) -> Command {
    Command { kind: Some(kind), ..Command::default() }
}

fn paused_as_before(state: &RunState, otherwise: PauseReason) -> Kind {
    Kind::Paused(state.header().pause.clone().unwrap_or(RunPaused { reason: otherwise.into(), ..RunPaused::default() }))
}

fn finished_already(run: &Run) -> Error {
    Error::refused(format!("{} is over: it is {}", run.run_id, run.status().name()))
}
