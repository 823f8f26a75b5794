//! The console's files, and how a person gets to them.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use super::*;

#[test]
fn every_view_gets_the_page_with_its_protections() {
    let project = Project::new();
    let server = project.serve(&[]);
    let (head, page) = server.open("/runs/some-run/agents/3", "");
    for part in ["200 ok", "text/html", "default-src 'none'", "referrer-policy: no-referrer", "cache-control: no-cache"]
    {
        assert_has(&head, part);
    }
    assert_has(&page.map(Result::unwrap).collect::<String>().to_lowercase(), "<!doctype html>");
    let tag = head.lines().find_map(|line| line.strip_prefix("etag: w/")).unwrap();
    assert_has(&server.open("/", &format!("if-none-match: W/{tag}\r\n")).0, "304");
    assert_has(&server.open("/assets/gone.js", "").0, "404");

    let state = format!("/api/state?token={ADMIN_TOKEN}");
    let head = server.open(&state, "accept-encoding: gzip\r\n").0;
    assert!(
        ["200 ok", "content-encoding: gzip", "cache-control: no-store"].iter().all(|it| head.contains(it)),
        "{head}"
    );
    assert_has(&server.open(&state, "host: other.test\r\n").0, "403");
    assert_has(&server.open(&state, "host: localhost\r\norigin: https://other.test\r\n").0, "403");
    assert_has(&server.open("/api/state", "").0, "401");
    assert!(server.web().get("/api/openapi.json")["paths"]["/api/events"].is_object());
}

#[test]
fn a_browser_is_opened_on_request_but_not_over_ssh() {
    let project = Project::new();
    let opened = project.fifo("opened");
    for opener in ["open", "xdg-open"] {
        let path = project.write(format!("bin/{opener}"), "#!/bin/sh\necho \"$1\" > opened\n");
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.set_env("PATH", &format!("{}/bin:{}", project.repo.display(), std::env::var("PATH").unwrap()));
    project.set_env("DISPLAY", ":0");
    let server = project.serve(&["--open"]);
    assert_eq!(fs::read_to_string(opened).unwrap(), format!("{}/?token={ADMIN_TOKEN}\n", server.url));

    project.set_env("SSH_TTY", "/dev/pts/0");
    let Server { url, process } = project.serve(&["--open"]);
    process.signal(Signal::TERM);
    let said = process.finish(0).err;
    assert_has(&said, &format!("Console: {url}/\n"));
    assert_has(&said, "this is an SSH session");
}

#[test]
fn omps_settings_choose_the_token_the_files_and_whether_there_is_a_console() {
    let project = Project::new();
    let serve = || Server::start(&mut project.command(&["serve", "--listen", "0"]));
    project.write("ui/index.html", "mine");
    project.write("../home/.omp/workflows/settings.json", r#"{ "web": { "announce": false } }"#);
    project.set_env("OMP_WORKFLOW_WEB_TOKEN", ADMIN_TOKEN);
    project.set_env("OMP_WORKFLOW_WEB_ROOT", "ui");
    let server = serve();
    assert_eq!(server.web().get("/api/server")["caller"]["role"], "admin");
    for path in ["/", "/fleet", "/../a.txt"] {
        assert_eq!(server.request(&format!("GET {path}"), &[], ""), (200, "mine".into()));
    }
    server.process.signal(Signal::TERM);
    assert!(!server.process.finish(0).err.contains("Console"));

    project.set_env("OMP_WORKFLOW_WEB", "off");
    let server = serve();
    assert_has(&server.request("GET /", &[], "").1, "turned off");
    assert_eq!(server.web().get("/api/runs")["runs"], json!([]));
}
