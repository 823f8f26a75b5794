//! Carrying on from saved entries.

use convoke_fake_model::{Reply, json};
use convoke_proto::{CallRef, ErrorCode, Job, job_end};

use super::rig::*;

fn append(line: &str) -> serde_json::Value {
    json!({ "command": format!("echo {line} >> log") })
}

#[test]
fn a_session_that_stops_at_any_write_repeats_no_saved_request_and_no_tool() {
    // The opening, then reply, mark and result (twice for the first reply), then the answer: 11 entries.
    for limit in 2..=11 {
        let mut rig = Rig::new();
        let first = Reply::call("bash", append("a")).and_call("bash", append("b"));
        let second = Reply::call("store_put", json!({ "key": "k", "value": 1 }));
        rig.model.script(move |request| request.steps(&[first.clone(), second.clone(), Reply::text("done")]));
        rig.sql(&format!(
            "CREATE TRIGGER full BEFORE INSERT ON transcripts WHEN (SELECT count(*) FROM transcripts) >= {limit}
             BEGIN SELECT RAISE(ABORT, 'no room'); END"
        ));
        let job = rig.job("p", plain);
        let stopped = rig.run(&job);
        assert_eq!(matches!(stopped.end, job_end::Kind::StorageFailed(_)), limit < 11, "{limit}: {stopped:?}");
        rig.sql("DROP TRIGGER full");

        let ended = rig.resume(&job);
        assert_eq!((ended.text(), ended.usage().total(), rig.read("log")), ("done", 330, "a\nb\n".into()), "{limit}");
        assert_eq!((ended.outcome().writes.len(), ended.progress.used_workspace), (1, true));
        let reply_was_lost = [2, 7, 10].contains(&limit);
        assert_eq!(rig.model.requests().len(), 3 + usize::from(reply_was_lost), "{limit}");
        let result_was_lost = [4, 6, 9].contains(&limit);
        assert_eq!(rig.model.requests().last().unwrap().raw.contains("was interrupted"), result_was_lost, "{limit}");
    }
}

#[test]
fn a_new_attempt_starts_afresh_and_usage_covers_both() {
    let mut rig = Rig::new();
    rig.model
        .script(|request| request.steps(&[Reply::call("store_get", json!({ "key": "k" })), Reply::refuse(400, "no")]));
    let job = rig.job("<<a>>", plain);
    assert!(!rig.run(&job).failure(ErrorCode::AgentExecutionError, "HTTP 400: no").session_intact);
    rig.model.script(|_| Reply::default());
    let ended = rig.resume(&Job { attempt: 1, ..job });
    assert_eq!((ended.text(), ended.usage().total(), rig.model.wait_for(3).turn), ("re:a", 220, 0));
}

#[test]
fn a_later_run_takes_over_a_session_without_paying_for_it() {
    let mut old = Rig::new();
    let work = Reply::call("bash", append("a")).and_call("store_put", json!({ "key": "k", "value": "kept" }));
    old.model.script(move |request| request.steps(&[work.clone(), Reply::refuse(401, "expired")]));
    let job = old.job("<<a>>", plain);
    old.run(&Job { messages: vec!["old news".into()], ..job.clone() }).failure(ErrorCode::ProviderAuthFailed, "");

    let mut new = old.neighbour();
    new.model.script(|_| Reply::default());
    let carries_on = Some(CallRef { run_id: job.run_id, call: job.call });
    let job = Job { carries_on, messages: vec!["new news".into()], ..new.job("<<a>>", plain) };
    for ended in [new.run(&job), new.resume(&job)] {
        assert_eq!((ended.text(), ended.usage().total(), new.read("log")), ("re:a", 110, "a\n".into()));
        assert_eq!(ended.outcome().writes[0].value_json, "\"kept\"");
        assert!(ended.progress.used_workspace && ended.progress.messages_read == 1);
    }
    let last = new.model.requests().pop().unwrap();
    assert!(last.number == 3 && last.turn == 1 && last.prompt.contains("old news") && last.prompt.contains("new news"));
}

#[test]
fn repairs_are_not_granted_again_by_a_restart() {
    let mut rig = Rig::new();
    rig.model.script(|request| if request.number == 3 { Reply::refuse(402, "pay") } else { Reply::text("prose") });
    let job = rig.job("p", wanting_n);
    assert!(matches!(rig.run(&job).end, job_end::Kind::QuotaExhausted(_)));
    rig.resume(&job).failure(ErrorCode::SchemaNoncompliance, "");
    assert_eq!(rig.model.requests().len(), 4);
}
