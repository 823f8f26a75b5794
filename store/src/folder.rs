//! Folders for what only their owner may see.

use std::{fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::Path};

/// Makes `path` and whatever is missing above it. Transcripts hold source code and command output, and tokens give
/// access, so nobody else may enter.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
