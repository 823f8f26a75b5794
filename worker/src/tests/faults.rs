//! Providers that fail.

use std::time::Duration;

use convoke_fake_model::{Api, Gate, Reply, json};
use convoke_proto::{ErrorCode, job_end, now_ms};

use super::rig::*;

#[test]
fn a_cut_failed_or_silent_stream_is_tried_again_on_every_api() {
    let faults = || {
        let overloaded = json!({ "type": "overloaded_error", "message": "Overloaded" });
        [Reply::cut(), Reply::stalled(), Reply::silent(), Reply::refuse(529, "busy"), Reply::stream_error(overloaded)]
    };
    let rigs = Api::ALL.map(|api| {
        let mut rig = Rig::with(api, "");
        rig.model.script(move |request| match request.nth_of_tag {
            1 => faults()[request.tag.parse::<usize>().unwrap()].clone(),
            _ => Reply::default(),
        });
        for fault in 0..5 {
            let job = rig.job(&format!("<<{fault}>>"), |spec| spec.stall_ms = Some(500));
            rig.dispatch(&job);
        }
        (api, rig)
    });
    for (api, mut rig) in rigs {
        for call in 1..=5 {
            rig.progress(call, |progress| progress.waiting_for.contains("a retry"));
            let ended = rig.end(call);
            assert_eq!((ended.text(), ended.usage().unreported), (&*format!("re:{}", call - 1), false), "{api:?}");
        }
    }
}

#[test]
fn a_session_goes_on_without_the_reasoning_that_its_provider_refuses() {
    for (api, message) in [
        (Api::Anthropic, "messages.1.content.0: Invalid `signature` in `thinking` block."),
        (Api::OpenAiResponses, "The encrypted content gAAA could not be verified."),
    ] {
        let mut rig = Rig::with(api, "");
        rig.model.script(move |request| match request.number {
            1 => Reply::call("store_get", json!({ "key": "k" })).reasoning("hm"),
            _ if request.raw.contains("sig:hm") => {
                Reply::raw(400, json!({ "error": { "message": message } }).to_string())
            }
            _ => Reply::default(),
        });
        assert_eq!(rig.ask("<<a>>", plain).text(), "re:a", "{api:?}");
        assert_eq!(rig.model.wait_for(3).results.len(), 1, "{api:?}");
    }
}

#[test]
fn what_a_cut_stream_reported_is_counted() {
    let mut rig = Rig::with(Api::Anthropic, "");
    rig.model.script(|request| if request.number == 1 { Reply::cut() } else { Reply::default() });
    let job = rig.job("p", plain);
    assert_eq!([rig.run(&job).usage().input, rig.resume(&job).usage().input], [200, 200]);
}

#[test]
fn what_a_request_reported_before_its_time_ran_out_is_counted() {
    let mut rig = Rig::with(Api::Anthropic, "");
    rig.model.script(|_| Reply::stalled());
    let ended = rig.ask("p", |spec| spec.timeout_ms = Some(1500));
    ended.failure(ErrorCode::AgentTimeout, "time limit");
    assert_eq!((ended.usage().input, rig.transcript(1).last().unwrap().usage.unwrap().input), (100, 100));
}

#[test]
fn a_server_that_does_not_stream_is_asked_only_once() {
    let whole = json!({ "choices": [{ "message": { "content": "hi" }, "finish_reason": "stop" }] });
    for api in [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic, Api::Gemini] {
        let (mut rig, body) = (Rig::with(api, ""), format!("{whole:#}\n"));
        rig.model.script(move |_| Reply::raw(200, &body));
        rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "not an event stream");
        assert_eq!(rig.model.requests().len(), 1, "{api:?}");
    }
}

#[test]
fn a_stream_that_is_cut_before_its_first_event_is_tried_again() {
    for body in ["", "event: message_st", ": wait\n\n: wait\n\n"] {
        let mut rig = Rig::new();
        rig.model.script(move |request| if request.number == 1 { Reply::raw(200, body) } else { Reply::default() });
        assert_eq!(rig.ask("<<a>>", plain).text(), "re:a");
    }
}

#[test]
fn a_slow_stream_is_not_a_silent_one() {
    let mut rig = Rig::new();
    rig.model.script(|_| Reply::default().reasoning(&"m".repeat(40)).drip(Duration::from_millis(25)));
    assert_eq!(rig.ask("<<a>>", |spec| spec.stall_ms = Some(500)).text(), "re:a");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn retries_are_bounded_and_leave_the_session_intact() {
    for (status, tries) in [(503, 6), (429, 13)] {
        let mut rig = Rig::new();
        rig.model.script(move |_| Reply::refuse(status, "not now").header("retry-after-ms", 1));
        assert!(rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "not now").session_intact);
        assert_eq!(rig.model.requests().len(), tries);
    }
}

#[test]
fn a_rejected_key_is_named_by_its_variable_and_never_quoted() {
    let mut rig = Rig::new();
    rig.model.script(|_| Reply::refuse(401, &format!("Incorrect API key: {KEY}")));
    let ended = rig.ask("p", plain);
    assert!(
        ended.failure(ErrorCode::ProviderAuthFailed, "LOCAL_KEY: HTTP 401: Incorrect API key: [key]").session_intact
    );
    rig.model.script(|_| Reply::refuse(404, "model_not_found"));
    rig.ask("p", plain).failure(ErrorCode::ModelNotFound, "\"m1\"");
}

#[test]
fn after_a_bad_key_or_spent_quota_the_runs_other_jobs_send_nothing() {
    for (status, kind) in [(401, "invalid_api_key"), (429, "insufficient_quota")] {
        let (mut rig, gate) = (Rig::with(Api::OpenAiChat, "max_concurrent = 1"), Gate::new());
        let held = gate.clone();
        rig.model.script(move |_| Reply::refuse(status, kind).after(&held));
        rig.start("p");
        rig.model.wait_for(1);
        for _ in 2..=5 {
            let call = rig.start("p");
            rig.progress(call, |progress| progress.waiting_for.contains("permit"));
        }
        gate.open();
        let ends: Vec<_> = (1..=5).map(|call| rig.end(call).end).collect();
        assert!(ends.iter().all(|end| *end == ends[0] && format!("{end:?}").contains(kind)), "{ends:?}");
        assert_eq!(rig.model.requests().len(), 1);

        rig.model.script(|_| Reply::default());
        assert_eq!(rig.ask("<<again>>", plain).text(), "re:again");
    }
}

#[test]
fn a_very_long_wait_is_exhausted_quota() {
    let mut rig = Rig::new();
    rig.model.script(|_| Reply::refuse(429, "rate_limit_exceeded").header("retry-after", 7200));
    let job_end::Kind::QuotaExhausted(quota) = rig.ask("p", plain).end else { panic!("the run should pause") };
    assert!(quota.resets_at_ms.unwrap().abs_diff(now_ms() + 7_200_000) < 30_000);
}

#[test]
fn words_of_failure_in_a_reply_are_only_text() {
    let mut rig = Rig::new();
    let words = r#"{"error": {"code": "insufficient_quota", "message": "429 rate limit, prompt is too long"}}"#;
    rig.model.script(move |_| Reply::text(words));
    assert_eq!(rig.ask("p", plain).text(), words);
}
