//! The contract of a store. Each implementation runs all of it through [`store_suite`].
//!
//! A case is handed two handles to one store, which stand for two processes.

use std::{future::poll_fn, time::Duration};

use apalis_core::{backend::Backend, worker::context::WorkerContext};
use convoke_proto::*;

use crate::*;

pub(crate) trait Store: crate::Store + Jobs {}
impl<S: crate::Store + Jobs> Store for S {}

/// Makes a test of every case. `$open` gives `(guard, one, other)`.
macro_rules! store_suite {
    ($open:expr) => {
        crate::suite::store_suite!(@cases $open;
            journals_read_back_whole_or_in_outline, a_large_commit_reads_from_any_point, a_run_has_one_owner,
            runs_are_listed_newest_first, commands_reach_the_owner, a_job_goes_out_and_its_reports_come_back,
            a_lease_ends_with_its_owner, shared_values_follow_write_order, shared_state_is_swapped_by_version,
            deleting_a_run_leaves_nothing);
    };
    (@cases $open:expr; $($case:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $case() {
            let (_guard, one, other) = $open;
            crate::suite::$case(&one, &other).await;
        }
    )*};
}
pub(crate) use store_suite;

fn record(kind: record::Kind) -> Record {
    Record { at_ms: 7, kind: Some(kind) }
}

pub(crate) fn notice(text: impl Into<String>) -> Record {
    record(record::Kind::Notice(text.into()))
}

fn issued(call: u32, prompt: &str) -> Record {
    let spec = AgentSpec { prompt: prompt.into(), label: format!("n{call}"), ..Default::default() };
    let issued = CallIssued { call, request: Some(call_issued::Request::Agent(spec)), ..Default::default() };
    record(record::Kind::Issued(issued.into()))
}

pub(crate) fn records(records: Vec<Record>) -> Commit {
    Commit { records, ..Default::default() }
}

pub(crate) async fn create(store: &impl Store, id: &str) -> Box<dyn OwnedRun> {
    store.create(id, "/project", notice("first")).await.unwrap()
}

async fn lease(store: &impl Store, run: &mut dyn OwnedRun, call: u32) -> Lease {
    let job = Job { run_id: "a".into(), call, ..Default::default() };
    run.append(Commit { jobs: vec![job], ..records(vec![notice("dispatched")]) }).unwrap();
    let (mut backend, worker) = (
        store.backend(WorkerProfile { slots: 1, ..Default::default() }, Default::default()),
        WorkerContext::new("test"),
    );
    poll_fn(|cx| backend.poll_next(cx, &worker)).await.unwrap().unwrap().args
}

fn receive(run: &mut dyn OwnedRun, count: usize) -> Vec<Inbound> {
    let mut arrived = Vec::new();
    while arrived.len() < count {
        arrived.extend(run.receive(Duration::MAX).unwrap());
    }
    arrived
}

pub(crate) async fn journals_read_back_whole_or_in_outline(one: &impl Store, other: &impl Store) {
    let script = Script { path: "a.js".into(), source: "return 1".into(), meta_json: Some("{}".into()) };
    let writes = vec![SharedWrite { key: "k".into(), value_json: "1".into(), version: 1 }];
    let settled =
        |outcome| record(record::Kind::Settled(CallSettled { outcome: Some(outcome), ..Default::default() }.into()));
    let finished =
        |ending| record(record::Kind::Finished(RunFinished { ending: Some(ending), ..RunFinished::default() }));
    let failure = Failure::new(ErrorCode::AgentTimeout, "slow");
    let journal = vec![
        record(record::Kind::Started(Box::new(RunStarted {
            script: Some(script.clone()),
            args_json: Some(String::new()),
            ..Default::default()
        }))),
        issued(1, "a prompt"),
        record(record::Kind::ChildLoaded(ChildLoaded { call: 2, script: Some(script) })),
        settled(Outcome { writes, ..Outcome::text("") }),
        settled(failure.clone().into()),
        finished(run_finished::Ending::ResultJson("[1]".into())),
        finished(run_finished::Ending::Error(failure)),
    ];
    let mut run = one.create("a", "/project", journal[0].clone()).await.unwrap();
    run.append(records(journal[1..].to_vec())).unwrap();

    assert_eq!(other.read("a", 0, Detail::Full).await.unwrap(), journal);
    let outline = other.read("a", 0, Detail::Outline).await.unwrap();
    assert_eq!((&outline[1], &outline[4]), (&issued(1, ""), &journal[4]));
    assert_eq!(other.read("missing", 0, Detail::Full).await.unwrap(), []);
}

pub(crate) async fn a_large_commit_reads_from_any_point(one: &impl Store, other: &impl Store) {
    let mut run = create(one, "a").await;
    create(one, "b").await;
    let calls: Vec<_> = (1..=40).map(|call| issued(call, &"x".repeat(30_000))).collect();
    run.append(records(calls.clone())).unwrap();
    for from in 1..=41 {
        assert!(other.read("a", from as u64, Detail::Full).await.unwrap() == calls[from - 1..], "from {from}");
        assert!(other.record("a", from as u64).await.unwrap().as_ref() == calls.get(from - 1), "at {from}");
    }
}

pub(crate) async fn a_run_has_one_owner(one: &impl Store, other: &impl Store) {
    let run = create(one, "a").await;
    assert!(other.is_owned("a").await.unwrap());
    assert!(other.own("a").await.unwrap().is_none() && one.own("a").await.unwrap().is_none());
    drop(run);
    assert!(!other.is_owned("a").await.unwrap());
    other.own("a").await.unwrap().unwrap().append(records(vec![notice("second")])).unwrap();
    assert_eq!(one.read("a", 0, Detail::Full).await.unwrap(), [notice("first"), notice("second")]);
    assert!(one.own("missing").await.unwrap().is_none());
}

pub(crate) async fn runs_are_listed_newest_first(one: &impl Store, other: &impl Store) {
    let mut oldest = create(one, "b-1").await;
    one.create("a-1", "/elsewhere", notice("first")).await.unwrap();
    create(one, "b-2").await;
    let ids = async |filter| other.list(filter).await.unwrap().into_iter().map(|run| run.run_id).collect::<Vec<_>>();
    assert_eq!(ids(RunFilter::default()).await, ["b-2", "a-1", "b-1"]);
    assert_eq!(ids(RunFilter { id_prefix: "b".into(), ..Default::default() }).await, ["b-2", "b-1"]);
    assert_eq!(ids(RunFilter { id_prefix: "%".into(), ..Default::default() }).await, [""; 0]);
    assert_eq!(ids(RunFilter { cwd: Some("/elsewhere".into()), ..Default::default() }).await, ["a-1"]);
    assert_eq!(ids(RunFilter { skip: 1, limit: Some(1), ..Default::default() }).await, ["a-1"]);

    let stored = async || other.list(RunFilter::default()).await.unwrap().pop().unwrap();
    let summary = Some(Run { name: "at rest".into(), ..Default::default() });
    oldest.append(Commit { summary: summary.clone(), ..records(vec![notice("paused")]) }).unwrap();
    assert_eq!(stored().await, StoredRun { run_id: "b-1".into(), length: 2, summary });
    drop(oldest);
    one.own("b-1").await.unwrap().unwrap().append(records(vec![notice("continued")])).unwrap();
    assert_eq!(stored().await, StoredRun { run_id: "b-1".into(), length: 3, summary: None });
}

pub(crate) async fn commands_reach_the_owner(one: &impl Store, other: &impl Store) {
    let stop = |reason: &str| Command { kind: Some(command::Kind::Stop(reason.into())), ..Command::default() };
    drop(create(one, "a").await);
    other.send("a", stop("stale")).await.unwrap();
    let mut run = one.own("a").await.unwrap().unwrap();
    one.send("a", stop("near")).await.unwrap();
    other.send("a", stop("far")).await.unwrap();
    assert_eq!(receive(&mut *run, 2), ["near", "far"].map(|reason| Inbound::Command(stop(reason))));
}

pub(crate) async fn a_job_goes_out_and_its_reports_come_back(one: &impl Store, other: &impl Store) {
    let mut run = create(one, "a").await;
    let mut lease = lease(one, &mut *run, 3).await;
    let signal = JobSignal { kind: Some(job_signal::Kind::Message("hello".into())) };
    run.append(Commit { signals: vec![(3, signal.clone())], ..Default::default() }).unwrap();
    assert_eq!(lease.signals.recv().await, Some(signal));

    let entries = [1, 2, 3].map(|at_ms| TranscriptEntry { at_ms, ..Default::default() });
    lease.handle.save(&entries[..2]).await.unwrap();
    lease.handle.save(&entries[2..]).await.unwrap();
    assert_eq!(other.transcript(&CallRef { run_id: "a".into(), call: 3 }).await.unwrap(), entries);

    let progress = Progress { used_workspace: true, ..Default::default() };
    let end = JobEnd { kind: Some(job_end::Kind::Outcome(Outcome::text("done"))) };
    lease.handle.report(progress.clone()).await.unwrap();
    lease.handle.finish(None, end.clone()).await.unwrap();
    assert!(matches!(lease.handle.finish(None, end.clone()).await, Err(StoreError::LeaseLost)));
    let reports = [
        JobReport { call: 3, progress: Some(progress), end: None },
        JobReport { call: 3, progress: None, end: Some(end) },
    ];
    assert_eq!(receive(&mut *run, 2), reports.map(Inbound::Report));
}

pub(crate) async fn a_lease_ends_with_its_owner(one: &impl Store, _: &impl Store) {
    let mut run = create(one, "a").await;
    let mut lease = lease(one, &mut *run, 1).await;
    drop(run);
    assert_eq!(lease.signals.recv().await, None);
    assert!(matches!(lease.handle.save(&[TranscriptEntry::default()]).await, Err(StoreError::LeaseLost)));
    assert!(matches!(lease.handle.put_shared("k", "1").await, Err(StoreError::LeaseLost)));
}

pub(crate) async fn shared_values_follow_write_order(one: &impl Store, _: &impl Store) {
    let mut run = create(one, "a").await;
    let (first, second) = (lease(one, &mut *run, 1).await.handle, lease(one, &mut *run, 2).await.handle);
    let write = |value: &str, version| SharedWrite { key: "k".into(), value_json: value.into(), version };
    assert_eq!(first.get_shared("k").await.unwrap(), None);

    // Restored in the opposite order from the one they were made in.
    let restored_writes = vec![(8, vec![write("\"late\"", 5)]), (9, vec![write("\"early\"", 4)])];
    run.append(Commit { restored_writes, ..records(vec![notice("reused")]) }).unwrap();
    assert_eq!(first.get_shared("k").await.unwrap().unwrap(), "\"late\"");

    second.put_shared("k", "2").await.unwrap();
    first.put_shared("k", "0").await.unwrap();
    first.put_shared("k", "1").await.unwrap();
    assert_eq!(second.get_shared("k").await.unwrap().unwrap(), "1");
    assert_eq!(first.shared_writes().await.unwrap(), [write("1", 8)]);

    run.append(Commit { undone_writes: vec![1], ..records(vec![notice("failed")]) }).unwrap();
    assert_eq!(first.get_shared("k").await.unwrap().unwrap(), "2");
}

pub(crate) async fn shared_state_is_swapped_by_version(one: &impl Store, other: &impl Store) {
    assert_eq!(one.load("p").await.unwrap(), Versioned::default());
    assert!(one.swap("p", 0, vec![1]).await.unwrap());
    assert!(!other.swap("p", 0, vec![2]).await.unwrap());
    assert!(other.swap("p", 1, vec![3]).await.unwrap());
    assert_eq!(one.load("p").await.unwrap(), Versioned { version: 2, bytes: vec![3] });
}

pub(crate) async fn deleting_a_run_leaves_nothing(one: &impl Store, other: &impl Store) {
    let mut run = create(one, "a").await;
    create(one, "b").await;
    let handle = lease(one, &mut *run, 1).await.handle;
    handle.save(&[TranscriptEntry::default()]).await.unwrap();
    run.delete().unwrap();
    assert_eq!(other.list(RunFilter::default()).await.unwrap().len(), 1);
    assert_eq!(other.read("a", 0, Detail::Full).await.unwrap(), []);
    assert_eq!(other.transcript(&CallRef { run_id: "a".into(), call: 1 }).await.unwrap(), []);
    assert_eq!(other.read("b", 0, Detail::Full).await.unwrap(), [notice("first")]);
}
