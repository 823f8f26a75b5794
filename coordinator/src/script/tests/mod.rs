//! Drives the engine as the run core does.

mod builtins;
mod calls;
mod combinators;
mod endings;
mod envelope;
mod fuzz;
mod limits;
mod outlines;

use convoke_proto::{ErrorCode, Failure, ItemFailed, Outcome, Script};
use serde_json::{Value, json};

use super::*;

/// One line, so that a body begins on line 2.
const META: &str = "export const meta = { name: 'case', description: 'd' };\n";

fn file(source: &str) -> Script {
    Script { path: "case.js".into(), source: source.into(), meta_json: None }
}

fn script(body: &str) -> Script {
    file(&format!("{META}{body}"))
}

fn failed(code: ErrorCode) -> Outcome {
    Failure::new(code, "it failed").into()
}

/// The code, line and column of a failure.
fn place(failure: &Failure) -> (ErrorCode, u32, u32) {
    let location = failure.location.as_ref().unwrap_or_else(|| panic!("no location: {failure}"));
    (failure.code(), location.line, location.column)
}

#[track_caller]
fn assert_mentions(failure: &Failure, words: &str) {
    assert!(failure.message.contains(words), "{words:?} is not in: {}", failure.message);
}

/// An engine, and every request that it has made.
struct Run {
    engine: Engine,
    requests: Vec<Request>,
    budget: BudgetReading,
}

impl Run {
    fn new(body: &str) -> Self {
        Self::of(&script(body), None, SandboxLimits::default())
    }

    fn of(script: &Script, args_json: Option<&str>, limits: SandboxLimits) -> Self {
        let workflow = parse(script).unwrap_or_else(|failure| panic!("{failure}"));
        let (mut engine, budget) = (Engine::new(limits, "/repo").unwrap(), BudgetReading::default());
        let requests = engine.start(&workflow, args_json, budget);
        Self { engine, requests, budget }
    }

    fn settle(&mut self, call: u32, outcome: Outcome) -> &mut Self {
        self.requests.extend(self.engine.settle(call, &outcome, self.budget));
        self
    }

    fn start_child(&mut self, call: u32, source: &str) -> &mut Self {
        let child = parse(&Script { path: "child.js".into(), ..file(source) }).unwrap();
        self.requests.extend(self.engine.start_child(call, &child, self.budget));
        self
    }

    /// Answers every agent in call order, those that the answers lead to included.
    fn answer_all(&mut self, mut answer: impl FnMut(&AgentCall) -> Outcome) -> &mut Self {
        let mut next = 0;
        while let Some(request) = self.requests.get(next) {
            if let Request::Agent { call, agent, .. } = request {
                let (call, outcome) = (*call, answer(agent));
                self.settle(call, outcome);
            }
            next += 1;
        }
        self
    }

    fn echo(&mut self) -> &mut Self {
        self.answer_all(|agent| Outcome::text(format!("re:{}", agent.prompt)))
    }

    fn pick<'r, T>(&'r self, pick: impl FnMut(&'r Request) -> Option<T>) -> Vec<T> {
        self.requests.iter().filter_map(pick).collect()
    }

    fn agents(&self) -> Vec<&AgentCall> {
        self.pick(|request| if let Request::Agent { agent, .. } = request { Some(&**agent) } else { None })
    }

    fn prompts(&self) -> Vec<&str> {
        self.agents().iter().map(|agent| agent.prompt.as_str()).collect()
    }

    fn logs(&self) -> Vec<&str> {
        self.pick(|request| if let Request::Log(line) = request { Some(line.as_str()) } else { None })
    }

    fn failed_items(&self) -> Vec<&ItemFailed> {
        self.pick(|request| if let Request::ItemFailed(item) = request { Some(item) } else { None })
    }

    fn endings(&self) -> Vec<&Result<String, Failure>> {
        self.pick(|request| if let Request::Ended(ending) = request { Some(ending) } else { None })
    }

    #[track_caller]
    fn json(&self) -> &str {
        match self.endings()[..] {
            [Ok(json)] => json,
            ref other => panic!("the script did not return once: {other:?}"),
        }
    }

    #[track_caller]
    fn result(&self) -> Value {
        serde_json::from_str(self.json()).unwrap()
    }

    #[track_caller]
    fn error(&self) -> Failure {
        match self.endings()[..] {
            [Err(failure)] => failure.clone(),
            ref other => panic!("the script did not fail once: {other:?}"),
        }
    }
}

#[track_caller]
fn result(body: &str) -> Value {
    Run::new(body).echo().result()
}

#[track_caller]
fn error(body: &str) -> Failure {
    Run::new(body).echo().error()
}
