use crate::{AgentStatus, Limits, PauseReason, Run, RunStatus};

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

impl Run {
    pub fn limits(&self) -> Limits {
        self.settings.as_ref().and_then(|settings| settings.limits).unwrap_or_default()
    }
}

impl Limits {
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
