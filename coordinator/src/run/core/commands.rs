//! What people ask of a run, and how it winds down.

use convoke_proto::{
    AgentCommand, Cancel, JobSignal, MessageQueued, Origin, Outcome, PauseReason, RunFinished, RunPaused, Suspend,
    agent_command, command, job_signal, record::Kind, run_finished::Ending,
};

use super::{Core, Intent, WindDown};

impl Core {
    /// A command that no longer applies is dropped; its sender sees from the journal what came of it.
    pub(super) fn obey(&mut self, command: command::Kind, sender: &str) {
        match command {
            command::Kind::Pause(_) if self.is_ending() => self.signal_all(&job_signal::Kind::Suspend(Suspend {})),
            command::Kind::Pause(_) => {
                self.pause(RunPaused { reason: PauseReason::User.into(), ..RunPaused::default() })
            }
            command::Kind::Stop(reason) => {
                self.winding_down.take_if(|down| matches!(down, WindDown::Ending(ending) if is_at_limit(ending)));
                if !self.is_ending() {
                    let ending = Ending::Stopped(reason);
                    self.record(Kind::Stopping(RunFinished {
                        ending: Some(ending.clone()),
                        stopped_by: sender.into(),
                    }));
                    self.end(ending);
                }
            }
            command::Kind::Answer(answer) => {
                if !self.is_ending() && self.state.questions().contains_key(&answer.call) {
                    self.settle(answer.call, Outcome::json(answer.value_json), Origin::Person);
                }
            }
            command::Kind::Agent(command) => self.steer(command),
        }
    }

    /// Goes on with a stop that an earlier owner began. It waits for the replay, which finds the jobs to cancel.
    pub(super) fn finish_stopping(&mut self) {
        if let Some(ending) = self.state.stopping().and_then(|stopping| stopping.ending.clone()) {
            self.winding_down
                .take_if(|down| !matches!(down, WindDown::Ending(Ending::Stopped(_)) | WindDown::Abandoning(_)));
            self.end(ending);
        }
    }

    fn steer(&mut self, AgentCommand { agent, kind }: AgentCommand) {
        let call = self.state.agent(agent).map(|agent| agent.call).filter(|call| self.open.contains_key(call));
        let (Some(call), Some(kind)) = (call, kind) else { return };
        let intent = match kind {
            agent_command::Kind::Cancel(_) => Intent::Cancel,
            agent_command::Kind::Restart(_) => Intent::Restart,
            agent_command::Kind::Message(text) => {
                self.record(Kind::MessageQueued(MessageQueued { call, text: text.clone() }));
                return self.signal(call, job_signal::Kind::Message(text));
            }
        };
        match self.running.get_mut(&call) {
            Some(running) => {
                *running = intent;
                self.signal(call, job_signal::Kind::Cancel(Cancel {}));
            }
            None => self.take_back(call, intent),
        }
    }

    /// Lets the requests in flight finish, and starts nothing more.
    pub(super) fn pause(&mut self, paused: RunPaused) {
        if self.winding_down.is_none() {
            self.record(Kind::Pausing(paused.clone()));
            self.winding_down = Some(WindDown::Pausing(paused));
            self.signal_all(&job_signal::Kind::Suspend(Suspend {}));
        }
    }

    /// Starts nothing more, and ends the run when the calls in flight have reported, so their usage and edits are kept.
    pub(super) fn end(&mut self, ending: Ending) {
        if self.is_ending() {
            return;
        }
        // A run that meets a limit is usually resumed with a higher one, and would pay again for what was cancelled.
        if !is_at_limit(&ending) {
            self.signal_all(&job_signal::Kind::Cancel(Cancel {}));
        } else if !self.running.is_empty() {
            self.notice("a limit has been reached. The run ends when the calls in flight have finished".into());
        }
        self.winding_down = Some(WindDown::Ending(ending));
    }

    pub(super) fn signal_all(&mut self, signal: &job_signal::Kind) {
        for call in self.running.keys().copied().collect::<Vec<_>>() {
            self.signal(call, signal.clone());
        }
    }

    fn signal(&mut self, call: u32, signal: job_signal::Kind) {
        if self.running.contains_key(&call) {
            self.commit.signals.push((call, JobSignal { kind: Some(signal) }));
        }
    }
}

fn is_at_limit(ending: &Ending) -> bool {
    matches!(ending, Ending::Error(error) if error.code().is_limit())
}
