//! What can be asked of a run's state.

use std::collections::BTreeMap;

use convoke_proto::{
    Agent, FailedCall, KeptWork, Limits, OpenQuestion, PhaseEntered, PoolSpend, Run, RunFinished, Usage,
};

use super::{AgentState, RunState};

impl RunState {
    /// The run without its lists of failures, kept work and questions.
    pub(crate) fn header(&self) -> &Run {
        &self.run
    }

    /// The run without the lists that grow with its calls.
    pub(crate) fn brief(&self) -> Run {
        Run { questions: self.questions.values().cloned().collect(), ..self.run.clone() }
    }

    pub(crate) fn view(&self) -> Run {
        let worktrees = self.agents().filter_map(|agent| {
            let worktree = agent.progress.as_ref()?.worktree.as_deref()?;
            Some(KeptWork {
                agent: agent.number,
                label: agent.label.clone(),
                worktree: Some(worktree.clone()),
                status: agent.status,
            })
        });
        Run {
            failures: self.failures().cloned().collect(),
            worktrees: self.run.merged_work(&self.head).into_iter().chain(worktrees).collect(),
            ..self.brief()
        }
    }

    /// What this run has spent of its output pool.
    pub(crate) fn pool_share(&self) -> PoolSpend {
        let since = self.usage().since(&self.usage_before_pool);
        PoolSpend { output: since.output, unreported: since.unreported && !self.usage_before_pool.unreported }
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &FailedCall> {
        let accepted = |call: &Option<u32>, failed: &FailedCall| {
            failed.failure.as_ref().is_some_and(|failure| failure.code().is_limit())
                && call.is_some_and(|call| self.accepted_limits.iter().any(|calls| calls.contains(&call)))
        };
        self.failures.iter().filter(move |(call, failed)| !accepted(call, failed)).map(|(_, failed)| failed)
    }

    pub(crate) fn agents(&self) -> impl ExactSizeIterator<Item = &Agent> {
        self.agents.iter().map(|agent| &agent.view)
    }

    pub(crate) fn agent(&self, number: u32) -> Option<&Agent> {
        Some(&self.agents.get(number.checked_sub(1)? as usize)?.view)
    }

    pub(crate) fn agent_of_call(&self, call: u32) -> Option<&AgentState> {
        Some(&self.agents[self.index_of(call)?])
    }

    pub(crate) fn questions(&self) -> &BTreeMap<u32, OpenQuestion> {
        &self.questions
    }

    pub(crate) fn limits(&self) -> Limits {
        self.run.limits()
    }

    pub(crate) fn phase_budget(&self, title: &str) -> Option<&PhaseEntered> {
        self.phase_budgets.get(title)
    }

    /// What this run itself has spent.
    pub(crate) fn usage(&self) -> Usage {
        self.run.usage.unwrap_or_default()
    }

    pub(crate) fn reused_usage(&self) -> Usage {
        self.reused_usage
    }

    /// What the run has spent, and what the calls and turns that it reused had cost.
    pub(crate) fn usage_with_reused(&self) -> Usage {
        [self.usage(), self.reused_usage].into_iter().sum()
    }

    /// The agents and checkpoints so far, which is what the agent cap counts.
    pub(crate) fn admitted_calls(&self) -> u32 {
        self.admitted_calls
    }

    /// Agents and checkpoints alike.
    pub(crate) fn reused_calls(&self) -> u32 {
        self.reused_calls
    }

    pub(crate) fn has_noticed(&self, notice: &str) -> bool {
        self.notices.contains(notice)
    }

    /// An answer depends on the working tree, and the tree has not been recorded since.
    pub(crate) fn tree_unrecorded(&self) -> bool {
        self.tree_unrecorded
    }

    /// The snapshot with every merged call's edits. Empty for a run that works in place.
    pub(crate) fn head(&self) -> &str {
        &self.head
    }

    pub(crate) fn format(&self) -> u32 {
        self.format
    }

    /// How the run is to end, if it has been told to stop.
    pub(crate) fn stopping(&self) -> Option<&RunFinished> {
        self.stopping.as_ref()
    }

    /// How many owners have died while the script was in a long stretch of computing.
    pub(crate) fn stretch_deaths(&self) -> u32 {
        self.stretch_deaths
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }
}
