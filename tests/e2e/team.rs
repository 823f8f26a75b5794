//! Coordinators, workers and Redis as processes of their own, one fault at a time.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use convoke_test_redis::{Redis, free_port};
use rustix::process::Signal;

use crate::{cluster::*, harness::*};

fn turns(team: &Team) -> Vec<(usize, String)> {
    team.model.requests().iter().map(|request| (request.turn, sender(request).to_owned())).collect()
}

fn put() -> Reply {
    Reply::call("store_put", json!({ "key": "k", "value": 1 }))
}

/// Polls, for what no event tells of.
fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {}
}

#[test]
fn a_coordinator_needs_no_key_and_a_call_says_what_it_waits_for() {
    let project = Project::new();
    fs::remove_file(project.state.join("config.toml")).unwrap();
    let team = Team::of(project);
    assert_has(&team.convoke(&["run", &team.script("return agent('<<a>>')")], 2).err, "no worker has offered a model");

    let worker = team.worker("first", &[]);
    until(|| team.json(&["workers"], 0)["workers"] != json!([]));
    assert_eq!(team.run("return agent('<<a>>')", &[], 0)["result"], "re:a");
    team.convoke(&["workers", "drain", &worker.id], 0);
    worker.process.finish(0);

    let run = team.detach("return agent('<<b>>')", &[]);
    let waiting = team.await_event(|event| event["waitingFor"] == "a free worker that has the provider local");
    assert_eq!(waiting["status"], "queued");
    let fleet = team.json(&["workers"], 0);
    assert_eq!(json!([fleet["workers"], fleet["queues"][0]["depth"]]), json!([[], 1]));
    let _worker = team.worker("second", &[]);
    assert_eq!(team.settled(&run)["result"], "re:b");
}

#[test]
fn a_terminated_worker_finishes_its_request_and_hands_the_session_over() {
    let (team, gate) = (Team::new(), Gate::new());
    let first = team.worker("first", &[]);
    let held = gate.clone();
    team.model.script(move |request| if request.turn == 0 { put().after(&held) } else { Reply::default() });
    let run = team.detach("return agent('<<a>>')", &[]);
    team.model.wait_for(1);
    first.process.signal(Signal::TERM);
    until(|| team.json(&["workers"], 0)["workers"][0]["draining"] == true);
    let _second = team.worker("second", &[]);
    gate.open();

    first.process.finish(0);
    assert_eq!(team.settled(&run)["result"], "re:a");
    assert_eq!(turns(&team), [(0, "first".into()), (1, "second".into())]);
}

#[test]
fn a_call_that_loses_five_workers_fails_and_the_script_goes_on() {
    let team = Team::new();
    team.model.script(|request| if request.tag == "poison" { Reply::silent() } else { Reply::default() });
    let mut worker = team.worker("w", &[]);
    let run = team.detach("return [await agent('<<poison>>'), await agent('<<next>>')]", &[]);
    for nth in 1..=5 {
        team.model.wait_for(nth);
        worker.process.kill();
        worker = team.worker("w", &[]);
    }
    let run = team.settled(&run);
    assert_eq!(json!([run["result"], run["failures"][0]["code"]]), json!([[null, "re:next"], "WORKER_LOST"]));
}

#[test]
fn another_coordinator_adopts_a_dead_ones_calls_and_its_pause() {
    let (team, gate) = (Team::new(), Gate::new());
    let _worker = team.worker("w", &[]);
    let held = gate.clone();
    team.model.script(move |_| Reply::default().after(&held));
    let run = team.detach(&format!("return {}", fan_out(6)), &["--concurrency", "4"]);
    team.model.wait_for(4);
    let _heir = team.another_coordinator();
    team.convoke(&["pause", &run], 0);
    team.server.process.signal(Signal::KILL);
    gate.open();

    let paused = team.settled(&run);
    assert_eq!(json!([paused["status"], paused["counts"]["done"]]), json!(["paused", 4]));
    assert_eq!(team.json(&["resume", &run], 0)["counts"]["done"], 6);
    assert_eq!(team.model.requests().len(), 6);
}

#[test]
fn a_script_that_was_computing_as_three_coordinators_died_is_failed() {
    let Team { mut server, redis, project } = Team::new();
    let run = project.detach("while (true) {}", &[]);
    for death in 0..3 {
        // The mark is set once by each coordinator, and cleared by the next.
        let marks = || redis.ask::<Option<u32>>(&["HGET", "convoke:state:stretches", "version"]);
        until(|| marks() == Some(2 * death + 1));
        server.process.kill();
        server = project.serve(&["--redis", &redis.url()]);
    }
    let failed = project.settled(&run);
    assert_eq!(failed["error"]["code"], "SCRIPT_LIMIT_EXCEEDED");
    assert_has(failed["error"]["message"].as_str().unwrap(), "3 servers have died");
}

#[test]
fn a_served_run_goes_on_when_its_quota_returns_and_when_it_is_answered() {
    let team = Team::new();
    let _worker = team.worker("w", &[]);
    team.model.script(|request| match request.number {
        1 => Reply::refuse(429, "insufficient_quota").header("retry-after", 2),
        _ => Reply::default(),
    });
    let paused = team.run("return [await agent('<<a>>'), await checkpoint('Go on?')]", &[], 4);
    assert_eq!(paused["pauseReason"], "usage_limit");
    team.model.wait_for(2);
    assert_eq!(team.settled(id(&paused))["pauseReason"], "checkpoint");
    team.convoke(&["answer", id(&paused), "true"], 0);
    assert_eq!(team.settled(id(&paused))["result"], json!(["re:a", true]));
}

#[test]
fn a_server_without_redis_continues_its_own_runs_and_no_others() {
    let project = Project::new();
    project.model.script(|_| Reply::silent());
    let local = project.start_run("return agent('<<local>>')", &[]);
    project.model.wait_for(1);
    local.kill();
    let server = project.serve(&[]);
    let run = project.detach("return agent('<<served>>')", &[]);
    project.model.wait_for(2);
    server.process.kill();

    project.model.script(|_| Reply::default());
    let _server = project.serve(&[]);
    assert_eq!(project.settled(&run)["result"], "re:served");
    assert_eq!(project.json(&["ls"], 0)[1]["status"], "interrupted");
}

#[test]
fn a_stopped_runs_turns_and_large_values_are_resumed_from_its_archive() {
    let team = Team::new();
    let _worker = team.worker("w", &[]);
    let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(6 << 20).collect();
    let reply = Reply::text(&large);
    team.model.script(move |request| match (request.tag.as_str(), request.turn) {
        ("large", _) => reply.clone(),
        (_, 0) => put(),
        _ => Reply::silent(),
    });
    let run = team.detach("return [await agent('<<large>>' + 'x'.repeat(100000)), await agent('<<slow>>')]", &[]);
    team.model.wait_for(3);
    let stopped = team.json(&["stop", &run], 0);
    until(|| team.redis.ask::<Vec<String>>(&["KEYS", &format!("*{run}*")]).len() == 1);

    let (resumed, live) = team.resume(&stopped, &[]);
    assert!(resumed["result"] == json!([large, "re:slow"]));
    assert_eq!((live, team.model.requests()[0].turn), (vec!["slow".to_owned()], 1));
}

#[test]
fn without_redis_commands_say_so_and_exit_5() {
    let mut team = Team::new();
    team.redis.kill();
    let nowhere = Redis::url_at(free_port());
    for command in [&["ls"][..], &["run", &team.script("return 1")], &["workers"]] {
        assert_has(&team.convoke(command, 5).err, "cannot reach Redis");
    }
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["worker"]] {
        let said = team.convoke(&[command, &["--redis", &nowhere]].concat(), 5).err;
        assert!(said.contains("cannot reach Redis") && !said.contains("password"), "{said}");
    }
    team.redis.restart();
    until(|| team.server.request("GET /readyz", &[], "").0 == 200);
    assert_eq!(team.run("return 1", &[], 0)["result"], 1);
}

#[test]
fn redis_may_be_reached_over_tls() {
    let (project, port) = (Project::new(), free_port().to_string());
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let certificate = project.write("../redis.crt", made.cert.pem());
    let key = project.write("../redis.key", made.signing_key.serialize_pem());
    let tls =
        ["--tls-port", &port, "--tls-cert-file", &certificate, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let _redis = Redis::start(&tls);
    let url = Redis::url_at(port.parse().unwrap()).replace("redis://", "rediss://").replace("127.0.0.1", "localhost");
    assert_has(&project.convoke(&["serve", "--listen", "127.0.0.1:0", "--redis", &url], 5).err, "certificate");

    project.set_env("SSL_CERT_FILE", &certificate);
    let _server = project.serve(&["--redis", &url]);
    let _worker = Worker::start(&mut project.worker_command("w", &url));
    assert_eq!(project.run("return agent('<<a>>')", &[], 0)["result"], "re:a");
}

#[test]
fn a_budget_binds_the_calls_that_wait_for_a_worker() {
    let (team, gate) = (Team::new(), Gate::new());
    let _worker = team.worker("w", &["--slots", "1"]);
    let held = gate.clone();
    team.model.script(move |request| if request.turn == 0 { put() } else { Reply::default().after(&held) });
    let run = team.detach(&format!("return {}", fan_out(20)), &["--concurrency", "20", "--token-budget", "1"]);
    team.await_event(|event| event["status"] == "skipped");
    gate.open();

    let run = team.settled(&run);
    assert_eq!(json!([run["error"]["code"], run["counts"]["done"]]), json!(["TOKEN_BUDGET_EXHAUSTED", 1]));
    assert_eq!(team.model.requests().len(), 2);
}

#[test]
fn with_no_worker_a_followed_run_says_so_and_no_key_is_claimed() {
    let team = Team::new();
    assert!(!team.json(&["models"], 0)["providers"].as_array().unwrap().contains(&json!("anthropic")));
    let mut command = team.command(&["run", &team.script("return agent('<<a>>')")]);
    let mut following = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(following.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("waiting for a free worker that has the provider local")));
    let _worker = team.worker("w", &[]);
    assert!(following.wait().unwrap().success());
}

#[test]
fn a_worker_whose_token_is_revoked_fails_no_call_and_leaves() {
    let team = Team::new();
    let token = team.convoke(&["tokens", "create", "old", "--role", "worker"], 0).out;
    let old = Worker::start(team.worker_command("old", &team.redis.url()).env("CONVOKE_TOKEN", token.trim()));
    team.convoke(&["tokens", "revoke", "old"], 0);
    let run = team.detach("return agent('<<a>>')", &[]);
    assert_has(&old.process.finish(5).err, "refused the token");

    let _new = team.worker("new", &[]);
    assert_eq!(team.settled(&run)["result"], "re:a");
}

#[test]
fn a_stop_is_sent_again_when_its_coordinator_dies_on_it() {
    let team = Team::new();
    let (_gate, worker) = (hold(&team), team.worker("first", &[]));
    until(|| team.json(&["workers"], 0)["workers"] != json!([]));
    let run = team.detach(&format!("return {}", fan_out(3)), &["--concurrency", "1", "--workspace", "none"]);
    team.model.wait_for(1);
    // The stop cannot end while the worker is frozen.
    worker.process.signal(Signal::STOP);
    let (stop, journal) = (team.start(&["stop", &run]), team.root.join("export"));
    until(|| {
        team.convoke(&["export", &run, journal.to_str().unwrap(), "--force"], 0);
        team.read(journal.join("journal.jsonl")).contains("stopping")
    });
    let Team { server, redis, project } = team;
    let address = server.address();
    server.process.kill();
    let _server = project.serve_on(&address, &["--redis", &redis.url()]);
    worker.process.signal(Signal::CONT);
    stop.finish(0);
    assert_eq!((&project.latest()["status"], project.model.requests().len()), (&json!("aborted"), 1));
}

#[test]
fn agents_cannot_read_a_coordinator_on_their_machine() {
    let project = Project::new();
    let (redis, blobs) = (Redis::start(&[]), project.root.join("blobs"));
    let _server = project.serve(&["--redis", &redis.url(), "--blobs", blobs.to_str().unwrap()]);
    let _worker = Worker::start(&mut project.worker_command("first", &redis.url()));
    let files = [
        project.write(project.state.join("note"), "secret"),
        project.write(blobs.join("note"), "secret"),
        project.write("../open", "public"),
    ];
    let steps = [Reply::call("read", json!({ "path": files[0] }))
        .and_call("bash", json!({ "command": format!("cat {}", files.join(" ")) }))];
    project.model.script(move |request| request.steps(&steps));
    project.run("return agent('<<a>>')", &[], 0);
    let seen = project.model.requests()[1].results.join("\n");
    assert!(seen.contains("closed to agents") && seen.contains("public") && !seen.contains("secret"), "{seen}");
}
