//! The branches that hold kept work in the user's repository.

use git2::{Oid, Repository};

use super::optional;
use crate::workspace::{Result, WorkspaceError};

const MAX_SLUG: usize = 40;

/// The branch for an agent. Its number makes it unique in the run; its label only helps the reader.
pub(crate) fn name(run_id: &str, agent: u32, label: &str) -> String {
    let words = label.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG);
    format!("convoke/{run_id}/{agent}-{slug}").trim_end_matches('-').to_owned()
}

pub(crate) fn is_ours(branch: &str) -> bool {
    branch.starts_with("convoke/") || branch.starts_with("convoke-")
}

pub(crate) fn full_name(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub(crate) fn tip(repository: &Repository, branch: &str) -> Result<Option<Oid>> {
    optional(repository.refname_to_id(&full_name(branch)))
}

/// `wanted`, or the nearest name that is free.
pub(crate) fn free_name(repository: &Repository, wanted: &str) -> Result<String> {
    let mut stem = wanted.to_owned();
    // Git cannot hold both `convoke` and `convoke/x`.
    for (slash, _) in wanted.match_indices('/') {
        if tip(repository, &wanted[..slash])?.is_some() {
            stem = wanted.replace('/', "-");
            break;
        }
    }
    for name in [stem.clone()].into_iter().chain((2..100).map(|number| format!("{stem}.{number}"))) {
        if tip(repository, &name)?.is_none() {
            return Ok(name);
        }
    }
    Err(WorkspaceError::NoBranchName(stem))
}

/// Deletes a branch of ours, if it is there.
pub(crate) fn delete(repository: &Repository, branch: &str) -> Result<()> {
    if is_ours(branch)
        && let Some(mut reference) = optional(repository.find_reference(&full_name(branch)))?
    {
        if is_checked_out(repository, branch)? {
            return Err(WorkspaceError::CheckedOut(branch.to_owned()));
        }
        reference.delete()?;
    }
    Ok(())
}

/// Whether any of the user's worktrees is on `branch`.
pub(crate) fn is_checked_out(repository: &Repository, branch: &str) -> Result<bool> {
    let name = full_name(branch);
    let is_on_it = |repository: &Repository| {
        repository.find_reference("HEAD").is_ok_and(|head| head.symbolic_target_bytes() == Some(name.as_bytes()))
    };
    let common = repository.commondir();
    let linked = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
    Ok(is_on_it(&Repository::open(common)?)
        || linked.filter_map(|entry| Repository::open_bare(entry.path()).ok()).any(|linked| is_on_it(&linked)))
}
