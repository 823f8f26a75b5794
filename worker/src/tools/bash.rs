//! `bash`: runs a command, and keeps track of what it leaves running.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver, task::spawn_blocking};
use tokio_util::task::AbortOnDropHandle;

use super::{Arguments, Gate, Limits, Reply, output::HeadAndTail};
use crate::{
    sandbox::{Exit, Process},
    sync::locked,
};

const DEFAULT_SECONDS: f64 = 600.0;
const MOST_SECONDS: f64 = 3600.0;
/// Linux takes no single argument beyond 128 KiB.
const LONGEST_COMMAND: usize = 128_000;
const CHUNK_BYTES: usize = 64 * 1024;

const DENIALS: [&str; 3] = ["Permission denied", "Read-only file system", "Operation not permitted"];
const SANDBOX_NOTE: &str = "[The sandbox allows writes only to $TMPDIR, build caches and, unless this agent is \
    read-only, the workspace without git's configuration and hooks.]";

/// A command that has returned, and the task that empties its pipe so that its children can go on writing.
type Leftover = (Process, AbortOnDropHandle<()>);

/// The commands of one session that still have something running.
#[derive(Default)]
pub(super) struct Background(Arc<Mutex<Vec<Leftover>>>);

impl Background {
    async fn adopt(&self, process: Process, mut pipe: Receiver) {
        let discard = tokio::spawn(async move { drop(tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await) });
        let (list, leftover) = (self.0.clone(), (process, AbortOnDropHandle::new(discard)));
        let _ = spawn_blocking(move || {
            let mut list = locked(&list);
            list.push(leftover);
            Process::retain_running(&mut list);
        })
        .await;
    }

    pub(super) async fn kill(self) {
        let list = std::mem::take(&mut *locked(&self.0));
        if !list.is_empty() {
            let _ = spawn_blocking(|| list.into_iter().for_each(|(process, _)| process.kill())).await;
        }
    }
}

pub(super) async fn bash(gate: &Arc<Gate>, limits: &Limits, background: &Background, arguments: &Arguments) -> Reply {
    let command = arguments.text("command")?.to_owned();
    if command.len() > LONGEST_COMMAND {
        return Err(format!("a command can be at most {LONGEST_COMMAND} bytes long. Write it to a file and run that"));
    }
    limits.commands.check(&command)?;
    let timeout = timeout(arguments)?;
    let start = move |call: &super::Call<'_>| Ok((Process::shell(call.policy, &command)?, call.policy.is_confined()));
    let ((process, pipe), confined) = gate.pass(start).await?;

    let lost = |error: io::Error| format!("lost track of the command: {error}");
    let mut pipe = Receiver::from_owned_fd(pipe.into()).map_err(lost)?;
    let mut output = HeadAndTail::default();
    let exit = tokio::select! {
        exit = process.exit() => Some(exit.map_err(lost)?),
        Err(error) = collect(&mut pipe, &mut output) => return Err(lost(error)),
        () = tokio::time::sleep(timeout) => None,
    };
    collect_waiting(&pipe, &mut output).map_err(lost)?;
    match exit {
        Some(_) => background.adopt(process, pipe).await,
        None => drop(spawn_blocking(|| process.kill()).await),
    }

    let mut text = output.into_text();
    let ending = match exit {
        Some(Exit::Code(0)) if text.is_empty() => return Ok("[No output.]".into()),
        Some(Exit::Code(0)) => return Ok(text),
        Some(Exit::Code(code)) => format!("[Exit status {code}.]"),
        Some(Exit::Signal(signal)) => format!("[Killed by signal {signal}.]"),
        None => format!(
            "[Timed out after {} s, and killed. Raise timeout, or start it in the background.]",
            timeout.as_secs_f64()
        ),
    };
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    if confined && DENIALS.iter().any(|denial| text.contains(denial)) {
        text.extend([SANDBOX_NOTE, "\n"]);
    }
    Err(text + &ending)
}

fn timeout(arguments: &Arguments) -> Result<Duration, String> {
    // Other agents' shells take milliseconds, and models carry the habit over.
    let given = arguments.number("timeout")?.map(|it| if it >= 5000.0 && it % 500.0 == 0.0 { it / 1000.0 } else { it });
    let seconds = given.or(arguments.number("timeout_ms")?.map(|it| it / 1000.0)).filter(|&seconds| seconds > 0.0);
    Ok(Duration::from_secs_f64(seconds.unwrap_or(DEFAULT_SECONDS).min(MOST_SECONDS)))
}

async fn collect(pipe: &mut Receiver, output: &mut HeadAndTail) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    while pipe.read_buf(&mut chunk).await? > 0 {
        output.push(&chunk);
        chunk.clear();
    }
    Ok(())
}

/// Takes what is in the pipe now. Its end may never come, since a background child can hold it open.
fn collect_waiting(pipe: &Receiver, output: &mut HeadAndTail) -> io::Result<()> {
    let mut waiting = vec![0; rustix::io::ioctl_fionread(pipe)? as usize];
    if !waiting.is_empty() {
        let count = rustix::io::read(pipe, &mut waiting)?;
        output.push(&waiting[..count]);
    }
    Ok(())
}
