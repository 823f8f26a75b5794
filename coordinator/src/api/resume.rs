//! Continuing a run under its own id, and resuming one as a new run that reuses its work.

use std::path::Path;

use convoke_proto::{
    Agent, AgentStatus, CallRef, ErrorCode, Origin, Outcome, Record, ResumePlan, ResumeRunRequest, ResumeRunResponse,
    Reuse, ReuseRule, RunContinued, RunFinished, RunStarted, Script, TreeState, now_ms, record::Kind,
    resume_run_response::Outcome as Resumed, run_finished::Ending,
};
use convoke_store::{Commit, Detail, OwnedRun, RunFilter};
use tokio::sync::oneshot;

use super::{
    Control,
    error::{Error, Result},
    launch::{first_record, settings_with},
    read::producer,
};
use crate::{
    catalog::{self, read_script},
    run::{Precedent, PrecedentRules, RunState, close, on_script_thread},
};

/// An earlier run's whole journal.
struct Earlier {
    started: RunStarted,
    state: RunState,
    journal: Vec<Record>,
}

impl Control {
    pub(super) async fn resume(&self, mut request: ResumeRunRequest) -> Result<ResumeRunResponse> {
        let run_id = self.find(&request.run_id).await?.run_id;
        let live =
            || Error::refused(format!("{run_id} is live in another process. Watch it, or pause or stop it first"));
        let mut owned = self.runs.own(&run_id).await?.ok_or_else(live)?;
        let earlier =
            self.earlier(&run_id).await?.ok_or_else(|| Error::not_found(format!("{run_id} has been deleted")))?;
        self.check_not_being_resumed(&earlier.started).await?;

        let options = request.options.clone().unwrap_or_default();
        let base = &earlier.started;
        let edited = |old: &Script| {
            Path::new(&old.path).is_file() && read_script(old.path.as_ref()).is_ok_and(|now| now.source != old.source)
        };
        let script_file_edited = request.script.is_none() && base.script.as_ref().is_some_and(edited);
        let script = request.script.take().or_else(|| base.script.clone()).unwrap_or_default();
        let unchanged =
            base.script.as_ref().is_some_and(|old| old.source == script.source && old.meta_json == script.meta_json)
                && (options.args_json.is_none() || options.args_json == base.args_json)
                && self.runner_for(base, &options)? == base.runner
                && (options.model.is_none() || self.models_for(base, &options)?.1 == base.default_model);
        let reuse_as_is =
            request.rerun.is_empty() && matches!(request.rule(), ReuseRule::Unspecified | ReuseRule::Anyway);
        let finished = earlier.state.header().status().is_finished();
        if !finished && unchanged && reuse_as_is {
            let cursor = earlier.state.length();
            let outcome = Some(self.continue_run(owned, earlier, &request).await?);
            return Ok(ResumeRunResponse { outcome, cursor, script_file_edited });
        }

        let base = RunStarted { settings: earlier.state.header().settings.clone(), script: None, ..base.clone() };
        let mut started = self.describe(base, script, options)?;
        let reuse = Reuse {
            resumed_from: run_id,
            rule: request.rule,
            rerun: request.rerun,
            keep_failures: request.keep_failures,
        };
        started.reuse = Some(reuse.clone());
        let superseded = (!finished).then(|| RunState::fold(&earlier.journal));
        let (precedent, changed_paths) = self.precedent(earlier, &started).await?;
        if request.plan {
            let cwd = started.cwd.clone();
            let plan = ResumePlan { changed_paths, ..ResumePlan::default() };
            let outcome = Some(self.plan(&cwd, vec![first_record(started)], precedent, plan).await?);
            return Ok(ResumeRunResponse { outcome, cursor: 0, script_file_edited });
        }
        if !changed_paths.is_empty() && reuse.rule() != ReuseRule::Anyway {
            return Err(changed_tree(&reuse.resumed_from, &changed_paths));
        }

        // Left open, the earlier run could be continued as well, and the rest of its work paid for twice.
        if let Some(mut state) = superseded {
            let last =
                Kind::Finished(RunFinished { ending: Some(Ending::Stopped(format!("resumed as {}", started.run_id))) });
            owned = self
                .blocking(move |control| {
                    Ok(close(&mut *owned, &mut state, None, last, &*control.workspaces).map(|()| owned)?)
                })
                .await?;
        }
        let run = self.create(started, precedent).await?;
        // Held until the new run is live, so that two resumes at once cannot both get through.
        drop(owned);
        Ok(ResumeRunResponse { outcome: Some(Resumed::Run(run)), cursor: 0, script_file_edited })
    }

    async fn continue_run(
        &self,
        mut owned: Box<dyn OwnedRun>,
        earlier: Earlier,
        request: &ResumeRunRequest,
    ) -> Result<Resumed> {
        let Earlier { started, state, mut journal } = earlier;
        let settings = state.header().settings.clone().unwrap_or_default();
        let settings = settings_with(settings, &request.options.clone().unwrap_or_default())?;
        self.check_ceiling(&started, Some(&settings))?;
        // A resumed run does all of its reuse in its first commit. If that was never made, it is still to do.
        let precedent = match &started.reuse {
            Some(reuse) if state.admitted_calls() == 0 => match self.earlier(&reuse.resumed_from).await? {
                Some(earlier) => self.precedent(earlier, &started).await?.0,
                None => None,
            },
            _ => None,
        };
        let continued =
            Record { at_ms: now_ms(), kind: Some(Kind::Continued(RunContinued { settings: Some(settings) })) };
        journal.push(continued.clone());
        if request.plan {
            return self
                .plan(&started.cwd, journal, precedent, ResumePlan { continues: true, ..ResumePlan::default() })
                .await;
        }
        let commit = Commit { records: vec![continued], ..Commit::default() };
        let owned = self.blocking(move |_| Ok(owned.append(commit).map(|()| owned)?)).await?;
        self.host(owned, journal, precedent).map(Resumed::Run)
    }

    async fn plan(
        &self,
        cwd: &str,
        journal: Vec<Record>,
        precedent: Option<Precedent>,
        plan: ResumePlan,
    ) -> Result<Resumed> {
        let launch = self.launch(cwd, journal, precedent);
        let (sender, rehearsed) = oneshot::channel();
        on_script_thread(move || drop(sender.send(launch.rehearse()))).map_err(Error::internal)?;
        let (state, error) = rehearsed.await.map_err(Error::internal)??;
        let kept = |agent: &Agent| matches!(agent.status(), AgentStatus::Done | AgentStatus::Error);
        let (hits, misses) = state.agents().cloned().partition(kept);
        Ok(Resumed::Plan(ResumePlan { hits, misses, error, ..plan }))
    }

    async fn earlier(&self, run_id: &str) -> Result<Option<Earlier>> {
        let journal = self.runs.read(run_id, 0, Detail::Full).await?;
        let Some(Kind::Started(started)) = journal.first().and_then(|first| first.kind.clone()) else {
            return Ok(None);
        };
        Ok(Some(Earlier { started: *started, state: RunState::fold(&journal), journal }))
    }

    async fn check_not_being_resumed(&self, run: &RunStarted) -> Result<()> {
        let newer = self.runs.list(RunFilter { cwd: Some(run.cwd.clone()), ..RunFilter::default() }).await?;
        for other in newer.into_iter().take_while(|other| other.run_id != run.run_id) {
            if self.runs.is_owned(&other.run_id).await? && self.view(other.clone()).await?.resumed_from == run.run_id {
                return Err(Error::refused(format!("{} is already being resumed, as {}", run.run_id, other.run_id)));
            }
        }
        Ok(())
    }

    /// What `new` may reuse of `earlier`, and the files that have changed since that ran.
    async fn precedent(&self, mut earlier: Earlier, new: &RunStarted) -> Result<(Option<Precedent>, Vec<String>)> {
        let reuse = new.reuse.clone().unwrap_or_default();
        if reuse.rule() == ReuseRule::None {
            return Ok((None, Vec::new()));
        }
        let mut numbers = reuse.rerun.clone();
        let mut rerun = Vec::new();
        let mut tree = None;
        let mut scripts: Vec<_> = new.script.iter().map(|script| script.path.clone()).collect();
        loop {
            // A number means an agent of the newest run that has such an agent.
            numbers.retain(|&number| earlier.producer_of(number).map(|call| rerun.push(call)).is_none());
            tree = tree.or_else(|| earlier.last_tree());
            scripts.extend(earlier.script_paths());
            // A resume that got nothing done, because of a typo perhaps, must not cost the work before it.
            let idle = earlier
                .started
                .reuse
                .clone()
                .filter(|reuse| reuse.rule() != ReuseRule::None && !earlier.delivered_live());
            let Some(idle) = idle else { break };
            let Some(ancestor) = self.earlier(&idle.resumed_from).await? else { break };
            numbers.extend(idle.rerun);
            earlier = ancestor;
        }
        if let Some(number) = numbers.first() {
            let agents = earlier.state.agents().len();
            return Err(Error::invalid(format!(
                "cannot rerun agent {number}: {} has {agents}",
                earlier.started.run_id
            )));
        }

        let headless = new.settings.as_ref().is_some_and(|settings| settings.headless);
        let rules = PrecedentRules {
            prefix: reuse.rule() == ReuseRule::Prefix,
            keep_failures: reuse.keep_failures,
            headless,
            rerun,
        };
        // A dry run's answers are never reused by a real one, whatever the files have been through.
        let tree = tree.filter(|_| earlier.started.runner == new.runner);
        self.blocking(move |control| {
            let changed = tree.map_or(Vec::new(), |tree| control.changed_paths(&tree, &scripts, &earlier.started.cwd));
            Ok((
                Some(Precedent::new(earlier.journal, &rules, |worktree| control.workspaces.has_checkout(worktree))),
                changed,
            ))
        })
        .await
    }

    fn changed_paths(&self, tree: &TreeState, scripts: &[String], cwd: &str) -> Vec<String> {
        let agent_types = self.agent_types(cwd);
        let scripts: Vec<_> =
            scripts.iter().map(|script| Path::new(script).canonicalize().unwrap_or(script.into())).collect();
        match self.workspaces.changed_since(tree) {
            Ok(mut changed) => {
                changed.retain(|path| {
                    let path = Path::new(&tree.root).join(path);
                    !scripts.contains(&path) && !catalog::is_workflow(&path) && !agent_types.is_definition(&path)
                });
                changed
            }
            // Not being able to tell is no reason to assume that nothing has changed.
            Err(cause) => vec![format!("{} ({cause})", tree.root)],
        }
    }
}

impl Earlier {
    fn kinds(&self) -> impl DoubleEndedIterator<Item = &Kind> {
        self.journal.iter().filter_map(|record| record.kind.as_ref())
    }

    fn producer_of(&self, number: u32) -> Option<CallRef> {
        Some(producer(&self.started.run_id, self.state.agent(number)?))
    }

    fn last_tree(&self) -> Option<TreeState> {
        self.kinds().rev().find_map(|kind| if let Kind::Tree(tree) = kind { Some(tree.clone()) } else { None })
    }

    fn script_paths(&self) -> impl Iterator<Item = String> {
        self.kinds().filter_map(|kind| match kind {
            Kind::Started(started) => Some(started.script.as_ref()?.path.clone()),
            Kind::ChildLoaded(child) => Some(child.script.as_ref()?.path.clone()),
            _ => None,
        })
    }

    /// Whether an agent or a person gave the script anything new. Rejected credentials never reach it.
    fn delivered_live(&self) -> bool {
        self.kinds().any(|kind| {
            let Kind::Settled(settled) = kind else { return false };
            let code = settled.outcome.as_ref().and_then(Outcome::failure).map(|failure| failure.code());
            settled.produced_by.is_none()
                && settled.origin() != Origin::Rule
                && code != Some(ErrorCode::ProviderAuthFailed)
        })
    }
}

fn changed_tree(run_id: &str, paths: &[String]) -> Error {
    const SHOWN: usize = 20;
    let mut listed: String = paths.iter().take(SHOWN).map(|path| format!("\n  {path}")).collect();
    if paths.len() > SHOWN {
        listed += &format!("\n  and {} more", paths.len() - SHOWN);
    }
    Error::refused(format!(
        "files have changed since {run_id} ran, so its answers may be out of date:{listed}\n\
         Pass --reuse anyway to keep those answers, or --reuse none to run everything again"
    ))
}
