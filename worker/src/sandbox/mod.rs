//! What an agent may read, write and see.
//!
//! A [`Policy`] holds one session's rules. File tools ask it about each path; for a command, the same rules are handed
//! to the kernel.

mod caches;
mod environment;
mod git;
mod leeway;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;
pub(crate) mod paths;
mod policy;
mod process;
mod service;
mod tmpdir;
mod watchdog;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use convoke_proto::Sandbox;
use environment::Environment;
pub(crate) use environment::{find_program, withhold_lent_key};
pub use leeway::Leeway;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;
pub(crate) use policy::Policy;
pub(crate) use process::{Exit, Process};
pub use service::is_inside_agent;
pub(crate) use service::{Program, Service};
use watchdog::Watchdog;

use crate::sync::locked;

/// What the sandboxes of one process share. It does nothing until a tool runs.
pub struct Host {
    private_dirs: Mutex<Vec<PathBuf>>,
    lent_dir: Option<PathBuf>,
    secret_vars: Vec<String>,
    environment: OnceLock<Environment>,
    launcher: platform::Launcher,
    watchdog: Arc<Watchdog>,
}

impl Host {
    /// `private_dirs` are Convoke's own folders, and `secret_vars` name the variables that hold configured keys.
    pub fn new(private_dirs: Vec<PathBuf>, secret_vars: Vec<String>) -> Self {
        Self {
            private_dirs: Mutex::new(
                private_dirs.into_iter().map(|dir| std::path::absolute(&dir).unwrap_or(dir)).collect(),
            ),
            lent_dir: None,
            secret_vars,
            environment: OnceLock::new(),
            launcher: platform::Launcher::default(),
            watchdog: Arc::default(),
        }
    }

    /// Lets commands read one folder inside Convoke's own.
    pub fn lending(self, folder: PathBuf) -> Self {
        Self { lent_dir: Some(folder), ..self }
    }

    /// Closes one more folder, to the sessions that begin from now on.
    pub fn hide(&self, folder: PathBuf) {
        let mut private = locked(&self.private_dirs);
        if !private.iter().any(|known| folder.starts_with(known)) {
            private.push(folder);
        }
    }

    fn private_dirs(&self) -> Vec<PathBuf> {
        locked(&self.private_dirs).clone()
    }

    /// Removes the `TMPDIR` of a run that has finished, whichever process made it. This blocks.
    pub(crate) fn release_run(&self, run_id: &str) {
        tmpdir::release(self, run_id);
    }

    /// Runs a command that does nothing, as an agent in `cwd` would. Says whether git's configuration is guarded too.
    pub async fn probe(private_dirs: Vec<PathBuf>, cwd: &Path) -> Result<bool, String> {
        let (host, run_id) = (Arc::new(Self::new(private_dirs, Vec::new())), format!("probe-{}", std::process::id()));
        let ran = async {
            let policy = Policy::new(host.clone(), &run_id, cwd, cwd, false, &Sandbox::default())?;
            let (process, _output) = Process::shell(&policy, "exit 0")?;
            let exit = process.exit().await;
            process.kill();
            match exit.map_err(|error| error.to_string())? {
                Exit::Code(0) => Ok(host.can_carve_out()),
                _ => Err("a shell does not start in the sandbox. Check that bash or /bin/sh works".into()),
            }
        };
        let outcome = ran.await;
        host.release_run(&run_id);
        outcome
    }

    /// Whether the kernel can take a path back out of a writable folder.
    pub(crate) fn can_carve_out(&self) -> bool {
        #[cfg(target_os = "linux")]
        return self.launcher.namespace().is_some();
        #[cfg(target_os = "macos")]
        true
    }

    /// The variable's value, if it is an absolute path.
    pub(crate) fn path_in(&self, variable: &str) -> Option<PathBuf> {
        self.environment().path(variable)
    }

    fn environment(&self) -> &Environment {
        self.environment.get_or_init(|| Environment::new(std::env::vars_os().collect(), &self.secret_vars))
    }
}

#[cfg(test)]
impl Host {
    /// Stands `variables` in for the process's environment.
    pub(crate) fn with_environment(self, variables: Vec<(std::ffi::OsString, std::ffi::OsString)>) -> Self {
        Self { environment: Environment::new(variables, &self.secret_vars).into(), ..self }
    }

    /// Behaves as on a kernel that gives no mount namespace.
    #[cfg(target_os = "linux")]
    pub(crate) fn without_namespaces(self) -> Self {
        Self { launcher: linux::Launcher::without_namespaces(), ..self }
    }
}
