use std::time::Duration;

use convoke_proto::*;
use convoke_test_redis::{Redis, free_port};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{BlobFolder, RedisQueue, RedisStore};
use crate::{
    suite::{create, dispatch, next, notice, profile, receive, records, served, store_suite, until},
    *,
};

struct Team {
    redis: Redis,
    folder: TempDir,
}

impl Team {
    fn start(flags: &[&str]) -> Self {
        Self { redis: Redis::start(flags), folder: tempfile::tempdir().unwrap() }
    }

    fn folder(&self) -> BlobFolder {
        BlobFolder::open(self.folder.path()).unwrap()
    }

    async fn coordinator(&self) -> RedisStore {
        RedisStore::open(&self.redis.url(), self.folder()).await.unwrap()
    }

    async fn queue(&self) -> RedisQueue {
        RedisQueue::open(&self.redis.url(), self.folder()).await.unwrap()
    }

    async fn worker(&self, profile: WorkerProfile) -> JobBackend {
        self.queue().await.backend(profile, CancellationToken::new())
    }

    fn keys_of(&self, run_id: &str) -> Vec<String> {
        self.redis.ask(&["KEYS", &format!("convoke:*:{run_id}*")])
    }
}

async fn open() -> (Team, RedisStore, RedisStore, RedisQueue) {
    let team = Team::start(&[]);
    let (one, other, jobs) = (team.coordinator().await, team.coordinator().await, team.queue().await);
    (team, one, other, jobs)
}

store_suite!(open().await);

/// A process of its own, in effect: dropping its runtime closes its connections with no goodbye.
struct Process(Option<tokio::runtime::Runtime>);

impl Process {
    async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> (Self, T) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let output = runtime.spawn(work).await.unwrap();
        (Self(Some(runtime)), output)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
    }
}

fn done(text: &str) -> JobEnd {
    JobEnd { kind: Some(job_end::Kind::Outcome(Outcome::text(text))) }
}

fn ended(call: u32, kind: job_end::Kind) -> Inbound {
    Inbound::Report(JobReport { call, progress: None, end: Some(JobEnd { kind: Some(kind) }) })
}

fn answered(call: u32, text: &str) -> Inbound {
    ended(call, done(text).kind.unwrap())
}

fn waiting(run: &mut dyn OwnedRun) -> Inbound {
    let mut arrived = std::iter::repeat_with(|| run.receive(Duration::MAX).unwrap()).flatten();
    arrived.find(|inbound| matches!(inbound, Inbound::Waiting { .. })).unwrap()
}

fn noise(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

fn native(run_id: &str, call: u32, provider: &str, prompt: &str) -> Job {
    let model = Some(Model { provider: provider.into(), id: "m".into() });
    let spec = AgentSpec { runner: NATIVE_RUNNER.into(), model, prompt: prompt.into(), ..Default::default() };
    Job { run_id: run_id.into(), call, spec: Some(spec), ..Default::default() }
}

fn offering(provider: &str) -> WorkerProfile {
    WorkerProfile { providers: vec![ProviderOffer { name: provider.into(), ..Default::default() }], ..profile(4) }
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_take_turns_and_a_backlog_wedges_nothing() {
    let (team, store, ..) = open().await;
    let (mut wide, mut small) = (create(&store, "wide").await, create(&store, "small").await);
    dispatch(&mut *wide, "wide", 1..=10_000);
    dispatch(&mut *small, "small", 1..=2);
    assert_eq!(store.queues().await.unwrap()[0].depth, 10_002);

    let (mut worker, mut order) = (team.worker(profile(1)).await, Vec::new());
    for _ in 0..6 {
        let Lease { job, handle, .. } = next(&mut worker).await;
        assert_eq!(store.workers().await.unwrap()[0].busy, 1);
        order.push(format!("{} {}", job.run_id, job.call));
        handle.finish(None, done("")).await.unwrap();
    }
    assert_eq!(order, ["wide 1", "small 1", "wide 2", "small 2", "wide 3", "wide 4"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_waits_for_a_worker_that_has_its_provider_and_says_so() {
    let (team, store, ..) = open().await;
    let mut run = create(&store, "a").await;
    let mut wrong = team.worker(offering("east")).await;
    let jobs = vec![native("a", 1, "west", ""), native("a", 2, "east", "")];
    run.append(Commit { jobs, ..records(vec![notice("dispatched")]) }).unwrap();
    let taken = next(&mut wrong).await;
    assert_eq!(taken.job.call, 2);
    assert_eq!(waiting(&mut *run), Inbound::Waiting { call: 1, need: Some("native/west".into()) });

    let right = next(&mut team.worker(offering("west")).await).await;
    assert_eq!((right.job.call, waiting(&mut *run)), (1, Inbound::Waiting { call: 1, need: None }));
    assert_eq!(store.offers().await.unwrap(), [offering("west"), offering("east")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signal_withdraws_a_job_that_no_worker_has() {
    let (_team, store, ..) = open().await;
    let mut run = create(&store, "a").await;
    dispatch(&mut *run, "a", 1..=3);
    let cancel = JobSignal { kind: Some(job_signal::Kind::Cancel(Cancel {})) };
    run.append(Commit { signals: vec![(2, cancel)], ..Default::default() }).unwrap();
    assert_eq!(receive(&mut *run, 1), [ended(2, job_end::Kind::Suspended(Suspend {}))]);
    assert_eq!(store.queues().await.unwrap()[0].depth, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_owner_adopts_the_jobs_and_gets_the_reports_that_no_commit_covered() {
    let (team, heir, ..) = open().await;
    let (url, folder) = (team.redis.url(), team.folder());
    let (process, mut run) = Process::run(async move {
        RedisStore::open(&url, folder).await.unwrap().create("a", "/project", served()).await.unwrap()
    })
    .await;
    let mut worker = team.worker(profile(3)).await;
    dispatch(&mut *run, "a", 1..=3);
    let mut leases = [next(&mut worker).await, next(&mut worker).await, next(&mut worker).await];
    leases.sort_by_key(|lease| lease.job.call);
    leases[0].handle.finish(None, done("covered")).await.unwrap();
    receive(&mut *run, 1);
    run.append(Commit { jobs: vec![native("a", 4, "west", "")], ..records(vec![notice("settled")]) }).unwrap();
    leases[1].handle.finish(None, done("only read")).await.unwrap();
    receive(&mut *run, 1);

    drop(process);
    until(async || heir.due().await.unwrap() == ["a"]).await;
    let mut adopter = heir.own("a").await.unwrap().unwrap();
    assert!(matches!(run.append(records(vec![notice("late")])), Err(StoreError::LeaseLost)));
    let mut adopted = adopter.adopted();
    adopted.sort();
    assert_eq!(adopted, [2, 3, 4]);
    leases[2].handle.finish(None, done("still running")).await.unwrap();
    assert_eq!(receive(&mut *adopter, 2), [answered(2, "only read"), answered(3, "still running")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_follows_a_commit_loses_nothing_if_another_commit_comes_first() {
    let (team, store, ..) = open().await;
    let mut run = create(&store, "a").await;
    let step = |call| Commit {
        jobs: vec![native("a", call, "east", "")],
        then_waits: true,
        ..records(vec![notice("dispatched")])
    };
    let mut east = team.worker(offering("east")).await;
    run.append(step(1)).unwrap();
    next(&mut east).await.handle.finish(None, done("one")).await.unwrap();
    assert_eq!(receive(&mut *run, 1), [answered(1, "one")]);

    run.append(step(2)).unwrap();
    next(&mut east).await.handle.finish(None, done("two")).await.unwrap();
    dispatch(&mut *run, "a", 3..=3);
    next(&mut east).await.handle.finish(None, done("three")).await.unwrap();
    assert_eq!(receive(&mut *run, 2), [answered(2, "two"), answered(3, "three")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_workers_job_is_reported_lost() {
    let (team, store, ..) = open().await;
    let mut run = create(&store, "a").await;
    dispatch(&mut *run, "a", 1..=1);
    let (url, folder) = (team.redis.url(), team.folder());
    let (process, _lease) = Process::run(async move {
        next(&mut RedisQueue::open(&url, folder).await.unwrap().backend(profile(1), CancellationToken::new())).await
    })
    .await;
    drop(process);
    assert_eq!(receive(&mut *run, 1), [ended(1, job_end::Kind::WorkerLost(WorkerLost {}))]);
    assert_eq!(store.workers().await.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_worker_is_fenced_out_and_joins_again() {
    let team = Team::start(&[]);
    let lease_time = Duration::from_millis(300);
    let store = RedisStore::with_lease(&team.redis.url(), team.folder(), lease_time).await.unwrap();
    let mut run = create(&store, "a").await;
    dispatch(&mut *run, "a", 1..=1);
    let (url, folder) = (team.redis.url(), team.folder());
    let (process, (mut worker, mut lease)) = Process::run(async move {
        let queue = RedisQueue::with_lease(&url, folder, lease_time).await.unwrap();
        let mut worker = queue.backend(profile(1), CancellationToken::new());
        let lease = next(&mut worker).await;
        (worker, lease)
    })
    .await;
    let (thaw, frozen) = std::sync::mpsc::channel::<()>();
    process.0.as_ref().unwrap().spawn(async move { frozen.recv() });
    assert_eq!(receive(&mut *run, 1), [ended(1, job_end::Kind::WorkerLost(WorkerLost {}))]);

    drop(thaw);
    assert!(matches!(lease.handle.finish(None, done("stale")).await, Err(StoreError::LeaseLost)));
    assert_eq!(lease.signals.recv().await, None);
    dispatch(&mut *run, "a", 1..=1);
    next(&mut worker).await.handle.finish(None, done("fresh")).await.unwrap();
    assert_eq!(receive(&mut *run, 1), [answered(1, "fresh")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_rides_out_a_restart_of_redis() {
    let (mut team, store, ..) = open().await;
    let mut run = create(&store, "a").await;
    dispatch(&mut *run, "a", 1..=1);
    let handle = next(&mut team.worker(profile(1)).await).await.handle;
    team.redis.kill();
    assert!(matches!(store.list(RunFilter::default()).await, Err(StoreError::Unreachable { .. })));
    assert!(matches!(run.receive(Duration::MAX), Err(StoreError::Unreachable { .. })));
    drop(run);
    let finishing = tokio::spawn(async move {
        handle.save(&[TranscriptEntry::default()]).await?;
        handle.finish(None, done("kept")).await
    });

    team.redis.restart();
    finishing.await.unwrap().unwrap();
    until(async || matches!(store.is_owned("a").await, Ok(false))).await;
    let mut run = loop {
        if let Ok(Some(run)) = store.own("a").await {
            break run;
        }
    };
    assert_eq!(receive(&mut *run, 1), [answered(1, "kept")]);
    assert_eq!(store.transcript(&CallRef { run_id: "a".into(), call: 1 }).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_draining_worker_keeps_its_job_and_takes_no_other() {
    let (_team, store, _, queue) = open().await;
    let (mut run, draining) = (create(&store, "a").await, CancellationToken::new());
    let mut worker = queue.backend(profile(2), draining.clone());
    dispatch(&mut *run, "a", 1..=1);
    let _lease = next(&mut worker).await;
    store.drain(queue.id()).await.unwrap();
    draining.cancelled().await;
    dispatch(&mut *run, "a", 2..=2);
    assert_eq!(waiting(&mut *run), Inbound::Waiting { call: 2, need: Some(DRY_RUNNER.into()) });

    queue.leave().await.unwrap();
    assert_eq!(receive(&mut *run, 1), [ended(1, job_end::Kind::Suspended(Suspend {}))]);
    assert_eq!(store.workers().await.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_redis_begins_nothing_and_keeps_what_is_in_flight() {
    let (team, store, ..) = open().await;
    let (mut run, mut worker) = (create(&store, "a").await, team.worker(profile(1)).await);
    dispatch(&mut *run, "a", 1..=2);
    let handle = next(&mut worker).await.handle;
    team.redis.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(store.create("b", "/project", served()).await.err().unwrap().to_string().contains("out of memory"));
    handle.finish(None, done("kept")).await.unwrap();
    assert_eq!(receive(&mut *run, 1), [answered(1, "kept")]);
    run.append(records(vec![notice("settled")])).unwrap();
    assert_eq!(store.queues().await.unwrap()[0].depth, 1);

    team.redis.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(next(&mut worker).await.job.call, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_undecodable_job_fails_alone() {
    let (team, store, ..) = open().await;
    let mut run = create(&store, "a").await;
    dispatch(&mut *run, "a", 1..=2);
    team.redis.ask::<()>(&["LSET", "convoke:lane:a:dry-run", "0", "\0\0\0\u{1}\0\0\0\0\0\0\0\0 not a job"]);
    assert_eq!(next(&mut team.worker(profile(1)).await).await.job.call, 2);
    let Inbound::Report(JobReport { call: 1, end: Some(end), .. }) = &receive(&mut *run, 1)[0] else { panic!() };
    assert!(format!("{end:?}").contains("its job cannot be read"), "{end:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn large_values_stay_out_of_redis_and_a_finished_run_leaves_it() {
    let (team, store, other, _) = open().await;
    let (mut run, large) = (create(&store, "big").await, noise(2 << 20));
    let journal = vec![notice("first"), notice(&large), notice("finished")];
    let jobs = vec![native("big", 1, "east", &large)];
    run.append(Commit { jobs: jobs.clone(), ..records(journal[1..2].to_vec()) }).unwrap();
    let Lease { job, handle, .. } = next(&mut team.worker(offering("east")).await).await;
    let user = UserMessage { text: large.clone(), ..Default::default() };
    let transcript = [TranscriptEntry { kind: Some(transcript_entry::Kind::User(user)), ..Default::default() }];
    handle.save(&transcript).await.unwrap();
    handle.put_shared("k", &large).await.unwrap();
    assert!(job == jobs[0] && handle.get_shared("k").await.unwrap() == Some(large.clone()));
    handle.finish(None, done(&large)).await.unwrap();
    assert!(receive(&mut *run, 1) == [answered(1, &large)]);
    let bytes = || team.keys_of("big").iter().map(|key| team.redis.ask::<u64>(&["MEMORY", "USAGE", key])).sum::<u64>();
    assert!(bytes() < 50_000, "{}", bytes());

    let summary = Some(Run { status: RunStatus::Completed.into(), description: noise(100_000), ..Default::default() });
    run.append(Commit { summary: summary.clone(), ..records(journal[2..].to_vec()) }).unwrap();
    drop(run);
    until(async || !team.redis.ask::<bool>(&["EXISTS", "convoke:untidy"])).await;
    assert!(team.keys_of("big") == ["convoke:run:big"] && bytes() < 1_000, "{}", bytes());
    assert!(other.read("big", 0, Detail::Full).await.unwrap() == journal);
    assert_eq!(other.record("big", 2).await.unwrap().as_ref(), journal.last());
    assert!(other.transcript(&CallRef { run_id: "big".into(), call: 1 }).await.unwrap() == transcript);
    assert!(other.transcripts("big", vec![1, 2]).await.unwrap() == [&transcript[..], &[]]);
    assert!(other.list(RunFilter::default()).await.unwrap()[0].summary == summary);

    store.own("big").await.unwrap().unwrap().delete().unwrap();
    until(async || !team.redis.ask::<bool>(&["EXISTS", "convoke:untidy"])).await;
    let files = ["live", "finished"].map(|folder| team.folder.path().join(folder).read_dir().unwrap().count());
    assert_eq!((team.keys_of("big").len(), files), (0, [0, 0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redis_that_could_lose_or_mix_up_runs_is_refused() {
    let refusal = async |url: &str, team: &Team| RedisStore::open(url, team.folder()).await.err().unwrap().to_string();
    let nobody = free_port().to_string();
    for (flags, fix) in [
        (&["--appendonly", "no"][..], "--appendonly yes"),
        (&["--maxmemory-policy", "allkeys-lru"], "noeviction"),
        (&["--replicaof", "127.0.0.1", &nobody], "its primary"),
    ] {
        let team = Team::start(flags);
        assert!(refusal(&team.redis.url(), &team).await.contains(fix));
    }
    let (team, stranger) = (Team::start(&[]), Team::start(&[]));
    let url = team.redis.url();
    team.coordinator().await;
    assert!(refusal(&url, &stranger).await.contains("another blob folder"));
    let wrong = refusal(&url.replace("test-password", "wrong-secret"), &team).await;
    assert!(wrong.contains("refuses the password") && !wrong.contains("wrong-secret"), "{wrong}");
    assert!(refusal(&Redis::url_at(free_port()), &team).await.starts_with("cannot reach Redis at 127.0.0.1:"));
    team.redis.ask::<()>(&["SET", "convoke:format", "99"]);
    assert!(refusal(&url, &team).await.contains("format 99"));
}
