//! The commands that read and tidy, and what bad input gets.

use std::fs;

use crate::harness::*;

#[test]
fn the_examples_dry_run_with_no_key_and_no_configuration() {
    let project = Project::new();
    fs::remove_dir_all(&project.state).unwrap();
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples")).unwrap();
    let examples: Vec<_> =
        files.map(|it| it.unwrap().path().display().to_string()).filter(|it| it.ends_with(".js")).collect();
    assert!(!examples.is_empty());
    for path in examples {
        project.convoke(&["check", &path], 0);
        let run = project.json(&["run", &path, "--dry-run"], 0);
        assert!(run["dryRun"] == true && run["counts"]["done"].as_u64().unwrap() > 1, "{run}");
    }
}

#[test]
fn a_dry_run_reports_its_calls_by_phase_and_model() {
    let project = Project::new();
    let body =
        format!("phase('Find'); {}; phase('Judge'); return agent('hello', {{ model: 'local/big' }})", fan_out(3));
    let Output { out, err } = project.convoke(&["run", &project.script(&body), "--dry-run"], 0);
    assert_eq!((out.as_str(), project.model.requests().len()), ("hello\n", 0));
    assert_has(&err, "Find   local/m1   3 calls\nJudge  local/big  1 call\ncompleted (dry run)");
}

#[test]
fn bad_input_names_the_fix_and_runs_nothing() {
    let project = Project::new();
    let script = project.script("return agent('<<a>>')");
    let refused = |arguments: &[&str], fix: &str| assert_has(&project.convoke(arguments, 2).err, fix);
    refused(&["run", "missing.js"], "cannot read the script");
    refused(&["run", "nameless"], "`convoke workflows` lists them");
    refused(&["run", &project.write("latin1.js", b"//\n// caf\xe9")], "line 2 is not UTF-8 text. Save it as UTF-8");
    refused(&["run", &script, "--args", "{\"a\":"], "line 1 column 5");
    refused(&["run", &script, "--concurrency", "0"], "from 1 to 10000");
    refused(&["run", &script, "--token-budget", "lots"], "500k");
    refused(&["run", &script, "--agent-timeout", "90"], "with its unit");
    refused(&["run", &script, "--model", "locl/m1"], "Did you mean \"local\"?");
    refused(&["run", &script, "--runner", "dry-run"], "native");
    refused(&["run", &script, "--allow-write", "nowhere"], "Create it first");
    refused(&["run", &script, "--max-cost", "5"], "price");
    refused(&["show", "nothing"], "convoke ls");
    refused(&["run", &script, "--detach", "--model", "nowhere/m"], "no provider \"nowhere\"");
    project.configure("max_concurent = 3");
    refused(&["run", &script], "config.toml:6:1: unknown field `max_concurent`");
    project.write(project.state.join("config.toml"), "");
    refused(&["run", &script], "ANTHROPIC_API_KEY");
    assert_eq!((project.json(&["ls"], 0), project.model.requests().len()), (json!([]), 0));
}

#[test]
fn check_outlines_a_script_and_names_what_would_fail() {
    let project = Project::new();
    let good = project.script("phase('P');\nfor (const x of args) await agent('Review', { label: 'one' })");
    assert_has(&project.convoke(&["check", &good], 0).out, "agent one");
    let outline = &project.json(&["check", &good], 0)["outline"];
    assert_eq!((&outline["phases"], &outline["hasDynamicFanout"]), (&json!(["P"]), &json!(true)));

    project.configure("[tiers]\nbig = \"elsewhere/m\"");
    assert_has(&project.convoke(&["check", &project.script("await agent('a', { tier: 'big' })")], 2).err, "elsewhere");
    let bad = project.script("await agent('a', { model: 'nowhere/m' });\nawait agent('b', { agentType: 'Explor' })");
    let problems = project.convoke(&["check", &bad], 2).err;
    for part in ["no provider \"nowhere\"", "case.js:2", "Did you mean \"Explore\"?", "case.js:3"] {
        assert_has(&problems, part);
    }
    assert_eq!(project.json(&["ls"], 0), json!([]));
}

#[test]
fn a_run_is_found_by_any_prefix_that_fits_only_it() {
    let project = Project::new();
    let [first, second] = [1, 2].map(|result| project.run(&format!("return {result}"), &[], 0));
    let listed = project.json(&["ls"], 0);
    assert_eq!((id(&listed[0]), id(&listed[1]), listed[0].get("result")), (id(&second), id(&first), None));
    assert_eq!(project.json(&["show", &id(&first)[..13]], 0)["result"], 1);
    assert_has(&project.convoke(&["rm", "case"], 2).err, "fits several runs");
    project.convoke(&["rm", id(&first)], 0);
    assert_eq!(project.json(&["show", "case"], 0)["result"], 2);
}

#[test]
fn an_export_holds_the_script_the_journal_and_the_transcripts() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("cat a.txt")]));
    let first = project.run("return agent('<<a>>')", &[], 0);
    let (resumed, _) = project.resume(&first, &[]);
    project.convoke(&["export", id(&resumed), "out"], 0);
    assert_eq!(project.read("out/script.js"), project.read("../case.js"));
    let journal: Vec<Value> =
        project.read("out/journal.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(journal[1]["issued"]["agent"]["prompt"], "<<a>>");
    assert_has(&project.read("out/transcripts/agent-1.jsonl"), "needle");
    assert_has(&project.convoke(&["export", id(&first), "out"], 2).err, "--force");
}

#[test]
fn text_from_scripts_and_models_never_reaches_a_terminal_as_commands() {
    let project = Project::new();
    project.model.script(|_| Reply::refuse(400, "\u{1b}]0;title\u{7}"));
    let script = project.script(
        r"phase('\x1b[2J'); log('\x1b[31m'); await agent('\x1b[H', { label: '\x9bA\n' }); throw new Error('\x1b[5m')",
    );
    let ran = project.convoke(&["run", &script], 1);
    let shown = [&["show", "case"][..], &["show", "case", "--agent", "1"], &["check", &script]]
        .map(|it| project.convoke(it, 0).out);
    for text in [&ran.err].into_iter().chain(&shown) {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[test]
fn only_the_newest_finished_runs_of_a_project_are_kept() {
    let project = Project::new();
    project.write(
        project.state.join("config.toml"),
        format!("keep_runs = 2\n{}", project.read(project.state.join("config.toml"))),
    );
    project.model.script(|request| request.steps(&[bash("touch made")]));
    let with_work = project.run("await agent('<<a>>', { isolation: 'worktree' })", &[], 0);
    let paused = project.run("await checkpoint('Go?')", &[], 4);
    let elsewhere = Process::spawn(project.command(&["run", &project.script(""), "--json"]).current_dir(&project.root))
        .finish(0)
        .json();
    let plain = [(); 4].map(|()| project.run("", &[], 0));
    let kept = project.json(&["ls"], 0);
    let kept: Vec<_> = kept.as_array().unwrap().iter().map(id).collect();
    assert_eq!(kept, [&plain[3], &plain[2], &elsewhere, &paused, &with_work].map(id));
}

#[test]
fn a_run_grows_old_from_its_end_and_not_from_its_start() {
    let project = Project::new();
    project.write(
        project.state.join("config.toml"),
        format!("keep_runs = 2\n{}", project.read(project.state.join("config.toml"))),
    );
    let long = project.run("await checkpoint('Go?')", &[], 4);
    let _short = [(); 2].map(|()| project.run("", &[], 0));
    project.convoke(&["answer", id(&long), "true"], 0);
    project.convoke(&["resume", id(&long)], 0);
    let last = project.run("", &[], 0);
    let kept = project.json(&["ls"], 0);
    assert_eq!(kept.as_array().unwrap().iter().map(id).collect::<Vec<_>>(), [&last, &long].map(id));
}

#[test]
fn completions_know_the_commands() {
    assert_has(&Project::new().convoke(&["completions", "zsh"], 0).out, "--keep-failures");
}
