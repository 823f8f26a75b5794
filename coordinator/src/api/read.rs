//! Reading runs, their agents and their journals.

use convoke_proto::{
    Agent, AgentStatus, CallRef, Counts, GetRunRequest, GetRunResponse, Run, RunEvent, RunFinished, RunStatus,
    record::Kind, run_event, run_finished::Ending,
};
use convoke_store::{RunFilter, StoredRun};

use super::{
    Control,
    error::{Error, Result},
};
use crate::run::RunState;

impl Control {
    /// The one run whose id is, or starts with, `prefix`.
    pub(super) async fn find(&self, prefix: &str) -> Result<StoredRun> {
        let prefix = prefix.trim();
        if prefix.is_empty() {
            return Err(Error::invalid("the run id is empty"));
        }
        let mut found = self.runs.list(RunFilter { id_prefix: prefix.into(), ..RunFilter::default() }).await?;
        // A workflow may be named after another run's id, and must not put that run out of reach.
        if let Some(exact) = found.iter().position(|run| run.run_id == prefix) {
            return Ok(found.swap_remove(exact));
        }
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().take(5).map(|run| run.run_id.as_str()).collect();
            let more = if found.len() > 5 { ", …" } else { "" };
            return Err(Error::invalid(format!(
                "{prefix:?} fits several runs: {}{more}. Give more of the id",
                ids.join(", ")
            )));
        }
        found.pop().ok_or_else(|| Error::not_found(format!("there is no run {prefix:?}. `convoke ls` lists the runs")))
    }

    /// The run as it is now, without its result.
    pub(super) async fn view(&self, stored: StoredRun) -> Result<Run> {
        match stored.summary {
            Some(summary) => Ok(self.present(summary, false)),
            None => self.folded(&stored.run_id).await.map(|(folded, live)| self.present(folded.state.view(), live)),
        }
    }

    /// Adds what a journal cannot know: whether its process lives, and whether its kept work is still there.
    pub(super) fn present(&self, mut run: Run, owned: bool) -> Run {
        run.live = owned && !run.status().is_finished();
        if run.status() == RunStatus::Running && !owned {
            run.set_status(RunStatus::Interrupted);
            let phases = run.phases.iter_mut().filter_map(|phase| phase.counts.as_mut());
            for Counts { queued, running, .. } in phases.chain(&mut run.counts) {
                *queued += std::mem::take(running);
            }
        }
        run.worktrees.retain(|kept| kept.worktree.as_ref().is_some_and(|worktree| self.workspaces.exists(worktree)));
        if self.config.mode == super::Mode::Team {
            run.worktrees.iter_mut().flat_map(|kept| &mut kept.worktree).for_each(|worktree| worktree.path.clear());
        }
        run
    }

    pub(super) async fn get(&self, request: GetRunRequest) -> Result<GetRunResponse> {
        let stored = self.find(&request.run_id).await?;
        let mut response = GetRunResponse::default();
        let (mut run, length) = match stored.summary {
            Some(summary) if !request.with_agents => (self.present(summary, false), stored.length),
            _ => {
                let (folded, live) = self.folded(&stored.run_id).await?;
                let state = &folded.state;
                if request.with_agents {
                    response.agents = state.agents().map(|agent| present_agent(agent, live)).collect();
                    response.logs = folded.notes_after(0).iter().filter_map(|(_, note)| log_line(note)).collect();
                }
                (self.present(state.view(), live), state.length())
            }
        };
        if run.status() == RunStatus::Completed {
            let last = self.runs.record(&run.run_id, length - 1).await?;
            if let Some(Kind::Finished(RunFinished { ending: Some(Ending::ResultJson(result)), .. })) =
                last.and_then(|last| last.kind)
            {
                run.result_json = Some(result);
            }
        }
        Ok(GetRunResponse { run: Some(run), ..response })
    }
}

pub(super) fn numbered(state: &RunState, number: u32) -> Result<&Agent> {
    state.agent(number).ok_or_else(|| {
        Error::not_found(format!("there is no agent {number}: {} has {}", state.header().run_id, state.agents().len()))
    })
}

/// Adds what the agent waits for when no worker has it. One whose process has died is waiting, not running.
pub(super) fn present_agent(agent: &Agent, live: bool) -> Agent {
    let mut agent = agent.clone();
    let awaits_slot = agent.status() == AgentStatus::Queued && agent.waiting_for().is_none();
    if awaits_slot || (agent.status().is_open() && !live) {
        agent.set_status(AgentStatus::Queued);
        agent.progress.get_or_insert_default().waiting_for = queued_for(live).into();
    }
    agent
}

pub(super) fn queued_for(live: bool) -> &'static str {
    if live { "a free slot" } else { "a resume" }
}

/// The call whose transcript is this agent's.
pub(super) fn producer(run_id: &str, agent: &Agent) -> CallRef {
    agent.produced_by.as_deref().cloned().unwrap_or_else(|| CallRef { run_id: run_id.into(), call: agent.call })
}

fn log_line(note: &RunEvent) -> Option<String> {
    match note.kind.as_ref()? {
        run_event::Kind::Log(line) => Some(line.clone()),
        run_event::Kind::Notice(notice) => Some(format!("note: {notice}")),
        _ => None,
    }
}
