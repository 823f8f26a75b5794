//! `convoke ui` on a real terminal.

use rustix::{
    process::{Pid, Signal, kill_process},
    termios::{LocalModes, tcgetattr},
};

use crate::{harness::*, terminal::Terminal};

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
