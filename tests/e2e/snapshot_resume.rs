//! Resuming a run that has a snapshot: a hit brings back its edits.

use crate::{
    harness::*,
    snapshots::{SNAPSHOT, command_of, kept_agents, obey, shell},
};

/// Two edits side by side, then one on top of the first.
fn edits(second: &str) -> String {
    let calls = [shell("a", "echo a >> a.txt", ""), shell("b", &format!("echo {second} > b.txt"), "")];
    format!("await Promise.all([{}]); await {};", calls.join(","), shell("c", "echo c >> a.txt", ""))
}

fn look() -> String {
    format!("return {}", shell("look", "cat *.txt", ""))
}

/// Gives the run, and the tags that ran live.
#[track_caller]
fn resume(project: &Project, run: &Value, body: &str, flags: &[&str]) -> (Value, Vec<String>) {
    project.model.clear();
    let resumed = project.json(&[&["resume", id(run), "--script", &project.script(body)], flags].concat(), 0);
    (resumed, project.model.tags().into_keys().collect())
}

#[test]
fn hits_bring_back_their_edits_and_a_changed_call_takes_only_its_own_away() {
    let project = Project::new();
    obey(&project);
    let run = project.run(&edits("b"), SNAPSHOT, 0);
    let (longer, live) = resume(&project, &run, &(edits("b") + &look()), &[]);
    assert_eq!((longer["result"].as_str(), live), (Some("needle\na\nc\nb\n"), vec!["look".into()]));

    let (changed, live) = resume(&project, &longer, &(edits("other") + &look()), &[]);
    assert_eq!(changed["result"], "needle\na\nc\nother\n");
    assert_eq!(live, ["b", "c", "look"]);
    project.convoke(&["rm", id(&run), id(&longer), "--discard-work"], 0);
    project.convoke(&["apply", id(&changed)], 0);
    assert_eq!(project.read("a.txt") + &project.read("b.txt"), "needle\na\nc\nother\n");
}

#[test]
fn a_call_that_saw_edits_which_are_not_brought_back_runs_again() {
    let project = Project::new();
    obey(&project);
    let run = project.run(&format!("await {}; {}", shell("a", "echo a >> a.txt", ""), look()), SNAPSHOT, 0);
    let (resumed, live) = resume(&project, &run, &look(), &[]);
    assert_eq!((resumed["result"].as_str(), live), (Some("needle\n"), vec!["look".into()]));
    assert!(kept_agents(&resumed).is_empty());
}

#[test]
fn applying_the_edits_is_no_change_and_they_are_not_made_twice() {
    let project = Project::new();
    obey(&project);
    let run = project.run(&edits("b"), SNAPSHOT, 0);
    project.convoke(&["apply", id(&run)], 0);
    project.commit();
    let more = format!("{} await {};", edits("b"), shell("d", "echo d >> a.txt", ""));
    let (resumed, live) = resume(&project, &run, &more, &[]);
    assert_eq!(live, ["d"]);
    let (again, live) = resume(&project, &resumed, &(more + &look()), &[]);
    assert_eq!((again["result"].as_str(), live), (Some("needle\na\nc\nd\nb\n"), vec!["look".into()]));
    project.convoke(&["apply", id(&again)], 0);
    assert_eq!(project.read("a.txt"), "needle\na\nc\nd\n");
}

#[test]
fn a_changed_tree_is_refused_and_then_only_edits_that_no_longer_fit_are_made_again() {
    let project = Project::new();
    obey(&project);
    let run = project.run(&edits("b"), SNAPSHOT, 0);
    project.write("mine.txt", "mine\n");
    project.write("flow.js", format!("{META}return 1"));
    let refused = project.convoke(&["resume", id(&run)], 2).err;
    assert!(refused.contains("mine.txt") && !refused.contains("flow.js"), "{refused}");
    let (resumed, live) = resume(&project, &run, &(edits("b") + &look()), &["--reuse", "anyway"]);
    assert_eq!((resumed["result"].as_str(), live), (Some("needle\na\nc\nb\nmine\n"), vec!["look".into()]));

    project.write("a.txt", "rewritten\n");
    let (resumed, live) = resume(&project, &resumed, &(edits("b") + &look()), &["--reuse", "anyway"]);
    assert_eq!(resumed["result"], "rewritten\na\nc\nb\nmine\n");
    assert_eq!(live, ["a", "c", "look"]);
    assert_has(&project.convoke(&["resume", id(&resumed), "--workspace", "none"], 2).err, "keeps the run's workspace");
}

#[test]
fn a_stopped_session_carries_on_with_its_edits_in_the_new_run() {
    for options in ["", "isolation: 'worktree'"] {
        let project = Project::new();
        project.model.script(|request| match request.nth_of_tag {
            2 => Reply::silent(),
            _ => request.steps(&[bash(command_of(request)), bash("cat a.txt")]),
        });
        let process = project.start_run(&format!("return {}", shell("a", "echo once >> a.txt", options)), SNAPSHOT);
        project.model.wait_for(2);
        project.convoke(&["stop", "case"], 0);
        let resumed = project.json(&["resume", id(&process.finish(130).json())], 0);
        assert_eq!((resumed["result"].as_str(), project.model.requests().len()), (Some("needle\nonce\n"), 4));
        project.convoke(&["apply", id(&resumed)], 0);
        assert_eq!(project.read("a.txt"), "needle\nonce\n");
    }
}
