//! One session's rules: the gate that every tool passes.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use convoke_proto::Sandbox;

use super::{
    Host, caches, git,
    paths::{resolve, resolve_noting_links},
    tmpdir,
};

const LONGEST_PATH: usize = 4096;

/// Every path in it is resolved. Its methods block, and their errors are written for the model.
pub(crate) struct Policy {
    pub(super) host: Arc<Host>,
    run_id: String,
    pub(super) cwd: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) read_only: bool,
    /// False with the sandbox off, unless the agent is read-only.
    pub(super) confined: bool,
    /// Convoke's folders, outermost first.
    pub(super) private: Vec<PathBuf>,
    allow_write: Vec<String>,
    /// Paths that stay read-only inside a folder that was added.
    settings: Vec<PathBuf>,
    grants: OnceLock<Grants>,
}

/// The rules for writing, which a session that only reads never works out.
pub(super) struct Grants {
    /// The workspace, and what the user added.
    pub(super) chosen: Vec<PathBuf>,
    pub(super) caches: Vec<PathBuf>,
    /// Git's configuration and hooks, and a program's own settings.
    pub(super) frozen: Vec<PathBuf>,
    /// Links that lead to a private or frozen path. Replacing one would get round the rule.
    pub(super) links: Vec<PathBuf>,
    /// A `commondir` file would send git to another folder's configuration. The kernel cannot guard a file that does
    /// not exist, so one that a command makes here is removed.
    pub(super) unwanted: Option<PathBuf>,
}

impl Grants {
    pub(super) fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.chosen.iter().chain(&self.caches)
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.roots().any(|root| path.starts_with(root))
    }
}

impl Policy {
    pub(crate) fn new(
        host: Arc<Host>,
        run_id: &str,
        workspace: &Path,
        cwd: &Path,
        read_only: bool,
        sandbox: &Sandbox,
    ) -> Result<Self, String> {
        let locate = |path: &Path| {
            let located = std::path::absolute(path).and_then(|path| resolve(&path));
            located.map_err(|error| format!("cannot use {}: {error}", path.display()))
        };
        let mut private = host.private_dirs().iter().map(|dir| locate(dir)).collect::<Result<Vec<_>, _>>()?;
        private.sort();
        private.dedup();
        Ok(Self {
            host,
            run_id: run_id.into(),
            cwd: locate(cwd)?,
            workspace: locate(workspace)?,
            read_only,
            confined: !sandbox.off || read_only,
            private,
            allow_write: sandbox.allow_write.clone(),
            settings: Vec::new(),
            grants: OnceLock::new(),
        })
    }

    /// For a program that keeps its own state in `folders`. It may not change the `settings` there.
    pub(crate) fn with_state(mut self, folders: &[String], settings: &[PathBuf]) -> Self {
        let folders: Vec<_> = folders.iter().filter_map(|folder| self.expand(folder).ok()).collect();
        self.allow_write.extend(folders.iter().map(|folder| folder.display().to_string()));
        Self { settings: settings.to_vec(), ..self }
    }

    /// Where `path`, as the model wrote it, leads, if the agent may read there.
    pub(crate) fn readable(&self, path: &str) -> Result<PathBuf, String> {
        if path.len() > LONGEST_PATH {
            return Err(format!("a path can be at most {LONGEST_PATH} bytes long"));
        }
        let resolved = resolve(&self.cwd.join(self.expand(path)?)).map_err(|error| format!("{path}: {error}"))?;
        if self.hides(&resolved) {
            return Err(format!("{path} is closed to agents, like all of Convoke's own folders and /proc/<pid>"));
        }
        Ok(resolved)
    }

    /// Where `path`, as the model wrote it, leads, if the agent may write there.
    pub(crate) fn writable(&self, path: &str) -> Result<PathBuf, String> {
        let resolved = self.readable(path)?;
        if self.read_only && resolved.starts_with(&self.workspace) {
            return Err(format!("cannot write {path}: this agent is read-only. Describe the change instead"));
        }
        let grants = self.grants();
        if git::is_control(&resolved) || grants.frozen.iter().any(|frozen| resolved.starts_with(frozen)) {
            return Err(format!("cannot write {path}: git's configuration and hooks are read-only to agents"));
        }
        if self.confined && !grants.covers(&resolved) && !self.tmpdir().is_ok_and(|it| resolved.starts_with(it)) {
            return Err(format!(
                "cannot write {path}: {} is outside the workspace, {}. Put scratch files under $TMPDIR; only the user \
                 can open other folders, with --allow-write",
                resolved.display(),
                self.workspace.display()
            ));
        }
        Ok(resolved)
    }

    /// Whether a resolved path is closed to reading and writing alike.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        // File tools run inside the worker, so `/proc` would show them its keys.
        let process = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
        process.is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
            || self.private.iter().any(|private| self.is_hidden_by(private, path))
    }

    pub(super) fn is_hidden_by(&self, private: &Path, path: &Path) -> bool {
        path.starts_with(private) && !(self.has_workspace_in(private) && path.starts_with(&self.workspace))
    }

    /// An isolated agent's checkout lies inside Convoke's state folder, and is the one part of it that is open.
    pub(super) fn has_workspace_in(&self, private: &Path) -> bool {
        self.workspace != private && self.workspace.starts_with(private)
    }

    /// The folder whose objects a checkout's repository borrows. Commands may read it, though it is a private one.
    pub(super) fn lent(&self) -> Option<PathBuf> {
        let lent = self.host.lent_dir.as_ref()?.canonicalize().ok()?;
        self.private.iter().any(|private| self.has_workspace_in(private) && lent.starts_with(private)).then_some(lent)
    }

    /// A resolved path, as the model would write it.
    pub(crate) fn display(&self, path: &Path) -> String {
        path.strip_prefix(&self.cwd).ok().filter(|it| *it != Path::new("")).unwrap_or(path).display().to_string()
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.confined
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub(crate) fn tmpdir(&self) -> Result<PathBuf, String> {
        let suits = |path: &Path| !self.hides(path) && !path.starts_with(&self.workspace);
        // A workspace such as `/` leaves no place outside it.
        tmpdir::claim(&self.host, &self.run_id, suits)
            .or_else(|_| tmpdir::claim(&self.host, &self.run_id, |path| !self.read_only && !self.hides(path)))
    }

    pub(super) fn grants(&self) -> &Grants {
        self.grants.get_or_init(|| self.work_out_grants())
    }

    /// Models write paths for file tools as they would for a shell.
    fn expand(&self, path: &str) -> Result<PathBuf, String> {
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let start = match first {
            "~" | "$HOME" => self.host.environment().path("HOME"),
            "$TMPDIR" | "${TMPDIR}" => Some(self.tmpdir()?),
            _ => None,
        };
        Ok(start.map_or_else(|| path.into(), |start| start.join(rest.trim_start_matches('/'))))
    }

    fn work_out_grants(&self) -> Grants {
        let environment = self.host.environment();
        let controls = git::Controls::of(&self.workspace, environment.path("HOME").as_deref());
        let outside = |path: &Path| resolve(path).ok().filter(|it| !self.hides(it) && !it.starts_with(&self.workspace));

        let mut chosen: Vec<_> = self.allow_write.iter().filter_map(|path| outside(&self.cwd.join(path))).collect();
        for missing in chosen.iter().filter(|path| !path.exists()) {
            // The kernel can grant only what exists. If it cannot be made, a write there fails with the reason.
            let _ = fs::create_dir_all(missing);
        }
        if !self.read_only {
            chosen.push(self.workspace.clone());
            chosen.extend(controls.common.as_deref().filter(|_| controls.is_linked).and_then(outside));
        }
        let caches = caches::usual(environment)
            .into_iter()
            // Inside the workspace, an agent could have put a link in the cache's place.
            .filter(|cache| self.confined && !cache.path.starts_with(&self.workspace))
            .filter_map(|cache| outside(&cache.path).filter(|_| cache.is_ready(environment)))
            .chain(outside(Path::new("/dev/shm")).filter(|it| it.exists()))
            .collect();
        let mut grants = Grants { chosen, caches, frozen: Vec::new(), links: Vec::new(), unwanted: None };
        let commondir = controls.common.map(|it| it.join("commondir"));
        grants.unwanted = commondir.filter(|it| grants.covers(it) && it.symlink_metadata().is_err());

        // A folder that is missing could be made by the agent, with contents of its choosing.
        for private in &self.host.private_dirs() {
            if let Ok(private) = resolve_noting_links(private, &mut grants.links)
                && grants.covers(&private)
            {
                let _ = convoke_store::make_private_folder(&private);
            }
        }
        for control in controls.files.iter().chain(&controls.hooks).chain(&self.settings) {
            let Ok(path) = resolve_noting_links(control, &mut grants.links) else { continue };
            if grants.covers(&path) && !self.workspace.starts_with(&path) && !self.hides(&path) {
                if controls.hooks.contains(control) && !(self.read_only && path.starts_with(&self.workspace)) {
                    let _ = fs::create_dir_all(&path);
                }
                grants.frozen.push(path);
            }
        }
        grants
    }

    /// What must not be renamed or replaced, because a guarded path is reached through it. Parents come first.
    pub(super) fn anchors(&self) -> Vec<&Path> {
        let grants = self.grants();
        // Anchoring the folders above a submodule would get in the way of ordinary renames.
        let is_submodule = |path: &Path| path.ends_with(".git") && path.parent() != Some(&self.workspace);
        let frozen = grants.frozen.iter().filter(|path| !is_submodule(path));
        let guarded = self.private.iter().chain(frozen).chain(self.read_only.then_some(&self.workspace));
        let mut anchors: Vec<_> = guarded
            .flat_map(|path| path.ancestors().skip(1))
            .chain(grants.links.iter().flat_map(|link| link.ancestors()))
            .filter(|path| path.parent().is_some_and(|parent| grants.covers(parent) && !self.hides(parent)))
            .collect();
        anchors.sort();
        anchors.dedup();
        anchors
    }
}
