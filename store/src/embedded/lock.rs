//! Ownership of a run as an OS file lock, which the kernel releases the moment its process dies.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{Result, error::io_error};

pub(super) struct RunLock {
    file: File,
    path: PathBuf,
}

impl RunLock {
    pub(super) fn acquire(path: &Path) -> Result<Option<Self>> {
        let file = File::options().append(true).create(true).open(path).map_err(|error| io_error(path, &error))?;
        loop {
            if granted(path, file.try_lock())? {
                return Ok(Some(Self { file, path: path.to_owned() }));
            }
            // Those who only look hold a shared lock for an instant, and must not be taken for an owner.
            if Self::is_held(path)? {
                return Ok(None);
            }
            std::thread::yield_now();
        }
    }

    pub(super) fn is_held(path: &Path) -> Result<bool> {
        match File::open(path) {
            Ok(file) => Ok(!granted(path, file.try_lock_shared())?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(io_error(path, &error)),
        }
    }

    pub(super) fn remove_file(&self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|error| io_error(&self.path, &error))
    }

    /// Closing the file is not enough: a child process between fork and exec shares it, and would keep the lock.
    pub(super) fn release(&self) {
        self.file.unlock().ok();
    }
}

fn granted(path: &Path, attempt: std::result::Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(io_error(path, &error)),
    }
}
