//! Controlling a run from another process.

use std::{fs::File, io};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

#[test]
fn a_pause_lets_requests_finish_and_wastes_nothing() {
    let project = Project::new();
    let gate = hold(&project);
    let process = project.start_run(&format!("return {}", fan_out(6)), &["--concurrency", "2"]);
    project.model.wait_for(2);
    project.convoke(&["pause", "case"], 0);
    gate.open();
    let paused = process.finish(4).json();
    assert_eq!(
        json!([paused["pauseReason"], paused["counts"]["done"], project.model.requests().len()]),
        json!(["user", 2, 2])
    );
    assert_eq!(project.resume(&paused, &[]).1, ["n2", "n3", "n4", "n5"]);
}

#[test]
fn a_pause_between_turns_starts_no_tool_and_repeats_no_request() {
    let project = Project::new();
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| request.steps(&[bash("echo ran >> count; cat count").after(&held)]));
    let process = project.start_run("return agent('<<a>>')", &[]);
    project.model.wait_for(1);
    project.convoke(&["pause", "case"], 0);
    gate.open();
    process.finish(4);
    assert!(!project.repo.join("count").exists());
    assert_has(project.json(&["resume", "case"], 0)["result"].as_str().unwrap(), "ran");
    assert_eq!(project.model.requests().len(), 2);
}

#[test]
fn ctrl_c_pauses_and_a_second_one_leaves_at_once() {
    let project = Project::new();
    let gate = hold(&project);
    let interrupt = |process: &Process, requests| {
        project.model.wait_for(requests);
        process.signal(Signal::INT);
        project.await_event(|event| event["pausing"] == true);
    };
    let process = project.start_run("for (const x of 'abc') await agent(`<<${x}>>`)", &[]);
    interrupt(&process, 1);
    gate.open();
    assert_eq!(process.finish(4).json()["counts"]["done"], 1);

    hold(&project);
    let process = project.start(&["resume", "case"]);
    interrupt(&process, 2);
    process.signal(Signal::INT);
    process.finish(130);
    assert_eq!(project.latest()["status"], "interrupted");
    assert_eq!(project.resume(&project.latest(), &[]).1, ["b", "c"]);
}

#[test]
fn a_stop_cancels_every_call_and_its_tools() {
    let project = Project::new();
    let began = project.fifo("began");
    project.write("child.js", format!("{META}return {}", fan_out(24)));
    project
        .model
        .script(|request| if index(request) == 0 { bash("(sleep 600 > began) & wait") } else { Reply::silent() });
    let process = project.start_run("return workflow({ scriptPath: 'child.js' })", &["--concurrency", "4"]);
    let mut pipe = File::open(began).unwrap();
    project.model.wait_for(4);

    assert_eq!(project.json(&["stop", "case"], 0)["status"], "aborted");
    io::copy(&mut pipe, &mut io::sink()).unwrap();
    let run = process.finish(130).json();
    assert_eq!(
        json!([run["counts"]["skipped"], run["usage"]["total"], project.model.requests().len()]),
        json!([24, 110, 4])
    );
}

#[test]
fn a_run_with_no_process_can_be_stopped_even_when_the_configuration_is_broken() {
    let project = Project::new();
    project.run("await checkpoint('Go?')", &[], 4);
    project.configure("not toml");
    assert_eq!(project.json(&["stop", "case"], 0)["status"], "aborted");
    assert_has(&project.convoke(&["answer", "case", "yes"], 2).err, "is over");
}

#[test]
fn a_detached_run_outlives_its_command_and_its_watchers() {
    let project = Project::new();
    let gate = hold(&project);
    let started = project.run("log('begun'); return agent('<<a>>')", &["--detach"], 0);
    assert_eq!(started["status"], "running");
    project.await_event(|event| event["message"] == "begun");
    gate.open();
    assert_eq!(project.await_rest()["result"], "re:a");
    assert_eq!(project.json(&["show", id(&started)], 0)["result"], "re:a");
}

#[test]
fn one_agent_can_be_cancelled_restarted_or_sent_a_message() {
    let project = Project::new();
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| match (request.tag.as_str(), request.nth_of_tag) {
        ("n1", 1) | ("n2", 1) => bash("true").after(&held),
        ("n0", _) | ("n1", 2) => Reply::silent(),
        ("n1", _) => Reply::text(format!("turn {}", request.turn)),
        _ => Reply::text(request.prompt.lines().last().unwrap()),
    });
    let process = project.start_run(&format!("return {}", fan_out(3)), &[]);
    project.model.wait_for(3);
    project.convoke(&["cancel", "case", "1"], 0);
    project.convoke(&["message", "case", "3", "mind", "the", "tests"], 0);
    gate.open();
    project.model.wait_for(5);
    project.convoke(&["restart", "case", "2"], 0);

    let run = process.finish(3).json();
    assert_eq!(
        json!([run["result"][0], run["result"][1], run["failures"][0]["code"]]),
        json!([null, "turn 0", "AGENT_CANCELLED"])
    );
    assert_has(run["result"][2].as_str().unwrap(), "mind the tests");
    assert_has(&project.convoke(&["message", "case", "3", "more"], 2).err, "--rerun 3");
}

#[test]
fn a_headless_checkpoint_waits_for_its_answer_across_restarts() {
    let project = Project::new();
    let body = "await agent('<<a>>');
        return [await checkpoint('Go?', { default: false }), await checkpoint('Which?', { kind: 'select', choices: ['x', 'y'] }),
                await checkpoint('Why?', { kind: 'input' })]";
    let paused = project.run(body, &[], 4);
    assert_eq!(json!([paused["pauseReason"], paused["questions"][0]["choices"]]), json!(["checkpoint", ["x", "y"]]));
    assert_eq!(project.json(&["resume", "case"], 4)["questions"], paused["questions"]);
    assert_has(&project.convoke(&["answer", "case", "z"], 2).err, r#"one of "x", "y""#);
    project.convoke(&["answer", "case", "y"], 0);
    assert_has(&project.convoke(&["answer", "case", "x"], 2).err, "not waiting");
    project.convoke(&["resume", "case"], 4);
    project.convoke(&["answer", "case", "just because"], 0);

    let run = project.json(&["resume", "case"], 0);
    assert_eq!(
        (id(&run), &run["result"], project.model.requests().len()),
        (id(&paused), &json!([false, "y", "just because"]), 1)
    );
    assert_eq!(project.resume(&run, &[]).0["result"], run["result"]);
}

#[test]
fn a_detached_run_goes_on_when_it_is_answered_or_times_out() {
    let project = Project::new();
    project.run("return [await checkpoint('Go?', { default: true }), await checkpoint('Sure?', { default: 7, timeoutMs: 100, kind: 'input' })]", &["--detach"], 0);
    project.await_event(|event| event["pauseReason"] == "checkpoint");
    project.convoke(&["answer", "case", "no"], 0);
    assert_eq!(project.await_rest()["result"], json!([false, 7]));
}

#[test]
fn a_budget_raised_after_an_answer_is_the_one_that_the_script_sees() {
    let project = Project::new();
    project.run("await checkpoint('Go?'); return budget.total", &["--token-budget", "200"], 4);
    project.convoke(&["answer", "case", "yes"], 0);
    assert_eq!(project.json(&["resume", "case", "--token-budget", "1k"], 0)["result"], 1000);
}

#[test]
fn sigterm_pauses_a_detached_run() {
    let project = Project::new();
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| request.steps(&[bash("echo $PPID"), Reply::default().after(&held)]));
    project.run("await agent('<<a>>'); await agent('<<b>>')", &["--detach"], 0);
    let host = project.model.wait_for(2).results[0].trim().parse().unwrap();
    kill_process(Pid::from_raw(host).unwrap(), Signal::TERM).unwrap();
    project.await_event(|event| event["pausing"] == true);
    gate.open();
    let run = project.await_rest();
    assert_eq!(json!([run["status"], run["counts"]["done"]]), json!(["paused", 1]));
}

#[test]
fn a_pause_does_not_give_an_agent_its_time_again() {
    let project = Project::new();
    let gate = Gate::new();
    let step = Reply::call("store_put", json!({ "key": "k", "value": 1 })).after(&gate);
    project.model.script(move |request| request.steps(std::slice::from_ref(&step)));
    let running = project.start_run("return agent('<<a>>', { timeoutMs: 600000 })", &[]);
    project.model.wait_for(1);
    let run = project.json(&["pause", id(&project.latest())], 0);
    std::thread::sleep(std::time::Duration::from_millis(500));
    gate.open();
    running.finish(4);
    project.resume(&run, &[]);

    project.convoke(&["export", id(&run), "../export"], 0);
    let journal = project.read("../export/journal.jsonl");
    let progress = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["progressed"].take());
    let worked: Vec<u64> = progress.filter_map(|it| it["progress"]["workedMs"].as_str()?.parse().ok()).collect();
    assert!(worked.len() >= 2 && worked.is_sorted() && worked[0] >= 500, "{worked:?}");
}
