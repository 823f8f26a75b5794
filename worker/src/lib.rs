//! Runners, tools, the tool sandbox and git workspaces.

mod acp;
mod control;
mod dry_run;
mod limits;
mod model;
mod native;
mod observe;
mod pool;
mod providers;
mod sandbox;
mod schema;
mod site;
mod sync;
#[cfg(test)]
mod tests;
mod text;
mod tools;
mod worker;
pub mod workspace;

pub use acp::{RunnerConfig, RunnerState, Runners, relay};
pub use limits::provider_status;
pub use providers::{
    Api, LentModel, Loan, ModelConfig, ProviderConfig, ProviderConfigError, Providers, USUAL_KEY_VARIABLES,
};
pub use sandbox::{Host as SandboxHost, Leeway, is_inside_agent};
pub use tools::{McpServerConfig, SharedTools, WebConfig};
pub use worker::{Worker, WorkerConfig};

/// For the threads that run jobs. Compiling a script's schema recurses, and an overflow would end every job of the process.
pub const STACK_BYTES: usize = 16 << 20;
