//! A reply, put together from the raw frames of its stream.
//!
//! genai's own summary of a stream will not do. It presents a cut Gemini, Ollama or Responses stream as finished, and
//! it loses refusals, Ollama's errors, tool calls without an index, some usage, and the order of reasoning blocks.

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, mem::take};

use convoke_proto::{Reply, ToolCall, Usage};
use serde_json::Value;

use super::{
    Fault, FaultKind, Identity, Spent,
    replay::{Part, Replay},
};
use crate::providers::Api;

/// Far above any model's output, so only a stream that never ends meets it.
pub(super) const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_PARTS: usize = 4096;

/// How the provider says that the reply ended.
enum Stop {
    Finished,
    Truncated,
    Refused(String),
}

pub(super) struct Draft {
    api: Api,
    pub(super) identity: Identity,
    parts: Vec<Part>,
    reasoning: String,
    /// Each call, with the index that its deltas name.
    calls: Vec<(Option<u64>, ToolCall)>,
    refusal: String,
    usage: Option<Usage>,
    billed: Option<f64>,
    stop: Option<Stop>,
    fault: Option<Fault>,
    bytes: usize,
    /// The blocks of the body that were no event: comments, or something other than a stream.
    non_events: usize,
}

impl Draft {
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            identity: Identity::default(),
            parts: Vec::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            refusal: String::new(),
            usage: None,
            billed: None,
            stop: None,
            fault: None,
            bytes: 0,
            non_events: 0,
        }
    }

    pub(super) fn read(&mut self, data: &str) {
        if self.fault.is_some() || matches!(data.trim(), "" | "[DONE]") {
            return;
        }
        self.bytes += data.len();
        if self.bytes > MAX_STREAM_BYTES || self.parts.len() > MAX_PARTS {
            return self.fail(FaultKind::Rejected, format!("the reply passed 256 MiB or {MAX_PARTS} parts"));
        }
        let frame: Value = match serde_json::from_str(data) {
            Ok(frame) => frame,
            // To skip it would lose part of the reply unnoticed.
            Err(_) if self.stop.is_none() => return self.fail(FaultKind::Transient, "the stream was cut or garbled"),
            Err(_) => return,
        };
        self.identity.read(&frame);
        match self.api {
            Api::OpenAiChat => chat::read(self, &frame),
            Api::OpenAiResponses => responses::read(self, &frame),
            Api::Anthropic => anthropic::read(self, &frame),
            Api::Gemini => gemini::read(self, &frame),
            Api::Ollama => ollama::read(self, &frame),
        }
        if !frame["error"].is_null() || frame["type"] == "error" {
            self.fault = Some(Fault::in_stream(&frame));
        }
    }

    pub(super) fn read_event(&mut self, name: Option<&str>, data: &str) {
        self.non_events += usize::from(name.is_none() && data.is_empty());
        self.read(data);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    pub(super) fn spent(&self) -> Option<Spent> {
        self.usage.filter(|usage| usage.total() > 0).map(|usage| Spent { usage, billed: self.billed })
    }

    /// A reply whose end has arrived stands, even if the connection then broke: asking again would pay for it twice.
    pub(super) fn finish(&mut self, broken: Option<Fault>, output_cap: Option<u32>) -> Result<Reply, Fault> {
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let at_cap = output_cap.zip(self.usage).is_some_and(|(cap, usage)| usage.output == u64::from(cap));
        match (self.stop.take(), self.api) {
            // llama.cpp's Responses API calls a reply complete even when it stopped at the limit.
            (Some(Stop::Finished), Api::OpenAiResponses) if at_cap => Ok(self.reply(Stop::Truncated)),
            // Ollama has one word for reaching the output limit and for reaching the end of the context.
            (Some(Stop::Truncated), Api::Ollama) if !at_cap => {
                Err(Fault::new(FaultKind::Overflow, "the reply filled the context window"))
            }
            (Some(stop), _) => Ok(self.reply(stop)),
            (None, _) => Err(broken.unwrap_or_else(|| self.unfinished())),
        }
    }

    /// Why a body that arrived whole holds no whole reply.
    fn unfinished(&self) -> Fault {
        const NO_STREAM: &str = "the answer was not an event stream. Check base_url and api, and that the server and \
            any proxy before it honour \"stream\": true";
        match (self.bytes, self.non_events) {
            // One JSON body, which would be paid for again on each try.
            (0, 1) => Fault::new(FaultKind::Rejected, NO_STREAM),
            // A web page, or else comments that kept a stream alive until it was cut.
            (0, 2..) => Fault::new(FaultKind::Transient, NO_STREAM),
            _ => Fault::new(FaultKind::Transient, "the stream ended before the reply was complete"),
        }
    }

    fn reply(&mut self, stop: Stop) -> Reply {
        let truncated = matches!(stop, Stop::Truncated);
        let refusal = match (take(&mut self.refusal), stop) {
            (words, _) if !words.is_empty() => Some(words),
            (_, Stop::Refused(reason)) => Some(reason),
            _ => None,
        };
        // OpenAI's commentary is a remark on the work in hand, and no part of an answer that follows it.
        let answered =
            self.parts.iter().any(|it| matches!(it, Part::Text { mark: Some(m), .. } if m == "final_answer"));
        let text = (self.parts.iter())
            .filter_map(|part| match part {
                Part::Text { text, mark } if !answered || mark.as_deref() != Some("commentary") => Some(text.as_str()),
                _ => None,
            })
            .collect();
        let mut ids = HashSet::new();
        let mut tool_calls: Vec<_> = self.calls.drain(..).map(|(_, call)| call).collect();
        for call in &mut tool_calls {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{:016x}", fastrand::u64(..));
            }
            if call.name.is_empty() {
                call.name = "unnamed".into();
            }
            if call.arguments_json.trim().is_empty() {
                call.arguments_json = "{}".into();
            }
        }
        let provider_json = Replay { parts: take(&mut self.parts), refusal }.into_json();
        Reply { text, reasoning: take(&mut self.reasoning), tool_calls, provider_json, truncated }
    }

    fn fail(&mut self, kind: FaultKind, detail: impl Into<String>) {
        self.fault = Some(Fault::new(kind, detail));
    }

    fn add_text(&mut self, more: &str) {
        match self.parts.last_mut() {
            _ if more.is_empty() => {}
            Some(Part::Text { text, mark: None }) => text.push_str(more),
            _ => self.parts.push(Part::Text { text: more.to_owned(), mark: None }),
        }
    }

    fn add_call(&mut self, index: Option<u64>, id: &str, name: &str, arguments: &Value, mark: Option<String>) {
        let mut call = ToolCall { id: id.to_owned(), name: name.to_owned(), arguments_json: String::new() };
        add_arguments(&mut call, arguments);
        self.calls.push((index, call));
        self.parts.push(Part::Call { mark });
    }

    /// For the APIs whose count of the prompt includes its cached part.
    fn set_usage(&mut self, prompt: u64, output: u64, cache_read: u64, cache_write: u64) {
        let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
        self.usage = Some(Usage { input, output, cache_read, cache_write, ..Usage::default() });
    }
}

/// Arguments come as JSON text, perhaps in pieces, or as a value.
fn add_arguments(call: &mut ToolCall, arguments: &Value) {
    match arguments {
        Value::Null => {}
        Value::String(piece) => call.arguments_json.push_str(piece),
        whole => call.arguments_json = whole.to_string(),
    }
}

fn append(block: &mut Value, key: &str, more: &str) {
    match block.as_object_mut().map(|block| block.entry(key).or_insert(Value::Null)) {
        Some(Value::String(known)) => known.push_str(more),
        Some(other) => *other = more.into(),
        None => {}
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_f64().map_or(0, |count| count as u64)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
