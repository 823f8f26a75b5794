//! Pausing, stopping, steering one agent, and checkpoints.

use super::*;

const TWO: Limits = Limits {
    concurrency: Some(2),
    max_agents: None,
    retries: None,
    agent_timeout_ms: None,
    token_budget: None,
    output_budget: None,
    max_cost: None,
};

fn steer(sim: &mut Sim, agent: u32, kind: agent_command::Kind) {
    sim.command(command::Kind::Agent(AgentCommand { agent, kind: Some(kind) }));
}

fn attended(body: &str) -> Sim {
    Sim::open(vec![first_record("first", body, Settings::default())], None, BTreeMap::new())
}

fn pause_reason(sim: &Sim) -> Option<PauseReason> {
    let run = sim.run();
    run.pause.as_ref().filter(|_| run.status() == RunStatus::Paused).map(RunPaused::reason)
}

#[test]
fn a_pause_keeps_what_was_in_flight_and_starts_nothing() {
    let mut sim = Sim::start(&format!("return {}", fan_out(4)), TWO);
    sim.command(command::Kind::Pause(Suspend {}));
    sim.succeed("n0");
    assert_eq!((sim.running(), pause_reason(&sim)), (vec!["n1"], None));
    sim.end("n1", job_end::Kind::Suspended(Suspend {}));
    assert_eq!(pause_reason(&sim), Some(PauseReason::User));

    let sim = sim.continued(with_limits(Limits { concurrency: Some(3), ..TWO }));
    assert_eq!((sim.running(), sim.jobs[0].resuming, sim.jobs[0].attempt), (vec!["n1", "n2", "n3"], true, 0));
    assert_eq!(sim.finish(&[]).run().usage.unwrap().total(), 440);
}

#[test]
fn exhausted_quota_pauses_and_fails_nothing() {
    let mut sim = Sim::start(&format!("return {}", fan_out(9)), TWO);
    sim.end("n0", job_end::Kind::QuotaExhausted(QuotaExhausted { detail: "no credit".into(), resets_at_ms: Some(5) }));
    sim.succeed("n1");
    assert_eq!((pause_reason(&sim), sim.jobs.len(), sim.failures()), (Some(PauseReason::UsageLimit), 2, vec![]));
    assert_eq!(sim.continued(with_limits(TWO)).finish(&[]).jobs.len(), 8);
}

#[test]
fn a_stop_overtakes_a_pause() {
    let mut sim = Sim::start(&format!("return {}", fan_out(5)), TWO);
    sim.command(command::Kind::Pause(Suspend {}));
    sim.command(command::Kind::Stop("enough".into()));
    let sim = sim.finish(&[]);
    assert_eq!((sim.run().status(), sim.jobs.len(), sim.run().counts.unwrap().skipped), (RunStatus::Aborted, 2, 5));
}

#[test]
fn a_stop_outlives_the_owner_that_took_it() {
    let mut first = Sim::start(&format!("await agent('a'); await agent('b'); return {}", fan_out(5)), TWO);
    first.succeed("a");
    first.succeed("b");
    let stop = Command { kind: Some(command::Kind::Stop("enough".into())), sender: "ada".into() };
    first.core.handle(Inbound::Command(stop), 0);
    first.succeed("n0");

    let next = Sim::adopting(first.journal.clone(), None, BTreeMap::new(), first.in_flight.clone());
    assert_eq!(next.signals, [(4, job_signal::Kind::Cancel(Cancel {}))]);
    let next = next.finish(&[]);
    assert_eq!((next.run().status(), next.run().stopped_by, next.jobs.len()), (RunStatus::Aborted, "ada".into(), 0));
    // Whoever continues an interrupted run by hand wants it to go on.
    assert_eq!(first.continued(with_limits(TWO)).finish(&[]).run().status(), RunStatus::Completed);
}

#[test]
fn the_time_that_an_attempt_has_used_passes_to_its_next_job_and_not_to_a_retry() {
    let mut sim = Sim::start("return agent('a', { retries: 1 })", TWO);
    for (end, carried) in [
        (job_end::Kind::Suspended(Suspend {}), 700),
        (job_end::Kind::WorkerLost(WorkerLost {}), 700),
        (job_end::Kind::Outcome(broken(ErrorCode::AgentTimeout)), 0),
    ] {
        sim.report("a", Some(Progress { worked_ms: 700, ..Progress::default() }), Some(end));
        assert_eq!(sim.in_flight[&1].progress.as_ref().unwrap().worked_ms, carried);
    }
}

#[test]
fn a_script_that_logs_without_end_fails() {
    let sim = Sim::start(
        "const line = 'x'.repeat(60000); for (;;) { for (let i = 0; i < 500; i++) log(line); await agent('a') }",
        TWO,
    );
    assert_eq!(sim.finish(&[]).error(), ErrorCode::ScriptLimitExceeded);
}

#[test]
fn a_cancelled_agent_gives_null_and_is_not_retried() {
    let mut sim = Sim::start(&format!("return {}", fan_out(3)), Limits { retries: Some(3), ..TWO });
    steer(&mut sim, 1, agent_command::Kind::Cancel(Cancel {}));
    steer(&mut sim, 3, agent_command::Kind::Cancel(Cancel {}));
    let sim = sim.finish(&[]);
    assert_eq!((sim.result(), sim.dispatched()), (r#"[null,"re:n1",null]"#, vec!["n0", "n1"]));
    assert_eq!(sim.failures(), [ErrorCode::AgentCancelled; 2]);
}

#[test]
fn a_restarted_agent_begins_a_new_attempt_once() {
    let mut sim = Sim::start(&format!("return {}", fan_out(3)), TWO);
    steer(&mut sim, 1, agent_command::Kind::Restart(Restart {}));
    sim.end("n0", job_end::Kind::Cancelled(Cancel {}));
    steer(&mut sim, 3, agent_command::Kind::Restart(Restart {}));
    sim.signals.clear();
    let sim = sim.finish(&[]);
    assert_eq!((sim.dispatched(), sim.jobs[2].attempt, sim.failures()), (vec!["n0", "n1", "n0", "n2"], 1, vec![]));
}

#[test]
fn a_message_reaches_a_running_agent_now_and_a_queued_one_with_its_job() {
    let mut sim = Sim::start(&format!("return {}", fan_out(3)), TWO);
    steer(&mut sim, 2, agent_command::Kind::Message("now".into()));
    steer(&mut sim, 3, agent_command::Kind::Message("later".into()));
    assert_eq!(sim.signals, [(2, job_signal::Kind::Message("now".into()))]);
    assert_eq!(sim.continued(with_limits(TWO)).jobs[1].messages, ["now"]);
    assert_eq!(sim.finish(&[]).jobs[2].messages, ["later"]);
}

#[test]
fn a_headless_checkpoint_aborts_takes_its_default_or_pauses() {
    let ask = |options: &str| Sim::start(&format!("return checkpoint('Go?', {options})"), TWO);
    assert_eq!(ask("{ headless: 'abort', default: true }").error(), ErrorCode::WorkflowAborted);
    assert_eq!(ask("{ default: false }").result(), "false");
    let paused = ask("{}");
    assert!(paused.rest.is_some() && pause_reason(&paused) == Some(PauseReason::Checkpoint));
    assert_eq!(paused.continued(with_limits(TWO)).run().questions.len(), 1);
}

#[test]
fn other_work_goes_on_while_a_question_is_open() {
    let mut sim = attended("return parallel([() => checkpoint('Go?', { default: true }), () => agent('a')])");
    assert_eq!((sim.running(), pause_reason(&sim)), (vec!["a"], None));
    sim.succeed("a");
    assert_eq!((&sim.rest, pause_reason(&sim)), (&None, Some(PauseReason::Checkpoint)));
    sim.command(command::Kind::Answer(Answer { call: 1, value_json: "false".into() }));
    assert_eq!(sim.result(), r#"[false,"re:a"]"#);
}

#[test]
fn a_question_that_times_out_takes_its_default_or_throws() {
    for (default, result) in [("default: 'x',", r#""x""#), ("", r#""CHECKPOINT_TIMEOUT""#)] {
        let mut sim = attended(&format!(
            "return checkpoint('?', {{ kind: 'input', {default} timeoutMs: 500 }}).catch(e => e.code)"
        ));
        sim.now_ms = 499;
        sim.advance();
        assert_eq!((sim.wake_at, &sim.rest), (Some(500), &None));
        sim.now_ms = 500;
        sim.advance();
        assert_eq!(sim.result(), result);
    }
}
