//! Dispatch, outcomes, limits and endings.

use super::*;

fn slots(concurrency: u32) -> Limits {
    Limits { concurrency: Some(concurrency), ..Default::default() }
}

#[test]
fn calls_take_slots_in_order() {
    let mut sim = Sim::start(&format!("return {}", fan_out(4)), slots(2));
    assert_eq!(sim.running(), ["n0", "n1"]);
    sim.succeed("n1");
    assert_eq!(sim.running(), ["n0", "n2"]);
    assert_eq!(sim.run().counts.unwrap(), Counts { total: 4, done: 1, running: 2, queued: 1, ..Default::default() });
    assert_eq!(sim.finish(&[]).result(), r#"["re:n0","re:n1","re:n2","re:n3"]"#);
}

#[test]
fn an_outcome_is_committed_before_the_script_sees_it() {
    let sim = Sim::start("log(await agent('a'))", slots(1)).finish(&[]);
    let position = |wanted: fn(&Kind) -> bool| {
        sim.journal.iter().position(|record| wanted(record.kind.as_ref().unwrap())).unwrap()
    };
    let (settled, logged) =
        (position(|kind| matches!(kind, Kind::Settled(_))), position(|kind| matches!(kind, Kind::Note(_))));
    assert!(sim.commits.iter().any(|&length| settled < length && length <= logged));
}

#[test]
fn failures_are_listed_whatever_the_script_does_with_them() {
    let body = format!(
        "await agent('x', {{ model: 'nowhere/m' }}).catch(() => null);
         await parallel([() => {{ throw new Error('boom') }}]);
         return ({}).filter(Boolean).length",
        fan_out(3)
    );
    let sim = Sim::start(&body, slots(8)).finish(&["n1"]);
    assert_eq!(sim.result(), "2");
    assert_eq!(sim.failures(), [ErrorCode::ModelNotFound, ErrorCode::ScriptError, ErrorCode::AgentExecutionError]);
    assert_eq!(sim.undone.len(), 1);
}

#[test]
fn calls_never_awaited_are_waited_for() {
    let sim = Sim::start("agent('a').then(() => agent('b')); return 1", slots(8)).finish(&[]);
    assert_eq!((sim.result(), sim.dispatched()), ("1", vec!["a", "b"]));
}

#[test]
fn an_uncaught_error_cancels_the_rest_but_keeps_what_finishes_meanwhile() {
    let mut sim =
        Sim::start("agent('b'); agent('c'); agent('d'); agent('e'); await agent('a').then(() => null.x)", slots(8));
    sim.succeed("a");
    assert_eq!((sim.signals.len(), &sim.rest), (4, &None));
    sim.succeed("b");
    let sim = sim.finish(&[]);
    assert_eq!(sim.error(), ErrorCode::ScriptError);
    assert_eq!(sim.run().counts.unwrap(), Counts { total: 5, done: 2, skipped: 3, ..Default::default() });
}

#[test]
fn a_script_that_waits_on_nothing_fails() {
    assert_eq!(
        Sim::start("await agent('a'); await new Promise(() => {})", slots(1)).finish(&[]).error(),
        ErrorCode::ScriptStalled
    );
}

#[test]
fn a_retry_starts_afresh_unless_the_session_is_intact() {
    let mut sim = Sim::start("return agent('a', { retries: 2 })", slots(1));
    sim.settle("a", Failure { session_intact: true, ..Failure::new(ErrorCode::AgentExecutionError, "503") }.into());
    sim.settle("a", broken(ErrorCode::AgentTimeout));
    sim.settle("a", broken(ErrorCode::AgentTimeout));
    assert_eq!(
        sim.jobs.iter().map(|job| (job.attempt, job.resuming)).collect::<Vec<_>>(),
        [(0, false), (0, true), (1, true)]
    );
    assert_eq!((sim.result(), sim.failures(), sim.undone.len()), ("null", vec![ErrorCode::AgentTimeout], 2));
}

#[test]
fn rejected_credentials_end_the_run_even_if_the_script_would_go_on() {
    let mut sim = Sim::start("for (const p of 'abc') await agent(p).catch(() => null)", slots(1));
    sim.settle("a", broken(ErrorCode::ProviderAuthFailed));
    assert_eq!((sim.error(), sim.dispatched()), (ErrorCode::ProviderAuthFailed, vec!["a"]));
}

#[test]
fn the_cap_counts_agents_and_checkpoints() {
    let body = "await checkpoint('?', { default: 1 }); await agent('a'); await agent('b')";
    let sim = Sim::start(body, Limits { max_agents: Some(2), ..Default::default() }).finish(&[]);
    assert_eq!((sim.error(), sim.dispatched()), (ErrorCode::AgentLimitExceeded, vec!["a"]));
}

#[test]
fn a_script_that_swallows_refusals_for_ever_is_ended() {
    let body = "while (true) await agent('a', { model: 'nowhere/m' }).catch(() => null)";
    assert_eq!(Sim::start(body, slots(1)).error(), ErrorCode::ModelNotFound);
}

#[test]
fn every_budget_binds_queued_calls_and_lets_those_in_flight_finish() {
    let two = slots(2);
    for (prelude, limits, code) in [
        ("", Limits { token_budget: Some(330), ..two }, ErrorCode::TokenBudgetExhausted),
        ("", Limits { output_budget: Some(30), ..two }, ErrorCode::TokenBudgetExhausted),
        ("", Limits { max_cost: Some(0.75), ..two }, ErrorCode::CostLimitExceeded),
        ("phase('P', { budget: 330 });", two, ErrorCode::TokenBudgetExhausted),
    ] {
        let sim = Sim::start(&format!("{prelude} return {}", fan_out(50)), limits).finish(&[]);
        let cancelled = sim.signals.iter().any(|(_, signal)| matches!(signal, job_signal::Kind::Cancel(_)));
        assert_eq!((sim.error(), sim.jobs.len(), cancelled), (code, 4, false), "{limits:?}");
        assert_eq!(sim.run().counts.unwrap(), Counts { total: 50, done: 4, skipped: 46, ..Default::default() });
    }
}

#[test]
fn a_budget_counts_what_running_calls_have_spent_so_far() {
    let mut sim = Sim::start(&format!("return {}", fan_out(3)), Limits { token_budget: Some(200), ..slots(2) });
    sim.report("n0", Some(Progress { usage: Some(COST), ..Default::default() }), None);
    sim.succeed("n1");
    assert_eq!(sim.running(), ["n0"]);
}

#[test]
fn spend_that_cannot_be_measured_stops_dispatch_under_a_limit() {
    let unreported = Usage { unreported: true, ..Default::default() };
    for (usage, limits, dispatched) in [
        (unreported, Limits { token_budget: Some(1000), ..slots(1) }, 1),
        (unreported, slots(1), 2),
        (Usage { unpriced: true, ..COST }, Limits { max_cost: Some(9.0), ..slots(1) }, 1),
    ] {
        let mut sim = Sim::start("await agent('a'); await agent('b')", limits);
        sim.report(
            "a",
            Some(Progress { usage: Some(usage), ..Default::default() }),
            Some(job_end::Kind::Outcome(Outcome::text(""))),
        );
        assert_eq!(sim.jobs.len(), dispatched);
    }
}

#[test]
fn a_search_that_ends_at_its_budget_has_not_failed() {
    let body = "return loopUntilDry({ round: i => parallel([0, 1].map(j => () => agent(`${i}.${j}`))) })";
    let sim = Sim::start(body, Limits { token_budget: Some(220), ..slots(2) }).finish(&[]);
    assert_eq!((sim.result(), sim.failures()), (r#"["re:0.0","re:0.1"]"#, vec![]));
}

#[test]
fn a_failed_store_abandons_the_run_without_ending_it() {
    let mut sim = Sim::start("return agent('a')", slots(1));
    sim.end("a", job_end::Kind::StorageFailed("full".into()));
    assert_eq!((&sim.rest, sim.run().status()), (&Some(Kind::Notice("full".into())), RunStatus::Running));
    assert_eq!(sim.continued(with_limits(slots(1))).finish(&[]).result(), r#""re:a""#);
}

#[test]
fn a_replay_that_differs_shows_the_difference() {
    let mut sim = Sim::start("await agent('plan'); await agent('fix it gently')", slots(1));
    sim.succeed("plan");
    for (body, difference) in [
        ("await agent('plan'); await agent('fix it firmly')", r#""fix it gently", and now has "fix it firmly""#),
        ("agent('plan'); await agent('fix it gently')", "came after 1 outcomes"),
        ("await agent('plan')", "call 2 is no longer made"),
    ] {
        sim.journal[0] = first_record("first", body, with_limits(slots(1)));
        let replayed = sim.continued(with_limits(slots(1)));
        let error = replayed.run().error.unwrap();
        assert!(error.code() == ErrorCode::ReplayDiverged && error.message.contains(difference), "{error}");
        assert!(replayed.jobs.is_empty());
    }
}

#[test]
fn a_continued_run_uses_the_child_that_it_journaled() {
    let children = |body: &str| BTreeMap::from([("kid".to_owned(), body.to_owned())]);
    let first = first_record("first", "return [await workflow('kid'), await workflow('kid')]", with_limits(slots(1)));
    let mut sim = Sim::open(vec![first], None, children("return agent('old')"));
    sim.children = children("return agent('new')");
    assert_eq!(sim.continued(with_limits(slots(1))).finish(&[]).result(), r#"["re:old","re:new"]"#);
}

#[test]
fn a_run_that_meets_its_cap_lets_its_calls_finish_unless_it_is_stopped() {
    let mut sim = Sim::start(
        "await pipeline(['a', 'b'], x => agent(x), x => agent(x))",
        Limits { max_agents: Some(2), ..slots(2) },
    );
    sim.succeed("a");
    assert_eq!((sim.running(), sim.signals.len()), (vec!["b"], 0));
    sim.command(command::Kind::Stop(String::new()));
    assert_eq!(sim.signals, [(2, job_signal::Kind::Cancel(Cancel {}))]);
    assert_eq!(sim.finish(&[]).run().status(), RunStatus::Aborted);
}

#[test]
fn a_continued_run_gives_its_new_timeout_and_retries_to_calls_that_have_none_of_their_own() {
    let body = "await parallel([{}, { timeoutMs: 5, retries: 0 }, { timeoutMs: null }].map((o, i) => () => agent(`n${i}`, o)))";
    let limits = |timeout, retries| Limits { agent_timeout_ms: Some(timeout), retries: Some(retries), ..slots(3) };
    let sim = Sim::start(body, limits(1, 0)).continued(with_limits(limits(60, 1)));
    assert_eq!(
        sim.jobs.iter().map(|job| job.spec.as_ref().unwrap().timeout_ms).collect::<Vec<_>>(),
        [Some(60), Some(5), None]
    );
    assert_eq!(sim.finish(&["n0", "n1"]).dispatched(), ["n0", "n1", "n2", "n0"]);
}

#[test]
fn a_retry_that_the_budget_refuses_still_names_why_it_was_needed() {
    let mut sim = Sim::start("await agent('a', { retries: 1 })", Limits { token_budget: Some(1), ..slots(1) });
    sim.settle("a", broken(ErrorCode::AgentTimeout));
    assert!(sim.run().error.unwrap().message.contains("after AGENT_TIMEOUT: it broke"));
}

#[test]
fn a_call_whose_price_is_unknown_never_starts_under_a_cost_ceiling() {
    let sim = Sim::start("await agent('a', { model: 'local/unpriced' })", Limits { max_cost: Some(9.0), ..slots(1) });
    assert_eq!((sim.error(), sim.jobs.len()), (ErrorCode::CostLimitExceeded, 0));
}

#[test]
fn a_step_costs_one_commit_where_the_store_keeps_reports() {
    let commits_for_a_step = |kept: bool, journal: Vec<Record>| {
        let mut sim = Sim::open(journal, None, BTreeMap::new());
        if kept {
            sim.core.rely_on_kept_reports();
        }
        let before = sim.commits.len();
        sim.succeed("a");
        assert_eq!(sim.running(), ["b"]);
        sim.commits.len() - before
    };
    let first = first_record("first", "await agent('a'); await agent('b')", Settings::default());
    assert_eq!(commits_for_a_step(false, vec![first.clone()]), 2);
    assert_eq!(commits_for_a_step(true, vec![first.clone()]), 1);

    let death = Record { at_ms: 0, kind: Some(Kind::TakenOver(RunTakenOver { during_stretch: true })) };
    assert_eq!(commits_for_a_step(true, vec![first, death]), 2);
}
