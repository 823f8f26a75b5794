//! The real binary, against a scripted model, real SQLite and real git.

mod access;
mod agent_types;
mod cli;
mod control;
mod crashes;
mod dialect;
mod grpc;
mod harness;
mod limits;
mod resume;
mod server;
mod serving;
mod snapshot_resume;
mod snapshots;
mod storage;
mod terminal;
mod worktrees;
