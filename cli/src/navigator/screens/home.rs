//! The first screen: the runs, and below them the saved workflows. One cursor goes through both.

use std::{cmp::Reverse, collections::HashMap};

use convoke_proto::{ListedRun, Run, SaveLocation, SavedWorkflow, Scope, Usage, WatchRunsResponse, now_ms};
use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Rect},
};

use super::list::{self, Columns, Rows, Window};
use crate::{
    navigator::{feeds::listed, keys::Motion, paint::INK},
    ui::{report, text},
};

const RUN_COLUMNS: Columns = Columns { dropped: &[7, 6, 5, 4, 1, 3], cut: &[0, 2] };
const SAVED_COLUMNS: Columns = Columns { dropped: &[2, 1], cut: &[2, 0] };

#[derive(Default)]
pub(super) struct Home {
    /// Each with its number of failures. Absent until the first news.
    runs: Option<HashMap<String, (Run, usize)>>,
    /// Each with whether it is the team's.
    pub(super) saved: Vec<(SavedWorkflow, bool)>,
    pub(super) locations: Vec<SaveLocation>,
    pub(super) search: String,
    /// Only this folder's runs are listed.
    pub(super) folder: Option<String>,
    /// What fits the search: runs by id, and workflows by index.
    shown_runs: Vec<String>,
    shown_saved: Vec<usize>,
    at: usize,
    windows: [Window; 2],
}

impl Home {
    pub(super) fn hear(&mut self, changes: WatchRunsResponse, afresh: bool) {
        let is_first = self.runs.is_none();
        let runs = self.runs.get_or_insert_default();
        if afresh {
            runs.clear();
        }
        let mut is_reordered = afresh || !changes.removed.is_empty() || !self.search.is_empty();
        for run_id in &changes.removed {
            runs.remove(run_id);
        }
        for (run_id, entry) in changes.runs.into_iter().filter_map(entry) {
            is_reordered |= runs.insert(run_id, entry).is_none();
        }
        if is_reordered {
            self.arrange();
        }
        if is_first {
            self.at = 0;
        }
    }

    /// What is known already is at least as new.
    pub(super) fn hear_older(&mut self, older: Vec<ListedRun>) {
        let runs = self.runs.get_or_insert_default();
        for (run_id, entry) in older.into_iter().filter_map(entry) {
            runs.entry(run_id).or_insert(entry);
        }
        self.arrange();
    }

    pub(super) fn hear_saved(&mut self, saved: Vec<(SavedWorkflow, bool)>, locations: Vec<SaveLocation>) {
        (self.saved, self.locations) = (saved, locations);
        self.saved.sort_by_key(|(workflow, _)| workflow.scope() == Scope::BuiltIn);
        self.arrange();
    }

    /// An action's answer can be overtaken by the list's own news, which would not come again.
    pub(super) fn update(&mut self, run: &Run) {
        let age = |run: &Run| (run.updated_at_ms, run.status().is_finished());
        let known = self.runs.as_ref().and_then(|runs| runs.get(&run.run_id));
        if known.is_none_or(|(known, _)| age(known) < age(run)) {
            self.hear(WatchRunsResponse { runs: vec![listed(run)], removed: Vec::new() }, false);
        }
    }

    pub(super) fn remove(&mut self, run_id: String) {
        self.hear(WatchRunsResponse { runs: Vec::new(), removed: vec![run_id] }, false);
    }

    /// Sorts and filters anew. The cursor stays on what it was on, so that a key never hits a newcomer.
    pub(super) fn arrange(&mut self) {
        let (run_id, past_runs) = (self.shown_runs.get(self.at).cloned(), self.at.checked_sub(self.shown_runs.len()));
        let search = &self.search;
        let fits = |run: &&Run| {
            let fields = [&run.run_id, &run.name, run.status().name(), &run.started_by, &run.description];
            self.folder.as_ref().is_none_or(|it| *it == run.cwd) && (search.is_empty() || list::fits(search, &fields))
        };
        let mut runs: Vec<_> = self.runs.iter().flat_map(HashMap::values).map(|(run, _)| run).filter(fits).collect();
        runs.sort_unstable_by_key(|run| Reverse((run.started_at_ms, &run.run_id)));
        self.shown_runs = runs.into_iter().map(|run| run.run_id.clone()).collect();
        let fits = |index: &usize| list::fits(search, &[&self.saved[*index].0.name, &self.saved[*index].0.description]);
        self.shown_saved = (0..self.saved.len()).filter(fits).collect();

        self.at = match past_runs {
            Some(index) => (self.shown_runs.len() + index).min(self.length().saturating_sub(1)),
            None => self.at.min(self.shown_runs.len().saturating_sub(1)),
        };
        run_id.into_iter().for_each(|run_id| self.select(&run_id));
    }

    pub(super) fn select(&mut self, run_id: &str) {
        self.at = self.shown_runs.iter().position(|it| it == run_id).unwrap_or(self.at);
    }

    fn length(&self) -> usize {
        self.shown_runs.len() + self.shown_saved.len()
    }

    pub(super) fn go(&mut self, motion: Motion) {
        self.at = list::moved(self.at, motion, self.length(), self.windows[0].height);
    }

    pub(super) fn switch_list(&mut self) {
        self.at =
            if self.at < self.shown_runs.len() && !self.shown_saved.is_empty() { self.shown_runs.len() } else { 0 };
    }

    pub(super) fn run(&self) -> Option<&Run> {
        self.runs.as_ref()?.get(self.shown_runs.get(self.at)?).map(|(run, _)| run)
    }

    pub(super) fn workflow(&self) -> Option<&(SavedWorkflow, bool)> {
        self.saved.get(*self.shown_saved.get(self.at.checked_sub(self.shown_runs.len())?)?)
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, area: Rect) {
        let (runs, saved) = (self.shown_runs.len(), self.shown_saved.len());
        let (on_run, on_saved) = (Some(self.at).filter(|&at| at < runs), self.at.checked_sub(runs));
        // The runs come first, but leave the workflows a third of the room.
        let height = usize::from(area.height);
        let for_saved = (saved.max(1) + 1).min((height / 3).max(2));
        let for_runs = (runs.max(1) + 2).min(height.saturating_sub(for_saved));
        let [above, below] = Layout::vertical([Constraint::Length(for_runs as u16), Constraint::Fill(1)]).areas(area);

        let title = if self.folder.is_some() { "Runs in this folder" } else { "Runs" };
        let above = list::section(buffer, above, title, &list::position(on_run, runs));
        let rows = Rows { length: runs, selected: on_run, is_focused: true, columns: RUN_COLUMNS };
        match &self.runs {
            None => list::placeholder(buffer, above, "Loading…"),
            Some(all) if all.is_empty() => list::placeholder(buffer, above, "None yet. `convoke run` starts one."),
            Some(_) if runs == 0 => list::placeholder(buffer, above, "None fits."),
            Some(all) => self.windows[0].draw(buffer, above, rows, |at| run_row(&all[&self.shown_runs[at]])),
        }
        let below = list::section(buffer, below, "Saved workflows", &list::position(on_saved, saved));
        let rows = Rows { length: saved, selected: on_saved, is_focused: true, columns: SAVED_COLUMNS };
        self.windows[1].draw(buffer, below, rows, |at| saved_row(&self.saved[self.shown_saved[at]]));
    }
}

fn entry(listed: ListedRun) -> Option<(String, (Run, usize))> {
    listed.run.map(|run| (run.run_id.clone(), (run, listed.failure_count as usize)))
}

fn run_row((run, failures): &(Run, usize)) -> [String; 8] {
    let (counts, usage) = (run.counts.unwrap_or_default(), run.usage.filter(|usage| *usage != Usage::default()));
    [
        format!("{} {}", report::run_icon(run, *failures, INK), text::fit(&run.name, 40)),
        INK.dim(&run.run_id),
        report::standing(run, *failures, INK),
        format!("{}/{}", counts.done, counts.total),
        usage.map(|usage| format!("{} tokens", text::tokens(usage.total()))).unwrap_or_default(),
        usage.as_ref().map(text::priced).unwrap_or_default(),
        INK.dim(text::ago(now_ms().saturating_sub(run.started_at_ms))),
        INK.dim(text::fit(&run.started_by, 20)),
    ]
}

fn saved_row((workflow, of_team): &(SavedWorkflow, bool)) -> [String; 3] {
    let (mark, scope) = match workflow.scope() {
        _ if *of_team => ('@', "team"),
        Scope::BuiltIn => (' ', "built in"),
        Scope::User => ('~', "personal"),
        Scope::Project | Scope::Unspecified => ('.', "project"),
    };
    let about = match workflow {
        SavedWorkflow { problem: Some(problem), .. } => {
            INK.bad(format!("broken: {}", text::fit(&problem.message, 200)))
        }
        SavedWorkflow { shadowed: true, .. } => INK.dim("shadowed by another of this name"),
        _ => text::fit(&workflow.description, 200),
    };
    [format!("{mark} {}", text::fit(&workflow.name, 40)), INK.dim(scope), about]
}
