//! What a saved reply keeps for its provider, in `Reply.provider_json`.

use convoke_proto::Reply;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Replay {
    /// Left out when the reply's text and calls say it all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Why the provider or the model declined to answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// A piece of a reply, in the order that it came. A `mark` is Gemini's thought signature or OpenAI's phase.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    Text {
        text: String,
        mark: Option<String>,
    },
    /// The next of the reply's tool calls.
    Call {
        mark: Option<String>,
    },
    /// Reasoning in the provider's own form, to be sent back as it is.
    Block(Value),
    /// Its reasoning came as `reasoning_content`. Servers that use that name want it back, and others refuse it.
    ReasoningContent,
}

impl Replay {
    fn of(reply: &Reply) -> Self {
        serde_json::from_str(&reply.provider_json).unwrap_or_default()
    }

    pub(super) fn into_json(mut self) -> String {
        if self.parts.iter().all(|part| matches!(part, Part::Text { mark: None, .. } | Part::Call { mark: None })) {
            self.parts.clear();
        }
        if self.parts.is_empty() && self.refusal.is_none() {
            return String::new();
        }
        serde_json::to_string(&self).expect("a replay has only string keys")
    }
}

pub(crate) fn refusal(reply: &Reply) -> Option<String> {
    Replay::of(reply).refusal
}

/// The parts to send back. Providers refuse blank text, and a turn that has neither text nor a call.
pub(super) fn parts(reply: &Reply) -> Vec<Part> {
    let mut parts = Replay::of(reply).parts;
    if parts.is_empty() {
        parts.push(Part::Text { text: reply.text.clone(), mark: None });
        parts.extend(reply.tool_calls.iter().map(|_| Part::Call { mark: None }));
    }
    parts.retain(|part| !matches!(part, Part::Text { text, mark: None } if text.trim().is_empty()));
    if reply.tool_calls.is_empty() && reply.text.trim().is_empty() {
        parts.push(Part::Text { text: "(no reply)".into(), mark: None });
    }
    parts
}
