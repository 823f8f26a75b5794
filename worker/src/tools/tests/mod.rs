//! The tools, on real files and processes. Every test passes both as root and as an ordinary user.

mod commands;
mod confinement;
mod files;
mod limits;
mod search;

use std::{
    fs,
    future::poll_fn,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use apalis::prelude::{Backend, WorkerContext};
use convoke_proto::{Job, Record, record};
use convoke_store::{Commit, EmbeddedStore, Jobs, Lease, OwnedRun, Runs};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const KEY: &str = "sk-made-up-for-tests-0123";

/// A folder with `home`, Convoke's own `home/convoke`, a git repository `work`, and `tmp`.
struct World {
    root: PathBuf,
    lease: Lease,
    run: Option<Box<dyn OwnedRun>>,
    _folder: TempDir,
}

impl World {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home/convoke", "work", "tmp"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        let store = EmbeddedStore::open(&root.join("home/convoke")).unwrap();
        let notice = Record { at_ms: 0, kind: Some(record::Kind::Notice(String::new())) };
        let mut run = store.create("run", "/", notice.clone()).await.unwrap();
        let jobs = vec![Job { run_id: "run".into(), call: 1, ..Default::default() }];
        run.append(Commit { jobs, records: vec![notice], ..Default::default() }).unwrap();
        let (mut backend, worker) = (store.backend(Default::default(), Default::default()), WorkerContext::new("test"));
        let lease = poll_fn(|cx| backend.poll_next(cx, &worker)).await.unwrap().unwrap().args;

        let world = Self { root, lease, run: Some(run), _folder: folder };
        world.put("home/convoke/config.toml", "private-words");
        world.put("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        world.shell("git init -q work");
        world
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// Runs a command outside the sandbox.
    fn shell(&self, command: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", command]).current_dir(&self.root).env_clear().envs(self.variables());
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn variables(&self) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
        let places = [("HOME", "home"), ("TMPDIR", "tmp")].map(|(name, it)| (name.into(), self.root.join(it).into()));
        let keys = ["MY_PROVIDER", "OPENAI_API_KEY", "CONVOKE_TOKEN", "COPY"].map(|name| (name.into(), KEY.into()));
        std::env::vars_os().filter(|(name, _)| name == "PATH").chain(places).chain(keys).collect()
    }

    fn host(&self) -> Host {
        let private = ["home/convoke", "home/.config/convoke"].map(|it| self.root.join(it));
        Host::new(private.into(), vec!["MY_PROVIDER".into()]).with_environment(self.variables())
    }

    /// One host for each way of confining a command that this system has.
    fn hosts(&self) -> Vec<Host> {
        vec![
            self.host(),
            #[cfg(target_os = "linux")]
            self.host().without_namespaces(),
        ]
    }

    fn scope(&self, workspace: &str) -> ToolScope {
        let workspace = self.root.join(workspace);
        let (limits, sandbox) = Default::default();
        ToolScope { run_id: "run".into(), cwd: workspace.clone(), workspace, limits, sandbox, is_lasting: true }
    }

    fn agent_on(&self, host: Host, scope: ToolScope) -> Agent {
        Agent(Toolbox::new(Arc::new(host), scope, self.lease.handle.clone()))
    }

    fn agent(&self) -> Agent {
        self.agent_on(self.host(), self.scope("work"))
    }
}

struct Agent(Toolbox);

impl Agent {
    async fn expect(&self, is_error: bool, name: &str, arguments: Value) -> String {
        let output = self.0.call(name, &arguments).await.unwrap();
        assert_eq!(output.is_error, is_error, "{name} {arguments}: {}", output.text);
        output.text
    }

    async fn ok(&self, name: &str, arguments: Value) -> String {
        self.expect(false, name, arguments).await
    }

    async fn error(&self, name: &str, arguments: Value) -> String {
        self.expect(true, name, arguments).await
    }

    async fn runs(&self, command: &str) -> String {
        self.ok("bash", json!({ "command": command })).await
    }

    async fn fails(&self, command: &str) -> String {
        self.error("bash", json!({ "command": command })).await
    }

    async fn cannot_write(&self, path: &str) -> String {
        self.error("write", json!({ "path": path, "content": "x" })).await
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[tokio::test]
async fn the_definitions_are_small_and_in_order() {
    let agent = World::new().await.agent();
    let definitions = agent.0.definitions();
    let names: Vec<_> = definitions.iter().map(|tool| tool.name.as_str()).collect();
    assert_eq!(names, ["read", "write", "edit", "bash", "grep", "glob", "store_put", "store_get"]);
    let wire = definitions.iter().map(|it| {
        let function = json!({ "name": it.name, "description": it.description, "parameters": it.parameters });
        json!({ "type": "function", "function": function })
    });
    let bytes = Value::from_iter(wire).to_string().len();
    assert!(bytes < 3800, "{bytes}");
}

#[tokio::test]
async fn a_bad_call_is_explained_and_a_slip_is_forgiven() {
    let world = World::new().await;
    let agent = world.agent();
    world.put("work/a", "one\ntwo\n");
    assert_has(&agent.error("teleport", json!({})).await, "read, write, edit");
    assert_has(&agent.error("read", json!({})).await, "`path` is missing");
    assert_has(&agent.error("read", json!({ "path": 1 })).await, "must be a string");
    assert_has(&agent.error("read", json!({ "path": "a", "limit": "many" })).await, "must be a number");
    assert_has(&agent.error("read", json!([1])).await, "JSON object");
    agent.error("read", json!({ "path": "a\0b" })).await;
    agent.fails("echo \0").await;
    assert!(agent.error(&"x".repeat(1 << 20), json!({})).await.len() < 50_000);
    assert_eq!(agent.ok("Read", json!({ "file_path": "a", "offset": "2", "limit": null })).await, "2\ttwo\n");
}

#[tokio::test]
async fn values_are_shared_until_the_lease_ends() {
    let mut world = World::new().await;
    let (one, other) = (world.agent(), world.agent());
    assert_has(&other.ok("store_get", json!({ "key": "k" })).await, "Nothing is stored");
    one.ok("store_put", json!({ "key": "k", "value": { "b": 1, "a": null } })).await;
    assert_eq!(other.ok("store_get", json!({ "key": "k" })).await, r#"{"b":1,"a":null}"#);

    one.ok("store_put", json!({ "key": "long", "value": "é".repeat(30_000) })).await;
    assert!(other.ok("store_get", json!({ "key": "long" })).await.ends_with("[Continue with offset=47999.]"));
    assert_eq!(other.ok("store_get", json!({ "key": "long", "offset": 47_999 })).await, "é".repeat(6001) + "\"");
    assert_has(&one.error("store_put", json!({ "key": "k", "value": "x".repeat(2 << 20) })).await, "1 MiB");

    world.run = None;
    assert!(matches!(one.0.call("store_put", &json!({ "key": "k", "value": 1 })).await, Err(StoreError::LeaseLost)));
}
