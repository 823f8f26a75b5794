//! Scripts as people write and save them, from the file to the model and back.

use std::fs::File;

use crate::harness::*;

const SCHEMA: &str = "{ type: 'object', properties: { n: { type: 'integer', minimum: 1 } }, required: ['n'] }";

#[test]
fn a_script_runs_the_same_by_path_name_or_pipe_however_it_was_saved() {
    let project = Project::new();
    let plain = format!("{META}return agent(`<<a>> one\ntwo`)\n");
    for saved in [plain.clone(), plain.replace('\n', "\r\n"), format!("\u{feff}{}", plain.replace('\n', "\r\n"))] {
        let path = project.write(".claude/workflows/saved.js", saved);
        for source in [path.as_str(), "saved", "case", "-"] {
            let output = Process::spawn(project.command(&["run", source]).stdin(File::open(&path).unwrap())).finish(0);
            assert_eq!(output.out, "re:a\n");
        }
    }
    let requests = project.model.requests();
    assert!(requests.len() == 12 && requests.iter().all(|request| request.prompt == requests[0].prompt));
    assert_has(&requests[0].prompt, "one\ntwo");
}

#[test]
fn errors_name_their_line() {
    let project = Project::new();
    assert_has(&project.convoke(&["run", &project.script("await agent('a');\nconst = 1;")], 2).err, "case.js:3:7");
    assert_eq!(project.json(&["ls"], 0), json!([]));

    let script = project.script("await agent('<<a>> avoid Date.now()'); // and Math.random()\nreturn Date.now()");
    let error = project.convoke(&["run", &script], 1).err;
    assert_has(&error, "case.js:3:");
    assert_has(&error, "return Date.now()");
    assert_eq!(project.model.requests().len(), 1);
}

#[test]
fn args_arrive_as_they_were_meant() {
    let project = Project::new();
    let file = format!("@{}", project.write("args.json", "\u{feff}{\"z\": 1,\r\n \"a\": [true]}\r\n"));
    let args =
        |flags: &[&str]| project.run("return args === undefined ? 'absent' : args", flags, 0)["result"].to_string();
    assert_eq!(args(&[]), r#""absent""#);
    assert_eq!(args(&["--args", &file]), r#"{"z":1,"a":[true]}"#);
    assert_eq!(args(&["--args", "- a list item"]), r#""- a list item""#);
    assert_eq!(args(&["fix", "it"]), r#""fix it""#);
    assert_eq!(args(&["topic=two words", "x"]), r#"{"topic":"two words","_":"x","_raw":"topic=two words x"}"#);
}

#[test]
fn partial_success_is_not_shown_as_success() {
    let project = Project::new();
    project.model.script(|request| {
        if [2, 7].contains(&index(request)) { Reply::refuse(400, "no-such-thing") } else { Reply::default() }
    });
    let script = project.script(&format!("return ({}).filter(Boolean).length", fan_out(10)));
    let Output { out, err } = project.convoke(&["run", &script], 3);
    assert_eq!(out, "8\n");
    for part in ["completed with 2 failures", "8/10 done", "#3 n2: ", "#8 n7: ", "no-such-thing"] {
        assert_has(&err, part);
    }
    assert_has(&project.convoke(&["ls"], 0).out, "completed with 2 failures");
    assert_eq!(project.json(&["run", &script, "--allow-failures"], 0)["failures"].as_array().unwrap().len(), 2);
}

#[test]
fn an_agent_that_never_fits_its_schema_fails_alone() {
    let project = Project::new();
    project.model.script(|request| {
        Reply::call("structured_output", if request.tag == "2" { json!({}) } else { json!({ "n": 1 }) })
    });
    let run = project.run(
        &format!("return parallel([0, 1, 2, 3, 4].map(i => () => agent(`<<${{i}}>>`, {{ schema: {SCHEMA} }})))"),
        &[],
        3,
    );
    assert_eq!(run["result"], json!([{ "n": 1 }, { "n": 1 }, null, { "n": 1 }, { "n": 1 }]));
    assert_eq!((&run["failures"][0]["code"], project.model.tags()["2"]), (&json!("SCHEMA_NONCOMPLIANCE"), 3));
    assert_eq!(
        project.convoke(&["show", id(&run), "--agent", "3"], 0).out.matches("Calls structured_output").count(),
        3
    );
}

#[test]
fn each_provider_api_drives_real_tools() {
    for api in Api::ALL {
        let project = Project::new();
        project.write(
            project.state.join("config.toml"),
            format!("model = \"p/m\"\n{}", project.model.provider_toml("p", api)),
        );
        let edit = Reply::call("edit", json!({ "path": "a.txt", "old_string": "needle", "new_string": "thread" }));
        project.model.script(move |request| request.steps(&[edit.clone(), bash("cat a.txt")]));
        let run = project.run("return agent('<<a>>')", &[], 0);
        assert_has(run["result"].as_str().unwrap(), "thread");
        assert_eq!((&run["usage"]["total"], project.read("a.txt").as_str()), (&json!(330), "thread\n"), "{api:?}");
    }
}

#[test]
fn a_key_variable_is_all_the_setup_needed() {
    let project = Project::new();
    project.write(project.state.join("config.toml"), "");
    let mut command = project.command(&["run", &project.script("return agent('<<a>>', { model: 'haiku' })"), "--json"]);
    command.env("ANTHROPIC_API_KEY", "k").env("ANTHROPIC_BASE_URL", project.model.base_url(Api::Anthropic));
    let run = Process::spawn(&mut command).finish(0).json();
    assert_has(&project.model.requests()[0].model, "haiku");
    assert!(run["usage"]["cost"].as_f64().unwrap() > 0.0);
}

#[test]
fn models_and_effort_reach_the_provider() {
    let project = Project::new();
    project.configure("[tiers]\nsmall = \"local/s:low\"");
    let body = "for (const o of [{}, { model: 'haiku' }, { tier: 'small', effort: 'high' }, { tier: 'big', colour: 1 }]) await agent('<<a>>', o)";
    let notes = project.convoke(&["run", &project.script(body)], 0).err;
    let sent: Vec<_> =
        project.model.requests().iter().map(|it| json!([it.model, it.body["reasoning_effort"]])).collect();
    assert_eq!(json!(sent), json!([["m1", null], ["s", "low"], ["s", "high"], ["m1", null]]));
    assert_has(&notes, "no option \"colour\"");
    assert_has(&notes, "no model is set for the tier \"big\"");
    assert_eq!(project.run("return agent('<<a>>', { effort: 'heroic' })", &[], 1)["error"]["code"], "INVALID_ARGUMENT");
}

#[test]
fn a_tool_that_is_not_allowed_is_refused_without_asking_anyone() {
    let project = Project::new();
    project
        .model
        .script(|request| request.steps(&[Reply::call("read", json!({ "path": "a.txt" })), bash("touch made")]));
    project.run("return agent('<<a>>', { disallowedTools: ['Bash'] })", &[], 0);
    let last = project.model.wait_for(3);
    assert_has(&last.results[0], "needle");
    assert!(!last.tools.contains(&"bash".to_owned()) && !project.repo.join("made").exists());
}

#[test]
fn an_agent_cannot_start_a_run_outside_its_parents_limits() {
    let project = Project::new();
    let inner = project.write("inner.js", format!("{META}return agent('<<inner>>')"));
    let command = format!("CONVOKE_HOME={} {} run {inner}", project.state.display(), env!("CARGO_BIN_EXE_convoke"));
    project.model.script(move |request| {
        request.steps(&[Reply::call("workflow", json!({ "scriptPath": "inner.js" })), bash(&command)])
    });
    project.run("return agent('<<outer>>')", &[], 0);
    assert_eq!((project.model.tags().len(), project.json(&["ls"], 0).as_array().unwrap().len()), (1, 1));
}

#[test]
fn a_runaway_script_fails_within_the_configured_limits() {
    let project = Project::new();
    project.configure("[limits]\nscript_stretch = \"300ms\"\nscript_memory_mb = 16");
    for body in ["while (true) {}", "const kept = []; while (true) kept.push(new Array(1e5).fill(0))"] {
        assert_eq!(project.run(body, &[], 1)["error"]["code"], "SCRIPT_LIMIT_EXCEEDED", "{body}");
    }
}

#[test]
fn a_call_that_fails_is_blamed_where_it_begins() {
    let project = Project::new();
    let body = "const label = 'é';\nconst { a } = await agent(\n  `${label}`,\n  { model: 'nowhere/m', label },\n);";
    assert_has(project.run(body, &[], 1)["error"]["location"].as_str().unwrap(), "case.js:3:21");
}
