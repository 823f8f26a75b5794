//! Runs the git command on working files from a git directory of our own.
//!
//! The git directory beside those files is never used, so no hook, filter or monitor that an agent put there can run.
//! Filters still come from the user's global and system config, which is where Git LFS puts its own.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    io::{ErrorKind, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use git2::{ObjectType, Oid, Repository};
use tempfile::TempDir;

use super::{
    directory::{self, Files},
    objects::{Entries, Entry},
};
use crate::workspace::{
    Result, WorkspaceError,
    error::IoContext,
    files::{self, bytes_of, path_from},
};

/// Overrides of the global config.
const SETTINGS: &[&str] = &[
    "checkout.workers=0",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "gc.auto=0",
    "index.sparse=false",
    "maintenance.auto=false",
    "sparse.expectFilesOutsideOfPatterns=false",
    "submodule.recurse=false",
];
/// The starts of git's variables that are passed on. The rest could point it at another repository, as in a hook.
const INHERITED: &[&str] = &[
    "GIT_ASKPASS",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "GIT_EXEC_PATH",
    "GIT_LFS_",
    "GIT_SS",
];

pub(crate) struct Shadow {
    /// For the objects that the commands write.
    pub repository: Repository,
    root: PathBuf,
    /// Holds the indexes that commands build, and for the user's files the git directory too.
    scratch: TempDir,
}

/// Whether hashing a file also stores it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Objects {
    Write,
    Skip,
}

/// A line of `git status`.
pub(crate) struct Status {
    /// Against HEAD and against the working file, as in ` M`, `??` or `!!`.
    pub code: [u8; 2],
    pub path: PathBuf,
}

/// A line of an index.
pub(crate) struct Tracked {
    pub path: PathBuf,
    pub entry: Entry,
    /// Marked `skip-worktree`, as files outside a sparse checkout are.
    pub is_skipped: bool,
    /// Marked `assume-unchanged`.
    pub is_assumed: bool,
}

impl Shadow {
    /// A temporary git directory for the user's own working files, with HEAD at `head`.
    pub(crate) fn of_user(user: &Repository, root: &Path, head: Oid) -> Result<Self> {
        let scratch = TempDir::with_prefix("convoke-git-").cannot("write to", &env::temp_dir())?;
        let folder = scratch.path().join("git");
        directory::create(&folder, user, &head.to_string(), Files::User)?;
        // Git looks in the git directory for the other half of a split index.
        for entry in fs::read_dir(user.path()).cannot("list", user.path())?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"sharedindex.") {
                symlink(entry.path(), folder.join(entry.file_name())).cannot("write to", &folder)?;
            }
        }
        Ok(Self { repository: Repository::open_bare(folder)?, root: root.to_owned(), scratch })
    }

    /// Uses the git directory at `folder` for the files at `root`.
    pub(crate) fn open(folder: &Path, root: &Path) -> Result<Self> {
        let scratch = TempDir::new_in(folder).cannot("write to", folder)?;
        Ok(Self { repository: Repository::open_bare(folder)?, root: root.to_owned(), scratch })
    }

    /// Lets Git LFS find and store contents where the user's repository has them.
    pub(crate) fn share_large_files(&self, user: &Repository) -> Result<()> {
        let storage = user.config()?.get_path("lfs.storage").unwrap_or_else(|_| "lfs".into());
        Ok(self.repository.config()?.set_str("lfs.storage", &files::utf8(&user.commondir().join(storage))?)?)
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn run(&self, index: &Path, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        self.run_with(index, args, input, |_| ())
    }

    /// `adjust` may give the command other streams. Its input and output are then left out.
    pub(crate) fn run_with(
        &self,
        index: &Path,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("GIT_") && !INHERITED.iter().any(|start| text.starts_with(start)) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(&self.root)
            .env("GIT_DIR", self.repository.path())
            .env("GIT_WORK_TREE", &self.root)
            .env("GIT_INDEX_FILE", index)
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0")])
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(args);
        #[cfg(test)]
        command.envs(crate::workspace::tests::environment());

        adjust(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound && self.root.is_dir() => {
                return Err(WorkspaceError::NoGit);
            }
            child => child.cannot("run git in", &self.root)?,
        };
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // If git stops reading, its exit status says why.
            scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output().cannot("run git in", &self.root)
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = String::from_utf8_lossy(&output.stderr).lines().take(5).collect::<Vec<_>>().join("; ");
        let message = if message.is_empty() { output.status.to_string() } else { message };
        Err(WorkspaceError::Command { command: args[0].as_ref().to_string_lossy().into(), message })
    }

    /// Lists what may differ. Submodules are left out, since git would examine them under their own config.
    pub(crate) fn status(&self, index: &Path, more: &[OsString]) -> Result<Vec<Status>> {
        let args = ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"];
        let args: Vec<_> = args.iter().map(OsStr::new).chain(more.iter().map(OsString::as_os_str)).collect();
        let output = self.run(index, &args, b"")?;
        let lines = output.split(|&byte| byte == 0).filter_map(|line| match line {
            [staged, working, b' ', path @ ..] => {
                Some(Status { code: [*staged, *working], path: path_from(path).components().collect() })
            }
            _ => None,
        });
        Ok(lines.collect())
    }

    pub(crate) fn status_without(&self, index: &Path, skip: &[&Path]) -> Result<Vec<Status>> {
        let excluded = skip.iter().map(|path| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]));
        self.status(index, &excluded.collect::<Vec<_>>())
    }

    /// The lines of `index`, or only those that `git status` passes over: submodules and marked files.
    pub(crate) fn tracked(&self, index: &Path, only_unchecked: bool) -> Result<Vec<Tracked>> {
        let output = self.run(index, &["ls-files", "-z", "-v", "--stage"], b"")?;
        let format = self.repository.object_format();
        let parse = |line: &[u8]| {
            let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let mut fields = str::from_utf8(fields).ok()?.split(' ');
            let (tag, mode, id) = (fields.next()?, fields.next()?, fields.next()?);
            Some(Tracked {
                path: path_from(&path[1..]).to_owned(),
                entry: Entry { mode: u32::from_str_radix(mode, 8).ok()?, id: Oid::from_str_ext(id, format).ok()? },
                is_skipped: matches!(tag, "S" | "s"),
                is_assumed: matches!(tag, "h" | "s"),
            })
        };
        let lines = output.split(|&byte| byte == 0);
        Ok(lines
            .filter(|line| !(only_unchecked && matches!(line, [b'H', b' ', b'1', b'0' | b'2', ..])))
            .filter_map(parse)
            .collect())
    }

    /// Sets these paths in `index`, or with `None` removes them.
    pub(crate) fn update<'a>(
        &self,
        index: &Path,
        entries: impl Iterator<Item = (&'a PathBuf, Option<Entry>)>,
    ) -> Result<()> {
        let mut input = Vec::new();
        let removed = Entry { mode: 0, id: super::parse_id(&self.repository, "0")? };
        for (path, entry) in entries {
            let Entry { mode, id } = entry.unwrap_or(removed);
            input.extend([format!("{mode:o} {id}\t").as_bytes(), bytes_of(path), b"\0"].concat());
        }
        if !input.is_empty() {
            self.run(index, &["update-index", "-z", "--index-info"], &input)?;
        }
        Ok(())
    }

    /// A new index that holds just these entries. It replaces the last one.
    pub(crate) fn index_of<'a>(&self, entries: impl Iterator<Item = (&'a PathBuf, &'a Entry)>) -> Result<PathBuf> {
        let index = self.scratch().join("partial-index");
        if index.exists() {
            fs::remove_file(&index).cannot("remove", &index)?;
        }
        self.update(&index, entries.map(|(path, entry)| (path, Some(*entry))))?;
        Ok(index)
    }

    /// What `git add` would store for these files and symlinks, had the index held `known`.
    pub(crate) fn hash(&self, paths: &[PathBuf], known: &Entries, objects: Objects) -> Result<Entries> {
        if paths.is_empty() {
            return Ok(Entries::new());
        }
        // How line endings are converted, and modes where the file system has none, depend on the earlier entry.
        let earlier = paths.iter().filter_map(|path| known.get_key_value(path));
        let index = self.index_of(earlier.filter(|(_, entry)| !entry.is_submodule()))?;
        let mut args = vec!["update-index", "--add", "--remove", "--replace"];
        args.extend((objects == Objects::Skip).then_some("--info-only"));
        args.extend(["-z", "--stdin"]);
        self.run(&index, &args, &paths.iter().flat_map(|path| [bytes_of(path), b"\0"]).collect::<Vec<_>>().concat())?;

        let mut entries = Entries::new();
        for Tracked { path, mut entry, .. } in self.tracked(&index, false)? {
            // A file that was committed before a rule to convert it came in seems changed even when it is not.
            if let Some(old) = known.get(&path).filter(|old| old.id != entry.id && self.holds_exactly(&path, old.id)) {
                entry.id = old.id;
            }
            entries.insert(path, entry);
        }
        Ok(entries)
    }

    fn holds_exactly(&self, path: &Path, blob: Oid) -> bool {
        let file = self.root.join(path);
        let size = self.repository.odb().and_then(|objects| objects.read_header(blob)).map(|(size, _)| size as u64);
        file.symlink_metadata().is_ok_and(|found| found.is_file() && size.is_ok_and(|size| size == found.len()))
            && Oid::hash_file_ext(ObjectType::Blob, &file, self.repository.object_format()).is_ok_and(|id| id == blob)
    }
}
