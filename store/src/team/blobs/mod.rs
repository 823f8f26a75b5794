//! The coordinators' blob folder.
//!
//! ```text
//! id                  ties the folder to its Redis
//! live/RUN/HASH       the large values of a run that has not finished
//! finished/RUN.db     a finished run's archive
//! ```

mod service;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use convoke_proto::{BlobRef, CallRef, TranscriptEntry};
use tempfile::NamedTempFile;

use super::archive::Archive;
use crate::{Result, StoreError, blocking, error::io_error};

/// The folder itself, or a client of a coordinator that has it.
#[async_trait]
pub trait Blobs: Send + Sync + 'static {
    async fn put(&self, run_id: &str, bytes: Vec<u8>) -> Result<()>;

    async fn get(&self, blob: BlobRef) -> Result<Vec<u8>>;

    async fn archived_transcript(&self, call: CallRef) -> Result<Vec<TranscriptEntry>>;
}

#[derive(Clone)]
pub struct BlobFolder(Arc<Path>);

impl BlobFolder {
    pub fn open(path: &Path) -> Result<Self> {
        make_folder(&path.join("live"))?;
        make_folder(&path.join("finished"))?;
        Ok(Self(path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Made up by whoever asks first.
    pub(super) fn id(&self) -> Result<String> {
        let path = self.0.join("id");
        let read = || -> io::Result<String> {
            if !path.exists() {
                let mut fresh = NamedTempFile::new_in(&self.0)?;
                write!(fresh, "{:032x}", fastrand::u128(..))?;
                fresh.as_file().sync_all()?;
                fresh.persist_noclobber(&path).ok();
            }
            fs::read_to_string(&path)
        };
        read().map_err(|error| io_error(&path, &error))
    }

    pub(super) fn write(&self, run_id: &str, bytes: &[u8]) -> Result<()> {
        let folder = self.live(run_id)?;
        let path = folder.join(blake3::hash(bytes).to_string());
        if path.exists() {
            return Ok(());
        }
        let mut draft = self.draft(run_id)?;
        draft.write_all(bytes).map_err(|error| io_error(&folder, &error))?;
        publish(draft, &path)
    }

    pub(super) fn read(&self, blob: &BlobRef) -> Result<Vec<u8>> {
        let folder = self.live(&blob.run_id)?;
        let damaged = |path, cause: &str| StoreError::Corrupt { path, cause: cause.into() };
        let hash = blake3::Hash::from_slice(&blob.hash).map_err(|_| damaged(folder.clone(), "a blob has no name"))?;
        let path = folder.join(hash.to_string());
        match fs::read(&path) {
            Ok(bytes) if blake3::hash(&bytes) == hash => Ok(bytes),
            Ok(_) => Err(damaged(path, "it does not match its hash")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(damaged(path, "it is missing")),
            Err(error) => Err(io_error(&path, &error)),
        }
    }

    /// A file for [`publish`]. If its process dies first, it goes when the run's blobs do.
    pub(super) fn draft(&self, run_id: &str) -> Result<NamedTempFile> {
        let folder = self.live(run_id)?;
        make_folder(&folder)?;
        NamedTempFile::new_in(&folder).map_err(|error| io_error(&folder, &error))
    }

    pub(super) fn archive_path(&self, run_id: &str) -> Result<PathBuf> {
        Ok(self.0.join("finished").join(format!("{}.db", file_name(run_id)?)))
    }

    pub(super) async fn with_archive<T: Send + 'static>(
        &self,
        run_id: &str,
        read: impl FnOnce(&Archive) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.archive_path(run_id)?;
        blocking(move || read(&Archive::open(path)?)).await
    }

    pub(super) fn remove_blobs(&self, run_id: &str) -> Result<()> {
        let folder = self.live(run_id)?;
        removed(&folder, fs::remove_dir_all(&folder))
    }

    pub(super) fn remove_archive(&self, run_id: &str) -> Result<()> {
        let path = self.archive_path(run_id)?;
        removed(&path, fs::remove_file(&path))
    }

    fn live(&self, run_id: &str) -> Result<PathBuf> {
        Ok(self.0.join("live").join(file_name(run_id)?))
    }
}

#[async_trait]
impl Blobs for BlobFolder {
    async fn put(&self, run_id: &str, bytes: Vec<u8>) -> Result<()> {
        let (folder, run_id) = (self.clone(), run_id.to_owned());
        blocking(move || folder.write(&run_id, &bytes)).await
    }

    async fn get(&self, blob: BlobRef) -> Result<Vec<u8>> {
        let folder = self.clone();
        blocking(move || folder.read(&blob)).await
    }

    async fn archived_transcript(&self, call: CallRef) -> Result<Vec<TranscriptEntry>> {
        self.with_archive(&call.run_id, move |archive| archive.transcript(call.call)).await
    }
}

/// Puts a whole file in place, safe on the disk before Redis is told of it.
pub(super) fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    let put = || -> io::Result<()> {
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        path.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())
    };
    put().map_err(|error| io_error(path, &error))
}

fn make_folder(path: &Path) -> Result<()> {
    crate::make_private_folder(path).map_err(|error| io_error(path, &error))
}

fn file_name(run_id: &str) -> Result<&str> {
    let plain = !run_id.is_empty() && run_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if plain { Ok(run_id) } else { Err(StoreError::Unfit(format!("{run_id:?} is not a run's id"))) }
}

fn removed(path: &Path, attempt: io::Result<()>) -> Result<()> {
    match attempt {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(io_error(path, &error)),
        _ => Ok(()),
    }
}
