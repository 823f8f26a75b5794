//! A store that cannot be used gives a clear error, and is left as it was.

use std::fs;

use rusqlite::Connection;

use crate::harness::*;

#[test]
fn a_newer_or_damaged_database_is_refused_untouched() {
    let project = Project::new();
    let script = project.script("return agent('<<a>>')");
    project.convoke(&["run", &script], 0);
    let database = project.state.join("convoke.db");
    let refused = |cause: &str| {
        let before = fs::read(&database).unwrap();
        for command in [&["run", &script][..], &["ls"], &["resume", "case"]] {
            assert_has(&project.convoke(command, 2).err, cause);
        }
        assert!(fs::read(&database).unwrap() == before && project.model.requests().len() == 1);
    };

    Connection::open(&database).unwrap().pragma_update(None, "user_version", 999).unwrap();
    refused("written by a newer Convoke");
    let mut bytes = fs::read(&database).unwrap();
    bytes[..16].fill(b'x');
    fs::write(&database, bytes).unwrap();
    refused("is damaged");
}

#[test]
fn a_run_that_cannot_be_saved_stops_spending_and_continues_when_it_can() {
    let project = Project::new();
    project.model.script(|request| Reply::text(format!("{}{}", request.tag, ".".repeat(40_000))));
    let script = project.script(&format!("return ({}).map(reply => reply.split('.')[0])", fan_out(60)));
    // Past this file size every write fails, as on a full disk.
    let limited = "trap '' XFSZ; ulimit -f 2000; exec \"$0\" run \"$1\" --concurrency 2";
    let mut command = project.program("bash");
    let error = Process::spawn(command.args(["-c", limited, env!("CARGO_BIN_EXE_convoke"), &script])).finish(1).err;
    assert_has(&error, "free space");
    assert_has(&error, "convoke resume case-");

    let (interrupted, sent) = (project.latest(), project.model.requests().len());
    assert!(interrupted["status"] == "interrupted" && (3..60).contains(&sent), "{sent} requests, {interrupted}");
    let run = project.json(&["resume", id(&interrupted)], 0);
    assert_eq!(run["result"], json!((0..60).map(|i| format!("n{i}")).collect::<Vec<_>>()));
    assert!(project.model.requests().len() <= 62);
}
