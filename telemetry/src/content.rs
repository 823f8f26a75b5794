//! Prompts, replies and tool calls in the shape of the GenAI conventions, for those who ask for them.

use std::sync::LazyLock;

use convoke_proto::{Reply, ToolResult};
use serde_json::{Value, json};

use crate::variable_is;

/// For each text. Collectors refuse a request of more than a few MiB, and one request holds hundreds of spans.
const TEXT_BYTES: usize = 4096;

pub fn is_captured() -> bool {
    static CAPTURED: LazyLock<bool> = LazyLock::new(|| {
        variable_is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &["true", "span_only", "span_and_event"])
    });
    *CAPTURED
}

pub fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

pub fn text_part(text: &str) -> Value {
    json!({ "type": "text", "content": clipped(text) })
}

pub fn user(text: &str) -> Value {
    json!({ "role": "user", "parts": [text_part(text)] })
}

pub fn answer(text: &str) -> Value {
    json!({ "role": "assistant", "parts": [text_part(text)], "finish_reason": "stop" })
}

pub fn reply(reply: &Reply, finish_reason: &str) -> Value {
    let text = (!reply.text.is_empty()).then(|| text_part(&reply.text));
    let calls = reply.tool_calls.iter().map(|call| {
        let arguments = clipped(&call.arguments_json);
        let arguments = serde_json::from_str(arguments).unwrap_or_else(|_| Value::from(arguments));
        json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments })
    });
    let parts: Vec<_> = text.into_iter().chain(calls).collect();
    json!({ "role": "assistant", "parts": parts, "finish_reason": finish_reason })
}

pub fn tool_result(result: &ToolResult) -> Value {
    let part = json!({ "type": "tool_call_response", "id": result.id, "response": clipped(&result.output) });
    json!({ "role": "tool", "parts": [part] })
}
