//! Project instructions, and isolated calls.

use std::{fs, os::unix::fs::symlink, path::Path};

use convoke_fake_model::{Reply, json};
use convoke_proto::{AgentSpec, CallRef, ErrorCode, Isolation, Job};

use super::rig::*;

fn isolated(spec: &mut AgentSpec) {
    spec.set_isolation(Isolation::Worktree);
}

fn in_repository() -> Rig {
    let rig = Rig::new();
    let repository = git2::Repository::init(&rig.cwd).unwrap();
    let mut index = repository.index().unwrap();
    index.add_path(Path::new("a.txt")).unwrap();
    index.write().unwrap();
    let tree = repository.find_tree(index.write_tree().unwrap()).unwrap();
    let author = git2::Signature::now("Test", "test@example.invalid").unwrap();
    repository.commit(Some("HEAD"), &author, &author, "first", &tree, &[]).unwrap();
    rig
}

fn write() -> Reply {
    Reply::call("write", json!({ "path": "new.txt", "content": "work" }))
}

#[test]
fn project_instructions_are_read_within_bounds() {
    let mut rig = Rig::new();
    let cwd = rig.cwd.clone();
    let mut prompt = || {
        rig.ask("p", plain);
        rig.model.requests().pop().unwrap().prompt.clone()
    };
    fs::write(cwd.join("CLAUDE.md"), "\u{feff}Use tabs.\r\nAlways.\r\n").unwrap();
    fs::write(cwd.join("../private"), "not for models").unwrap();
    symlink("../private", cwd.join("AGENTS.md")).unwrap();
    let seen = prompt();
    assert!(seen.contains("CLAUDE.md:\n\nUse tabs.\nAlways.") && !seen.contains("not for models"), "{seen}");

    fs::remove_file(cwd.join("AGENTS.md")).unwrap();
    fs::write(cwd.join("AGENTS.md"), "Use spaces. ".repeat(100_000)).unwrap();
    let seen = prompt();
    assert!(seen.contains("Use spaces.") && !seen.contains("Use tabs.") && seen.len() < 34_000);
}

#[test]
fn an_isolated_call_keeps_its_work_aside_and_an_idle_one_leaves_nothing() {
    let mut rig = in_repository();
    rig.model.script(|request| if request.tag == "edit" { request.steps(&[write()]) } else { Reply::default() });
    let kept = rig.ask("<<edit>>", isolated).progress.worktree.unwrap();
    assert_eq!((rig.read(Path::new(&kept.path).join("new.txt")), rig.read("new.txt")), ("work".into(), String::new()));
    assert!(!kept.reason.is_empty());
    assert_eq!(rig.ask("<<idle>>", isolated).progress.worktree, None);
    rig.ask("<<shared>>", plain);
    assert!(rig.model.requests().iter().all(|request| request.system == rig.model.wait_for(1).system));
}

#[test]
fn a_call_that_cannot_be_isolated_never_runs() {
    let mut rig = Rig::new();
    rig.ask("p", isolated).failure(ErrorCode::AgentExecutionError, "could not be isolated");
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_worktree_outlasts_a_pause_and_is_settled_by_a_cancel() {
    let mut rig = in_repository();
    rig.model.script(|request| request.steps(&[write(), Reply::refuse(402, "pay")]));
    let job = rig.job("p", isolated);
    rig.dispatch(&job);
    let reported = rig.progress(job.call, |_| true).worktree.unwrap();
    let paused = rig.end(job.call).progress;
    assert_eq!(paused.worktree.as_ref(), Some(&reported));

    rig.model.script(|_| Reply::silent());
    rig.dispatch(&Job { resuming: true, progress: Some(paused), ..job });
    assert_eq!(rig.model.wait_for(3).raw, rig.model.wait_for(2).raw);
    rig.signal(1, CANCEL);
    let kept = rig.end(1).progress.worktree.unwrap();
    assert!(kept.path == reported.path && !kept.reason.is_empty());
}

#[test]
fn a_new_checkout_does_not_inherit_steps_whose_edits_it_lacks() {
    let mut old = in_repository();
    old.model.script(|request| request.steps(&[write(), Reply::refuse(401, "expired")]));
    let job = old.job("p", isolated);
    old.run(&job);
    let mut new = old.neighbour();
    new.model.script(|request| request.steps(&[write()]));
    let job = Job { carries_on: Some(CallRef { run_id: job.run_id, call: job.call }), ..new.job("p", isolated) };
    let kept = new.run(&job).progress.worktree.unwrap();
    assert_eq!(new.read(Path::new(&kept.path).join("new.txt")), "work");
}
