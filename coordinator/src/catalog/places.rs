//! Where saved workflows and agent definitions are kept. Each list is in order of precedence.

use std::path::{Path, PathBuf};

pub(super) const PROJECT_WORKFLOWS: [&str; 3] = [".convoke/workflows", ".claude/workflows", ".omd/workflows"];
pub(super) const PROJECT_AGENTS: [&str; 3] = [".convoke/agents", ".omp/agents", ".claude/agents"];

/// The user's own folders, for Convoke and for the other programs whose files it reads.
#[derive(Clone, Debug, Default)]
pub struct UserFolders {
    pub convoke: Option<PathBuf>,
    pub omp: Option<PathBuf>,
    pub claude: Option<PathBuf>,
}

impl UserFolders {
    pub(super) fn workflows(&self) -> impl Iterator<Item = PathBuf> {
        [&self.convoke, &self.claude].into_iter().flatten().map(|folder| folder.join("workflows"))
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = PathBuf> {
        [&self.convoke, &self.omp, &self.claude].into_iter().flatten().map(|folder| folder.join("agents"))
    }
}

/// The root of the repository, or `cwd` itself outside of one.
pub(super) fn project_root(cwd: &Path) -> &Path {
    cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(cwd)
}

/// Each of `names`, in each folder from `cwd` up to the project's root.
pub(super) fn in_project(cwd: &Path, names: [&'static str; 3]) -> impl Iterator<Item = PathBuf> {
    let root = project_root(cwd);
    let folders = cwd.ancestors().take_while(move |folder| folder.starts_with(root));
    folders.flat_map(move |folder| names.map(|name| folder.join(name)))
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
