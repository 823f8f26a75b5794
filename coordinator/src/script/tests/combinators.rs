use convoke_proto::LimitAccepted;

use super::*;

#[test]
fn parallel_starts_everything_and_keeps_order() {
    let mut run = Run::new("return parallel([() => agent('a'), () => 1, async () => agent('b'), () => {}])");
    assert_eq!(run.prompts(), ["a", "b"]);
    assert_eq!(run.settle(2, Outcome::text("B")).settle(1, Outcome::text("A")).result(), json!(["A", 1, "B", null]));
    let body =
        "const list = [() => {}]; return [await parallel([]), (await parallel(list))[0] === undefined, typeof list[0]]";
    assert_eq!(result(body), json!([[], true, "function"]));
}

#[test]
fn pipeline_has_no_barrier() {
    let mut run =
        Run::new("return pipeline(['a', 'b'], x => agent(x), (prev, item, i) => agent(`${prev} ${item} ${i}`))");
    assert_eq!(run.settle(2, Outcome::text("B")).prompts(), ["a", "b", "B b 1"]);
    assert_eq!(run.echo().result(), json!(["re:re:a a 0", "re:B b 1"]));
    assert_eq!(result("return pipeline([1, 2])"), json!([1, 2]));
}

#[test]
fn null_passes_on_and_a_throw_ends_its_item() {
    let run = Run::new(
        "return pipeline([1, 2],\nx => { if (x == 2) throw new Error('boom'); return null },\nprev => [prev])",
    );
    assert_eq!(run.result(), json!([[null], null]));
    let [ItemFailed { label, failure: Some(failure) }] = run.failed_items()[..] else { panic!("not one failure") };
    assert_eq!((label.as_str(), failure.message.as_str()), ("pipeline[1]", "boom"));
    assert_eq!((failure.code(), place(failure).1), (ErrorCode::ScriptError, 3));
}

#[test]
fn whatever_an_item_throws_is_listed() {
    let run = Run::new(
        "return parallel([() => { throw 'text' }, async () => { throw null }, () => Promise.reject({ a: 1 }),
           () => { throw Object.assign(new RangeError('forged'), { code: 'MODEL_NOT_FOUND' }) }])",
    );
    assert_eq!(run.result(), json!([null, null, null, null]));
    let mut items = run.failed_items();
    items.sort_by_key(|item| &item.label);
    let failures: Vec<_> =
        items.iter().map(|item| item.failure.as_ref().unwrap()).map(|it| (it.message.as_str(), place(it).1)).collect();
    let threw = [("The script threw text", 2), ("The script threw null", 2), (r#"The script threw {"a":1}"#, 2)];
    assert_eq!((&failures[..3], failures[3]), (&threw[..], ("RangeError: forged", 3)));
}

#[test]
fn only_an_items_own_failures_stay_inside_it() {
    use ErrorCode::*;
    let bodies = ["return parallel([() => agent('a'), () => 1])", "return pipeline([0, 1], n => n || agent('a'))"];
    for body in bodies {
        for code in [AgentExecutionError, SchemaNoncompliance, CheckpointTimeout] {
            let mut run = Run::new(body);
            assert_eq!((run.settle(1, failed(code)).result(), run.failed_items().len()), (json!([null, 1]), 0));
        }
        for code in [
            AgentLimitExceeded,
            TokenBudgetExhausted,
            CostLimitExceeded,
            ModelNotFound,
            UnknownAgentType,
            ProviderAuthFailed,
            WorkflowAborted,
            ScriptValidationError,
        ] {
            assert_eq!(Run::new(body).settle(1, failed(code)).error().code(), code);
        }
    }
    assert_eq!(Run::new("await agent('a')").settle(1, failed(SchemaNoncompliance)).error().code(), SchemaNoncompliance);
}

#[test]
fn misuse_passes_through_and_names_the_fix() {
    for (call, words) in [
        ("parallel([agent('a')])", "Write () => agent(…)"),
        ("parallel(() => 1, () => 2)", "an array of functions, not a function"),
        ("parallel([() => log('ran'), , ])", "Item 1 of parallel() must be a function"),
        ("pipeline(agent('a'), x => x)", "Is an await missing?"),
        ("pipeline([1], [x => x])", "Stage 1 of pipeline()"),
        ("loopUntilDry()", "round must be a function"),
        ("retry(agent('a'))", "not a promise"),
        ("gate(() => 1)", "validator"),
        ("verify(agent('a'))", "Is an await missing?"),
        ("verify('a', { reviewers: 'many' })", "reviewers must be a number"),
        ("judgePanel([agent('a')])", "Is an await missing?"),
        ("completenessCheck('task')", "the results"),
        ("agent(null)", "prompt"),
    ] {
        let run = Run::new(&format!("await parallel([\n() => {call}])"));
        assert_mentions(&run.error(), words);
        assert_eq!((run.error().code(), place(&run.error()).1, run.logs().len()), (ErrorCode::InvalidArgument, 3, 0));
    }
}

#[test]
fn loop_until_dry_keeps_each_item_once() {
    assert_eq!(
        result("return loopUntilDry({ round: i => [[1, 1, null, 2], [2], [3], [], 'x', [9]][i] })"),
        json!([1, 2, 3])
    );
    assert_eq!(
        result("return loopUntilDry({ round: i => [i, i + 0.5], key: Math.floor, maxRounds: 2 })"),
        json!([0, 1])
    );
    assert_eq!(result("return loopUntilDry({ round: i => [[], [1]][i], consecutiveEmpty: 0 })"), json!([]));
    assert_eq!(result("return (await loopUntilDry({ round: i => [{ i }] })).length"), 50);
    assert_mentions(&error("await loopUntilDry({ round() { throw new Error('mine') } })"), "mine");
}

#[test]
fn loop_until_dry_ends_at_a_limit() {
    for code in [ErrorCode::AgentLimitExceeded, ErrorCode::TokenBudgetExhausted, ErrorCode::CostLimitExceeded] {
        let mut run =
            Run::new("return loopUntilDry({ round: i => parallel([() => agent(`a${i}`), () => agent(`b${i}`)]) })");
        run.answer_all(|agent| if agent.prompt.ends_with('0') { Outcome::text(&agent.prompt) } else { failed(code) });
        assert_eq!(run.result(), json!(["a0", "b0"]));
        assert_eq!(run.logs(), ["loopUntilDry stopped in round 2 with 2 found: it failed"]);
        assert!(run.requests.contains(&Request::LimitAccepted(LimitAccepted { first_call: 3, last_call: 4 })));
    }
}

#[test]
fn retry_and_gate() {
    let body = "return [
        await retry(i => i, { attempts: 5, until: n => n == 2 }), await retry(() => null), await retry(i => i, { until: () => false }),
        await gate((feedback, i) => `${feedback}:${i}`, async v => ({ ok: v.endsWith('1'), feedback: 'more' })),
        await gate((_, i) => i, () => true, { attempts: 2 })]";
    let (passed, spent) =
        (json!({"ok": true, "value": "more:1", "attempts": 2}), json!({"ok": false, "value": 1, "attempts": 2}));
    assert_eq!(result(body), json!([2, null, 2, passed, spent]));
    assert_mentions(&error("await retry(i => { throw new Error(`try ${i}`) })"), "try 0");
}

fn labels(run: &Run) -> Vec<&str> {
    run.agents().iter().map(|agent| agent.label.as_deref().unwrap()).collect()
}

#[test]
fn verify_counts_the_votes_it_gets() {
    let mut run = Run::new(
        "const agent = 0; phase('P'); return verify({ claim: 1 }, { reviewers: 3, lens: ['speed', 'safety'] })",
    );
    assert_eq!(labels(&run), ["verify 1", "verify 2", "verify 3"]);
    for (agent, lens) in run.agents().iter().zip(["speed", "safety", "speed"]) {
        assert!(agent.prompt.contains(r#"{"claim":1}"#) && agent.prompt.contains(lens) && agent.phase == "P");
    }
    run.settle(1, Outcome::json(r#"{"real":true}"#)).settle(2, failed(ErrorCode::SchemaNoncompliance));
    let verdict = json!({"real": true, "realCount": 1, "total": 2, "votes": [{"real": true}, {"real": false}]});
    assert_eq!(run.settle(3, Outcome::json(r#"{"real":false}"#)).result(), verdict);
    let unheard =
        Run::new("return verify('a', { threshold: 0 })").answer_all(|_| failed(ErrorCode::AgentTimeout)).result();
    assert_eq!(unheard, json!({"real": false, "realCount": 0, "total": 0, "votes": []}));
}

#[test]
fn judge_panel_picks_the_first_best_among_the_judged() {
    let mut run = Run::new("return judgePanel(['unjudged', 'first', null], { judges: 2, rubric: 'brevity' })");
    assert_eq!(labels(&run), ["judge 1.1", "judge 1.2", "judge 2.1", "judge 2.2", "judge 3.1", "judge 3.2"]);
    assert!(run.prompts().iter().all(|prompt| prompt.contains("brevity")));
    run.answer_all(|agent| match agent.prompt.contains("unjudged") {
        true => failed(ErrorCode::AgentTimeout),
        false => Outcome::json(r#"{"score":0}"#),
    });
    assert_eq!(
        run.result(),
        json!({"index": 1, "attempt": "first", "score": 0, "judgments": [{"score": 0}, {"score": 0}]})
    );
    let mut run =
        Run::new("return [await judgePanel(['a']), await judgePanel([]), await judgePanel()].map(it => typeof it)");
    assert_eq!(
        run.answer_all(|_| failed(ErrorCode::AgentTimeout)).result(),
        json!(["undefined", "undefined", "undefined"])
    );
}

#[test]
fn completeness_check_sees_all_of_the_results() {
    let mut run = Run::new("return completenessCheck({ goal: 'g' }, ['x'.repeat(50000), 'the end'])");
    assert_eq!(labels(&run), ["completeness critic"]);
    assert!(run.prompts()[0].contains("the end") && run.prompts()[0].contains(r#"{"goal":"g"}"#));
    assert_eq!(run.settle(1, Outcome::json(r#"{"complete":true}"#)).result(), json!({"complete": true}));
}

#[test]
fn the_manuals_example_runs() {
    let (_, example) = include_str!("../../../../docs/scripts.md").split_once("```js\n").unwrap();
    let example = file(example.split_once("```").unwrap().0);
    let mut run = Run::of(&example, Some(r#"{"files":["a.rs","b.rs"]}"#), SandboxLimits::default());
    run.answer_all(|agent| match agent.label.as_deref().unwrap() {
        "a.rs" => Outcome::json(r#"{"bugs":["off by one"]}"#),
        "b.rs" => failed(ErrorCode::AgentTimeout),
        "report" => Outcome::text(agent.prompt.lines().last().unwrap()),
        _ => Outcome::json(r#"{"real":true}"#),
    });
    assert_eq!(run.result(), json!({"report": r#"["off by one"]"#, "unread": ["b.rs"]}));
}
