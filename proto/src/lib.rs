//! The `convoke.v1` messages and services: the one vocabulary of every other crate.

mod access;
mod call;
mod fleet;
mod payload;
mod run;
mod usage;
mod versions;
mod workspace;

use std::time::{SystemTime, UNIX_EPOCH};

pub use fleet::worker_for;
pub use generated::*;
pub use versions::{JOURNAL_FORMAT, Protocols};

#[allow(clippy::all, clippy::unwrap_used, unreachable_pub)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/convoke.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/convoke.v1.serde.rs"));
}

/// The encoded `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The runner that hosts sessions in the worker itself.
pub const NATIVE_RUNNER: &str = "native";
/// The runner that calls no model and no tool.
pub const DRY_RUNNER: &str = "dry-run";

/// The current time, as every `*_at_ms` field holds it.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
