//! `write`, and the way that it and `edit` replace a file: whole or not at all, and one agent at a time.

use std::{
    ffi::OsStr,
    fs::{File, Metadata},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, ErrorKind, Write},
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, fchown},
    },
    path::Path,
    sync::Mutex,
    time::{Duration, Instant},
};

use rustix::{
    fs::{Access, AtFlags, FlockOperation, Mode, OFlags, accessat, flock, openat, renameat, unlinkat},
    io::Errno,
};

use super::{Arguments, Call, Reply, output::counted};
use crate::{
    sandbox::paths::{open_folder, open_regular, reopen_folder, split},
    sync::locked,
};

const LONGEST_WAIT: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 5;

pub(super) fn write(call: &Call<'_>, arguments: &Arguments) -> Reply {
    let (given, content) = (arguments.text("path")?, arguments.text("content")?);
    if given.ends_with('/') {
        return Err(format!("{given} names a folder. Give the path of a file; its folders are made as needed"));
    }
    let path = call.policy.writable(given)?;
    let verb =
        rewrite(call, &path, true, |old| Ok((content.into(), if old.is_some() { "Replaced" } else { "Created" })))
            .map_err(|error| format!("cannot write {given}: {error}"))?;
    Ok(format!("{verb} {given} ({}).", counted(content.lines().count(), "line")))
}

/// Gives the file the content that `change` makes from the old one, and returns the rest of what `change` said.
pub(super) fn rewrite<T>(
    call: &Call<'_>,
    path: &Path,
    make_folders: bool,
    change: impl Fn(Option<&File>) -> io::Result<(Vec<u8>, T)>,
) -> io::Result<T> {
    // The agents of this process queue here, and other processes at the folder's lock.
    static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    let (parent, name) = split(path)?;
    let turn = BuildHasherDefault::<DefaultHasher>::new().hash_one(parent) as usize % TURNS.len();
    let _turn = locked(&TURNS[turn]);
    let folder = reopen_folder(open_folder(parent, make_folders)?)?;
    lock(call, &folder)?;

    for _ in 0..ATTEMPTS {
        let (old, before) = open_existing(&folder, name)?.unzip();
        if old.is_some() {
            accessat(&folder, name, Access::WRITE_OK, AtFlags::empty())?;
        }
        let (content, said) = change(old.as_ref())?;
        let draft = Draft::write(&folder, &content, before.as_ref())?;
        call.check_wanted()?;
        // Commands and editors take no lock, so look once more.
        let now = open_existing(&folder, name)?.map(|(_, metadata)| metadata);
        if now.as_ref().map(version) == before.as_ref().map(version) {
            renameat(&folder, &draft.name, &folder, name)?;
            return Ok(said);
        }
    }
    Err(io::Error::other("something else keeps changing it. Try again later"))
}

/// Locks the folder rather than the file, which is about to be replaced by another.
fn lock(call: &Call<'_>, folder: &OwnedFd) -> io::Result<()> {
    let deadline = Instant::now() + LONGEST_WAIT;
    // Any other error means a file system without locks.
    while flock(folder, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
        call.check_wanted()?;
        if Instant::now() > deadline {
            return Err(io::Error::other("another process holds a lock on its folder. Try again later"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn open_existing(folder: &OwnedFd, name: &OsStr) -> io::Result<Option<(File, Metadata)>> {
    match open_regular(folder, name) {
        Ok(file) => file.metadata().map(|metadata| Some((file, metadata))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn version(file: &Metadata) -> (u64, u64, i64, i64) {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

/// The new content, beside the file. Removed unless it has been renamed.
struct Draft<'a> {
    folder: &'a OwnedFd,
    name: String,
}

impl<'a> Draft<'a> {
    fn write(folder: &'a OwnedFd, content: &[u8], like: Option<&Metadata>) -> io::Result<Self> {
        let name = format!(".convoke-{:016x}.tmp", fastrand::u64(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
        let mut file = File::from(openat(folder, &name, flags, mode)?);
        let draft = Self { folder, name };
        file.write_all(content)?;
        if let Some(old) = like {
            // Only root can give a file away, but its group can often be kept.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(old.permissions())?;
        }
        Ok(draft)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = unlinkat(self.folder, &self.name, AtFlags::empty());
    }
}
