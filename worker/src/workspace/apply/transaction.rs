//! Changes working files all together or not at all.
//!
//! New contents are first written to a folder beside them, and then moved into place. A process that is killed meanwhile
//! leaves each file old or new, and applying again does the rest.

use std::{
    env,
    ffi::OsString,
    fs::{self, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::Plan;
use crate::workspace::{Result, WorkspaceError, error::IoContext, files, git::Shadow};

pub(super) fn carry_out(plan: &Plan, shadow: &Shadow) -> Result<()> {
    if plan.writes.is_empty() && plan.deletes.is_empty() {
        return Ok(());
    }
    let stage = TempDir::with_prefix_in(".convoke-apply-", plan.root).cannot("write to", plan.root)?;
    files::write(&stage.path().join(".gitignore"), "*\n")?;
    let mut prefix = OsString::from("--prefix=");
    prefix.push(stage.path().join("new/"));
    shadow.run(&shadow.index_of(plan.writes.iter())?, &["checkout-index".into(), "--all".into(), prefix], b"")?;

    let mut transaction = Transaction { plan, stage: stage.path(), done: Vec::new() };
    if let Err(cause) = transaction.run() {
        return Err(match transaction.undo() {
            Ok(()) => cause,
            Err(_) => WorkspaceError::HalfApplied { cause: Box::new(cause), saved: stage.keep() },
        });
    }
    // As git does, remove the folders that are now empty, but not from under the user's shell.
    let cwd = env::current_dir().unwrap_or_default();
    for path in &plan.deletes {
        for folder in files::parents(path) {
            let is_real = files::stat_within(plan.root, folder).is_ok_and(|found| found.is_some());
            let folder = plan.root.join(folder);
            if !is_real || folder == cwd || fs::remove_dir(folder).is_err() {
                break;
            }
        }
    }
    Ok(())
}

struct Transaction<'a> {
    plan: &'a Plan<'a>,
    stage: &'a Path,
    done: Vec<Step>,
}

enum Step {
    Saved { original: PathBuf, copy: PathBuf },
    MadeFile(PathBuf),
    MadeFolder(PathBuf),
}

impl Transaction<'_> {
    fn run(&mut self) -> Result<()> {
        let Plan { root, ours, deletes, writes } = self.plan;
        for path in deletes {
            self.check_unchanged(path)?;
            self.save(&root.join(path), |from, to| fs::rename(from, to))?;
        }
        for path in writes.keys() {
            let (new, target) = (self.stage.join("new").join(path), root.join(path));
            // Git leaves out the names that it holds to be unsafe, such as other spellings of `.git`.
            let staged = files::stat(&new)?.ok_or_else(|| WorkspaceError::ForbiddenPath(path.clone()))?;
            if let Some(old) = ours.seen.get(path) {
                self.check_unchanged(path)?;
                keep_permissions(old, &staged, &new)?;
                // With a link, the file is never absent. Not every file system has them.
                self.save(&target, |from, to| fs::hard_link(from, to).or_else(|_| fs::rename(from, to)))?;
                fs::rename(&new, &target).cannot("write", &target)?;
            } else {
                self.make_room(path)?;
                fs::rename(&new, &target).cannot("write", &target)?;
                self.done.push(Step::MadeFile(target));
            }
        }
        Ok(())
    }

    fn check_unchanged(&self, path: &Path) -> Result<()> {
        let identity = |found: &Metadata| (found.ino(), found.len(), found.mode(), found.modified().ok());
        if files::stat_within(self.plan.root, path)?.as_ref().map(identity)
            == self.plan.ours.seen.get(path).map(identity)
        {
            Ok(())
        } else {
            Err(WorkspaceError::ChangedMeanwhile(path.to_owned()))
        }
    }

    /// Makes the folders for a new file, and moves away a folder without files that has its name.
    fn make_room(&mut self, path: &Path) -> Result<()> {
        let root = self.plan.root;
        for folder in files::parents(path).collect::<Vec<_>>().into_iter().rev().map(|folder| root.join(folder)) {
            if !files::stat(&folder)?.is_some_and(|found| found.is_dir()) {
                fs::create_dir(&folder).cannot("create", &folder)?;
                self.done.push(Step::MadeFolder(folder));
            }
        }
        let target = root.join(path);
        match files::stat(&target)? {
            None => Ok(()),
            Some(found) if found.is_dir() && files::files_below(&target)?.is_empty() => {
                self.save(&target, |from, to| fs::rename(from, to))
            }
            Some(_) => Err(WorkspaceError::ChangedMeanwhile(path.to_owned())),
        }
    }

    fn save(&mut self, original: &Path, how: fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
        let name = original.file_name().unwrap_or_default();
        let copy = self.stage.join(format!("old-{}-{:.40}", self.done.len(), name.to_string_lossy()));
        how(original, &copy).cannot("replace", original)?;
        self.done.push(Step::Saved { original: original.to_owned(), copy });
        Ok(())
    }

    fn undo(self) -> io::Result<()> {
        self.done.into_iter().rev().try_for_each(|step| match step {
            Step::Saved { original, copy } => fs::rename(copy, original),
            Step::MadeFile(path) => fs::remove_file(path),
            Step::MadeFolder(path) => fs::remove_dir(path),
        })
    }
}

/// Git knows only whether a file is executable. A private file stays private.
fn keep_permissions(old: &Metadata, new: &Metadata, path: &Path) -> Result<()> {
    if !(old.is_file() && new.is_file()) {
        return Ok(());
    }
    let mode = match (old.mode() & 0o100, new.mode() & 0o100) {
        (0, 0o100) => old.mode() | (old.mode() & 0o444) >> 2,
        (0o100, 0) => old.mode() & !0o111,
        _ => old.mode(),
    };
    if mode == new.mode() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & 0o777)).cannot("set the permissions of", path)
}
