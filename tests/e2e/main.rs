//! The real binary, against a scripted model, real SQLite and real git.

mod access;
mod acp;
mod agent_types;
mod builtins;
mod catalog;
mod chaos;
mod cli;
mod cluster;
mod collector;
mod control;
mod crashes;
mod deploy;
mod dialect;
mod extra_tools;
mod grpc;
mod harness;
mod http;
mod limits;
mod local_team;
mod mcp;
mod metrics;
#[cfg(target_os = "linux")]
mod namespaces;
mod pools;
mod resume;
mod server;
mod serving;
mod settings;
mod snapshot_resume;
mod snapshots;
mod storage;
mod team;
mod team_workspaces;
mod terminal;
mod traces;
mod worktrees;
