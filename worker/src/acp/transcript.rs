//! From an agent's stream of updates to the steps of a transcript. No IO.

use std::{collections::HashMap, mem::take};

use agent_client_protocol::v1::schema::{
    self as acp, ContentBlock, ContentChunk, SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use convoke_proto::{Reply, ToolCall, ToolResult, Usage, transcript_entry::Kind};
use serde_json::Value;

use super::presets::Preset;
use crate::{schema::OUTPUT_TOOL, text::clip};

const OUTPUT_BYTES: usize = 50_000;

#[derive(Default)]
pub(super) struct Transcript {
    /// Ready to be saved.
    pub(super) steps: Vec<Kind>,
    /// In US dollars, for the whole session.
    pub(super) cost: Option<f64>,
    pub(super) tool_calls: usize,
    /// The arguments of each call to the output tool that the agent has reported as failed.
    pub(super) failed_answers: Vec<Value>,
    reply: Reply,
    message_id: Option<acp::MessageId>,
    /// Each unfinished call, and whether it is among the steps yet. An agent may announce one before its arguments.
    open: HashMap<acp::ToolCallId, (acp::ToolCall, bool)>,
}

impl Transcript {
    pub(super) fn take_in(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(chunk), message_id, ..
            }) => {
                if message_id != self.message_id && !self.reply.text.is_empty() {
                    self.steps.push(Kind::Reply(take(&mut self.reply)));
                }
                self.message_id = message_id;
                self.reply.text += &chunk.text;
            }
            SessionUpdate::AgentThoughtChunk(ContentChunk { content: ContentBlock::Text(chunk), meta, .. }) => {
                // Gemini's word that a reply broke off, and that it will send the whole of it again.
                if meta.is_some_and(|meta| meta.get("retry").is_some_and(|retry| retry == true)) {
                    self.reply.text.clear();
                }
                self.reply.reasoning += &chunk.text;
            }
            SessionUpdate::ToolCall(call) => self.update_call(call.into()),
            SessionUpdate::ToolCallUpdate(update) => self.update_call(update),
            SessionUpdate::UsageUpdate(usage) => {
                self.cost = usage.cost.filter(|cost| cost.currency == "USD").map(|cost| cost.amount).or(self.cost);
            }
            _ => {}
        }
    }

    /// All that is known of a call, once this update is added.
    pub(super) fn describe(&self, update: ToolCallUpdate) -> acp::ToolCall {
        let known = self.open.get(&update.tool_call_id).map(|(call, _)| call.clone());
        let mut call = known.unwrap_or_else(|| acp::ToolCall::new(update.tool_call_id, ""));
        call.update(update.fields);
        call
    }

    pub(super) fn is_running_a_tool(&self) -> bool {
        !self.open.is_empty()
    }

    /// What the agent said after its last tool call.
    pub(super) fn end_turn(&mut self) -> Reply {
        self.open.clear();
        take(&mut self.reply)
    }

    fn update_call(&mut self, update: ToolCallUpdate) {
        let id = update.tool_call_id.clone();
        let (mut call, mut is_saved) = match self.open.remove(&id) {
            Some(known) => known,
            // A late word on a call that has ended.
            None if update.fields.title.is_none() && update.fields.status.is_none() => return,
            None => {
                self.tool_calls += 1;
                (acp::ToolCall::new(id.clone(), ""), false)
            }
        };
        call.update(update.fields);
        let name = || clip(call.name.as_ref().unwrap_or(&call.title), 200).into_owned();
        let has_arguments = call.raw_input.as_ref().and_then(Value::as_object).is_some_and(|it| !it.is_empty());
        let has_ended = matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed);
        if !is_saved && (has_arguments || call.status != ToolCallStatus::Pending) {
            let arguments_json = call.raw_input.as_ref().map_or_else(|| "{}".into(), Value::to_string);
            let tool_calls = vec![ToolCall { id: id.to_string(), name: name(), arguments_json }];
            self.steps.push(Kind::Reply(Reply { tool_calls, ..take(&mut self.reply) }));
            is_saved = true;
        }
        if call.status == ToolCallStatus::Failed && call.kind == ToolKind::Other && name().contains(OUTPUT_TOOL) {
            self.failed_answers.push(call.raw_input.clone().unwrap_or_default());
        }
        if has_ended {
            let (output, is_error) =
                (clip(&output_of(&call), OUTPUT_BYTES).into(), call.status == ToolCallStatus::Failed);
            self.steps.push(Kind::ToolResult(ToolResult {
                id: id.to_string(),
                name: name(),
                output,
                is_error,
                image: None,
            }));
        } else {
            self.open.insert(id, (call, is_saved));
        }
    }
}

fn output_of(call: &acp::ToolCall) -> String {
    let parts = call.content.iter().filter_map(|part| match part {
        ToolCallContent::Content(acp::Content { content: ContentBlock::Text(text), .. }) => Some(text.text.clone()),
        ToolCallContent::Diff(diff) => Some(format!("Changed {}", diff.path.display())),
        _ => None,
    });
    let raw = || call.raw_output.as_ref().map(|raw| raw.as_str().map_or_else(|| raw.to_string(), str::to_owned));
    parts.reduce(|all, part| all + "\n" + &part).or_else(raw).unwrap_or_default()
}

/// Agents differ on whether `input` includes the cache and `output` the thinking, so the total settles it.
pub(super) fn tokens(reported: &acp::Usage, preset: Option<Preset>) -> Usage {
    let (cache_read, cache_write) =
        (reported.cached_read_tokens.unwrap_or(0), reported.cached_write_tokens.unwrap_or(0));
    // Gemini leaves the thinking out of the total too.
    let thought = reported.thought_tokens.filter(|_| preset == Some(Preset::Gemini)).unwrap_or(0);
    let output = reported.output_tokens.saturating_add(thought);
    let total = reported.total_tokens.max(reported.input_tokens.saturating_add(output));
    let uncached = total.saturating_sub(cache_read).saturating_sub(cache_write);
    let input = reported.input_tokens.min(uncached.saturating_sub(output));
    Usage { input, output: output.max(uncached - input), cache_read, cache_write, ..Usage::default() }
}
