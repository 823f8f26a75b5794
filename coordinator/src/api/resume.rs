//! Continuing a run under its own id, and resuming one as a new run that reuses its work.

use std::path::Path;

use convoke_proto::{
    Agent, AgentStatus, DRY_RUNNER, Record, ResumePlan, ResumeRunRequest, ResumeRunResponse, Reuse, ReuseRule,
    RunContinued, RunFinished, RunStarted, Script, now_ms, record::Kind, resume_run_response::Outcome as Resumed,
    run_finished::Ending,
};
use convoke_store::{Commit, OwnedRun};
use tokio::sync::oneshot;

use super::{
    Control,
    error::{Error, Result},
    launch::{first_record, settings_with},
    lineage::Earlier,
    read::present_agent,
};
use crate::{
    catalog::read_script,
    run::{Precedent, RunState, close, on_script_thread},
};

impl Control {
    pub(super) async fn resume(&self, request: ResumeRunRequest) -> Result<ResumeRunResponse> {
        let mut notes = Vec::new();
        let (owned, earlier) = self.take_to_resume(&request, &mut notes).await?;
        if request.script.is_none() && earlier.started.script.as_ref().is_some_and(file_was_edited) {
            notes.push("the script's file has been edited, but the run keeps the script it had. Pass --script to use the edits".into());
        }
        let unfinished = !earlier.state.header().status().is_finished();
        let (cursor, outcome) = if unfinished && self.asks_for(&request, &earlier.started, &earlier.started)? {
            (earlier.state.length(), self.continue_run(owned, earlier, &request).await?)
        } else {
            (0, self.run_again(owned, earlier, request).await?)
        };
        Ok(ResumeRunResponse { outcome: Some(outcome), cursor, notes })
    }

    /// Takes the run that is named or, if the same resume has been made before, the run that came of it.
    async fn take_to_resume(
        &self,
        request: &ResumeRunRequest,
        notes: &mut Vec<String>,
    ) -> Result<(Box<dyn OwnedRun>, Earlier)> {
        let (owned, named) = self.take_whole(&self.find(&request.run_id).await?.run_id).await?;
        let Some(successor) = self.successor(named.state.header()).await? else { return Ok((owned, named)) };
        let (named_id, id) = (&named.started.run_id, &successor.run_id);
        if !successor.live {
            let (owned, later) = self.take_whole(id).await?;
            if !request.keep_failures && self.asks_for(request, &named.started, &later.started)? {
                notes.push(format!("{named_id} has been resumed before, so this goes on from {id}"));
                return Ok((owned, later));
            }
        }
        if !successor.status().is_finished() && !request.plan {
            return Err(Error::refused(format!(
                "{named_id} is already being resumed, as {id}. Use that run, or stop it first"
            )));
        }
        notes.push(format!("{id} did more work after {named_id}, which is not reused. Resume {id} to keep it"));
        Ok((owned, named))
    }

    /// Whether this request, made of `base`, asks for the very work that `run` was started to do.
    fn asks_for(&self, request: &ResumeRunRequest, base: &RunStarted, run: &RunStarted) -> Result<bool> {
        let options = request.options.clone().unwrap_or_default();
        let text = |script: Option<&Script>| script.map(|script| (script.source.clone(), script.meta_json.clone()));
        let same_model = match options.model {
            Some(_) => self.models_for(base, &options)?.1 == run.default_model,
            None => base.default_model == run.default_model,
        };
        Ok(request.rerun.is_empty()
            && matches!(request.rule(), ReuseRule::Unspecified | ReuseRule::Anyway)
            && text(request.script.as_ref().or(base.script.as_ref())) == text(run.script.as_ref())
            && options.args_json.as_ref().or(base.args_json.as_ref()) == run.args_json.as_ref()
            && self.runner_for(base, &options)? == run.runner
            && same_model)
    }

    async fn run_again(
        &self,
        mut owned: Box<dyn OwnedRun>,
        earlier: Earlier,
        request: ResumeRunRequest,
    ) -> Result<Resumed> {
        let ResumeRunRequest { script, options, rule, rerun, keep_failures, plan, .. } = request;
        let mut base = RunStarted { settings: earlier.state.header().settings.clone(), ..earlier.started.clone() };
        let script = script.or(base.script.take()).unwrap_or_default();
        let reuse = Reuse { resumed_from: base.run_id.clone(), rule, rerun, keep_failures };
        let started =
            RunStarted { reuse: Some(reuse.clone()), ..self.describe(base, script, options.unwrap_or_default())? };

        let takes_over = !earlier.state.header().status().is_finished() && started.runner != DRY_RUNNER;
        let unfinished = takes_over.then(|| RunState::fold(&earlier.journal));
        let (precedent, changed_paths) = self.precedent(earlier, &started).await?;
        if plan {
            let (cwd, plan) = (started.cwd.clone(), ResumePlan { changed_paths, ..ResumePlan::default() });
            return self.plan(&cwd, vec![first_record(started)], precedent, plan).await;
        }
        if !changed_paths.is_empty() && reuse.rule() != ReuseRule::Anyway {
            return Err(changed_tree(&reuse.resumed_from, &changed_paths));
        }

        // Left open, the earlier run could be continued as well, and the rest of its work paid for twice.
        if let Some(mut state) = unfinished {
            let ending = Some(Ending::Stopped(format!("resumed as {}", started.run_id)));
            let stop = move |control: &Self| {
                close(&mut *owned, &mut state, None, Kind::Finished(RunFinished { ending }), &*control.workspaces)?;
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
        let (hits, misses) = state.agents().map(|agent| present_agent(agent, false)).partition(kept);
        Ok(Resumed::Plan(ResumePlan { hits, misses, error, ..plan }))
    }
}

fn file_was_edited(script: &Script) -> bool {
    let path = Path::new(&script.path);
    path.is_file() && read_script(path).is_ok_and(|now| now.source != script.source)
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
