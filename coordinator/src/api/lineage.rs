//! Runs that resume one another: whose journal a resume goes by.

use std::collections::HashSet;

use convoke_proto::{AgentStatus, DRY_RUNNER, Record, ReuseRule, Run, RunStarted, record::Kind};
use convoke_store::{Detail, OwnedRun, RunFilter};

use super::{
    Control,
    bounds::check_format,
    drift::TreeCheck,
    error::{Error, Result},
    launch::first_record,
    read::producer,
};
use crate::run::{Precedent, PrecedentRules, RunState};

/// How many of a run's successors a resume of it weighs up. Each costs a run of the script.
const SUCCESSORS_TRIED: usize = 5;

/// An earlier run's whole journal.
#[derive(Clone)]
pub(super) struct Earlier {
    pub(super) started: RunStarted,
    pub(super) state: RunState,
    pub(super) journal: Vec<Record>,
}

/// Whether a resume leaves it to the calls' causes what runs again.
pub(super) fn is_by_cause(rule: ReuseRule, rerun: &[u32]) -> bool {
    rerun.is_empty() && matches!(rule, ReuseRule::Unspecified | ReuseRule::Anyway)
}

/// Whether a run has added nothing to what it reused.
pub(super) fn is_idle(run: &Run) -> bool {
    let counts = run.counts.unwrap_or_default();
    counts.done == counts.reused && run.answers == 0 && run.usage.unwrap_or_default().total() == 0
}

impl Control {
    pub(super) async fn earlier(&self, run_id: &str) -> Result<Option<Earlier>> {
        let journal = self.runs.read(run_id, 0, Detail::Full).await?;
        let Some(Kind::Started(started)) = journal.first().and_then(|first| first.kind.clone()) else {
            return Ok(None);
        };
        let state = RunState::fold(&journal);
        check_format(&state)?;
        Ok(Some(Earlier { started: *started, state, journal }))
    }

    pub(super) async fn take_whole(&self, run_id: &str) -> Result<(Box<dyn OwnedRun>, Earlier)> {
        let live =
            || Error::refused(format!("{run_id} is live in another process. Watch it, or pause or stop it first"));
        let owned = self.runs.own(run_id).await?.ok_or_else(live)?;
        Ok((owned, self.earlier(run_id).await?.ok_or_else(|| Error::not_found(format!("{run_id} has been deleted")))?))
    }

    /// The real runs that descend from this one and are unfinished or have work of their own, newest first.
    pub(super) async fn successors(&self, run: &Run) -> Result<Vec<Run>> {
        let project = self.runs.list(RunFilter { cwd: Some(run.cwd.clone()), ..RunFilter::default() }).await?;
        let newer: Vec<_> = project.into_iter().take_while(|other| other.run_id != run.run_id).collect();
        let (mut family, mut descendants) = (HashSet::from([run.run_id.clone()]), Vec::new());
        for other in newer.into_iter().rev() {
            let other = self.view(other).await?;
            if family.contains(&other.resumed_from) {
                family.insert(other.run_id.clone());
                descendants.push(other);
            }
        }
        descendants.retain(|other| other.runner != DRY_RUNNER && !(other.status().is_finished() && is_idle(other)));
        descendants.reverse();
        Ok(descendants)
    }

    /// The run that has most for `new` to reuse: the one that was named, unless an earlier resume of it has more.
    ///
    /// People name the same run again, and the work that its successors did must not be paid for twice. Where either
    /// resume chose what to run again, the named run is taken at its word.
    pub(super) async fn most_useful(&self, named: Earlier, successors: &[Run], new: &RunStarted) -> Result<Earlier> {
        let by_cause = |run: &RunStarted| {
            run.reuse.as_ref().filter(|reuse| is_by_cause(reuse.rule(), &reuse.rerun)).map(|reuse| reuse.keep_failures)
        };
        if successors.is_empty() || by_cause(new).is_none() {
            return Ok(named);
        }
        let mut best = (self.hits_from(named.clone(), new).await?, named);
        for successor in successors.iter().take(SUCCESSORS_TRIED) {
            if let Some(later) =
                self.earlier(&successor.run_id).await?.filter(|it| by_cause(&it.started) == by_cause(new))
            {
                let hits = self.hits_from(later.clone(), new).await?;
                if hits > best.0 {
                    best = (hits, later);
                }
            }
        }
        Ok(best.1)
    }

    async fn hits_from(&self, earlier: Earlier, new: &RunStarted) -> Result<u32> {
        let (precedent, _) = self.precedent(earlier, new).await?;
        Ok(self.rehearse(vec![first_record(new.clone())], precedent).await?.0.reused_calls())
    }

    /// What `new` may reuse of `earlier`, and the files that those answers describe.
    pub(super) async fn precedent(
        &self,
        mut earlier: Earlier,
        new: &RunStarted,
    ) -> Result<(Option<Precedent>, Option<TreeCheck>)> {
        let reuse = new.reuse.clone().unwrap_or_default();
        if reuse.rule() == ReuseRule::None {
            return Ok((None, None));
        }
        let (mut numbers, mut rerun, mut tree) = (reuse.rerun.clone(), Vec::new(), None);
        let mut scripts: Vec<_> = new.script.iter().map(|script| script.path.clone()).collect();
        loop {
            // A number means an agent of the newest run that has such an agent.
            rerun.extend(
                numbers.iter().filter_map(|&it| Some(producer(&earlier.started.run_id, earlier.state.agent(it)?))),
            );
            numbers.retain(|&number| earlier.state.agent(number).is_none());
            tree = tree.or_else(|| earlier.left());
            scripts.extend(earlier.script_paths());
            // A resume that got nothing done, because of a typo perhaps, must not cost the work before it.
            let Some(idle) = earlier.started.reuse.clone().filter(|_| earlier.adds_nothing_for(new)) else { break };
            let Some(ancestor) = self.earlier(&idle.resumed_from).await? else { break };
            numbers.extend(idle.rerun);
            earlier = ancestor;
        }
        if let Some(number) = numbers.first() {
            let (run_id, agents) = (&earlier.started.run_id, earlier.state.agents().len());
            return Err(Error::invalid(format!("cannot rerun agent {number}: {run_id} has {agents}")));
        }

        let headless = new.settings.as_ref().is_some_and(|settings| settings.headless);
        let (prefix, keep_failures) = (reuse.rule() == ReuseRule::Prefix, reuse.keep_failures);
        let rules = PrecedentRules { prefix, keep_failures, headless, rerun };
        // A dry run reuses no real answer, whatever the files have been through.
        let check = tree
            .filter(|_| earlier.started.runner == new.runner)
            .map(|tree| earlier.check_of(tree, scripts, new.snapshot()));
        let new = RunStarted { run_id: new.run_id.clone(), workspace: new.workspace.clone(), ..RunStarted::default() };
        self.blocking(move |control| {
            let head = control.head_for(&earlier, &new)?;
            let precedent =
                Precedent::new(earlier.journal, &rules, |worktree| control.workspaces.has_checkout(worktree));
            Ok((Some(precedent.onto(head)), check))
        })
        .await
    }
}

impl Earlier {
    pub(super) fn kinds(&self) -> impl DoubleEndedIterator<Item = &Kind> {
        self.journal.iter().filter_map(|record| record.kind.as_ref())
    }

    pub(super) fn script_paths(&self) -> impl Iterator<Item = String> {
        self.kinds().filter_map(|kind| match kind {
            Kind::Started(started) => Some(started.script.as_ref()?.path.clone()),
            Kind::ChildLoaded(child) => Some(child.script.as_ref()?.path.clone()),
            _ => None,
        })
    }

    /// Whether this resumed run holds nothing for `new` that its ancestor does not: no answer, turn or edit.
    fn adds_nothing_for(&self, new: &RunStarted) -> bool {
        let keeps_failures = new.reuse.as_ref().is_some_and(|reuse| reuse.keep_failures);
        let has_failures = self.state.agents().any(|it| it.produced_by.is_none() && it.status() == AgentStatus::Error);
        let has_turns = self.state.agents().any(|it| it.produced_by.is_none() && it.usage() != Default::default());
        let chose_to_reuse = self.started.reuse.as_ref().is_some_and(|reuse| reuse.rule() != ReuseRule::None);
        let only_rehearsed = self.started.runner == DRY_RUNNER && new.runner != DRY_RUNNER;
        only_rehearsed
            || (chose_to_reuse && is_idle(self.state.header()) && !has_turns && !(keeps_failures && has_failures))
    }
}
