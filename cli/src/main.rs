//! The `convoke` binary: configuration, commands, terminal output, and the wiring of the other crates.

mod args;
mod client;
mod commands;
mod config;
mod daemon;
mod exit;
mod files;
mod local;
mod omp_settings;
mod script_args;
mod settings_file;
mod team;
mod ui;
mod units;

use std::process::ExitCode;

use clap::Parser;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::exit::{Error, Exit};

type Outcome = Result<Exit, Error>;

// Scripts make many small allocations, and calls are freed on other threads than they were made on.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = args::Cli::parse();
    if let Some(level) = std::env::var("CONVOKE_LOG").ok().and_then(|level| level.parse::<LevelFilter>().ok()) {
        // Only our own: a library may log what a provider sent, keys and all.
        let ours = Targets::new().with_target("convoke", level);
        tracing_subscriber::registry().with(fmt::layer().with_writer(std::io::stderr)).with(ours).init();
    }
    let runtime = runtime(matches!(cli.command, args::Command::Serve(_)))
        .map_err(|error| Error::failed(format!("cannot start: {error}")));
    let exit = runtime.and_then(|runtime| runtime.block_on(commands::execute(cli))).unwrap_or_else(|error| {
        ui::complain(&error.message);
        error.exit
    });
    ExitCode::from(exit as u8)
}

/// Sessions mostly wait, and scripts, tools and SQLite have threads of their own. So one thread serves every session,
/// and more would only spend their time waking each other. A server also encrypts and encodes for many clients at once.
fn runtime(serves: bool) -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if !serves {
        builder.worker_threads(1);
    }
    builder.enable_all().build()
}
