//! The tool loop. What to do next is always read from the transcript, so a session can carry on from any entry.

use std::{mem::take, sync::Arc};

use convoke_proto::{AgentSpec, MessageSource, Model, Outcome, transcript_entry::Kind};
use genai::chat::Tool;

use super::{
    exchange::{Answer, Ask},
    gateway::{Fuse, Gateway},
    history::{Turn, user},
    prompt,
    record::Record,
};
use crate::{
    control::{Control, Halt, failure},
    model::{self, Message},
    providers::{ModelFacts, Provider},
    schema::{OUTPUT_TOOL, REPAIRS, Schema, arguments},
    site::Site,
    text::clip,
    tools::Toolbox,
};

const MAX_TURNS: u32 = 500;

pub(super) struct Session<'a> {
    pub spec: &'a AgentSpec,
    pub model: &'a Model,
    pub provider: &'a Provider,
    pub facts: ModelFacts,
    pub gateway: &'a Gateway,
    pub fuse: Arc<Fuse>,
    pub schema: Option<&'a Schema>,
    pub toolbox: &'a mut Toolbox,
    pub tools: &'a [Tool],
    /// The size of the system prompt and the tools.
    pub fixed_bytes: u64,
    /// Where the agent works, which it is told again if that has changed since its last job.
    pub location: String,
    pub control: &'a mut Control,
    pub site: &'a mut Site,
    pub record: &'a mut Record,
}

impl Session<'_> {
    pub(super) async fn run(&mut self) -> Result<Outcome, Halt> {
        loop {
            if let Some(turn) = self.record.history.turn() {
                if let Some(reason) = model::refusal(turn.reply) {
                    return Err(failure(format!("{} declined to answer: {}", self.model, clip(&reason, 500))));
                }
                if !turn.pending().is_empty() {
                    self.run_next_calls().await?;
                    continue;
                }
                self.control.receive()?;
                let outcome = match self.schema {
                    Some(schema) => self.structured_answer(schema, &turn)?,
                    None => self.text_answer(&turn)?,
                };
                if let Some(outcome) = outcome {
                    return Ok(outcome);
                }
                self.check_progress()?;
                if self.schema.is_some() && turn.reply.tool_calls.is_empty() {
                    self.record.save([user(MessageSource::Runner, prompt::REPAIR)]).await?;
                }
            }
            self.next_turn().await?;
        }
    }

    async fn next_turn(&mut self) -> Result<(), Halt> {
        let is_location = |message| matches!(message, Message::User(text) if text == self.location);
        if !self.record.history.messages().any(is_location) {
            self.record.save([user(MessageSource::Runner, self.location.clone())]).await?;
        }
        self.read_messages().await?;
        if self.is_nearly_full() {
            self.compact().await?;
        }
        match self.exchange(Ask::NextTurn).await? {
            Answer::Reply(reply, usage) => Ok(self.record.save_request(Some(Kind::Reply(reply)), usage).await?),
            Answer::Overflow(detail) => self.recover_from_overflow(&detail).await,
        }
    }

    pub(super) async fn read_messages(&mut self) -> Result<(), Halt> {
        let messages = take(&mut self.control.messages);
        Ok(self.record.save(messages.into_iter().map(|text| user(MessageSource::Person, text))).await?)
    }

    fn text_answer(&self, turn: &Turn) -> Result<Option<Outcome>, Halt> {
        if !turn.reply.tool_calls.is_empty() || !self.control.messages.is_empty() {
            return Ok(None);
        }
        if turn.reply.truncated {
            let model = self.model;
            return Err(failure(format!(
                "the reply was cut off at the output limit of {model}. Ask for less, or set a higher max_output in \
                 [models.\"{model}\"]"
            )));
        }
        Ok(Some(Outcome::text(turn.reply.text.clone())))
    }

    fn structured_answer(&self, schema: &Schema, turn: &Turn) -> Result<Option<Outcome>, Halt> {
        let mut answers = turn.finished().filter(|(call, _)| call.name == OUTPUT_TOOL);
        let accepted = answers.find(|(_, result)| !result.is_error).and_then(|(call, _)| arguments(call).ok());
        if accepted.is_some() || self.record.history.misses <= REPAIRS {
            return Ok(accepted.map(|value| Outcome::json(value.to_string())));
        }
        Ok(Some(schema.last_resort(self.record.history.replies())?))
    }

    fn check_progress(&self) -> Result<(), Halt> {
        let history = &self.record.history;
        if history.replies >= MAX_TURNS {
            return Err(failure(format!("the agent took {MAX_TURNS} turns without finishing. Give it a smaller task")));
        }
        history.endless_failure().map(failure).map_or(Ok(()), Err)
    }
}
