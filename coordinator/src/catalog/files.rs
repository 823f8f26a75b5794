//! The files that a script can name by path.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use convoke_proto::{ErrorCode, Failure, Script, Snapshot};

use super::{Workflows, read_script, workflows};
use crate::Workspaces;

#[derive(Clone)]
pub(crate) enum Files {
    /// With the run's folder.
    OnDisk(PathBuf),
    /// Paths are the client's, and lead only to what it uploaded.
    Uploaded { cwd: PathBuf, snapshot: Option<Box<Snapshot>>, workspaces: Arc<dyn Workspaces> },
}

impl Files {
    pub(super) fn read_script(&self, path: &str, saved: &Workflows) -> Result<Script, Failure> {
        let (cwd, snapshot, workspaces) = match self {
            Self::OnDisk(cwd) => return read_script(&cwd.join(path)),
            Self::Uploaded { cwd, snapshot, workspaces } => (cwd, snapshot, workspaces),
        };
        let invalid = |message| Failure::new(ErrorCode::ScriptValidationError, message);
        let (whole, mut content) = (without_dots(&cwd.join(path)), None);
        if let Some(snapshot) = snapshot.as_deref().filter(|snapshot| !snapshot.root.is_empty()) {
            // The run's folder may have been reached through a link, so a relative path starts from the snapshot's.
            let inside = without_dots(&Path::new(&snapshot.root).join(&snapshot.folder).join(path));
            if let Ok(inside) = inside.strip_prefix(&snapshot.root) {
                let read = workspaces.read_file(snapshot, inside, workflows::size_limit(inside) + 1);
                content = read.map_err(|cause| invalid(format!("cannot read the script {path}: {cause}")))?;
            }
        }
        let content = content.or_else(|| saved.uploaded_at(&whole)).ok_or_else(|| {
            invalid(format!(
                "the script {path} is not among the files that were uploaded for this run. It must be a saved workflow, \
                 or a file of the snapshot that git does not ignore"
            ))
        })?;
        workflows::script_in(&whole, content)
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut whole, part| {
        match part {
            Component::ParentDir => drop(whole.pop()),
            _ => whole.push(part),
        }
        whole
    })
}
