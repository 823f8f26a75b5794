//! The roles that a call can name with `agentType`.

use convoke_proto::{ErrorCode, Failure};

use super::suggest;

#[derive(Clone, Copy, Default)]
pub(crate) struct AgentType {
    pub(super) role: &'static str,
    pub(super) read_only: bool,
}

const BUILT_IN: [(&str, AgentType); 3] = [
    ("general-purpose", AgentType { role: "", read_only: false }),
    (
        "Explore",
        AgentType {
            role: "You find things in a codebase and change nothing. Search widely first, under several names, then read \
                   only what the question needs. Give each finding with its path and line, and say where you looked \
                   without finding anything.",
            read_only: true,
        },
    ),
    (
        "Plan",
        AgentType {
            role: "You plan a change and do not make it. Read the code that it touches and the conventions around it \
                   first. Give ordered steps that name files and functions, how to tell that each one worked, and the \
                   risks and open decisions.",
            read_only: true,
        },
    ),
];

/// An unknown type is an error rather than a default, since it may have been meant to restrict the agent.
pub(crate) fn find(name: &str) -> Result<AgentType, Failure> {
    let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    found.map(|(_, agent_type)| *agent_type).ok_or_else(|| {
        let hint = suggest(name, BUILT_IN.map(|(known, _)| known));
        Failure::new(ErrorCode::UnknownAgentType, format!("there is no agent type {name:?}.{hint}"))
    })
}
