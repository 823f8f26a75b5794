//! A real `redis-server` on loopback, with a folder of its own, for one test.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    io::{self, BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use redis::FromRedisValue;
use tempfile::TempDir;

pub struct Redis {
    pub port: u16,
    flags: Vec<String>,
    folder: TempDir,
    server: Option<Child>,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Redis {
    pub const PASSWORD: &str = "test-password";

    /// `flags` come after the usual ones, and so override them.
    pub fn start(flags: &[&str]) -> Self {
        let flags = flags.iter().map(ToString::to_string).collect();
        let mut redis = Self { port: free_port(), flags, folder: tempfile::tempdir().unwrap(), server: None };
        // Another test may have taken the port meanwhile.
        redis.launch().unwrap_or_else(|_| {
            redis.port = free_port();
            redis.restart();
        });
        redis
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// For a proxy in front of the server.
    pub fn url_at(port: u16) -> String {
        format!("redis://:{}@127.0.0.1:{port}", Self::PASSWORD)
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().and_then(|()| server.wait()).unwrap();
        }
    }

    /// Returns once it has loaded its data.
    pub fn restart(&mut self) {
        self.launch().unwrap_or_else(|log| panic!("redis-server did not start:\n{log}"));
    }

    fn launch(&mut self) -> Result<(), String> {
        self.kill();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--requirepass", Self::PASSWORD]);
        // Without syncs every write still reaches the kernel before its reply, so it survives a kill.
        command.args(["--save", "", "--appendonly", "yes", "--appendfsync", "no"]).args(&self.flags);
        command.current_dir(self.folder.path()).stdout(Stdio::piped());
        let server = self.server.insert(command.spawn().expect("the tests need redis-server on PATH"));
        let (mut output, mut log) = (BufReader::new(server.stdout.take().unwrap()), String::new());
        while output.read_line(&mut log).unwrap() > 0 {
            if log.to_lowercase().contains("ready to accept connections") {
                std::thread::spawn(move || io::copy(&mut output, &mut io::sink()));
                return Ok(());
            }
        }
        Err(log)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
