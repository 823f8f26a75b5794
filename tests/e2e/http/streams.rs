//! The console's streams.

use super::*;

#[test]
fn a_run_says_what_led_to_what_and_where_its_time_and_tokens_went() {
    let project = Project::new();
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |request| match (request.tag.as_str(), request.nth_of_tag) {
        ("n0", _) => Reply::default().after(&held),
        ("n1", 1) => Reply::refuse(400, "invalid_request_error"),
        _ => Reply::default(),
    });
    let server = project.serve(&[]);
    let script = format!(
        "phase('Find', {{ budget: 5000 }}); {}; log('found'); phase('Sum'); await agent('<<sum>>')",
        fan_out(3)
    );
    let run = server.web().start(&script, json!({ "agentRetries": 1, "tokenBudget": 9000 }));
    let mut seen = server.web().follow(&run);
    seen.until(|seen| seen.run["counts"]["done"] == 2);
    assert_eq!(seen.states("status"), json!(["running", "done", "done"]));
    gate.open();
    seen.finish();

    let sum = &seen.agents[3]["info"];
    let mut joins = items(&sum["joins"]).to_vec();
    joins.sort_by_key(Value::as_u64);
    assert_eq!(json!([sum["after"], joins, sum["phase"], seen.critical_path]), json!([1, [2, 3], 1, [1, 4]]));
    let spans = &seen.agents[1]["state"]["spans"];
    let kinds = column(spans, "kind");
    let attempts: Vec<_> = items(&kinds).iter().filter(|kind| *kind != "queued").collect();
    assert_eq!(json!(attempts), json!(["retried", "working"]), "{spans}");
    assert_eq!(column(&json!(seen.feed), "text"), json!(["Find", "found", "Sum"]));
    assert_eq!(seen.run["budgets"]["tokens"], json!({ "limit": 9000.0, "spent": 440.0 }));
    assert_eq!(seen.run["phases"]["0"]["budget"], json!({ "limit": 5000.0, "spent": 330.0 }));
    assert_eq!(seen.run["models"]["local/m1"]["usage"]["total"], 440);

    let late = server.web().finish(&run);
    assert_eq!((&late.run, &late.agents, &late.feed), (&seen.run, &seen.agents, &seen.feed));

    let plan = &server.web().command(&run, "resume", json!({ "rerun": [1], "plan": true }))["plan"];
    assert_eq!((column(&plan["hits"], "agent"), column(&plan["misses"], "agent")), (json!([2, 3]), json!([1])));
    let again = server.web().finish(id(&server.web().command(&run, "resume", json!({ "rerun": [1] }))));
    assert_eq!(again.states("reusedFrom"), json!([null, run, run, null]));
    assert_eq!(again.run["saved"]["total"], 220);
}

#[test]
fn a_stream_outlasts_a_pause_resumes_from_its_last_id_and_sees_a_stop() {
    let project = Project::new();
    let gate = hold(&project);
    let server = project.serve(&[]);
    let web = server.web();
    let run = web.start(&format!("log('once'); {}", fan_out(3)), json!({ "concurrency": 1 }));
    let mut seen = web.follow(&run);
    project.model.wait_for(1);
    web.command(&run, "pause", Value::Null);
    gate.open();
    seen.until(|seen| seen.run["status"] == "paused" && seen.run["live"] == false);
    assert_eq!(
        json!([seen.states("status"), seen.run["queuedFor"]]),
        json!([["done", "queued", "queued"], "a resume"])
    );

    hold(&project);
    assert_eq!(id(&web.command(&run, "resume", Value::Null)), run);
    seen.until(|seen| seen.states("status")[1] == "running");
    seen.events = web.events(&format!("/api/streams/runs/{run}"), &seen.events.last_id);
    web.command(&run, "stop", Value::Null);
    seen.finish();
    assert_eq!(json!([seen.run["status"], seen.states("status")]), json!(["aborted", ["done", "skipped", "skipped"]]));
    assert_eq!((seen.feed.len(), items(&seen.run["pauses"]).len()), (1, 1));
    assert!(items(&seen.states("endedAt")).iter().all(Value::is_u64));
}

#[test]
fn a_run_of_another_process_is_followed_to_its_death_and_deletion() {
    let project = Project::new();
    hold(&project);
    let process = project.start_run("await agent('<<a>>')", &[]);
    project.model.wait_for(1);
    let server = project.serve(&[]);
    let mut list = server.web().events("/api/streams/runs", "");
    let first = list.until("runs", |_| true);
    assert_eq!(json!([first["reset"], column(&first["runs"], "status")]), json!([true, ["running"]]));
    let run = id(&first["runs"][0]);
    let mut seen = server.web().follow(run);
    seen.until(|seen| seen.states("status") == json!(["running"]));

    process.kill();
    seen.until(|seen| seen.run["status"] == "interrupted");
    assert_eq!(seen.states("status"), json!(["queued"]));
    assert_eq!(items(&seen.states("spans")[0]).last().map_or(&json!("queued"), |span| &span["kind"]), "queued");
    list.until("runs", |update| update["runs"][0]["status"] == "interrupted");

    assert_eq!(server.web().call(&format!("DELETE /api/runs/{run}"), Value::Null, 200), json!({ "ok": true }));
    list.until("runs", |update| update["removed"] == json!([run]));
    assert_has(seen.events.until("fault", |_| true)["error"].as_str().unwrap(), "there is no run");
}

#[test]
fn a_transcript_arrives_as_it_grows() {
    let project = Project::new();
    let gate = Gate::new();
    let edit = Reply::call("edit", json!({ "path": "a.txt", "old_string": "needle", "new_string": "thread" }));
    let steps = [edit, Reply::text("sewn").after(&gate)];
    project.model.script(move |request| request.steps(&steps));
    let server = project.serve(&[]);
    let run = server.web().start("await agent('<<a>>')", json!({}));
    project.model.wait_for(2);

    let path = format!("/api/streams/runs/{run}/agents/1");
    let mut events = server.web().events(&path, "");
    let first = events.until("agent", |_| true);
    assert_eq!(json!([first["spec"]["prompt"], first["from"], first["result"]]), json!(["<<a>>", 0, null]));
    let reply = items(&first["entries"]).iter().find(|entry| entry["type"] == "reply").unwrap();
    assert_eq!(reply["toolCalls"][0]["diff"], "@@ -1 +1 @@\n-needle\n+thread\n");

    let mut events = server.web().events(&path, &events.last_id);
    assert_eq!(events.until("agent", |_| true)["entries"], json!([]));
    gate.open();
    let rest: Vec<_> = events.collect();
    let entries: Value = rest.iter().flat_map(|(_, update)| items(&update["entries"]).to_vec()).collect();
    assert_eq!(column(&entries, "text"), json!(["sewn"]));
    assert_eq!(json!([rest[rest.len() - 2].1["result"], rest[rest.len() - 1].0]), json!(["sewn", "end"]));
}

#[test]
fn a_wide_run_costs_few_bytes_and_waits_for_no_reader() {
    let project = Project::new();
    let server = project.serve(&[]);
    let script = format!("await checkpoint('go?'); {}", fan_out(2500));
    let run = server.web().start(&script, json!({ "dryRun": true, "maxAgents": 3000, "concurrency": 100 }));
    let (mut keen, mut idle) = (server.web().follow(&run), server.web().follow(&run));
    let mut omp = server.web().events("/api/events", "");
    keen.until(|seen| seen.run["questionCount"] == 1);
    server.web().command(&run, "answer", json!({ "answer": true }));
    keen.finish();
    assert!(keen.events.bytes < 2500 * 300, "{} bytes", keen.events.bytes);
    idle.finish();
    assert_eq!(idle.agents, keen.agents);
    assert_eq!(server.web().finish(&run).agents, keen.agents);
    let ended = omp.by_ref().take_while(|(name, _)| name != "complete").filter(|(name, _)| name == "agentEnd");
    assert_eq!(ended.count(), 2500);
}

#[test]
fn a_run_stays_in_the_list_until_it_ends_however_many_start_after_it() {
    let project = Project::new();
    let server = project.serve(&[]);
    let web = server.web();
    let long = web.start("await checkpoint('go?')", json!({}));
    web.follow(&long).until(|seen| seen.run["status"] == "paused");
    let mut list = web.events("/api/streams/runs?limit=1", "");
    list.until("runs", |_| true);
    let short = web.start("return 1", json!({}));
    assert_eq!(list.until("runs", |news| news["runs"][0]["runId"] == short)["removed"], json!([]));

    web.command(&long, "answer", json!({ "answer": true }));
    list.until("runs", |news| {
        items(&news["runs"]).iter().any(|run| run["runId"] == long && run["status"] == "completed")
    });
    list.until("runs", |news| news["removed"] == json!([long]));
}
