//! The contract of a store. Each implementation runs all of it through [`store_suite`].
//!
//! A case is handed two handles to one store, which stand for two processes, and the jobs of the first one's runs.

use std::{future::poll_fn, ops::RangeInclusive, time::Duration};

use apalis_core::{backend::Backend, worker::context::WorkerContext};
use convoke_proto::*;

use crate::*;

/// Makes a test of every case. `$open` gives `(guard, one, other, jobs)`.
macro_rules! store_suite {
    ($open:expr) => {
        crate::suite::store_suite!(@cases $open;
            journals_read_back_whole_or_in_outline, a_large_commit_reads_from_any_point, a_run_has_one_owner,
            many_small_commits_read_in_any_range, a_watcher_wakes_for_a_commit_and_for_a_release,
            runs_are_listed_newest_first, commands_reach_the_owner, a_job_goes_out_and_its_reports_come_back,
            a_lease_ends_when_its_run_comes_to_rest, shared_values_follow_write_order, shared_state_is_swapped_by_version,
            a_pool_sums_the_highest_figure_of_each_other_spender,
            the_head_moves_with_an_outcome_or_not_at_all, a_served_run_is_due_when_it_could_go_on,
            deleting_a_run_leaves_nothing);
    };
    (@cases $open:expr; $($case:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $case() {
            let (_guard, one, other, jobs) = $open;
            crate::suite::$case(&one, &other, &mut jobs.backend(crate::suite::profile(8), Default::default())).await;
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

pub(crate) fn served() -> Record {
    let settings = Some(Settings { served: true, ..Default::default() });
    record(record::Kind::Started(Box::new(RunStarted { settings, ..Default::default() })))
}

pub(crate) fn profile(slots: u32) -> WorkerProfile {
    WorkerProfile { slots, ..Default::default() }
}

pub(crate) fn dispatch(run: &mut dyn OwnedRun, run_id: &str, calls: RangeInclusive<u32>) {
    let jobs = calls.map(|call| Job { run_id: run_id.into(), call, ..Default::default() }).collect();
    run.append(Commit { jobs, ..records(vec![notice("dispatched")]) }).unwrap();
}

pub(crate) async fn next(jobs: &mut JobBackend) -> Lease {
    let worker = WorkerContext::new("test");
    poll_fn(|cx| jobs.poll_next(cx, &worker)).await.unwrap().unwrap().args
}

async fn lease(jobs: &mut JobBackend, run: &mut dyn OwnedRun, call: u32) -> Lease {
    dispatch(run, "a", call..=call);
    next(jobs).await
}

/// Leaves out news of waiting, which depends on how busy the machine is.
pub(crate) fn receive(run: &mut dyn OwnedRun, count: usize) -> Vec<Inbound> {
    let mut arrived = Vec::new();
    while arrived.len() < count {
        arrived.extend(run.receive(Duration::MAX).unwrap());
        arrived.retain(|inbound| !matches!(inbound, Inbound::Waiting { .. }));
    }
    arrived
}

/// For what another process brings about, of which a store gives no signal.
pub(crate) async fn until(holds: impl AsyncFn() -> bool) {
    while !holds().await {
        tokio::task::yield_now().await;
    }
}

async fn release(run: Box<dyn OwnedRun>, seen_by: &impl Store, run_id: &str) {
    drop(run);
    until(async || !seen_by.is_owned(run_id).await.unwrap()).await;
}

pub(crate) async fn journals_read_back_whole_or_in_outline(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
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

pub(crate) async fn a_large_commit_reads_from_any_point(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
    let mut run = create(one, "a").await;
    create(one, "b").await;
    let calls: Vec<_> = (1..=40).map(|call| issued(call, &"x".repeat(30_000))).collect();
    run.append(records(calls.clone())).unwrap();
    for from in 1..=41 {
        assert!(other.read("a", from as u64, Detail::Full).await.unwrap() == calls[from - 1..], "from {from}");
        assert!(other.record("a", from as u64).await.unwrap().as_ref() == calls.get(from - 1), "at {from}");
    }
}

pub(crate) async fn many_small_commits_read_in_any_range(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
    let (mut run, mut journal) = (create(one, "a").await, vec![notice("first")]);
    for commit in 0..300 {
        let added: Vec<_> = (0..=commit % 3).map(|it| notice(format!("{commit}.{it}"))).collect();
        journal.extend(added.clone());
        run.append(records(added)).unwrap();
    }
    for (from, to) in [(0, 1), (0, 601), (3, 5), (5, 100), (6, 600), (590, 9000), (601, 700)] {
        let read = other.read_range("a", from as u64..to as u64, Detail::Outline).await.unwrap();
        assert!(read == journal[from..to.min(journal.len())], "{from}..{to}");
    }
}

pub(crate) async fn a_watcher_wakes_for_a_commit_and_for_a_release(
    one: &impl Store,
    _: &impl Store,
    _: &mut JobBackend,
) {
    let mut run = create(one, "a").await;
    let mut grown = one.changed("a", 1, Duration::ZERO);
    assert!(futures::poll!(&mut grown).is_pending());
    run.append(records(vec![notice("second")])).unwrap();
    grown.await;

    let mut released = one.changed("a", 2, Duration::from_secs(3600));
    assert!(futures::poll!(&mut released).is_pending());
    drop(run);
    assert!(futures::poll!(released).is_ready());
}

pub(crate) async fn a_run_has_one_owner(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
    let run = create(one, "a").await;
    assert!(other.is_owned("a").await.unwrap());
    assert!(other.own("a").await.unwrap().is_none() && one.own("a").await.unwrap().is_none());
    release(run, other, "a").await;
    assert!(matches!(other.create("a", "/project", notice("twin")).await, Err(StoreError::Exists(_))));
    other.own("a").await.unwrap().unwrap().append(records(vec![notice("second")])).unwrap();
    assert_eq!(one.read("a", 0, Detail::Full).await.unwrap(), [notice("first"), notice("second")]);
    assert!(one.own("missing").await.unwrap().is_none());
}

pub(crate) async fn runs_are_listed_newest_first(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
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

pub(crate) async fn commands_reach_the_owner(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
    let stop = |reason: &str| Command { kind: Some(command::Kind::Stop(reason.into())), ..Command::default() };
    release(create(one, "a").await, other, "a").await;
    other.send("a", stop("stale")).await.unwrap();
    let mut run = one.own("a").await.unwrap().unwrap();
    one.send("a", stop("near")).await.unwrap();
    other.send("a", stop("far")).await.unwrap();
    assert_eq!(receive(&mut *run, 2), ["near", "far"].map(|reason| Inbound::Command(stop(reason))));
}

pub(crate) async fn a_job_goes_out_and_its_reports_come_back(
    one: &impl Store,
    other: &impl Store,
    jobs: &mut JobBackend,
) {
    let mut run = create(one, "a").await;
    let mut lease = lease(jobs, &mut *run, 3).await;
    let signal = JobSignal { kind: Some(job_signal::Kind::Message("hello".into())) };
    run.append(Commit { signals: vec![(3, signal.clone())], ..Default::default() }).unwrap();
    assert_eq!(lease.signals.recv().await, Some(signal));

    let entries = [1, 2, 3].map(|at_ms| TranscriptEntry { at_ms, ..Default::default() });
    lease.handle.save(&entries[..2]).await.unwrap();
    lease.handle.save(&entries[2..]).await.unwrap();
    assert_eq!(other.transcript(&CallRef { run_id: "a".into(), call: 3 }).await.unwrap(), entries);
    assert_eq!(other.transcripts("a", vec![9, 3]).await.unwrap(), [&[], &entries[..]]);
    for from in 1..=3 {
        let rest = other.transcript_from(&CallRef { run_id: "a".into(), call: 3 }, from).await.unwrap();
        assert_eq!(rest, entries[from as usize..]);
    }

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

pub(crate) async fn a_lease_ends_when_its_run_comes_to_rest(one: &impl Store, _: &impl Store, jobs: &mut JobBackend) {
    let mut run = create(one, "a").await;
    let mut lease = lease(jobs, &mut *run, 1).await;
    run.append(Commit { summary: Some(Run::default()), ..records(vec![notice("stopped")]) }).unwrap();
    drop(run);
    assert_eq!(lease.signals.recv().await, None);
    assert!(matches!(lease.handle.save(&[TranscriptEntry::default()]).await, Err(StoreError::LeaseLost)));
    assert!(matches!(lease.handle.put_shared("k", "1").await, Err(StoreError::LeaseLost)));
}

pub(crate) async fn shared_values_follow_write_order(one: &impl Store, _: &impl Store, jobs: &mut JobBackend) {
    let mut run = create(one, "a").await;
    let (first, second) = (lease(jobs, &mut *run, 1).await.handle, lease(jobs, &mut *run, 2).await.handle);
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

pub(crate) async fn shared_state_is_swapped_by_version(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
    assert_eq!(one.load("p").await.unwrap(), Versioned::default());
    assert!(one.swap("p", 0, vec![1]).await.unwrap());
    assert!(!other.swap("p", 0, vec![2]).await.unwrap());
    assert!(other.swap("p", 1, vec![3]).await.unwrap());
    assert_eq!(one.load("p").await.unwrap(), Versioned { version: 2, bytes: vec![3] });
}

pub(crate) async fn a_pool_sums_the_highest_figure_of_each_other_spender(
    one: &impl Store,
    other: &impl Store,
    _: &mut JobBackend,
) {
    let spend = |output, unreported| convoke_proto::PoolSpend { output, unreported };
    assert_eq!(one.charge("p", "a", spend(9, false)).await.unwrap(), spend(0, false));
    assert_eq!(other.charge("p", "", spend(100, false)).await.unwrap(), spend(9, false));
    assert_eq!(one.charge("p", "a", spend(10, false)).await.unwrap(), spend(100, false));
    assert_eq!(other.charge("p", "b", spend(0, false)).await.unwrap(), spend(110, false));
    one.charge("p", "a", spend(3, true)).await.unwrap();
    one.charge("p", "a", spend(4, false)).await.unwrap();
    assert_eq!(other.charge("p", "b", spend(0, false)).await.unwrap(), spend(110, true));
    assert_eq!(one.charge("q", "a", spend(u64::MAX, false)).await.unwrap(), spend(0, false));
    assert_eq!(other.charge("q", "b", spend(1, false)).await.unwrap(), spend(1 << 50, false));
}

pub(crate) async fn the_head_moves_with_an_outcome_or_not_at_all(
    one: &impl Store,
    _: &impl Store,
    jobs: &mut JobBackend,
) {
    let mut run = create(one, "a").await;
    let (first, second) = (lease(jobs, &mut *run, 1).await.handle, lease(jobs, &mut *run, 2).await.handle);
    let moved = |from: Option<&str>, to: &str| HeadMove { from: from.map(Into::into), to: to.into() };
    assert_eq!(first.head().await.unwrap(), None);
    assert!(second.finish_merged(moved(None, "two"), None, JobEnd::default()).await.unwrap());
    assert!(!first.finish_merged(moved(None, "one"), None, JobEnd::default()).await.unwrap());
    assert_eq!(first.head().await.unwrap().unwrap(), "two");
    assert!(first.finish_merged(moved(Some("two"), "both"), None, JobEnd::default()).await.unwrap());
    let end = |call| Inbound::Report(JobReport { call, progress: None, end: Some(JobEnd::default()) });
    assert_eq!(receive(&mut *run, 2), [end(2), end(1)]);
}

pub(crate) async fn a_served_run_is_due_when_it_could_go_on(one: &impl Store, other: &impl Store, _: &mut JobBackend) {
    release(create(one, "local").await, other, "local").await;
    let run = one.create("a", "/project", served()).await.unwrap();
    assert_eq!(other.due().await.unwrap(), [""; 0]);
    release(run, other, "a").await;
    assert_eq!(other.due().await.unwrap(), ["a"]);

    for (reason, resets_at_ms, due) in
        [(PauseReason::UsageLimit, now_ms() + 60_000, 0), (PauseReason::UsageLimit, 1, 1), (PauseReason::User, 1, 0)]
    {
        let pause = Some(RunPaused { reason: reason.into(), resets_at_ms: Some(resets_at_ms), ..Default::default() });
        let settings = Some(Settings { served: true, ..Default::default() });
        let (mut run, summary) =
            (one.own("a").await.unwrap().unwrap(), Some(Run { pause, settings, ..Default::default() }));
        run.append(Commit { summary, ..records(vec![notice("paused")]) }).unwrap();
        release(run, other, "a").await;
        assert_eq!(other.due().await.unwrap().len(), due, "{reason:?} until {resets_at_ms}");
    }
}

pub(crate) async fn deleting_a_run_leaves_nothing(one: &impl Store, other: &impl Store, jobs: &mut JobBackend) {
    let mut run = create(one, "a").await;
    create(one, "b").await;
    let handle = lease(jobs, &mut *run, 1).await.handle;
    handle.save(&[TranscriptEntry::default()]).await.unwrap();
    run.delete().unwrap();
    assert_eq!(other.list(RunFilter::default()).await.unwrap().len(), 1);
    assert_eq!(other.read("a", 0, Detail::Full).await.unwrap(), []);
    assert_eq!(other.transcript(&CallRef { run_id: "a".into(), call: 1 }).await.unwrap(), []);
    assert_eq!(other.read("b", 0, Detail::Full).await.unwrap(), [notice("first")]);
}
