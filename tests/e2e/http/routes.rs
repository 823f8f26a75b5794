//! Requests, and their refusals.

use super::*;

#[test]
fn a_bad_request_is_a_4xx_with_the_reason() {
    let project = Project::new();
    let server = project.serve(&[]);
    let script = format!("{META}return 1");
    let cases = [
        ("POST /api/runs", json!({}), 400, "give a script"),
        ("POST /api/runs", json!({ "name": "nothing" }), 404, "nothing"),
        ("POST /api/runs", json!({ "script": script, "dry_run": true }), 400, "dry_run"),
        ("POST /api/runs", json!({ "script": script, "concurrency": "two" }), 400, "concurrency"),
        ("POST /api/runs", json!({ "script": script, "concurrency": 0 }), 400, "concurrency must be"),
        ("POST /api/runs", json!({ "script": script, "argsText": "{oops" }), 400, "starts like JSON"),
        ("POST /api/runs", json!([]), 400, "must be a JSON object"),
        ("POST /api/parse", json!({}), 400, "the body is wrong: missing field `script`"),
        ("POST /api/parse", json!({ "script": "" }), 400, "the script is empty"),
        ("POST /api/saved", json!({ "name": "../up", "script": script }), 400, "no slash"),
        ("POST /api/saved", json!({ "name": "a", "script": "const =" }), 400, "<script>:1"),
        ("GET /api/runs?status=lost", Value::Null, 400, "lost"),
        ("GET /api/runs/none", Value::Null, 404, "there is no run"),
        ("GET /api/streams/runs/none", Value::Null, 404, "there is no run"),
        ("POST /api/runs/none/stop", Value::Null, 404, "there is no run"),
        ("GET /api/runs/none/agents/first", Value::Null, 400, "first"),
        ("GET /api/nothing", Value::Null, 404, "no such route"),
        ("PUT /api/runs", Value::Null, 405, "Method Not Allowed"),
    ];
    for (line, body, status, reason) in cases {
        assert_has(server.web().call(line, body, status)["error"].as_str().unwrap(), reason);
    }
    assert_eq!(server.web().get("/api/runs")["runs"], json!([]));
}

#[test]
fn a_script_is_checked_saved_and_run_by_name() {
    let project = Project::new();
    let server = project.serve(&[]);
    let web = server.web();
    let parse = |body: &str| web.call("POST /api/parse", json!({ "script": format!("{META}{body}") }), 200);
    let broken = parse("\nconst = 1");
    assert_eq!(
        json!([broken["ok"], broken["problems"][0]["line"], broken["problems"][0]["column"]]),
        json!([false, 3, 7])
    );
    let doubtful = parse("phase('P'); await agent('a', { agentType: 'nobody' })");
    assert_eq!(json!([doubtful["ok"], doubtful["outline"]["phases"]]), json!([true, ["P"]]));
    assert_eq!(column(&doubtful["problems"], "code"), json!(["UNKNOWN_AGENT_TYPE"]));

    let echo = json!({ "name": "echo", "script": format!("{META}return args") });
    assert_eq!(web.call("POST /api/saved", echo, 200)["saved"]["location"], "project");
    assert_eq!(web.get("/api/save-locations?name=echo")["existing"], json!(["project"]));
    web.call(
        "POST /api/saved",
        json!({ "name": "echo", "script": format!("{META}return 2"), "overwrite": false }),
        409,
    );
    assert_eq!(column(&web.get("/api/state")["saved"], "name"), json!(["echo"]));

    let run = web.start("return workflow('echo', args)", json!({ "argsText": "[1, 2]" }));
    web.finish(&run);
    assert_eq!(web.get(&format!("/api/runs/{run}/report"))["result"], json!([1, 2]));
    let source = web.get(&format!("/api/runs/{run}/source"));
    assert_eq!(
        json!([source["args"], column(&source["children"], "script")]),
        json!(["[1, 2]", [format!("{META}return args")]])
    );

    let named = web.call("POST /api/runs", json!({ "name": "echo" }), 200);
    assert_eq!(web.finish(id(&named)).run["status"], "completed");
    assert_eq!(web.call("DELETE /api/saved/echo", Value::Null, 200)["ok"], true);
    assert!(items(&web.get("/api/workflows")["workflows"]).iter().all(|it| it["location"] == "builtin"));
}

#[test]
fn agents_are_messaged_and_cancelled_and_a_live_run_can_be_deleted() {
    let project = Project::new();
    hold(&project);
    let server = project.serve(&[]);
    let web = server.web();
    let run = web.start(&fan_out(2), json!({}));
    project.model.wait_for(2);
    web.command(&run, "agents/1/cancel", Value::Null);
    web.command(&run, "agents/2/message", json!({ "text": "hurry" }));
    web.command(&run, "agents/2/restart", Value::Null);
    project.model.wait_for(3);
    let refused = web.call(&format!("POST /api/runs/{run}/agents/1/cancel"), Value::Null, 200);
    assert_eq!(refused["ok"], false);
    assert_has(refused["error"].as_str().unwrap(), "has ended");

    assert_eq!(web.call(&format!("DELETE /api/runs/{run}"), Value::Null, 200), json!({ "ok": true }));
    web.call(&format!("GET /api/runs/{run}"), Value::Null, 404);
}

#[test]
fn kept_work_has_a_diff_and_outlives_a_careless_delete() {
    let project = Project::new();
    project.write("gone.txt", "old\n");
    project.commit();
    let change = "echo more >> a.txt; rm gone.txt; printf 'a\\0b' > new.bin; yes | head -c 3000000 > big.txt";
    project.model.script(move |request| request.steps(&[bash(change)]));
    let server = project.serve(&[]);
    let web = server.web();
    let run = web.start("await agent('<<a>>', { isolation: 'worktree' })", json!({}));
    assert_eq!(web.finish(&run).states("kept"), json!([true]));

    let files = &web.get(&format!("/api/runs/{run}/agents/1/diff"))["files"];
    assert_eq!(column(files, "path"), json!(["a.txt", "big.txt", "gone.txt", "new.bin"]));
    assert_eq!(column(files, "status"), json!(["modified", "added", "deleted", "added"]));
    assert_eq!(json!([files[0]["patch"], files[0]["added"]]), json!(["@@ -1 +1,2 @@\n needle\n+more\n", 1]));
    assert_eq!(json!([files[1]["omitted"], files[3]["binary"]]), json!([true, true]));

    web.command(&run, "discard", json!({ "agents": [] }));
    assert_eq!(web.call(&format!("DELETE /api/runs/{run}"), Value::Null, 200)["ok"], false);
    assert_eq!(web.call(&format!("DELETE /api/runs/{run}?discardWork=true"), Value::Null, 200)["ok"], true);
    assert_eq!(project.git(&["branch", "--list", "convoke/*"]), "");
}

#[test]
fn each_role_is_told_what_it_may_do_and_held_to_it() {
    let project = Project::new();
    let server = project.serve(&[]);
    let tokens =
        [("ann", "runner"), ("bob", "runner"), ("eve", "viewer")].map(|(name, role)| project.token(name, role));
    let [ann, bob, eve] = tokens.each_ref().map(|token| Web { server: &server, token });
    let run = ann.start("return checkpoint('go?')", json!({}));
    for (web, can_start, can_control) in [(eve, false, false), (bob, true, false), (ann, true, true)] {
        assert_eq!(web.get("/api/server")["canStart"], can_start);
        let mut seen = web.follow(&run);
        seen.until(|seen| seen.run["questionCount"] == 1);
        assert_eq!(json!([seen.run["canControl"], seen.run["startedBy"]]), json!([can_control, "ann"]));
        web.call(
            &format!("POST /api/runs/{run}/answer"),
            json!({ "answer": "yes" }),
            if can_control { 200 } else { 403 },
        );
    }
    eve.call("POST /api/runs", json!({ "script": format!("{META}return 1") }), 403);
    bob.call(&format!("DELETE /api/runs/{run}"), Value::Null, 403);
}

#[test]
fn the_fleet_shows_a_provider_that_is_cooling_down() {
    let project = Project::new();
    project.model.script(|_| Reply::refuse(429, "rate_limit_error").header("retry-after", 50));
    let server = project.serve(&[]);
    let run = server.web().start("await agent('<<a>>')", json!({}));
    let cooling =
        |seen: &Follower| seen.states("waitingFor")[0].as_str().is_some_and(|what| what.contains("cool down"));
    server.web().follow(&run).until(cooling);

    let fleet = server.web().get("/api/fleet");
    let local = items(&fleet["providers"]).iter().find(|provider| provider["name"] == "local").unwrap();
    assert!(local["coolUntil"].as_u64() > fleet["now"].as_u64(), "{fleet}");
    assert_eq!(json!([local["waiting"], column(&fleet["workers"], "busy")]), json!([true, [1]]));
}
