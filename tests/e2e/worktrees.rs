//! Isolation never lapses, and never loses an edit.

use std::{fs, path::Path};

use crate::harness::*;

fn isolated(count: usize) -> String {
    format!(
        "return parallel(Array.from({{ length: {count} }}, (_, i) => () => agent(`<<n${{i}}>>`, {{ isolation: 'worktree', label: 'same' }})))"
    )
}

fn only_kept(run: &Value) -> (&Path, &str) {
    let [kept] = &run["worktrees"].as_array().expect("it is a list")[..] else { panic!("not one worktree in {run}") };
    let text = |field| kept[field].as_str().expect("kept work has a path and a branch");
    (Path::new(text("path")), text("branch"))
}

#[test]
fn agents_start_from_the_current_branch_and_their_work_merges() {
    let project = Project::new();
    project.git(&["switch", "-qc", "feature"]);
    project.write("tip.txt", "feature tip\n");
    project.commit();
    project.model.script(|request| {
        request.steps(&[bash(&format!("cp tip.txt {0}.txt && git add . && git commit -qm {0}", request.tag))])
    });
    let run = project.run(&isolated(8), &[], 0);
    assert_eq!((run["worktrees"].as_array().unwrap().len(), project.git(&["status", "--porcelain"]).as_str()), (8, ""));
    assert_eq!(project.git(&["log", "-1", "--format=%s", run["worktrees"][5]["branch"].as_str().unwrap()]), "n5");

    project.convoke(&["apply", id(&run)], 0);
    assert!((0..8).all(|i| project.read(format!("n{i}.txt")) == "feature tip\n"));
    assert_eq!(project.git(&["diff", "--cached", "--name-only"]), "");
    assert_has(&project.convoke(&["apply", id(&run)], 0).err, "nothing to change");
}

#[test]
fn an_edit_survives_every_ending_and_a_clean_worktree_leaves_no_trace() {
    for ending in ["success", "failure", "stop", "kill"] {
        let project = Project::new();
        let last = match ending {
            "success" => Reply::default(),
            "failure" => Reply::refuse(400, "no"),
            _ => Reply::silent(),
        };
        project.model.script(move |request| {
            request.steps(&[bash(["echo half > half.txt", "true"][index(request)]), last.clone()])
        });
        let process = project.start_run(&isolated(2), &[]);
        project.model.wait_for(4);
        let run = match ending {
            "success" => process.finish(0).json(),
            "failure" => process.finish(3).json(),
            "stop" => project.json(&["stop", "case"], 0),
            _ => {
                project.await_event(|event| event["agent"] == 1 && event["usage"]["total"] == 110);
                project.await_event(|event| event["agent"] == 2 && event["usage"]["total"] == 110);
                process.kill();
                assert_has(&project.convoke(&["rm", "case"], 2).err, "kept work");
                project.json(&["stop", "case"], 0)
            }
        };
        let (path, branch) = only_kept(&run);
        assert_eq!(project.read(path.join("half.txt")), "half\n", "{ending}");
        assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), format!("{branch}\nmain"), "{ending}");
    }
}

#[test]
fn a_killed_agent_carries_on_in_its_own_worktree() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("echo one > notes"), Reply::silent()]));
    let process = project.start_run(&isolated(1), &[]);
    project.model.wait_for(2);
    process.kill();
    project.model.script(|request| request.steps(&[Reply::silent(), bash("echo two >> notes")]));
    let run = project.json(&["resume", "case"], 0);
    assert_eq!(project.read(only_kept(&run).0.join("notes")), "one\ntwo\n");
}

#[test]
fn apply_stops_cleanly_at_a_conflict() {
    let project = Project::new();
    let edits = ["echo first > a.txt", "echo second > a.txt; touch with-second", "touch third"];
    project.model.script(move |request| request.steps(&[bash(edits[index(request)])]));
    let run = project.run(&isolated(3), &[], 0);
    let message = project.convoke(&["apply", id(&run)], 1).err;
    assert_has(&message, "#2 same conflicts");
    assert_has(&message, "--agent 3");
    assert_eq!(
        (project.read("a.txt").as_str(), project.git(&["status", "--porcelain"]).as_str()),
        ("first\n", "M a.txt")
    );
    project.convoke(&["apply", id(&run), "--agent", "3"], 0);
    assert!(project.repo.join("third").exists());
}

#[test]
fn kept_work_goes_only_when_asked() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("touch made")]));
    let run = project.run(&isolated(2), &[], 0);
    assert_has(&project.convoke(&["rm", id(&run)], 2).err, "--discard-work");
    assert_has(&project.convoke(&["message", id(&run), "1", "and one more thing"], 2).err, "--rerun 1");
    assert_eq!(project.json(&["kept"], 0).as_array().unwrap().len(), 2);

    project.convoke(&["discard", id(&run), "--agent", "1"], 0);
    let left = project.latest();
    let (path, _) = only_kept(&left);
    assert!(path.exists());
    project.convoke(&["rm", id(&run), "--discard-work"], 0);
    assert_eq!(
        (path.exists(), project.git(&["branch"]).as_str(), project.json(&["kept"], 0)),
        (false, "* main", json!([]))
    );
}

#[test]
fn a_resume_reuses_kept_work_while_it_is_there() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash(&format!("touch {}", request.tag))]));
    let first = project.run(&isolated(2), &[], 0);
    fs::remove_dir_all(first["worktrees"][0]["path"].as_str().unwrap()).unwrap();
    let (second, live) = project.resume(&first, &[]);
    assert_eq!((live, &second["worktrees"]), (vec!["n0".to_owned()], &json!([first["worktrees"][1]])));
    project.convoke(&["apply", id(&second)], 0);
    assert!(project.repo.join("n1").exists());
}

#[test]
fn with_no_repository_the_agent_does_not_run() {
    let project = Project::new();
    fs::remove_dir_all(project.repo.join(".git")).unwrap();
    let run = project.run(&isolated(1), &[], 3);
    assert_eq!((&run["result"], project.model.requests().len()), (&json!([null]), 0));
    assert_has(run["failures"][0]["message"].as_str().unwrap(), "git");
}

#[test]
fn a_commit_is_a_change_for_an_agent_that_sees_only_commits() {
    let project = Project::new();
    project.write("a.txt", "not committed yet\n");
    project.model.script(|request| request.steps(&[bash("cat a.txt")]));
    let run = project.run(&isolated(1), &[], 0);
    project.commit();
    assert_has(&project.convoke(&["resume", id(&run)], 2).err, "\n  a.txt\n");
}

#[test]
fn work_that_two_runs_share_outlives_either() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("touch made")]));
    let first = project.run(&isolated(1), &[], 0);
    let (second, _) = project.resume(&first, &[]);
    project.convoke(&["rm", id(&first), "--discard-work"], 0);
    assert!(only_kept(&project.latest()).0.exists());
    assert_has(&project.convoke(&["rm", id(&second)], 2).err, "kept work");
}

#[test]
fn a_stopped_agent_is_resumed_in_the_worktree_that_holds_its_edits() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("echo one >> notes"), Reply::silent()]));
    let process = project.start_run(&isolated(1), &[]);
    project.model.wait_for(2);
    project.convoke(&["stop", "case"], 0);
    let stopped = process.finish(130).json();
    project.model.script(|request| request.steps(&[Reply::refuse(400, "paid twice"), bash("echo two >> notes")]));
    let resumed = project.json(&["resume", id(&stopped)], 0);
    assert_eq!(only_kept(&resumed).0, only_kept(&stopped).0);
    project.convoke(&["apply", id(&resumed)], 0);
    assert_eq!(project.read("notes"), "one\ntwo\n");
}

#[test]
fn apply_says_what_is_half_done_and_what_it_could_not_bring() {
    let project = Project::new();
    project.write(".gitignore", "out/\n");
    project.commit();
    project
        .model
        .script(|request| request.steps(&[bash("touch half; mkdir out; touch out/report"), Reply::refuse(400, "no")]));
    let run = project.run(&isolated(1), &[], 3);
    let said = project.convoke(&["apply", id(&run)], 0).err;
    for part in ["may be half done", "not all of its work is on the branch", only_kept(&run).0.to_str().unwrap()] {
        assert_has(&said, part);
    }
}

#[test]
fn stopping_a_paused_run_keeps_the_tree_that_it_recorded() {
    let project = Project::new();
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| request.steps(&[bash("touch made"), bash("true").after(&held)]));
    let process = project.start_run(&isolated(1), &[]);
    project.model.wait_for(2);
    project.convoke(&["pause", "case"], 0);
    gate.open();
    process.finish(4);
    project.write("a.txt", "edited\n");
    project.convoke(&["stop", "case"], 0);
    assert_has(&project.convoke(&["resume", "case"], 2).err, "\n  a.txt\n");
}
