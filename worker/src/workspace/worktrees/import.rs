//! Puts a checkout's work on a branch of the user's repository.

use git2::{Oid, Repository, Signature};

use super::{history::History, slot::Receipt};
use crate::workspace::{
    Result,
    git::{self, Shadow, branch, objects},
};

const SUBJECT: &str = "Keep an agent's uncommitted work\n";
const LOG_MESSAGE: &str = "convoke: import an agent's work";

/// Makes the receipt's branch hold `history` with `tree` on top, and notes that in the receipt.
pub(super) fn import(
    user: &Repository,
    shadow: &Shadow,
    history: &History,
    tree: Oid,
    receipt: &mut Receipt,
) -> Result<()> {
    let name = &mut receipt.worktree.branch;
    let current = branch::tip(user, name)?;
    let last = receipt.imported.as_deref().map(|id| git::parse_id(user, id)).transpose()?;
    let tip = commit(user, shadow, history, tree, last.into_iter().chain(current))?;

    match current {
        // There is nothing new, so the branch stays wherever the user has taken it.
        Some(current) if current == tip || last == Some(tip) => {}
        Some(current)
            if last == Some(current) && supersedes(user, tip, current)? && !branch::is_checked_out(user, name)? =>
        {
            user.reference_matching(&branch::full_name(name), tip, true, current, LOG_MESSAGE)?;
        }
        _ => {
            *name = branch::free_name(user, name)?;
            user.reference(&branch::full_name(name), tip, false, LOG_MESSAGE)?;
        }
    }
    receipt.imported = Some(tip.to_string());
    Ok(())
}

/// Whether moving a branch from `old` to `new` drops no commit, but for our own of what was then uncommitted.
fn supersedes(user: &Repository, new: Oid, old: Oid) -> Result<bool> {
    let commit = user.find_commit(old)?;
    let kept = if commit.message_bytes().starts_with(SUBJECT.as_bytes()) { commit.parent_id(0)? } else { old };
    Ok(new == kept || user.graph_descendant_of(new, kept)?)
}

/// A commit of `tree` that leads to all of `history`: the agent's own, one of `earlier`, or else a new one.
fn commit(
    user: &Repository,
    shadow: &Shadow,
    history: &History,
    tree: Oid,
    earlier: impl Iterator<Item = Oid>,
) -> Result<Oid> {
    if history.aside.is_empty() && user.find_commit(history.head)?.tree_id() == tree {
        return Ok(history.head);
    }
    let parents: Vec<_> = [history.head].into_iter().chain(history.aside.iter().map(|(_, id)| *id)).collect();
    let mut earlier = earlier.filter_map(|id| user.find_commit(id).ok());
    if let Some(same) = earlier.find(|old| old.tree_id() == tree && old.parent_ids().eq(parents.iter().copied())) {
        return Ok(same.id());
    }

    let mut message = String::from(SUBJECT);
    if !history.aside.is_empty() {
        message += "\nThe further parents hold commits that it set aside. Their changes are not merged.\n\n";
        message.extend(history.aside.iter().map(|(name, id)| format!("{id} {name}\n")));
    }
    let author = user.signature().or_else(|_| Signature::now(git::NAME, git::EMAIL))?;
    let source = &shadow.repository;
    let parents = parents.into_iter().map(|id| source.find_commit(id)).collect::<Result<Vec<_>, _>>()?;
    let id = source.commit(None, &author, &author, &message, &source.find_tree(tree)?, &Vec::from_iter(&parents))?;
    objects::copy(source, user, [id])?;
    Ok(id)
}
