use crate::{Agent, AgentStatus, KeptWork, Limits, OutputPool, PauseReason, Run, RunStatus, Usage};

impl RunStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Interrupted => "interrupted",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Aborted => "aborted",
        }
    }

    /// A finished run's journal is closed: it can be resumed as a new run, but not continued.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Aborted)
    }
}

impl AgentStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Error => "error",
            Self::Skipped => "skipped",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl PauseReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::User => "user",
            Self::Checkpoint => "checkpoint",
            Self::UsageLimit => "usage_limit",
        }
    }
}

impl Agent {
    pub fn usage(&self) -> Usage {
        self.progress.as_ref().and_then(|progress| progress.usage).unwrap_or_default()
    }

    /// What keeps an unfinished agent from working, if anything does.
    pub fn waiting_for(&self) -> Option<&str> {
        self.progress.as_ref().map(|progress| progress.waiting_for.as_str()).filter(|what| !what.is_empty())
    }
}

impl Run {
    /// The kept work of these agents, or of all if none is named. It is an error if any of it is still being made.
    pub fn kept_by(&self, agents: &[u32]) -> Result<Vec<&KeptWork>, String> {
        let run_id = &self.run_id;
        if let Some(agent) = agents.iter().find(|&&agent| self.worktrees.iter().all(|kept| kept.agent != agent)) {
            return Err(format!("agent {agent} has no kept work. `convoke kept {run_id}` lists what there is"));
        }
        let chosen: Vec<_> =
            self.worktrees.iter().filter(|kept| agents.is_empty() || agents.contains(&kept.agent)).collect();
        match chosen.iter().find(|kept| kept.worktree.as_ref().is_some_and(|worktree| worktree.reason.is_empty())) {
            Some(KeptWork { agent, .. }) => Err(format!(
                "agent {agent} has not ended, and would carry on in its worktree. Let the run finish, or `convoke stop {run_id}`"
            )),
            None => Ok(chosen),
        }
    }

    pub fn is_served(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.served)
    }

    /// When a served run that has paused for quota tries again.
    pub fn continues_at_ms(&self) -> Option<u64> {
        self.quota_returns_at_ms().filter(|_| self.is_served())
    }

    /// When it is worth trying again, if the run has paused for quota.
    pub fn quota_returns_at_ms(&self) -> Option<u64> {
        const WITHOUT_A_RESET_MS: u64 = 10 * 60_000;
        const AT_THE_SOONEST_MS: u64 = 1_000;
        let pause = self.pause.as_ref().filter(|pause| pause.reason() == PauseReason::UsageLimit)?;
        let reset = pause.resets_at_ms.unwrap_or(self.updated_at_ms + WITHOUT_A_RESET_MS);
        Some(reset.max(self.updated_at_ms + AT_THE_SOONEST_MS))
    }

    pub fn limits(&self) -> Limits {
        self.settings.as_ref().and_then(|settings| settings.limits).unwrap_or_default()
    }
}

impl Run {
    pub fn output_pool(&self) -> Option<&OutputPool> {
        self.settings.as_ref()?.output_pool.as_ref()
    }
}

impl Limits {
    pub const MAX_BUDGET: u64 = 1 << 50;
    pub const DEFAULT_CONCURRENCY: u32 = 8;
    pub const MAX_CONCURRENCY: u32 = 10_000;
    pub const DEFAULT_AGENTS: u32 = 1_000;
    pub const MAX_AGENTS: u32 = 1_000_000;
    pub const MAX_RETRIES: u32 = 3;

    /// These limits, with `fallback`'s wherever one is absent.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            concurrency: self.concurrency.or(fallback.concurrency),
            max_agents: self.max_agents.or(fallback.max_agents),
            retries: self.retries.or(fallback.retries),
            agent_timeout_ms: self.agent_timeout_ms.or(fallback.agent_timeout_ms),
            token_budget: self.token_budget.or(fallback.token_budget),
            output_budget: self.output_budget.or(fallback.output_budget),
            max_cost: self.max_cost.or(fallback.max_cost),
        }
    }

    pub fn slots(&self) -> u32 {
        self.concurrency.unwrap_or(Self::DEFAULT_CONCURRENCY)
    }

    pub fn agent_cap(&self) -> u32 {
        self.max_agents.unwrap_or(Self::DEFAULT_AGENTS)
    }
}
