//! Commands to a run. Its owner carries them out, and if it has none, the sender owns it for that long.

use std::time::{Duration, Instant};

use convoke_proto::{
    AgentStatus, Answer, AnswerCheckpointRequest, CallSettled, Caller, Command, ControlAgentRequest, Origin, Outcome,
    PauseReason, Run, RunFinished, RunPaused, RunStatus, Suspend, agent_command, command, record::Kind,
    run_finished::Ending,
};
use convoke_store::Detail;

use super::{
    Control,
    error::{Error, Result},
    read::numbered,
};
use crate::run::{AgentState, RunState, close, read_answer};

/// An owner reads its commands between stretches of computing, and a stop waits for worktrees to be put away.
const OWNER_PATIENCE: Duration = Duration::from_secs(120);
/// An owner that goes away may take a command with it, so a command that has had no effect is sent again.
const RESEND_EVERY: Duration = Duration::from_secs(1);

impl Control {
    pub(super) async fn pause(&self, prefix: &str) -> Result<Run> {
        let run = self.unfinished(prefix).await?;
        let heeded = |state: &RunState| {
            let run = state.header();
            run.status().is_finished()
                || run.pause.as_ref().is_some_and(|pause| pause.reason() != PauseReason::Checkpoint)
        };
        let alone = |state: &RunState| Ok((None, paused_as_before(state, PauseReason::User)));
        self.carry_out(&run.run_id, unsigned(command::Kind::Pause(Suspend {})), heeded, alone).await
    }

    pub(super) async fn stop(&self, prefix: &str, caller: Caller) -> Result<Run> {
        let run = self.view(self.find(prefix).await?).await?;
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
        self.carry_out(&run.run_id, command, stopped, move |_| Ok((None, last))).await
    }

    pub(super) async fn answer(&self, request: AnswerCheckpointRequest) -> Result<Run> {
        let run = self.unfinished(&request.run_id).await?;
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
            .carry_out(&run.run_id, unsigned(command::Kind::Answer(Answer { call, value_json })), answered, alone)
            .await?;

        // Another person, the timeout or the end of the run may have got there first.
        let outline = self.runs.read(&run.run_id, 0, Detail::Outline).await?;
        let position =
            outline.iter().rposition(|it| matches!(&it.kind, Some(Kind::Settled(settled)) if settled.call == call));
        if let Some(position) = position
            && let Some(Kind::Settled(taken)) =
                self.runs.record(&run.run_id, position as u64).await?.and_then(|it| it.kind)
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
        let run_id = self.find(&request.run_id).await?.run_id;
        let command = request.command.filter(|command| command.kind.is_some());
        let command = command.ok_or_else(|| Error::invalid("say what to do with the agent"))?;
        let (state, _) = self.state(&run_id).await?;
        let agent = numbered(&state, command.agent)?;
        if !agent.status().is_open() {
            let number = agent.number;
            return Err(Error::refused(format!(
                "agent {number} has ended. To run it again once the run is over: convoke resume {run_id} --rerun {number}"
            )));
        }
        // A restart begins another attempt, and a message joins the agent's others.
        let (call, marks) = (agent.call, |agent: &AgentState| (agent.attempt, agent.messages.len()));
        let before = state.agent_of_call(call).map(marks);
        let heeded = |state: &RunState| {
            state
                .agent_of_call(call)
                .is_some_and(|agent| !agent.view.status().is_open() || Some(marks(agent)) != before)
        };
        let not_running = Error::refused(format!("{run_id} is not running. `convoke resume {run_id}` continues it"));
        let cancels = matches!(command.kind, Some(agent_command::Kind::Cancel(_)));
        self.carry_out(&run_id, unsigned(command::Kind::Agent(command)), heeded, |_| Err(not_running)).await?;

        let (state, _) = self.state(&run_id).await?;
        let took_effect = state.agent_of_call(call).is_some_and(|agent| match agent.view.status() {
            AgentStatus::Skipped => cancels,
            AgentStatus::Error if cancels => true,
            _ => Some(marks(agent)) != before,
        });
        if took_effect { Ok(()) } else { Err(Error::refused("the agent or its run ended first")) }
    }

    async fn unfinished(&self, prefix: &str) -> Result<Run> {
        let run = self.view(self.find(prefix).await?).await?;
        if run.status().is_finished() { Err(finished_already(&run)) } else { Ok(run) }
    }

    /// Sees to it that `done` holds: by a command to the run's owner, or else by writing the records that `alone`
    /// gives, which are an optional first one and the one that puts the run back to rest.
    async fn carry_out(
        &self,
        run_id: &str,
        command: Command,
        done: impl Fn(&RunState) -> bool,
        alone: impl FnOnce(&RunState) -> Result<(Option<Kind>, Kind)> + Send + 'static,
    ) -> Result<Run> {
        let (began, mut sent) = (Instant::now(), None::<Instant>);
        let (mut state, mut taken_up) = (RunState::default(), false);
        loop {
            let owned = self.runs.own(run_id).await?;
            for record in self.runs.read(run_id, state.length(), Detail::Outline).await? {
                state.apply(&record);
            }
            if done(&state) {
                return Ok(self.present(state.view(), owned.is_none()));
            }
            if let Some(mut owned) = owned {
                // Its jobs may still be running, so it is given one chance to wind them down.
                if !std::mem::replace(&mut taken_up, true) && self.is_orphan(run_id).await? {
                    self.take_up(owned, run_id).await.ok();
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
            self.runs.changed(run_id).await;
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
