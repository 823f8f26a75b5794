//! `models`, `doctor`, `setup`, and the settings that omp supplies.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::harness::*;

#[test]
fn setting_a_tier_keeps_the_rest_of_the_file() {
    let project = Project::new();
    project.configure("\n# Cheap work.\n[tiers]\nsmall = \"local/old\" # for now");
    let file = project.state.join("config.toml");
    let before = format!("\u{feff}{}", project.read(&file).replace('\n', "\r\n"));
    project.write(&file, &before);
    project.convoke(&["models", "set", "small", "LOCAL/s:low"], 0);
    assert_eq!(project.read(&file), before.replace("local/old", "local/s:low"));
    assert_has(&project.convoke(&["models", "set", "big", "locl/b"], 2).err, "Did you mean \"local\"?");

    project.run("await agent('<<a>>', { tier: 'small' })", &[], 0);
    let request = project.model.wait_for(1);
    assert_eq!(json!([request.model, request.body["reasoning_effort"]]), json!(["s", "low"]));
    assert!(project.json(&["models", "unset", "small"], 0)["tiers"]["small"]["model"].is_null());
}

#[test]
fn suggestions_stay_with_the_provider_and_fill_only_the_gaps() {
    let project = Project::new();
    project.write(project.state.join("config.toml"), "[tiers]\nbig = \"ollama/mine\"\n");
    project.set_env("OPENAI_API_KEY", "unused");
    let listed = project.json(&["models", "suggest", "--save"], 0);
    let price = |tier: &str| {
        let id = listed["tiers"][tier]["suggested"].as_str().unwrap().strip_prefix("openai/").unwrap();
        listed["models"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap()["price"]["output"].as_f64()
    };
    assert!(price("small") < price("medium") && price("medium") < price("big"));
    assert_eq!(listed["tiers"]["small"]["model"], listed["tiers"]["small"]["suggested"]);
    assert_eq!(listed["tiers"]["big"]["model"], "ollama/mine");
}

#[test]
fn omp_supplies_what_the_configuration_leaves_unset() {
    let project = Project::new();
    project.configure("[tiers]\nsmall = \"local/own\"\n[limits]\nconcurrency = 2");
    let tiers = json!({ "tiers": { "small": "local/s", "big": "local/b:high", "medium": "some-login/m" } });
    project.write("../home/.omp/workflows/model-tiers.json", tiers.to_string());
    let settings = json!({ "defaultConcurrency": 1, "defaultTokenBudget": 1, "excludeSubagentTools": ["Bash"] });
    let file = project.write("../home/.omp/workflows/settings.json", settings.to_string());
    // Not a place that omp reads, and no repository may set anything.
    project.write(".omp/workflows/model-tiers.json", r#"{"tiers": {"big": "local/theirs"}}"#);
    assert_eq!(project.run("return budget.total", &[], 0)["result"], 1);

    let body = "for (const tier of ['small', 'big', undefined]) await agent('<<a>>', { tier })";
    assert_has(&project.start_run(body, &["--no-budget"]).finish(0).err, "some-login/m");
    let requests = project.model.requests();
    assert_eq!(requests.iter().map(|it| it.model.as_str()).collect::<Vec<_>>(), ["own", "b", "m1"]);
    assert!(requests[0].tools.contains(&"read".into()) && !requests[0].tools.contains(&"bash".into()));

    project.write(file, "{\n  \"defaultConcurrency\": ,\n}");
    for flags in [&[][..], &["--detach"]] {
        assert_has(&project.start_run("return 1", flags).finish(0).err, "settings.json:2");
    }
    project.await_rest();
}

#[test]
fn a_server_keeps_from_agents_what_its_client_excludes_too() {
    let project = Project::new();
    let settings = |tools| {
        project.write("../home/.omp/workflows/settings.json", json!({ "excludeSubagentTools": tools }).to_string())
    };
    settings("Write");
    let _server = project.serve(&[]);
    settings("Bash");
    let run = project.run("await agent('<<a>>')", &[], 0);
    let tools = &project.model.wait_for(1).tools;
    assert_eq!(["read", "write", "bash"].map(|tool| tools.contains(&tool.into())), [true, false, false]);
    assert_eq!(project.resume(&run, &[]).0["counts"]["reused"], 1);
}

#[test]
fn doctor_names_each_problem_with_its_fix() {
    let project = Project::new();
    assert_has(&project.convoke(&["doctor", "--live"], 0).out, "local/m1 answered");
    assert_eq!(project.json(&["ls"], 0), json!([]));
    project.model.script(|_| Reply::refuse(401, "authentication_error"));
    project.convoke(&["doctor"], 0);
    assert_has(&project.convoke(&["doctor", "--live"], 1).out, "LOCAL_KEY");
    project.configure("[tiers]\nbig = \"openai/gpt\"");
    assert_has(&project.convoke(&["doctor"], 1).out, "Set OPENAI_API_KEY");
    project.configure("oops");
    assert_has(&project.convoke(&["doctor"], 1).out, "config.toml:");

    project.configure("");
    let _server = project.serve(&[]);
    project.set_env("CONVOKE_TOKEN", &project.token("eve", "viewer"));
    assert_has(&project.convoke(&["doctor"], 0).out, "cannot start runs");
    project.set_env("CONVOKE_TOKEN", "not-the-token-of-this-server");
    assert_eq!(project.json(&["doctor"], 1)["checks"][0]["level"], "problem");
}

#[test]
fn setup_for_claude_touches_only_its_own_entry_and_skills() {
    let project = Project::new();
    let rest = r#""history": ["\ud83d", 1e400, 12345678901234567890123],   "theme":"dark""#;
    let real =
        project.write("../dotfiles/claude.json", format!(r#"{{"mcpServers": {{"other": {{"url": "x"}}}}, {rest}}}"#));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&real, project.root.join("home/.claude.json")).unwrap();
    let theirs = project.write("../home/.claude/skills/workflow-patterns/SKILL.md", "my own");

    assert_eq!(project.json(&["setup", "claude"], 0)["left"].as_array().unwrap().len(), 1);
    let written = project.read(&real);
    [rest, "\"other\"", env!("CARGO_BIN_EXE_convoke")].iter().for_each(|part| assert_has(&written, part));
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(project.json(&["setup", "claude"], 0)["changed"], false);

    let skill = project.root.join("home/.claude/skills/workflow-authoring");
    assert_has(&project.read(skill.join("SKILL.md")), "name: workflow-authoring");
    let edited = project.write(skill.join("examples/map-reduce.js"), "edited");
    project.convoke(&["setup", "claude"], 0);
    project.convoke(&["setup", "claude", "--remove"], 0);
    assert_eq!([project.read(edited), project.read(theirs)], ["edited", "my own"]);
    assert!(!skill.join("SKILL.md").exists() && !project.read(&real).contains("convoke"));

    project.write(&real, "{\n\"broken\": }");
    assert_has(&project.convoke(&["setup", "claude"], 2).err, "line 2");
    assert_eq!(project.read(&real), "{\n\"broken\": }");
}

#[test]
fn setup_for_codex_passes_keys_by_name_and_can_be_undone() {
    let project = Project::new();
    let before = "# Mine.\nmodel = \"x\"   # pinned\n\n[mcp_servers.other]\ncommand = \"other\"\n";
    let file = project.write("../home/.codex/config.toml", before);
    project.convoke(&["setup", "codex"], 0);
    let written = project.read(&file);
    assert!(
        written.starts_with(before) && written.contains("\"LOCAL_KEY\"") && !written.contains("the-key"),
        "{written}"
    );
    assert_eq!(project.json(&["setup", "codex"], 0)["changed"], false);
    project.convoke(&["setup", "codex", "--remove"], 0);
    assert_eq!(project.read(&file), before);
    assert_eq!(fs::read_dir(project.root.join("home/.codex/skills")).unwrap().count(), 0);
}

#[test]
fn a_slip_in_omps_settings_does_not_lift_a_budget_or_an_exclusion() {
    let project = Project::new();
    for text in [r#"{ "excludeSubagentTools": ["bash"], }"#, r#"{ "defaultTokenBudget": "500k" }"#] {
        project.write("../home/.omp/workflows/settings.json", text);
        assert_has(&project.start_run("return 1", &[]).finish(2).err, "settings.json:1");
    }
    project.configure("[limits]\ntoken_budget = 5");
    assert_eq!(project.run("return budget.total", &[], 0)["result"], 5);
}
