//! A running command, with everything that it starts.
//!
//! Each command leads a session of its own. That leaves it without a terminal, and marks its descendants even when they
//! move to another process group, as `timeout` does.

use std::{
    ffi::OsString,
    io::{self, PipeReader},
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    sync::Arc,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, kill_process_group, waitid};
use tokio::signal::unix::{SignalKind, signal};

use super::{Policy, environment::Variables, platform, watchdog::Watchdog};

const MOST_LOOKS: usize = 3;

/// What a platform needs in order to start a command.
pub(super) struct Launch<'a> {
    pub(super) policy: &'a Policy,
    pub(super) tmpdir: &'a Path,
    /// The program, then its arguments.
    pub(super) words: Vec<OsString>,
    pub(super) variables: Variables,
    pub(super) output: BorrowedFd<'a>,
    pub(super) watchdog: &'a Watchdog,
}

pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

/// Dropping it kills the whole session. Until then its leader is not reaped, so its id cannot pass to a stranger.
pub(crate) struct Process {
    leader: Pid,
    watchdog: Arc<Watchdog>,
    /// Nothing in the session is left to kill.
    ended: bool,
}

impl Process {
    /// Starts `command` in a shell under the policy. The pipe carries both stdout and stderr. This blocks.
    pub(crate) fn shell(policy: &Policy, command: &str) -> Result<(Self, PipeReader), String> {
        let host = &policy.host;
        if policy.confined && policy.hides(&policy.cwd) {
            return Err(unconfinable(policy, "the working folder is one of Convoke's own"));
        }
        let tmpdir = policy.tmpdir()?;
        let shell = host.environment().find_program("bash").unwrap_or_else(|| "/bin/sh".into());
        let (reader, writer) = io::pipe().map_err(cannot_start)?;
        let leader = host.launcher.launch(&Launch {
            policy,
            tmpdir: &tmpdir,
            words: vec![shell.into(), "-c".into(), "--".into(), command.into()],
            variables: host.environment().for_command(&policy.cwd, &tmpdir),
            output: writer.as_fd(),
            watchdog: &host.watchdog,
        })?;
        host.watchdog.remember(leader);
        Ok((Self { leader, watchdog: host.watchdog.clone(), ended: false }, reader))
    }

    /// Waits for the shell itself, not for what it left in the background.
    pub(crate) async fn exit(&self) -> io::Result<Exit> {
        let mut child_ended = signal(SignalKind::child())?;
        loop {
            if let Some(exit) = self.try_exit()? {
                return Ok(exit);
            }
            child_ended.recv().await;
        }
    }

    /// Drops those of `processes` in which nothing runs any more. This blocks.
    pub(crate) fn retain_running<T>(processes: &mut Vec<(Self, T)>) {
        let sessions: Vec<_> = followers().map(|(_, session)| session).collect();
        processes.retain_mut(|(process, _)| {
            process.ended = !sessions.contains(&process.leader) && matches!(process.try_exit(), Ok(Some(_)));
            !process.ended
        });
    }

    pub(crate) fn kill(&self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
        // A process may fork between being listed and being killed, so look until nothing new turns up.
        let mut killed = std::collections::HashSet::new();
        loop {
            let before = killed.len();
            for (pid, _) in followers().filter(|&(pid, session)| session == self.leader && killed.insert(pid)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            if killed.len() == before {
                return;
            }
        }
    }

    fn try_exit(&self) -> io::Result<Option<Exit>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(self.leader), options)?;
        Ok(status.and_then(|it| it.exit_status().map(Exit::Code).or(it.terminating_signal().map(Exit::Signal))))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let leader = self.leader;
        if !self.ended {
            self.kill();
        }
        self.watchdog.forget(leader);
        if matches!(self.try_exit(), Ok(None)) {
            // A large process takes a while to die.
            let _ = std::thread::Builder::new().spawn(move || reap(leader));
        } else {
            reap(leader);
        }
    }
}

pub(super) fn reap(child: Pid) {
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
}

/// Every process that does not lead its session, with that session.
fn followers() -> impl Iterator<Item = (Pid, Pid)> {
    let mut sessions = Vec::new();
    for _ in 0..MOST_LOOKS {
        // SAFETY: takes and returns plain numbers. Unlike rustix's, it allows for kernel threads, whose session is 0.
        sessions = platform::all_processes().into_iter().map(|pid| (pid, unsafe { libc::getsid(pid) })).collect();
        // A process that ended meanwhile may have left a child that is not on the list.
        if sessions.iter().all(|&(_, session)| session >= 0) {
            break;
        }
    }
    let followers = sessions.into_iter().filter(|&(pid, session)| session > 0 && session != pid);
    followers.filter_map(|(pid, session)| Pid::from_raw(pid).zip(Pid::from_raw(session)))
}

pub(super) fn cannot_start(error: impl std::fmt::Display) -> String {
    format!("cannot start the command: {error}")
}

pub(super) fn unconfinable(policy: &Policy, reason: &str) -> String {
    let way_out = if policy.read_only {
        "A read-only agent's commands are confined even with `--sandbox off`, so use the other tools"
    } else {
        "Use the other tools; the user can allow unconfined commands with `--sandbox off`"
    };
    format!("bash is refused, because it cannot be confined: {reason}. {way_out}")
}
