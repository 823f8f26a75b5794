//! The liberties that servers take with their formats. The formats as documented are tested at the wire.

use serde_json::json;

use super::*;
use crate::model::refusal;

fn read(api: Api, frames: &[Value]) -> Draft {
    let mut draft = Draft::new(api);
    frames.iter().for_each(|frame| draft.read(&frame.as_str().map_or_else(|| frame.to_string(), str::to_owned)));
    draft
}

fn decode(api: Api, frames: &[Value]) -> Result<Reply, Fault> {
    read(api, frames).finish(None, None)
}

fn chat(deltas: &[Value]) -> Reply {
    let frames = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta }], "error": null }));
    let frames: Vec<_> = frames.chain([json!({ "choices": [{ "finish_reason": "stop" }] })]).collect();
    decode(Api::OpenAiChat, &frames).unwrap()
}

#[test]
fn tool_calls_are_kept_apart_however_they_are_numbered() {
    for (first, second) in [(json!(1), json!(4_000_000_000_u64)), (json!(0), json!(0)), (json!(null), json!(null))] {
        let calls = [
            json!({ "index": first, "id": "a", "function": { "name": "read", "arguments": "{\"p\":" } }),
            json!({ "index": first, "id": "", "function": { "arguments": "1}" } }),
            json!({ "index": second, "id": "b", "function": { "name": "grep", "arguments": { "p": 2 } } }),
        ];
        let calls = chat(&calls.map(|call| json!({ "tool_calls": [call] }))).tool_calls;
        let calls: Vec<_> =
            calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments_json)).collect();
        assert_eq!(calls, [r#"a read {"p":1}"#, r#"b grep {"p":2}"#]);
    }
}

#[test]
fn calls_get_distinct_ids() {
    let call = |index| json!({ "index": index, "id": "same", "function": { "name": "glob" } });
    let calls = chat(&[json!({ "tool_calls": [call(0), call(1)] })]).tool_calls;
    assert!(calls[0].id != calls[1].id && calls[1].arguments_json == "{}");
}

#[test]
fn reasoning_is_kept_in_the_form_that_its_server_takes_back() {
    assert_eq!(chat(&[json!({ "reasoning": "hm", "content": "a" })]).provider_json, "");
    let piece = |text, signature| json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }] });
    let whole = r#"{"parts":[{"block":{"type":"reasoning.text","index":0,"text":"hm","signature":"s"}}]}"#;
    assert_eq!(chat(&[piece("h", None), piece("m", Some("s"))]).provider_json, whole);
}

#[test]
fn refusals_are_noticed() {
    assert_eq!(refusal(&chat(&[json!({ "refusal": "I will" }), json!({ "refusal": " not" })])).unwrap(), "I will not");
    let blocked = decode(Api::Gemini, &[json!({ "promptFeedback": { "blockReason": "OTHER" } })]);
    assert_eq!(refusal(&blocked.unwrap()).unwrap(), "OTHER");
    let delta = json!({ "stop_reason": "refusal", "stop_details": { "category": "cyber", "explanation": null } });
    let declined = decode(Api::Anthropic, &[json!({ "type": "message_delta", "delta": delta })]);
    assert_eq!(refusal(&declined.unwrap()).unwrap(), "cyber");
}

#[test]
fn a_reply_that_is_not_whole_does_not_pass_for_one() {
    let cut = decode(Api::Gemini, &[json!({ "candidates": [{ "finishReason": "CONTINUATION" }] })]).unwrap();
    assert!(cut.truncated && refusal(&cut).is_none());
    let void = json!({ "type": "message_delta", "delta": { "stop_reason": "schema_enforcement_failed" } });
    assert_eq!(decode(Api::Anthropic, &[void]).unwrap_err().kind, FaultKind::Transient);
}

#[test]
fn a_stream_with_no_stop_reason_or_a_garbled_frame_is_a_fault() {
    let (some, stop) =
        (json!({ "choices": [{ "delta": { "content": "a" } }] }), json!({ "choices": [{ "finish_reason": "stop" }] }));
    for frames in [[some, json!("[DONE]")], [json!("{\"choi"), stop]] {
        assert_eq!(decode(Api::OpenAiChat, &frames).unwrap_err().kind, FaultKind::Transient);
    }
}

#[test]
fn usage_is_read_wherever_it_comes_and_never_overlaps() {
    let usage =
        json!({ "prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 130, "prompt_cache_hit_tokens": 60 });
    let frames =
        [json!({ "choices": [{ "finish_reason": "stop" }] }), json!({ "choices": [{ "delta": {} }], "usage": usage })];
    let expected = Usage { input: 40, output: 30, cache_read: 60, ..Usage::default() };
    assert_eq!(read(Api::OpenAiChat, &frames).spent().unwrap().usage, expected);
}

#[test]
fn commentary_is_no_part_of_a_final_answer() {
    let message = |phase, text| json!({ "type": "message", "phase": phase, "content": [{ "text": text }] });
    let output = [message("commentary", "One moment."), message("final_answer", "42")];
    let response =
        decode(Api::OpenAiResponses, &[json!({ "type": "response.completed", "response": { "output": output } })]);
    assert_eq!(response.unwrap().text, "42");
}
