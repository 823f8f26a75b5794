//! `convoke ui` on a real terminal.

use std::path::Path;

use rustix::{
    process::{Pid, Signal, kill_process},
    termios::{LocalModes, tcgetattr},
};

use crate::{harness::*, server::ADMIN_TOKEN, terminal::Terminal};

#[track_caller]
fn assert_restored(mut terminal: Terminal, last_keys: &str) {
    terminal.press(last_keys, "\x1b[?25h\x1b[?1049l");
    assert!(terminal.child.wait().is_ok_and(|status| status.success()));
    let is_cooked = |modes: LocalModes| modes.contains(LocalModes::ICANON | LocalModes::ECHO);
    assert!(tcgetattr(&terminal.master).is_ok_and(|settings| is_cooked(settings.local_modes)));
}

#[test]
fn a_run_is_answered_continued_and_read_and_outlives_the_navigator() {
    let project = Project::new();
    let gate = hold(&project);
    project.run("await checkpoint('Go on?'); return agent('<<a>>', { label: 'the judge' })", &[], 4);
    let mut terminal = Terminal::start(&project, &["ui"], &[]);
    terminal.expect("needs an answer");
    terminal.press("a", "Go on?");
    terminal.press("y", "Press c to continue");
    terminal.press("c", "is running");
    terminal.press("\r", "#1 the judge");
    terminal.press("\r", "<<a>>");
    assert_restored(terminal, "q");

    let mut terminal = Terminal::start(&project, &["ui", "case"], &[]);
    terminal.expect("#1 the judge");
    terminal.press("\rt", "tailing");
    gate.open();
    terminal.expect("re:a");
    project.await_rest();
    terminal.press("s\r", "Saved as");
    assert_has(&project.read(".convoke/workflows/case.js"), "the judge");
    terminal.press("\x1b\x1b", "delete");
    terminal.press("xy", "None yet");
    assert_eq!(project.json(&["ls"], 0), json!([]));
    kill_process(Pid::from_child(&terminal.child), Signal::TERM).unwrap();
    assert_restored(terminal, "");
}

#[test]
fn the_file_that_the_question_names_is_the_one_deleted() {
    let project = Project::new();
    let [kept, hidden] = [".convoke", ".claude"].map(|it| project.write(format!("{it}/workflows/twin.js"), META));
    let mut terminal = Terminal::start(&project, &["ui"], &[]);
    terminal.expect("shadowed");
    terminal.press("/twin\rgj", "2 of 2");
    terminal.press("xy", "Deleted");
    assert_eq!([kept, hidden].map(|path| Path::new(&path).exists()), [true, false]);
}

#[test]
fn a_resume_after_files_have_changed_asks_whether_to_reuse() {
    let project = Project::new();
    project.model.script(|request| request.steps(&[bash("true")]));
    let first = project.run("return agent('<<a>>')", &[], 0);
    let requests = project.model.requests().len();
    project.write("since.txt", "new");
    let mut terminal = Terminal::start(&project, &["ui", id(&first)], &[]);
    terminal.expect("completed");
    terminal.press("cy", "since.txt");
    terminal.press("y", "1 reused");
    assert_eq!(project.await_rest()["resumedFrom"], first["runId"]);
    assert_eq!(project.model.requests().len(), requests);
}

#[test]
fn an_unfinished_run_stays_up_to_date_behind_many_newer_ones() {
    let project = Project::new();
    let server = project.serve(&[]);
    let old = project.run("await checkpoint('Go on?')", &[], 4);
    let (token, body) = (format!("authorization: Bearer {ADMIN_TOKEN}"), json!({ "script": META }).to_string());
    for _ in 0..200 {
        assert_has(&server.request("POST /api/runs", &[&token], &body).1, "runId");
    }
    let mut terminal = Terminal::start(&project, &["ui"], &[]);
    terminal.press(&format!("/{}", id(&old)), "needs an answer");
    project.convoke(&["stop", id(&old)], 0);
    terminal.expect("aborted");
}

#[test]
fn it_outlasts_its_server_and_refuses_to_start_without_one() {
    let project = Project::new();
    assert_has(&project.convoke(&["ui"], 2).err, "needs a terminal");
    let server = project.serve(&[]);
    let (address, mut terminal) = (server.address(), Terminal::start(&project, &["ui"], &[]));
    terminal.expect("None yet");
    server.process.kill();
    terminal.expect("Trying again");

    let mut late = Terminal::start(&project, &["ui"], &[]);
    late.expect("error:");
    assert_eq!(late.child.wait().unwrap().code(), Some(5));

    let _server = project.serve_on(&address, &[]);
    project.run("return 1", &[], 0);
    terminal.expect("completed");
    assert_restored(terminal, "\x03");
}
