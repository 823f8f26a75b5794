//! File operations that do not follow symlinks.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use super::{Result, WorkspaceError, error::IoContext};

/// What is at `path` itself, if anything.
pub(super) fn stat(path: &Path) -> Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some).cannot("examine", path),
    }
}

/// The folders that lead to a relative `path`, innermost first.
pub(super) fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty())
}

/// The first thing on the way from `root` to `path` that is a file or a symlink instead of a folder.
pub(super) fn obstacle<'a>(root: &Path, path: &'a Path) -> Result<Option<&'a Path>> {
    for parent in parents(path).collect::<Vec<_>>().into_iter().rev() {
        match stat(&root.join(parent))? {
            Some(found) if found.is_dir() => {}
            found => return Ok(found.map(|_| parent)),
        }
    }
    Ok(None)
}

/// What is at `path` as git sees it, for which nothing lies beyond a symlink.
pub(super) fn stat_within(root: &Path, path: &Path) -> Result<Option<Metadata>> {
    if obstacle(root, path)?.is_some() { Ok(None) } else { stat(&root.join(path)) }
}

/// Whether git could store this: a regular file or a symlink.
pub(super) fn is_storable(found: &Metadata) -> bool {
    found.is_file() || found.is_symlink()
}

/// Everything below `folder` that is not itself a folder.
pub(super) fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut folders, mut files) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).cannot("list", &folder)? {
            let entry = entry.cannot("list", &folder)?;
            let is_folder = entry.file_type().cannot("list", &folder)?.is_dir();
            if is_folder { &mut folders } else { &mut files }.push(entry.path());
        }
    }
    Ok(files)
}

/// Writes a file, and the folders that lead to it.
pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content)).cannot("write", path)
}

/// Removes a folder, even one that holds read-only folders, as some build tools leave.
pub(super) fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        removed => removed,
    }
    .cannot("remove", folder)
}

fn unlock(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| unlock(&entry?.path()))
}

pub(super) fn path_from(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// A path to show or to compare. One that is not UTF-8 is escaped, so that two such names stay distinct.
pub(super) fn name_of(path: &Path) -> String {
    path.to_str().map_or_else(|| bytes_of(path).escape_ascii().to_string(), str::to_owned)
}

/// Sorted, and each once.
pub(super) fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.map(|path| name_of(path)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A path to record and open again.
pub(super) fn utf8(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| WorkspaceError::NotUtf8(path.to_owned()))
}
