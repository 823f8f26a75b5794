//! Runs for the tests to draw. Their times are far enough back to read the same whenever a test runs.

use convoke_proto::{run_event::Kind, *};

const HOUR_MS: u64 = 3_600_000;

fn usage(input: u64) -> Usage {
    Usage { input, output: input / 10, cache_read: input * 2, cost: input as f64 / 2e4, ..Usage::default() }
}

pub(super) fn run(name: &str, status: RunStatus, hours_ago: u64) -> Run {
    let started_at_ms = now_ms() - hours_ago * HOUR_MS;
    let phase =
        |title: &str, counts, input| Phase { title: title.into(), counts: Some(counts), usage: Some(usage(input)) };
    Run {
        run_id: format!("{}-k3x{hours_ago}", if name.is_ascii() { name } else { "run" }),
        name: name.into(),
        status: status.into(),
        live: status == RunStatus::Running,
        counts: Some(Counts { total: 4, done: 1, running: 1, queued: 1, error: 1, ..Counts::default() }),
        usage: Some(usage(30_000)),
        phases: vec![
            phase("Find", Counts { total: 2, done: 1, error: 1, ..Counts::default() }, 20_000),
            phase("Verify", Counts { total: 2, running: 1, queued: 1, ..Counts::default() }, 10_000),
            phase("Report", Counts::default(), 0),
        ],
        current_phase: "Verify".into(),
        started_at_ms,
        updated_at_ms: started_at_ms + 90_000,
        ..Run::default()
    }
}

pub(super) fn agents() -> Vec<Agent> {
    let agent = |number, label: &str, phase: &str, status: AgentStatus| Agent {
        number,
        label: label.into(),
        phase: phase.into(),
        model: "local/m1".into(),
        status: status.into(),
        progress: Some(Box::new(Progress {
            usage: (status != AgentStatus::Queued).then(|| usage(10_000)),
            ..Default::default()
        })),
        started_at_ms: Some(now_ms() - HOUR_MS).filter(|_| status != AgentStatus::Queued),
        ended_at_ms: Some(now_ms() - HOUR_MS + 42_500).filter(|_| !status.is_open()),
        ..Agent::default()
    };
    let failure = Failure { message: "no answer in time".into(), ..Failure::default() };
    vec![
        agent(1, "races", "Find", AgentStatus::Done),
        Agent { failure: Some(failure.into()), ..agent(2, "内存泄漏 \x1b[2J", "Find", AgentStatus::Error) },
        agent(3, "lock order", "Verify", AgentStatus::Running),
        agent(4, "double free", "Verify", AgentStatus::Queued),
    ]
}

pub(super) fn news(run: Run, agents: Vec<Agent>) -> WatchRunResponse {
    let kinds = agents.into_iter().map(Kind::Agent).chain([Kind::Log("2 findings".into())]);
    let events = kinds.map(|kind| RunEvent { kind: Some(kind), ..RunEvent::default() }).collect();
    WatchRunResponse { run: Some(run), events, ..WatchRunResponse::default() }
}
