//! `convoke team`.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::fs::File;

use rustix::process::Signal;

use crate::{harness::*, server::Server};

fn start(project: &Project) -> Server {
    let team = Server::start(&mut project.command(&["team", "--listen", "0"]));
    project.set_env("CONVOKE_SERVER", &team.url);
    team
}

#[test]
fn one_command_starts_a_team_and_a_second_start_finds_its_runs() {
    let project = Project::new();
    let team = start(&project);
    assert_has(&project.convoke(&["team", "--listen", "0"], 2).err, "already running");
    let finished = project.run("return agent('<<a>>')", &[], 0);
    assert_eq!(project.json(&["workers"], 0)["workers"].as_array().unwrap().len(), 2);

    let gate = hold(&project);
    project.run("return [await agent('<<b>>'), await checkpoint('Go on?'), await agent('<<c>>')]", &["--detach"], 0);
    project.model.wait_for(2);
    team.process.signal(Signal::INT);
    gate.open();
    assert_has(&team.process.finish(0).err, &format!("export CONVOKE_SERVER={}", team.url));
    project.convoke(&["ls"], 5);

    let team = start(&project);
    assert_eq!(project.json(&["show", id(&finished)], 0)["result"], "re:a");
    project.await_event(|event| event["pauseReason"] == "checkpoint");
    project.convoke(&["answer", id(&project.latest()), "true"], 0);
    assert_eq!(project.await_rest()["status"], "completed");
    assert_eq!(project.model.tags().into_values().collect::<Vec<_>>(), [1, 1, 1]);
    team.process.signal(Signal::TERM);
    team.process.finish(0);
    // Redis would still hold this lock.
    File::open(project.state.join("team/redis.log")).unwrap().try_lock().unwrap();
}

#[test]
fn a_team_that_cannot_start_says_why_and_leaves_nothing_running() {
    let project = Project::new();
    assert_has(&project.convoke(&["team", "--listen", "0.0.0.0:0"], 2).err, "for one machine");
    let without_redis = Process::spawn(project.command(&["team", "--listen", "0"]).env("PATH", &project.repo));
    assert_has(&without_redis.finish(2).err, "needs redis-server");
    project.configure("no_such_key = 1");
    assert_has(&project.convoke(&["team", "--listen", "0"], 2).err, "no_such_key");
    File::open(project.state.join("team/redis.log")).unwrap().try_lock().unwrap();
}
