//! What goes over the wire to each API, and what is made of the answer.

use convoke_fake_model::{Api, FakeModel, Reply, Tokens, json};
use convoke_proto::{Effort, ErrorCode, Usage};

use super::rig::*;

#[test]
fn a_tool_loop_runs_on_every_api() {
    for api in Api::ALL {
        let mut rig = Rig::with(api, "[models.'local/m1']\ninput = 2\noutput = 10\ncache_read = 0.5");
        let tokens = Some(Tokens { input: 100, output: 10, cache_read: 1000 });
        let calls = Reply::text("Looking.")
            .and_call("read", json!({ "path": "a.txt" }))
            .and_call("glob", json!({ "pattern": "*" }));
        rig.model.script(move |request| request.steps(&[calls.clone(), Reply::text(" né 🦀\n")]).tokens(tokens));
        let ended = rig.ask("<<a>>", plain);
        assert_eq!(ended.text(), " né 🦀\n", "{api:?}");
        assert_eq!(ended.usage(), Usage { input: 200, output: 20, cache_read: 2000, cost: 0.0016, ..Usage::default() });
        assert!(ended.progress.used_workspace);

        let last = rig.model.wait_for(2);
        assert!(last.results[0].contains("needle-42") && last.results[1].contains("a.txt"), "{api:?}: {last:?}");
        assert_eq!((last.turn, last.tag.as_str(), last.tools.len()), (1, "a", 10), "{api:?}");
        // It must be our tool, and not the provider's own of the same name.
        assert!(last.tools.contains(&"web_search".into()) && last.raw.contains("Search the web"), "{api:?}");
        assert!(last.system.contains("automated workflow") && last.raw.contains("Looking."), "{api:?}");
    }
}

#[test]
fn the_address_the_key_and_the_model_id_go_as_given() {
    for (api, suffix, path, header) in [
        (Api::OpenAiChat, "/x/?v=1", "/v1/x/chat/completions?v=1", "authorization"),
        (Api::OpenAiResponses, "", "/v1/responses", "authorization"),
        (Api::Anthropic, "", "/v1/messages", "x-api-key"),
        (Api::Anthropic, "/v1/", "/v1/messages", "x-api-key"),
        (Api::Gemini, "", "/v1beta/models/ns::gpt-6-high:streamGenerateContent?alt=sse", "x-goog-api-key"),
        (Api::Ollama, "", "/api/chat", "authorization"),
    ] {
        for key in ["api_key_env = 'LOCAL_KEY'", ""] {
            let table = |url| format!("[providers.local]\napi = '{}'\nbase_url = '{url}{suffix}'\n{key}", api.name());
            let mut rig = Rig::configured(|model| table(model.base_url(api)));
            assert_eq!(rig.ask("<<a>>", on_model("ns::gpt-6-high")).text(), "re:a");
            let request = rig.model.wait_for(1);
            assert_eq!((request.path.as_str(), request.model.as_str()), (path, "ns::gpt-6-high"));
            assert_eq!(request.headers.get(header).map(|it| it.ends_with(KEY)), (!key.is_empty()).then_some(true));
            assert!(
                !["effort", "thinking", "prompt_cache"].iter().any(|it| request.raw.contains(it)),
                "{}",
                request.raw
            );
        }
    }
}

#[test]
fn a_completed_response_that_used_all_of_its_output_limit_was_cut_off() {
    let mut rig = Rig::with(Api::OpenAiResponses, "[models.'local/m1']\nmax_output = 48");
    let reply = |output| Reply::text("Once upon").tokens(Some(Tokens { input: 100, output, cache_read: 0 }));
    rig.model.script(move |request| reply(if request.number == 1 { 47 } else { 48 }));
    assert_eq!(rig.ask("p", plain).text(), "Once upon");
    rig.ask("q", plain).failure(ErrorCode::AgentExecutionError, "cut off at the output limit");
}

#[test]
fn optional_parameters_stay_optional_on_the_responses_api() {
    let mut rig = Rig::with(Api::OpenAiResponses, "");
    rig.model.script(|_| Reply::call("structured_output", json!({ "n": 1 })));
    rig.ask("p", wanting_n).value();
    let request = rig.model.wait_for(1);
    let strict: Vec<_> = request.body["tools"].as_array().unwrap().iter().map(|tool| &tool["strict"]).collect();
    assert_eq!(strict, [&json!(false); 11]);
}

#[test]
fn a_redirect_is_not_followed() {
    let (mut rig, other) = (Rig::with(Api::Anthropic, ""), FakeModel::start());
    let target = other.base_url(Api::Anthropic) + "/v1/messages";
    rig.model.script(move |_| Reply::raw(307, "").header("location", &target));
    rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "set base_url");
    assert!(other.requests().is_empty());
}

#[test]
fn first_requests_are_small_and_begin_alike() {
    let mut rig = Rig::new();
    rig.ask("<<a>>", |spec| spec.label = "one".into());
    rig.ask("<<b>>", |spec| (spec.role, spec.phase) = ("Be terse.".into(), "Review".into()));
    let (first, second) = (rig.model.wait_for(1), rig.model.wait_for(2));
    assert!(first.raw.len() < 7000, "{}", first.raw.len());
    assert_eq!((&first.body["tools"], &first.system), (&second.body["tools"], &second.system));
    assert_eq!(second.body["messages"].as_array().unwrap().len(), 2);
    assert!(first.prompt.contains("one") && second.prompt.contains("Be terse.") && second.prompt.contains("Review"));
}

#[test]
fn anthropic_gets_cache_markers_on_the_prefix_and_the_moving_end() {
    let mut rig = Rig::with(Api::Anthropic, "");
    std::fs::write(rig.cwd.join("AGENTS.md"), "Use tabs.").unwrap();
    rig.model.script(|request| request.steps(&vec![Reply::call("store_get", json!({ "key": "k" })); 3]));
    rig.ask("p", plain).text();
    let last = rig.model.wait_for(4);
    for marked in ["/system/0", "/messages/0/content/0", "/messages/4/content/0", "/messages/6/content/0"] {
        assert_eq!(last.body.pointer(marked).unwrap()["cache_control"]["type"], "ephemeral", "{marked}");
    }
    assert_eq!(last.raw.matches("cache_control").count(), 4);
}

#[test]
fn reasoning_goes_back_as_each_provider_requires_after_a_restart() {
    let reasoning = json!({ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "hm" }], "encrypted_content": "sig:hm" });
    for (api, place, expected) in [
        (Api::OpenAiChat, "/messages/2/reasoning_content", json!("hm")),
        (Api::OpenAiResponses, "/input/1", reasoning),
        (Api::Ollama, "/messages/2/thinking", json!("hm")),
        (
            Api::Anthropic,
            "/messages/1/content/0",
            json!({ "type": "thinking", "thinking": "hm", "signature": "sig:hm" }),
        ),
        (
            Api::Gemini,
            "/contents/1/parts/0",
            json!({ "functionCall": { "name": "store_get", "args": { "key": "k" } }, "thoughtSignature": "sig:hm" }),
        ),
    ] {
        let mut rig = Rig::with(api, "");
        rig.model.script(|request| match request.number {
            1 => Reply::call("store_get", json!({ "key": "k" })).reasoning("hm"),
            2 => Reply::refuse(401, "expired"),
            _ => Reply::default(),
        });
        let job = rig.job("<<a>>", plain);
        rig.run(&job).failure(ErrorCode::ProviderAuthFailed, "expired");
        assert_eq!(rig.resume(&job).text(), "re:a");
        assert_eq!(rig.model.wait_for(3).body.pointer(place), Some(&expected), "{api:?}");
        assert_eq!(rig.model.wait_for(2).raw, rig.model.wait_for(3).raw);
    }
}

#[test]
fn a_reply_goes_back_to_the_responses_api_as_a_full_message_with_its_phase() {
    let content = json!([{ "type": "output_text", "text": "One moment." }]);
    let message = json!({ "type": "message", "role": "assistant", "content": content, "phase": "commentary" });
    let call = json!({ "type": "function_call", "call_id": "c", "name": "store_get", "arguments": "{}" });
    let response = json!({ "id": "r", "model": "m1", "status": "completed", "output": [message, call] });
    let stream = format!("data: {}\n\n", json!({ "type": "response.completed", "response": response }));
    let mut rig = Rig::with(Api::OpenAiResponses, "");
    rig.model.script(move |request| request.steps(&[Reply::raw(200, &stream)]));
    rig.ask("p", plain).text();
    assert_eq!(rig.model.wait_for(2).body["input"].as_array().unwrap()[1..3], [message, call]);
}

#[test]
fn interleaved_and_redacted_thinking_keeps_its_order() {
    let blocks = [
        json!({ "type": "thinking", "thinking": "a", "signature": "s1" }),
        json!({ "type": "text", "text": "So." }),
        json!({ "type": "redacted_thinking", "data": "opaque" }),
        json!({ "type": "thinking", "thinking": "", "signature": "s2" }),
        json!({ "type": "tool_use", "id": "t", "name": "store_get", "input": { "key": "k" } }),
    ];
    let frames = blocks.iter().map(|block| json!({ "type": "content_block_start", "content_block": block }));
    let frames = frames.chain([json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } })]);
    let stream: String = frames.map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap())).collect();
    let mut rig = Rig::with(Api::Anthropic, "");
    rig.model.script(move |request| request.steps(&[Reply::raw(200, &stream)]));
    rig.ask("p", plain).text();
    let request = rig.model.wait_for(2);
    let replies = request.body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "assistant");
    assert_eq!(replies.flat_map(|it| it["content"].as_array().unwrap().clone()).collect::<Vec<_>>(), blocks);
}

#[test]
fn effort_becomes_each_providers_setting() {
    for (api, id, effort, place, expected) in [
        (Api::OpenAiChat, "m1", Effort::High, "/reasoning_effort", json!("high")),
        (Api::OpenAiChat, "gpt-4o", Effort::High, "/reasoning_effort", json!(null)),
        (Api::OpenAiResponses, "gpt-6-sol", Effort::Off, "/reasoning/effort", json!("none")),
        (Api::OpenAiResponses, "gpt-6.2-sol", Effort::Off, "/reasoning/effort", json!("low")),
        (Api::Anthropic, "claude-opus-5-5", Effort::Max, "/output_config/effort", json!("max")),
        (Api::Anthropic, "claude-opus-5", Effort::Off, "/thinking/type", json!("disabled")),
        (Api::Anthropic, "claude-haiku-4-5", Effort::Medium, "/thinking/budget_tokens", json!(8192)),
        (Api::Gemini, "gemini-3.8-flash", Effort::Max, "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        (
            Api::Gemini,
            "gemini-2.5-flash-lite",
            Effort::Off,
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(0),
        ),
        (Api::Ollama, "m1", Effort::Off, "/think", json!(false)),
    ] {
        let mut rig = Rig::with(api, "");
        rig.ask("p", |spec| (on_model(id)(spec), spec.set_effort(effort)).1).text();
        assert_eq!(rig.model.wait_for(1).body.pointer(place).unwrap_or(&json!(null)), &expected, "{id}");
    }
}

#[test]
fn malformed_arguments_go_back_as_an_error() {
    for api in Api::ALL {
        let mut rig = Rig::with(api, "");
        rig.model.script(|request| request.steps(&[Reply::text("").and_raw_call("write", r#"{"path": "x", "cont"#)]));
        assert!(rig.ask("p", plain).text().contains("not a valid JSON object"), "{api:?}");
        assert_eq!(rig.model.wait_for(2).raw.matches("cont\"").count(), 1, "only the result quotes them");
    }
}

#[test]
fn an_empty_reply_succeeds_and_a_cut_off_or_filtered_one_does_not() {
    for api in Api::ALL {
        let cap = if api == Api::Ollama { "[models.'local/m1']\nmax_output = 10" } else { "" };
        let mut rig = Rig::with(api, cap);
        rig.model.script(|request| match request.tag.as_str() {
            "empty" => Reply::text("").tokens(None),
            "long" => Reply::default().truncated(),
            "call" => request.steps(&[Reply::call("write", json!({ "path": "x", "content": "ha" })).truncated()]),
            _ => Reply::default().filtered(),
        });
        let empty = rig.ask("<<empty>>", plain);
        assert_eq!((empty.text(), empty.usage().unreported), ("", true), "{api:?}");
        let long = rig.ask("<<long>>", plain);
        long.failure(ErrorCode::AgentExecutionError, "output limit");
        assert_eq!((long.usage().total(), long.usage().unpriced), (110, true));
        assert!(rig.ask("<<call>>", plain).text().contains("was not run") && rig.read("x").is_empty());
        if api != Api::Ollama {
            let job = rig.job("<<filtered>>", plain);
            rig.run(&job).failure(ErrorCode::AgentExecutionError, "declined");
            rig.resume(&job).failure(ErrorCode::AgentExecutionError, "declined");
        }
    }
}
