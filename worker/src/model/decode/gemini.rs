//! Gemini's `streamGenerateContent`.

use serde_json::Value;

use super::{Draft, FaultKind, Part, Stop, count, items, text};

pub(super) fn read(draft: &mut Draft, frame: &Value) {
    let candidate = &frame["candidates"][0];
    for part in items(&candidate["content"]["parts"]) {
        let (call, mark) = (&part["functionCall"], part["thoughtSignature"].as_str().map(str::to_owned));
        if call.is_object() {
            let name = text(&call["name"]);
            // genai takes an id of this form for a stand-in, and does not send it back.
            let id = call["id"].as_str().map_or_else(|| format!("call#{name}#{}", draft.calls.len()), str::to_owned);
            draft.add_call(None, &id, name, &call["args"], mark);
        } else if part["thought"] == true {
            draft.reasoning.push_str(text(&part["text"]));
        } else if mark.is_some() {
            // A signed part must go back as it came, not joined to its neighbours.
            draft.parts.push(Part::Text { text: text(&part["text"]).to_owned(), mark });
        } else {
            draft.add_text(text(&part["text"]));
        }
    }

    match frame["promptFeedback"]["blockReason"].as_str().unwrap_or(text(&candidate["finishReason"])) {
        "" | "FINISH_REASON_UNSPECIFIED" => {}
        "STOP" => draft.stop = Some(Stop::Finished),
        "MAX_TOKENS" | "CONTINUATION" => draft.stop = Some(Stop::Truncated),
        reason @ ("MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL") => {
            draft.fail(FaultKind::Transient, format!("the reply ended with {reason}"));
        }
        reason => draft.stop = Some(Stop::Refused(reason.into())),
    }

    let usage = &frame["usageMetadata"];
    if usage["promptTokenCount"].is_number() {
        let sum = |a: &str, b: &str| count(&usage[a]).saturating_add(count(&usage[b]));
        let (prompt, output) =
            (sum("promptTokenCount", "toolUsePromptTokenCount"), sum("candidatesTokenCount", "thoughtsTokenCount"));
        draft.set_usage(prompt, output, count(&usage["cachedContentTokenCount"]), 0);
    }
}
