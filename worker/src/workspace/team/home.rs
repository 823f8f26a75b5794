//! Bringing work that a server holds into the user's repository, as a branch.

use std::path::{Path, PathBuf};

use convoke_proto::{FetchObjectsRequest, Snapshot, Worktree};
use git2::{Oid, Repository};

use super::{Link, id, ids};
use crate::{
    sync::blocking,
    workspace::{
        self, Applied, Result, WorkspaceError, files,
        git::{self, Shadow, branch, objects, packs::Durable},
        root_of,
    },
};

/// Gives the work as a branch of the repository that it came from or, on another machine, of the one around `cwd`.
pub async fn bring_home(link: &Link, snapshot: &Snapshot, work: &Worktree, cwd: &Path) -> Result<Worktree> {
    let (user, root) = home_of(work, cwd)?.ok_or_else(|| WorkspaceError::NoHome(cwd.to_owned()))?;
    let (commit, base) = (id(&work.commit)?, id(&work.base)?);
    let has = |commit: Oid| user.find_commit(commit).is_ok();
    let mut fetched = None;
    if !has(commit) || !has(base) {
        let mut haves = vec![snapshot.head.clone(), snapshot.commit.clone(), work.base.clone()];
        haves.extend(git::head(&user)?.map(|head| head.to_string()));
        haves.retain(|have| id(have).is_ok_and(has));
        // The server has no history beyond a shallow snapshot's, and a repository must not be left with a gap in its own.
        if !has(id(&snapshot.head)?) && !ids(&snapshot.shallow)?.is_empty() {
            return Err(WorkspaceError::NoBase(snapshot.head.clone()));
        }
        let request = FetchObjectsRequest { store: work.store.clone(), commits: vec![work.commit.clone()], haves };
        let shadow = Shadow::of_user(&user, &root, commit)?;
        let folder = shadow.scratch().to_owned();
        fetched = Some((link.fetch(request, &folder).await?, shadow));
    }

    let mut work = Worktree { repository: files::utf8(&root)?, ..work.clone() };
    blocking(move || {
        if let Some((pack, shadow)) = fetched {
            shadow.unpack(pack, Durable::No)?;
            objects::copy(&shadow.repository, &user, [commit])?;
        }
        work.branch = place(&user, &work.branch, commit)?;
        Ok(work)
    })
    .await
}

/// Applies work that has been brought home. A run's head may have been applied before it moved on, and later edits to the
/// same lines would then conflict with its own earlier ones, so the last one applied is remembered.
pub fn apply(work: &Worktree) -> Result<Applied> {
    let (user, name) = (git::reopen(&work.repository)?, applied_ref(&work.branch));
    let mut applied = workspace::apply(work)?;
    let Some(tip) = branch::tip(&user, &work.branch)? else { return Ok(applied) };
    if let (Applied::Conflict(_), Some(last)) = (&applied, git::optional(user.refname_to_id(&name))?)
        && user.graph_descendant_of(tip, last)?
    {
        applied = workspace::apply(&Worktree { base: last.to_string(), ..work.clone() })?;
    }
    if let Applied::Changed(_) = applied {
        user.reference(&name, tip, true, "convoke: apply")?;
    }
    Ok(applied)
}

fn applied_ref(branch: &str) -> String {
    format!("refs/convoke/applied/{}", branch.replace('/', "-"))
}

/// Deletes the branch that [`bring_home`] made, if it made one.
pub fn delete_branch(work: &Worktree, cwd: &Path) -> Result<()> {
    let Some((user, _)) = home_of(work, cwd)? else { return Ok(()) };
    spellings(&work.branch).iter().try_for_each(|name| branch::delete(&user, name))?;
    git::optional(user.find_reference(&applied_ref(&work.branch)))?.map_or(Ok(()), |mut it| Ok(it.delete()?))
}

fn home_of(work: &Worktree, cwd: &Path) -> Result<Option<(Repository, PathBuf)>> {
    let recorded = Some(PathBuf::from(&work.repository)).filter(|root| root.is_absolute());
    for root in recorded.into_iter().chain([root_of(cwd)]) {
        if let Some(user) = git::open(&root)? {
            return Ok(Some((user, root)));
        }
    }
    Ok(None)
}

/// The second is for a repository that has a branch named `convoke`.
fn spellings(branch: &str) -> [String; 2] {
    [branch.to_owned(), branch.replace('/', "-")]
}

/// The branch that holds `commit`. One that is there already is moved only forward, and never from under the user.
fn place(user: &Repository, wanted: &str, commit: Oid) -> Result<String> {
    if !branch::is_ours(wanted) {
        return Err(WorkspaceError::Malformed(wanted.to_owned(), "the name of a branch of kept work"));
    }
    let mut name = None;
    for existing in spellings(wanted) {
        let Some(tip) = branch::tip(user, &existing)? else { continue };
        if tip == commit || user.graph_descendant_of(tip, commit)? {
            return Ok(existing);
        }
        if user.graph_descendant_of(commit, tip)? && !branch::is_checked_out(user, &existing)? {
            name = Some(existing);
        }
    }
    let name = name.map_or_else(|| branch::free_name(user, wanted), Ok)?;
    user.reference(&branch::full_name(&name), commit, true, "convoke: bring a run's work home")?;
    Ok(name)
}
