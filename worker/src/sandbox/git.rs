//! The parts of a repository that decide which commands git runs.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use git2::Config;

use super::paths::{open_folder, open_regular, resolve, split};

const CONTROL_NAMES: [&str; 4] = ["commondir", "config", "config.worktree", "hooks"];

#[derive(Default)]
pub(super) struct Controls {
    /// Configuration, and the files that say where the repository is.
    pub(super) files: Vec<PathBuf>,
    /// Folders of hooks, which need not exist yet.
    pub(super) hooks: Vec<PathBuf>,
    /// Where the repository keeps its commits and its configuration.
    pub(super) common: Option<PathBuf>,
    /// The workspace is a linked worktree or a submodule of that repository, so committing writes there.
    pub(super) is_linked: bool,
}

impl Controls {
    pub(super) fn of(workspace: &Path, home: Option<&Path>) -> Self {
        let mut controls = Self::default();
        let dot_git = workspace.join(".git");
        let git_dir = if dot_git.is_dir() {
            dot_git
        } else if let Some(git_dir) = read_pointer(&dot_git, "gitdir:") {
            controls.files.push(dot_git);
            git_dir
        } else {
            return controls;
        };
        let common = read_pointer(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        controls.files.extend(["commondir", "config.worktree", "gitdir"].map(|name| git_dir.join(name)));
        controls.add_repository(&common, Some(workspace), home);

        // Anyone can write a `.git` file, so it counts only when the repository names this workspace in return.
        let is_worktree = git_dir.parent() == Some(&common.join("worktrees"))
            && read_pointer(&git_dir.join("gitdir"), "") == Some(workspace.join(".git"));
        let is_submodule = configured_worktree(&common).as_deref() == Some(workspace);
        Self { common: resolve(&common).ok(), is_linked: is_worktree || is_submodule, ..controls }
    }

    fn add_repository(&mut self, git_dir: &Path, worktree: Option<&Path>, home: Option<&Path>) {
        self.hooks.push(git_dir.join("hooks"));
        self.files.extend(["config", "config.worktree"].map(|name| git_dir.join(name)));
        let personal = home.into_iter().flat_map(|home| [home.join(".gitconfig"), home.join(".config/git/config")]);
        for file in personal.chain([git_dir.join("config")]) {
            let Some(config) = open_config(&file) else { continue };
            self.hooks.extend(worktree.zip(config.get_path("core.hooksPath").ok()).map(|(root, it)| root.join(it)));
            if let Ok(includes) = config.entries(Some(r"^include(if\..*)?\.path$")) {
                let _ = includes.for_each(|entry| {
                    self.files.push(file.with_file_name(&*String::from_utf8_lossy(entry.value_bytes())));
                });
            }
        }
        self.add_submodules(&git_dir.join("modules"));
    }

    fn add_submodules(&mut self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for path in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()) {
            if path.join("HEAD").is_file() {
                let worktree = configured_worktree(&path);
                self.files.extend(worktree.iter().map(|root| root.join(".git")).filter(|it| it.is_file()));
                self.add_repository(&path, worktree.as_deref(), None);
            } else {
                self.add_submodules(&path);
            }
        }
    }
}

/// Whether the path is `.git`, or its configuration or hooks, in any repository at all.
pub(super) fn is_control(path: &Path) -> bool {
    let mut inside = path.iter().skip_while(|name| !name.eq_ignore_ascii_case(".git"));
    inside.next().is_some()
        && inside.next().is_none_or(|name| CONTROL_NAMES.iter().any(|control| name.eq_ignore_ascii_case(control)))
}

fn open_config(file: &Path) -> Option<Config> {
    file.is_file().then(|| Config::open(file).ok())?
}

fn configured_worktree(git_dir: &Path) -> Option<PathBuf> {
    resolve(&git_dir.join(open_config(&git_dir.join("config"))?.get_path("core.worktree").ok()?)).ok()
}

/// Reads a one-line file that holds a path, which is relative to the file's folder.
fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let file = resolve(file).ok()?;
    let (folder, name) = split(&file).ok()?;
    let text = std::io::read_to_string(open_regular(open_folder(folder, false).ok()?, name).ok()?.take(8192)).ok()?;
    resolve(&folder.join(text.strip_prefix(prefix)?.trim())).ok()
}
