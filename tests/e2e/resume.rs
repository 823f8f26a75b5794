//! Resuming: nothing is paid for twice, and nothing stale is reused.

use crate::harness::*;

fn failing(tags: &'static [&str]) -> impl Fn(&Request) -> Reply + Send + Sync {
    |request| if tags.contains(&request.tag.as_str()) { Reply::refuse(400, "no") } else { Reply::default() }
}

#[test]
fn two_failures_among_a_hundred_cost_two_calls() {
    let project = Project::new();
    project.model.script(failing(&["n3", "n59"]));
    let first = project.run(&format!("return {}", fan_out(102)), &[], 3);
    let (run, live) = project.resume(&first, &[]);
    assert_eq!(live, ["n3", "n59"]);
    assert_eq!(
        json!([run["counts"]["reused"], run["usage"]["total"], run["resumedFrom"]]),
        json!([100, 220, id(&first)])
    );
}

#[test]
fn the_order_in_which_pipelines_finished_does_not_matter() {
    let project = Project::new();
    // The first items finish last: they wait until the last item has reached its second stage.
    let late = Gate::new();
    project.model.script(move |request| match request.tag.as_str() {
        "a0.1" | "a1.1" | "b0.1" => Reply::default().after(&late),
        "b9.2" => (late.open(), Reply::default()).1,
        "a4.2" => Reply::refuse(400, "no"),
        _ => Reply::default(),
    });
    let body = "const line = p => pipeline([...'0123456789'], i => agent(`<<${p}${i}.1>>`), (_, i) => agent(`<<${p}${i}.2>>`));
        return parallel([() => line('a'), () => line('b')])";
    assert_eq!(project.resume(&project.run(body, &[], 3), &[]).1, ["a4.2"]);
}

#[test]
fn an_edit_reruns_what_waited_for_it_and_a_typo_costs_nothing() {
    let project = Project::new();
    let body = |how: &str| format!("await agent('<<plan>>'); await agent('<<fix>> {how}'); return agent('<<test>>')");
    let first = project.run(&body("gently"), &[], 0);
    project.script(&body("firmly"));
    assert_has(&project.convoke(&["resume", id(&first), "--plan"], 0).err, "Pass --script");

    let typo = project.json(&["resume", id(&first), "--script", &project.script("await agnet('<<plan>>')")], 1);
    let (second, live) = project.resume(&typo, &["--script", &project.script(&body("firmly"))]);
    assert_eq!(live, ["fix", "test"]);
    assert_eq!(project.resume(&second, &["--rerun", "3"]).1, ["test"]);
    assert_eq!(project.resume(&second, &["--reuse", "none"]).1, ["fix", "plan", "test"]);
    assert_has(&project.convoke(&["resume", id(&second), "--rerun", "4"], 2).err, "cannot rerun agent 4");
}

#[test]
fn new_args_rerun_only_the_new_items() {
    let project = Project::new();
    let first = project.run("return parallel(args.map(x => () => agent(`<<${x}>>`)))", &["--args", r#"["a", "b"]"#], 0);
    let (second, live) = project.resume(&first, &["--args", r#"["c", "b", "a"]"#]);
    assert_eq!((&second["result"], live), (&json!(["re:c", "re:b", "re:a"]), vec!["c".to_owned()]));
    assert!(project.resume(&second, &[]).1.is_empty());
}

#[test]
fn a_plan_shows_the_hits_and_first_misses_and_changes_nothing() {
    let project = Project::new();
    project.model.script(failing(&["n1"]));
    let first = project.run(&format!("{}; return agent('<<last>>')", fan_out(3)), &[], 3);
    let plan = project.json(&["resume", id(&first), "--plan"], 0);
    let labels =
        |agents: &Value| json!(agents.as_array().unwrap().iter().map(|agent| &agent["label"]).collect::<Vec<_>>());
    assert_eq!((labels(&plan["hits"]), labels(&plan["misses"])), (json!(["n0", "n2"]), json!(["n1"])));
    assert_eq!((project.latest()["runId"].as_str(), project.model.requests().len()), (Some(id(&first)), 4));

    assert_eq!(project.json(&["resume", id(&first), "--keep-failures"], 3)["usage"]["total"], 0);
    assert_eq!(project.resume(&first, &["--reuse", "prefix"]).1, ["last", "n1", "n2"]);
}

#[test]
fn a_changed_tree_must_be_acknowledged() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("cat a.txt > by-agent.txt")]));
    let script = project.write("flow.js", format!("{META}return agent('<<a>>')"));
    let first = project.json(&["run", &script], 0);

    project.write("flow.js", format!("{META}return [await agent('<<a>>')]"));
    project.commit();
    let (second, live) = project.resume(&first, &["--script", &script]);
    assert!(live.is_empty());

    project.write("a.txt", "changed\n");
    let refusal = project.convoke(&["resume", id(&second)], 2).err;
    assert_has(&refusal, "\n  a.txt\nPass --reuse anyway");
    assert_eq!(project.json(&["resume", id(&second), "--plan"], 0)["changedPaths"], json!(["a.txt"]));
    assert!(project.resume(&second, &["--reuse", "anyway"]).1.is_empty());
    assert_eq!(project.resume(&second, &["--reuse", "none"]).1, ["a"]);
    assert_eq!(project.read("a.txt"), "changed\n");
}

#[test]
fn a_run_that_used_no_tool_does_not_care_about_the_tree() {
    let project = Project::new();
    let first = project.run("return agent('<<a>>')", &[], 0);
    project.write("a.txt", "changed\n");
    assert!(project.resume(&first, &[]).1.is_empty());
}

#[test]
fn the_shared_store_comes_back_as_it_was_written() {
    let project = Project::new();
    let put = |value: &str| Reply::call("store_put", json!({ "key": "k", "value": value }));
    // "slow" is called first and ends first, but writes last.
    let (fast_wrote, slow_done) = (Gate::new(), Gate::new());
    let release = slow_done.clone();
    project.model.script(move |request| match (request.tag.as_str(), request.turn) {
        ("fast", 0) => put("by-fast"),
        ("fast", _) => (fast_wrote.open(), Reply::default().after(&slow_done)).1,
        ("slow", 0) => put("by-slow").after(&fast_wrote),
        ("doomed", _) => request.steps(&[put("by-doomed"), Reply::refuse(400, "no")]),
        ("get", _) => request.steps(&[Reply::call("store_get", json!({ "key": "k" }))]),
        _ => Reply::default(),
    });
    let body = "await parallel(['slow', 'fast'].map(x => () => agent(`<<${x}>>`))); await agent('<<doomed>>'); return agent('<<get>>')";
    let process = project.start_run(body, &[]);
    project.model.wait_for(1);
    project.await_done(1);
    release.open();
    let first = process.finish(3).json();
    assert_has(first["result"].as_str().unwrap(), "by-slow");

    let again = project.json(&["resume", id(&first), "--keep-failures", "--rerun", "4"], 3);
    assert_eq!((&again["result"], &again["usage"]["total"]), (&first["result"], &json!(220)));
}

#[test]
fn a_stopped_session_is_carried_on_with_its_shared_writes() {
    let project = Project::new();
    let put = Reply::call("store_put", json!({ "key": "k", "value": "kept-7" }));
    project.model.script(move |request| request.steps(&[put.clone(), bash("echo x >> count"), Reply::silent()]));
    let process = project.start_run("await agent('<<a>>'); return agent('<<get>>')", &[]);
    project.model.wait_for(3);
    project.convoke(&["stop", "case"], 0);
    let stopped = process.finish(130).json();

    project.model.clear();
    project.model.script(|request| request.steps(&[Reply::call("store_get", json!({ "key": "k" }))]));
    let resumed = project.json(&["resume", id(&stopped)], 0);
    assert_has(resumed["result"].as_str().unwrap(), "kept-7");
    assert_eq!((project.model.wait_for(1).turn, project.read("count").as_str()), (2, "x\n"));
    assert_eq!(resumed["usage"]["total"], 330);
}

#[test]
fn a_child_workflow_is_read_again() {
    let project = Project::new();
    let child =
        |last: &str| project.write("child.js", format!("{META}await agent('<<one>>'); return agent('<<{last}>>')"));
    child("two");
    let first = project.run(
        "await agent('<<before>>'); await workflow({ scriptPath: 'child.js' }); await agent('<<after>>')",
        &[],
        0,
    );
    child("three");
    assert_eq!(project.resume(&first, &[]).1, ["after", "three"]);
}

#[test]
fn a_dry_run_stays_one_and_is_never_reused_by_a_real_run() {
    let project = Project::new();
    let dry = project.run("return agent('<<a>>')", &["--dry-run"], 0);
    let (again, live) = project.resume(&dry, &[]);
    assert_eq!((&again["dryRun"], &again["counts"]["reused"], live.len()), (&json!(true), &json!(1), 0));
    assert_eq!(project.resume(&dry, &["--no-dry-run"]).0["result"], "re:a");
}

#[test]
fn a_run_that_is_being_resumed_or_is_gone_is_refused() {
    let project = Project::new();
    let first = project.run("return agent('<<a>>')", &[], 0);
    project.model.script(|_| Reply::silent());
    let resuming = project.start(&["resume", id(&first), "--rerun", "1"]);
    project.model.wait_for(2);
    assert_has(&project.convoke(&["resume", id(&first)], 2).err, "already being resumed");
    assert_has(&project.convoke(&["resume", id(&project.latest())], 2).err, "is live");
    assert_has(&project.convoke(&["rm", id(&project.latest())], 2).err, "is live");
    resuming.kill();

    project.convoke(&["rm", id(&first)], 0);
    assert_has(&project.convoke(&["resume", id(&first)], 2).err, "there is no run");
    assert_eq!(project.model.requests().len(), 2);
}

#[test]
fn a_paused_run_that_is_resumed_with_an_edit_cannot_be_continued_as_well() {
    let project = Project::new();
    let paused = project.run("await agent('<<a>>'); await checkpoint('Go?')", &[], 4);
    assert!(project.resume(&paused, &["--script", &project.script("return agent('<<a>>')")]).1.is_empty());
    assert_eq!(project.json(&["show", id(&paused)], 0)["status"], "aborted");
}

#[test]
fn naming_the_same_run_again_does_not_pay_again_for_what_its_resumes_did() {
    let project = Project::new();
    project.model.script(failing(&["a"]));
    let body = "if (await agent('<<a>>')) await checkpoint('Go?'); await agent('<<b>>');";
    let first = project.run(body, &[], 3);
    project.model.script(|_| Reply::default());
    let paused = project.json(&["resume", id(&first), "--max-agents", "7"], 4);
    assert_has(&project.convoke(&["resume", id(&first)], 2).err, id(&paused));
    project.convoke(&["answer", id(&paused), "yes"], 0);
    assert_eq!(project.resume(&paused, &[]).1, ["b"]);

    let longer = project.script(&format!("{body} await agent('<<c>>')"));
    let (edited, live) = project.resume(&first, &["--script", &longer]);
    assert_eq!((live, edited["resumedFrom"].as_str()), (vec!["c".to_owned()], Some(id(&paused))));
    assert_has(&project.convoke(&["resume", id(&first)], 0).err, "up to 1000 agents");
    assert_eq!(project.model.requests().len(), 1);
    project.model.clear();
    project.json(&["resume", id(&first), "--reuse", "prefix"], 4);
    assert_eq!(project.model.requests().len(), 1);
}

#[test]
fn a_dry_run_of_a_paused_run_leaves_it_to_be_continued_and_changed_files_are_named() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("cat a.txt")]));
    let paused = project.run("await agent('<<a>>'); await checkpoint('Go?')", &[], 4);
    project.convoke(&["resume", id(&paused), "--dry-run"], 4);
    project.convoke(&["answer", id(&paused), "yes"], 0);
    project.write("a.txt", "edited\n");
    let continued = project.convoke(&["resume", id(&paused), "--json"], 0);
    assert_eq!(id(&continued.json()), id(&paused));
    assert_has(&continued.err, "files have changed since: a.txt");
}

#[test]
fn a_resume_that_spent_nothing_costs_nothing_however_it_went_wrong() {
    let project = Project::new();
    project.write(
        project.state.join("config.toml"),
        format!("keep_runs = 1\n{}", project.read(project.state.join("config.toml"))),
    );
    let first = project.run("return agent('<<a>>')", &[], 0);
    project.model.script(|_| Reply::refuse(404, "model_not_found"));
    let typo = project.json(&["resume", id(&first), "--model", "local/mm1"], 1);
    let (second, live) = project.resume(&typo, &["--model", "local/m1"]);
    assert!(live.is_empty());

    project.configure("");
    let rehearsal = project.json(&["resume", id(&second), "--dry-run"], 0);
    assert!(project.resume(&rehearsal, &["--no-dry-run"]).1.is_empty());
}

#[test]
fn a_stopped_resume_keeps_its_turns_and_its_edits_are_not_forgotten() {
    let project = Project::new();
    let body = |how: &str| format!("await agent('<<{how}>>'); return [await agent('<<test>>'), budget.spent()]");
    project.model.script(|request| match request.tag.as_str() {
        "test" => Reply::default(),
        "gently" => request.steps(&[bash("echo gently > a.txt")]),
        _ => request.steps(&[bash("echo firmly >> a.txt"), Reply::silent()]),
    });
    let first = project.run(&body("gently"), &[], 0);
    let process = project.start(&["resume", id(&first), "--script", &project.script(&body("firmly")), "--json"]);
    project.model.wait_for(5);
    project.convoke(&["stop", id(&project.latest())], 0);
    let stopped = process.finish(130).json();

    let back = project.json(&["resume", id(&stopped), "--script", &project.script(&body("gently")), "--plan"], 0);
    assert_eq!(back["hits"], json!([]));
    let (run, _) = project.resume(&stopped, &[]);
    assert_eq!((project.model.wait_for(1).turn, project.read("a.txt").as_str()), (1, "gently\nfirmly\n"));
    assert_eq!((&run["result"][1], &run["usage"]["total"]), (&json!(330), &json!(220)));
}

#[test]
fn an_interrupted_run_is_not_blamed_for_its_own_edits() {
    let project = Project::new();
    project.model.script(|request| match request.tag.as_str() {
        "last" => Reply::silent(),
        tag => request.steps(&[bash(&format!("touch {tag}"))]),
    });
    let start = "await agent('<<one>>'); await checkpoint('Go?'); await agent('<<two>>');";
    let run = project.run(&format!("{start} await agent('<<last>>')"), &[], 4);
    project.convoke(&["answer", id(&run), "yes"], 0);
    let process = project.start(&["resume", id(&run)]);
    project.model.wait_for(5);
    process.kill();
    assert!(project.resume(&run, &["--script", &project.script(start)]).1.is_empty());
}
