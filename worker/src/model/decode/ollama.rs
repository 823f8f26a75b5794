//! Ollama's `/api/chat`.

use serde_json::Value;

use super::{Draft, Stop, count, items, text};

pub(super) fn read(draft: &mut Draft, frame: &Value) {
    let message = &frame["message"];
    draft.reasoning.push_str(text(&message["thinking"]));
    draft.add_text(text(&message["content"]));
    for call in items(&message["tool_calls"]) {
        draft.add_call(None, text(&call["id"]), text(&call["function"]["name"]), &call["function"]["arguments"], None);
    }
    if frame["done"] == true {
        draft.stop = Some(if frame["done_reason"] == "length" { Stop::Truncated } else { Stop::Finished });
        let cached = count(&frame["prompt_eval_cached_count"]);
        draft.set_usage(count(&frame["prompt_eval_count"]), count(&frame["eval_count"]), cached, 0);
    }
}
