//! Each run's own `TMPDIR`. Its name follows from the run's id, so any process can find it again.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::process::geteuid;

use super::Host;

/// Names to try in each temporary folder, in case someone else has taken the first.
const SPARE_NAMES: usize = 4;

/// Finds or makes the folder, in a place that `suits`.
pub(super) fn claim(host: &Host, run_id: &str, suits: impl Fn(&Path) -> bool) -> Result<PathBuf, String> {
    candidates(host, run_id)
        .filter(|path| suits(path))
        .find(|path| DirBuilder::new().mode(0o700).create(path).is_ok() || is_ours(path))
        .ok_or_else(|| "no temporary folder can be made: set TMPDIR to a writable folder outside the workspace".into())
}

pub(super) fn release(host: &Host, run_id: &str) {
    for path in candidates(host, run_id).filter(|path| is_ours(path)) {
        let removed =
            fs::remove_dir_all(&path).or_else(|_| unlock_folders(&path).and_then(|()| fs::remove_dir_all(&path)));
        if let Err(error) = removed {
            tracing::warn!("cannot remove {}: {error}", path.display());
        }
    }
}

fn candidates(host: &Host, run_id: &str) -> impl Iterator<Item = PathBuf> {
    // Short, because the path of a Unix socket made in it is limited to about 100 bytes.
    let name = blake3::hash(format!("{} {run_id}", geteuid().as_raw()).as_bytes()).to_hex()[..16].to_owned();
    let parents = host.environment().path("TMPDIR").into_iter().chain(["/tmp".into(), "/var/tmp".into()]);
    parents.filter_map(|parent| parent.canonicalize().ok()).flat_map(move |parent| {
        let name = name.clone();
        (0..SPARE_NAMES).map(move |spare| parent.join(format!("convoke-{name}{spare}")))
    })
}

fn is_ours(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o077 == 0)
}

/// Some tools, Go among them, leave folders without write permission, and those cannot be emptied.
fn unlock_folders(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        pending.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
    Ok(())
}
