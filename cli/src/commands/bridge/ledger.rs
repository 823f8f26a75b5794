//! Which conversation each of a project's runs belongs to. What a conversation has been told, its own history says.

use std::{fs, io, path::PathBuf};

use convoke_coordinator::{Draft, export};
use serde::{Deserialize, Serialize};

use crate::config::Folders;

/// A file for each run, so that several hosts in one project never write over each other.
pub(super) struct Ledger(PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) conversation: String,
    /// Its result starts a turn.
    pub(super) wake: bool,
    /// No host has seen it come to rest, so the next to start tells the user of it.
    pub(super) unseen: bool,
}

impl Ledger {
    pub(super) fn of(folders: &Folders, cwd: &str, server: &str) -> Self {
        let key = blake3::hash(format!("{server} {cwd}").as_bytes()).to_hex();
        Self(folders.state.join("conversations").join(&key[..32]))
    }

    pub(super) fn get(&self, run_id: &str) -> Option<Claim> {
        serde_json::from_slice(&fs::read(self.file(run_id).ok()?).ok()?).ok()
    }

    pub(super) fn put(&self, run_id: &str, claim: &Claim) -> io::Result<()> {
        Draft::replace(&self.file(run_id)?, &serde_json::to_vec(claim)?)
    }

    /// If this fails, the user is at worst told of the run once too often, or finds it in the list of runs.
    pub(super) fn mark(&self, run_id: &str, unseen: bool) {
        if let Some(claim) = self.get(run_id).filter(|claim| claim.unseen != unseen) {
            self.put(run_id, &Claim { unseen, ..claim }).ok();
        }
    }

    pub(super) fn remove(&self, run_id: &str) {
        self.file(run_id).and_then(fs::remove_file).ok();
    }

    pub(super) fn all(&self) -> Vec<(String, Claim)> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string());
        names.filter_map(|run_id| self.get(&run_id).map(|claim| (run_id, claim))).collect()
    }

    fn file(&self, run_id: &str) -> io::Result<PathBuf> {
        export::folder_of(&self.0, run_id).ok_or_else(|| io::Error::other("the run has no usable id"))
    }
}
