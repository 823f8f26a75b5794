//! Continuing a journal: the script runs again from the top, and what it already did is checked, not redone.

use std::collections::{BTreeMap, VecDeque};

use convoke_proto::{
    AgentStatus, CallIssued, CallRequeued, ErrorCode, Failure, Record, RunStarted, Script, call_issued::Request,
    record::Kind,
};

use super::{Core, Delivery, Seen};
use crate::{run::RunState, script::ChildRef};

/// What the journal says the script did, and the script has not yet done again.
#[derive(Default)]
pub(super) struct Replay {
    calls: BTreeMap<u32, Journaled>,
    notes: usize,
}

enum Journaled {
    Issued(Box<CallIssued>),
    Refused(Failure),
    Child(Option<Script>),
}

pub(super) struct Loaded {
    pub(super) state: RunState,
    pub(super) started: RunStarted,
    pub(super) first_seen: Seen,
    pub(super) replay: Replay,
    pub(super) outcomes: VecDeque<Delivery>,
}

pub(super) fn load(journal: Vec<Record>) -> Result<Loaded, Failure> {
    let (mut state, mut replay, mut outcomes) = (RunState::default(), Replay::default(), VecDeque::new());
    let (mut start, mut given_at_rest) = (None, 0);
    for record in journal {
        state.apply(&record);
        let (call, journaled) = match record.kind {
            Some(Kind::Issued(issued)) => (issued.call, Journaled::Issued(issued)),
            Some(Kind::Refused(refused)) => (refused.call, Journaled::Refused(refused.failure.unwrap_or_default())),
            Some(Kind::ChildLoaded(child)) => (child.call, Journaled::Child(child.script)),
            Some(Kind::Started(started)) => {
                start = Some((*started, Seen::of(&state)));
                continue;
            }
            Some(Kind::Settled(settled)) => {
                given_at_rest += usize::from(settled.at_rest);
                let outcome = settled.outcome.unwrap_or_default();
                outcomes.push_back(Delivery { call: settled.call, outcome, seen: Seen::of(&state) });
                continue;
            }
            Some(Kind::Continued(_)) => {
                let unseen = outcomes.iter_mut().rev().take(std::mem::take(&mut given_at_rest));
                unseen.for_each(|delivery| delivery.seen = Seen::of(&state));
                continue;
            }
            other => {
                replay.notes += usize::from(matches!(other, Some(Kind::Note(_))));
                continue;
            }
        };
        replay.calls.insert(call, journaled);
    }
    let (started, first_seen) =
        start.ok_or_else(|| Failure::new(ErrorCode::ReplayDiverged, "the journal has no start"))?;
    Ok(Loaded { state, started, first_seen, replay, outcomes })
}

impl Replay {
    /// Whether the script's next note is in the journal already.
    pub(super) fn skip_note(&mut self) -> bool {
        self.notes.checked_sub(1).map(|left| self.notes = left).is_some()
    }
}

impl Core {
    /// Takes an agent call or checkpoint from the journal, as it was resolved then. False if it is a new one.
    pub(super) fn replay_call(&mut self, call: u32, prompt: &str, schema_json: &str) -> bool {
        let issued = match self.replay.calls.remove(&call) {
            None if self.state.agent(self.state.agents().len() as u32).is_some_and(|latest| latest.call > call) => {
                self.diverge(&format!("call {call} is missing from it"));
                return true;
            }
            None => return false,
            Some(Journaled::Issued(issued)) => issued,
            Some(Journaled::Refused(failure)) => {
                self.refusals.push_back((call, failure));
                return true;
            }
            Some(Journaled::Child(_)) => {
                self.diverge(&format!("call {call} was a child workflow, and is now {}", quote(prompt, 0)));
                return true;
            }
        };
        let (old_prompt, old_schema) = match &issued.request {
            Some(Request::Agent(spec)) => (spec.prompt.as_str(), spec.schema_json.as_str()),
            Some(Request::Question(question)) => (question.prompt.as_str(), ""),
            None => ("", ""),
        };
        let difference = compare("prompt", old_prompt, prompt).or_else(|| compare("schema", old_schema, schema_json));
        let moved = (issued.after != self.delivered)
            .then(|| format!("came after {} outcomes, and now comes after {}", issued.after, self.delivered));
        match difference.or(moved) {
            Some(difference) => self.diverge(&format!("call {call} {difference}")),
            None => self.reopen(*issued),
        }
        true
    }

    /// Puts a call that had not settled back in the queue, unless its job lives on.
    fn reopen(&mut self, issued: CallIssued) {
        let call = issued.call;
        let status = self.state.agent_of_call(call).map(|agent| agent.view.status());
        let (Some(Request::Agent(spec)), Some(AgentStatus::Queued | AgentStatus::Running)) = (issued.request, status)
        else {
            return;
        };
        self.enqueue(call, spec, issued.inheritance.as_deref());
        if self.adopted.remove(&call) {
            self.await_job(call);
        } else if self.state.agent_of_call(call).is_some_and(|agent| agent.has_job) {
            self.record(Kind::Requeued(CallRequeued { call, ..CallRequeued::default() }));
        }
    }

    /// Serves the first wanted child from the journal. False if it is a new one.
    pub(super) fn replay_child(&mut self, call: u32, child: &ChildRef) -> bool {
        let Some(journaled) = self.replay.calls.remove(&call) else { return false };
        self.wanted_children.pop_front();
        let started = match journaled {
            Journaled::Refused(failure) => {
                self.refusals.push_back((call, failure));
                return true;
            }
            Journaled::Child(script) => self.remember_child(child, script).is_ok() && self.start_child(call, child),
            Journaled::Issued(_) => false,
        };
        if !started {
            self.diverge(&format!("call {call} is now another child workflow"));
        }
        true
    }

    pub(super) fn check_issued(&mut self, call: u32) {
        if self.replay.calls.contains_key(&call) {
            self.diverge(&format!("call {call} is not made in time for its outcome"));
        }
    }

    pub(super) fn check_replay_ended(&mut self) {
        if let Some((call, _)) = self.replay.calls.pop_first() {
            self.diverge(&format!("call {call} is no longer made"));
        }
    }
}

fn compare(what: &str, old: &str, new: &str) -> Option<String> {
    if old == new {
        return None;
    }
    let same = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let from = same.saturating_sub(20);
    Some(format!("had the {what} {}, and now has {}", quote(old, from), quote(new, from)))
}

fn quote(text: &str, from: usize) -> String {
    let part: String = text.chars().skip(from).take(80).collect();
    format!("{}{part:?}", if from > 0 { "…" } else { "" })
}
