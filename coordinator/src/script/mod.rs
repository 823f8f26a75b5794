//! The script dialect: parsing a workflow, outlining it, and running it in a sandbox.

mod engine;
mod request;
mod source;
mod syntax;
#[cfg(test)]
mod tests;

pub(crate) use engine::{Engine, STACK_BYTES};
pub use engine::{MemoryPool, SandboxLimits};
pub(crate) use request::{AgentCall, BudgetReading, ChildRef, Request};
pub(crate) use syntax::{MAX_SCRIPT_BYTES, Workflow, outline, parse, with_meta};
