//! A worker's folder of working files, which one call after another uses.
//!
//! `files/` is the agent's, with a `.git` that is made anew for each call. `git/` is ours: its HEAD and index say what
//! was checked out, and only its config is ever given to the git command.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_proto::{Edits, Snapshot};
use git2::{Config, Oid, Repository};

use super::{id, scan::Scan};
use crate::workspace::{
    Result,
    error::IoContext,
    files,
    git::{
        Shadow, branch,
        directory::{self, Files},
        objects, trees,
    },
    root::has_git,
    worktrees::{copy_index, enter, history::History},
};

/// When the setup command leaves more files than this, whole folders of them are ignored instead of each one.
const MAX_PATTERNS: usize = 1000;
const MAX_CLEANS: usize = 32;
const SET_ASIDE: &str = "Set aside: ";

pub(super) struct Checkout {
    folder: PathBuf,
    mirror: PathBuf,
    snapshot: Arc<Snapshot>,
    /// What a finished checkout holds. `None` while it is being changed, and if it cannot be used again.
    state: Option<State>,
    /// Patterns for what the setup command made.
    cache: Vec<u8>,
}

struct State {
    commit: Oid,
    submodules: Vec<PathBuf>,
    is_set_up: bool,
    /// Nothing that could write has run in it.
    is_untouched: bool,
}

impl Checkout {
    pub(super) fn new(folder: PathBuf, mirror: PathBuf, snapshot: Arc<Snapshot>) -> Self {
        Self { folder, mirror, snapshot, state: None, cache: Vec::new() }
    }

    pub(super) fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// Makes the files those of `edits`, keeping ignored ones. Says whether the setup command is still to be run.
    pub(super) fn fill(&mut self, edits: &Edits, has_setup: bool) -> Result<bool> {
        let commit = id(if edits.commit.is_empty() { &edits.base } else { &edits.commit })?;
        let is_fresh = edits.commit.is_empty();
        let recycled = self.state.take().filter(|was| was.is_set_up).and_then(|was| match was.is_untouched {
            true if is_fresh && was.commit == commit => Some(was.submodules),
            is_untouched => self.switch(edits, commit, !is_untouched).ok(),
        });
        let is_set_up = recycled.is_some() || !has_setup;
        let submodules = recycled.map_or_else(|| self.create(edits, commit), Ok)?;
        self.state = Some(State { commit, submodules, is_set_up, is_untouched: is_fresh });
        Ok(!is_set_up)
    }

    pub(super) fn touch(&mut self) {
        if let Some(state) = &mut self.state {
            state.is_untouched = false;
        }
    }

    pub(super) fn link_to(&mut self, target: &Path) -> Result<()> {
        self.state = None;
        if fs::read_link(self.files()).is_ok_and(|known| known == target) {
            return Ok(());
        }
        files::remove_folder(&self.folder)?;
        fs::create_dir_all(&self.folder).and_then(|()| symlink(target, self.files())).cannot("create", &self.folder)
    }

    fn create(&mut self, edits: &Edits, commit: Oid) -> Result<Vec<PathBuf>> {
        files::remove_folder(&self.folder)?;
        self.cache.clear();
        fs::create_dir_all(self.files()).cannot("create", &self.folder)?;
        directory::create(&self.ours(), &Repository::open_bare(&self.mirror)?, &edits.base, Files::Checkout)?;
        self.switch(edits, commit, false)
    }

    /// Ignores from now on what the setup command made, and puts back what it changed, so that none of it passes for an
    /// agent's edits.
    pub(super) fn absorb_setup(&mut self, edits: &Edits) -> Result<()> {
        let Some(state) = self.state.take() else { return Ok(()) };
        let (shadow, mut args) = (self.shadow()?, vec!["ls-files", "-z", "--others", "--exclude-standard"]);
        let mut made = shadow.run(&self.index(), &args, b"")?;
        if made.iter().filter(|&&byte| byte == 0).count() > MAX_PATTERNS {
            args.push("--directory");
            made = shadow.run(&self.index(), &args, b"")?;
        }
        for path in made.split(|&byte| byte == 0).filter(|path| !path.is_empty()) {
            self.cache.push(b'/');
            for &byte in path {
                match byte {
                    b'\n' | b'\r' => self.cache.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => self.cache.extend([b'\\', byte]),
                    _ => self.cache.push(byte),
                }
            }
            self.cache.push(b'\n');
        }
        files::write(&self.ours().join("info/exclude"), &self.cache)?;
        self.switch(edits, state.commit, false)?;
        self.state = Some(State { is_set_up: true, ..state });
        Ok(())
    }

    /// Commits the files as they are now, into the mirror. `None` if they are as in the base.
    ///
    /// `superseded` is the work of an earlier try of the call, which the commit keeps within reach.
    pub(super) fn capture(&self, edits: &Edits, subject: &str, superseded: Option<Oid>) -> Result<Option<Oid>> {
        let (root, shadow, mirror) = (self.files(), self.shadow()?, Repository::open_bare(&self.mirror)?);
        let mut scan = Scan::new(&shadow, &root, &self.index(), &[])?;
        // A submodule that was cloned here is a cache. Any other folder that git passes over holds the agent's work.
        let submodules = self.state.iter().flat_map(|state| &state.submodules);
        let uncloned = submodules.filter(|path| !has_git(&root.join(path))).cloned();
        for folder in uncloned.chain(std::mem::take(&mut scan.repositories)) {
            scan.add_folder(&folder)?;
        }
        let tree = scan.write_tree()?;

        let (base, start) = (id(&edits.base)?, id(&self.snapshot.head)?);
        // Without its `.git`, an agent's files are still its work.
        let history = History::fetch(&root, &shadow, &mirror).unwrap_or_else(|_| History::empty(start));
        if tree == trees::of(&mirror, base)? && history.head == start && history.aside.is_empty() {
            return Ok(None);
        }
        let mut parents = vec![base, history.head];
        parents.extend(history.aside.iter().map(|(_, id)| *id).chain(superseded));
        if parents == [base, start] {
            parents.pop();
        }
        let listed: String = history.aside.iter().map(|(name, id)| format!("\n{SET_ASIDE}{id} {name}")).collect();
        let commit = trees::commit(&shadow.repository, tree, &parents, &format!("{subject}\n{listed}"))?;
        objects::copy(&shadow.repository, &mirror, [commit])?;
        Ok(Some(commit))
    }

    /// The work of an earlier try that these edits keep within reach.
    pub(super) fn superseded_by(&self, edits: &Edits) -> Result<Option<Oid>> {
        let mirror = Repository::open_bare(&self.mirror)?;
        Ok(saved_commit(&mirror, edits)?.and_then(|saved| saved.parent_ids().nth(2 + set_aside(&saved).len())))
    }

    /// Checks `commit` out, and gives its submodules.
    fn switch(&self, edits: &Edits, commit: Oid, may_be_dirty: bool) -> Result<Vec<PathBuf>> {
        let (root, index) = (self.files(), self.index());
        files::remove_folder(&root.join(".git"))?;
        files::write(&self.ours().join("HEAD"), format!("{commit}\n"))?;
        let shadow = self.shadow()?;
        shadow.run(&index, &["read-tree", "--reset", "-u", "HEAD"], b"")?;
        let submodules: Vec<_> = shadow.tracked(&index, true)?.into_iter().map(|file| file.path).collect();
        if may_be_dirty {
            // Git cleans nothing in a submodule's folder.
            for path in submodules.iter().filter(|path| !has_git(&root.join(path))) {
                if files::obstacle(&root, path)?.is_none() {
                    files::remove_folder(&root.join(path))?;
                    fs::create_dir_all(root.join(path)).cannot("create", &root)?;
                }
            }
            // Removing a `.gitignore` uncovers more.
            for _ in 0..MAX_CLEANS {
                if memchr::memmem::find(&shadow.run(&index, &["clean", "-ffd"], b"")?, b".gitignore").is_none() {
                    break;
                }
            }
        }
        enter(&root, self.snapshot.folder.as_ref())?;
        if !self.snapshot.root.is_empty() {
            self.give_git(&shadow, edits)?;
        }
        Ok(submodules)
    }

    /// Gives the agent a repository that is like the user's, or like its own when it last worked on these edits.
    fn give_git(&self, shadow: &Shadow, edits: &Edits) -> Result<()> {
        let (snapshot, theirs) = (&self.snapshot, self.files().join(".git"));
        let mirror = Repository::open_bare(&self.mirror)?;
        let saved = saved_commit(&mirror, edits)?;
        let head = saved.as_ref().and_then(|saved| saved.parent_ids().nth(1)).map_or_else(|| id(&snapshot.head), Ok)?;
        if snapshot.branch.is_empty() {
            directory::create(&theirs, &mirror, &head.to_string(), Files::Checkout)?;
        } else {
            let branch = branch::full_name(&snapshot.branch);
            directory::create(&theirs, &mirror, &format!("ref: {branch}"), Files::Checkout)?;
            files::write(&theirs.join(branch), format!("{head}\n"))?;
        }
        let refs: String = snapshot.refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        files::write(&theirs.join("packed-refs"), &refs)?;
        files::write(&self.ours().join("packed-refs"), format!("{} refs/convoke/head\n{refs}", snapshot.head))?;
        files::write(&theirs.join("info/exclude"), &self.cache)?;
        saved.iter().try_for_each(|saved| restore_aside(&theirs, saved))?;

        let mut config = Config::open(&theirs.join("config"))?;
        for (name, url) in &snapshot.remotes {
            config.set_str(&format!("remote.{name}.url"), url)?;
            config.set_str(&format!("remote.{name}.fetch"), &format!("+refs/heads/*:refs/remotes/{name}/*"))?;
        }
        for (name, value) in [("user.name", &snapshot.user_name), ("user.email", &snapshot.user_email)] {
            if !value.is_empty() {
                config.set_str(name, value)?;
            }
        }
        // From a copy of ours, so that git need not read again the files that HEAD has too.
        let index = theirs.join("index");
        copy_index(&self.index(), &index)?;
        if shadow.repository.refname_to_id("HEAD")? != head {
            shadow.run(&index, &["read-tree", "--reset", "-i", &head.to_string()], b"")?;
        }
        Ok(())
    }

    fn shadow(&self) -> Result<Shadow> {
        Shadow::open(&self.ours(), &self.files())
    }

    fn ours(&self) -> PathBuf {
        self.folder.join("git")
    }

    fn index(&self) -> PathBuf {
        self.ours().join("index")
    }
}

fn saved_commit<'a>(mirror: &'a Repository, edits: &Edits) -> Result<Option<git2::Commit<'a>>> {
    if edits.commit.is_empty() { Ok(None) } else { Ok(Some(mirror.find_commit(id(&edits.commit)?)?)) }
}

/// The branches, tags and stashes that the agent had, by the lines that [`Checkout::capture`] wrote.
fn set_aside(saved: &git2::Commit) -> Vec<(Oid, String)> {
    let message = String::from_utf8_lossy(saved.message_bytes());
    let lines = message.lines().filter_map(|line| line.strip_prefix(SET_ASIDE)?.split_once(' '));
    lines.filter_map(|(commit, name)| Some((id(commit).ok()?, name.to_owned()))).collect()
}

fn restore_aside(git: &Path, saved: &git2::Commit) -> Result<()> {
    let (repository, author) = (Repository::open_bare(git)?, saved.author());
    for (commit, name) in set_aside(saved).into_iter().rev() {
        if name.starts_with("stash@") {
            repository.reference("refs/stash", commit, true, "")?;
            let mut log = repository.reflog("refs/stash")?;
            if log.get(0).is_none_or(|newest| newest.id_new() != commit) {
                log.append(commit, &author, Some("restored"))?;
                log.write()?;
            }
        } else {
            repository.reference(&branch::full_name(&name), commit, true, "")?;
        }
    }
    Ok(())
}
