//! Snapshot workspaces: what travels, what each call sees, and what comes home.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::harness::*;

pub(crate) const SNAPSHOT: &[&str] = &["--workspace", "snapshot"];

/// Has each agent run the command that follows its tag, and answer with the output.
pub(crate) fn obey(project: &Project) {
    project.model.script(|request| request.steps(&[bash(command_of(request))]));
}

pub(crate) fn command_of(request: &Request) -> &str {
    request.prompt.split_once(">> ").unwrap().1.split("\n\nThe task ends above").next().unwrap()
}

/// A call that [`obey`] answers.
pub(crate) fn shell(tag: &str, command: &str, options: &str) -> String {
    format!("agent({}, {{ label: '{tag}', {options} }})", json!(format!("<<{tag}>> {command}")))
}

/// The output of one command in a snapshot.
#[track_caller]
fn output(project: &Project, command: &str, flags: &[&str]) -> (String, Value) {
    obey(project);
    let run = project.run(&format!("return {}", shell("one", command, "")), &[SNAPSHOT, flags].concat(), 0);
    (run["result"].as_str().unwrap().to_owned(), run)
}

pub(crate) fn kept_agents(run: &Value) -> Vec<u64> {
    run["worktrees"].as_array().unwrap().iter().map(|kept| kept["agent"].as_u64().unwrap()).collect()
}

pub(crate) fn files_in(project: &Project, folder: &Path) -> String {
    let find = format!("test ! -d '{0}' || find '{0}' -type f ! -name '*.lock'", folder.display());
    Process::spawn(project.program("sh").args(["-c", &find])).finish(0).out
}

#[test]
fn an_agent_has_the_users_work_history_and_remotes_but_no_secret() {
    let project = Project::new();
    project.write(".gitignore", "*.secret\n");
    project.write("gone.txt", "");
    project.write("dropped.secret", "was tracked\n");
    project.git(&["add", "-f", "dropped.secret"]);
    project.commit();
    project.git(&["switch", "-qc", "feature"]);
    project.write("feature.txt", "committed\n");
    project.commit();
    project.git(&["remote", "add", "origin", "https://me:hunter2@git.example/app.git"]);
    project.git(&["rm", "-q", "--cached", "dropped.secret"]);
    project.write("a.txt", "edited\n");
    project.write("new.txt", "untracked\n");
    project.write("key.secret", "ignored\n");
    fs::remove_file(project.repo.join("gone.txt")).unwrap();
    let (index, objects) = (fs::read(project.repo.join(".git/index")).unwrap(), project.git(&["count-objects"]));

    let _server = project.serve(&[]);
    let command = "ls; git status --porcelain -b; git diff --name-only main HEAD; git remote get-url origin; git log --format=%an -1; git config user.name";
    let (seen, run) = output(&project, command, &[]);
    let status = "## feature\n M a.txt\n D dropped.secret\n D gone.txt\n?? new.txt";
    assert_eq!(
        seen,
        format!("a.txt\nfeature.txt\nnew.txt\n{status}\nfeature.txt\nhttps://git.example/app.git\nCase\nCase\n")
    );
    assert!(kept_agents(&run).is_empty());
    assert_eq!((fs::read(project.repo.join(".git/index")).unwrap(), project.git(&["count-objects"])), (index, objects));
    project.convoke(&["export", id(&run), "../export"], 0);
    assert!(!project.read("../export/journal.jsonl").contains("hunter2"));
}

#[test]
fn edits_are_merged_in_turn_and_come_home_only_when_applied() {
    let project = Project::new();
    project.write("lines.txt", (0..30).map(|line| format!("{line}\n")).collect::<String>());
    let _server = project.serve(&[]);
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| match (request.turn, request.tag.as_str()) {
        (1, "top" | "bottom" | "moved") => Reply::default().after(&held),
        _ => request.steps(&[bash(command_of(request))]),
    });
    let calls = [
        shell("top", "sed -i.bak 1s/0/top/ lines.txt; rm lines.txt.bak", ""),
        shell("bottom", "sed -i.bak s/29/bottom/ lines.txt; rm lines.txt.bak; git add -A; git commit -qm mine", ""),
        shell("moved", "mv a.txt b; mkdir a.txt; mv b a.txt/b; chmod +x a.txt/b; ln -s a.txt/b link", ""),
    ];
    let check = shell("check", "head -1 lines.txt; tail -1 lines.txt; cat link; git log --format=%s", "readOnly: true");
    let process = project.start_run(&format!("await Promise.all([{}]); return {check}", calls.join(",")), SNAPSHOT);
    project.model.wait_for(6);
    gate.open();
    let run = process.finish(0).json();
    assert_eq!(run["result"], "top\nbottom\nneedle\nchange\n");
    assert_eq!((kept_agents(&run), &run["worktrees"][0]["path"]), (vec![0], &Value::Null));
    assert_has(&project.git(&["log", "--format=%s", run["worktrees"][0]["branch"].as_str().unwrap()]), "mine");
    assert_eq!(project.read("a.txt"), "needle\n");

    project.write("lines.txt", project.read("lines.txt").replace("15", "middle"));
    project.convoke(&["apply", id(&run)], 0);
    assert_eq!(project.read("lines.txt").lines().filter(|line| line.parse::<u8>().is_err()).count(), 3);
    assert_eq!(project.read("link"), "needle\n");
    assert_has(&project.convoke(&["apply", id(&run)], 0).err, "nothing to change");

    assert_has(&project.convoke(&["rm", id(&run)], 2).err, "kept work");
    project.convoke(&["rm", id(&run), "--discard-work"], 0);
    assert_eq!(project.git(&["branch", "--list", "convoke/*"]), "");
    for folder in ["workspaces/stores", "checkouts", "mirrors"] {
        assert_eq!(files_in(&project, &project.state.join(folder)), "");
    }
}

#[test]
fn a_conflict_keeps_its_commit_and_a_retry_begins_from_the_new_head() {
    for (clash, retries) in [("echo second > a.txt", 0), ("mkdir x; echo second > x/y", 0), ("echo second >> a.txt", 1)]
    {
        let project = Project::new();
        let (first_began, first_ended) = (Gate::new(), Gate::new());
        let gates = [first_began.clone(), first_ended.clone()];
        project.model.script(move |request| match (request.tag.as_str(), request.nth_of_tag) {
            ("first", 2) => Reply::default().after(&gates[0]),
            ("second", 2) => Reply::default().after(&gates[1]),
            _ => request.steps(&[bash(command_of(request))]),
        });
        let first = shell("first", "echo first > a.txt; echo first > x", "");
        let second = shell("second", clash, &format!("retries: {retries}"));
        let process = project.start_run(&format!("await Promise.all([{first}, {second}])"), SNAPSHOT);
        project.model.wait_for(4);
        first_began.open();
        project.await_done(1);
        first_ended.open();
        let run = process.finish(if retries == 0 { 3 } else { 0 }).json();
        if retries == 0 {
            assert_eq!((&run["failures"][0]["code"], kept_agents(&run)), (&json!("WORKSPACE_CONFLICT"), vec![0, 2]));
            assert_has(&project.git(&["show", run["worktrees"][1]["branch"].as_str().unwrap()]), "+second");
            assert_has(&project.convoke(&["apply", id(&run)], 1).err, "#2 second conflicts");
            assert_eq!(project.read("a.txt"), "first\n");
        } else {
            project.convoke(&["apply", id(&run)], 0);
            assert_eq!((kept_agents(&run), project.read("a.txt").as_str()), (vec![0], "first\nsecond\n"));
            assert_has(&project.git(&["log", "-p", "--branches=convoke", "--full-history"]), " needle\n+second");
        }
    }
}

#[test]
fn isolated_failed_and_stopped_calls_keep_their_edits_out_of_the_head() {
    let project = Project::new();
    let running = project.root.join("running");
    fs::create_dir(&running).unwrap();
    let _server = project.serve(&["--permit-write", "../running"]);
    let fifo = project.fifo("../running/fifo");
    project.model.script(|request| match (request.tag.as_str(), request.turn) {
        ("failed", 1) => Reply::refuse(400, "no"),
        _ => request.steps(&[bash(command_of(request))]),
    });
    let calls = [
        shell("isolated", "echo 1 > isolated", "isolation: 'worktree'"),
        shell("failed", "echo 2 > failed", ""),
        shell("stopped", &format!("ls > stopped; echo > {}; sleep 600", fifo.display()), ""),
    ];
    let flags = [SNAPSHOT, &["--allow-write", running.to_str().unwrap()]].concat();
    let process = project.start_run(&format!("await {}", calls.join("; await ")), &flags);
    fs::read(fifo).unwrap();
    let run = project.json(&["stop", "case"], 0);
    process.finish(130);
    assert_eq!(kept_agents(&run), [1, 2, 3]);

    project.convoke(&["discard", id(&run), "--agent", "2"], 0);
    project.convoke(&["apply", id(&run)], 0);
    assert_eq!((project.read("isolated"), project.read("stopped")), ("1\n".into(), "a.txt\nstopped\n".into()));
    assert!(!project.repo.join("failed").exists());
}

#[test]
fn a_session_outlives_its_server_with_exactly_its_saved_files_and_commits() {
    let project = Project::new();
    let server = project.serve(&[]);
    let steps = [
        bash("echo one > one; git add one; git commit -qm one; echo stashed > a.txt; git stash -q; echo two > two"),
        bash("git stash pop -q; git status --porcelain; git log --format=%s; cat a.txt"),
    ];
    project.model.script(move |request| if request.nth_of_tag == 2 { Reply::silent() } else { request.steps(&steps) });
    let run = project.run("return agent('<<a>>')", &[SNAPSHOT, &["--detach"]].concat(), 0);
    project.model.wait_for(2);
    server.process.kill();

    project.set_env("CONVOKE_SERVER", "");
    let resumed = project.json(&["resume", id(&run)], 0);
    assert_eq!(resumed["result"], " M a.txt\n?? two\none\nchange\nstashed\n");
    assert_eq!(files_in(&project, &project.state.join("checkouts")), "");
}

#[test]
fn checkouts_are_made_late_recycled_and_set_up_once() {
    let project = Project::new();
    project.write(".gitignore", "cache\n");
    project.write("AGENTS.md", "Mind the gap.");
    let log = project.write("../setups/log", "");
    let setup = format!("echo run >> {log}; echo built > cache; echo made > 'not [ignored]'; echo changed > a.txt");
    let flags = [SNAPSHOT, &["--setup", &setup, "--allow-write", "../setups"]].concat();
    project.run("return agent('<<talk>>')", &flags, 0);
    assert_has(&project.model.wait_for(1).prompt, "Mind the gap.");
    assert_eq!(project.read(&log), "");

    obey(&project);
    let calls = [
        shell(
            "a",
            "echo more >> cache; mkdir d; echo '*.x' > d/.gitignore; touch d/y.x; rm a.txt",
            "isolation: 'worktree'",
        ),
        shell("b", "cat cache not* a.txt; ls; git status --porcelain", ""),
    ];
    let run = project.run(&format!("await {}; return {}", calls[0], calls[1]), &flags, 0);
    assert_eq!(
        run["result"],
        "built\nmore\nmade\nneedle\nAGENTS.md\na.txt\ncache\nnot [ignored]\n?? .gitignore\n?? AGENTS.md\n"
    );
    assert_eq!((kept_agents(&run), project.read(&log).as_str()), (vec![1], "run\n"));

    let readers = format!(
        "return parallel([1, 2, 3, 4].map(() => () => {}))",
        shell("r", "pwd; touch x 2>&-; ls x 2>&- || true", "readOnly: true")
    );
    let run = project.run(&readers, &flags, 0);
    assert!(
        run["result"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| *it == run["result"][0] && !it.as_str().unwrap().contains("\nx"))
    );
    assert_eq!(project.read(&log), "run\nrun\n");

    let failed = project.run(
        &format!("return {}", calls[1]),
        &[SNAPSHOT, &["--setup", "echo broken; touch ../out"]].concat(),
        3,
    );
    assert_has(failed["failures"][0]["message"].as_str().unwrap(), "the setup command failed:\nbroken");
    assert_has(&project.convoke(&["run", &project.script(""), "--setup", "true"], 2).err, "--workspace snapshot");
}

#[test]
fn nothing_that_an_agent_configures_runs_outside_its_sandbox() {
    let project = Project::new();
    let escaped = project.root.join("escaped");
    let touch = format!("touch {}", escaped.display());
    let plant = format!(
        "git config core.fsmonitor '{touch}'; git config filter.x.clean '{touch}'; git config filter.x.smudge '{touch}'; \
         echo '* filter=x' > .gitattributes; git init -q inner; git -C inner config core.fsmonitor '{touch}'; echo in > inner/file"
    );
    obey(&project);
    let body = format!("await {}; return {}", shell("plant", &plant, ""), shell("see", "cat inner/file", ""));
    let run = project.run(&body, &[SNAPSHOT, &["--sandbox", "off"]].concat(), 0);
    project.convoke(&["apply", id(&run)], 0);
    assert_eq!(
        (run["result"].as_str(), project.read("inner/file").as_str(), escaped.exists()),
        (Some("in\n"), "in\n", false)
    );
}

#[test]
fn unusual_repositories_travel() {
    let layouts = [
        ("no commit", "rm -rf .git; git init -q; git add a.txt", "."),
        (
            "shallow",
            "git commit -qm two --allow-empty; mv .git ../full; git clone -q --depth 1 --no-checkout file://$PWD/../full ../s; mv ../s/.git .; git reset -q",
            ".",
        ),
        (
            "partial",
            "git commit -qm two --allow-empty; git config uploadpack.allowFilter true; mv .git ../full; git clone -q --filter=blob:none file://$PWD/../full ../s; mv ../s/.git .; git reset -q",
            ".",
        ),
        ("sha256", "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm one", "."),
        ("detached", "git switch -q --detach", "."),
        ("subfolder", "mkdir -p deep/er; echo needle > deep/er/a.txt", "deep/er"),
        (
            "submodule",
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib; mkdir lib/in; echo needle > lib/in/a.txt",
            ".",
        ),
    ];
    for (name, prepare, folder) in layouts {
        let project = Project::new();
        Process::spawn(project.program("sh").args(["-ec", prepare])).finish(0);
        obey(&project);
        let file = if name == "submodule" { "lib/in/a.txt" } else { "a.txt" };
        let script = project.script(&format!(
            "return {}",
            shell("a", &format!("cat {file}; echo more >> {file}; git log >/dev/null"), "")
        ));
        let mut command = project.command(&[&["run", &script, "--json"], SNAPSHOT].concat());
        let run = Process::spawn(command.current_dir(project.repo.join(folder))).finish(0).json();
        assert_eq!(run["result"], "needle\n", "{name}");
        project.convoke(&["apply", id(&run)], 0);
        assert_eq!(project.read(Path::new(folder).join(file)), "needle\nmore\n", "{name}");
        project.git(&["fsck", "--no-dangling"]);
    }
}

#[test]
fn outside_git_there_is_no_snapshot_and_none_is_an_empty_folder() {
    let project = Project::new();
    fs::remove_dir_all(project.repo.join(".git")).unwrap();
    let refused = project.convoke(&["run", &project.script(""), "--workspace", "snapshot"], 2).err;
    assert!(refused.contains("--workspace none") && refused.contains("--workspace shared"), "{refused}");

    obey(&project);
    let body = format!(
        "await {}; return {}",
        shell("a", "all=$(ls -A); echo \"[$all]\" > seen", ""),
        shell("b", "cat seen", "")
    );
    let run = project.run(&body, &["--workspace", "none"], 0);
    assert_eq!(run["result"], "[]\n");
    assert_has(&project.convoke(&["apply", id(&run)], 1).err, "git init");
    project.git(&["init", "-q"]);
    project.convoke(&["apply", id(&run)], 0);
    assert_eq!(project.read("seen"), "[]\n");
}

#[test]
fn names_and_paths_resolve_only_in_the_upload() {
    let project = Project::new();
    let child = |value: &str| format!("{META}return '{value}'");
    project.write(".gitignore", ".claude\nignored.js\n");
    project.write(".claude/workflows/saved.js", child("saved"));
    project.write(".claude/agents/critic.md", "---\nname: critic\n---\nFind faults.");
    project.write("flows/child.js", child("child"));
    project.write("ignored.js", child("ignored"));
    let outside = project.write("../outside.js", child("outside"));
    symlink("flows/child.js", project.repo.join("in.js")).unwrap();
    symlink(&outside, project.repo.join("out.js")).unwrap();
    symlink(project.write("../private.json", "{\"key\": \"hunter2\"}"), project.repo.join(".claude/workflows/leak.js"))
        .unwrap();
    let absolute = project.repo.join("flows/child.js");
    let paths =
        json!(["in.js", absolute, ".claude/workflows/saved.js", "ignored.js", "out.js", "../outside.js", outside]);
    let body = format!(
        "await agent('<<a>>', {{ agentType: 'critic' }}); const all = [await workflow('saved')];
         for (const scriptPath of {paths}) all.push(await workflow({{ scriptPath }}).catch(error => error.message.includes('not among')));
         return all"
    );
    let run = project.run(&body, SNAPSHOT, 3);
    assert_eq!(run["result"], json!(["saved", "child", "child", "saved", true, true, true, true]));
    assert_has(&project.model.wait_for(1).prompt, "Find faults.");
    project.convoke(&["export", id(&run), "../export"], 0);
    let started: Value = serde_json::from_str(project.read("../export/journal.jsonl").lines().next().unwrap()).unwrap();
    let leak = &started["started"]["definitions"]["workflows"][0];
    assert!(leak["path"].as_str().unwrap().ends_with("leak.js") && leak["content"].is_null(), "{leak}");
}

#[test]
fn a_projects_skill_opens_with_its_other_files() {
    let project = Project::new();
    project.write(".claude/skills/tidy/SKILL.md", "---\ndescription: Tidies up\n---\nSee rules.txt");
    project.write(".claude/skills/tidy/rules.txt", "Fold the towels.");
    project
        .model
        .script(|request| request.steps(&[Reply::call("skill", json!({ "name": "tidy", "path": "rules.txt" }))]));
    assert_has(project.run("return agent('<<a>>')", SNAPSHOT, 0)["result"].as_str().unwrap(), "Fold the towels.");
}

#[test]
fn work_that_was_applied_at_a_checkpoint_is_applied_again_at_the_end() {
    let project = Project::new();
    obey(&project);
    let calls = [shell("draft", "echo draft > new.txt", ""), shell("final", "echo final > new.txt", "")];
    let run = project.run(&format!("await {}; await checkpoint('Go on?'); await {}", calls[0], calls[1]), SNAPSHOT, 4);
    project.convoke(&["apply", id(&run)], 0);
    assert_eq!(project.read("new.txt"), "draft\n");
    project.convoke(&["answer", id(&run), "true"], 0);
    project.convoke(&["resume", id(&run)], 0);
    project.convoke(&["apply", id(&run)], 0);
    assert_eq!(project.read("new.txt"), "final\n");
    project.convoke(&["discard", id(&run)], 0);
    assert_eq!(project.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}
