//! What earlier releases stored goes on, and what later ones store or say is refused with the way out.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use convoke_proto::{
    DescribeServerRequest, JOURNAL_FORMAT, Protocols, Record, RunStarted, control_service_client::ControlServiceClient,
    record::Kind,
};
use convoke_store::{EmbeddedStore, Runs};
use convoke_test_redis::Redis;
use rusqlite::Connection;

use crate::{
    cluster::{Team, Worker},
    grpc::{channel, signed},
    harness::*,
    server::ADMIN_TOKEN,
};

/// Each run of a fixture: its name and status, and the turns of its second agent that are still to be taken.
const RUNS: [(&str, &str, &[usize]); 6] = [
    ("interrupted", "interrupted", &[1]),
    ("completed", "completed", &[]),
    ("failed", "failed", &[0]),
    ("aborted", "aborted", &[1]),
    ("paused", "paused", &[1]),
    ("asking", "paused", &[0]),
];

fn fixtures(kind: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap();
    let found: Vec<_> =
        files.flatten().filter(|it| it.file_name().to_string_lossy().starts_with(kind)).map(|it| it.path()).collect();
    assert!(!found.is_empty());
    found
}

fn unpacked(fixture: &Path) -> Project {
    println!("{}", fixture.display());
    let project = Project::new();
    Process::spawn(project.program("tar").arg("-xzf").arg(fixture).arg("-C").arg(&project.state)).finish(0);
    project
}

/// A served run that is only interrupted, or whose question is answered, goes on by itself.
fn finish_each(project: &Project, is_served: bool) {
    for (name, status, turns) in RUNS {
        let goes_on = is_served && matches!(name, "interrupted" | "asking");
        let stored = project.json(&["show", name], 0);
        assert!(stored["status"] == status || (is_served && name == "interrupted"), "{stored}");
        assert_has(&project.convoke(&["show", name, "--agent", "1"], 0).out, "<<first>>");
        if name == "asking" {
            project.convoke(&["answer", name, "true"], 0);
        }
        let run = if goes_on { project.settled(name) } else { project.json(&["resume", name], 0) };
        assert_eq!(run["result"], json!(["done", if turns.is_empty() { "done" } else { "re:second" }]), "{run}");
        let asked: Vec<_> = project.model.requests().iter().map(|it| (it.tag.clone(), it.turn)).collect();
        assert_eq!(asked, Vec::from_iter(turns.iter().map(|&turn| ("second".to_owned(), turn))), "{name}");
        project.model.clear();
    }
}

#[test]
fn stored_local_runs_go_on_without_paying_again() {
    for fixture in fixtures("local-") {
        finish_each(&unpacked(&fixture), false);
    }
}

#[test]
fn stored_team_runs_go_on_without_paying_again() {
    for fixture in fixtures("team-") {
        let (project, redis) = (unpacked(&fixture), Redis::start(&[]));
        let mut load = project.program("redis-cli");
        load.args(["-p", &redis.port.to_string(), "-a", Redis::PASSWORD, "--pipe"]);
        Process::spawn(load.stdin(File::open(project.state.join("redis.aof")).unwrap())).finish(0);
        let _server = project.serve(&["--redis", &redis.url()]);
        let _worker = Worker::start(&mut project.worker_command("first", &redis.url()));
        finish_each(&project, true);
    }
}

#[tokio::test]
async fn a_newer_journal_is_listed_but_not_touched() {
    let project = Project::new();
    let store = EmbeddedStore::open(&project.state).unwrap();
    let started = RunStarted { run_id: "later".into(), format: JOURNAL_FORMAT + 1, ..RunStarted::default() };
    drop(store.create("later", "/", Record { at_ms: 1, kind: Some(Kind::Started(started.into())) }).await.unwrap());
    for command in ["resume", "stop", "pause"] {
        assert_has(&project.convoke(&[command, "later"], 2).err, "written by a newer Convoke (journal format");
    }
    assert_eq!(id(&project.latest()), "later");
    assert_eq!(store.list(Default::default()).await.unwrap()[0].length, 1);
}

#[test]
fn a_newer_archive_or_redis_is_refused_untouched() {
    let team = Team::new();
    let run = team.run("return 1", &["--dry-run", "--workspace", "none"], 0);
    while team.redis.ask::<bool>(&["EXISTS", "convoke:untidy"]) {}
    let archive = team.state.join(format!("blobs/finished/{}.db", id(&run)));
    Connection::open(&archive).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&archive).unwrap();
    assert_has(&team.convoke(&["resume", id(&run)], 2).err, "written by a newer Convoke (format 999");
    assert!(fs::read(&archive).unwrap() == before);

    let newer = Redis::start(&[]);
    newer.ask::<()>(&["SET", "convoke:format", "999"]);
    for command in [
        &mut team.command(&["serve", "--listen", "0", "--redis", &newer.url()]),
        &mut team.worker_command("first", &newer.url()),
    ] {
        assert_has(&Process::spawn(command).finish(2).err, "Upgrade Convoke");
    }
    assert_eq!(newer.ask::<Vec<String>>(&["KEYS", "*"]), ["convoke:format"]);
}

#[tokio::test]
async fn a_caller_needs_a_protocol_in_common_with_the_server() {
    let project = Project::new();
    let server = project.serve(&[]);
    let refusal = async |protocols: &str| {
        let mut request = signed(ADMIN_TOKEN, DescribeServerRequest {});
        request.metadata_mut().insert(Protocols::HEADER, protocols.parse().unwrap());
        ControlServiceClient::new(channel(&server))
            .describe_server(request)
            .await
            .err()
            .map(|it| it.message().to_owned())
    };
    assert_eq!(refusal("0-999").await, None);
    for (protocols, way_out) in
        [("0", "Upgrade Convoke on this side"), ("998-999", "Upgrade the server"), ("x", "a number")]
    {
        assert_has(&refusal(protocols).await.unwrap(), way_out);
    }
}
