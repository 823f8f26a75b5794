//! The script engine, the run core and the Control service.

mod api;
mod catalog;
mod run;
mod script;
mod workspaces;

pub use api::{Control, ControlConfig, Mode, json};
pub use catalog::{Models, PriceCheck, UserFolders, Workflows, read_script};
pub use script::SandboxLimits;
pub use workspaces::Workspaces;
