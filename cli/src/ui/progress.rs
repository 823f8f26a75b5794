//! A run as it goes: a live panel on a terminal, and plain lines anywhere else.

use std::collections::{BTreeMap, HashSet};

use console::{Term, truncate_str};
use convoke_proto::{Agent, AgentStatus, DRY_RUNNER, Run, RunEvent, run_event::Kind, worker_for};

use super::{Palette, report, say, text};

const AGENTS_SHOWN: usize = 8;

pub(crate) struct Progress {
    palette: Palette,
    /// Whether the cursor can be moved, so that there is a panel.
    live: bool,
    /// How many lines of panel are on the screen.
    drawn: usize,
    running: BTreeMap<u32, Agent>,
    /// The kinds of worker that calls have been said to wait for.
    awaited: HashSet<String>,
    /// Lines that scroll away above the panel, waiting for the next draw.
    lines: String,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let live = Term::stderr().is_term() && !console::is_dumb() && !crate::logs::is_json();
        Self {
            palette: Palette::stderr(),
            live,
            drawn: 0,
            running: BTreeMap::new(),
            awaited: HashSet::new(),
            lines: String::new(),
        }
    }

    pub(crate) fn take(&mut self, events: Vec<RunEvent>, run: &Run) {
        for kind in events.into_iter().filter_map(|event| event.kind) {
            match kind {
                Kind::Agent(agent) => self.take_agent(agent),
                Kind::Log(line) => self.lines += &text::indent(&line, &self.palette.dim("│ ")),
                Kind::Notice(notice) => self.lines += &report::note(&notice, self.palette),
                Kind::Phase(title) if !self.live => self.say(&format!("== {}", text::line(&title))),
                // The summary that follows the last news lists these.
                Kind::Failure(failed) if run.live => self.say(&report::failure(&failed, self.palette)),
                Kind::Phase(_) | Kind::Failure(_) => {}
            }
        }
    }

    fn take_agent(&mut self, agent: Agent) {
        let before = self.running.remove(&agent.number);
        if let Some(worker) = agent.waiting_for().filter(|what| what.starts_with(&worker_for(DRY_RUNNER)))
            && self.awaited.insert(worker.to_owned())
        {
            let note = format!("calls are waiting for {worker}. `convoke workers` shows the queues");
            self.lines += &report::note(&note, self.palette);
        }
        let news = match agent.status() {
            AgentStatus::Error => true,
            AgentStatus::Done => !self.live && agent.produced_by.is_none(),
            AgentStatus::Running => {
                let waits_anew = agent.waiting_for().is_some()
                    && before.as_ref().and_then(Agent::waiting_for) != agent.waiting_for();
                !self.live && (before.is_none() || waits_anew)
            }
            _ => false,
        };
        if news {
            self.say(report::agent(&agent, self.palette).join("  ").trim_end());
        }
        if agent.status() == AgentStatus::Running {
            self.running.insert(agent.number, agent);
        }
    }

    pub(crate) fn say(&mut self, line: &str) {
        self.lines.push_str(line);
        self.lines.push('\n');
    }

    pub(crate) fn draw(&mut self, run: &Run) {
        self.replace_panel(&if self.live && run.live { self.render(run) } else { String::new() });
    }

    /// Takes the panel off the screen, and prints the lines that are waiting.
    pub(crate) fn clear(&mut self) {
        self.replace_panel("");
    }

    /// One write, so that nothing flickers. The cursor rests on an empty line, where an echoed ^C does no harm.
    fn replace_panel(&mut self, panel: &str) {
        let erase = if self.drawn > 0 { format!("\r\x1b[{}A\x1b[J", self.drawn) } else { String::new() };
        say(&(erase + &std::mem::take(&mut self.lines) + panel));
        self.drawn = panel.lines().count();
    }

    fn render(&self, run: &Run) -> String {
        let (height, width) = Term::stderr().size();
        let agents = self.running.values().take(AGENTS_SHOWN).map(|agent| {
            let [name, facts] = report::agent(agent, self.palette);
            [format!("  {name}"), facts]
        });
        let mut body = text::table(report::phases(run, self.palette)) + &text::table(agents);
        if self.running.len() > AGENTS_SHOWN {
            body += &format!("    and {} more\n", self.running.len() - AGENTS_SHOWN);
        }
        body += &report::totals(run, self.palette);
        // What has scrolled off the top or wrapped could not be erased again.
        let hidden = body.lines().count().saturating_sub(usize::from(height).saturating_sub(1));
        body.lines()
            .skip(hidden)
            .map(|line| truncate_str(line, usize::from(width).saturating_sub(1), "…") + "\n")
            .collect()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
