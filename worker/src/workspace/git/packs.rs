//! Packs of objects, which is how they travel. A pack is kept in a temporary file on its way.

use std::{
    fs::File,
    io::Seek,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
};

use git2::Oid;

use super::{Shadow, objects::PACK_FROM};
use crate::workspace::{Result, error::IoContext};

/// Whether what is written must survive a loss of power.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durable {
    Yes,
    No,
}

impl Shadow {
    /// A line for each object of `commits` that `haves` do not lead to: its id and path, or `?` and a missing one's id.
    pub(crate) fn list_objects(&self, commits: &[Oid], haves: &[Oid]) -> Result<Vec<u8>> {
        let args = ["rev-list", "--objects", "--missing=print", "--stdin"];
        self.run(&self.no_index(), &args, &self.range(commits, haves)?)
    }

    /// Fails unless all that `commits` lead to is here.
    pub(crate) fn check_whole(&self, commits: &[Oid], haves: &[Oid]) -> Result<()> {
        self.run(&self.no_index(), &["rev-list", "--objects", "--quiet", "--stdin"], &self.range(commits, haves)?)?;
        Ok(())
    }

    /// Packs the objects on these lines of [`Self::list_objects`].
    pub(crate) fn pack_listed(&self, lines: &[u8]) -> Result<File> {
        self.pack(&[], lines)
    }

    /// Packs the objects of `commits` that `haves` do not lead to.
    pub(crate) fn pack_range(&self, commits: &[Oid], haves: &[Oid]) -> Result<File> {
        self.pack(&["--revs"], &self.range(commits, haves)?)
    }

    /// Adds a pack's objects to the repository.
    pub(crate) fn unpack(&self, mut pack: File, durable: Durable) -> Result<()> {
        let mut count = [0; 4];
        pack.read_exact_at(&mut count, 8).and_then(|()| pack.rewind()).cannot("read a pack in", self.scratch())?;
        let is_small = (u32::from_be_bytes(count) as usize) < PACK_FROM;
        let args = if is_small { ["unpack-objects", "-q"] } else { ["index-pack", "--stdin"] };
        self.run_with(&self.no_index(), &args, b"", |command: &mut Command| {
            let fsync = if durable == Durable::Yes { "all" } else { "none" };
            command.stdin(pack).env("GIT_CONFIG_COUNT", "1");
            command.envs([("GIT_CONFIG_KEY_0", "core.fsync"), ("GIT_CONFIG_VALUE_0", fsync)]);
        })?;
        Ok(self.repository.odb()?.refresh()?)
    }

    fn pack(&self, more: &[&str], input: &[u8]) -> Result<File> {
        let mut pack = spool(self.scratch())?;
        let output = pack.try_clone().cannot("write to", self.scratch())?;
        let args = [&["pack-objects", "-q", "--stdout", "--delta-base-offset"], more].concat();
        self.run_with(&self.no_index(), &args, input, |command| _ = command.stdout(output))?;
        pack.rewind().cannot("read a pack in", self.scratch())?;
        Ok(pack)
    }

    pub(crate) fn no_index(&self) -> PathBuf {
        self.scratch().join("no-index")
    }

    /// The other side may name commits that this one has never seen.
    fn range(&self, commits: &[Oid], haves: &[Oid]) -> Result<Vec<u8>> {
        let objects = self.repository.odb()?;
        let haves = haves.iter().filter(|id| objects.exists(**id)).map(|id| format!("^{id}\n"));
        Ok(commits.iter().map(|id| format!("{id}\n")).chain(haves).collect::<String>().into())
    }
}

/// A file with no name, for a pack.
pub(crate) fn spool(folder: &Path) -> Result<File> {
    tempfile::tempfile_in(folder).cannot("write to", folder)
}
