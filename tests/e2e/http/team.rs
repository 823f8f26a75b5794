//! The API on a team's servers.

use super::*;
use crate::cluster::Team;

#[test]
fn a_run_is_followed_and_steered_at_any_coordinator_and_through_the_loss_of_its_own() {
    let team = Team::new();
    let gate = Gate::new();
    let steps = [bash("echo made > made.txt"), Reply::text("done").after(&gate)];
    team.model.script(move |request| request.steps(&steps));
    team.worker("gone", &[]).process.kill();
    let other = team.another_coordinator();
    let web = other.web();
    let run = team.server.web().start("await agent('<<a>>'); return checkpoint('keep?')", json!({}));
    let mut seen = team.server.web().follow(&run);
    seen.until(|seen| seen.states("waitingFor")[0].as_str().is_some_and(|what| what.contains("worker")));
    assert_eq!(column(&web.get("/api/fleet")["queues"], "depth"), json!([1]));

    let worker = team.worker("one", &[]);
    team.model.wait_for(2);
    let mut transcript = web.events(&format!("/api/streams/runs/{run}/agents/1"), "");
    transcript.until("agent", |update| items(&update["entries"]).iter().any(|entry| entry["type"] == "toolResult"));
    seen.until(|seen| seen.states("status") == json!(["running"]));

    seen.events = web.events(&format!("/api/streams/runs/{run}"), &seen.events.last_id);
    team.server.process.kill();
    gate.open();
    seen.until(|seen| seen.run["questionCount"] == 1);
    web.command(&run, "answer", json!({ "answer": true }));
    seen.finish();
    assert_eq!(json!([seen.run["status"], seen.states("status")]), json!(["completed", ["done"]]));
    let kinds = column(&seen.states("spans")[0], "kind");
    let kinds: Vec<_> = items(&kinds).iter().filter(|kind| *kind != "queued").collect();
    assert_eq!(json!(kinds), json!(["waiting", "working"]));
    assert_eq!(column(&web.get(&format!("/api/runs/{run}/agents/0/diff"))["files"], "path"), json!(["made.txt"]));
    assert_eq!(web.call(&format!("POST /api/workers/{}/drain", worker.id), Value::Null, 200)["ok"], true);
    worker.process.finish(0);
}
