//! What the script asks for: admitting, refusing or reusing its calls, and starting its children.

use convoke_proto::{
    CallIssued, CallRefused, ChildLoaded, ErrorCode, Failure, PhaseEntered, Question, Script, call_issued,
    record::Kind, script_note,
};

use super::Core;
use crate::{
    run::{key, precedent::Verdict},
    script::{self, AgentCall, ChildRef, Request},
};

/// How many refusals and child workflows a run may have beyond its agent cap.
const FREE_CALLS: u32 = 100_000;

impl Core {
    pub(super) fn serve(&mut self, request: Request) {
        match request {
            Request::Agent { call, line, agent } => self.call_agent(call, line, *agent),
            Request::Checkpoint { call, line, question } => self.ask(call, line, question),
            Request::Child { call, child } => self.wanted_children.push_back((call, child)),
            Request::Log(line) => self.note(script_note::Kind::Log(line)),
            Request::Phase { title, budget } => {
                self.note(script_note::Kind::Phase(PhaseEntered {
                    title,
                    budget,
                    spent_before: self.last_seen.tokens,
                }));
            }
            Request::ItemFailed(item) => self.note(script_note::Kind::ItemFailed(item)),
            Request::LimitAccepted(calls) => self.note(script_note::Kind::LimitAccepted(calls)),
            Request::UnknownOption(name) => self.notice(format!("agent() has no option {name:?}, so it is ignored")),
            Request::Ended(Ok(result)) => self.returned = Some(result),
            Request::Ended(Err(failure)) => self.fail(failure),
        }
    }

    fn call_agent(&mut self, call: u32, line: u32, mut agent: AgentCall) {
        if self.replay_call(call, &agent.prompt, &agent.schema_json) {
            return;
        }
        let label = agent.label.take();
        let mut notices = Vec::new();
        let resolved = self
            .check_cap()
            .and_then(|()| self.catalog.resolve(agent, &self.started, &mut |notice| notices.push(notice)));
        notices.into_iter().for_each(|notice| self.notice(notice));
        match resolved {
            Ok(mut spec) => {
                let number = self.state.agents().len() + 1;
                spec.label = label.unwrap_or_else(|| format!("{} agent {number}", spec.phase).trim_start().to_owned());
                self.admit(call, line, call_issued::Request::Agent(spec));
            }
            Err(failure) => self.refuse(call, label.unwrap_or_else(|| format!("agent() on line {line}")), failure),
        }
    }

    fn ask(&mut self, call: u32, line: u32, question: Question) {
        if self.replay_call(call, &question.prompt, "") {
            return;
        }
        match self.check_cap() {
            Ok(()) => self.admit(call, line, call_issued::Request::Question(question)),
            Err(failure) => self.refuse(call, format!("checkpoint() on line {line}"), failure),
        }
    }

    fn check_cap(&self) -> Result<(), Failure> {
        let cap = self.state.limits().agent_cap();
        if self.state.admitted_calls() < cap {
            return Ok(());
        }
        let message = format!("the run has reached its cap of {cap} agents. Resume with a higher --max-agents");
        Err(Failure::new(ErrorCode::AgentLimitExceeded, message))
    }

    fn admit(&mut self, call: u32, line: u32, mut request: call_issued::Request) {
        let key = key::of(&request);
        let verdict = self.precedent.as_mut().map(|precedent| precedent.consider(call, &key, &request));
        let inheritance = match verdict.unwrap_or(Verdict::Miss(None)) {
            Verdict::Hit => None,
            Verdict::Miss(inheritance) => {
                if let call_issued::Request::Agent(spec) = &mut request {
                    // The record is soon dropped, so it takes the copy: the next copies then reuse its memory.
                    let copy = spec.clone();
                    self.enqueue(call, std::mem::replace(spec, copy), inheritance.as_deref());
                }
                inheritance
            }
        };
        let issued = CallIssued { call, after: self.delivered, key, request: Some(request), inheritance, line };
        self.record(Kind::Issued(Box::new(issued)));
    }

    fn refuse(&mut self, call: u32, label: String, failure: Failure) {
        self.record(Kind::Refused(CallRefused { call, label, failure: Some(failure.clone()) }));
        self.refusals.push_back((call, failure));
    }

    pub(super) fn deliver_refusal(&mut self, call: u32, failure: Failure) {
        if !self.count_free_call() {
            return self.fail(failure);
        }
        self.requests = self.engine.settle(call, &failure.into(), self.last_seen.budget).into();
    }

    /// Answers [`super::Action::ReadChild`].
    pub(crate) fn child_read(&mut self, read: Result<Script, Failure>) {
        let Some((call, child)) = self.wanted_children.pop_front() else { return };
        let loaded = read.and_then(|script| {
            let changed = self.children.get(&child).is_none_or(|(known, _)| *known != script).then_some(script);
            self.remember_child(&child, changed.clone())?;
            Ok(changed)
        });
        match loaded {
            Ok(script) => {
                self.record(Kind::ChildLoaded(ChildLoaded { call, script }));
                self.start_child(call, &child);
            }
            Err(failure) => {
                let (ChildRef::Saved(name) | ChildRef::Path(name)) = child;
                self.refuse(call, format!("workflow {name}"), failure);
            }
        }
    }

    pub(super) fn remember_child(&mut self, child: &ChildRef, script: Option<Script>) -> Result<(), Failure> {
        if let Some(script) = script {
            let workflow = script::parse(&script)?;
            self.children.insert(child.clone(), (script, workflow));
        }
        Ok(())
    }

    /// False if this child has never been read.
    pub(super) fn start_child(&mut self, call: u32, child: &ChildRef) -> bool {
        if !self.count_free_call() {
            let message = "the run has started too many child workflows. Resume with a higher --max-agents";
            self.fail(Failure::new(ErrorCode::AgentLimitExceeded, message));
            return true;
        }
        let Some((_, workflow)) = self.children.get(child) else { return false };
        self.requests = self.engine.start_child(call, workflow, self.last_seen.budget).into();
        true
    }

    fn count_free_call(&mut self) -> bool {
        self.free_calls += 1;
        self.free_calls <= FREE_CALLS + self.state.limits().agent_cap()
    }
}
