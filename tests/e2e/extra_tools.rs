//! Skills, MCP servers and search keys, as a native agent meets them.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    process::Stdio,
};

use crate::harness::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/notes-server.mjs");

fn with_notes() -> Project {
    let project = Project::new();
    project.configure(&format!("[mcp_servers.notes]\ncommand = ['node', '{SERVER}']\npass_env = ['NOTES_TOKEN']"));
    project
}

/// Runs `body` with some secrets in its environment.
fn run(project: &Project, body: &str, code: i32) -> Value {
    let mut command = project.command(&["run", &project.script(body), "--json"]);
    Process::spawn(command.env("NOTES_TOKEN", "notes-pass").env("BRAVE_API_KEY", "brave-pass")).finish(code).json()
}

fn extra_tools(project: &Project, tag: &str) -> Vec<String> {
    let request = project.model.requests().into_iter().find(|request| request.tag == tag).unwrap();
    request.tools.iter().filter_map(|name| name.strip_prefix("mcp__")).map(String::from).collect()
}

#[test]
fn agents_share_one_confined_server_that_alone_has_its_secret() {
    let project = with_notes();
    let save = |path: &str| Reply::call("mcp__notes__save", json!({ "path": path }));
    project.model.script(move |request| match request.tag.as_str() {
        "out" => request.steps(&[save("../outside")]),
        "env" => request.steps(&[bash("echo \"[$NOTES_TOKEN$BRAVE_API_KEY]\"")]),
        tag => request.steps(&[save(tag)]),
    });
    let body = "return [await agent('<<a>>'), await agent('<<b>>'), await agent('<<out>>'), await agent('<<env>>')]";
    let result = &run(&project, body, 0)["result"];
    assert_eq!(result[0], result[1]);
    assert_has(result[0].as_str().unwrap(), " notes-pass undefined");
    assert_has(result[2].as_str().unwrap(), "failed: E");
    assert_eq!((project.read("b").as_str(), &result[3]), ("saved", &json!("[]\n")));
    assert_eq!(extra_tools(&project, "a"), ["notes__look", "notes__save"]);
}

#[test]
fn a_server_that_crashes_is_started_again_for_the_next_call() {
    let project = with_notes();
    let save = |path: &str| Reply::call("mcp__notes__save", json!({ "path": path }));
    project.model.script(move |request| request.steps(&[save("crash"), save("a"), save("b")]));
    run(&project, "return agent('<<a>>')", 0);
    let results = &project.model.wait_for(4).results;
    assert_has(&results[0], "exited with status 9");
    assert_eq!((project.read("b").as_str(), &results[1]), ("saved", &results[2]));
}

#[test]
fn a_server_that_has_no_handshake_is_used_too() {
    let project = Project::new();
    project.configure(&format!("[mcp_servers.notes]\ncommand = ['node', '{SERVER}', 'modern']"));
    project.model.script(|request| request.steps(&[Reply::call("mcp__notes__save", json!({ "path": "a" }))]));
    run(&project, "return agent('<<a>>')", 0);
    assert_eq!(project.read("a"), "saved");
}

#[test]
fn limits_bind_a_server_s_tools() {
    let project = with_notes();
    project.write(".claude/agents/saver.md", "---\ntools: Read, mcp__notes__save\n---\nSave.");
    project.model.script(|request| request.steps(&[Reply::call("mcp__notes__look", json!({ "path": request.tag }))]));
    let body = "return parallel([{ readOnly: true }, { agentType: 'saver' }, { disallowedTools: ['mcp__notes'] },
        { disallowedTools: ['save', 'mcp__notes__lo*'] }].map((options, i) => () => agent(`<<n${i}>>`, options)))";
    run(&project, body, 0);
    let offered = ["n0", "n1", "n2", "n3"].map(|tag| extra_tools(&project, tag).join(" "));
    assert_eq!(offered, ["notes__look", "notes__save", "", ""]);
    // Not even a tool that claims only to read.
    assert_eq!(project.git(&["status", "--short"]), "?? .claude/");
}

#[test]
fn a_server_over_http_gets_its_token_and_one_that_is_down_hides_no_other() {
    let project = Project::new();
    let mut server =
        project.program("node").args([SERVER, "http"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    project.configure(&format!(
        "[mcp_servers.far]\nurl = 'http://127.0.0.1:{port}/mcp'\nbearer_token_env = 'NOTES_TOKEN'\n\
         [mcp_servers.down]\ncommand = ['sh', '-c', 'echo no database >&2; exit 7']"
    ));
    project.write(".claude/agents/needy.md", "---\ntools: mcp__down__query\n---\nQuery.");
    project.model.script(|request| request.steps(&[Reply::call("mcp__far__look", json!({}))]));
    let ran = run(&project, "return [await agent('<<a>>'), await agent('<<b>>', { agentType: 'needy' })]", 3);
    assert_has(ran["result"][0].as_str().unwrap(), "Bearer notes-pass");
    assert_has(&project.model.wait_for(1).prompt, "no database");
    assert_has(ran["failures"][0]["message"].as_str().unwrap(), "exited with status 7, after saying: no database");
    server.wait().unwrap();
}

#[test]
fn the_user_hears_once_of_a_server_that_is_down() {
    let project = Project::new();
    project.configure("[mcp_servers.down]\ncommand = ['sh', '-c', 'echo no database >&2; exit 7']");
    let said = project.start_run(&format!("return {}", fan_out(3)), &[]).finish(0).err;
    assert_eq!(said.matches("no database").count(), 1, "{said}");
}

#[test]
fn skills_are_listed_and_opened_but_lead_nowhere_else() {
    let project = Project::new();
    project.write(
        ".claude/skills/deploy/SKILL.md",
        "\u{feff}---\r\nname: deploy\r\ndescription: >-\r\n  Ships it: with\r\n  care\r\n---\r\nProject steps",
    );
    project.write("../home/.claude/skills/deploy/SKILL.md", "---\ndescription: Shadowed\n---\nUser steps");
    project.write("../home/.claude/skills/manual/SKILL.md", "---\ndisable-model-invocation: true # mine\n---\nBy hand");
    project.write(project.state.join("skills/style/SKILL.md"), "---\ndescription: \"House style\"\n---\nSee more.md");
    project.write(project.state.join("skills/style/more.md"), "More style");
    project.write("../private/SKILL.md", "---\ndescription: Private\n---\n");
    symlink(project.root.join("private"), project.repo.join(".claude/skills/linked")).unwrap();

    let calls = Reply::call("skill", json!({ "name": "deploy" }))
        .and_call("skill", json!({ "name": "style", "path": "more.md" }))
        .and_call("skill", json!({ "name": "style", "path": "../../config.toml" }));
    project.model.script(move |request| request.steps(std::slice::from_ref(&calls)));
    project.run("await agent('<<a>>'); await agent('<<b>>', { disallowedTools: ['Skill'] })", &[], 0);
    let (allowed, denied) = (project.model.wait_for(2), project.model.wait_for(4));
    assert_has(&allowed.raw, r#"fits yours.\n- deploy: Ships it: with care\n- style: House style""#);
    for (result, part) in allowed.results.iter().zip(["Project steps", "More style", "not one of its files"]) {
        assert_has(result, part);
    }
    assert_has(&denied.results[0], "has no tool `skill`");
}
