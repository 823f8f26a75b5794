//! Sessions that outgrow their context.

use convoke_fake_model::{Api, Reply, Request, Tokens, json};
use convoke_proto::{ErrorCode, transcript_entry::Kind};

use super::rig::*;

fn is_summary(request: &Request) -> bool {
    request.tools.is_empty()
}

/// Takes about 10 KB a turn until its notes say that it is done.
fn work(request: &Request, notes: &str) -> Reply {
    match request {
        _ if is_summary(request) => Reply::text(notes),
        _ if request.prompt.contains("replaced by these notes") => Reply::default(),
        _ => Reply::text("w ".repeat(5000)).and_call("store_get", json!({ "key": "k" })),
    }
    .tokens(Some(Tokens { input: request.raw.len() as u64 / 4, output: 2500, cache_read: 0 }))
}

fn too_long() -> Reply {
    let message = "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it";
    Reply::raw(
        400,
        json!({ "error": { "code": 400, "type": "exceed_context_size_error", "message": message } }).to_string(),
    )
}

#[test]
fn a_known_window_is_never_overrun() {
    for api in Api::ALL {
        let mut rig = Rig::with(api, "[models.'local/m1']\ncontext_window = 12000");
        rig.model.script(|request| work(request, "Found the needle."));
        let job = rig.job("<<a>>", plain);
        let ended = rig.run(&job);
        let requests = rig.model.requests();
        assert!(requests.iter().all(|request| request.raw.len() / 4 < 12_000), "{api:?}");
        let last = requests.last().unwrap();
        assert!(last.turn == 0 && last.prompt.contains("Found the needle.") && ended.text() == "re:a", "{api:?}");
        assert_eq!(ended.usage().output, 2500 * requests.len() as u64, "the summary is paid for too");
        assert_eq!((rig.resume(&job).text(), rig.model.requests().len()), ("re:a", requests.len()));
    }
}

#[test]
fn an_unknown_window_is_found_by_overflow_and_the_summary_shrinks_to_fit() {
    let mut rig = Rig::new();
    rig.model.script(|request| match request.raw.len() > if is_summary(request) { 5000 } else { 30_000 } {
        true => too_long(),
        false => work(request, "Found the needle."),
    });
    assert_eq!(rig.ask("<<a>>", plain).text(), "re:a");
    let summaries: Vec<_> = rig.model.requests().into_iter().filter(|request| is_summary(request)).collect();
    assert!(summaries.len() > 1 && summaries.iter().all(|request| request.tag == "a"));
}

#[test]
fn with_no_notes_the_steps_are_cut_down_instead() {
    let mut rig = Rig::new();
    rig.model.script(|request| if request.turn == 2 { too_long() } else { work(request, "") });
    assert_eq!(rig.ask("<<a>>", plain).text(), "re:a");
    let mut kinds = rig.transcript(1).into_iter().filter_map(|entry| entry.kind);
    assert!(kinds.any(|kind| matches!(kind, Kind::Compaction(it) if it.summary.contains("[store_get]"))));
}

#[test]
fn notes_that_were_cut_off_do_not_stand_for_all_of_the_steps() {
    let mut rig = Rig::new();
    rig.model.script(|request| match request.number {
        1 => Reply::call("read", json!({ "path": "a.txt" })),
        2 => too_long(),
        3 => Reply::text("So far I have").truncated(),
        _ => Reply::default(),
    });
    assert_eq!(rig.ask("<<a>>", plain).text(), "re:a");
    let next = rig.model.wait_for(4);
    assert!(["So far I have", "unfinished", "needle-42"].iter().all(|it| next.prompt.contains(it)), "{}", next.prompt);
}

#[test]
fn a_prompt_that_cannot_fit_fails_at_once() {
    let mut rig = Rig::new();
    rig.model.script(|_| too_long());
    rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "does not fit the context window");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn ollama_is_told_to_drop_nothing_and_to_use_the_window_that_the_user_set() {
    for (config, window) in [("", json!(null)), ("[models.'local/m1']\ncontext_window = 32768", json!(32768))] {
        let mut rig = Rig::with(Api::Ollama, config);
        rig.model.script(|_| Reply::raw(400, r#"{"error":"the input length exceeds the context length"}"#));
        rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "Set a larger context_window");
        let body = &rig.model.wait_for(1).body;
        assert_eq!(
            [&body["truncate"], &body["shift"], &body["options"]["num_ctx"]],
            [&json!(false), &json!(false), &window]
        );
    }
}

#[test]
fn an_ollama_reply_that_runs_out_of_context_leads_to_a_compaction() {
    let mut rig = Rig::with(Api::Ollama, "");
    rig.model.script(|request| match request.turn {
        1 => Reply::text("The answer is").truncated(),
        _ => work(request, "Found the needle."),
    });
    assert_eq!(rig.ask("<<a>>", plain).text(), "re:a");
}
