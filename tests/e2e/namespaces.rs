//! A run with edits between two network namespaces, whose processes see none of each other's folders.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{env, fs, process::Command};

use convoke_test_redis::Redis;

use crate::{
    cluster::Worker,
    harness::*,
    server::ADMIN_TOKEN,
    snapshots::{obey, shell},
};

const INSIDE: &str = "CONVOKE_TEST_IN_NAMESPACE";
const SERVER: &str = "10.77.0.1";
const FOLDERS: [(&str, &[&str]); 3] =
    [("client", &["repo", "home"]), ("coordinator", &["coordinator"]), ("worker", &["worker"])];

/// Runs itself again as the root of a user namespace, which any user may make, with a network of its own.
#[test]
fn a_run_with_edits_needs_nothing_but_the_network() {
    if env::var_os(INSIDE).is_some() {
        return between_namespaces();
    }
    let mut again = Command::new("unshare");
    again.args(["--user", "--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    again.args(["--exact", "namespaces::a_run_with_edits_needs_nothing_but_the_network", "--nocapture"]);
    again.env(INSIDE, "1").env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap()));
    assert_has(&Process::spawn(&mut again).finish(0).out, "1 passed");
}

/// This namespace has Redis, the model, the coordinator and the worker. The client is in another, at the end of a cable.
fn between_namespaces() {
    let (_holder, mut lines) =
        Process::spawn_piped(Command::new("unshare").args(["--net", "sh", "-c", "echo $$; exec sleep 600"]));
    let network = lines.next().unwrap().unwrap();
    let cable = format!(
        "ip link set lo up; ip link add near type veth peer name far netns {network}
         ip address add {SERVER}/24 dev near; ip link set near up
         nsenter --net --target {network} sh -ec 'ip address add 10.77.0.2/24 dev far; ip link set far up'"
    );
    Process::spawn(Command::new("sh").args(["-ec", &cable])).finish(0);

    let (project, redis) = (Project::new(), Redis::start(&[]));
    let made = rcgen::generate_simple_self_signed([SERVER.to_owned()]).unwrap();
    let certificate = project.write("../server.crt", made.cert.pem());
    let key = project.write("../coordinator/server.key", made.signing_key.serialize_pem());
    project.set_env("CONVOKE_TOKEN", ADMIN_TOKEN);
    project.set_env("CONVOKE_SERVER_CA", &certificate);
    let mut work = project.worker_command("worker", &redis.url());

    let home = project.root.join("coordinator");
    let mut serve = project.command(&["serve", "--json", "--listen", &format!("{SERVER}:0"), "--redis", &redis.url()]);
    serve.args(["--tls-cert", &certificate, "--tls-key", &key]).current_dir(&home).env("HOME", &home);
    let (_server, mut lines) =
        Process::spawn_piped(&mut apart(&project, "coordinator", serve.env("CONVOKE_HOME", &home), &[]));
    let announced: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
    let url = announced["url"].as_str().unwrap();
    let _worker = Worker::start(&mut apart(&project, "worker", work.env("CONVOKE_SERVER", url), &[]));
    let client = |arguments: &[&str]| {
        let mut command = project.command(arguments);
        let far = ["nsenter", "--net", "--target", &network];
        Process::spawn(&mut apart(&project, "client", command.env("CONVOKE_SERVER", url), &far)).finish(0)
    };

    project.write("a.txt", "uncommitted\n");
    project.write("../home/.claude/agents/editor.md", "---\nname: editor\n---\nEdit with care.");
    obey(&project);
    let hidden = format!("find {} {} -mindepth 1", project.repo.display(), home.display());
    let calls = [shell("a", "echo one >> a.txt", "agentType: 'editor'"), shell("b", "echo two > b.txt", "")];
    let look = shell("look", &format!("cat a.txt b.txt; git log --format=%s; {hidden}"), "");
    let script = project.script(&format!("await Promise.all([{}]); return {look}", calls.join(",")));
    let run = client(&["run", &script, "--json"]).json();
    assert_eq!(
        (run["result"].as_str(), &run["worktrees"][0]["path"]),
        (Some("uncommitted\none\ntwo\nchange\n"), &Value::Null)
    );
    assert!(project.model.requests().iter().any(|request| request.prompt.contains("Edit with care.")));

    client(&["apply", id(&run)]);
    assert_eq!(project.read("a.txt") + &project.read("b.txt"), "uncommitted\none\ntwo\n");
}

/// The same command after `prefix`, with an empty folder over each one that belongs to another side.
fn apart(project: &Project, side: &str, command: &Command, prefix: &[&str]) -> Command {
    let mut script = String::new();
    for folder in FOLDERS.iter().filter(|(owner, _)| *owner != side).flat_map(|(_, folders)| *folders) {
        fs::create_dir_all(project.root.join(folder)).unwrap();
        script += &format!("mount -t tmpfs none '{}'; ", project.root.join(folder).display());
    }
    let mut apart = Command::new("unshare");
    apart.args(["--mount", "sh", "-ec", &(script + "exec \"$@\""), "sh"]).args(prefix).arg(command.get_program());
    apart.args(command.get_args()).current_dir(command.get_current_dir().unwrap()).env_clear();
    apart.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    apart
}
