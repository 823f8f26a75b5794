//! Anthropic's Messages API, whose blocks arrive one after another.

use serde_json::Value;

use super::{Draft, FaultKind, Part, Stop, add_arguments, append, text};

pub(super) fn read(draft: &mut Draft, frame: &Value) {
    let (block, delta, index) = (&frame["content_block"], &frame["delta"], frame["index"].as_u64());
    match text(&frame["type"]) {
        "message_start" => read_usage(draft, &frame["message"]["usage"]),
        "content_block_start" => match text(&block["type"]) {
            "text" => draft.add_text(text(&block["text"])),
            "thinking" | "redacted_thinking" => draft.parts.push(Part::Block(block.clone())),
            "tool_use" => {
                // The input is `{}` here when deltas will bring it.
                let whole = Some(&block["input"]).filter(|input| input.as_object().is_some_and(|it| !it.is_empty()));
                draft.add_call(index, text(&block["id"]), text(&block["name"]), whole.unwrap_or(&Value::Null), None);
            }
            _ => {}
        },
        "content_block_delta" => {
            draft.add_text(text(&delta["text"]));
            draft.reasoning.push_str(text(&delta["thinking"]));
            if let Some(Part::Block(block)) = draft.parts.last_mut() {
                for key in ["thinking", "signature"].into_iter().filter(|key| delta[key].is_string()) {
                    append(block, key, text(&delta[key]));
                }
            }
            if let Some((_, call)) = draft.calls.iter_mut().rfind(|(known, _)| *known == index) {
                add_arguments(call, &delta["partial_json"]);
            }
        }
        "message_delta" => {
            read_usage(draft, &frame["usage"]);
            match text(&delta["stop_reason"]) {
                "" => {}
                "max_tokens" | "pause_turn" => draft.stop = Some(Stop::Truncated),
                "refusal" => {
                    let details = &delta["stop_details"];
                    let why = details["explanation"].as_str().or(details["category"].as_str());
                    draft.stop = Some(Stop::Refused(why.unwrap_or("refusal").into()));
                }
                // Such a reply is to be discarded, and its calls not run.
                reason @ "schema_enforcement_failed" => {
                    draft.fail(FaultKind::Transient, format!("the reply ended with {reason:?}"));
                }
                "model_context_window_exceeded" => {
                    draft.fail(FaultKind::Overflow, "the reply filled the context window");
                }
                _ => draft.stop = Some(Stop::Finished),
            }
        }
        _ => {}
    }
}

/// The counts are running totals, and a frame may leave any of them out.
fn read_usage(draft: &mut Draft, reported: &Value) {
    let usage = draft.usage.get_or_insert_default();
    for (key, total) in [
        ("input_tokens", &mut usage.input),
        ("output_tokens", &mut usage.output),
        ("cache_read_input_tokens", &mut usage.cache_read),
        ("cache_creation_input_tokens", &mut usage.cache_write),
    ] {
        *total = reported[key].as_u64().filter(|count| *count > 0).unwrap_or(*total);
    }
}
