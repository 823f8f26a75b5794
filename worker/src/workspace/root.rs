use std::{
    env,
    path::{Path, PathBuf},
};

/// The working root of the repository around `cwd`, or else `cwd`, with symlinks resolved.
///
/// Agents may write anywhere below it, so it is never the home folder or one above that, unless `cwd` itself is.
pub fn root_of(cwd: &Path) -> PathBuf {
    root_below_home(cwd, env::home_dir().as_deref())
}

pub(super) fn root_below_home(cwd: &Path, home: Option<&Path>) -> PathBuf {
    let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.to_owned());
    let home = home.and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
    cwd.ancestors().take_while(|folder| !home.starts_with(folder)).find(|folder| has_git(folder)).unwrap_or(&cwd).into()
}

/// Whether `folder` is the top of a repository, a linked worktree or a submodule.
pub(super) fn has_git(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.join("HEAD").is_file() || git.is_file()
}
