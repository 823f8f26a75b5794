//! The progress panel that a host shows beside its conversation. It takes no input.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use convoke_proto::{Agent, AgentStatus, Run, RunStatus, Usage, WatchRunResponse, now_ms, run_event::Kind};
use convoke_store::locked;
use tokio_util::task::AbortOnDropHandle;

use super::{
    feeds::{Feed, News, Subject},
    paint::wants_colour,
};
use crate::{
    client::Client,
    ui::{Palette, report, text},
};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SPINNER_STEP_MS: u64 = 200;
/// The rate of tokens is taken over this long.
const RATE_SPAN_MS: u64 = 10_000;
/// The most agents of a phase that a panel can show.
const KEPT_AGENTS: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) enum PanelMode {
    Compact,
    Detailed { max_agents: usize },
}

#[derive(Clone)]
pub(crate) struct Panel {
    client: Client,
    tracked: Arc<Mutex<Vec<Tracked>>>,
}

struct Tracked {
    run_id: String,
    progress: Arc<Mutex<Progress>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Progress {
    run: Run,
    /// The last agents of each phase, by number. The queued ones come first, so that a long queue hides no work.
    agents: HashMap<String, BTreeMap<(bool, u32), Agent>>,
    /// Times, each with the run's tokens by then. The first may be from before the rate's span.
    spent: VecDeque<(u64, u64)>,
    /// Why it may be out of date.
    trouble: Option<String>,
}

impl Panel {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, tracked: Arc::default() }
    }

    /// Follows a run, through its pauses, until it has finished.
    pub(crate) fn track(&self, run_id: impl Into<String>) {
        let (run_id, mut tracked) = (run_id.into(), locked(&self.tracked));
        if tracked.iter().any(|it| it.run_id == run_id) {
            return;
        }
        let mut feed = Feed::start(&self.client, Subject::Run(run_id.clone()));
        let progress = Arc::<Mutex<Progress>>::default();
        let shared = progress.clone();
        let task = tokio::spawn(async move {
            loop {
                match feed.next().await {
                    Some(News::Run(news)) => locked(&shared).hear(*news, now_ms()),
                    None => locked(&shared).trouble = feed.trouble().map(Into::into),
                    _ => *locked(&shared) = Progress::default(),
                }
            }
        });
        tracked.push(Tracked { run_id, progress, _task: AbortOnDropHandle::new(task) });
    }

    /// Empty unless some run is running or paused.
    pub(crate) fn lines(&self, width: u16, mode: PanelMode) -> Vec<String> {
        let tracked = locked(&self.tracked);
        let runs: Vec<_> = tracked.iter().map(|it| locked(&it.progress)).collect();
        let runs: Vec<&Progress> = runs.iter().map(|it| &**it).collect();
        draw(&runs, width, mode, now_ms(), Palette::new(wants_colour()))
    }
}

fn draw(runs: &[&Progress], width: u16, mode: PanelMode, now: u64, ink: Palette) -> Vec<String> {
    let active = runs.iter().filter(|it| matches!(it.run.status(), RunStatus::Running | RunStatus::Paused));
    let mut out: String = active.map(|progress| progress.draw(mode, now, ink)).collect();
    if !out.is_empty() {
        let finished = runs.iter().filter(|it| it.run.status().is_finished()).count();
        let finished = if finished > 0 { format!("{finished} finished") } else { String::new() };
        out += &ink.dim(text::dotted(["  /workflows opens the navigator".into(), finished]));
    }
    out.lines().map(|line| text::cut(line, width.into())).collect()
}

impl Progress {
    fn hear(&mut self, news: WatchRunResponse, now: u64) {
        (self.run, self.trouble) = (news.run.unwrap_or_default(), None);
        if self.run.status().is_finished() {
            return *self = Self { run: Run { status: self.run.status, ..Run::default() }, ..Self::default() };
        }
        if news.rewound {
            self.agents.clear();
        }
        for event in news.events {
            let Some(Kind::Agent(agent)) = event.kind else { continue };
            let agents = self.agents.entry(agent.phase.clone()).or_default();
            let has_started = agent.status() != AgentStatus::Queued;
            agents.remove(&(!has_started, agent.number));
            agents.insert((has_started, agent.number), agent);
            if agents.len() > KEPT_AGENTS {
                agents.pop_first();
            }
        }
        self.spent.push_back((now, fresh(self.run.usage.unwrap_or_default())));
        while self.spent.get(1).is_some_and(|(at, _)| at + RATE_SPAN_MS <= now) {
            self.spent.pop_front();
        }
    }

    fn tokens_per_second(&self, now: u64) -> Option<u64> {
        let (first, last) = (self.spent.front()?, self.spent.back()?);
        let (at, before) = self.spent.iter().rfind(|(at, _)| at + RATE_SPAN_MS <= now).unwrap_or(first);
        let span = now.saturating_sub(*at).clamp(1000, RATE_SPAN_MS);
        Some(last.1.saturating_sub(*before).saturating_mul(1000) / span).filter(|&rate| rate > 0)
    }

    fn draw(&self, mode: PanelMode, now: u64, ink: Palette) -> String {
        let (run, is_detailed) = (&self.run, matches!(mode, PanelMode::Detailed { .. }));
        let (counts, usage) = (run.counts.unwrap_or_default(), run.usage.unwrap_or_default());
        let is_running = run.status() == RunStatus::Running && self.trouble.is_none();
        let icon = match is_running {
            true => ink.busy(SPINNER[(now / SPINNER_STEP_MS) as usize % SPINNER.len()]),
            false => report::run_icon(run, 0, ink),
        };
        let until = if run.live { now } else { run.updated_at_ms };
        let facts = [
            Some(format!("{icon} {}", ink.bold(text::fit(&run.name, 40)))),
            self.trouble.as_ref().map(|cause| ink.bad(format!("out of touch: {}", text::fit(cause, 200)))),
            (run.pause.is_some() || !run.questions.is_empty()).then(|| report::standing(run, 0, ink)),
            Some(text::fit(&run.current_phase, 40)),
            Some(format!("{}/{}", counts.done, counts.total)),
            (counts.error > 0).then(|| ink.bad(format!("{} failed", counts.error))),
            Some(tokens(usage)),
            (is_detailed && usage != Usage::default()).then(|| text::priced(&usage)),
            self.tokens_per_second(now).filter(|_| is_detailed).map(|rate| format!("{} tokens/s", text::tokens(rate))),
            Some(text::duration(until.saturating_sub(run.started_at_ms))),
        ];
        let mut out = text::dotted(facts.into_iter().flatten()) + "\n";
        let PanelMode::Detailed { max_agents } = mode else { return out };
        for phase in &run.phases {
            let counts = phase.counts.unwrap_or_default();
            let facts = [
                format!("  {}", report::phase(phase, ink)),
                if counts.total > 0 { report::counts(counts, ink) } else { String::new() },
                tokens(phase.usage.unwrap_or_default()),
            ];
            out += &(text::dotted(facts) + "\n");
            let agents = self.agents.get(&phase.title).into_iter().flat_map(BTreeMap::values);
            let mut last: Vec<_> = agents.rev().take(max_agents).collect();
            last.sort_by_key(|agent| agent.number);
            out += &text::table(last.iter().map(|agent| {
                let [name, _] = report::agent(agent, ink);
                [format!("    {name}"), tokens(agent.usage()), ink.dim(text::fit(&agent.model, 60))]
            }));
            if let more @ 1.. = (counts.total as usize).saturating_sub(last.len()) {
                out += &(ink.dim(format!("    … {more} more")) + "\n");
            }
        }
        out
    }
}

/// All but what was read from the provider's cache, which costs far less.
fn fresh(usage: Usage) -> u64 {
    usage.total().saturating_sub(usage.cache_read)
}

fn tokens(usage: Usage) -> String {
    match usage.cache_read {
        0 if usage.total() == 0 => String::new(),
        0 => format!("{} tokens", text::tokens(fresh(usage))),
        cached => format!("{} tokens + {} cached", text::tokens(fresh(usage)), text::tokens(cached)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::navigator::{samples, snapshot::assert_snapshot};

    fn following(run: Run, now: u64) -> Progress {
        let mut progress = Progress::default();
        progress.hear(samples::news(Run { usage: None, ..run.clone() }, Vec::new()), now - 30_000);
        progress.hear(samples::news(run, samples::agents()), now - 4_000);
        progress
    }

    #[test]
    fn it_shows_the_runs_that_are_going_and_counts_the_finished() {
        // At the spinner's first step.
        let now = now_ms() / 2000 * 2000 + 10_000;
        let statuses = [("audit", RunStatus::Running), ("port", RunStatus::Paused), ("old", RunStatus::Failed)];
        let [running, paused, failed] = statuses.map(|(name, status)| following(samples::run(name, status, 1), now));
        let draw = |runs: &[&Progress], width, mode| draw(runs, width, mode, now, Palette::new(true));
        assert_eq!(draw(&[&failed], 80, PanelMode::Compact), [""; 0]);
        let panels = [
            draw(&[&running, &paused, &failed], 100, PanelMode::Compact),
            draw(&[&running], 120, PanelMode::Detailed { max_agents: 8 }),
            draw(&[&running], 40, PanelMode::Detailed { max_agents: 1 }),
        ];
        assert_snapshot("panel", &panels);
        assert_eq!(running.tokens_per_second(now + 7_000), None);
    }
}
