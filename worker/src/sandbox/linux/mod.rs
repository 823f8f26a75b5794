//! Confines a command on Linux.
//!
//! Landlock says where it may write, and keeps it out of other processes' memory and environment. Landlock can only
//! grant, so whatever must be taken back out of a granted folder is covered by a mount, in a namespace of its own.

mod child;
mod mounts;
mod ruleset;

use std::{
    ffi::{CString, OsStr},
    fs, io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    ptr,
    sync::OnceLock,
};

use child::{Failure, step};
use mounts::{Mounts, Namespace};
use rustix::{
    process::{Pid, chdir, geteuid, setsid},
    thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs},
};

use super::{
    Policy,
    process::{Launch, cannot_start, reap, unconfinable},
    watchdog,
};

/// What root needs for ordinary work on files and processes. With the others, it could undo the mounts or read the
/// worker's memory.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

#[derive(Default)]
pub(super) struct Launcher {
    namespace: OnceLock<Option<Namespace>>,
}

struct Confinement {
    mounts: Option<Mounts>,
    ruleset: OwnedFd,
}

impl Launcher {
    #[cfg(test)]
    pub(super) fn without_namespaces() -> Self {
        Self { namespace: None.into() }
    }

    pub(super) fn namespace(&self) -> Option<Namespace> {
        *self.namespace.get_or_init(Namespace::probe)
    }

    pub(super) fn launch(&self, launch: &Launch<'_>) -> Result<Pid, String> {
        let confinement = launch.policy.confined.then(|| self.confinement(launch)).transpose();
        let confinement = confinement.map_err(|reason| unconfinable(launch, &reason))?;
        spawn(launch, confinement.as_ref()).map_err(cannot_start)
    }

    fn confinement(&self, &Launch { policy, tmpdir, .. }: &Launch<'_>) -> Result<Confinement, String> {
        let namespace = self.namespace().filter(|&it| it == Namespace::Plain || !needs_real_root(policy));
        let mounts = namespace.map(|it| Mounts::plan(it, policy)).transpose().map_err(|error| error.to_string())?;
        Ok(Confinement { ruleset: ruleset::build(policy, tmpdir, mounts.is_some())?, mounts })
    }
}

/// In a user namespace, root has no power over other users' files.
fn needs_real_root(policy: &Policy) -> bool {
    geteuid().is_root() && policy.workspace.metadata().is_ok_and(|workspace| workspace.uid() != 0)
}

impl Confinement {
    fn enter(&self) -> Result<(), Failure> {
        self.mounts.as_ref().map_or(Ok(()), Mounts::enter)?;
        // This also keeps `exec` from giving root its capabilities back.
        step("forbidding new privileges", set_no_new_privs(true))?;
        let kept = step("reading capabilities", capabilities(None))?.permitted & KEPT_CAPABILITIES;
        let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
        step("dropping capabilities", set_capabilities(None, sets))?;
        step("applying Landlock", ruleset::enforce(&self.ruleset))
    }
}

fn spawn(launch: &Launch<'_>, confinement: Option<&Confinement>) -> io::Result<Pid> {
    let words = launch.words.iter().map(c_string).collect::<io::Result<Vec<_>>>()?;
    let variables = launch.variables.iter().map(|(name, value)| c_string([&**name, value].join(OsStr::new("="))));
    let variables = variables.collect::<io::Result<Vec<_>>>()?;
    let [argv, envp] =
        [&words, &variables].map(|list| list.iter().map(|it| it.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>());
    let (cwd, pipe) = (c_string(launch.cwd)?, launch.policy.host.watchdog.pipe()?);

    let start = || {
        step("starting a session", setsid())?;
        step("enrolling with the watchdog", watchdog::enrol(pipe.as_fd()))?;
        confinement.map_or(Ok(()), Confinement::enter)?;
        step("entering the working folder", chdir(&*cwd))?;
        step("setting up its output", child::keep_only(launch.streams))?;
        child::restore_signals();
        // SAFETY: both lists end in null, and point into strings that outlive the call.
        unsafe { libc::execve(argv[0], argv.as_ptr(), envp.as_ptr()) };
        step("running the program", Err(io::Error::last_os_error()))
    };
    // SAFETY: `start` makes system calls only, on values that were prepared above.
    let (pid, outcome) = unsafe { child::run(&start) }?;
    outcome.map(|()| pid).map_err(|failure| {
        launch.policy.host.watchdog.forget(pid);
        reap(pid);
        io::Error::other(format!("{} failed: {}", failure.step, failure.error))
    })
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

pub(super) fn all_processes() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
