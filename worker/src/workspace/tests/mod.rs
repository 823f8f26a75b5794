//! Tests against the real git command, in temporary folders and apart from the machine's git config.

mod apply;
mod checkouts;
mod layouts;
mod team;
mod tree;
mod untrusted;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

use convoke_proto::Worktree;
use git2::ConfigLevel;
use tempfile::TempDir;

use super::{Applied, Worktrees};

/// The only config outside the repositories. It defines a stand-in filter, and no identity.
pub(super) fn environment() -> [(&'static str, &'static str); 3] {
    [
        ("GIT_CONFIG_GLOBAL", concat!(env!("CARGO_MANIFEST_DIR"), "/src/workspace/tests/gitconfig")),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("XDG_CONFIG_HOME", "/nonexistent"),
    ]
}

/// Runs a shell script that must succeed, and gives its trimmed output.
#[track_caller]
fn sh(folder: impl AsRef<Path>, script: &str) -> String {
    let mut command = Command::new("sh");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(environment());
    let output = command.current_dir(folder).args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

const IDENTITY: &str = "git config user.name User; git config user.email user@example.com";
const FILES: &str = "mkdir src docs; seq 20 > a; seq 100 120 > src/b; echo c > docs/c; echo '*.log' > .gitignore";
const COMMIT: &str = "git add -A; git commit -qm commit";

struct Project {
    /// Holds `repo` and `state`.
    top: PathBuf,
    repo: PathBuf,
    worktrees: Worktrees,
    _folder: TempDir,
}

impl Project {
    fn new() -> Self {
        Self::with("", "")
    }

    /// A repository made with `init_options`, whose one commit holds [`FILES`] and what `setup` adds.
    fn with(init_options: &str, setup: &str) -> Self {
        let project = Self::empty();
        project.sh(&format!("git init -q {init_options}; {IDENTITY}; {FILES}\n{setup}\n{COMMIT}"));
        project
    }

    fn empty() -> Self {
        static ISOLATE: Once = Once::new();
        ISOLATE.call_once(|| {
            for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
                // SAFETY: every test passes through this `Once` before it uses libgit2.
                unsafe { git2::opts::set_search_path(level, "/nonexistent") }.unwrap();
            }
        });
        let folder = TempDir::new().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("repo")).unwrap();
        Self { repo: top.join("repo"), worktrees: Worktrees::new(top.join("state")), top, _folder: folder }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        sh(&self.repo, script)
    }

    #[track_caller]
    fn prepare(&self, agent: u32) -> Worktree {
        self.worktrees.prepare("run", agent, "Fix it!", &self.repo, None).unwrap().worktree
    }

    /// The work that is kept of an agent that ran `script`.
    #[track_caller]
    fn work(&self, agent: u32, script: &str) -> Worktree {
        let worktree = self.prepare(agent);
        sh(&worktree.path, script);
        self.worktrees.settle(&worktree).expect("the checkout is kept")
    }

    /// Names, kinds, permissions and contents of all that is below `folder`.
    fn snapshot(&self, folder: &str) -> String {
        let list =
            "find . -type d | sort; find . ! -type d -exec ls -ln {} + | sort; find . -type f -exec cksum {} + | sort";
        sh(self.top.join(folder), list)
    }
}

fn changed(paths: &[&str]) -> Applied {
    Applied::Changed(paths.iter().map(ToString::to_string).collect())
}

fn conflict(paths: &[&str]) -> Applied {
    Applied::Conflict(paths.iter().map(ToString::to_string).collect())
}
