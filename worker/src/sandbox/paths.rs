//! Finds where a path really leads, and opens exactly that place.
//!
//! Rules are checked on resolved paths. Opening one follows no link, so a link that appears after the check is an
//! error rather than a way out.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, mkdirat, open, openat, statat},
    io::Errno,
};

const MOST_LINKS: usize = 40;

/// Passing through a folder should not take permission to list it.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;

/// Follows every link and `..` in an absolute path, whose end need not exist.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_noting_links(path, &mut Vec::new())
}

/// As [`resolve`], and adds each link on the way to `links`.
pub(super) fn resolve_noting_links(path: &Path, links: &mut Vec<PathBuf>) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::from("/");
    follow(&mut resolved, path, links.len() + MOST_LINKS, links)?;
    // Where names ignore case, only the file system knows the spelling that the rules use.
    if cfg!(target_os = "macos")
        && let Some((known, spelt)) = resolved.ancestors().find_map(|it| Some((it, it.canonicalize().ok()?)))
    {
        return Ok(spelt.components().chain(resolved.components().skip(known.components().count())).collect());
    }
    Ok(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, most_links: usize, links: &mut Vec<PathBuf>) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => {
                resolved.push(component);
                if let Ok(target) = fs::read_link(&resolved) {
                    if links.len() == most_links {
                        return Err(Errno::LOOP.into());
                    }
                    links.push(resolved.clone());
                    resolved.pop();
                    follow(resolved, &target, most_links, links)?;
                }
            }
        }
    }
    Ok(())
}

/// The folder and the name of a resolved path.
pub(crate) fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| Errno::ISDIR.into())
}

/// Opens a resolved folder. With `create`, makes whatever is missing on the way.
pub(crate) fn open_folder(path: &Path, create: bool) -> io::Result<OwnedFd> {
    let flags = PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = open("/", flags, Mode::empty())?;
    for name in path.iter().skip(1) {
        folder = match openat(&folder, name, flags, Mode::empty()) {
            Err(Errno::NOENT) if create => match mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => openat(&folder, name, flags, Mode::empty()),
                Err(error) => Err(error),
            },
            opened => opened,
        }?;
    }
    Ok(folder)
}

/// Opens a folder again, so that it can be listed or locked.
pub(crate) fn reopen_folder(folder: impl AsFd) -> io::Result<OwnedFd> {
    Ok(openat(folder, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}

/// Opens a regular file for reading. Anything else is refused unopened: a pipe or a device may never end.
pub(crate) fn open_regular(folder: impl AsFd, name: &OsStr) -> io::Result<File> {
    match FileType::from_raw_mode(statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
        FileType::RegularFile => open_listed(folder, name),
        FileType::Directory => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::other("it is a pipe, socket or device, not a regular file")),
    }
}

/// Opens for reading what has just been seen to be a regular file.
pub(crate) fn open_listed(folder: impl AsFd, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}
