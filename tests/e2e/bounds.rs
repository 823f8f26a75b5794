//! Input past each limit is refused with its cause, whichever way it comes, and the server goes on.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::{
    harness::*,
    server::{ADMIN_TOKEN, Server},
};

fn post(server: &Server, path: &str, body: &Value) -> (u16, String) {
    server.request(&format!("POST /api/{path}?token={ADMIN_TOKEN}"), &[], &body.to_string())
}

#[test]
fn deep_or_endless_args_and_long_names_are_refused_here_and_on_a_server() {
    let project = Project::new();
    let script = project.script("return 1");
    let nested = |levels: usize| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
    let (long, longer) = (format!("local/{}", "m".repeat(5_000)), "é".repeat(50_000));
    let try_each = || {
        project.convoke(&["run", &script, "--args", &nested(100)], 0);
        for (arguments, cause) in [
            (&["run", &script, "--args", &nested(101)][..], "more than 100 levels"),
            (&["run", &script, "--model", &long], "the model's name is over 4 KiB"),
            (&["show", &longer], "`convoke ls` lists the runs"),
        ] {
            let error = project.convoke(arguments, 2).err;
            assert_has(&error, cause);
            assert!(error.len() < 5_000);
        }
    };
    try_each();
    assert_has(&project.convoke(&["run", &script, "--args", "@/dev/zero"], 2).err, "over 128 MiB");
    let _server = project.serve(&[]);
    try_each();
    assert_eq!(project.json(&["ls"], 0).as_array().unwrap().len(), 2);
}

#[test]
fn a_server_bounds_its_live_runs_and_what_is_sent_to_them() {
    let project = Project::new();
    project.configure("[limits]\nmax_live_runs = 1");
    let (_gate, server) = (hold(&project), project.serve(&[]));
    let run = project.detach("return parallel([() => agent('<<a>>'), () => checkpoint('?', { kind: 'input' })])", &[]);
    project.model.wait_for(1);

    let text = "x".repeat((1 << 20) + 1);
    for (path, body) in [("answer", json!({ "answer": text })), ("agents/1/message", json!({ "text": text }))] {
        let (status, error) = post(&server, &format!("runs/{run}/{path}"), &body);
        assert!(status == 400 && error.contains("over 1 MiB"), "{status} {error}");
    }
    let another = json!({ "script": format!("{META}return 1") });
    let (status, error) = post(&server, "runs", &another);
    assert!(status == 429 && error.contains("max_live_runs"), "{status} {error}");
    project.convoke(&["stop", &run], 0);
    while post(&server, "runs", &another).0 == 429 {}
}

#[test]
fn connections_leave_half_of_the_descriptors_to_runs() {
    let project = Project::new();
    let limited = "ulimit -n 200; exec \"$0\" serve --listen 0 \"$@\"";
    let server = Server::start(project.program("bash").args(["-c", limited, env!("CARGO_BIN_EXE_convoke")]));
    let connect = || {
        let (mut stream, mut reply) = (TcpStream::connect(server.address()).unwrap(), [0; 12]);
        stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").ok()?;
        stream.read_exact(&mut reply).ok().map(|()| stream)
    };
    let mut open: Vec<_> = std::iter::from_fn(connect).take(150).collect();
    assert_eq!(open.len(), 100);
    open.pop();
    while connect().is_none() {}
}
