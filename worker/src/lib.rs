//! Runners, tools, the tool sandbox and git workspaces.

mod sandbox;
mod tools;
pub mod workspace;
