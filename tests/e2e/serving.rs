//! Commands through a server.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use rustix::process::Signal;

use crate::{harness::*, server::Server};

#[test]
fn a_run_goes_through_a_server_whatever_its_size() {
    let project = Project::new();
    let server = project.serve(&[]);
    assert_eq!([server.request("GET /healthz", &[], "").0, server.request("GET /readyz", &[], "").0], [200; 2]);
    let args = format!("@{}", project.write("../args.txt", "x".repeat(5 << 20)));
    let run = project.run("return [await agent('<<a>>'), args]", &["--args", &args], 0);
    assert_eq!((&run["result"][0], run["result"][1].as_str().unwrap().len()), (&json!("re:a"), 5 << 20));
    assert_eq!(run["startedBy"], "admin");

    project.convoke(&["export", id(&run), "../out"], 0);
    assert!(project.read("../out/journal.jsonl").len() > 10 << 20);
    assert_eq!(project.json(&["show", "case", "--agent", "1"], 0)["status"], "done");
    assert_eq!(project.resume(&run, &[]).1, [""; 0]);
    project.script("return 'edited'");
    assert_has(&project.convoke(&["resume", id(&run), "--plan"], 0).err, "file has been edited");
    assert_has(&project.convoke(&["show", "nothing"], 2).err, "there is no run");
}

#[test]
fn with_no_server_a_command_says_so_and_runs_nothing() {
    let project = Project::new();
    let server = project.serve(&[]);
    let url = server.url.clone();
    server.process.signal(Signal::TERM);
    server.process.finish(0);
    let script = project.script("return agent('<<a>>')");
    for command in [&["ls"][..], &["run", &script], &["run", &script, "--detach"], &["watch", "case"], &["workers"]] {
        assert_has(&project.convoke(command, 5).err, &format!("cannot reach the server at {url}"));
    }
    assert_eq!(project.json(&["ls", "--server", ""], 0), json!([]));
    assert_has(&project.convoke(&["workers", "--server", ""], 2).err, "works on a server");
}

#[test]
fn a_detached_run_lives_in_the_server_and_ctrl_c_pauses_a_followed_one() {
    let project = Project::new();
    let _server = project.serve(&[]);
    let gate = hold(&project);
    let detached = project.run("return agent('<<a>>')", &["--detach"], 0);
    project.model.wait_for(1);
    let fleet = project.json(&["workers"], 0);
    assert_eq!(json!([fleet["workers"][0]["busy"], fleet["queues"]]), json!([1, []]));
    assert_has(&project.convoke(&["workers", "drain", "emb"], 2).err, "part of the server");

    let followed = project.start_run("await agent('<<b>>'); await agent('<<c>>')", &[]);
    project.model.wait_for(2);
    followed.signal(Signal::INT);
    project.await_event(|event| event["pausing"] == true);
    gate.open();
    assert_eq!(followed.finish(4).json()["counts"]["done"], 1);
    assert_has(&project.convoke(&["watch", id(&detached)], 0).err, "completed");
}

/// Passes connections on to a server, and gives its own URL. The first time that the server says `fatal`, that is lost
/// with its connection.
#[allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]
fn relay(server: &Server, fatal: &'static str) -> (String, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, has_cut) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<AtomicBool>::default());
    let (address, cut) = (server.address(), has_cut.clone());
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let mut far = TcpStream::connect(&address).unwrap();
            let (mut from, mut to, cut) = (near.try_clone().unwrap(), far.try_clone().unwrap(), cut.clone());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut chunk = [0; 1 << 16];
                while let Ok(count @ 1..) = far.read(&mut chunk) {
                    let said = &chunk[..count];
                    let is_fatal = String::from_utf8_lossy(said).contains(fatal) && !cut.swap(true, Ordering::SeqCst);
                    if is_fatal || near.write_all(said).is_err() {
                        break;
                    }
                }
                near.shutdown(Shutdown::Both)
            });
        }
    });
    (url, has_cut)
}

#[test]
fn a_start_whose_answer_is_lost_makes_one_run() {
    let project = Project::new();
    let server = project.serve(&[]);
    let (url, has_cut) = relay(&server, "case-");
    assert_eq!(project.run("return agent('<<a>>')", &["--server", &url], 0)["result"], "re:a");
    assert!(has_cut.load(Ordering::SeqCst));
    assert_eq!((project.json(&["ls"], 0).as_array().unwrap().len(), project.model.requests().len()), (1, 1));
}

#[test]
fn a_watch_carries_on_from_where_its_connection_was_cut() {
    let project = Project::new();
    let server = project.serve(&[]);
    let ((url, _), gate) = (relay(&server, "afterwards"), hold(&project));
    project.run("log('before'); await agent('<<a>>'); log('afterwards'); return 7", &["--detach"], 0);
    let (watch, lines) = Process::spawn_piped(&mut project.command(&["watch", "case", "--json", "--server", &url]));
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    events.find(|event| event["message"] == "before").unwrap();
    gate.open();
    let rest: Vec<_> = events.collect();
    assert_eq!(rest.iter().filter_map(|event| event["message"].as_str()).collect::<Vec<_>>(), ["afterwards"]);
    assert_eq!(rest.last().unwrap()["result"], 7);
    let said = watch.finish(0).err;
    assert!(said.starts_with("Lost touch") && said.ends_with("Reconnected.\n"), "{said}");
}

#[test]
fn a_followed_run_outlasts_its_server() {
    let project = Project::new();
    let server = project.serve(&[]);
    let (address, gate) = (server.address(), hold(&project));
    let followed = project.start_run("return [await agent('<<a>>'), await agent('<<b>>')]", &[]);
    project.model.wait_for(1);
    server.process.signal(Signal::TERM);
    // It has heard the signal once it no longer listens.
    while TcpStream::connect(&address).is_ok() {
        thread::yield_now();
    }
    gate.open();
    server.process.finish(0);
    let _server = project.serve_on(&address, &[]);
    let output = followed.finish(0);
    assert_eq!((&output.json()["result"], project.model.requests().len()), (&json!(["re:a", "re:b"]), 2));
    assert_has(&output.err, "Reconnected");
}

#[test]
fn a_server_with_no_token_makes_one_that_only_its_user_can_read() {
    let project = Project::new();
    let server = Server::start(&mut project.command(&["serve", "--listen", "0"]));
    let address = server.address();
    let file = project.state.join("tokens").join(address.rsplit(':').next().unwrap());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(project.run("return 1", &["--server", &address], 0)["startedBy"], "admin");

    let secret = std::fs::read_to_string(&file).unwrap();
    for path in [&file.display().to_string(), "/proc/self/environ"] {
        let run = project.run(&format!("return workflow({{ scriptPath: {path:?} }})"), &["--server", &address], 1);
        assert!(!run.to_string().contains(&secret[..12]) && !run.to_string().contains("CONVOKE_HOME"), "{run}");
    }

    let mut stranger = project.command(&["ls", "--server", &address]);
    assert_has(
        &Process::spawn(stranger.env("CONVOKE_HOME", project.root.join("other"))).finish(5).err,
        "needs a token",
    );
    assert_has(&project.convoke(&["serve", "--listen", &address], 2).err, "cannot listen");
}

#[test]
fn unsafe_settings_are_refused_before_anything_listens() {
    let project = Project::new();
    assert_has(&project.convoke(&["serve", "--listen", "0.0.0.0:0"], 2).err, "--behind-proxy");
    project.set_env("CONVOKE_TOKEN", "hunter2");
    let said = project.convoke(&["serve", "--listen", "0"], 2).err;
    assert!(said.contains("too easy to guess") && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_token_is_not_sent_in_the_clear_beyond_loopback() {
    let project = Project::new();
    let server = project.serve(&[]);
    // The test's own server, by an address that does not count as loopback.
    let mapped = server.url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    assert_has(&project.convoke(&["ls", "--server", &mapped], 2).err, "unencrypted");
}

#[test]
fn tls_is_served_and_its_certificate_is_checked() {
    let project = Project::new();
    let certify = |name: &str| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let as_windows_saves = |pem: String| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
        let cert = project.write(format!("../{name}.crt"), as_windows_saves(made.cert.pem()));
        (cert, project.write(format!("../{name}.key"), as_windows_saves(made.signing_key.serialize_pem())))
    };
    let ((cert, key), (other_cert, other_key)) = (certify("server"), certify("other"));
    let mismatched = ["serve", "--listen", "0", "--tls-cert", &cert, "--tls-key", &other_key];
    assert_has(&project.convoke(&mismatched, 2).err, "not a PEM certificate and its key");

    let server = project.serve(&["--tls-cert", &cert, "--tls-key", &key]);
    assert_eq!(project.run("return agent('<<a>>')", &["--server-ca", &cert], 0)["result"], "re:a");
    assert_has(&project.convoke(&["ls", "--server-ca", &other_cert], 5).err, "cannot trust the server");
    assert_has(&project.convoke(&["ls", "--server", &server.url.replace("https", "http")], 5).err, "https://");
}

#[test]
fn a_greedy_script_fails_only_its_own_run() {
    let project = Project::new();
    project.configure("[limits]\ntotal_script_memory_mb = 64");
    let _server = project.serve(&[]);
    let gate = hold(&project);
    let modest = project.start_run("await agent('<<a>>'); return 'x'.repeat(1 << 20).split('x', 9).length", &[]);
    project.model.wait_for(1);
    let greedy = project.run("const all = []; while (true) all.push(new Uint8Array(1 << 20))", &[], 1);
    assert_has(greedy["error"]["message"].as_str().unwrap(), "share of the 64 MiB");
    gate.open();
    assert_eq!(modest.finish(0).json()["result"], 9);
}
