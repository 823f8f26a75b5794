//! A team for one test: Redis, a coordinator, and workers that each have a home of their own.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{ops::Deref, process::Command};

use convoke_test_redis::Redis;

use crate::{
    harness::{Api, Process, Project, Value, id},
    server::Server,
};

pub(crate) struct Team {
    pub(crate) server: Server,
    pub(crate) redis: Redis,
    pub(crate) project: Project,
}

pub(crate) struct Worker {
    pub(crate) id: String,
    /// The URL of its metrics, if it serves them.
    pub(crate) metrics: Option<String>,
    pub(crate) process: Process,
}

impl Deref for Team {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Team {
    pub(crate) fn new() -> Self {
        Self::of(Project::new())
    }

    pub(crate) fn of(project: Project) -> Self {
        let redis = Redis::start(&[]);
        Self { server: project.serve(&["--redis", &redis.url()]), redis, project }
    }

    /// Later commands go to this one.
    pub(crate) fn another_coordinator(&self) -> Server {
        self.serve(&["--redis", &self.redis.url()])
    }

    pub(crate) fn worker(&self, name: &str, flags: &[&str]) -> Worker {
        Worker::start(self.worker_command(name, &self.redis.url()).args(flags))
    }
}

impl Project {
    /// The worker's name is also its key, so the model can tell who asks.
    pub(crate) fn worker_command(&self, name: &str, redis: &str) -> Command {
        let home = self.root.join(name);
        let provider = self.model.provider_toml("local", Api::OpenAiChat);
        self.write(
            home.join("convoke/config.toml"),
            format!("model = \"local/m1\"\n{provider}api_key_env = \"LOCAL_KEY\"\n"),
        );
        let mut command = self.command(&["worker", "--name", name, "--json"]);
        command.current_dir(&home).env("HOME", &home).env("CONVOKE_HOME", home.join("convoke"));
        command.env("LOCAL_KEY", name).env("CONVOKE_REDIS_URL", redis);
        command
    }

    /// Starts a run on the server, and gives its id.
    pub(crate) fn detach(&self, body: &str, flags: &[&str]) -> String {
        id(&self.run(body, &[flags, &["--detach"]].concat(), 0)).to_owned()
    }

    /// Follows a run, through any change of server, until it comes to rest.
    pub(crate) fn settled(&self, run_id: &str) -> Value {
        self.convoke(&["watch", run_id], 0);
        self.json(&["show", run_id], 0)
    }
}

impl Worker {
    pub(crate) fn start(command: &mut Command) -> Self {
        let (process, mut lines) = Process::spawn_piped(command);
        let Some(line) = lines.next() else { panic!("the worker did not start: {}", process.finish(2).err) };
        let announced: Value = serde_json::from_str(&line.unwrap()).unwrap();
        Self {
            id: announced["id"].as_str().unwrap().to_owned(),
            metrics: announced["metrics"].as_str().map(str::to_owned),
            process,
        }
    }
}

/// The name of the worker that made a request.
pub(crate) fn sender(request: &crate::harness::Request) -> &str {
    request.headers["authorization"].trim_start_matches("Bearer ")
}
