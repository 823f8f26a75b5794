use std::{
    fs::{self, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::Serialize;
use tempfile::NamedTempFile;

/// A file that takes its place by a rename: nobody reads half of it, and a link at that place is not written through.
pub struct Draft {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl Draft {
    pub(crate) fn new(path: PathBuf) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { file: BufWriter::new(file), path })
    }

    /// Replaces a file that cannot be made again, so it reaches the disk before the old one goes.
    pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut draft = Self::new(path.to_owned())?;
        draft.write_all(bytes).and_then(|()| draft.file.flush())?;
        draft.file.get_ref().as_file().sync_all()?;
        draft.finish()
    }

    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    pub(crate) fn write_lines(&mut self, values: &[impl Serialize]) -> io::Result<()> {
        values.iter().try_for_each(|value| {
            serde_json::to_writer(&mut self.file, value)?;
            self.write_all(b"\n")
        })
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.file.into_inner()?.persist(self.path)?;
        Ok(())
    }
}
