//! Reads commits out of a checkout's `.git`, which the agent wrote. Only libgit2 opens it, and that runs nothing.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use git2::{Oid, Repository};

use crate::workspace::{
    Result, WorkspaceError,
    error::IoContext,
    files,
    git::{self, Shadow, directory, objects},
};

/// The commits that an agent left.
pub(crate) struct History {
    pub head: Oid,
    /// New commits that `head` does not lead to, each with the name of its branch, tag or stash entry.
    pub aside: Vec<(String, Oid)>,
    /// Whether the agent stored anything in git, be it only by staging a file or in a commit that it then dropped.
    pub has_objects: bool,
    /// Tracked files that are absent because the checkout is sparse.
    pub sparse: HashSet<PathBuf>,
}

impl History {
    pub(crate) fn empty(head: Oid) -> Self {
        Self { head, aside: Vec::new(), has_objects: false, sparse: HashSet::new() }
    }

    /// Reads the history of `checkout`, and copies its new commits into the user's objects.
    pub(crate) fn fetch(checkout: &Path, shadow: &Shadow, user: &Repository) -> Result<Self> {
        let folder = checkout.join(".git");
        let has_objects = examine(&folder, user)?;
        let agent = Repository::open_bare(&folder)?;
        let head = git::head(&agent)?.ok_or(WorkspaceError::Untrusted("has no commit checked out"))?;

        let mut tips = Vec::new();
        let mut known: HashSet<_> = shadow.repository.references()?.flatten().filter_map(|old| old.target()).collect();
        for reference in agent.references()? {
            let reference = reference?;
            let is_new = reference.target().is_some_and(|id| !known.contains(&id));
            if is_new && !reference.is_remote() && reference.name_bytes() != b"refs/stash" {
                let name = String::from_utf8_lossy(reference.shorthand_bytes()).into_owned();
                tips.push((name, reference.peel_to_commit()?.id()));
            }
        }
        // Asking libgit2 for a log that is not there would create it.
        if folder.join("logs/refs/stash").exists() {
            let stash = agent.reflog("refs/stash")?;
            tips.extend(
                stash.iter().enumerate().map(|(number, entry)| (format!("stash@{{{number}}}"), entry.id_new())),
            );
        }
        known.insert(head);
        let mut aside = Vec::new();
        for (name, id) in tips {
            if known.insert(id) && !agent.graph_descendant_of(head, id)? {
                aside.push((name, id));
            }
        }
        objects::copy(&agent, user, aside.iter().map(|(_, id)| *id).chain([head]))?;

        let mut sparse = HashSet::new();
        if folder.join("info/sparse-checkout").exists() {
            let unchecked = shadow.tracked(&folder.join("index"), true)?;
            sparse.extend(unchecked.into_iter().filter(|file| file.is_skipped).map(|file| file.path));
        }
        Ok(Self { head, aside, has_objects, sparse })
    }
}

/// Refuses a git directory that would lead a reader elsewhere, and tells whether it holds objects of its own.
fn examine(folder: &Path, user: &Repository) -> Result<bool> {
    if !files::stat(folder)?.is_some_and(|found| found.is_dir()) {
        return Err(WorkspaceError::Untrusted("was removed or replaced"));
    }
    let (objects, alternates) = (folder.join("objects"), folder.join("objects/info/alternates"));
    let mut has_objects = false;
    for file in files::files_below(folder)? {
        let is_regular = files::stat(&file)?.is_none_or(|found| found.is_file());
        if file == folder.join("commondir") || !(is_regular || file.starts_with(folder.join("hooks"))) {
            return Err(WorkspaceError::Untrusted("points outside itself"));
        }
        // What a partial clone fetches on demand is not the agent's work.
        let is_fetched = file.with_extension("promisor").exists();
        has_objects |= file.starts_with(&objects) && !file.starts_with(objects.join("info")) && !is_fetched;
        has_objects |= file.starts_with(folder.join("modules"));
    }
    if alternates.exists() && fs::read(&alternates).cannot("read", &alternates)? != directory::alternates(user) {
        return Err(WorkspaceError::Untrusted("borrows from another repository"));
    }
    Ok(has_objects)
}
