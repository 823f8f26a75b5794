//! The worker itself, and dry runs.

use std::time::{Duration, Instant};

use convoke_fake_model::{Reply, json};
use convoke_proto::{AgentSpec, DRY_RUNNER, ErrorCode, Job};
use convoke_store::{Commit, SharedState, Versioned};

use super::rig::*;

fn dry(spec: &mut AgentSpec) {
    (spec.runner, spec.model) = (DRY_RUNNER.into(), None);
}

#[test]
fn a_dry_run_echoes_or_makes_up_a_value_and_leaves_no_trace() {
    let mut rig = Rig::new();
    let ended = rig.ask(" exactly this\n", dry);
    assert_eq!((ended.text(), ended.progress.usage), (" exactly this\n", None));
    let ended = rig.ask("p", |spec| (dry(spec), wanting_n(spec)).1);
    assert_eq!(ended.value(), json!({ "n": 1 }));
    assert!(rig.model.requests().is_empty() && rig.transcript(1).is_empty());

    let impossible = r#"{"type":"object","required":["a"],"additionalProperties":false}"#;
    let ended = rig.ask("p", |spec| (dry(spec), spec.schema_json = impossible.into()).1);
    ended.failure(ErrorCode::SchemaNoncompliance, "could not make up");
}

#[test]
fn a_dry_run_takes_its_delay_and_obeys_its_time_limit() {
    let mut rig = Rig::new();
    let (job, began) = (rig.job("p", dry), Instant::now());
    assert_eq!(rig.run(&Job { dry_run_delay_ms: 50, ..job }).text(), "p");
    assert!(began.elapsed() >= Duration::from_millis(50));
    let job = rig.job("p", |spec| (dry(spec), spec.timeout_ms = Some(10)).1);
    rig.run(&Job { dry_run_delay_ms: 60_000, ..job }).failure(ErrorCode::AgentTimeout, "10ms");
}

#[test]
fn many_more_jobs_than_slots_each_end_once() {
    let mut rig = Rig::new();
    let jobs = (1..=10_000).map(|call| rig.job(&call.to_string(), dry)).collect();
    rig.commit(Commit { jobs, ..Commit::default() });
    (1..=10_000).for_each(|call| assert_eq!(rig.end(call).text(), call.to_string()));
}

#[test]
fn a_call_that_cannot_start_says_why() {
    let mut rig = Rig::new();
    rig.ask("p", |spec| spec.runner = "robot".into()).failure(ErrorCode::InvalidArgument, "no runner named \"robot\"");
    rig.ask("p", |spec| spec.schema_json = r#"{"type":7}"#.into()).failure(ErrorCode::InvalidArgument, "JSON Schema");
    let at =
        |provider: &'static str| move |spec: &mut AgentSpec| spec.model.as_mut().unwrap().provider = provider.into();
    rig.ask("p", at("nobody")).failure(ErrorCode::ModelNotFound, "[providers.nobody]");
    assert!(rig.ask("p", at("anthropic")).failure(ErrorCode::ProviderAuthFailed, "ANTHROPIC_API_KEY").session_intact);
}

#[test]
fn a_panic_fails_only_its_own_job() {
    struct Buggy;
    #[async_trait::async_trait]
    impl SharedState for Buggy {
        async fn load(&self, _: &str) -> convoke_store::Result<Versioned> {
            panic!("a bug");
        }
        async fn swap(&self, _: &str, _: u64, _: Vec<u8>) -> convoke_store::Result<bool> {
            panic!("a bug");
        }
    }
    let mut rig = Rig::new().neighbour_on(std::sync::Arc::new(Buggy));
    rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "a bug in Convoke");
    assert_eq!(rig.ask("p", dry).text(), "p");
}

#[test]
fn a_model_that_never_finishes_meets_a_bound() {
    let mut rig = Rig::new();
    rig.model.script(|_| Reply::call("read", json!({ "path": "missing" })));
    rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "same failing read call 10 times");
    assert_eq!(rig.model.requests().len(), 10);

    // Each request holds the whole history, so a small window keeps this quick.
    let mut rig = Rig::with(convoke_fake_model::Api::OpenAiChat, "[models.'local/m1']\ncontext_window = 100");
    rig.model.script(|request| Reply::call("store_get", json!({ "key": format!("{:0>70}", request.number) })));
    rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "500 turns");
}
