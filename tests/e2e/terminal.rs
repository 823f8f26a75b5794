//! A run on a real terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::Child,
};

use rustix::{
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

use crate::harness::*;

pub(crate) struct Terminal {
    pub(crate) master: File,
    pub(crate) child: Child,
    /// Everything written to it, and how much of that has been looked at.
    written: Vec<u8>,
    seen: usize,
}

#[allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]
impl Terminal {
    fn run(project: &Project, body: &str, environment: &[(&str, &str)]) -> Self {
        Self::start(project, &["run", &project.script(body)], environment)
    }

    pub(crate) fn start(project: &Project, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 30, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let end = || File::options().read(true).write(true).open(&name).unwrap();
        let mut command = project.command(arguments);
        command.env("TERM", "xterm").envs(environment.iter().copied()).stdin(end()).stdout(end()).stderr(end());
        Self { master: master.into(), child: command.spawn().unwrap(), written: Vec::new(), seen: 0 }
    }

    pub(crate) fn expect(&mut self, text: &str) {
        loop {
            if let Some(at) = self.written[self.seen..].windows(text.len()).position(|window| window == text.as_bytes())
            {
                return self.seen += at + text.len();
            }
            let mut chunk = [0; 4096];
            let count = self.master.read(&mut chunk).unwrap_or(0);
            assert!(count > 0, "{text:?} never appeared in:\n{}", String::from_utf8_lossy(&self.written));
            self.written.extend(&chunk[..count]);
        }
    }

    pub(crate) fn press(&mut self, keys: &str, expected: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
        self.expect(expected);
    }

    fn answer(&mut self, after: &str, line: &str) {
        self.expect(after);
        self.expect("> ");
        writeln!(self.master, "{line}").unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn progress_is_live_by_phase_and_honours_no_color() {
    for (environment, coloured) in [(&[][..], true), (&[("NO_COLOR", "1")], false)] {
        let project = Project::new();
        project.configure("[models.\"local/m1\"]\ninput = 1000\noutput = 10000");
        let gate = Gate::new();
        let held = gate.clone();
        project
            .model
            .script(move |request| if request.tag == "b" { Reply::default().after(&held) } else { Reply::default() });
        let body = "phase('Find'); await agent('<<a>>'); phase('Judge'); return agent('<<b>>', { label: 'the judge' })";
        let mut terminal = Terminal::run(&project, body, environment);
        for part in ["Find", "1/1 done", "110 tokens · $0.20", "Judge", "1 running", "#2 the judge"] {
            terminal.expect(part);
        }
        gate.open();
        terminal.expect("2/2 done · 220 tokens · $0.40");
        terminal.expect("re:b");
        assert_eq!(String::from_utf8_lossy(&terminal.written).contains("\x1b[32m"), coloured);
    }
}

#[test]
fn checkpoints_are_asked_until_they_are_answered() {
    let project = Project::new();
    let body = "return JSON.stringify([
        await checkpoint('Go on?'),
        await checkpoint('Which one?', { kind: 'select', choices: ['red', 'blue'] }),
        await (log('the plan'), checkpoint)('How many?', { kind: 'input' }),
        await checkpoint('Keep it?', { default: false }),
        await checkpoint('From afar?')])";
    let mut terminal = Terminal::run(&project, body, &[]);
    terminal.answer("Go on?", "");
    terminal.answer("Answer yes or no", "y");
    terminal.answer("2) blue", "2");
    terminal.expect("the plan");
    terminal.answer("How many?", "12");
    terminal.answer("Keep it?", "");
    terminal.expect("From afar?");
    project.convoke(&["answer", "case", "yes"], 0);
    terminal.expect(r#"[true,"blue","12",false,true]"#);
}

#[test]
fn the_end_of_the_input_pauses_a_run_at_its_checkpoint() {
    let project = Project::new();
    let mut terminal = Terminal::run(&project, "await checkpoint('Go on?', { default: true })", &[]);
    terminal.expect("> ");
    terminal.master.write_all(b"\x04").unwrap();
    terminal.expect("convoke resume");
    assert_eq!(terminal.child.wait().unwrap().code(), Some(4));
}

#[test]
fn a_servers_checkpoint_is_asked_at_the_terminal() {
    let project = Project::new();
    let _server = project.serve(&[]);
    let mut terminal = Terminal::run(&project, "return `hello ${await checkpoint('Name?', { kind: 'input' })}`", &[]);
    terminal.answer("Name?", "Ada");
    terminal.expect("hello Ada");
}
