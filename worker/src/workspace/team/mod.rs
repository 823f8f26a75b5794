//! Workspaces that travel: a client's snapshot, the server's depot of objects, a worker's checkouts, and the way home.
//!
//! Every state of the files is a commit. A snapshot's parent is the user's HEAD; a call's edits have as parents the
//! run's head when it began, then any commits that the agent made itself.

mod checkout;
mod depot;
mod desk;
mod home;
mod link;
mod mirror;
mod pool;
mod scan;
mod snapshot;

use git2::{ObjectFormat, Oid};

pub use self::{
    depot::{Depot, Drift},
    home::{apply, bring_home, delete_branch},
    link::Link,
    pool::Checkouts,
    snapshot::{Upload, upload},
};
pub(crate) use self::{
    desk::{Desk, Preview, RunFiles},
    mirror::MergeResult,
};
use super::{Result, WorkspaceError, git::branch};

/// The reason for keeping an earlier try's edits when its call has since succeeded without making any.
pub const SUPERSEDED: &str = "the edits of an earlier try, which the agent then did without";

pub(crate) fn branch_name(run_id: &str, agent: u32, label: &str) -> String {
    branch::name(run_id, agent, label)
}

/// An object's whole id. They come from other machines, and go into file names and the input of git.
fn id(text: &str) -> Result<Oid> {
    let format = match text.len() {
        40 => Some(ObjectFormat::Sha1),
        64 => Some(ObjectFormat::Sha256),
        _ => None,
    };
    let parsed = format.and_then(|format| Oid::from_str_ext(text, format).ok());
    parsed.ok_or_else(|| WorkspaceError::Malformed(text.chars().take(80).collect(), "the id of a git object"))
}

fn ids<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Vec<Oid>> {
    texts.into_iter().map(|text| id(text)).collect()
}

fn texts(ids: &[Oid]) -> Vec<String> {
    ids.iter().map(Oid::to_string).collect()
}

fn format_of(id: Oid) -> ObjectFormat {
    if id.as_bytes().len() == 32 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
}

/// The commits of a snapshot that its store must have.
fn commits_of(snapshot: &convoke_proto::Snapshot) -> Result<Vec<Oid>> {
    ids([&snapshot.commit, &snapshot.head].into_iter().chain(snapshot.refs.values()))
}
