//! Where a run's time went, and which outcome led to which call. A fold beside the state's, kept only by readers.

use std::collections::HashMap;

use convoke_proto::{
    Agent, AgentStatus, AgentTrace, CallIssued, Record, RunStatus, Span, SpanKind, call_issued::Request, record::Kind,
};

use super::{Change, RunState};

#[derive(Default)]
pub(crate) struct Timeline {
    /// By number, from 1.
    agents: Vec<Track>,
    /// The agent behind each outcome, in the order of delivery. A checkpoint stands for the agent that led to it.
    delivered: Vec<Option<u32>>,
    open_questions: HashMap<u32, Option<u32>>,
    issued: usize,
    /// How many outcomes had been delivered the last time that the script had waited for all of its calls.
    gathered: usize,
    pauses: Vec<Span>,
    last_at_ms: u64,
}

#[derive(Default)]
struct Track {
    after: Option<u32>,
    joins: Vec<u32>,
    spans: Vec<Span>,
    retries: u32,
    /// Some call came of its outcome.
    followed: bool,
}

impl Timeline {
    /// Takes in a record that `state` has just applied, with the change that it made.
    pub(crate) fn apply(&mut self, record: &Record, change: &Change, state: &RunState) {
        let at_ms = record.at_ms;
        let is_paused = self.pauses.last().is_some_and(|pause| pause.to_ms.is_none());
        match &record.kind {
            Some(Kind::Issued(issued)) => self.issue(issued),
            Some(Kind::Settled(settled)) => {
                let agent = state.agent_of_call(settled.call).map(|agent| agent.view.number);
                self.delivered.push(self.open_questions.remove(&settled.call).unwrap_or(agent));
            }
            Some(Kind::Paused(_)) if !is_paused => self.pauses.push(span(SpanKind::Waiting, at_ms, "")),
            Some(Kind::Continued(_)) => {
                if !is_paused {
                    self.pauses.push(span(SpanKind::Waiting, self.last_at_ms, ""));
                }
                end(&mut self.pauses, at_ms);
            }
            Some(Kind::Finished(_)) => {
                end(&mut self.pauses, at_ms);
                self.agents.iter_mut().for_each(|track| end(&mut track.spans, at_ms));
            }
            _ => {}
        }
        if let Change::Agent(number) = change
            && let Some(agent) = state.agent(*number)
        {
            self.advance(agent, at_ms);
        }
        self.last_at_ms = at_ms;
    }

    fn issue(&mut self, issued: &CallIssued) {
        let seen = (issued.after as usize).min(self.delivered.len());
        let after = self.delivered[..seen].last().copied().flatten();
        let waited_for_all = seen == self.issued;
        self.issued += 1;
        if !matches!(issued.request, Some(Request::Agent(_))) {
            self.open_questions.insert(issued.call, after);
            return;
        }
        let mut follow = |number: &u32| !std::mem::replace(&mut self.agents[*number as usize - 1].followed, true);
        after.as_ref().map(&mut follow);
        let mut joins = Vec::new();
        if waited_for_all {
            joins.extend(self.delivered[self.gathered..seen].iter().flatten().copied().filter(follow));
            self.gathered = seen;
        }
        self.agents.push(Track { after, joins, ..Track::default() });
    }

    /// Begins a new span if the agent is now doing something else.
    fn advance(&mut self, agent: &Agent, at_ms: u64) {
        let Some(track) = self.agents.get_mut(agent.number as usize - 1) else { return };
        let (kind, why) = match (agent.status(), agent.waiting_for()) {
            (status, _) if !status.is_open() => return end(&mut track.spans, at_ms),
            (_, Some(why)) => (SpanKind::Waiting, why),
            (AgentStatus::Running, None) => (SpanKind::Working, ""),
            _ => (SpanKind::Queued, ""),
        };
        let mut from_ms = at_ms;
        if let Some(last) = track.spans.last_mut() {
            if (last.kind(), last.why.as_str()) == (kind, why) {
                return;
            }
            if agent.retries > std::mem::replace(&mut track.retries, agent.retries) {
                last.set_kind(SpanKind::Retried);
                last.why = agent.failure.as_ref().map(|failure| failure.message.clone()).unwrap_or_default();
            } else if (last.kind(), kind, agent.status()) == (SpanKind::Working, SpanKind::Waiting, AgentStatus::Queued)
            {
                // Its dispatch was taken for its start, but no worker had it.
                from_ms = last.from_ms;
            } else if kind == SpanKind::Queued {
                // An agent that lost its process is put back only when the run is continued, but it stopped then.
                let lost_at = self.pauses.last().map(|pause| pause.from_ms).filter(|&it| it >= last.from_ms);
                from_ms = lost_at.unwrap_or(at_ms);
            }
        }
        begin(&mut track.spans, span(kind, from_ms, why));
    }

    pub(crate) fn trace(&self, number: u32, live: bool) -> AgentTrace {
        let Some(track) = self.agents.get(number as usize - 1) else { return AgentTrace::default() };
        let mut spans = track.spans.clone();
        if !live && spans.last().is_some_and(|last| last.to_ms.is_none() && last.kind() != SpanKind::Queued) {
            begin(&mut spans, span(SpanKind::Queued, self.last_at_ms, ""));
        }
        AgentTrace { after: track.after, joins: track.joins.clone(), spans, ..AgentTrace::default() }
    }

    pub(crate) fn pauses(&self, state: &RunState, live: bool) -> Vec<Span> {
        let interrupted = !live && state.header().status() == RunStatus::Running;
        self.pauses.iter().cloned().chain(interrupted.then(|| span(SpanKind::Waiting, self.last_at_ms, ""))).collect()
    }

    pub(crate) fn critical_path(&self, state: &RunState) -> Vec<u32> {
        let newest = state.agent(self.agents.len() as u32).filter(|agent| agent.status().is_open());
        let last = newest.map(|agent| agent.number).or_else(|| self.delivered.iter().rev().find_map(|agent| *agent));
        let mut path: Vec<_> = std::iter::successors(last, |&number| self.agents[number as usize - 1].after).collect();
        path.reverse();
        path
    }
}

fn span(kind: SpanKind, from_ms: u64, why: &str) -> Span {
    Span { kind: kind.into(), from_ms, to_ms: None, why: why.to_owned() }
}

fn begin(spans: &mut Vec<Span>, next: Span) {
    spans.pop_if(|last| last.from_ms == next.from_ms && last.kind() != SpanKind::Retried);
    end(spans, next.from_ms);
    // Most agents have only two, and a run may have a million agents.
    if spans.len() < 2 {
        spans.reserve_exact(1);
    }
    spans.push(next);
}

fn end(spans: &mut [Span], at_ms: u64) {
    if let Some(last) = spans.last_mut() {
        last.to_ms.get_or_insert(at_ms.max(last.from_ms));
    }
}
