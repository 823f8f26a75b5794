//! What clients of omp-dynamic-workflows rely on.

use super::*;

#[test]
fn a_run_and_its_agents_come_whole() {
    let project = Project::new();
    let long = "y".repeat(30_000);
    let steps = [bash("echo hi"), Reply::text(&long)];
    project.model.script(move |request| request.steps(&steps));
    let server = project.serve(&[]);
    let web = server.web();
    let run = web.start(
        "const v = [await agent('<<a>>', { label: 'one' })]; return [v, v, args]",
        json!({ "args": { "k": 1 } }),
    );
    web.finish(&run);

    let whole = web.get(&format!("/api/runs/{run}"));
    assert_eq!(json!([whole["status"], whole["args"], whole["live"]]), json!(["completed", { "k": 1 }, false]));
    assert_eq!(whole["snapshot"]["result"], json!([[long], [long], { "k": 1 }]));
    let agent = &web.get(&format!("/api/runs/{run}/agents/1"))["agent"];
    assert_eq!(agent, &whole["snapshot"]["agents"][0]);
    assert_eq!(
        json!([agent["id"], agent["label"], agent["prompt"], agent["result"]]),
        json!([1, "one", "<<a>>", long])
    );
    assert_eq!(column(&agent["history"], "kind"), json!(["text", "toolCall", "toolResult", "text"]));

    let state = web.get("/api/state");
    assert_eq!(json!([state["cwd"], column(&state["runs"], "doneCount")]), json!([project.repo, [1]]));
    assert!(items(&column(&state["builtins"], "name")).contains(&json!("code-review")));
    assert_eq!(web.call(&format!("POST /api/runs/{run}/pause"), Value::Null, 200)["ok"], false);
}

#[test]
fn every_event_is_sent_and_none_is_lost_to_a_reconnection() {
    let project = Project::new();
    let server = project.serve(&[]);
    let web = server.web();
    let mut events = web.events("/api/events", "");
    assert_eq!(events.next().unwrap(), ("hello".into(), json!({ "runs": [] })));
    let script = "phase('P'); log('hi'); await agent('<<a>>'); await checkpoint('go?'); return agent('<<b>>')";
    let run = web.start(script, json!({}));
    let mut names: Vec<_> = events.by_ref().map(|(name, _)| name).take_while(|name| name != "paused").collect();
    names.sort();
    names.dedup();
    assert_eq!(
        names,
        ["agentEnd", "agentHistory", "agentStart", "agentUsage", "log", "phase", "runs", "snapshot", "tokenUsage"]
    );

    let last_id = events.last_id;
    web.command(&run, "answer", json!({ "answer": true }));
    web.finish(&run);
    let failed = web.start("throw new Error('no')", json!({}));
    web.finish(&failed);
    let mut events = web.events("/api/events", &last_id);
    let missed: Vec<_> = events.by_ref().take_while(|(name, _)| name != "error").collect();
    let of = |name: &str| missed.iter().filter(|event| event.0 == name).map(|event| event.1.clone()).collect::<Value>();
    assert_eq!(column(&of("resumed"), "runId"), json!([run]));
    assert_eq!(
        (column(&of("agentStart"), "prompt"), column(&of("agentEnd"), "result")),
        (json!(["<<b>>"]), json!(["re:b"]))
    );
    assert_eq!((&of("complete")[0]["result"]["result"], of("log")), (&json!("re:b"), json!([])));

    hold(&project);
    let stopped = web.start("await agent('<<c>>')", json!({}));
    events.until("agentStart", |event| event["runId"] == stopped);
    web.command(&stopped, "stop", Value::Null);
    assert_eq!(events.until("stopped", |_| true), json!({ "runId": stopped }));
}

#[test]
fn what_is_unknown_is_left_out_and_meta_is_the_scripts_own() {
    let project = Project::new();
    let server = project.serve(&[]);
    let web = server.web();
    let mut events = web.events("/api/events", "");
    let meta =
        json!({ "name": "m", "description": "d", "whenToUse": "w", "phases": [{ "title": "A", "detail": "a" }] });
    let script = format!("export const meta = {meta}; await agent('<<a>>'); phase('B'); await agent('<<b>>')");
    project.model.script(|request| if request.tag == "b" { Reply::refuse(400, "no") } else { Reply::text("fine") });
    let run = web.call("POST /api/runs", json!({ "script": script }), 200)["runId"].clone();

    let end = events.until("agentEnd", |_| true);
    assert_eq!([end.get("worktree"), end["tokenUsage"].get("cost")], [None; 2]);
    assert_eq!(events.until("agentEnd", |_| true).get("result"), Some(&Value::Null));
    assert_eq!(events.until("complete", |_| true)["result"]["meta"], meta);
    let failed = web.get(&format!("/api/runs/{}/agents/2", run.as_str().unwrap()));
    assert_eq!(failed["agent"].get("result"), Some(&Value::Null));
}
