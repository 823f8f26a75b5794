//! omp's terminal interface, in tmux.

use std::time::{Duration, Instant};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const NOTED: &str = "The result is noted.";

pub(super) struct Terminal<'a>(&'a Project);

impl<'a> Terminal<'a> {
    pub(super) fn open(project: &'a Project, flags: &str) -> Self {
        let terminal = Self(project);
        // The pane outlasts omp, so that its end can be seen.
        let command = format!("omp {flags}; echo omp-has-ended; exec cat");
        terminal.tmux(&["new", "-d", "-x", "160", "-y", "70", "sh", "-c", &command]);
        terminal
    }

    pub(super) fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = self.0.program("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.root.join("tmux")).args(arguments);
        Process::spawn(&mut command).finish(0).out
    }

    /// tmux has no way to wait for text.
    #[track_caller]
    pub(super) fn until(&self, fits: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = self.tmux(&["capture-pane", "-p", "-J"]);
            if fits(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen stayed as:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub(super) fn see(&self, text: &str) -> String {
        self.until(|screen| screen.contains(text))
    }

    pub(super) fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    #[track_caller]
    pub(super) fn write(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.see(line);
    }

    #[track_caller]
    pub(super) fn enter(&self, line: &str) {
        self.write(line);
        self.press("Enter");
    }

    /// Takes a dialog's second option.
    #[track_caller]
    pub(super) fn choose_second(&self, option: &str) {
        self.see(option);
        self.press("Down");
        self.press("Enter");
    }

    #[track_caller]
    pub(super) fn quit(self) {
        self.enter("/exit");
        self.see("omp-has-ended");
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.program("tmux").arg("-S").arg(self.0.root.join("tmux")).arg("kill-session").status().ok();
    }
}

/// How many results the conversation's model was last shown.
fn results_heard(project: &Project) -> usize {
    requests(project, true).last().unwrap().prompt.matches("seconds: ").count()
}

/// Sends a request to the console whose address is on the screen.
fn post(screen: &str, path: &str, body: Value) {
    use std::io::{Read, Write};
    let url = screen.split("http://").nth(1).unwrap().split_whitespace().next().unwrap();
    let ((address, token), body) = (url.split_once("/?token=").unwrap(), body.to_string());
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json");
    write!(
        stream,
        "POST {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 20"), "{response}");
}

#[test]
fn from_the_trigger_word_to_a_command_of_ones_own() {
    let project = with_plugin();
    let gate = Gate::new();
    let held = gate.clone();
    let body = "phase('Looking'); return `${await agent('<<a>>', { label: 'scout' })} for ${args ?? 'nobody'}`";
    script(&project, body, move |_| Reply::text("found").after(&held));
    let terminal = Terminal::open(&project, "");
    let greeting = terminal.see("Workflow console: http://127.0.0.1:");

    terminal.enter("go on with a workflow");
    terminal.until(|screen| screen.lines().any(|line| line.contains("Looking") && line.contains("0/1")));
    assert_has(&requests(&project, true)[0].prompt, "trigger word");
    terminal.enter("/workflows-progress detailed");
    terminal.until(|screen| screen.lines().any(|line| line.contains("scout") && line.contains("mock/m1")));
    assert_has(&project.read("../home/.omp/workflows/settings.json"), r#""progressPanelMode": "detailed""#);
    gate.open();
    assert_has(&terminal.see(NOTED), "found for nobody");

    terminal.enter("/workflows save model");
    terminal.see("/model is another command");
    terminal.enter("/workflows save scouting");
    terminal.see("/scouting runs it");
    terminal.enter("/scouting the crew");
    terminal.until(|screen| screen.contains("found for the crew") && screen.matches(NOTED).count() == 2);

    // What the console saves is a command at once, and what it runs is recorded without a turn.
    let asking = format!("{META}return `approved: ${{await checkpoint('Ship it?')}}`");
    post(&greeting, "/api/saved", json!({ "name": "ex", "script": asking }));
    let turns = requests(&project, true).len();
    post(&greeting, "/api/runs", json!({ "name": "scouting", "args": "a browser" }));
    terminal.see("found for a browser");
    // omp would take this for the start of its own /exit.
    terminal.enter("/ex");
    terminal.see("Ship it?");
    assert_eq!(requests(&project, true).len(), turns);
    terminal.choose_second("Yes");
    terminal.until(|screen| screen.split_once("approved: true").is_some_and(|(_, after)| after.contains(NOTED)));
    assert_eq!(results_heard(&project), 4);

    terminal.enter("/workflows ui");
    terminal.until(|screen| !screen.contains(NOTED) && screen.contains("scouting"));
    terminal.press("q");
    terminal.see(NOTED);
    terminal.quit();
}

#[test]
fn quitting_pauses_a_run_and_its_result_comes_once() {
    let project = with_plugin();
    let gate = Gate::new();
    let held = gate.clone();
    script(&project, "return await agent('<<a>>') + await agent('<<b>>')", move |it| Reply::text(&it.tag).after(&held));
    let terminal = Terminal::open(&project, "");
    terminal.see("Workflow console");
    terminal.enter("go on");
    terminal.see("will arrive in this conversation");
    terminal.until(|_| requests(&project, true).len() == 2 && requests(&project, false).len() == 1);
    terminal.quit();
    project.await_event(|event| event.to_string().contains("paus"));
    gate.open();
    assert_eq!(project.await_rest()["status"], "paused");

    let terminal = Terminal::open(&project, "--continue");
    terminal.choose_second("Resume it in this conversation");
    terminal.see(NOTED);
    terminal.quit();
    assert_eq!(requests(&project, false).iter().map(|it| it.tag.as_str()).collect::<Vec<_>>(), ["a", "b"]);
    assert_told_once_when_reopened(&project);
}

#[test]
fn a_result_that_came_while_omp_was_closed_is_delivered_once() {
    let project = with_plugin();
    project.configure("");
    let _server = project.serve(&[]);
    let gate = Gate::new();
    let held = gate.clone();
    script(&project, "return agent('<<a>>')", move |_| Reply::text("worth the wait").after(&held));
    let terminal = Terminal::open(&project, "");
    terminal.see("Workflow console");
    terminal.enter("go on");
    terminal.until(|screen| screen.contains("will arrive") && requests(&project, true).len() == 2);
    terminal.quit();
    gate.open();
    assert_eq!(project.await_rest()["status"], "completed");

    let terminal = Terminal::open(&project, "--continue");
    assert_has(&terminal.see(NOTED), "worth the wait");
    terminal.quit();
    assert_told_once_when_reopened(&project);
}

/// A second result goes the same way as a repeat of the first would, and behind it.
fn assert_told_once_when_reopened(project: &Project) {
    project.write(".convoke/workflows/again.js", format!("{META}return 'the second result'"));
    let terminal = Terminal::open(project, "--continue");
    terminal.see("Workflow console");
    terminal.enter("/again");
    terminal.until(|screen| screen.split_once("the second result").is_some_and(|(_, after)| after.contains(NOTED)));
    assert_eq!(results_heard(project), 2);
}

#[test]
fn a_run_that_lacks_quota_tells_of_it_once_and_goes_on_by_itself() {
    let project = with_plugin();
    let gate = Gate::new();
    let held = gate.clone();
    script(&project, "return agent('<<a>>')", move |request| {
        let refusal = Reply::refuse(429, "insufficient_quota").header("retry-after", 2);
        match request.nth_of_tag {
            1 => refusal,
            2 => refusal.after(&held),
            _ => Reply::text("worth the wait"),
        }
    });
    let terminal = Terminal::open(&project, "'go on'");
    terminal.until(|_| requests(&project, false).len() == 2);
    gate.open();
    terminal.until(|screen| screen.split_once("worth the wait").is_some_and(|(_, after)| after.contains(NOTED)));
    assert!(results_heard(&project) <= 2, "a refusal that follows another is no news");
    assert_eq!(project.json(&["ls"], 0).as_array().unwrap().len(), 1);
}

#[test]
fn an_interrupted_call_says_that_its_run_pauses() {
    let project = with_plugin();
    let call = json!({ "script": format!("{META}return agent('<<a>>')"), "background": false });
    project.model.script(move |request| match is_of_conversation(request) {
        true => Reply::call("workflow", call.clone()),
        false => Reply::silent(),
    });
    let terminal = Terminal::open(&project, "'go on'");
    terminal.until(|_| requests(&project, false).len() == 1);
    terminal.press("Escape");
    assert!(!terminal.see("is pausing").contains("will arrive"));
    project.convoke(&["stop", "case"], 0);
}
