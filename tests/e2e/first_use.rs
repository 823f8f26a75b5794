//! What a newcomer runs into on the first few jobs.

use std::fs::File;

use crate::{cluster::Team, harness::*};

#[test]
fn a_shallow_clone_is_not_reviewed_as_if_every_file_were_new() {
    let project = Project::new();
    project.write("b.txt", "second\n");
    project.commit();
    let review = |depth: &str, target: &str, code| {
        let clone = project.root.join(format!("depth-{depth}"));
        if !clone.exists() {
            let origin = format!("file://{}", project.repo.display());
            project.git(&["clone", "-q", "--depth", depth, &origin, clone.to_str().unwrap()]);
        }
        Process::spawn(project.command(&["run", "code-review", target, "--dry-run"]).current_dir(clone)).finish(code)
    };
    for target in ["HEAD", "HEAD~1", "HEAD~1..HEAD", "origin/trunk...HEAD"] {
        assert_has(&review("1", target, 2).err, "git fetch --unshallow");
    }
    review("2", "HEAD", 0);
    // The project's first commit does add every file.
    review("2", "HEAD~1", 0);
}

#[test]
fn a_key_that_was_pasted_badly_fails_the_run_and_is_named() {
    let project = Project::new();
    for key in ["sk-abc…", "sk-abc\ndef"] {
        project.set_env("LOCAL_KEY", key);
        let run = project.run("return agent('a')", &[], 1);
        assert_eq!(run["error"]["code"], "PROVIDER_AUTH_FAILED");
        assert_has(run["error"]["message"].as_str().unwrap(), "the key in LOCAL_KEY has");
    }
    project.set_env("LOCAL_KEY", " sk-abc\r\n");
    project.run("return agent('a')", &[], 0);
}

#[test]
fn args_come_from_a_pipe() {
    let project = Project::new();
    let input = || File::open(project.write("../args.json", "\u{feff}[\"a\",\r\n\"b\"]")).unwrap();
    let script = project.script("return args.join('+')");
    let piped = Process::spawn(project.command(&["run", &script, "--args", "@-"]).stdin(input()));
    assert_eq!(piped.finish(0).out, "a+b\n");
    let both = Process::spawn(project.command(&["run", "-", "--args", "@-"]).stdin(input()));
    assert_has(&both.finish(2).err, "cannot both come from standard input");
}

#[test]
fn a_script_that_trips_over_its_args_is_told_what_they_were() {
    let project = Project::new();
    let script = project.script("return args.map((file) => file.missing.length)");
    assert_has(&project.convoke(&["run", &script], 1).err, "was given no `args`");
    assert_has(&project.convoke(&["run", &script, "a.txt", "b.txt"], 1).err, "`args` was one string");
    assert!(!project.convoke(&["run", &script, "--args", "[1]"], 1).err.contains("note:"));
}

#[test]
fn show_and_watch_default_to_this_folders_newest_run() {
    let project = Project::new();
    assert_has(&project.convoke(&["show"], 2).err, "nothing has run in this folder");
    project.run("return 1", &[], 0);
    let newest = project.run("return agent('<<a>>')", &[], 0);
    Process::spawn(project.command(&["run", &project.script("return 3")]).current_dir(&project.root)).finish(0);

    assert_eq!(id(&project.json(&["show"], 0)), id(&newest));
    assert_has(&project.convoke(&["show", "--agent", "1"], 0).out, "re:a");
    assert_has(&project.convoke(&["watch", "--json"], 0).out, id(&newest));
}

#[test]
fn apply_names_only_what_it_could_not_bring_and_the_way_to_tidy_up() {
    let project = Project::new();
    project.write(".gitignore", "*.log\n");
    project.commit();
    project.model.script(|request| request.steps(&[bash("echo new > a.txt; echo built > build.log")]));
    let run = project.run("return agent('edit', { isolation: 'worktree' })", &[], 0);
    let said = project.convoke(&["apply", id(&run)], 0).err;
    assert_has(&said, "for: ignored files, only in the checkout (build.log)\n");
    assert_has(&said, &format!("`convoke discard {}`", id(&run)));
}

#[test]
fn the_loss_of_a_worker_is_told_to_whoever_follows_the_run() {
    let team = Team::new();
    let (doomed, gate) = (team.worker("doomed", &[]), hold(&team));
    let run = team.start_run(&format!("return {}", fan_out(2)), &[]);
    team.model.wait_for(2);
    doomed.process.kill();
    gate.open();
    let _other = team.worker("other", &[]);
    assert_eq!(run.finish(0).err.matches("a worker was lost").count(), 1);
}

#[test]
fn omps_roles_stand_for_tiers() {
    let project = Project::new();
    project.configure("[tiers]\nsmall = 'local/little'\n[aliases]\n'@plan' = 'local/planner'");
    project.write("../home/.omp/agent/agents/scout.md", "---\nmodel: \"@smol\"\n---\nLook around.");
    let body = "await agent('a', { agentType: 'scout' });
        for (const model of ['pi/smol', '@slow:high', '@task', '@plan']) await agent('b', { model });";
    project.run(body, &[], 0);
    let asked: Vec<_> = project.model.requests().iter().map(|request| request.model.clone()).collect();
    assert_eq!(asked, ["little", "little", "m1", "m1", "planner"]);
}

#[test]
fn setup_notices_the_omp_plugin_that_it_replaces() {
    let project = Project::new();
    let said = project.convoke(&["setup", "omp"], 0).err;
    assert!(said.contains("use the conversation's model") && !said.contains("uninstall"), "{said}");
    let installed = json!({ "dependencies": { "other": "1", "flows": "github:zerx-lab/omp-dynamic-workflows" } });
    project.write("../home/.omp/plugins/package.json", installed.to_string());
    assert_has(&project.convoke(&["setup", "omp"], 0).err, "`omp plugin uninstall flows`");
}
