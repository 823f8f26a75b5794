//! The walk that `grep` and `glob` share. It runs on several threads, and still always gives the same answer.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, WalkState};

use super::{Call, output::PAGE_BYTES, read::explain};
use crate::sync::locked;

const LONGEST_WALK: Duration = Duration::from_secs(120);
const LONGEST_PATTERN: usize = 4096;

/// Checks that the place to search may be read, and exists.
pub(super) fn starting_point(call: &Call<'_>, given: &str) -> Result<PathBuf, String> {
    let root = call.policy.readable(given)?;
    root.metadata().map_err(|error| explain("search", given, &error))?;
    Ok(root)
}

/// Calls a visitor, one for each thread, with everything under `root` that is not a folder. Links are not followed.
pub(super) fn walk<V: FnMut(&DirEntry) + Send>(
    call: &Call<'_>,
    root: &Path,
    max_depth: Option<usize>,
    visitor: impl Fn() -> V,
) -> Result<(), String> {
    let deadline = Instant::now() + LONGEST_WALK;
    // In a repository, ignore files above its root do not count. Outside one, they all do.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let walker = WalkBuilder::new(root).hidden(false).require_git(in_repository).max_depth(max_depth).build_parallel();
    walker.run(|| {
        let mut visit = visitor();
        Box::new(move |entry| {
            let Ok(entry) = entry else { return WalkState::Continue };
            if call.abandoned.is_cancelled() || Instant::now() > deadline {
                return WalkState::Quit;
            }
            if entry.depth() > 0 && entry.file_name() == ".git" {
                return WalkState::Skip;
            }
            // Only whole folders are ever hidden.
            match entry.file_type().is_some_and(|kind| kind.is_dir()) {
                true if call.policy.hides(entry.path()) => return WalkState::Skip,
                true => {}
                false => visit(&entry),
            }
            WalkState::Continue
        })
    });
    if Instant::now() > deadline {
        return Err(format!("the search was stopped after {} s. Give a narrower path", LONGEST_WALK.as_secs()));
    }
    Ok(())
}

/// A glob in which `*` stays within one name.
pub(super) fn compile_glob(pattern: &str) -> Result<GlobMatcher, String> {
    if pattern.len() > LONGEST_PATTERN || pattern.matches('{').count() > 32 {
        return Err(format!("a glob can have at most {LONGEST_PATTERN} bytes and 32 pairs of braces"));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    Ok(glob.map_err(|error| error.to_string())?.compile_matcher())
}

/// The lines of the first files in path order, as many as fit, whatever the order in which they arrive.
pub(super) struct Findings {
    limit: usize,
    state: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    files: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
    bytes: usize,
}

impl Findings {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default() }
    }

    /// Whether so much is more than can be shown.
    pub(super) fn overflows(&self, lines: usize, bytes: usize) -> bool {
        lines > self.limit || bytes > PAGE_BYTES
    }

    /// Whether the page is already full with files that come before this one.
    pub(super) fn is_full_before(&self, path: &Path) -> bool {
        let kept = self.kept();
        self.overflows(kept.lines, kept.bytes) && kept.files.last_key_value().is_some_and(|(last, _)| **last < *path)
    }

    pub(super) fn add(&self, path: &Path, lines: Vec<String>) {
        let kept = &mut *self.kept();
        kept.lines += lines.len();
        kept.bytes += size(&lines);
        kept.files.insert(path.into(), lines);
        while let Some(last) = kept.files.last_entry() {
            let (lines, bytes) = (kept.lines - last.get().len(), kept.bytes - size(last.get()));
            if !self.overflows(lines, bytes) {
                break;
            }
            last.remove();
            (kept.lines, kept.bytes) = (lines, bytes);
        }
    }

    /// The lines that fit, and whether there were more.
    pub(super) fn page(&self) -> (String, bool) {
        let mut text = String::new();
        for (shown, line) in self.kept().files.values().flatten().enumerate() {
            if self.overflows(shown + 1, text.len() + line.len() + 1) {
                return (text, true);
            }
            text.extend([line, "\n"]);
        }
        (text, false)
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        locked(&self.state)
    }
}

fn size(lines: &[String]) -> usize {
    lines.iter().map(|line| line.len() + 1).sum()
}
