//! What passes between a script and the run core.

use convoke_proto::{Effort, Failure, Isolation, ItemFailed, LimitAccepted, Question};

/// Something that a script did. Calls are numbered from 1 across agents, checkpoints and child workflows.
#[derive(Debug, PartialEq)]
pub(crate) enum Request {
    Agent {
        call: u32,
        line: u32,
        agent: Box<AgentCall>,
    },
    Checkpoint {
        call: u32,
        line: u32,
        question: Question,
    },
    Child {
        call: u32,
        child: ChildRef,
    },
    Log(String),
    Phase {
        title: String,
        budget: Option<u64>,
    },
    ItemFailed(ItemFailed),
    LimitAccepted(LimitAccepted),
    /// `agent()` was given an option that it does not have. Sent once for each name.
    UnknownOption(String),
    /// The top-level script returned this JSON, or threw. Calls that it never awaited may still be open.
    Ended(Result<String, Failure>),
}

/// An `agent()` call as it was written: checked, but with no name resolved yet.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct AgentCall {
    pub(crate) prompt: String,
    pub(crate) schema_json: String,
    pub(crate) label: Option<String>,
    /// The call's own phase or else the current one. Empty outside any phase.
    pub(crate) phase: String,
    pub(crate) model: Option<String>,
    pub(crate) provider: Option<String>,
    pub(crate) tier: Option<String>,
    /// The model that its script's `meta` gives to this phase, or else to the whole script.
    pub(crate) meta_model: Option<String>,
    pub(crate) effort: Effort,
    pub(crate) agent_type: Option<String>,
    pub(crate) isolation: Isolation,
    pub(crate) disallowed_tools: Vec<String>,
    pub(crate) read_only: bool,
    pub(crate) runner: Option<String>,
    /// `Some(None)` is `timeoutMs: null`, which lifts the run's timeout.
    pub(crate) timeout_ms: Option<Option<u64>>,
    pub(crate) stall_ms: Option<u64>,
    pub(crate) retries: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ChildRef {
    Saved(String),
    Path(String),
}

/// What `budget` shows until the next delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BudgetReading {
    pub(crate) total: Option<u64>,
    pub(crate) spent: u64,
}
