//! A run's journal as its readers see it. A server folds each record once, however many clients ask.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::{Arc, Mutex},
    time::Duration,
};

use convoke_proto::{Record, RunEvent, record::Kind, run_event, script_note};
use convoke_store::{Detail, locked};
use tokio::sync::OwnedMutexGuard;

use super::{Control, error::Result};
use crate::run::{Change, RunState, Timeline};

/// A fold that nobody has asked for in this long is dropped.
const KEEP_IDLE: Duration = Duration::from_secs(30);
/// A long journal is folded a part at a time, which bounds the memory and lets other requests in between.
const RECORDS_PER_READ: u64 = 8192;

pub(super) type Fold = Arc<tokio::sync::Mutex<Folded>>;

#[derive(Clone, Default)]
pub(super) struct Folds(Arc<Mutex<HashMap<String, Kept>>>);

struct Kept {
    fold: Fold,
    has_timeline: bool,
    wanted_lately: bool,
}

/// A record's place is the journal's length with it, so a cursor is the place of the last record seen.
#[derive(Default)]
pub(super) struct Folded {
    pub(super) state: RunState,
    /// Absent until somebody asks for it, since it adds half to the memory.
    pub(super) timeline: Option<Timeline>,
    /// Counts the times that the journal had to be folded anew.
    pub(super) generation: u32,
    /// The places of the child workflows' sources.
    pub(super) children: Vec<u64>,
    /// The place of each checkpoint's outcome, by call.
    pub(super) answers: HashMap<u32, u64>,
    /// By agent, from 1.
    places: Vec<Places>,
    /// Each agent and the time of its last change, by the place of that change.
    changes: BTreeMap<u64, (u32, u64)>,
    /// The events that are not about an agent.
    notes: Vec<(u64, RunEvent)>,
    last: Option<Record>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Places {
    pub(super) issued: u64,
    /// 0 until then.
    pub(super) started: u64,
    /// 0 until then.
    pub(super) settled: u64,
    pub(super) changed: u64,
}

impl Control {
    /// For a local reader that comes back to the same runs, as a server's clients do.
    pub fn keeping_folds(self) -> Self {
        Self { keeps_folds: true, ..self }
    }

    /// A command has one reader and soon ends, so it shares no fold.
    pub(super) fn fold_of(&self, run_id: &str, with_timeline: bool) -> Fold {
        let new = || Fold::new(Folded { timeline: with_timeline.then(Timeline::default), ..Folded::default() }.into());
        if !self.keeps_folds {
            return new();
        }
        let mut folds = locked(&self.folds.0);
        let kept = folds.entry(run_id.to_owned()).or_insert_with(|| {
            tokio::spawn(self.folds.clone().drop_when_idle(run_id.to_owned()));
            Kept { fold: new(), has_timeline: with_timeline, wanted_lately: true }
        });
        if with_timeline && !kept.has_timeline {
            (kept.fold, kept.has_timeline) = (new(), true);
        }
        kept.wanted_lately = true;
        kept.fold.clone()
    }

    pub(super) async fn folded(&self, run_id: &str) -> Result<(OwnedMutexGuard<Folded>, bool)> {
        self.catch_up(run_id, &self.fold_of(run_id, false)).await
    }

    /// Folds in what is new, and says whether the run was owned just before that was read.
    ///
    /// In that order, a run that finishes in between cannot be mistaken for an interrupted one.
    pub(super) async fn catch_up(&self, run_id: &str, fold: &Fold) -> Result<(OwnedMutexGuard<Folded>, bool)> {
        let owned = self.runs.is_owned(run_id).await?;
        let mut folded = fold.clone().lock_owned().await;
        // Redis may come back from a crash without its last writes, and a deleted run's id may be used again. So the
        // last record is read again as a check.
        let mut overlap = folded.last.clone().filter(|_| self.keeps_folds);
        loop {
            let from = folded.state.length() - u64::from(overlap.is_some());
            let records = self.runs.read_range(run_id, from..from + RECORDS_PER_READ, Detail::Outline).await?;
            let (is_the_end, mut records) = ((records.len() as u64) < RECORDS_PER_READ, records.into_iter());
            if overlap.take().is_some_and(|last| records.next() != Some(last)) {
                let (timeline, generation) =
                    (folded.timeline.take().map(|_| Timeline::default()), folded.generation + 1);
                *folded = Folded { timeline, generation, ..Folded::default() };
                continue;
            }
            if let Some(last) = records.as_slice().last() {
                folded.last = Some(last.clone());
            }
            records.for_each(|record| folded.apply(record));
            if is_the_end {
                break;
            }
        }
        Ok((folded, owned))
    }
}

impl Folds {
    async fn drop_when_idle(self, run_id: String) {
        loop {
            tokio::time::sleep(KEEP_IDLE).await;
            let mut folds = locked(&self.0);
            if !folds
                .get_mut(&run_id)
                .is_some_and(|kept| std::mem::take(&mut kept.wanted_lately) || Arc::strong_count(&kept.fold) > 1)
            {
                folds.remove(&run_id);
                return;
            }
        }
    }
}

impl Folded {
    fn apply(&mut self, record: Record) {
        let change = self.state.apply(&record);
        if let Some(timeline) = &mut self.timeline {
            timeline.apply(&record, &change, &self.state);
        }
        let (place, at_ms) = (self.state.length(), record.at_ms);
        if let Some(Kind::Settled(settled)) = record.kind.as_ref().filter(|_| !matches!(change, Change::Agent(_))) {
            self.answers.insert(settled.call, place);
        }
        let kind = match (change, record.kind) {
            (Change::Agent(number), kind) => {
                if number as usize > self.places.len() {
                    self.places.push(Places { issued: place, ..Places::default() });
                }
                let places = &mut self.places[number as usize - 1];
                if self.state.agent(number).is_none_or(|agent| agent.started_at_ms.is_none()) {
                    places.started = 0;
                } else if places.started == 0 {
                    places.started = place;
                }
                if let Some(Kind::Settled(_)) = kind {
                    places.settled = place;
                }
                self.changes.remove(&std::mem::replace(&mut places.changed, place));
                self.changes.insert(place, (number, at_ms));
                return;
            }
            (Change::Failure(failed), _) => run_event::Kind::Failure(failed),
            (_, Some(Kind::Notice(notice))) => run_event::Kind::Notice(notice),
            (_, Some(Kind::Note(note))) => match note.kind {
                Some(script_note::Kind::Log(line)) => run_event::Kind::Log(line),
                Some(script_note::Kind::Phase(phase)) => run_event::Kind::Phase(phase.title),
                _ => return,
            },
            (_, Some(Kind::ChildLoaded(child))) if child.script.is_some() => return self.children.push(place),
            _ => return,
        };
        self.notes.push((place, RunEvent { at_ms, kind: Some(kind), trace: None }));
    }

    pub(super) fn places(&self, number: u32) -> Places {
        self.places[number as usize - 1]
    }

    /// Each agent that has changed since `cursor`, once: the place and time of its last change, and its number.
    pub(super) fn changes_after(&self, cursor: u64) -> impl Iterator<Item = (u64, u64, u32)> {
        let later = self.changes.range((Bound::Excluded(cursor), Bound::Unbounded));
        later.map(|(&place, &(number, at_ms))| (place, at_ms, number))
    }

    pub(super) fn notes_after(&self, cursor: u64) -> &[(u64, RunEvent)] {
        &self.notes[self.notes.partition_point(|(place, _)| *place <= cursor)..]
    }

    /// For a fold's only reader, once it has seen everything.
    pub(super) fn forget_events(&mut self) {
        self.notes.clear();
        self.changes.clear();
    }
}
