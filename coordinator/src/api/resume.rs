//! Continuing a run under its own id, and resuming one as a new run that reuses its work.

use std::path::Path;

use convoke_proto::{
    Agent, AgentStatus, Caller, DRY_RUNNER, Record, ResumePlan, ResumeRunRequest, ResumeRunResponse, Reuse, ReuseRule,
    Run, RunContinued, RunFinished, RunStarted, Script, now_ms, record::Kind, resume_run_response::Outcome as Resumed,
    run_finished::Ending,
};
use convoke_store::{Commit, OwnedRun};

use super::{
    Control, Mode,
    error::{Error, Result},
    launch::first_record,
    lineage::{Earlier, is_by_cause},
    read::present_agent,
};
use crate::{
    catalog::read_script,
    run::{Precedent, close},
};

impl Control {
    pub(super) async fn resume(&self, request: ResumeRunRequest, caller: Caller) -> Result<ResumeRunResponse> {
        let (owned, earlier) = self.take_whole(&self.find(&request.run_id).await?.run_id).await?;
        let named = earlier.started.run_id.clone();
        if self.is_orphan(earlier.state.header()).await? {
            self.take_over(owned, earlier).await?;
            return Err(Error::refused(format!("{named} goes on by itself. Watch it, or pause or stop it first")));
        }
        self.check_room()?;
        self.hear_offers().await?;
        let request = self.bind_resume(request, &earlier.started).await?;
        let successors = self.successors(earlier.state.header()).await?;
        if let Some(Run { run_id, .. }) = successors.iter().find(|run| !run.status().is_finished() && !request.plan) {
            return Err(Error::refused(format!(
                "{named} is already being resumed, as {run_id}. Use that run, or stop it first"
            )));
        }
        let mut notes = Vec::new();
        // A server has no business looking for a client's script on its own disk.
        if self.config.mode == Mode::Local && request.script.is_none() {
            notes.extend(earlier.started.script.as_ref().and_then(note_on_edits));
        }
        let can_continue = !earlier.state.header().status().is_finished() && successors.is_empty();
        let (cursor, outcome) = if can_continue && self.asks_for_the_same(&request, &earlier.started)? {
            (earlier.state.length(), self.continue_run(owned, earlier, &request, &mut notes).await?)
        } else {
            (0, self.run_again(owned, earlier, &successors, request, caller.name, &mut notes).await?)
        };
        Ok(ResumeRunResponse { outcome: Some(outcome), cursor, notes })
    }

    /// Whether a request is for the very work that `run` was started to do.
    fn asks_for_the_same(&self, request: &ResumeRunRequest, run: &RunStarted) -> Result<bool> {
        let options = request.options.clone().unwrap_or_default();
        let same_text = |new: &Script| {
            run.script.as_ref().is_some_and(|old| (&old.source, &old.meta_json) == (&new.source, &new.meta_json))
        };
        let workspace =
            self.workspace_for(&run.cwd, Some(run.workspace.clone().unwrap_or_default()), options.workspace.clone())?;
        Ok(is_by_cause(request.rule(), &request.rerun)
            && run.workspace.as_ref().is_none_or(|old| old.setup == workspace.setup)
            && request.script.as_ref().is_none_or(same_text)
            && (options.args_json.is_none() || options.args_json == run.args_json)
            && self.runner_for(run, &options)? == run.runner
            && (options.model.is_none() || self.models_for(run, &options)?.1 == run.default_model))
    }

    async fn run_again(
        &self,
        mut owned: Box<dyn OwnedRun>,
        earlier: Earlier,
        successors: &[Run],
        request: ResumeRunRequest,
        started_by: String,
        notes: &mut Vec<String>,
    ) -> Result<Resumed> {
        let ResumeRunRequest { script, options, rule, rerun, keep_failures, plan, .. } = request;
        let mut base = RunStarted {
            settings: earlier.state.header().settings.clone(),
            started_by,
            request_digest: Vec::new(),
            ..earlier.started.clone()
        };
        let script = script.or(base.script.take()).unwrap_or_default();
        let reuse = Reuse { resumed_from: base.run_id.clone(), rule, rerun, keep_failures };
        let described = self.with_files(self.describe(base, script, options.unwrap_or_default())?).await?;
        let mut started = RunStarted { reuse: Some(reuse.clone()), ..described };

        let takes_over = !earlier.state.header().status().is_finished() && started.runner != DRY_RUNNER;
        let unfinished = takes_over.then(|| earlier.state.clone());
        let earlier = self.most_useful(earlier, successors, &started).await?;
        if earlier.started.run_id != reuse.resumed_from {
            notes.push(format!(
                "{} has been resumed before, and {} has more to reuse",
                reuse.resumed_from, earlier.started.run_id
            ));
            started.reuse.get_or_insert_default().resumed_from.clone_from(&earlier.started.run_id);
        }
        let (precedent, tree_check) = self.precedent(earlier, &started).await?;
        let changed_paths = self.changed_paths(tree_check).await?;
        if plan {
            let plan = ResumePlan { changed_paths, ..ResumePlan::default() };
            return self.plan(vec![first_record(started)], precedent, plan).await;
        }
        if !changed_paths.is_empty() && reuse.rule() != ReuseRule::Anyway {
            return Err(changed_tree(&reuse.resumed_from, &changed_paths));
        }

        // Left open, the earlier run could be continued as well, and the rest of its work paid for twice.
        if let Some(mut state) = unfinished {
            let ending = Some(Ending::Stopped(format!("resumed as {}", started.run_id)));
            let finished = RunFinished { ending, stopped_by: started.started_by.clone() };
            let stop = move |control: &Self| {
                close(&mut *owned, &mut state, None, Kind::Finished(finished), &*control.workspaces)?;
                Ok(owned)
            };
            owned = self.blocking(stop).await?;
        }
        let run = self.create(started, precedent).await?;
        // Held until the new run is live, so that two resumes at once cannot both get through.
        drop(owned);
        Ok(Resumed::Run(run))
    }

    async fn continue_run(
        &self,
        owned: Box<dyn OwnedRun>,
        earlier: Earlier,
        request: &ResumeRunRequest,
        notes: &mut Vec<String>,
    ) -> Result<Resumed> {
        let now = request.options.as_ref().and_then(|options| options.workspace.as_ref()?.snapshot.as_ref());
        let changed = self.changed_paths(earlier.tree_check(now)).await?;
        if !changed.is_empty() {
            let more = if changed.len() > 3 { format!(" and {} more", changed.len() - 3) } else { String::new() };
            notes.push(format!(
                "{}, although files have changed since: {}{more}",
                if now.is_some() { "it goes on with the snapshot that it has" } else { "its finished calls stand" },
                changed[..changed.len().min(3)].join(", ")
            ));
        }
        let settings = earlier.state.header().settings.clone().unwrap_or_default();
        let mut settings = self.settings_with(settings, &request.options.clone().unwrap_or_default())?;
        self.look_at_pool(&earlier.started.run_id, &mut settings).await?;
        self.check_ceiling(&earlier.started, Some(&settings))?;
        let continued = Kind::Continued(RunContinued { settings: Some(settings) });
        if !request.plan {
            return self.carry_on(owned, earlier, continued).await.map(Resumed::Run);
        }
        let precedent = self.reuse_left(&earlier).await?;
        let mut journal = earlier.journal;
        journal.push(Record { at_ms: now_ms(), kind: Some(continued) });
        self.plan(journal, precedent, ResumePlan { continues: true, ..ResumePlan::default() }).await
    }

    /// Hosts a run again under its own id, after a record that says `why`.
    pub(super) async fn carry_on(&self, mut owned: Box<dyn OwnedRun>, earlier: Earlier, why: Kind) -> Result<Run> {
        let (precedent, mut journal) = (self.reuse_left(&earlier).await?, earlier.journal);
        let why = Record { at_ms: now_ms(), kind: Some(why) };
        journal.push(why.clone());
        let commit = Commit { records: vec![why], ..Commit::default() };
        let owned = self.blocking(move |_| Ok(owned.append(commit).map(|()| owned)?)).await?;
        self.host(owned, journal, precedent)
    }

    /// A resumed run does all of its reuse in its first commit. If that was never made, it is still to do.
    async fn reuse_left(&self, run: &Earlier) -> Result<Option<Precedent>> {
        let Some(reuse) = run.started.reuse.as_ref().filter(|_| run.state.admitted_calls() == 0) else {
            return Ok(None);
        };
        match self.earlier(&reuse.resumed_from).await? {
            Some(earlier) => Ok(self.precedent(earlier, &run.started).await?.0),
            None => Ok(None),
        }
    }

    async fn plan(&self, journal: Vec<Record>, precedent: Option<Precedent>, plan: ResumePlan) -> Result<Resumed> {
        let (state, error) = self.rehearse(journal, precedent).await?;
        let kept = |agent: &Agent| matches!(agent.status(), AgentStatus::Done | AgentStatus::Error);
        let (hits, misses) = state.agents().map(|agent| present_agent(agent, false)).partition(kept);
        Ok(Resumed::Plan(ResumePlan { hits, misses, error, ..plan }))
    }
}

/// What to tell someone who resumes a run without its script, if the script's file has changed.
pub fn note_on_edits(script: &Script) -> Option<String> {
    let path = Path::new(&script.path);
    (path.is_file() && read_script(path).is_ok_and(|now| now.source != script.source)).then(|| {
        "the script's file has been edited, but the run keeps the script it had. Pass --script to use the edits".into()
    })
}

/// How the refusal of a resume ends, for a client that has a way of its own to choose.
pub const CHANGED_TREE_ADVICE: &str =
    "Pass --reuse anyway to keep those answers, or --reuse none to run everything again";

fn changed_tree(run_id: &str, paths: &[String]) -> Error {
    const SHOWN: usize = 20;
    let mut listed: String = paths.iter().take(SHOWN).map(|path| format!("\n  {path}")).collect();
    if paths.len() > SHOWN {
        listed += &format!("\n  and {} more", paths.len() - SHOWN);
    }
    Error::refused(format!(
        "files have changed since {run_id} ran, so its answers may be out of date:{listed}\n{CHANGED_TREE_ADVICE}"
    ))
}
