//! A little disk space, held back for when there is no other: even reading the database, or deleting a run, takes some.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use crate::{Result, StoreError};

/// Room for the write-ahead log's index and a small commit.
const BYTES: usize = 256 << 10;

pub(super) struct Reserve(PathBuf);

impl Reserve {
    pub(super) fn in_folder(folder: &Path) -> Self {
        Self(folder.join("reserve"))
    }

    /// Sets the space aside, if it is not and there is enough.
    pub(super) fn hold(&self) {
        if File::create_new(&self.0).is_ok_and(|mut file| file.write_all(&vec![0; BYTES]).is_err()) {
            fs::remove_file(&self.0).ok();
        }
    }

    /// Gives the space up for a second try, if `work` seems to have failed for want of it.
    pub(super) fn spend_on<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(StoreError::Full(_) | StoreError::Unusable { .. }) if fs::remove_file(&self.0).is_ok() => work(),
            done => done,
        }
    }
}
