//! The script engine, the run core and the Control service.

mod api;
mod catalog;
pub mod http;
mod run;
mod script;
pub mod server;
mod workspaces;

pub use api::{Control, ControlConfig, Mode, json, may_control, new_secret};
pub use catalog::{Models, PriceCheck, UserFolders, Workflows, read_script};
pub use script::{MemoryPool, SandboxLimits};
pub use workspaces::Workspaces;
