//! A request to Ollama, which genai cannot make safely.
//!
//! Unless told not to, Ollama drops whatever outgrows its small default context and answers as if it had read it all.
//! genai's adapter has no way to tell it, and also leaves out a reply's thinking and the tool that a result came from.

use std::time::Duration;

use convoke_proto::Effort;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    Fault, Reading, Request,
    decode::MAX_STREAM_BYTES,
    encode::{self, Turn},
    silence, transport_fault,
};
use crate::providers::Api;

pub(super) fn body(request: &Request) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": request.system })];
    messages.extend(encode::turns(Api::Ollama, request).into_iter().map(|turn| match turn {
        Turn::User(text, images) if images.is_empty() => json!({ "role": "user", "content": text }),
        Turn::User(text, images) => {
            json!({ "role": "user", "content": text, "images": Value::from_iter(images.into_iter().map(encode::base64)) })
        }
        Turn::Reply(reply) => {
            let calls = (reply.tool_calls.iter()).map(
                |call| json!({ "id": call.id, "function": { "name": call.name, "arguments": encode::arguments(call) } }),
            );
            let calls = Value::from_iter(calls);
            json!({ "role": "assistant", "content": reply.text, "thinking": reply.reasoning, "tool_calls": calls })
        }
        Turn::Result(result) => {
            json!({ "role": "tool", "content": result.output, "tool_name": result.name, "tool_call_id": result.id })
        }
    }));
    let tools = request.tools.iter().map(|tool| {
        let function =
            json!({ "name": tool.name.as_str(), "description": tool.description, "parameters": tool.schema });
        json!({ "type": "function", "function": function })
    });
    let mut body = json!({
        "model": request.model_id,
        "tools": Value::from_iter(tools),
        "messages": messages,
        "stream": true,
        "truncate": false,
        "shift": false,
    });

    let facts = request.facts;
    if let Some(window) = facts.chosen_window {
        body["options"]["num_ctx"] = window.into();
    }
    if let Some(cap) = facts.output_cap() {
        body["options"]["num_predict"] = cap.into();
    }
    match facts.effort(request.effort) {
        None => {}
        Some(Effort::Off) => body["think"] = false.into(),
        Some(effort) => body["think"] = effort.clamp(Effort::Low, Effort::High).name().into(),
    }
    body
}

/// Sends the request, and reads the answer's lines until they end or one of them is a fault.
pub(super) async fn stream(request: RequestBuilder, reading: Reading, stall: Duration) -> Result<(), Fault> {
    let mut response = within(stall, request.send()).await?;
    if !response.status().is_success() {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = within(stall, response.text()).await.unwrap_or_default();
        return Err(Fault::of_response(status, &headers, &body));
    }
    let mut line = Vec::new();
    while !reading.draft().has_failed()
        && let Some(chunk) = within(stall, response.chunk()).await?
    {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || line.len() > MAX_STREAM_BYTES {
                reading.draft().read(&String::from_utf8_lossy(&line));
                line.clear();
            }
        }
    }
    reading.draft().read(&String::from_utf8_lossy(&line));
    Ok(())
}

async fn within<T>(stall: Duration, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Fault> {
    let done = tokio::time::timeout(stall, step).await.map_err(|_| silence(stall))?;
    done.map_err(|error| transport_fault(error.into(), stall))
}
