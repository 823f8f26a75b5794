//! One run: its phases beside their agents, or its log and outcome.

use std::collections::BTreeMap;

use convoke_proto::{Agent, Phase, Run, WatchRunResponse, run_event::Kind};
use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Rect},
};

use super::{
    list::{self, Columns, Rows, Window},
    markup,
    pager::Pager,
};
use crate::{
    navigator::{keys::Motion, paint::INK},
    ui::{report, text},
};

/// In a narrower window, only the pane with the cursor is shown.
const TWO_PANES: u16 = 72;
/// For the width of their pane. A script can make a phase of every item.
const PHASES_MEASURED: usize = 100;
const PHASE_COLUMNS: Columns = Columns { dropped: &[], cut: &[0] };
const AGENT_COLUMNS: Columns = Columns { dropped: &[2, 1], cut: &[1, 0] };

#[derive(Default)]
pub(super) struct RunScreen {
    /// Only its id, until the first news.
    pub(super) run: Run,
    pub(super) is_on_agents: bool,
    pub(super) shows_output: bool,
    pub(super) output: Pager,
    pub(super) search: String,
    agents: BTreeMap<u32, Agent>,
    /// The title of the chosen phase. Absent for all of them.
    phase: Option<String>,
    /// The agents of that phase that fit the search.
    shown: Vec<u32>,
    at: usize,
    windows: [Window; 2],
}

impl RunScreen {
    pub(super) fn new(run_id: String) -> Self {
        Self { run: Run { run_id, ..Run::default() }, ..Self::default() }
    }

    pub(super) fn hear(&mut self, news: WatchRunResponse) {
        if news.rewound {
            (self.agents, self.output) = Default::default();
        }
        let mut is_reordered = news.rewound || !self.search.is_empty();
        for kind in news.events.into_iter().filter_map(|event| event.kind) {
            match kind {
                Kind::Agent(agent) => is_reordered |= self.agents.insert(agent.number, agent).is_none(),
                Kind::Log(line) => self.output.push(&text::indent(&line, &INK.dim("│ "))),
                Kind::Notice(notice) => self.output.push(&report::note(&notice, INK)),
                Kind::Phase(title) => self.output.push(&INK.bold(text::line(&title))),
                Kind::Failure(failed) => self.output.push(&report::failure(&failed, INK)),
            }
        }
        self.run = news.run.unwrap_or_default();
        let ending = if self.run.live { String::new() } else { format!("\n{}", report::ending(&self.run, INK)) };
        let result =
            self.run.result_json.take().map(|json| format!("\n{}\n{}", INK.bold("Result"), markup::value(&json)));
        self.output.end_with(&(ending + &result.unwrap_or_default()));
        if is_reordered {
            self.arrange();
        }
    }

    /// Filters anew. The cursor stays on its agent.
    pub(super) fn arrange(&mut self) {
        let number = self.shown.get(self.at).copied().unwrap_or_default();
        let is_found = |agent: &Agent| {
            let cause = agent.failure.as_ref().map_or("", |failure| &failure.message);
            let number = format!("#{}", agent.number);
            list::fits(&self.search, &[&number, &agent.label, agent.status().name(), &agent.model, cause])
        };
        let in_phase = self.agents.values().filter(|it| self.phase.as_ref().is_none_or(|title| *title == it.phase));
        self.shown = in_phase.filter(|it| self.search.is_empty() || is_found(it)).map(|it| it.number).collect();
        self.at = self.shown.binary_search(&number).unwrap_or(0);
    }

    pub(super) fn is_loading(&self) -> bool {
        self.run.started_at_ms == 0
    }

    /// A run that names no phase has no pane for them.
    pub(super) fn has_phases(&self) -> bool {
        self.run.phases.iter().any(|phase| !phase.title.is_empty())
    }

    pub(super) fn is_on_phases(&self) -> bool {
        self.has_phases() && !self.is_on_agents
    }

    /// The first row stands for all of the phases.
    fn phase_row(&self) -> usize {
        self.run.phases.iter().position(|phase| Some(&phase.title) == self.phase.as_ref()).map_or(0, |at| at + 1)
    }

    pub(super) fn go(&mut self, motion: Motion) {
        if self.is_on_phases() {
            let row = list::moved(self.phase_row(), motion, self.run.phases.len() + 1, self.windows[0].height);
            self.phase = row.checked_sub(1).map(|at| self.run.phases[at].title.clone());
            self.shown.clear();
            self.arrange();
        } else {
            self.at = list::moved(self.at, motion, self.shown.len(), self.windows[1].height);
        }
    }

    pub(super) fn agent(&self) -> Option<&Agent> {
        self.agents.get(self.shown.get(self.at).filter(|_| !self.is_on_phases() && !self.shows_output)?)
    }

    /// How the run stands, and what it needs.
    pub(super) fn summary(&self) -> Vec<String> {
        let run = &self.run;
        if self.is_loading() {
            return vec![INK.dim("Loading…")];
        }
        let question = run.questions.first().and_then(|open| open.question.as_ref());
        let quota = run.pause.as_ref().filter(|pause| !pause.detail.is_empty() && question.is_none());
        let lines = [
            Some(report::totals(run, INK)),
            question.map(|it| format!("{} {}", INK.warn("Press a to answer:"), text::fit(&it.prompt, 300))),
            quota.map(|pause| INK.warn(text::fit(&pause.detail, 300))),
            run.error.as_ref().map(|error| INK.bad(text::fit(&error.message, 300))),
        ];
        lines.into_iter().flatten().collect()
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, area: Rect) {
        let measured = self.run.phases.iter().take(PHASES_MEASURED);
        let widest = measured.map(|phase| console::measure_text_width(&phase_cells(phase).join("  ")));
        let widest = (widest.max().unwrap_or(0).max(20) + 3).min(usize::from(area.width) / 3) as u16;
        match (self.has_phases() && area.width >= TWO_PANES, self.is_on_phases()) {
            (true, _) => {
                let panes = Layout::horizontal([Constraint::Length(widest), Constraint::Fill(1)]).spacing(2);
                let [left, right] = panes.areas(area);
                self.draw_phases(buffer, left);
                self.draw_agents(buffer, right);
            }
            (false, true) => self.draw_phases(buffer, area),
            (false, false) => self.draw_agents(buffer, area),
        }
    }

    fn draw_phases(&mut self, buffer: &mut Buffer, area: Rect) {
        let area = list::section(buffer, area, "Phases", "");
        let (phases, counts) = (&self.run.phases, self.run.counts.unwrap_or_default());
        let (selected, is_focused) = (Some(self.phase_row()), self.is_on_phases());
        let rows = Rows { length: phases.len() + 1, selected, is_focused, columns: PHASE_COLUMNS };
        self.windows[0].draw(buffer, area, rows, |row| match row.checked_sub(1) {
            None => ["  All".into(), INK.dim(format!("{}/{}", counts.done, counts.total))],
            Some(at) => phase_cells(&phases[at]),
        });
    }

    fn draw_agents(&mut self, buffer: &mut Buffer, area: Rect) {
        let (length, selected) = (self.shown.len(), Some(self.at).filter(|_| !self.is_on_phases()));
        let phase = self.phase_row().checked_sub(1).map(|at| &self.run.phases[at]);
        let spent = phase.map(|phase| text::spend(&phase.usage.unwrap_or_default())).unwrap_or_default();
        let area = list::section(buffer, area, "Agents", &text::dotted([list::position(selected, length), spent]));
        if length == 0 && !self.is_loading() {
            list::placeholder(buffer, area, if self.search.is_empty() { "None." } else { "None fits." });
        }
        let rows = Rows { length, selected, is_focused: true, columns: AGENT_COLUMNS };
        self.windows[1].draw(buffer, area, rows, |at| {
            let agent = &self.agents[&self.shown[at]];
            let [name, facts] = report::agent(agent, INK);
            // There is seldom room for both.
            let facts = Some(report::hindrance(agent, INK)).filter(|it| !it.is_empty()).unwrap_or(facts);
            [name, facts, INK.dim(text::fit(&agent.model, 40))]
        });
    }
}

fn phase_cells(phase: &Phase) -> [String; 2] {
    let counts = phase.counts.filter(|counts| counts.total > 0);
    [report::phase(phase, INK), counts.map(|it| INK.dim(format!("{}/{}", it.done, it.total))).unwrap_or_default()]
}
