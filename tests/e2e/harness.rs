//! A scripted model, an empty home and a git repository for each test.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader, Lines, Read, Seek},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    sync::Mutex,
};

pub(crate) use convoke_fake_model::{Api, FakeModel, Gate, Reply, Request, json};
use rustix::process::{Pid, Signal, kill_process};
pub(crate) use serde_json::Value;
use tempfile::TempDir;

pub(crate) const META: &str = "export const meta = { name: 'case', description: 'a case' };\n";

/// An expression that makes `count` calls side by side, tagged and labelled `n0`, `n1` and so on.
pub(crate) fn fan_out(count: usize) -> String {
    format!(
        "await parallel(Array.from({{ length: {count} }}, (_, i) => () => agent(`<<n${{i}}>>`, {{ label: `n${{i}}` }})))"
    )
}

pub(crate) fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

/// Holds every reply until the gate that it gives is opened.
pub(crate) fn hold(project: &Project) -> Gate {
    let gate = Gate::new();
    let held = gate.clone();
    project.model.script(move |_| Reply::default().after(&held));
    gate
}

/// The number in a tag of [`fan_out`].
pub(crate) fn index(request: &Request) -> usize {
    request.tag[1..].parse().unwrap()
}

pub(crate) fn id(run: &Value) -> &str {
    run["runId"].as_str().unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub(crate) struct Project {
    pub(crate) model: FakeModel,
    pub(crate) repo: PathBuf,
    /// `CONVOKE_HOME`.
    pub(crate) state: PathBuf,
    pub(crate) root: PathBuf,
    env: Mutex<BTreeMap<String, String>>,
    _folder: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let project = Self {
            model: FakeModel::start(),
            repo: root.join("repo"),
            state: root.join("home/convoke"),
            root,
            env: Mutex::default(),
            _folder: folder,
        };
        project.configure("");
        project.write("../home/.gitconfig", "[user]\nname = Case\nemail = case@example.invalid\n");
        project.write("a.txt", "needle\n");
        project.git(&["init", "-q", "-b", "main"]);
        project.commit();
        project
    }

    /// `more` continues the provider's table.
    pub(crate) fn configure(&self, more: &str) {
        let provider = self.model.provider_toml("local", Api::OpenAiChat);
        self.write(
            self.state.join("config.toml"),
            format!("model = \"local/m1\"\n{provider}api_key_env = \"LOCAL_KEY\"\n{more}\n"),
        );
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap()
    }

    /// A named pipe in the repository. Opening it waits until a tool opens it too, and it ends when that tool does.
    pub(crate) fn fifo(&self, name: &str) -> PathBuf {
        Process::spawn(self.program("mkfifo").arg(name)).finish(0);
        self.repo.join(name)
    }

    /// Saves a script outside the repository, and gives its path.
    pub(crate) fn script(&self, body: &str) -> String {
        self.write(self.root.join("case.js"), format!("{META}{body}"))
    }

    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.repo).stdin(Stdio::null()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.root.join("home")).env("CONVOKE_HOME", &self.state).env("LOCAL_KEY", "the-key");
        command.envs(&*self.env.lock().unwrap());
        command
    }

    /// Sets a variable for every later command.
    pub(crate) fn set_env(&self, name: &str, value: &str) {
        self.env.lock().unwrap().insert(name.into(), value.into());
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_convoke"));
        command.args(arguments);
        command
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        Process::spawn(self.program("git").args(arguments)).finish(0).out.trim().to_owned()
    }

    pub(crate) fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "change"]);
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Process {
        Process::spawn(&mut self.command(arguments))
    }

    /// Starts a run of `body` in the foreground of another process.
    pub(crate) fn start_run(&self, body: &str, flags: &[&str]) -> Process {
        self.start(&[&["run", &self.script(body), "--json"], flags].concat())
    }

    #[track_caller]
    pub(crate) fn convoke(&self, arguments: &[&str], code: i32) -> Output {
        self.start(arguments).finish(code)
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str], code: i32) -> Value {
        self.convoke(&[arguments, &["--json"]].concat(), code).json()
    }

    #[track_caller]
    pub(crate) fn run(&self, body: &str, flags: &[&str], code: i32) -> Value {
        self.start_run(body, flags).finish(code).json()
    }

    /// Resumes with a model that always succeeds. Gives the run, and the tags that ran live.
    #[track_caller]
    pub(crate) fn resume(&self, run: &Value, flags: &[&str]) -> (Value, Vec<String>) {
        self.model.script(|_| Reply::default());
        self.model.clear();
        let resumed = self.json(&[&["resume", id(run)], flags].concat(), 0);
        (resumed, self.model.tags().into_iter().flat_map(|(tag, count)| vec![tag; count]).collect())
    }

    pub(crate) fn latest(&self) -> Value {
        self.json(&["ls"], 0)[0].clone()
    }

    /// Watches the newest run until an event fits, and gives that event.
    #[track_caller]
    pub(crate) fn await_event(&self, mut fits: impl FnMut(&Value) -> bool) -> Value {
        let mut watch = self.command(&["watch", id(&self.latest()), "--json"]).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
        let found = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).find(|event| fits(event));
        watch.kill().unwrap();
        watch.wait().unwrap();
        found.expect("the run came to rest without that event")
    }

    /// Waits until the journal holds the outcomes of `count` agents.
    pub(crate) fn await_done(&self, count: usize) {
        let mut done = 0;
        self.await_event(|event| {
            done += usize::from(event["type"] == "agent" && event["status"] == "done");
            done == count
        });
    }

    /// Waits until no process owns the newest run, and gives the run.
    pub(crate) fn await_rest(&self) -> Value {
        let events = self.convoke(&["watch", id(&self.latest()), "--json"], 0).out;
        serde_json::from_str(events.lines().last().unwrap()).unwrap()
    }
}

/// A process with its output in files. It is killed if the test ends first.
pub(crate) struct Process {
    child: Child,
    files: [File; 2],
}

pub(crate) struct Output {
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let child =
            command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap()).spawn().unwrap();
        Self { child, files }
    }

    /// Gives its standard output a line at a time, in place of keeping it.
    pub(crate) fn spawn_piped(command: &mut Command) -> (Self, Lines<BufReader<ChildStdout>>) {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut child = command.stdout(Stdio::piped()).stderr(files[1].try_clone().unwrap()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (Self { child, files }, lines)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn finish(self, code: i32) -> Output {
        let (found, output) = self.wait();
        assert_eq!(found, Some(code), "stdout: {}\nstderr: {}", output.out, output.err);
        output
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// There is no code if a signal ended it.
    pub(crate) fn wait(mut self) -> (Option<i32>, Output) {
        let status = self.child.wait().unwrap();
        let [out, err] = self.files.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        (status.code(), Output { out, err })
    }

    /// As `kill -9`.
    pub(crate) fn kill(self) {}
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Output {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in: {}", self.out))
    }
}
