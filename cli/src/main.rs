//! The `convoke` binary: configuration, commands, terminal output, and the wiring of the other crates.

mod args;
mod client;
mod commands;
mod config;
mod daemon;
mod exit;
mod files;
mod local;
mod logs;
mod navigator;
mod neighbours;
mod omp_settings;
mod probes;
mod script_args;
mod settings_file;
mod team;
mod ui;
mod units;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    args::{Cli, Command},
    exit::{Error, Exit},
};

type Outcome = Result<Exit, Error>;

// Scripts make many small allocations, and calls are freed on other threads than they were made on.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && logs::is_json() => {
            logs::start(false);
            logs::error(&usage.to_string());
            return ExitCode::from(Exit::Refused as u8);
        }
        Err(usage) => usage.exit(),
    };
    logs::start(matches!(cli.command, Command::Serve(_) | Command::Worker(_)));
    let exit = match runtime(matches!(cli.command, Command::Serve(_))) {
        Ok(runtime) => {
            let exit = runtime.block_on(commands::execute(cli)).unwrap_or_else(complain);
            // Before the runtime ends, since spans may leave through it.
            if let Err(cause) = convoke_telemetry::flush() {
                ui::say(&format!("Some spans were not exported: {}\n", ui::text::line(&cause)));
            }
            exit
        }
        Err(error) => complain(Error::failed(format!("cannot start: {error}"))),
    };
    ExitCode::from(exit as u8)
}

fn complain(error: Error) -> Exit {
    ui::complain(&error.message);
    error.exit
}

/// Sessions mostly wait, and scripts, tools and SQLite have threads of their own. So one thread serves every session,
/// and more would only spend their time waking each other. A server also encrypts and encodes for many clients at once.
fn runtime(serves: bool) -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if !serves {
        builder.worker_threads(1);
    }
    builder.thread_stack_size(convoke_worker::STACK_BYTES).enable_all().build()
}
