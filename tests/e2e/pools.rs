//! One output budget for runs in several processes. Each reply costs 10 output tokens.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use convoke_proto::{control_service_client::ControlServiceClient, *};

use crate::{
    cluster::Team,
    grpc::{channel, signed, start},
    harness::{META, Project, assert_has, json},
    server::{ADMIN_TOKEN, Server},
};

async fn charge(server: &Server, token: &str, output: u64) -> u64 {
    let request = ChargePoolRequest { pool_id: "turn".into(), spent: Some(PoolSpend { output, unreported: false }) };
    let charged = ControlServiceClient::new(channel(server)).charge_pool(signed(token, request)).await;
    charged.unwrap().into_inner().spent_by_runs.unwrap().output
}

async fn start_in_pool(project: &Project, server: &Server, body: &str) -> String {
    let output_pool = Some(OutputPool { id: "turn".into(), total: 200, others: None });
    let options = Some(RunOptions { output_pool, ..RunOptions::default() });
    let request = StartRunRequest { options, ..start(project, format!("{META}{body}"), "") };
    let started = ControlServiceClient::new(channel(server)).start_run(signed(ADMIN_TOKEN, request)).await;
    started.unwrap().into_inner().run.unwrap().run_id
}

async fn check_sharing(project: &Project, one: &Server, other: &Server) {
    charge(one, ADMIN_TOKEN, 50).await;
    charge(one, &project.token("stranger", "runner"), 1000).await;
    let body = "const before = budget.spent(); await agent('<<a>>'); return [budget.total, before, budget.remaining()]";
    assert_eq!(project.settled(&start_in_pool(project, other, body).await)["result"], json!([200, 50, 140]));

    let body = "for (let n = 0; n < 20; n++) await agent(`<<n${n}>>`)";
    let runs = [start_in_pool(project, one, body).await, start_in_pool(project, other, body).await];
    let runs = runs.map(|run| project.settled(&run));
    for run in &runs {
        assert_has(run["error"]["message"].as_str().unwrap(), "shared output budget is used up");
    }
    let requests = project.model.requests().len();
    assert!((15..=16).contains(&requests), "{requests} requests, where one in flight may overshoot");
    assert_eq!(charge(other, ADMIN_TOKEN, 50).await, 10 * requests as u64);

    project.convoke(&["resume", runs[0]["runId"].as_str().unwrap()], 1);
    assert_eq!(project.model.requests().len(), requests);
    let done = runs[1]["counts"]["done"].as_u64().unwrap() as usize;
    assert_eq!(project.resume(&runs[1], &["--no-budget"]).1.len(), 20 - done);
}

#[tokio::test]
async fn the_processes_of_one_machine_share_a_pool() {
    let project = Project::new();
    check_sharing(&project, &project.serve(&[]), &project.serve(&[])).await;
}

#[tokio::test]
async fn the_coordinators_of_a_team_share_a_pool_that_expires() {
    let team = Team::new();
    let _worker = team.worker("w", &[]);
    check_sharing(&team, &team.server, &team.another_coordinator()).await;
    assert!(team.redis.ask::<i64>(&["TTL", "convoke:pool:admin/turn"]) > 29 * 24 * 3600);
}
