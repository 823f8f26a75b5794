//! Suspending, cancelling, messaging and timing out.

use std::{fs, io::Read, process::Command};

use convoke_fake_model::{Api, Gate, Reply, json};
use convoke_proto::{ErrorCode, Job, JobSignal, job_signal::Kind};
use convoke_store::Commit;

use super::rig::*;

/// Starts a job whose every reply waits at the gate, and returns once its first request is in flight.
fn in_flight(rig: &mut Rig, job: &Job, first: Reply) -> Gate {
    let gate = Gate::new();
    let held = gate.clone();
    rig.model.clear();
    rig.model.script(move |request| if request.turn == 0 { first.clone() } else { Reply::text("later") }.after(&held));
    rig.dispatch(job);
    rig.model.wait_for(1);
    gate
}

#[test]
fn suspend_saves_the_request_in_flight_and_starts_nothing() {
    let mut rig = Rig::new();
    let job = rig.job("p", plain);
    let gate = in_flight(&mut rig, &job, Reply::call("write", json!({ "path": "x", "content": "1" })));
    rig.signal(job.call, SUSPEND);
    gate.open();
    let ended = rig.end(job.call);
    assert_eq!((&ended.end, ended.usage().total(), rig.read("x")), (&SUSPENDED, 110, String::new()));
    assert_eq!((rig.resume(&job).text(), rig.read("x"), rig.model.requests().len()), ("later", "1".into(), 2));
}

#[test]
fn suspend_yields_to_an_answer_that_is_in() {
    let mut rig = Rig::new();
    let text = (rig.job("p", plain), Reply::text("in"));
    for (job, reply) in [text, (rig.job("p", wanting_n), Reply::call("structured_output", json!({ "n": 1 })))] {
        let gate = in_flight(&mut rig, &job, reply);
        rig.signal(job.call, SUSPEND);
        gate.open();
        assert_eq!(rig.end(job.call).outcome().failure(), None);
    }
}

#[test]
fn suspend_leaves_a_wait_at_once() {
    for (status, reason) in [(429, "rate limit"), (503, "a retry")] {
        let mut rig = Rig::new();
        rig.model.script(move |_| Reply::refuse(status, "later").header("retry-after", 200));
        let call = rig.start("p");
        rig.progress(call, |progress| progress.waiting_for.contains(reason));
        rig.signal(call, SUSPEND);
        let ended = rig.end(call);
        assert_eq!((ended.end, ended.progress.waiting_for), (SUSPENDED, String::new()));
    }
}

#[test]
fn a_signal_that_waits_for_a_job_comes_before_any_request() {
    let mut rig = Rig::new();
    rig.model.script(|_| Reply::silent());
    // With every slot taken, the last two jobs are still queued when their signals arrive.
    let jobs = (0..66).map(|_| rig.job("p", plain)).collect();
    let signals = [(65, SUSPEND), (66, CANCEL)].map(|(call, kind)| (call, JobSignal { kind: Some(kind) })).into();
    rig.commit(Commit { jobs, signals, ..Commit::default() });
    rig.model.wait_for(64);
    rig.signal(1, CANCEL);
    assert_eq!([1, 65, 66].map(|call| rig.end(call).end), [CANCELLED, SUSPENDED, CANCELLED]);
    assert_eq!(rig.model.requests().len(), 64);
}

#[test]
fn cancel_kills_the_tools_and_keeps_the_usage() {
    let mut rig = Rig::new();
    assert!(Command::new("mkfifo").arg(rig.cwd.join("pipe")).status().unwrap().success());
    rig.model.script(|_| Reply::call("bash", json!({ "command": "(sleep 20; echo late) > pipe & wait" })));
    let call = rig.start("p");
    // Opening returns once the command runs, and reading once every process that holds the pipe is gone.
    let mut pipe = fs::File::open(rig.cwd.join("pipe")).unwrap();
    rig.progress(call, |progress| progress.used_workspace);
    rig.signal(call, CANCEL);
    let ended = rig.end(call);
    assert_eq!((&ended.end, ended.usage().total(), pipe.read(&mut [0]).unwrap()), (&CANCELLED, 110, 0));
}

#[test]
fn a_message_during_the_final_reply_earns_a_turn_and_is_read_once() {
    let mut rig = Rig::with(Api::Anthropic, "");
    let job = Job { messages: vec!["first note".into()], ..rig.job("p", plain) };
    let gate = in_flight(&mut rig, &job, Reply::text("early"));
    rig.signal(job.call, Kind::Message("second note".into()));
    gate.open();
    let ended = rig.end(job.call);
    assert_eq!((ended.text(), ended.progress.messages_read), ("later", 2));

    let messages = ["first note", "second note", "third note"].map(String::from).into();
    assert_eq!(rig.resume(&Job { messages, ..job }).progress.messages_read, 3);
    assert_eq!([1, 2, 3].map(|nth| rig.model.wait_for(nth).prompt.matches(" note").count()), [1, 2, 3]);
}

#[test]
fn shutdown_suspends_the_jobs_and_waits_for_them() {
    let mut rig = Rig::new();
    let job = rig.job("p", plain);
    let gate = in_flight(&mut rig, &job, Reply::call("store_get", json!({ "key": "k" })));
    rig.shutdown.cancel();
    gate.open();
    rig.runtime.block_on(rig.worker.take().unwrap()).unwrap();
    assert_eq!(rig.transcript(job.call).last().unwrap().usage.unwrap().total(), 110);
    assert_eq!(rig.end(job.call).end, SUSPENDED);
}

#[test]
fn a_lost_lease_ends_the_job_at_once() {
    let mut rig = Rig::new();
    let job = rig.job("p", plain);
    let _never_opened = in_flight(&mut rig, &job, Reply::default());
    rig.disown();
    // A shutdown alone would wait for the request.
    rig.shutdown.cancel();
    let worker = rig.worker.take().unwrap();
    rig.runtime
        .block_on(async { tokio::time::timeout(std::time::Duration::from_secs(30), worker).await })
        .unwrap()
        .unwrap();
}

#[test]
fn the_time_limit_covers_requests_and_tools() {
    let mut rig = Rig::new();
    for reply in [Reply::silent(), Reply::call("bash", json!({ "command": "sleep 60" }))] {
        rig.model.script(move |_| reply.clone());
        rig.ask("p", |spec| spec.timeout_ms = Some(150)).failure(ErrorCode::AgentTimeout, "150ms");
    }
}
