//! The scripts that every set-up in `deploy/` begins with.

use std::{fs, os::unix::fs::PermissionsExt};

use convoke_test_redis::free_port;

use crate::{cluster::Worker, harness::*, server::Server};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

#[test]
fn the_generated_secrets_bring_a_team_up_over_tls() {
    let project = Project::new();
    let script = |name: &str, arguments: &[&str]| {
        Process::spawn(project.program(&format!("{DEPLOY}/{name}")).args(arguments)).finish(0);
    };
    let path = |name: &str| format!("{}/secrets/{name}", project.root.display());
    script("make-secrets", &[&path(""), "localhost", "convoke.example"]);
    assert_eq!(fs::metadata(path("")).unwrap().permissions().mode() & 0o777, 0o700);

    let port = free_port().to_string();
    let mut redis = project.program("redis-server");
    redis.current_dir(path("redis")).args(["./redis.conf", "--bind", "127.0.0.1", "--tls-port", &port]);
    let (_redis, mut log) =
        Process::spawn_piped(redis.args(["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]));
    assert!(log.any(|line| line.unwrap().to_lowercase().contains("ready to accept connections")));

    let load = |name: &str| {
        for (name, value) in project.read(path(name)).lines().filter_map(|line| line.split_once('=')) {
            project.set_env(name, &value.replace(":6379", &format!(":{port}")));
        }
    };
    load("coordinator.env");
    project.set_env("SSL_CERT_DIR", &path("ca"));
    project.set_env("CONVOKE_SERVER_CA", &path("ca/ca.pem"));
    let tls = ["--tls-cert", &path("coordinator/cert.pem"), "--tls-key", &path("coordinator/key.pem")];
    let server = Server::start(project.command(&["serve", "--listen", "0"]).args(tls));
    project.set_env("CONVOKE_SERVER", &server.url);

    let workers_token = || {
        script("worker-token", &[&path("worker-token.env"), env!("CARGO_BIN_EXE_convoke")]);
        project.read(path("worker-token.env"))
    };
    let first = workers_token();
    assert_eq!(workers_token(), first);
    fs::remove_file(path("worker-token.env")).unwrap();
    assert_ne!(workers_token(), first);

    load("worker.env");
    load("worker-token.env");
    let _worker = Worker::start(&mut project.command(&["worker", "--json"]));
    load("coordinator.env");
    assert_eq!(project.run("return agent('<<a>>')", &[], 0)["result"], "re:a");
}
