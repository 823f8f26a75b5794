//! The HTTP API, its event streams and the console's files.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

mod console;
mod omp;
mod routes;
mod streams;
mod team;

use std::{
    io::{BufRead, BufReader, Lines, Write},
    net::TcpStream,
    time::Duration,
};

use crate::{
    harness::*,
    server::{ADMIN_TOKEN, Server},
};

/// A server, as one token's holder uses it.
#[derive(Clone, Copy)]
struct Web<'a> {
    server: &'a Server,
    token: &'a str,
}

impl Server {
    fn web(&self) -> Web<'_> {
        Web { server: self, token: ADMIN_TOKEN }
    }

    /// Sends a GET, and gives the response's head in lower case, and its body to read.
    fn open(&self, path: &str, headers: &str) -> (String, Lines<BufReader<TcpStream>>) {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        let mut lines = BufReader::new(stream).lines();
        let head = lines.by_ref().map(Result::unwrap).take_while(|line| !line.is_empty());
        (head.collect::<Vec<_>>().join("\n").to_lowercase(), lines)
    }
}

impl Web<'_> {
    /// Makes a request, such as `POST /api/runs`, with no body if `body` is null.
    #[track_caller]
    fn call(self, line: &str, body: Value, status: u16) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (got, text) = self.server.request(line, &[&format!("authorization: Bearer {}", self.token)], &body);
        assert_eq!(got, status, "{line}: {text}");
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in: {text}"))
    }

    #[track_caller]
    fn get(self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null, 200)
    }

    #[track_caller]
    fn command(self, run: &str, command: &str, body: Value) -> Value {
        let done = self.call(&format!("POST /api/runs/{run}/{command}"), body, 200);
        assert_eq!(done["ok"], true, "{done}");
        done
    }

    #[track_caller]
    fn start(self, body: &str, mut options: Value) -> String {
        options["script"] = format!("{META}{body}").into();
        id(&self.call("POST /api/runs", options, 200)).to_owned()
    }

    fn events(self, path: &str, last_id: &str) -> Events {
        let headers = format!("x-workflow-token: {}\r\nlast-event-id: {last_id}\r\n", self.token);
        let (head, lines) = self.server.open(path, &headers);
        assert_has(&head, "content-type: text/event-stream");
        Events { lines, last_id: last_id.into(), bytes: 0 }
    }

    fn follow(self, run: &str) -> Follower {
        let events = self.events(&format!("/api/streams/runs/{run}"), "");
        Follower { events, run: Value::Null, agents: Vec::new(), feed: Vec::new(), critical_path: Vec::new() }
    }

    /// Waits until a run has finished.
    fn finish(self, run: &str) -> Follower {
        let mut follower = self.follow(run);
        follower.finish();
        follower
    }
}

struct Events {
    lines: Lines<BufReader<TcpStream>>,
    last_id: String,
    bytes: usize,
}

impl Iterator for Events {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let (mut name, mut data) = (String::new(), Value::Null);
        loop {
            let line = self.lines.next()?.unwrap();
            self.bytes += line.len() + 1;
            match line.split_once(": ") {
                Some(("event", value)) => name = value.into(),
                Some(("data", value)) => data = serde_json::from_str(value).unwrap(),
                Some(("id", value)) => self.last_id = value.into(),
                _ if line.is_empty() && !name.is_empty() => return Some((name, data)),
                _ => {}
            }
        }
    }
}

impl Events {
    #[track_caller]
    fn until(&mut self, name: &str, mut fits: impl FnMut(&Value) -> bool) -> Value {
        self.find(|event| event.0 == name && fits(&event.1)).expect("the stream ended without that event").1
    }
}

/// Keeps a run up to date from its stream, as the console does.
struct Follower {
    events: Events,
    run: Value,
    /// Each agent's `info` and `state`.
    agents: Vec<Value>,
    feed: Vec<Value>,
    critical_path: Vec<Value>,
}

impl Follower {
    /// Takes in one event, and says whether it was not the last.
    fn advance(&mut self) -> bool {
        let (name, update) = self.events.next().expect("the stream was cut");
        assert_ne!(name, "fault", "{update}");
        if update["run"].is_object() {
            self.run = update["run"].clone();
        }
        if update["patch"].is_object() {
            merge(&mut self.run, &update["patch"]);
        }
        for info in items(&update["added"]) {
            assert_eq!(info["agent"], self.agents.len() + 1, "each agent is added once, and in order");
            self.agents.push(json!({ "info": info }));
        }
        for state in items(&update["states"]) {
            self.agents[state["agent"].as_u64().unwrap() as usize - 1]["state"] = state.clone();
        }
        self.feed.extend_from_slice(items(&update["feed"]));
        if let Some(keep) = update["criticalPath"]["keep"].as_u64() {
            self.critical_path.splice(keep as usize.., items(&update["criticalPath"]["add"]).to_vec());
        }
        name != "end"
    }

    #[track_caller]
    fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            assert!(self.advance(), "the run finished first: {}", self.run);
        }
    }

    fn finish(&mut self) {
        while self.advance() {}
    }

    fn states(&self, field: &str) -> Value {
        self.agents.iter().map(|agent| agent["state"][field].clone()).collect()
    }
}

fn merge(old: &mut Value, patch: &Value) {
    match patch.as_object().filter(|_| old.is_object()) {
        Some(patch) => patch.iter().for_each(|(key, value)| merge(&mut old[key], value)),
        None => *old = patch.clone(),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn column(list: &Value, field: &str) -> Value {
    items(list).iter().map(|item| item[field].clone()).collect()
}
