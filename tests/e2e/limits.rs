//! Caps, budgets, and providers that push back.

use std::{
    sync::{Arc, Barrier},
    time::Duration,
};

use crate::harness::*;

#[test]
fn the_cap_is_shown_holds_and_can_be_raised() {
    let project = Project::new();
    let script = project.script(&format!("await agent('<<find>>'); return ({}).length", fan_out(60)));
    let Output { err, .. } = project.convoke(&["run", &script, "--max-agents", "50", "--token-budget", "2m"], 1);
    assert_has(err.lines().next().unwrap(), "local/m1 · 8 at once · up to 50 agents · budget 2M tokens");
    assert_has(&err, "higher --max-agents");
    assert!(project.model.requests().len() <= 50);
    let (run, live) = project.resume(&project.latest(), &["--max-agents", "100"]);
    assert_eq!((&run["result"], live.contains(&"find".to_owned())), (&json!(60), false));
}

#[test]
fn spend_can_be_read_while_an_agent_is_still_at_work() {
    let project = Project::new();
    project.configure("[models.\"local/m1\"]\ninput = 1000\noutput = 10000");
    project.model.script(|request| request.steps(&[bash("true"), Reply::silent()]));
    let _process = project.start_run("return agent('<<a>>')", &[]);
    project.model.wait_for(1);
    project.await_event(|event| event["usage"]["total"] == 110);
    let run = project.latest();
    assert_eq!(run["status"], "running");
    assert!((run["usage"]["cost"].as_f64().unwrap() - 0.2).abs() < 1e-9, "{run}");
}

#[test]
fn each_budget_binds_a_fan_out_and_can_be_raised_without_paying_twice() {
    for (flag, low, high, code) in [
        ("--token-budget", "550", "1m", "TOKEN_BUDGET_EXHAUSTED"),
        ("--output-budget", "50", "500k", "TOKEN_BUDGET_EXHAUSTED"),
        ("--max-cost", "0.95", "$100", "COST_LIMIT_EXCEEDED"),
    ] {
        let project = Project::new();
        project.configure("[models.\"local/m1\"]\ninput = 1000\noutput = 10000");
        let run = project.run(&format!("return {}", fan_out(20)), &[flag, low, "--concurrency", "2"], 1);
        let spent = project.model.requests().len();
        assert!(run["error"]["code"] == code && (5..=6).contains(&spent), "{flag}: {spent} requests, {run}");
        assert_eq!(project.resume(&run, &[flag, high]).1.len(), 20 - spent, "{flag}");
    }
}

#[test]
fn concurrency_is_what_was_asked_whatever_the_machine() {
    for slots in [2, 12] {
        let project = Project::new();
        let full = Arc::new(Barrier::new(slots));
        project.model.script(move |_| (full.wait(), Reply::default()).1);
        project.run(&format!("return {}", fan_out(24)), &["--concurrency", &slots.to_string()], 0);
        assert_eq!(project.model.peak(), slots);
    }
}

#[test]
fn a_provider_limit_spans_processes_and_a_waiting_call_says_why() {
    let project = Project::new();
    project.configure("max_concurrent = 2");
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |_| Reply::default().after(&held));
    let body = format!("return {}", fan_out(4));
    let first = project.start_run(&body, &[]);
    project.model.wait_for(2);
    project.run(&body, &["--detach"], 0);
    let waiting = project.await_event(|event| event["status"] == "running" && event["waitingFor"].is_string());
    assert_has(waiting["waitingFor"].as_str().unwrap(), "local");
    gate.open();
    first.finish(0);
    assert_eq!((&project.await_rest()["status"], project.model.peak()), (&json!("completed"), 2));
}

#[test]
fn a_rate_limit_is_waited_out_by_everyone() {
    let project = Project::new();
    // The first six requests overlap, and all but two are turned away.
    let together = Arc::new(Barrier::new(6));
    project.model.script(move |request| {
        if request.number <= 6 {
            together.wait();
        }
        match request.number {
            3..=6 => Reply::refuse(429, "rate_limit_exceeded").header("retry-after", 1),
            1..=2 => Reply::default().drip(Duration::from_millis(50)),
            _ => Reply::default(),
        }
    });
    let run = project.run(&format!("return ({}).filter(Boolean).length", fan_out(12)), &["--concurrency", "6"], 0);
    let requests = project.model.requests();
    assert_eq!((&run["result"], requests.len()), (&json!(12), 16));
    let mut retries = requests.iter().filter(|request| request.nth_of_tag > 1);
    assert!(retries.all(|retry| retry.at - requests[5].at >= Duration::from_millis(995)));
}

#[test]
fn exhausted_quota_pauses_with_its_reason_and_resume_does_only_the_rest() {
    let project = Project::new();
    project.model.script(|request| match request.number {
        ..10 => Reply::default(),
        _ => Reply::refuse(429, "insufficient_quota").header("retry-after", 7200),
    });
    let run = project.run(&format!("return {}", fan_out(100)), &["--concurrency", "4"], 4);
    assert_eq!(json!([run["pauseReason"], run["failures"], run["counts"]["done"]]), json!(["usage_limit", [], 9]));
    assert_has(run["pauseDetail"].as_str().unwrap(), "insufficient_quota");
    assert!(run["resetsAt"].is_string() && project.model.requests().len() <= 13, "{run}");
    assert_eq!(project.resume(&run, &[]).1.len(), 91);
}

#[test]
fn rejected_credentials_fail_the_run_at_once_and_lose_no_turn() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("true"), Reply::refuse(401, "invalid_api_key")]));
    let run = project.run("for (const x of 'abc') await agent(`<<${x}>>`).catch(() => null)", &[], 1);
    assert_has(run["error"]["message"].as_str().unwrap(), "LOCAL_KEY");
    assert_eq!(project.model.requests().len(), 2);
    project.resume(&run, &[]);
    assert_eq!(project.model.requests().iter().map(|request| request.turn).collect::<Vec<_>>(), [1, 0, 0]);
}

#[test]
fn a_cut_or_silent_stream_is_retried_and_a_slow_one_is_left_alone() {
    let project = Project::new();
    project.model.script(|request| match (request.tag.as_str(), request.nth_of_tag) {
        ("cut", 1) => Reply::cut(),
        ("silent", 1) => Reply::stalled(),
        ("slow", _) => Reply::text("a".repeat(25)).drip(Duration::from_millis(100)),
        _ => Reply::default(),
    });
    let run = project.run(
        "return parallel(['cut', 'silent', 'slow'].map(x => () => agent(`<<${x}>>`, { stallMs: 1500 })))",
        &[],
        0,
    );
    assert_eq!(run["result"], json!(["re:cut", "re:silent", "a".repeat(25)]));
    assert_eq!(json!(project.model.tags()), json!({ "cut": 2, "silent": 2, "slow": 1 }));
}

#[test]
fn a_timeout_uses_the_retries_and_then_gives_null() {
    let project = Project::new();
    project.model.script(|_| Reply::silent());
    let run = project.run("return [await agent('<<a>>')]", &["--agent-timeout", "300ms", "--retries", "1"], 3);
    assert_eq!(json!([run["result"], run["failures"][0]["code"]]), json!([[null], "AGENT_TIMEOUT"]));
    assert_eq!(project.json(&["show", id(&run), "--agent", "1"], 0)["retries"], 1);
}

#[test]
fn the_cost_ceiling_stops_a_session_between_turns_and_a_resume_carries_it_on() {
    let project = Project::new();
    project.configure("[models.\"local/m1\"]\ninput = 1000\noutput = 10000");
    project
        .model
        .script(|request| if request.turn < 30 { bash(&format!("echo {}", request.turn)) } else { Reply::default() });
    let run = project.run("return agent('<<a>>')", &["--max-cost", "0.5"], 1);
    assert_eq!(run["error"]["code"], "COST_LIMIT_EXCEEDED");
    assert!(project.model.requests().len() < 30, "{run}");
    assert_eq!(project.json(&["resume", id(&run), "--no-budget"], 0)["result"], "re:a");
    assert_eq!(project.model.requests().len(), 31);
}

#[test]
fn a_stream_that_is_always_cut_fails_with_its_cause_and_frees_its_slot() {
    let project = Project::new();
    project.model.script(|request| if index(request) == 0 { Reply::cut() } else { Reply::default() });
    let run = project.run(&format!("return {}", fan_out(2)), &["--concurrency", "1"], 3);
    assert_eq!((&run["result"], project.model.tags()["n0"]), (&json!([null, "re:n1"]), 6));
    assert_has(run["failures"][0]["message"].as_str().unwrap(), "stream");
}
