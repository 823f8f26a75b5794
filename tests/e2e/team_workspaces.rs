//! Workspaces across real workers: what they hold, and what survives the loss of one or of the coordinator.

use std::{fs, thread, time::Duration};

use crate::{
    cluster::{Team, Worker, sender},
    harness::*,
    snapshots::{files_in, kept_agents, obey, shell},
};

#[test]
fn a_dead_workers_unsaved_edits_reach_no_one() {
    let team = Team::new();
    let fifo = team.fifo("../fifo");
    let steps =
        [bash("echo saved >> a.txt"), bash(&format!("echo half >> a.txt; cat {}", fifo.display())), bash("cat a.txt")];
    team.model.script(move |request| request.steps(&steps));
    let first = team.worker("first", &[]);
    let run_id = team.detach("return agent('<<a>>')", &[]);
    let _cut_off = fs::File::options().write(true).open(fifo).unwrap();
    first.process.kill();

    let _second = team.worker("second", &[]);
    assert_eq!(team.settled(&run_id)["result"], "needle\nsaved\n");
    assert_eq!(
        team.model.requests().iter().map(|it| sender(it)).collect::<Vec<_>>(),
        ["first", "first", "second", "second"]
    );
    team.convoke(&["apply", &run_id], 0);
    assert_eq!(team.read("a.txt"), "needle\nsaved\n");

    // Nothing tells of the clean-up but its result.
    let left =
        || ["checkouts", "mirrors"].map(|it| files_in(&team, &team.root.join("second/convoke").join(it))).concat();
    while !left().is_empty() {
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn workers_merge_side_by_side_through_a_restart_of_the_coordinator() {
    let Team { server, redis, project } = Team::new();
    let workers =
        ["one", "two"].map(|name| Worker::start(project.worker_command(name, &redis.url()).args(["--slots", "3"])));
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| match request.tag.as_str() {
        "all" => request.steps(&[bash("cat n*")]),
        tag => request.steps(&[bash(&format!("echo {tag} > {tag}")).after(&held)]),
    });
    let run_id = project.detach(&format!("{}; return agent('<<all>>')", fan_out(6)), &[]);
    project.model.wait_for(6);
    let address = server.address();
    server.process.kill();
    gate.open();

    let _server = project.serve_on(&address, &["--redis", &redis.url()]);
    let run = project.settled(&run_id);
    assert_eq!((run["result"].as_str(), kept_agents(&run)), (Some("n0\nn1\nn2\nn3\nn4\nn5\n"), vec![0]));
    assert_eq!(project.model.requests().len(), 14);
    drop(workers);
}

#[test]
fn a_shared_folder_is_used_only_where_the_worker_permits_it() {
    let team = Team::new();
    obey(&team);
    let body = format!(
        "await {}; await {}",
        shell("a", "echo in > place", ""),
        shell("b", "echo aside > b", "isolation: 'worktree'")
    );
    let strict = team.worker("strict", &[]);
    let refused = team.run(&body, &["--workspace", "shared"], 3);
    assert_has(refused["failures"][0]["message"].as_str().unwrap(), "--permit-write");
    assert!(team.model.requests().is_empty());
    strict.process.kill();

    let _open = team.worker("open", &["--permit-write", team.repo.to_str().unwrap()]);
    let run = team.json(&["resume", id(&refused)], 0);
    assert_eq!((team.read("place").as_str(), &run["worktrees"][0]["path"]), ("in\n", &Value::Null));
    team.convoke(&["apply", id(&run)], 0);
    assert_eq!(team.read("b"), "aside\n");
    team.convoke(&["rm", id(&run), "--discard-work"], 0);
    assert_eq!(team.git(&["branch", "--list", "convoke/*"]), "");
}

#[test]
fn a_team_reads_no_script_from_its_own_disk_and_needs_a_choice_outside_git() {
    let team = Team::new();
    let _worker = team.worker("one", &[]);
    team.write("child.js", format!("{META}return 'child'"));
    let body = "return workflow({ scriptPath: 'child.js' })";
    assert_eq!(team.run(body, &[], 0)["result"], "child");
    for kind in ["shared", "none"] {
        assert_has(team.run(body, &["--workspace", kind], 1)["error"]["message"].as_str().unwrap(), "not among");
    }
    fs::remove_dir_all(team.repo.join(".git")).unwrap();
    assert_has(&team.convoke(&["run", &team.script(body)], 2).err, "--workspace none");
}

#[test]
fn the_head_of_a_run_that_will_go_on_cannot_be_discarded() {
    let team = Team::new();
    let _worker = team.worker("one", &[]);
    obey(&team);
    let (before, after) = (shell("a", "echo a > a", ""), shell("b", "echo b > b", ""));
    let paused = team.run(&format!("await {before}; await checkpoint('Go on?'); await {after}"), &[], 4);
    assert_has(&team.convoke(&["discard", id(&paused)], 2).err, "convoke stop");
    team.convoke(&["answer", id(&paused), "yes"], 0);
    assert_eq!(kept_agents(&team.settled(id(&paused))), [0]);
    team.convoke(&["discard", id(&paused)], 0);
}

#[test]
fn edits_that_a_retry_did_without_are_applied_only_by_name() {
    let team = Team::new();
    let _worker = team.worker("one", &[]);
    team.model.script(|request| match request.number {
        1 => bash("echo half > a.txt"),
        2 => Reply::refuse(400, "invalid_request_error"),
        _ => Reply::default(),
    });
    let run = team.run("return agent('<<a>>', { retries: 1 })", &[], 0);
    assert_has(&team.convoke(&["apply", id(&run)], 0).err, "--agent 1");
    assert_eq!(team.read("a.txt"), "needle\n");
    team.convoke(&["apply", id(&run), "--agent", "1"], 0);
    assert_eq!(team.read("a.txt"), "half\n");
}

#[test]
fn agents_read_one_checkout_until_they_write_and_then_see_only_their_own_edits() {
    let team = Team::new();
    let _worker = team.worker("one", &[]);
    let (all_have_read, edit_is_made) = (Gate::new(), Gate::new());
    let (first, second) = (all_have_read.clone(), edit_is_made.clone());
    team.model.script(move |request| {
        let folder = request.raw.split("Working directory: ").nth(1).unwrap().split('\\').next().unwrap();
        let read = || Reply::call("read", json!({ "path": format!("{folder}/a.txt") }));
        match request.tag.as_str() {
            "n0" => request.steps(&[read(), bash("echo edit > a.txt").after(&first), read()]),
            _ => request.steps(&[read(), read().after(&second)]),
        }
    });
    let run_id = team.detach(&format!("return {}", fan_out(3)), &[]);
    team.model.wait_for(6);
    let files = files_in(&team, &team.root.join("one/convoke/checkouts"));
    assert_eq!(files.lines().filter(|path| path.ends_with("/a.txt")).count(), 1, "{files}");
    all_have_read.open();
    team.model.wait_for(8);
    edit_is_made.open();

    assert_eq!(team.settled(&run_id)["result"], json!(["1\tedit\n", "1\tneedle\n", "1\tneedle\n"]));
    team.convoke(&["apply", &run_id], 0);
    assert_eq!(team.read("a.txt"), "edit\n");
}
