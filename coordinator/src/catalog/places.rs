//! Where saved workflows and agent definitions are kept. Each list is in order of precedence.

use std::{
    fs::{self, DirEntry},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

pub(super) const PROJECT_WORKFLOWS: [&str; 4] =
    [".convoke/workflows", ".claude/workflows", ".omd/workflows", ".omp/workflows/saved"];
pub(super) const PROJECT_AGENTS: [&str; 3] = [".convoke/agents", ".omp/agents", ".claude/agents"];

/// The user's own folders, for Convoke and for the other programs whose files it reads.
#[derive(Clone, Debug, Default)]
pub struct UserFolders {
    pub convoke: Option<PathBuf>,
    /// omp's agent folder.
    pub omp: Option<PathBuf>,
    /// The home of omp's workflows and of their settings.
    pub omp_workflows: Option<PathBuf>,
    pub claude: Option<PathBuf>,
}

impl UserFolders {
    pub(super) fn workflows(&self) -> impl Iterator<Item = PathBuf> {
        let scripts = [&self.convoke, &self.claude].into_iter().flatten().map(|folder| folder.join("workflows"));
        scripts.chain(self.omp_workflows.iter().map(|home| home.join("saved")))
    }

    /// The folders in which omp keeps a project's own things outside of the project, for `cwd` and for each folder
    /// from there up to the project's root. The end of each one's name is a hash of the path that it is for.
    pub fn omp_projects(&self, cwd: &Path) -> Vec<PathBuf> {
        let projects = self.omp_workflows.iter().flat_map(|home| fs::read_dir(home.join("projects")));
        let projects: Vec<_> = projects.flatten().flatten().collect();
        let of_folder = |folder: &Path| {
            let hash = Sha256::digest(folder.as_os_str().as_encoded_bytes());
            let key = hash[..6].iter().fold("-".to_owned(), |key, byte| format!("{key}{byte:02x}"));
            projects.iter().find(|it| it.file_name().as_encoded_bytes().ends_with(key.as_bytes())).map(DirEntry::path)
        };
        up_to_root(cwd).filter_map(of_folder).collect()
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
pub(super) fn in_project<const N: usize>(cwd: &Path, names: [&'static str; N]) -> impl Iterator<Item = PathBuf> {
    up_to_root(cwd).flat_map(move |folder| names.map(|name| folder.join(name)))
}

fn up_to_root(cwd: &Path) -> impl Iterator<Item = &Path> {
    let root = project_root(cwd);
    cwd.ancestors().take_while(move |folder| folder.starts_with(root))
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
