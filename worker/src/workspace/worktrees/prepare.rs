use std::{
    fs,
    path::{Path, PathBuf},
};

use convoke_proto::Worktree;
use git2::{Oid, Repository};

use super::{
    Checkout, Worktrees,
    slot::{Receipt, Slot, copy_index},
};
use crate::workspace::{
    Result, WorkspaceError,
    error::IoContext,
    files,
    git::{
        self, Shadow, branch,
        directory::{self, Files},
    },
    root_of,
};

impl Worktrees {
    /// Gives an agent a private checkout of HEAD, or the one it already has, edits included.
    ///
    /// If the checkout of `existing` is gone, it is made again from its branch, or else from its base.
    pub fn prepare(
        &self,
        run_id: &str,
        agent: u32,
        label: &str,
        cwd: &Path,
        existing: Option<&Worktree>,
    ) -> Result<Checkout> {
        let cwd = cwd.canonicalize().cannot("find the git repository of", cwd)?;
        let root = root_of(&cwd);
        let slot = match existing.and_then(|existing| Slot::holding(&self.folder, existing)) {
            Some(slot) => slot,
            None => Slot::new(&self.folder, run_id, agent)?,
        };

        if files::stat(&slot.checkout())?.is_none() {
            let user = git::open(&root)?.ok_or_else(|| WorkspaceError::NoRepository(cwd.clone()))?;
            let earlier = slot.receipt().ok().map(|receipt| receipt.worktree).or_else(|| existing.cloned());
            let (branch, base, imported) = match earlier {
                Some(Worktree { branch, base, .. }) => {
                    let imported = branch::tip(&user, &branch)?;
                    (branch, git::parse_id(&user, &base)?, imported)
                }
                None => {
                    let head = git::head(&user)?.ok_or_else(|| WorkspaceError::NoCommit(root.clone()))?;
                    (branch::free_name(&user, &branch::name(run_id, agent, label))?, head, None)
                }
            };
            let worktree = Worktree {
                path: files::utf8(&slot.checkout())?,
                branch,
                repository: files::utf8(&root)?,
                base: base.to_string(),
                ..Worktree::default()
            };
            let receipt = Receipt { worktree, imported: imported.map(|id| id.to_string()) };
            slot.create(|draft| {
                check_out(draft, &user, &receipt.worktree.branch, imported.unwrap_or(base))?;
                draft.save(&receipt)
            })?;
        }

        let cwd = enter(&slot.checkout(), cwd.strip_prefix(&root).expect("the root is above the cwd"))?;
        Ok(Checkout { worktree: slot.receipt()?.worktree, cwd })
    }
}

fn check_out(slot: &Slot, user: &Repository, branch: &str, commit: Oid) -> Result<()> {
    let (ours, theirs, branch) = (slot.shadow(), slot.checkout().join(".git"), branch::full_name(branch));
    directory::create(&ours, user, &commit.to_string(), Files::Checkout)?;
    directory::create(&theirs, user, &format!("ref: {branch}"), Files::Checkout)?;
    directory::copy_refs(user, &[&ours, &theirs])?;
    files::write(&theirs.join(branch), format!("{commit}\n"))?;

    let shadow = Shadow::open(&ours, &slot.checkout())?;
    shadow.share_large_files(user)?;
    shadow.run(&ours.join("index"), &["read-tree", "--reset", "-u", "HEAD"], b"")?;
    copy_index(&ours.join("index"), &theirs.join("index"))
}

/// The folder at `path` in the checkout, which is made if no commit holds it. Failing that, the checkout's root.
pub(crate) fn enter(checkout: &Path, path: &Path) -> Result<PathBuf> {
    if path.as_os_str().is_empty() || files::obstacle(checkout, &path.join("file"))?.is_some() {
        return Ok(checkout.to_owned());
    }
    let folder = checkout.join(path);
    fs::create_dir_all(&folder).cannot("create", &folder)?;
    Ok(folder)
}
