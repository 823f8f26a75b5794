//! A reply as the frames of each wire format.

use serde_json::{Value, json};

use crate::{Api, Reply, Request, Tokens, reply::Ending};

/// A reply in the pieces that every format needs.
struct Pieces<'a> {
    request: &'a Request,
    reply: &'a Reply,
    text: Vec<String>,
    reasoning: Vec<String>,
    signature: Option<String>,
}

/// The frames that carry a reply's content, and those that end it properly.
type Frames = (Vec<Value>, Vec<Value>);

pub(crate) fn frames(request: &Request, reply: &Reply) -> Vec<String> {
    let split = |text: &str| {
        let characters: Vec<_> = text.chars().collect();
        let size = if reply.drip.is_some() { 1 } else { characters.len().div_ceil(2).max(1) };
        characters.chunks(size).map(String::from_iter).collect()
    };
    let pieces = Pieces {
        request,
        reply,
        text: split(&reply.text.clone().unwrap_or_else(|| format!("re:{}", request.tag))),
        reasoning: split(reply.reasoning.as_deref().unwrap_or_default()),
        signature: reply.reasoning.as_ref().map(|reasoning| format!("sig:{reasoning}")),
    };
    let api = request.api;
    let (mut frames, end) = match api {
        Api::OpenAiChat => pieces.chat(),
        Api::OpenAiResponses => pieces.responses(),
        Api::Anthropic => pieces.anthropic(),
        Api::Gemini => pieces.gemini(),
        Api::Ollama => pieces.ollama(),
    };
    match (&reply.ending, api) {
        (Ending::Cut | Ending::Stalled, _) => {}
        (Ending::Error(error), Api::OpenAiResponses) => frames.push(json!({
            "type": "response.failed",
            "response": { "id": "r", "model": request.model, "status": "failed", "error": error },
        })),
        (Ending::Error(error), Api::Anthropic) => frames.push(json!({ "type": "error", "error": error })),
        (Ending::Error(error), Api::Ollama) => frames.push(json!({ "error": error["message"] })),
        (Ending::Error(error), _) => frames.push(json!({ "error": error })),
        _ => frames.extend(end),
    }
    let encode = |frame: Value| match (api, frame["type"].as_str(), frame.as_str()) {
        (Api::Ollama, ..) => format!("{frame}\n"),
        (_, Some(event), _) => format!("event: {event}\ndata: {frame}\n\n"),
        (_, _, Some(word)) => format!("data: {word}\n\n"),
        _ => format!("data: {frame}\r\n\r\n"),
    };
    frames.into_iter().map(encode).collect()
}

impl Pieces<'_> {
    /// Each call's index, id, tool and arguments.
    fn calls(&self) -> impl Iterator<Item = (usize, String, &str, &str)> {
        let calls = self.reply.calls.iter().enumerate();
        calls.map(|(index, (tool, arguments))| {
            (index, format!("call_{}_{index}", self.request.turn), &**tool, &**arguments)
        })
    }

    /// The format's word for how the reply ends.
    fn stop<'a>(&self, [finished, called, truncated, filtered]: [&'a str; 4]) -> &'a str {
        match self.reply.ending {
            Ending::Truncated => truncated,
            Ending::Filtered => filtered,
            _ if self.reply.calls.is_empty() => finished,
            _ => called,
        }
    }

    fn chat(&self) -> Frames {
        let chunk = |delta: Value, finish: Option<&str>| json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] });
        let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
        deltas.extend(self.reasoning.iter().map(|piece| json!({ "reasoning_content": piece })));
        deltas.extend(self.text.iter().map(|piece| json!({ "content": piece })));
        for (index, id, name, arguments) in self.calls() {
            let opening =
                json!({ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": "" } });
            let rest = json!({ "index": index, "function": { "arguments": arguments } });
            deltas.extend([opening, rest].map(|call| json!({ "tool_calls": [call] })));
        }
        let mut end = vec![chunk(json!({}), Some(self.stop(["stop", "tool_calls", "length", "content_filter"])))];
        end.extend(self.reply.tokens.map(|Tokens { input, output, cache_read }| {
            json!({ "choices": [], "usage": {
                "prompt_tokens": input + cache_read,
                "completion_tokens": output,
                "total_tokens": input + cache_read + output,
                "prompt_tokens_details": { "cached_tokens": cache_read },
            }})
        }));
        end.push("[DONE]".into());
        (deltas.into_iter().map(|delta| chunk(delta, None)).collect(), end)
    }

    fn responses(&self) -> Frames {
        let delta = |kind: &str, piece: &String| json!({ "type": format!("response.{kind}.delta"), "delta": piece });
        let mut frames = vec![json!({ "type": "response.created", "response": { "id": "r" } })];
        frames.extend(self.reasoning.iter().map(|piece| delta("reasoning_summary_text", piece)));
        frames.extend(self.text.iter().map(|piece| delta("output_text", piece)));

        let mut output = Vec::new();
        output.extend(self.signature.iter().map(|signature| {
            let summary = json!([{ "type": "summary_text", "text": self.reasoning.concat() }]);
            json!({ "type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature })
        }));
        if !self.text.is_empty() {
            let content = json!([{ "type": "output_text", "text": self.text.concat() }]);
            output.push(json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": content }));
        }
        output.extend(self.calls().map(|(_, id, name, arguments)| {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
        }));
        frames.extend(
            output.iter().enumerate().map(
                |(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
            ),
        );

        let usage = self.reply.tokens.map(|Tokens { input, output, cache_read }| {
            json!({
                "input_tokens": input + cache_read,
                "output_tokens": output,
                "total_tokens": input + cache_read + output,
                "input_tokens_details": { "cached_tokens": cache_read },
            })
        });
        let reason = self.stop(["", "", "max_output_tokens", "content_filter"]);
        let status = if reason.is_empty() { "completed" } else { "incomplete" };
        let response = json!({
            "id": "r", "model": self.request.model, "status": status, "output": output, "usage": usage,
            "incomplete_details": (!reason.is_empty()).then(|| json!({ "reason": reason })),
        });
        (frames, vec![json!({ "type": format!("response.{status}"), "response": response })])
    }

    fn anthropic(&self) -> Frames {
        let deltas = |key: &str, pieces: &[String]| -> Vec<_> {
            pieces.iter().map(|piece| json!({ "type": format!("{key}_delta"), key: piece })).collect()
        };
        let mut blocks = Vec::new();
        if let Some(signature) = &self.signature {
            let deltas = [deltas("thinking", &self.reasoning), deltas("signature", std::slice::from_ref(signature))];
            blocks.push((json!({ "type": "thinking", "thinking": "" }), deltas.concat()));
        }
        if !self.text.is_empty() {
            blocks.push((json!({ "type": "text", "text": "" }), deltas("text", &self.text)));
        }
        blocks.extend(self.calls().map(|(_, id, name, arguments)| {
            let delta = json!({ "type": "input_json_delta", "partial_json": arguments });
            (json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), vec![delta])
        }));

        let tokens = self.reply.tokens;
        let usage = tokens.map(
            |it| json!({ "input_tokens": it.input, "cache_read_input_tokens": it.cache_read, "output_tokens": 1 }),
        );
        let mut frames = vec![json!({ "type": "message_start", "message": { "role": "assistant", "usage": usage } })];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            frames.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
            frames.extend(
                deltas.iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
            );
            frames.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let stop = json!({
            "type": "message_delta",
            "delta": { "stop_reason": self.stop(["end_turn", "tool_use", "max_tokens", "refusal"]) },
            "usage": tokens.map(|it| json!({ "output_tokens": it.output })),
        });
        (frames, vec![stop, json!({ "type": "message_stop" })])
    }

    fn gemini(&self) -> Frames {
        let chunk = |part: Value| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
        let mut parts: Vec<_> = self.reasoning.iter().map(|piece| json!({ "text": piece, "thought": true })).collect();
        parts.extend(self.text.iter().map(|piece| json!({ "text": piece })));
        // The signature goes on the first call, or else on an empty last part.
        let signed = parts.len();
        parts.extend(
            self.calls()
                .map(|(_, _, name, arguments)| json!({ "functionCall": { "name": name, "args": value(arguments) } })),
        );
        parts.push(json!({ "text": "" }));
        if let Some(signature) = &self.signature {
            parts[signed]["thoughtSignature"] = signature.as_str().into();
        }
        let mut frames: Vec<_> = parts.into_iter().map(chunk).collect();
        let mut end = frames.split_off(frames.len() - 1);
        end[0]["candidates"][0]["finishReason"] = self.stop(["STOP", "STOP", "MAX_TOKENS", "SAFETY"]).into();
        if let Some(Tokens { input, output, cache_read }) = self.reply.tokens {
            end[0]["usageMetadata"] = json!({
                "promptTokenCount": input + cache_read,
                "cachedContentTokenCount": cache_read,
                "thoughtsTokenCount": output / 2,
                "candidatesTokenCount": output - output / 2,
            });
        }
        (frames, end)
    }

    fn ollama(&self) -> Frames {
        let chunk = |key: &str, part: Value| json!({ "message": { "role": "assistant", key: part }, "done": false });
        let mut frames: Vec<_> = self.reasoning.iter().map(|piece| chunk("thinking", json!(piece))).collect();
        frames.extend(self.text.iter().map(|piece| chunk("content", json!(piece))));
        frames.extend(self.calls().map(|(_, _, name, arguments)| {
            chunk("tool_calls", json!([{ "function": { "name": name, "arguments": value(arguments) } }]))
        }));
        let mut end = json!({ "done": true, "done_reason": self.stop(["stop", "stop", "length", "stop"]) });
        if let Some(Tokens { input, output, cache_read }) = self.reply.tokens {
            end["prompt_eval_count"] = (input + cache_read).into();
            end["prompt_eval_cached_count"] = cache_read.into();
            end["eval_count"] = output.into();
        }
        (frames, vec![end])
    }
}

fn value(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}
