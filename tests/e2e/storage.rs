//! A store that cannot be used gives a clear error, and is left as it was.

use std::{fs, os::unix::fs::PermissionsExt};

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

/// The disk is a small one in a mount namespace, which any user may make.
#[cfg(target_os = "linux")]
#[test]
fn runs_can_be_listed_and_deleted_on_a_full_disk() {
    let project = Project::new();
    let script = project.script("let n = 1; return Array.from({ length: 300000 }, () => n = n * 48271 % 2147483647)");
    let steps = r#"mkdir ../disk; mount -t tmpfs -o size=16m disk ../disk; export CONVOKE_HOME=../disk/home
        for _ in 1 2; do "$0" run "$1" --dry-run >/dev/null; done
        if cat /dev/zero >../disk/filler; then exit 1; fi
        for id in $("$0" ls --json | grep -o 'case-[a-z0-9]\{10\}'); do "$0" rm "$id"; done
        "$0" ls --json"#;
    let mut command = project.program("unshare");
    command.args(["--map-root-user", "--mount", "bash", "-ec", steps, env!("CARGO_BIN_EXE_convoke"), &script]);
    let output = Process::spawn(&mut command).finish(0);
    assert_eq!((output.json(), output.err.matches("Deleted").count()), (json!([]), 2), "{}", output.err);
}

#[test]
fn a_home_that_the_user_made_is_closed_to_other_users() {
    let project = Project::new();
    fs::set_permissions(&project.state, fs::Permissions::from_mode(0o755)).unwrap();
    project.run("return 1", &[], 0);
    assert_eq!(fs::metadata(&project.state).unwrap().permissions().mode() & 0o777, 0o700);
}
