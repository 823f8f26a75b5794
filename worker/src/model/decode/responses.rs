//! OpenAI's Responses API, which sends each item whole once it is done.

use serde_json::Value;

use super::{Draft, Fault, Part, Stop, count, items, text};

pub(super) fn read(draft: &mut Draft, frame: &Value) {
    let response = &frame["response"];
    match text(&frame["type"]) {
        "response.output_item.done" => return read_item(draft, &frame["item"]),
        "response.completed" => draft.stop = Some(Stop::Finished),
        "response.incomplete" => {
            draft.stop = Some(match text(&response["incomplete_details"]["reason"]) {
                "content_filter" => Stop::Refused("content_filter".into()),
                _ => Stop::Truncated,
            });
        }
        "response.failed" => draft.fault = Some(Fault::in_stream(&response["error"])),
        _ => return,
    }
    if draft.parts.is_empty() {
        items(&response["output"]).iter().for_each(|item| read_item(draft, item));
    }
    let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    let (cache_read, cache_write) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    draft.set_usage(count(&usage["input_tokens"]), count(&usage["output_tokens"]), cache_read, cache_write);
}

fn read_item(draft: &mut Draft, item: &Value) {
    let joined = |list: &str, key: &str| items(&item[list]).iter().map(|part| text(&part[key])).collect::<String>();
    match text(&item["type"]) {
        "message" => {
            draft.refusal += &joined("content", "refusal");
            let mark = item["phase"].as_str().map(str::to_owned);
            draft.parts.push(Part::Text { text: joined("content", "text"), mark });
        }
        "function_call" => draft.add_call(None, text(&item["call_id"]), text(&item["name"]), &item["arguments"], None),
        "reasoning" => {
            draft.reasoning += &(joined("summary", "text") + &joined("content", "text"));
            // Nothing is stored at the provider, so an id would name nothing, and only encrypted content can go back.
            if let (Value::Object(mut item), false) = (item.clone(), text(&item["encrypted_content"]).is_empty()) {
                item.retain(|key, _| matches!(key.as_str(), "type" | "summary" | "encrypted_content"));
                draft.parts.push(Part::Block(item.into()));
            }
        }
        _ => {}
    }
}
