//! One call's conversation with an agent: its prompt, then any messages and repairs, until there is an answer.

use std::{mem::take, time::Duration};

use convoke_proto::{AgentSpec, MessageSource, Outcome, Reply, ToolCall, Usage};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    agent::{Event, Seat},
    config::Runner,
    transcript::Transcript,
};
use crate::{
    control::{Control, Doing, Halt, failure},
    native::{Record, prompt, user},
    schema::{OUTPUT_TOOL, REPAIRS, Schema},
    tools::{ToolOutput, Toolbox},
};

const OVER: &str = "Your work is over. Call no more tools, and reply with one word.";
const MESSAGE_HEADING: &str = "A message for you follows. Heed it, then give your whole answer again.";

pub(super) struct Session<'a> {
    pub runner: &'a Runner,
    pub spec: &'a AgentSpec,
    pub schema: Option<&'a Schema>,
    pub seat: &'a Seat<'a>,
    pub events: UnboundedReceiver<Event>,
    pub toolbox: &'a Toolbox,
    pub control: &'a mut Control,
    pub record: &'a mut Record,
    /// The messages that it has been sent, in case the call has to begin again.
    pub heard: &'a mut Vec<String>,
    pub transcript: Transcript,
    /// What has been recorded of this session's usage.
    pub spent: Usage,
    pub has_our_tools: bool,
    pub turn_failed: bool,
    pub accepted: Option<Value>,
    /// Each try at a structured answer that was not one.
    pub misses: Vec<Reply>,
}

impl Session<'_> {
    /// Says whether the agent has fetched the list of our tools. One that we do not know may never do so.
    pub(super) async fn await_tools(&mut self, are_needed: bool) -> Result<bool, Halt> {
        let wait = match (self.runner.preset, are_needed) {
            (Some(_), true) => 30_000,
            (Some(_), false) | (None, true) => 3_000,
            (None, false) => 0,
        };
        // Some connect to their MCP servers in the background, and would otherwise begin without them.
        let deadline = tokio::time::Instant::now() + Duration::from_millis(wait);
        while !self.has_our_tools {
            match self.control.during(Doing::Delay, tokio::time::timeout_at(deadline, self.events.recv())).await? {
                Ok(Some(event)) => self.note(event),
                _ => break,
            }
        }
        // A greeting or a warning is no part of the answer.
        self.transcript.end_turn();
        Ok(self.has_our_tools)
    }

    /// A session cannot be carried on by another job, so once it has begun, a pause lets it run to its answer.
    pub(super) async fn run(&mut self, mut said: Vec<(MessageSource, String)>) -> Result<Outcome, Halt> {
        self.control.proceed()?;
        loop {
            self.heard.extend_from_slice(&self.control.messages);
            said.extend(take(&mut self.control.messages).into_iter().map(|text| (MessageSource::Person, text)));
            self.record.save(said.iter().map(|(source, text)| user(*source, text))).await?;
            self.record.report().await?;
            let missed = self.misses.len();
            let reply = self.turn(said.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n\n")).await?;
            self.control.receive()?;

            let next = match self.schema {
                _ if let Some(value) = &self.accepted => return Ok(Outcome::json(value.to_string())),
                None if reply.truncated => {
                    return Err(failure(format!("{} was cut off at its output limit. Ask for less", self.runner.name)));
                }
                None if self.control.messages.is_empty() => return Ok(Outcome::text(reply.text)),
                None => MESSAGE_HEADING.to_owned(),
                Some(schema) => {
                    let written = || schema.recover(&reply.text).filter(|_| !reply.truncated);
                    if let Some(value) = (!self.has_our_tools).then(written).flatten() {
                        return Ok(Outcome::json(value.to_string()));
                    }
                    // An agent has to end its turn somehow, so doing that after a rejected answer is no further miss.
                    match self.misses.get_mut(missed..).and_then(<[_]>::last_mut) {
                        Some(last) => (last.text, last.truncated) = (reply.text, reply.truncated),
                        None => self.misses.push(reply),
                    }
                    if self.is_settled() {
                        return Ok(schema.last_resort(self.misses.iter())?);
                    }
                    output_instruction(self.spec, self.has_our_tools, true)
                }
            };
            said = vec![(MessageSource::Runner, next)];
        }
    }

    /// Whether nothing that the agent does can change the call's outcome any more.
    pub(super) fn is_settled(&self) -> bool {
        self.accepted.is_some() || self.misses.len() > REPAIRS as usize
    }

    /// Some agents check a tool's arguments for themselves, and we learn of a wrong answer only from their report.
    pub(super) fn count_unseen_misses(&mut self) {
        let seen = self.misses.iter().filter(|miss| !miss.tool_calls.is_empty()).count();
        if let Some(answer) =
            self.transcript.failed_answers.get(seen).filter(|_| self.schema.is_some() && !self.is_settled())
        {
            self.miss(&answer.clone());
        }
    }

    fn miss(&mut self, answer: &Value) {
        let call = ToolCall { name: OUTPUT_TOOL.into(), arguments_json: answer.to_string(), id: String::new() };
        self.misses.push(Reply { tool_calls: vec![call], ..Reply::default() });
    }

    /// The result of a call to the output tool.
    pub(super) fn judge(&mut self, answer: Value) -> ToolOutput {
        let verdict = match self.schema.filter(|_| !self.is_settled()).map(|schema| schema.check(&answer)) {
            None => Err(OVER.to_owned()),
            Some(Ok(())) => {
                self.accepted = Some(answer);
                Ok(format!("{} {OVER}", prompt::ACCEPTED))
            }
            Some(Err(faults)) => {
                self.miss(&answer);
                Err(if self.is_settled() { OVER.to_owned() } else { prompt::rejected_output(&faults) })
            }
        };
        ToolOutput { is_error: verdict.is_err(), text: verdict.unwrap_or_else(|error| error), image: None }
    }
}

/// The schema is always spelt out, since agents rewrite a tool's parameters for their providers.
pub(super) fn output_instruction(spec: &AgentSpec, has_our_tools: bool, is_repair: bool) -> String {
    let schema = &spec.schema_json;
    match (has_our_tools, is_repair) {
        (true, false) => prompt::output_instruction(Some(schema)),
        (true, true) => prompt::REPAIR.to_owned(),
        (false, false) => {
            format!("Finish with a reply that is one JSON object, which fits this JSON Schema:\n{schema}")
        }
        (false, true) => format!("That did not fit. Reply with nothing but a JSON object that fits:\n{schema}"),
    }
}
