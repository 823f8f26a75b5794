//! Resuming by cause, case by case.

use super::*;

fn run(body: &str, failing: &[&str]) -> Sim {
    Sim::start(body, Limits::default()).finish(failing)
}

fn resume(old: &Sim, body: &str, rules: PrecedentRules) -> Sim {
    old.resumed(body, Limits::default(), rules).finish(&[])
}

fn live(old: &Sim, body: &str) -> Vec<String> {
    resume(old, body, PrecedentRules::default()).dispatched().into_iter().map(Into::into).collect()
}

#[test]
fn only_what_shapes_an_answer_is_in_the_key() {
    let call = |options: &str| format!("return agent('a', {{ {options} }})");
    let old = run(&call(""), &[]);
    for same in
        ["label: 'x'", "phase: 'P'", "retries: 2", "timeoutMs: 5", "model: 'inherit'", "agentType: 'general-purpose'"]
    {
        assert!(live(&old, &call(same)).is_empty(), "{same}");
    }
    let others = [
        "model: 'local/m2'",
        "effort: 'high'",
        "schema: { type: 'object' }",
        "isolation: 'worktree'",
        "readOnly: true",
        "disallowedTools: ['bash']",
        "agentType: 'Plan'",
    ];
    for other in others {
        assert_eq!(live(&old, &call(other)), ["a"], "{other}");
    }
}

#[test]
fn equal_calls_keep_their_own_answers() {
    let body = "return [await agent('same'), ...await parallel([() => agent('same'), () => agent('same')])]";
    let mut old = Sim::start(body, Limits::default());
    for answer in ["1", "2", "3"] {
        old.settle("same", Outcome::text(answer));
    }
    assert_eq!(resume(&old, body, PrecedentRules::default()).result(), r#"["1","2","3"]"#);
}

#[test]
fn a_call_moved_later_runs_again() {
    assert_eq!(
        live(&run("await agent('test'); await agent('fix')", &[]), "await agent('fix'); await agent('test')"),
        ["test"]
    );
}

#[test]
fn the_stricter_and_looser_rules() {
    let body = format!("return {}", fan_out(4));
    let old = run(&body, &["n1"]);
    assert_eq!(
        resume(&old, &body, PrecedentRules { prefix: true, ..Default::default() }).dispatched(),
        ["n1", "n2", "n3"]
    );

    let kept = resume(&old, &body, PrecedentRules { keep_failures: true, ..Default::default() });
    assert_eq!((kept.result(), kept.jobs.len(), kept.failures().len()), (old.result(), 0, 1));

    // The call is named by the run that produced it, however many resumes ago that was.
    let rerun = vec![CallRef { run_id: "first".into(), call: 3 }];
    assert_eq!(resume(&kept, &body, PrecedentRules { rerun, ..Default::default() }).dispatched(), ["n1", "n2"]);
}

#[test]
fn hits_count_towards_the_token_budget_and_are_never_refused_by_it() {
    let body = "let n = 0; while (budget.remaining() > 0) await agent(`n${n++}`); return n";
    let budget = |tokens| Limits { token_budget: Some(tokens), ..Default::default() };
    let old = Sim::start(body, budget(330)).finish(&[]);
    let again = old.resumed(body, budget(330), PrecedentRules::default());
    assert_eq!((again.result(), again.run().usage.unwrap().total()), ("3", 0));
    assert_eq!(old.resumed(body, budget(440), PrecedentRules::default()).finish(&[]).dispatched(), ["n3"]);
    let three = "for (const n of [0, 1, 2]) await agent(`n${n}`); return 'all'";
    assert_eq!(old.resumed(three, budget(1), PrecedentRules::default()).result(), r#""all""#);
}

#[test]
fn a_hit_brings_back_its_writes_and_a_call_that_may_have_read_a_lost_one_runs_again() {
    let body = |writer: &str| {
        format!("await parallel([() => agent('{writer}'), () => agent('x').then(() => agent('reader'))])")
    };
    let write = SharedWrite { key: "k".into(), value_json: "1".into(), version: 1 };
    let mut old = Sim::start(&body("writer"), Limits::default());
    old.settle("writer", Outcome { writes: vec![write.clone()], ..Outcome::text("") });
    let old = old.finish(&[]);
    assert_eq!(resume(&old, &body("writer"), PrecedentRules::default()).restored, [write]);
    assert_eq!(live(&old, &body("another writer")), ["another writer", "reader"]);
}

#[test]
fn a_call_whose_kept_worktree_is_gone_runs_again() {
    let body = "await parallel(['here', 'gone'].map(p => () => agent(p, { isolation: 'worktree' })))";
    let mut old = Sim::start(body, Limits::default());
    for path in ["here", "gone"] {
        let progress = Progress {
            worktree: Some(Box::new(Worktree { path: path.into(), ..Default::default() })),
            ..Default::default()
        };
        old.report(path, Some(progress), Some(job_end::Kind::Outcome(Outcome::text(""))));
    }
    let new = resume(&old, body, PrecedentRules::default());
    assert_eq!((new.dispatched(), new.run().worktrees.len()), (vec!["gone"], 1));
}

#[test]
fn a_session_that_was_cut_short_is_carried_on_and_one_that_went_wrong_is_not() {
    let body = format!("return {}", fan_out(4));
    let mut old = Sim::start(&body, Limits::default());
    old.settle("n0", Failure { session_intact: true, ..Failure::new(ErrorCode::AgentExecutionError, "503") }.into());
    old.settle("n1", broken(ErrorCode::AgentTimeout));
    old.command(command::Kind::Stop(String::new()));
    old.end("n2", job_end::Kind::Cancelled(Cancel {}));
    let new = resume(&old.finish(&[]), &body, PrecedentRules::default());
    let carried: Vec<_> = new.jobs.iter().map(|job| job.carries_on.as_ref().map(|call| call.call)).collect();
    assert_eq!(carried, [Some(1), None, Some(3), None]);
}

#[test]
fn a_persons_answer_is_reused_and_a_default_is_asked_again() {
    let body = "return [await checkpoint('Go?', { default: false }), await agent('a')]";
    let ask_again = |old: &Sim| {
        let precedent = Precedent::new(old.journal.clone(), &PrecedentRules::default(), |_| true);
        Sim::open(vec![first_record("second", body, Settings::default())], Some(precedent), BTreeMap::new())
    };
    let by_default = run(body, &[]);
    assert!(resume(&by_default, body, PrecedentRules { headless: true, ..Default::default() }).jobs.is_empty());

    let mut asked = ask_again(&by_default);
    asked.command(command::Kind::Answer(Answer { call: 1, value_json: "true".into() }));
    let asked = asked.finish(&[]);
    assert_eq!(asked.dispatched(), ["a"]);
    assert_eq!(ask_again(&asked).result(), r#"[true,"re:a"]"#);
}

#[test]
fn a_changed_child_reruns_what_waited_for_it_and_nothing_else() {
    let body = "await parallel([() => workflow('kid').then(() => agent('after')), () => agent('beside')])";
    let kid = |last: &str| BTreeMap::from([("kid".to_owned(), format!("await agent('one'); await agent('{last}')"))]);
    let mut old = Sim::open(vec![first_record("first", body, Settings::default())], None, kid("two")).finish(&[]);
    assert!(live(&old, body).is_empty());
    old.children = kid("three");
    assert_eq!(live(&old, body), ["three", "after"]);
}

#[test]
fn an_attempt_that_was_thrown_away_is_not_carried_on() {
    let body = "await agent('a', { retries: 1 })";
    let mut old = Sim::start(body, Limits { token_budget: Some(1), ..Default::default() });
    old.settle("a", broken(ErrorCode::AgentTimeout));
    assert_eq!(resume(&old, body, PrecedentRules::default()).jobs[0].carries_on, None);
}

#[test]
fn a_default_taken_on_a_timeout_does_not_get_past_a_headless_abort() {
    let body = "return checkpoint('Go?', { default: true, timeoutMs: 5, headless: 'abort' })";
    let mut old = Sim::open(vec![first_record("first", body, Settings::default())], None, BTreeMap::new());
    old.now_ms = 5;
    old.advance();
    assert_eq!(old.result(), "true");
    assert_eq!(
        resume(&old, body, PrecedentRules { headless: true, ..Default::default() }).error(),
        ErrorCode::WorkflowAborted
    );
}
