//! Reuse by cause: which calls of a new run may take their outcome from an earlier run's journal.
//!
//! 1. A new call matches the earliest unmatched old call that has its key and was issued after the last outcome
//!    delivered so far, both in the old journal's order. If the old call succeeded, it is a hit.
//! 2. Hits are delivered in their old order, and all of them before any live outcome.
//! 3. After that every call runs live, since the script could not have reached it without a live outcome.
//! 4. A hit brings back its writes to the shared store and its edits to the run's head. A match is a miss if it was
//!    issued after such a write that has not been brought back, or if its own edits no longer fit.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use convoke_proto::{
    AgentSpec, CallRef, CallSettled, ErrorCode, Inheritance, Merge, Origin, Outcome, Progress, Record, Usage, Worktree,
    call_issued::Request, record::Kind,
};

#[derive(Default)]
pub(crate) struct PrecedentRules {
    /// Stop reusing at the first call that is not a hit in its old place.
    pub(crate) prefix: bool,
    pub(crate) keep_failures: bool,
    /// The new run would take a checkpoint's default, so a default taken before is no new work.
    pub(crate) headless: bool,
    /// Outcomes that must not be reused, by the call that first produced them.
    pub(crate) rerun: Vec<CallRef>,
}

pub(crate) struct Precedent {
    prefix: bool,
    /// Unmatched old calls by key, in the order they were issued.
    unmatched: HashMap<Vec<u8>, VecDeque<OldCall>>,
    /// Hits waiting to be delivered, by their place among the old outcomes.
    hits: BTreeMap<u32, Box<CallSettled>>,
    last_delivered: u32,
    /// The places of old outcomes whose writes have not been brought back.
    missing_writes: BTreeSet<u32>,
    hits_so_far: usize,
    missed: bool,
    head: Option<Head>,
    /// The calls of the waiting hits that have edits, in case those no longer fit.
    with_edits: HashMap<u32, AgentSpec>,
}

/// The new run's head, as its hits have left it.
pub(crate) struct Head {
    pub(crate) commit: String,
    pub(crate) bring_back: Box<BringBack>,
}

/// Gives a head with the edits of an earlier merge made on it, unless they conflict.
type BringBack = dyn Fn(&str, &Merge) -> Result<Option<String>, String> + Send;

/// What has become of a call that was taken for a hit.
pub(super) enum Due {
    Hit(Box<CallSettled>),
    /// With why its edits could not be brought back.
    Miss(u32, Box<AgentSpec>, String),
}

struct OldCall {
    /// Its place among the old calls, from 0.
    index: usize,
    after: u32,
    legacy: Legacy,
}

/// What an old call has to offer the new call that matches it.
enum Legacy {
    Outcome {
        place: u32,
        settled: Box<CallSettled>,
    },
    /// It did not finish, but it has saved turns.
    Session(Box<Inheritance>),
    Nothing,
}

/// An old call while its journal is being read.
#[derive(Default)]
struct Draft {
    key: Vec<u8>,
    after: u32,
    own: CallRef,
    aborts_when_headless: bool,
    inherited: Option<Box<Inheritance>>,
    progress: Progress,
    /// What it had spent when it last began again from its prompt.
    discarded: Option<Usage>,
    settled: Option<(u32, Box<CallSettled>)>,
}

impl Precedent {
    /// `journal` must have its payloads.
    pub(crate) fn new(journal: Vec<Record>, rules: &PrecedentRules, exists: impl Fn(&Worktree) -> bool) -> Self {
        let mut run_id = String::new();
        let mut drafts = BTreeMap::<u32, Draft>::new();
        let mut missing_writes = BTreeSet::new();
        let mut place = 0;
        for kind in journal.into_iter().filter_map(|record| record.kind) {
            match kind {
                Kind::Started(started) => run_id = started.run_id,
                Kind::Issued(issued) => {
                    let draft = Draft {
                        aborts_when_headless: matches!(&issued.request, Some(Request::Question(it)) if it.abort_when_headless),
                        own: CallRef { run_id: run_id.clone(), call: issued.call },
                        key: issued.key,
                        after: issued.after,
                        inherited: issued.inheritance,
                        ..Draft::default()
                    };
                    drafts.insert(issued.call, draft);
                }
                Kind::Progressed(progressed) => {
                    drafts
                        .entry(progressed.call)
                        .and_modify(|it| it.progress = progressed.progress.unwrap_or_default());
                }
                Kind::Requeued(requeued) if requeued.afresh => {
                    drafts
                        .entry(requeued.call)
                        .and_modify(|it| it.discarded = Some(it.progress.usage.unwrap_or_default()));
                }
                Kind::Settled(settled) => {
                    place += 1;
                    if settled.outcome.as_ref().is_some_and(|outcome| !outcome.writes.is_empty()) {
                        missing_writes.insert(place);
                    }
                    let own = drafts.get(&settled.call).map(|draft| &draft.progress);
                    if settled.progress.as_ref().or(own).is_some_and(|progress| progress.merged.is_some()) {
                        missing_writes.insert(place);
                    }
                    drafts.entry(settled.call).and_modify(|draft| draft.settled = Some((place, settled)));
                }
                _ => {}
            }
        }

        let mut unmatched: HashMap<_, VecDeque<_>> = HashMap::with_capacity(drafts.len());
        for (index, mut draft) in drafts.into_values().enumerate() {
            let (key, after) = (std::mem::take(&mut draft.key), draft.after);
            let same_key = unmatched.entry(key).or_insert_with(|| VecDeque::with_capacity(1));
            same_key.push_back(OldCall { index, after, legacy: draft.legacy(rules, &exists) });
        }
        let hits = BTreeMap::new();
        Self {
            prefix: rules.prefix,
            unmatched,
            hits,
            last_delivered: 0,
            missing_writes,
            hits_so_far: 0,
            missed: false,
            head: None,
            with_edits: HashMap::new(),
        }
    }

    pub(crate) fn onto(self, head: Option<Head>) -> Self {
        Self { head, ..self }
    }

    /// Matches a new call. A hit comes back from [`Self::next_hit`] in its turn.
    pub(super) fn consider(&mut self, call: u32, key: &[u8], request: &Request) -> Verdict {
        match self.take_match(key) {
            Some(Legacy::Outcome { place, mut settled }) => {
                settled.call = call;
                if let Request::Agent(spec) = request
                    && settled.progress.as_ref().is_some_and(|progress| progress.merged.is_some())
                {
                    self.with_edits.insert(call, spec.clone());
                }
                self.hits.insert(place, settled);
                self.hits_so_far += 1;
                Verdict::Hit
            }
            legacy => {
                self.missed = true;
                Verdict::Miss(if let Some(Legacy::Session(session)) = legacy { Some(session) } else { None })
            }
        }
    }

    pub(super) fn next_hit(&mut self) -> Option<Due> {
        let (place, mut settled) = self.hits.pop_first()?;
        if let Some(((spec, head), progress)) =
            self.with_edits.remove(&settled.call).zip(self.head.as_mut()).zip(settled.progress.as_mut())
            && let Err(why) = head.take_in(progress)
        {
            self.missed = true;
            return Some(Due::Miss(settled.call, Box::new(spec), why));
        }
        self.last_delivered = place;
        self.missing_writes.remove(&place);
        Some(Due::Hit(settled))
    }

    fn take_match(&mut self, key: &[u8]) -> Option<Legacy> {
        let same_key = self.unmatched.get_mut(key)?;
        // Delivery only moves forward, so a call that is too early now can never match.
        let old = std::iter::from_fn(|| same_key.pop_front()).find(|old| old.after >= self.last_delivered)?;
        let saw_missing_write = self.missing_writes.first().is_some_and(|&place| place <= old.after);
        let outside_prefix = self.prefix && (self.missed || old.index != self.hits_so_far);
        (!saw_missing_write && !outside_prefix).then_some(old.legacy)
    }
}

impl Head {
    /// Makes a hit's edits again, and has its progress say what that did to this head.
    fn take_in(&mut self, progress: &mut Progress) -> Result<(), String> {
        let Some(old) = progress.merged.take() else { return Ok(()) };
        let to = (self.bring_back)(&self.commit, &old)?.ok_or("they conflict with the files as they are now")?;
        let from = std::mem::replace(&mut self.commit, to.clone());
        progress.merged = (from != to).then(|| Box::new(Merge { from, to }));
        Ok(())
    }
}

pub(super) enum Verdict {
    Hit,
    Miss(Option<Box<Inheritance>>),
}

impl Draft {
    fn legacy(mut self, rules: &PrecedentRules, exists: impl Fn(&Worktree) -> bool) -> Legacy {
        let producer = self.settled.as_ref().and_then(|(_, settled)| settled.produced_by.as_ref()).unwrap_or(&self.own);
        if rules.rerun.contains(producer) {
            return Legacy::Nothing;
        }
        let Some((place, mut settled)) = self.settled.take() else { return self.session(exists) };
        let failure = settled.outcome.as_ref().and_then(Outcome::failure);
        let stands = match (failure, settled.origin()) {
            (None, Origin::Rule) => rules.headless && !self.aborts_when_headless,
            (None, _) => true,
            // A budget or a key stopped these, not anything about the call.
            (Some(_), Origin::Rule) => return self.session(exists),
            (Some(failure), _) => rules.keep_failures && failure.code() != ErrorCode::ProviderAuthFailed,
        };
        if !stands {
            return if failure.is_some_and(|failure| failure.session_intact) {
                self.session(exists)
            } else {
                Legacy::Nothing
            };
        }
        if settled.produced_by.is_none() {
            settled.progress = Some(Progress { usage: Some(self.whole_usage()), ..self.progress });
            settled.produced_by = Some(self.own);
        }
        match settled.progress.as_ref().and_then(|progress| progress.worktree.as_deref()) {
            Some(worktree) if !exists(worktree) => Legacy::Nothing,
            _ => Legacy::Outcome { place, settled },
        }
    }

    fn session(self, exists: impl Fn(&Worktree) -> bool) -> Legacy {
        let has_own_turns = self.progress.usage.unwrap_or_default() != self.discarded.unwrap_or_default();
        let session = if has_own_turns {
            let usage = Some(self.whole_usage());
            Some(Box::new(Inheritance { from: Some(self.own), usage, worktree: self.progress.worktree.map(|it| *it) }))
        } else {
            self.inherited.filter(|_| self.discarded.is_none())
        };
        session.filter(|session| session.worktree.as_ref().is_none_or(exists)).map_or(Legacy::Nothing, Legacy::Session)
    }

    fn whole_usage(&self) -> Usage {
        self.inherited.iter().filter_map(|inherited| inherited.usage).chain(self.progress.usage).sum()
    }
}
