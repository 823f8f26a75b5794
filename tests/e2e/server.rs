//! `convoke serve`, for the tests that need one.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
};

use crate::harness::{Process, Project, Value};

pub(crate) const ADMIN_TOKEN: &str = "admin-token-0123456789abcdef";

/// It is killed if the test ends first.
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) process: Process,
}

impl Project {
    /// Starts a server on a free port, and points later commands at it as its admin.
    pub(crate) fn serve(&self, flags: &[&str]) -> Server {
        self.serve_on("127.0.0.1:0", flags)
    }

    pub(crate) fn serve_on(&self, address: &str, flags: &[&str]) -> Server {
        self.set_env("CONVOKE_TOKEN", ADMIN_TOKEN);
        let server = Server::start(self.command(&["serve", "--listen", address]).args(flags));
        self.set_env("CONVOKE_SERVER", &server.url);
        server
    }

    /// Makes a token on the server, and gives its secret.
    pub(crate) fn token(&self, name: &str, role: &str) -> String {
        let mut create = self.command(&["tokens", "create", name, "--role", role]);
        Process::spawn(create.env("CONVOKE_TOKEN", ADMIN_TOKEN)).finish(0).out.trim().to_owned()
    }
}

impl Server {
    /// Runs a `serve` command, and waits until it listens.
    pub(crate) fn start(command: &mut Command) -> Self {
        let (process, mut lines) = Process::spawn_piped(command.arg("--json"));
        let Some(line) = lines.next() else { panic!("the server did not start: {}", process.finish(2).err) };
        let announced: Value = serde_json::from_str(&line.unwrap()).unwrap();
        Self { url: announced["url"].as_str().unwrap().to_owned(), process }
    }

    /// `HOST:PORT`.
    pub(crate) fn address(&self) -> String {
        self.url.split_once("://").unwrap().1.to_owned()
    }

    /// Makes an HTTP request, such as `GET /healthz`, and gives its status and body.
    pub(crate) fn request(&self, line: &str, headers: &[&str], body: &str) -> (u16, String) {
        let mut headers = headers.iter().map(|header| format!("{header}\r\n")).collect::<String>();
        if !body.is_empty() {
            headers += &format!("content-type: application/json\r\ncontent-length: {}\r\n", body.len());
        }
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        let (mut reader, mut status, mut rest) = (BufReader::new(stream), String::new(), String::new());
        reader.read_line(&mut status).and_then(|_| reader.read_to_string(&mut rest)).unwrap();
        (status[9..12].parse().unwrap(), rest.split_once("\r\n\r\n").unwrap().1.to_owned())
    }
}
