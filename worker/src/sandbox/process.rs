//! A running command, with everything that it starts.
//!
//! Each command leads a session of its own. That leaves it without a terminal, and marks its descendants even when they
//! move to another process group, as `timeout` does.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::File,
    io::{self, PipeReader},
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::{AtFlags, unlinkat};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, kill_process_group, waitid};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Policy,
    environment::Variables,
    paths::{open_folder, split},
    platform,
    watchdog::{self, Watchdog},
};

const MOST_LOOKS: usize = 3;

/// What a platform needs in order to start a command.
pub(super) struct Launch<'a> {
    pub(super) policy: &'a Policy,
    pub(super) tmpdir: &'a Path,
    pub(super) cwd: &'a Path,
    /// The program, then its arguments.
    pub(super) words: Vec<OsString>,
    pub(super) variables: Variables,
    /// Its input, output and error output.
    pub(super) streams: [BorrowedFd<'a>; 3],
    /// What errors call it.
    pub(super) what: &'static str,
}

pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

/// Dropping it kills the whole session. Until then its leader is not reaped, so its id cannot pass to a stranger.
pub(crate) struct Process {
    leader: Pid,
    /// Taken when the session has been dealt with.
    aftercare: Option<Aftercare>,
}

struct Aftercare {
    watchdog: Arc<Watchdog>,
    unwanted: Option<PathBuf>,
}

impl Process {
    /// Starts `command` in a shell under the policy. The pipe carries both stdout and stderr. This blocks.
    pub(crate) fn shell(policy: &Policy, command: &str) -> Result<(Self, PipeReader), String> {
        let (host, tmpdir) = (&policy.host, policy.tmpdir()?);
        let shell = host.environment().find_program("bash").unwrap_or_else(|| "/bin/sh".into());
        let (reader, writer) = io::pipe().map_err(cannot_start)?;
        let nothing = File::open("/dev/null").map_err(cannot_start)?;
        let process = Self::start(&Launch {
            policy,
            tmpdir: &tmpdir,
            cwd: &policy.cwd,
            words: vec![shell.into(), "-c".into(), "--".into(), command.into()],
            variables: host.environment().for_command(&policy.cwd, &tmpdir),
            streams: [nothing.as_fd(), writer.as_fd(), writer.as_fd()],
            what: "bash",
        })?;
        Ok((process, reader))
    }

    /// This blocks.
    pub(super) fn start(launch: &Launch<'_>) -> Result<Self, String> {
        let (policy, host) = (launch.policy, &launch.policy.host);
        if policy.confined && policy.hides(&policy.cwd) {
            return Err(unconfinable(launch, "the working folder is one of Convoke's own"));
        }
        let leader = host.launcher.launch(launch)?;
        host.watchdog.remember(leader);
        let unwanted = policy.confined.then(|| policy.grants().unwanted.clone()).flatten();
        Ok(Self { leader, aftercare: Some(Aftercare { watchdog: host.watchdog.clone(), unwanted }) })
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
        let sessions: HashSet<_> = followers().map(|(_, session)| session).collect();
        processes.retain_mut(|(process, _)| {
            let has_ended = !sessions.contains(&process.leader) && matches!(process.try_exit(), Ok(Some(_)));
            if let Some(aftercare) = process.aftercare.take_if(|_| has_ended) {
                aftercare.finish(process.leader);
            }
            !has_ended
        });
    }

    /// As dropping it, but blocks until the work is done.
    pub(crate) fn kill(mut self) {
        if let Some(aftercare) = self.aftercare.take() {
            aftercare.kill(self.leader);
        }
    }

    /// Stops it at once, and soon kills it along with the sessions that its descendants have started.
    pub(super) fn kill_family(self: Arc<Self>) {
        let _ = kill_process_group(self.leader, Signal::STOP);
        // If this fails, dropping it still kills its own session.
        let _ = std::thread::Builder::new().spawn(move || watchdog::sweep(self.leader));
    }

    fn try_exit(&self) -> io::Result<Option<Exit>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(self.leader), options)?;
        Ok(status.and_then(|it| it.exit_status().map(Exit::Code).or(it.terminating_signal().map(Exit::Signal))))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (leader, Some(aftercare)) = (self.leader, self.aftercare.take()) else { return };
        let _ = kill_process_group(leader, Signal::KILL);
        // The rest is too slow for an async thread. If the worker exits first, the watchdog does the killing.
        let _ = std::thread::Builder::new().spawn(move || aftercare.kill(leader));
    }
}

impl Aftercare {
    fn kill(self, leader: Pid) {
        let _ = kill_process_group(leader, Signal::KILL);
        // A process may fork between being listed and being killed, so look until nothing new turns up.
        let mut killed = HashSet::new();
        loop {
            let before = killed.len();
            for (pid, _) in followers().filter(|&(pid, session)| session == leader && killed.insert(pid)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            if killed.len() == before {
                return self.finish(leader);
            }
        }
    }

    fn finish(self, leader: Pid) {
        self.watchdog.forget(leader);
        reap(leader);
        if let Some(Ok((folder, name))) = self.unwanted.as_deref().map(split)
            && open_folder(folder, false).is_ok_and(|folder| unlinkat(folder, name, AtFlags::empty()).is_ok())
        {
            tracing::warn!(
                "removed {} from {}, where an agent's command had made it",
                name.display(),
                folder.display()
            );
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

pub(super) fn unconfinable(&Launch { policy, what, .. }: &Launch<'_>, reason: &str) -> String {
    let way_out = if policy.read_only {
        "A read-only agent's commands are confined even with `--sandbox off`"
    } else {
        "The user can allow unconfined commands with `--sandbox off`"
    };
    format!("{what} is refused, because it cannot be confined: {reason}. {way_out}")
}
