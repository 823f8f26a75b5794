//! The folder of one agent, `<run id>/<agent>`. The agent can write only to the checkout within it.
//!
//! A slot is built and taken apart under a temporary name, so one that has its real name is always whole.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{self, Path, PathBuf},
};

use convoke_proto::Worktree;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use crate::workspace::{Result, WorkspaceError, error::IoContext, files};

const CHECKOUT: &str = "checkout";

pub(super) struct Slot {
    folder: PathBuf,
}

/// What we know of a checkout, whether or not the journal has heard of it.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub worktree: Worktree,
    /// The commit that we last put on the branch. Any other commit there is the user's doing.
    pub imported: Option<String>,
}

impl Slot {
    pub(super) fn new(worktrees: &Path, run_id: &str, agent: u32) -> Result<Self> {
        let worktrees = path::absolute(worktrees).cannot("find", worktrees)?;
        Ok(Self { folder: worktrees.join(check_run_id(run_id)?).join(agent.to_string()) })
    }

    /// The slot of `worktree`, if its path is that of a checkout in `worktrees` and no symlink leads out of there.
    pub(super) fn holding(worktrees: &Path, worktree: &Worktree) -> Option<Self> {
        let folder = Path::new(&worktree.path).parent().filter(|_| Path::new(&worktree.path).ends_with(CHECKOUT))?;
        let run = folder.parent()?;
        let slot =
            Self::new(worktrees, run.file_name()?.to_str()?, folder.file_name()?.to_str()?.parse().ok()?).ok()?;
        let is_inside = run.parent()?.canonicalize().ok()? == worktrees.canonicalize().ok()?;
        (is_inside && !run.is_symlink() && !folder.is_symlink()).then_some(slot)
    }

    pub(super) fn checkout(&self) -> PathBuf {
        self.folder.join(CHECKOUT)
    }

    /// Our own git directory for the checkout. Its HEAD, refs and index stay as they were when the agent began.
    pub(super) fn shadow(&self) -> PathBuf {
        self.folder.join("git")
    }

    pub(super) fn receipt(&self) -> Result<Receipt> {
        let path = self.folder.join("receipt.json");
        fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).cannot("read", &path)
    }

    pub(super) fn save(&self, receipt: &Receipt) -> Result<()> {
        let path = self.folder.join("receipt.json");
        let save = || -> io::Result<File> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(receipt)?)?;
            Ok(file.persist(&path)?)
        };
        save().map(drop).cannot("write", &path)
    }

    /// Has `fill` build the slot under another name, and then moves it into place.
    pub(super) fn create(&self, fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        self.remove()?;
        let draft = self.temporary()?;
        let made = fill(&Self { folder: draft.path().to_owned() })
            .and_then(|()| fs::rename(draft.path(), &self.folder).cannot("create", &self.folder));
        drop(draft);
        self.remove_empty_run();
        made
    }

    /// Removes the slot, with whatever a process that died left of it.
    pub(super) fn remove(&self) -> Result<()> {
        if files::stat(&self.folder)?.is_some() {
            fs::rename(&self.folder, self.temporary()?.keep()).cannot("remove", &self.folder)?;
        }
        let prefix = self.temporary_prefix();
        for entry in fs::read_dir(self.run()).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                files::remove_folder(&entry.path())?;
            }
        }
        self.remove_empty_run();
        Ok(())
    }

    fn temporary(&self) -> Result<TempDir> {
        // The run's folder vanishes whenever another thread removes the last slot in it.
        let mut attempts = 0..100;
        loop {
            match fs::create_dir_all(self.run())
                .and_then(|()| TempDir::with_prefix_in(self.temporary_prefix(), self.run()))
            {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists)
                        && attempts.next().is_some() => {}
                made => return made.cannot("write to", self.run()),
            }
        }
    }

    fn temporary_prefix(&self) -> String {
        format!(".{}-", self.folder.file_name().unwrap_or_default().display())
    }

    fn run(&self) -> &Path {
        self.folder.parent().expect("a slot is in its run's folder")
    }

    fn remove_empty_run(&self) {
        // This fails, as it should, while the run has other slots.
        let _ = fs::remove_dir(self.run());
    }
}

/// A run's id names folders.
pub(crate) fn check_run_id(run_id: &str) -> Result<&str> {
    if run_id.is_empty() || !run_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err(WorkspaceError::RunId(run_id.to_owned()));
    }
    Ok(run_id)
}

/// Copies an index with its modification time, by which git knows the entries that are too recent to trust.
pub(crate) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let copy = || {
        fs::copy(from, to)?;
        File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
    };
    copy().cannot("copy", from)
}
