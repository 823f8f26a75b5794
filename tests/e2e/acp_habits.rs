//! What ACP agents other than omp leave unsaid or say in their own way, played by a stand-in.

use crate::harness::*;

/// Runs `body` with the stand-in as `runner`, which makes it that preset.
fn run(runner: &str, body: &str, code: i32) -> Value {
    let (project, agent) = (Project::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mimic-agent.mjs"));
    project.configure(&format!("[runners.{runner}]\ncommand = ['node', '{agent}']"));
    project.run(body, &["--runner", runner], code)
}

#[test]
fn a_crash_fails_only_the_call_that_causes_it() {
    let run = run(
        "mine",
        "return parallel(['culprit', 'bystander'].map((label) => () => agent(`<<${label}>>`, { label })))",
        3,
    );
    assert_eq!(run["result"], json!([null, "survived"]));
    assert_has(&run["failures"][0]["message"].to_string(), "exited with status 9");
}

#[test]
fn gemini_s_thinking_is_counted_and_a_reply_that_it_retries_comes_once() {
    let run = run("gemini", "return agent('<<retried>>')", 0);
    assert_eq!(json!([run["result"], run["usage"]["input"], run["usage"]["output"]]), json!(["Whole", 60, 15]));
}

#[test]
fn a_limit_that_an_agent_gives_up_on_pauses_the_run() {
    assert_eq!(run("gemini", "return agent('<<limited>>')", 4)["pauseReason"], "usage_limit");
}

#[test]
fn all_of_opencode_s_requests_are_counted() {
    let usage = &run("opencode", "return agent('<<a>>')", 0)["usage"];
    assert_eq!(json!([usage["total"], usage["cost"]]), json!([660, 0.5]));
}

#[test]
fn opencode_s_spent_quota_pauses_the_run_whether_it_gives_up_or_waits() {
    assert_eq!(run("opencode", "return agent('<<refused>>')", 4)["pauseReason"], "usage_limit");
    assert_eq!(run("opencode", "return agent('<<waiting>>')", 4)["resetsAt"], "2100-01-01T00:00:00Z");
}
