//! The script engine, the run core and the Control service.

mod script;

pub use script::SandboxLimits;
