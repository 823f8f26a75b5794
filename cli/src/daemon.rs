//! What a process that runs until it is told to stop needs.

use std::{net::SocketAddr, path::PathBuf};

use clap::Args;
use convoke_worker::Leeway;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    exit::{Error, Exit},
    ui,
};

/// Far above need, yet low enough for the programs that agents run, some of which close every possible descriptor.
const OPEN_FILES: u64 = 65_536;
/// The most that macOS is sure to allow.
const FEWER_OPEN_FILES: u64 = 10_240;

/// What other people's runs may ask of a worker.
#[derive(Args)]
#[command(next_help_heading = "Sandbox")]
pub(crate) struct LeewayArgs {
    /// Let runs have agents write under this folder, with --allow-write or --workspace shared; may be repeated
    #[arg(long, value_name = "DIR", value_parser = real_path)]
    permit_write: Vec<PathBuf>,
    /// Let runs turn the sandbox off
    #[arg(long)]
    permit_sandbox_off: bool,
}

impl From<LeewayArgs> for Leeway {
    fn from(args: LeewayArgs) -> Self {
        Self { sandbox_off: args.permit_sandbox_off, writable: args.permit_write }
    }
}

fn real_path(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

/// `HOST:PORT`, or a port on this machine.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let whole = if text.parse::<u16>().is_ok() {
        format!("127.0.0.1:{text}")
    } else {
        text.replace("localhost:", "127.0.0.1:")
    };
    whole.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:7420 or 0.0.0.0:7420".into())
}

/// SIGINT and SIGTERM.
pub(crate) struct Interrupts([Signal; 2]);

impl Interrupts {
    pub(crate) fn listen() -> Result<Self, Error> {
        let listen = |kind| signal(kind).map_err(|error| Error::failed(format!("cannot listen for signals: {error}")));
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Raises the open-file limit, and gives a token that the first signal cancels. A second ends the process.
pub(crate) fn prepare() -> Result<CancellationToken, Error> {
    raise_open_file_limit();
    let (mut interrupts, shutdown) = (Interrupts::listen()?, CancellationToken::new());
    let signalled = shutdown.clone();
    tokio::spawn(async move {
        interrupts.next().await;
        ui::say("Stopping once the requests in flight have finished. A second signal stops at once.\n");
        signalled.cancel();
        interrupts.next().await;
        std::process::exit(Exit::Stopped as i32);
    });
    Ok(shutdown)
}

/// Each client and each live run holds a descriptor or more.
fn raise_open_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raise = |wanted: u64| {
        let wanted = wanted.min(maximum.unwrap_or(u64::MAX)).max(current.unwrap_or(u64::MAX));
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    };
    if let Err(error) = raise(OPEN_FILES).or_else(|_| raise(FEWER_OPEN_FILES)) {
        tracing::warn!(%error, "could not raise the open-file limit");
    }
}
