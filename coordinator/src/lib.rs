//! The script engine, the run core and the Control service.

mod api;
mod catalog;
pub mod conversation;
mod draft;
mod edit_diff;
pub mod export;
pub mod host_tools;
pub mod http;
mod run;
mod script;
pub mod server;
mod workspaces;

pub use api::{CHANGED_TREE_ADVICE, Control, ControlConfig, MAX_ARGS_BYTES, Mode, json, new_secret, note_on_edits};
pub use catalog::{
    Models, PriceCheck, RunnerModels, UserFolders, Workflows, bind, broken_agent_types, definitions, read_script,
    read_text, script_of,
};
pub use draft::Draft;
pub use edit_diff::edit_as_diff;
pub use script::{MemoryPool, SandboxLimits};
pub use workspaces::{Drift, Workspaces};
