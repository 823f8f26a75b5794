use convoke_proto::{Effort, Isolation, Question, QuestionKind};

use super::*;

#[test]
fn every_option_reaches_the_request() {
    let run = Run::new(
        "agent('p', { label: ' l ', phase: 'P', schema: { type: 'object' }, model: 'm', provider: 'pr', tier: 't',
           effort: 'High', agentType: 'Product Owner', isolation: 'worktree', disallowedTools: ['Bash(git push:*)'],
           sandbox: 'read-only', readOnly: false, runner: 'r', timeoutMs: 1.5, stallMs: '20', retries: 9 })",
    );
    let expected = AgentCall {
        prompt: "p".into(),
        schema_json: r#"{"type":"object"}"#.into(),
        label: Some("l".into()),
        phase: "P".into(),
        model: Some("m".into()),
        provider: Some("pr".into()),
        tier: Some("t".into()),
        meta_model: None,
        effort: Effort::High,
        agent_type: Some("Product Owner".into()),
        isolation: Isolation::Worktree,
        disallowed_tools: vec!["Bash(git push:*)".into()],
        read_only: true,
        runner: Some("r".into()),
        timeout_ms: Some(Some(2)),
        stall_ms: Some(20),
        retries: Some(3),
    };
    assert_eq!(run.requests[0], Request::Agent { call: 1, line: 2, agent: expected.into() });
}

#[test]
fn blank_options_are_absent() {
    let run = Run::new(
        "agent('p', { model: '', label: ' ', effort: '', schema: null, isolation: undefined, other: undefined });
         agent('p', null); agent('p', { timeoutMs: null })",
    );
    let plain = || AgentCall { prompt: "p".into(), ..AgentCall::default() };
    assert_eq!(run.agents(), [&plain(), &plain(), &AgentCall { timeout_ms: Some(None), ..plain() }]);
    assert_eq!(run.requests.len(), 4);
}

#[test]
fn an_unknown_option_is_reported_once() {
    let run = Run::new("agent('a', { maxTurns: 1 }); agent('b', { maxTurns: 2, tools: [] })");
    let names = run.pick(|request| if let Request::UnknownOption(name) = request { Some(name) } else { None });
    assert_eq!(names, ["maxTurns", "tools"]);
    let run = Run::new("checkpoint('a', { label: 1 }); checkpoint('b', { label: 2 })");
    assert_eq!(run.logs(), [r#"checkpoint() has no option "label", so it is ignored."#]);
}

#[test]
fn misuse_says_what_was_wrong_and_makes_no_call() {
    for (call, words) in [
        ("agent()", "prompt must be a string, not undefined"),
        ("agent('')", "prompt is empty"),
        ("agent(Promise.resolve('p'))", "Is an await missing?"),
        ("agent('x'.repeat(17 << 20))", "the limit is 16 MiB"),
        ("agent('p', 'label')", "options must be an object"),
        ("agent('p', { effort: 'huge' })", r#""xhigh" or "max", not "huge""#),
        ("agent('p', { isolation: true })", r#"must be "worktree", not true"#),
        ("agent('p', { sandbox: 'readonly' })", "read-only"),
        ("agent('p', { readOnly: 'yes' })", "true or false"),
        ("agent('p', { disallowedTools: 'bash' })", "an array"),
        ("agent('p', { disallowedTools: new Array(2 ** 32 - 1) })", "the limit is 1000"),
        ("agent('p', { timeoutMs: '5s' })", "a number"),
        ("agent('p', { timeoutMs: -1 })", "0 or more"),
        ("agent('p', { model: {} })", "model must be a string"),
        ("phase('')", "title"),
        ("phase('P', { budget: 'lots' })", "budget must be a number"),
        ("workflow({ path: 'a.js' })", "scriptPath"),
        ("workflow('w', { n: 1n })", "args.n is a BigInt"),
        ("checkpoint(1)", "prompt must be a string"),
        ("checkpoint('q', { kind: 'ask' })", r#""confirm" or "input" or "select""#),
        ("checkpoint('q', { kind: 'select' })", "needs choices"),
        ("checkpoint('q', { choices: ['a'], default: 'b' })", "one of its choices"),
        ("checkpoint('q', { kind: 'confirm', default: 'no' })", "true or false"),
        ("checkpoint('q', { headless: 'yes' })", "abort"),
    ] {
        let run = Run::new(&format!("try {{ await {call} }} catch (e) {{ if (e instanceof TypeError) throw e }}"));
        assert_mentions(&run.error(), words);
        assert_eq!((run.error().code(), place(&run.error()).1, run.requests.len()), (ErrorCode::InvalidArgument, 2, 1));
    }
}

#[test]
fn a_call_always_returns_a_promise() {
    let body = "return Promise.all([agent(1), agent('p', { get label() { throw new Error('mine') } }), checkpoint(), workflow()]
        .map(it => it.catch(e => e.code ?? e.message)))";
    assert_eq!(result(body), json!(["INVALID_ARGUMENT", "mine", "INVALID_ARGUMENT", "INVALID_ARGUMENT"]));
}

#[test]
fn a_schema_is_checked_at_the_call() {
    for (schema, words) in [
        ("{ type: 'array' }", "at its root"),
        ("'object'", "at its root"),
        ("{ type: 'object', properties: { a: { type: 'text' } } }", "#/properties/a/type"),
        ("{ type: 'object', properties: { a: { pattern: '(' } } }", "not valid"),
        ("{ type: 'object', $ref: 'https://example.invalid/s.json' }", "its own parts"),
        ("{ type: 'object', $ref: '#/$defs/none' }", "its own parts"),
        ("{ type: 'object', description: 'x'.repeat(300000) }", "256 KiB"),
    ] {
        let failure = error(&format!("await agent('p', {{ schema: {schema} }})"));
        assert_mentions(&failure, words);
        assert_eq!(failure.code(), ErrorCode::ScriptValidationError);
    }
    let mut run = Run::new(
        "const schema = { type: 'object', $defs: { n: { enum: [1] } }, properties: { n: { $ref: '#/$defs/n' } } };
         await agent('p', { schema }); schema.type = 'string'; await agent('p', { schema })",
    );
    assert_eq!((place(&run.echo().error()).1, run.agents().len()), (3, 1));
}

#[test]
fn a_schema_in_an_older_form_is_sent_with_its_draft_named() {
    for (part, draft) in [
        ("{ items: [{ type: 'string' }] }", Some("draft-07")),
        ("{ minimum: 0, exclusiveMinimum: true }", Some("draft-04")),
        ("{ pattern: '^(?!a)' }", None),
    ] {
        let call = format!("agent('p', {{ schema: {{ type: 'object', properties: {{ a: {part} }} }} }})");
        let run = Run::new(&format!("{call}; {call}"));
        let named: Vec<_> = run.agents().iter().map(|it| it.schema_json.split('/').nth(3).map(str::to_owned)).collect();
        assert_eq!(named, vec![draft.map(str::to_owned); 2]);
    }
}

#[test]
fn outcomes_become_values() {
    let mut run = Run::new("return Promise.all([agent('a'), agent('b'), agent('c'), agent('d')])");
    run.settle(4, Outcome::text("é\0😀")).settle(1, Outcome::text("")).settle(2, Outcome::json(r#"{"z":1,"a":[]}"#));
    run.settle(2, Outcome::text("twice")).settle(9, Outcome::text("unknown"));
    assert_eq!(run.settle(3, failed(ErrorCode::AgentTimeout)).json(), r#"["",{"z":1,"a":[]},null,"é\u0000😀"]"#);
}

#[test]
fn a_fatal_failure_is_an_error_from_the_line_of_its_call() {
    let mut run = Run::new(
        "const call = agent('p', { label: 'l' });
         try { await call } catch (e) { log(e instanceof Error, e.name, e.message, { ...e }); throw e }",
    );
    let failure = run.settle(1, failed(ErrorCode::ModelNotFound)).error();
    assert_eq!(
        run.logs(),
        [r#"true WorkflowError it failed {"code":"MODEL_NOT_FOUND","recoverable":false,"agentLabel":"l"}"#]
    );
    assert_eq!((place(&failure), failure.message.as_str()), ((ErrorCode::ModelNotFound, 2, 14), "it failed"));
}

#[test]
fn a_call_knows_its_line_by_any_route() {
    let run = Run::new(
        "Error.stackTraceLimit = 0; Error.prepareStackTrace = () => ''; const ask = agent;\nask('a');\nverify('b', { reviewers: 1 });\nagent.call(null, 'c')",
    );
    assert_eq!(
        run.pick(|request| if let Request::Agent { line, .. } = request { Some(*line) } else { None }),
        [3, 4, 5]
    );
}

#[test]
fn phases_route_models() {
    let source = "export const meta = { name: 'n', description: 'd', model: 'all', phases: [{ title: 'A' }, { title: 'B', model: 'b' }] }
        agent('1'); agent('2', { phase: 'B' }); phase('C', { budget: 10.5 }); agent('3'); phase('B', { budget: 0 }); agent('4')";
    let run = Run::of(&file(source), None, SandboxLimits::default());
    let routes: Vec<_> = run.agents().iter().map(|it| (it.phase.as_str(), it.meta_model.as_deref().unwrap())).collect();
    assert_eq!(routes, [("A", "all"), ("B", "b"), ("C", "all"), ("B", "b")]);
    let phases =
        run.pick(|it| if let Request::Phase { title, budget } = it { Some((title.as_str(), *budget)) } else { None });
    assert_eq!(phases, [("C", Some(11)), ("B", None)]);
}

#[test]
fn budget_shows_the_latest_reading() {
    let mut run = Run::new(
        "const read = () => `${budget.total} ${budget.spent()} ${budget.remaining()}`;
         return [read(), (await agent('a'), read()), (await agent('b'), read()), Object.isFrozen(budget)]",
    );
    for (call, spent) in [(1, 30), (2, 6_000_000_000)] {
        run.budget = BudgetReading { total: Some(100), spent };
        run.settle(call, Outcome::text(""));
    }
    assert_eq!(run.result(), json!(["null 0 Infinity", "100 30 70", "100 6000000000 0", true]));
}

#[test]
fn a_checkpoint_becomes_a_question() {
    let mut run = Run::new(
        "agent('a'); checkpoint('Go?');
         return checkpoint('Which?', { kind: 'select', choices: ['x', 2], default: 2, headless: 'abort', timeoutMs: 5 })",
    );
    let confirm = Question { prompt: "Go?".into(), kind: QuestionKind::Confirm.into(), ..Question::default() };
    let select = Question {
        prompt: "Which?".into(),
        kind: QuestionKind::Select.into(),
        choices_json: vec![r#""x""#.into(), "2".into()],
        default_json: Some("2".into()),
        abort_when_headless: true,
        timeout_ms: Some(5),
    };
    let expected = [
        Request::Checkpoint { call: 2, line: 2, question: confirm },
        Request::Checkpoint { call: 3, line: 3, question: select },
    ];
    assert_eq!(run.requests[1..], expected);
    assert_eq!(run.settle(3, Outcome::json(r#""x""#)).result(), "x");
}

#[test]
fn children_run_side_by_side_each_in_its_own_frame() {
    let child = "export const meta = { name: 'child', description: 'd', model: 'm', phases: [{ title: 'First' }] }
        await agent(args.n); phase(args.n); await agent('wait'); return [meta.name, await agent('last'), new Date(0)]";
    let mut run = Run::new(
        "phase('Parent'); const input = { n: 'x' }; const first = workflow('saved', input); input.n = 'y';
         const both = await Promise.all([first, workflow({ scriptPath: 'c.js' }, input)]);
         await agent('after'); return [both[0], typeof both[1][2]]",
    );
    let children =
        run.pick(|request| if let Request::Child { child, .. } = request { Some(child.clone()) } else { None });
    assert_eq!(children, [ChildRef::Saved("saved".into()), ChildRef::Path("c.js".into())]);
    run.start_child(1, child).start_child(2, child).echo();
    let phases: Vec<_> = run.agents().iter().map(|agent| (agent.phase.as_str(), agent.meta_model.is_some())).collect();
    let of_children = ["First", "First", "x", "y", "x", "y"].map(|phase| (phase, true));
    assert_eq!((&phases[..6], phases[6]), (&of_children[..], ("Parent", false)));
    assert_eq!(run.result(), json!([["child", "re:last", "1970-01-01T00:00:00.000Z"], "string"]));
}

#[test]
fn a_childs_errors_show_its_own_file() {
    for (body, code) in [
        ("null.x", ErrorCode::ScriptError),
        ("await workflow('deeper')", ErrorCode::ScriptValidationError),
        ("await globalThis.workflow('deeper')", ErrorCode::ScriptError),
    ] {
        let failure = Run::new("await workflow('w')").start_child(1, &format!("{META}\n{body}")).error();
        assert_eq!((failure.code(), place(&failure).1), (code, 3));
        assert_eq!(failure.location.unwrap().file, "child.js");
    }
    let unparsed = parse(&Script { path: "child.js".into(), ..script("const =") }).unwrap_err();
    assert_eq!(Run::new("await workflow('w')").settle(1, unparsed.clone().into()).error(), unparsed);
    let failure = Run::new("await workflow('w')").start_child(1, &format!("{META}return [1n]")).error();
    assert_eq!(failure.code(), ErrorCode::ResultUnserializable);
}
