//! `omp -p`.

use super::*;

fn print(project: &Project, arguments: &[&str]) -> Output {
    Process::spawn(&mut omp(project, &[&["-p"], arguments].concat())).finish(0)
}

#[test]
fn agents_get_the_conversations_model_level_and_key_and_the_key_is_never_stored() {
    let project = with_plugin();
    // omp loads this into its environment, where it must not reach Convoke.
    project.write(".env", format!("CONVOKE_BIN={}\n", project.root.join("not-convoke").display()));
    script(&project, "return [await agent('<<a>>'), budget.total]", |_| Reply::text("from the agent"));
    let out = print(&project, &["--model", "mock/m2", "--thinking", "high", "go on +5k"]).out;
    assert_has(&out, r#"["from the agent",5000]"#);

    let (conversation, agents) = (requests(&project, true), requests(&project, false));
    assert!(conversation[0].tools.contains(&"workflow_control".into()));
    assert_has(&conversation[0].system, "workflow-authoring");
    let [agent] = &agents[..] else { panic!("{agents:?}") };
    assert_eq!(json!([agent.model, agent.body["reasoning_effort"]]), json!(["m2", "high"]));
    assert_eq!(agent.headers["authorization"], format!("Bearer {KEY}"));
    let run = project.latest();
    assert!(agent.tools.contains(&"store_put".into()), "the native runner has that name for it");
    assert!((run["usage"]["cost"].as_f64().unwrap() - 0.00012).abs() < 1e-9, "{run}");
    Process::spawn(project.program("grep").args(["-r", KEY]).arg(&project.state)).finish(1);
}

#[test]
fn a_login_that_only_omp_can_use_takes_the_omp_runner() {
    let project = with_plugin();
    configure(&project, json!({ "apiKey": KEY, "headers": { "x-gateway": "needed" } }));
    project.write(project.state.join("config.toml"), "[runners.omp]\nenv = { OTEL_SDK_DISABLED = 'true' }");
    script(&project, "return agent('<<a>>')", |_| Reply::text("from omp"));
    assert_has(&print(&project, &["--model", "mock/m2", "go on"]).out, "from omp");
    let agent = &requests(&project, false)[0];
    assert_eq!(json!([agent.model, agent.headers["x-gateway"]]), json!(["m2", "needed"]));
}

#[test]
fn a_linked_plugin_runs_a_saved_workflow_on_a_server_which_never_sees_omps_key() {
    let project = without_plugin();
    project.configure("");
    Process::spawn(&mut omp(&project, &["plugin", "link", concat!(env!("CARGO_MANIFEST_DIR"), "/plugin")])).finish(0);
    project.set_env("CONVOKE_BIN", env!("CARGO_BIN_EXE_convoke"));
    project.write(".convoke/workflows/greet.js", format!("{META}return `${{await agent('<<a>>')}} ${{args.who}}`"));
    project.model.script(|_| Reply::text("hello"));
    let _server = project.serve(&[]);
    assert_has(&print(&project, &["/greet who=you"]).out, "hello you");
    assert_eq!(project.model.requests()[0].headers["authorization"], "Bearer the-key");
    assert_eq!(project.latest()["startedBy"], "admin");
}

#[test]
fn a_command_takes_a_budget_keeps_the_consoles_token_from_agents_and_exits_with_1_if_a_call_failed() {
    let project = with_plugin();
    project.set_env("OMP_WORKFLOW_WEB_TOKEN", "the-token-of-the-console");
    let body = "return JSON.stringify([args, budget.total, await agent('<<env>>'), await agent('<<bad>>')])";
    project.write(".convoke/workflows/nightly.js", format!("{META}{body}"));
    project.model.script(|request| match request.tag.as_str() {
        "env" => request.steps(&[bash("printf %s ${OMP_WORKFLOW_WEB_TOKEN-withheld}")]),
        _ => Reply::refuse(400, "invalid_request_error"),
    });
    let said = Process::spawn(&mut omp(&project, &["-p", "/nightly all of it +5k"])).finish(1).err;
    assert_has(&said, r#"["all of it",5000,"withheld",null]"#);
}

#[test]
fn omps_own_subagents_have_no_workflow_tool_and_spend_from_the_turns_budget() {
    let project = with_plugin();
    project.write("../home/.omp/agent/config.yml", format!("{CONFIG}async:\n  enabled: false\n"));
    let task = Reply::call("task", json!({ "context": "None.", "tasks": [{ "agent": "task", "task": "Look." }] }));
    project.model.script(move |request| match is_of_conversation(request) {
        true => request.steps(&[task.clone(), task.clone()]),
        false => Reply::call("yield", json!({ "data": "seen" })),
    });
    // Each reply has 10 tokens, and omp asks before it tells of the reply that made the call.
    assert_has(&print(&project, &["delegate +15"]).out, "A subagent was not started");
    assert!(requests(&project, false)[0].tools.contains(&"yield".into()));
}

#[test]
fn a_binary_that_is_missing_or_of_another_version_is_named_with_the_fix() {
    let project = with_plugin();
    script(&project, "return 1", |_| Reply::default());
    let other = project.write("../other", "#!/bin/sh\necho '{\"protocol\":0}'\nexec cat\n");
    Process::spawn(project.program("chmod").args(["+x", &other])).finish(0);
    for (binary, fault) in [(format!("{other}-gone"), "Cannot start"), (other, "is not the version")] {
        project.set_env("CONVOKE_BIN", &binary);
        let out = print(&project, &["go on"]).out;
        assert!(out.contains(fault) && out.contains("convoke setup"), "{out}");
    }
    assert_has(&Process::spawn(&mut omp(&project, &["-p", "/nightly"])).finish(1).err, "convoke setup");
}

#[test]
fn setup_takes_out_all_that_it_put_in() {
    let project = with_plugin();
    assert_eq!(project.json(&["setup", "omp"], 0)["changed"], false);
    project.convoke(&["setup", "omp", "--remove"], 0);
    for folder in ["extensions", "skills"] {
        assert_eq!(project.root.join("home/.omp/agent").join(folder).read_dir().unwrap().count(), 0);
    }
}

#[test]
fn each_built_in_is_a_command() {
    let project = with_plugin();
    project.model.script(|_| Reply::text("a considered view"));
    assert_has(&print(&project, &["/multi-perspective caching"]).out, "a considered view");

    project.write("a.txt", "changed\n");
    project.model.script(|_| Reply::refuse(400, "invalid_request_error"));
    for (command, failure) in [
        ("/code-review", "every finder failed"),
        ("/deep-research why", "No source could be read"),
        ("/adversarial-review look", "the investigator failed"),
        ("/codebase-audit . leaks", "Nothing was audited"),
    ] {
        assert_has(&Process::spawn(&mut omp(&project, &["-p", command])).finish(1).err, failure);
    }
}

#[test]
fn a_run_from_elsewhere_is_paused_and_watched() {
    let project = with_plugin();
    project.configure("");
    let gate = hold(&project);
    let run = project.run("await agent('<<a>>'); await agent('<<b>>')", &["--detach"], 0);
    project.model.wait_for(1);
    assert_has(&print(&project, &[&format!("/workflows pause {}", id(&run))]).out, "paus");
    gate.open();
    let watched = Process::spawn(&mut omp(&project, &["-p", &format!("/workflows watch {}", id(&run))])).wait().1;
    assert_has(&(watched.out + &watched.err), "paused");
    assert_eq!(project.model.requests().len(), 1);
}
