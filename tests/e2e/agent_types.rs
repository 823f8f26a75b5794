//! Agent definitions: where they are found, what they set, and what a broken one does.

use std::{fs, os::unix::fs::symlink, sync::Arc};

use crate::harness::*;

fn call(name: &str) -> String {
    format!("return agent('<<a>>', {{ agentType: '{name}' }})")
}

/// What the model is sent for one call with these options.
#[track_caller]
fn sent(project: &Project, options: &str) -> Arc<Request> {
    project.model.clear();
    project.run(&format!("return agent('<<a>>', {{ {options} }})"), &[], 0);
    project.model.requests().remove(0)
}

#[track_caller]
fn role(project: &Project, name: &str) -> String {
    sent(project, &format!("agentType: '{name}'")).prompt.clone()
}

/// Why a call is refused. Nothing reaches the model.
#[track_caller]
fn refusal(project: &Project, name: &str) -> String {
    project.model.clear();
    let run = project.run(&call(name), &[], 1);
    assert_eq!((&run["error"]["code"], project.model.requests().len()), (&json!("UNKNOWN_AGENT_TYPE"), 0));
    run["error"]["message"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn a_definition_sets_what_the_call_leaves_open() {
    let project = Project::new();
    project.configure("[tiers]\nsmall = \"local/tiny\"");
    let text = "\u{feff}---\r\nname: Strict Reviewer\r\ndescription: Use when: asked\r\ntools: Read, Grep, Glob\r\n\
                disallowed-tools: Glob\r\nmodel: local/r:medium\r\neffort: low\r\n---\r\nBe strict.\r\n";
    project.write(".claude/agents/review/rev.md", text);
    let seen = |options: &str| {
        let request = sent(&project, &format!("agentType: 'strict-reviewer', {options}"));
        assert_has(&request.prompt, "Be strict.");
        let tools: Vec<_> = request.tools.iter().filter(|tool| !tool.starts_with("store_")).collect();
        json!([request.model, request.body["reasoning_effort"], tools])
    };
    assert_eq!(seen("tier: 'small'"), json!(["r", "low", ["read", "grep"]]));
    assert_eq!(seen("effort: 'high', disallowedTools: ['Grep']"), json!(["r", "high", ["read"]]));
    assert_eq!(seen("model: 'local/own:high'"), json!(["own", "high", ["read", "grep"]]));

    project.write(".claude/agents/review/rev.md", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(seen(""), json!(["r", "low", ["read", "grep"]]));
}

#[test]
fn a_definition_can_isolate_its_agent() {
    let project = Project::new();
    project.write(".convoke/agents/fixer.md", "---\nisolation: worktree\n---\nFix it.");
    project.model.script(|request| request.steps(&[bash("echo fixed > a.txt; cat a.txt")]));
    assert_has(&project.run(&call("fixer"), &[], 0)["result"].to_string(), "fixed");
    assert_eq!(project.read("a.txt"), "needle\n");
}

#[test]
fn the_nearest_definition_wins() {
    let mut project = Project::new();
    let folders =
        ["sub/.claude", ".convoke", ".omp", ".claude", "../home/convoke", "../home/.omp/agent", "../home/.claude"];
    let files = folders.map(|folder| project.write(format!("{folder}/agents/explore.md"), format!("From {folder}!")));
    project.write("../.claude/agents/explore.md", "From above the repository!");
    project.repo.push("sub");
    for (folder, file) in folders.iter().zip(files) {
        assert_has(&role(&project, "Explore"), &format!("From {folder}!"));
        fs::remove_file(file).unwrap();
    }
    assert_has(&role(&project, "Explore"), "You find things");
}

#[test]
fn plugins_give_scoped_names() {
    let project = Project::new();
    let cache = project.root.join("home/.claude/plugins/cache");
    project.write(cache.join("kit/2/agents/review/sec.md"), "---\nname: security\n---\nSee ${CLAUDE_PLUGIN_ROOT}/x.");
    project.write(cache.join("kit/1/agents/review/sec.md"), "---\nname: security\n---\nOld.");
    project.write(cache.join("own/.claude-plugin/plugin.json"), r#"{ "name": "own", "agents": ["./roles/a.md"] }"#);
    project.write(cache.join("own/roles/a.md"), "Listed.");
    project.write(cache.join("bad/.claude-plugin/plugin.json"), "{\n,");
    let registry = json!({ "version": 2, "plugins": {
        "bad@market": [{ "scope": "user", "installPath": cache.join("bad") }],
        "kit@market": [
            { "scope": "user", "installPath": cache.join("kit/1") },
            { "scope": "project", "projectPath": project.repo, "installPath": cache.join("kit/2") },
        ],
        "own@market": [{ "scope": "user", "installPath": cache.join("own") }],
        "far@market": [{ "scope": "local", "projectPath": "/elsewhere", "installPath": cache.join("kit/1") }],
    } });
    project.write("../home/.claude/plugins/installed_plugins.json", registry.to_string());
    assert_has(&role(&project, "kit:review:security"), &format!("See {}/kit/2/x.", cache.display()));
    assert_has(&role(&project, "own:a"), "Listed.");
    assert_has(&refusal(&project, "security"), "Did you mean \"kit:review:security\"?");
    assert_has(&refusal(&project, "far:review:security"), "there is no agent type");
    assert_has(&refusal(&project, "bad:x"), "line 2");
}

#[test]
fn a_broken_definition_keeps_its_name_and_hides_no_other() {
    let project = Project::new();
    project.write(".claude/agents/a.md", "---\nname: reviewer\ntools: [Read\n---\nReview.");
    project.write(".claude/agents/b.md", "---\nname: general-purpose\ntools: Read\n");
    project.write(".claude/agents/c.md", format!("---\nname: Plan\n---\n{}", "long ".repeat(60_000)));
    project.write(".claude/agents/good.md", "Be good.");
    project.write("../home/.claude/agents/reviewer.md", "Do anything.");
    assert_has(&refusal(&project, "reviewer"), "a.md:3: `tools`");
    assert_has(&refusal(&project, "general-purpose"), "b.md:1: the front matter never ends");
    assert_has(&refusal(&project, "Plan"), "c.md is over 256 KiB");
    project.write(".claude/agents/Explore.md", "\n");
    assert_has(&refusal(&project, "Explore"), "Explore.md is empty");
    assert_has(&refusal(&project, "nobody"), "a.md:3");
    assert_has(&role(&project, "good"), "Be good.");
}

#[test]
fn links_bring_in_definitions_and_nothing_else() {
    let project = Project::new();
    project.write(".claude/agents/good.md", "Be good.");
    project.fifo(".claude/agents/pipe.md");
    let links = [
        ("shared.md", project.write("../home/shared.md", "---\nname: shared\n---\nBe shared.")),
        ("key.md", project.write("../home/key", "private-words")),
        ("env.md", project.write(".env", "private-words")),
        (
            "notes",
            project.write("../home/notes/diary.md", "---\ntitle: x\n---\nprivate-words").replace("/diary.md", ""),
        ),
        ("self.md", "self.md".into()),
        ("up", "..".into()),
        ("Plan.md", "gone.md".into()),
    ];
    for (link, target) in links {
        symlink(target, project.repo.join(".claude/agents").join(link)).unwrap();
    }
    assert_has(&role(&project, "good"), "Be good.");
    assert_has(&role(&project, "shared"), "Be shared.");
    for name in ["key", "env", "diary"] {
        assert_has(&refusal(&project, name), "is not an agent definition");
    }
    for name in ["pipe", "self", "Plan"] {
        assert_has(&refusal(&project, name), &format!("{name}.md cannot be read"));
    }
}

#[test]
fn check_names_the_faults_of_the_types_in_use() {
    let project = Project::new();
    project.write(".omp/agents/far.md", "---\nmodel: nowhere/m\n---\n");
    project.write(".omp/agents/bad.md", "---\n\neffort: hard\n---\n");
    project.write(".omp/agents/good.md", "---\nmodel: sonnet\n---\n");
    project.convoke(&["check", &project.script(&call("good"))], 0);
    let calls = ["far", "bad", "goood"].map(|name| format!("await agent('a', {{ agentType: '{name}' }});\n"));
    let problems = project.convoke(&["check", &project.script(&calls.concat())], 2).err;
    for part in ["\"far\": there is no provider \"nowhere\"", "bad.md:3: `effort`", "mean \"good\"?", "case.js:4"] {
        assert_has(&problems, part);
    }
}

#[test]
fn an_edited_definition_reruns_its_own_calls_and_is_no_change_to_the_tree() {
    let project = Project::new();
    project.write(".claude/agents/a.md", "First.");
    project.write("roles/b.md", "First.");
    symlink("../../roles/b.md", project.repo.join(".claude/agents/b.md")).unwrap();
    project.commit();
    let first = project.run("return parallel([...'ab'].map(n => () => agent(`<<${n}>>`, { agentType: n })))", &[], 0);
    project.write(".claude/agents/a.md", "Second.");
    let (second, live) = project.resume(&first, &[]);
    assert_eq!(live, ["a"]);
    project.write("roles/b.md", "Second.");
    assert_eq!(project.resume(&second, &[]).1, ["b"]);
}
