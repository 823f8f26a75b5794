//! The script dialect: parsing a workflow, outlining it, and running it in a sandbox.

mod request;

pub(crate) use request::{AgentCall, BudgetReading, ChildRef, Request};
