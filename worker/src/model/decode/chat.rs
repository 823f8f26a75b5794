//! OpenAI's chat completions, and the many servers that follow it loosely.

use serde_json::Value;

use super::{Draft, FaultKind, Part, Stop, add_arguments, append, count, items, text};

pub(super) fn read(draft: &mut Draft, frame: &Value) {
    let choice = &frame["choices"][0];
    let delta = &choice["delta"];
    read_reasoning(draft, delta);
    draft.add_text(text(&delta["content"]));
    // Mistral's content is a list of chunks.
    for chunk in items(&delta["content"]) {
        draft.add_text(text(&chunk["text"]));
        draft.reasoning.extend(items(&chunk["thinking"]).iter().map(|thought| text(&thought["text"])));
    }
    draft.refusal.push_str(text(&delta["refusal"]));
    items(&delta["tool_calls"]).iter().for_each(|call| read_call(draft, call));

    match text(&choice["finish_reason"]) {
        "" => {}
        "length" | "model_length" | "max_tokens" => draft.stop = Some(Stop::Truncated),
        reason @ ("content_filter" | "refusal" | "sensitive") => draft.stop = Some(Stop::Refused(reason.into())),
        "model_context_window_exceeded" => draft.fail(FaultKind::Overflow, "the reply filled the context window"),
        reason @ ("error" | "abort" | "network_error" | "insufficient_system_resource") => {
            draft.fail(FaultKind::Transient, format!("the reply ended with {reason:?}"));
        }
        _ => draft.stop = Some(Stop::Finished),
    }

    if let Some(usage) = [&frame["usage"], &frame["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
        let (prompt, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
        // xAI counts reasoning in the total alone.
        let output = count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(prompt));
        let cached = count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
        draft.set_usage(prompt, output, cached, count(&details["cache_write_tokens"]));
        draft.billed = usage["cost"].as_f64().filter(|cost| *cost >= 0.0);
    }
}

fn read_reasoning(draft: &mut Draft, delta: &Value) {
    let named_content = delta["reasoning_content"].as_str();
    if named_content.is_some() && !matches!(draft.parts.first(), Some(Part::ReasoningContent)) {
        draft.parts.insert(0, Part::ReasoningContent);
    }
    draft.reasoning.push_str(named_content.unwrap_or(text(&delta["reasoning"])));

    // OpenRouter's blocks come in pieces, and must go back whole.
    for piece in items(&delta["reasoning_details"]) {
        match draft.parts.last_mut() {
            Some(Part::Block(block))
                if piece["data"].is_null() && ["type", "index"].iter().all(|key| block[key] == piece[key]) =>
            {
                for key in ["text", "summary", "signature"].into_iter().filter(|key| piece[key].is_string()) {
                    append(block, key, text(&piece[key]));
                }
            }
            _ => draft.parts.push(Part::Block(piece.clone())),
        }
    }
}

/// Some servers leave the index out, and some give every call the same one.
fn read_call(draft: &mut Draft, delta: &Value) {
    let (index, id, function) = (delta["index"].as_u64(), text(&delta["id"]), &delta["function"]);
    let name = text(&function["name"]);
    let known = draft.calls.iter_mut().rev().find(|(known, _)| index.is_none() || *known == index);
    let continued = known.map(|(_, call)| call).filter(|call| {
        let same_call = if id.is_empty() { index.is_some() } else { id == call.id };
        name.is_empty() || call.name.is_empty() || same_call
    });
    let Some(call) = continued else { return draft.add_call(index, id, name, &function["arguments"], None) };
    if call.name.is_empty() {
        call.name = name.to_owned();
    }
    add_arguments(call, &function["arguments"]);
}
