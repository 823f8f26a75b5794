//! Metrics, a worker's probes, and logs.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use rustix::process::Signal;

use crate::{
    cluster::{Team, Worker},
    harness::*,
    server::{ADMIN_TOKEN, Server},
};

impl Server {
    pub(crate) fn metrics(&self) -> String {
        let (status, text) = self.request("GET /metrics", &[&format!("authorization: Bearer {ADMIN_TOKEN}")], "");
        assert_eq!(status, 200, "{text}");
        text
    }
}

#[track_caller]
fn assert_lines(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(text.lines().any(|it| it == *line), "{line:?} is not in:\n{text}");
    }
}

#[test]
fn a_team_reports_its_runs_queues_and_spending() {
    let Team { project, server, mut redis } = Team::new();
    project.configure("[models.\"local/m1\"]\ninput = 5000\noutput = 0");
    let status = |role| {
        let token = project.token(role, role);
        server.request("GET /metrics", &[&format!("authorization: Bearer {token}")], "").0
    };
    assert_eq!([server.request("GET /metrics", &[], "").0, status("worker"), status("viewer")], [401, 403, 200]);

    let flags = ["worker", "--json", "--slots", "1", "--metrics-listen", "0"];
    let Worker { metrics, process, .. } = Worker::start(project.command(&flags).env("CONVOKE_REDIS_URL", redis.url()));
    let worker = Server { url: metrics.unwrap().replace("/metrics", ""), process };
    let gate = hold(&project);
    let run = project.start_run(&fan_out(3), &[]);
    project.model.wait_for(1);
    assert_lines(
        &server.metrics(),
        &[
            r#"convoke_runs{status="running"} 1.0"#,
            r#"convoke_queue_depth{need="native/local"} 2.0"#,
            r#"convoke_slots{state="busy"} 1.0"#,
            r#"convoke_slots{state="free"} 0.0"#,
        ],
    );
    assert_lines(&worker.metrics(), &["convoke_worker_slots 1", "convoke_worker_busy_slots 1"]);
    gate.open();
    run.finish(0);
    assert_lines(
        &server.metrics(),
        &[
            r#"convoke_runs{status="completed"} 1.0"#,
            r#"convoke_runs_finished_total{status="completed"} 1"#,
            r#"convoke_calls_total{model="local/m1",status="done"} 3"#,
            r#"convoke_tokens_total{model="local/m1",type="input"} 300"#,
            r#"convoke_cost_dollars_total{model="local/m1"} 1.5"#,
        ],
    );
    let requests = r#"convoke_worker_model_request_duration_seconds_count{model="local/m1",outcome="ok"} 3"#;
    assert_lines(&worker.metrics(), &[requests]);

    let probes = || ["GET /healthz", "GET /readyz"].map(|line| worker.request(line, &[], "").0);
    assert_eq!(probes(), [200, 200]);
    redis.kill();
    assert_eq!(probes(), [200, 503]);
    assert_lines(&server.metrics(), &["convoke_store_up 0", "convoke_runs_started_total 1"]);
}

#[test]
fn a_server_logs_unasked_and_all_as_json_on_request() {
    let project = Project::new();
    let log_of_a_run = || {
        let server = project.serve(&[]);
        project.run("return agent('<<a>> private-prompt')", &[], 0);
        server.process.signal(Signal::TERM);
        let log = server.process.finish(0).err;
        assert!(!["private-prompt", "the-key", ADMIN_TOKEN].iter().any(|secret| log.contains(secret)), "{log}");
        log
    };
    assert_has(&log_of_a_run(), "a run has finished");

    project.set_env("CONVOKE_LOG_FORMAT", "JSON");
    project.set_env("CONVOKE_LOG", "trace");
    let mistakes = [&["serve", "--listen", "0.0.0.0:0"][..], &["worker", "--no-such-flag"]];
    let log = log_of_a_run() + &mistakes.map(|command| project.convoke(command, 2).err).concat();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["target"].as_str().unwrap().starts_with("convoke")), "{log}");
    assert!(lines.iter().any(|line| line["message"] == "a run has finished" && line["status"] == "completed"));
    assert_eq!(lines.iter().filter(|line| line["level"] == "ERROR").count(), 2);
}
