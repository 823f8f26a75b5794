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
mod tmpdir;
mod watchdog;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use environment::Environment;
pub use leeway::Leeway;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;
pub(crate) use policy::Policy;
pub(crate) use process::{Exit, Process};
use watchdog::Watchdog;

/// What the sandboxes of one process share. It does nothing until a tool runs.
pub struct Host {
    private_dirs: Vec<PathBuf>,
    secret_vars: Vec<String>,
    environment: OnceLock<Environment>,
    launcher: platform::Launcher,
    watchdog: Arc<Watchdog>,
}

impl Host {
    /// `private_dirs` are Convoke's own folders, and `secret_vars` name the variables that hold configured keys.
    pub fn new(private_dirs: Vec<PathBuf>, secret_vars: Vec<String>) -> Self {
        Self {
            private_dirs: private_dirs.into_iter().map(|dir| std::path::absolute(&dir).unwrap_or(dir)).collect(),
            secret_vars,
            environment: OnceLock::new(),
            launcher: platform::Launcher::default(),
            watchdog: Arc::default(),
        }
    }

    /// Removes the `TMPDIR` of a run that has finished, whichever process made it. This blocks.
    pub fn release_run(&self, run_id: &str) {
        tmpdir::release(self, run_id);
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

    /// Whether the kernel can take a path back out of a writable folder.
    pub(crate) fn can_carve_out(&self) -> bool {
        #[cfg(target_os = "linux")]
        return self.launcher.namespace().is_some();
        #[cfg(target_os = "macos")]
        true
    }
}
