//! Kills the worker's commands when the worker dies, even by `kill -9`.
//!
//! One small shell per worker reads `+ id` and `- id` lines from a pipe. However the worker ends, the pipe closes, and
//! the shell kills the sessions that are still on its list. Agents run their commands in sessions of their own, so it
//! also follows parents to their children, having stopped them so that none can leave its children behind.

use std::{
    collections::BTreeSet,
    io::{self, PipeWriter, Write},
    os::{fd::BorrowedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, MutexGuard},
};

use rustix::process::{Pid, getpid};

use crate::sync::locked;

const SCRIPT: &str = r#"
trap '' HUP INT TERM
live=' '
while read -r sign id; do
    case $sign$live in
        -*" $id "*) live="${live%% $id *} ${live#* $id }" ;;
        +*" $id "*) ;;
        +*) live="$live$id " ;;
    esac
done
[ "$live" = ' ' ] && exit
for id in $live; do kill -s STOP -- "-$id"; done
found=' ' grown=yes
while [ $grown ]; do
    grown=
    for stat in /proc/[0-9]*/stat; do
        read -r line < "$stat" || continue
        pid=${line%% *}
        set -- ${line##*) }
        case $found in *" $pid "*) continue ;; *" $2 "*) live="$live$4 " ;; esac
        case $live in *" $4 "*) kill -s STOP "$pid"; found="$found$pid " grown=yes ;; esac
    done
done
for id in $live; do kill -s KILL -- "-$id"; done
for pid in $found; do kill -s KILL "$pid"; done
"#;

#[derive(Default)]
pub(super) struct Watchdog(Mutex<State>);

#[derive(Default)]
struct State {
    shell: Option<(Child, Arc<PipeWriter>)>,
    watched: BTreeSet<i32>,
}

impl Watchdog {
    /// The pipe on which a new process must [`enrol`]. Starts the shell, or starts it again if it was killed.
    pub(super) fn pipe(&self) -> io::Result<Arc<PipeWriter>> {
        let mut state = self.state();
        if let Some((shell, pipe)) = &mut state.shell
            && shell.try_wait()?.is_none()
        {
            return Ok(pipe.clone());
        }
        let (shell, pipe) = start(state.watched.iter().copied())?;
        Ok(state.shell.insert((shell, Arc::new(pipe))).1.clone())
    }

    /// Notes a process that has enrolled, in case the shell has to be started again.
    pub(super) fn remember(&self, session: Pid) {
        self.state().watched.insert(session.as_raw_pid());
    }

    pub(super) fn forget(&self, session: Pid) {
        let mut state = self.state();
        state.watched.remove(&session.as_raw_pid());
        if let Some((_, pipe)) = &state.shell {
            // A shell that has died has forgotten it already.
            let _ = pipe.as_ref().write_all(format!("- {}\n", session.as_raw_pid()).as_bytes());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some((mut shell, _)) = self.state().shell.take() {
            // Every process holds its watchdog, so there is nothing left to watch.
            let _ = shell.kill().and_then(|()| shell.wait());
        }
    }
}

fn start(watched: impl IntoIterator<Item = i32>) -> io::Result<(Child, PipeWriter)> {
    let (reader, mut pipe) = io::pipe()?;
    let shell = Command::new("/bin/sh")
        .args(["-c", SCRIPT, "convoke-watchdog"])
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    for id in watched {
        pipe.write_all(format!("+ {id}\n").as_bytes())?;
    }
    Ok((shell, pipe))
}

/// Does to one session, now, what the worker's death would. This blocks.
pub(super) fn sweep(session: Pid) -> io::Result<()> {
    let (mut shell, pipe) = start([session.as_raw_pid()])?;
    drop(pipe);
    shell.wait().map(drop)
}

/// Puts the calling process on the list. It does so itself, before `exec`, so there is no moment at which it runs
/// unwatched. Allocates nothing.
pub(super) fn enrol(pipe: BorrowedFd<'_>) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 16]);
    writeln!(line, "+ {}", getpid().as_raw_pid())?;
    rustix::io::write(pipe, &line.get_ref()[..line.position() as usize])?;
    Ok(())
}
