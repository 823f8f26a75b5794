//! Tokens, roles and limits.

use std::fs;

use crate::{harness::*, server::ADMIN_TOKEN};

#[test]
fn a_runner_controls_only_their_own_runs_and_a_viewer_none() {
    let project = Project::new();
    let _server = project.serve(&[]);
    let [ada, bob, eve] = [("Ada", "runner"), ("bob", "runner"), ("eve", "viewer")].map(|it| project.token(it.0, it.1));
    let _gate = hold(&project);
    project.set_env("CONVOKE_TOKEN", &ada);
    let [first, second] = [(); 2].map(|()| project.run("await agent('<<a>>')", &["--detach"], 0));

    for (token, why) in [(&bob, "was started by ada"), (&eve, "has the role viewer")] {
        project.set_env("CONVOKE_TOKEN", token);
        for command in ["pause", "stop", "resume", "rm", "discard"] {
            assert_has(&project.convoke(&[command, id(&first)], 5).err, why);
        }
        assert_has(&project.convoke(&["cancel", id(&first), "1"], 5).err, why);
        assert_has(&project.convoke(&["answer", id(&first), "yes"], 5).err, why);
        assert_eq!(project.json(&["show", id(&first)], 0)["status"], "running");
        assert_eq!(project.json(&["ls", "--mine"], 0), json!([]));
    }

    for (token, run, name) in [(&*ada, &first, "ada"), (ADMIN_TOKEN, &second, "admin")] {
        project.set_env("CONVOKE_TOKEN", token);
        let stopped = project.json(&["stop", id(run)], 0);
        assert_eq!(json!([stopped["startedBy"], stopped["stoppedBy"]]), json!(["ada", name]));
    }
    assert_has(&project.convoke(&["show", id(&second)], 0).out, "started by ada");
    assert_has(&project.convoke(&["ls", "--by", "ada", "--status", "stopped"], 0).out, "aborted by admin");
    assert_eq!(project.resume(&first, &[]).0["startedBy"], "admin");
}

#[test]
fn a_token_is_stored_hashed_and_its_revocation_ends_its_streams_on_every_server() {
    let project = Project::new();
    let (first, _second) = (project.serve(&[]), project.serve(&[]));
    let token = project.token("ada", "viewer");
    assert_has(&project.convoke(&["tokens", "create", "ADA", "--role", "admin"], 2).err, "already a token");
    for name in ["admin", "a b", ""] {
        project.convoke(&["tokens", "create", name, "--role", "viewer"], 2);
    }
    let listed = project.json(&["tokens", "list"], 0);
    assert_eq!(
        json!([listed[0]["name"], listed[0]["role"], listed[0]["createdBy"]]),
        json!(["ada", "viewer", "admin"])
    );
    let stored = fs::read_dir(&project.state).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&stored.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains("ada") && !stored.contains(&token));

    let _gate = hold(&project);
    project.run("await agent('<<a>>')", &["--detach"], 0);
    let as_ada = |arguments: &[&str]| {
        let mut command = project.command(arguments);
        command.env("CONVOKE_TOKEN", &token).env("CONVOKE_SERVER", &first.url);
        command
    };
    let (watch, mut lines) = Process::spawn_piped(&mut as_ada(&["watch", "case", "--json"]));
    lines.next().unwrap().unwrap();
    project.convoke(&["tokens", "revoke", "ada"], 0);
    assert_has(&Process::spawn(&mut as_ada(&["ls"])).finish(5).err, "refused the token");
    assert_has(&watch.finish(5).err, "it has been revoked");
    project.convoke(&["tokens", "revoke", "ada"], 2);
}

#[test]
fn a_run_widens_the_sandbox_only_as_far_as_the_worker_permits() {
    let project = Project::new();
    let [open, closed] = ["open", "closed"].map(|name| project.root.join(name).display().to_string());
    [&open, &closed].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let _server = project.serve(&["--permit-write", &open]);
    project.set_env("CONVOKE_TOKEN", &project.token("ada", "runner"));
    let body = "return agent('<<a>>')";
    for (flags, way_out) in
        [(["--sandbox", "off"], "--permit-sandbox-off"), (["--allow-write", &closed], "--permit-write")]
    {
        assert_has(project.run(body, &flags, 1)["error"]["message"].as_str().unwrap(), way_out);
    }
    let mut elsewhere = project.command(&["run", &project.script(body)]);
    assert_has(&Process::spawn(elsewhere.current_dir(&closed)).finish(2).err, "a runner may start runs only in");
    assert!(project.model.requests().is_empty());

    let write = Reply::call("write", json!({ "path": format!("{open}/made"), "content": "x" }));
    project.model.script(move |request| request.steps(std::slice::from_ref(&write)));
    project.run(body, &["--allow-write", &open], 0);
    assert_eq!(project.read("../open/made"), "x");
}

#[test]
fn http_takes_the_first_token_that_is_present() {
    let project = Project::new();
    let server = project.serve(&[]);
    let (bearer, header) = (format!("authorization: bearer {ADMIN_TOKEN}"), format!("x-workflow-token: {ADMIN_TOKEN}"));
    let status = |query: &str, headers: &[&str]| server.request(&format!("GET /api/nothing{query}"), headers, "").0;
    assert_eq!(
        [status("", &[&bearer]), status("", &[&header]), status(&format!("?a=b&token={ADMIN_TOKEN}"), &[])],
        [404; 3]
    );
    assert_eq!([status("?token=wrong", &[&header]), status("", &["x-workflow-token: wrong", &bearer])], [401; 2]);
    assert_eq!(server.request("POST /elsewhere", &[], ""), (401, r#"{"error":"unauthorized"}"#.into()));
    assert_eq!(status(&format!("?token={}", project.token("fleet", "worker")), &[]), 403);
}

#[test]
fn what_is_past_a_limit_is_refused_unread() {
    let project = Project::new();
    let server = project.serve(&[]);
    // No body follows, so an answer shows that the server did not wait for one.
    let (bearer, huge) = (format!("authorization: Bearer {ADMIN_TOKEN}"), "content-length: 200000000");
    assert_eq!(server.request("POST /api/runs", &[huge], "").0, 401);
    assert_eq!(server.request("POST /api/runs", &[&bearer, huge], "").0, 413);

    let mut guesses = (0..2000).map(|guess| server.request(&format!("GET /api/state?token={guess}"), &[], "").0);
    assert_eq!(guesses.find(|&status| status != 401), Some(429));
    project.convoke(&["ls"], 0);
}
