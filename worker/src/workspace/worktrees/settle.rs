use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

use convoke_proto::Worktree;
use git2::Oid;

use super::{
    Worktrees, has_branch,
    history::History,
    import::import,
    slot::{Slot, copy_index},
};
use crate::workspace::{
    Result, WorkspaceError, files,
    git::{
        self, Objects, Shadow, Status, Tracked,
        objects::{self, Entry},
    },
};

/// How a reason marks what the branch does not hold.
const LEFT_BEHIND: &str = "only in the checkout";

/// The parts of the reason that tell of what the branch does not hold.
pub fn not_on_the_branch(worktree: &Worktree) -> Option<&str> {
    let reason = &worktree.reason;
    // They come last.
    let before = &reason[..reason.find(LEFT_BEHIND)?];
    Some(&reason[before.rfind("; ").map_or(0, |at| at + 2)..])
}

impl Worktrees {
    /// Removes a checkout that its agent left untouched. Any other is kept, and its work is imported as a branch.
    ///
    /// The branch has a new name if moving the one imported earlier would drop commits, or the user is on it.
    pub fn settle(&self, worktree: &Worktree) -> Option<Worktree> {
        let kept = |reason: String| Some(Worktree { reason, ..worktree.clone() });
        let slot = Slot::holding(&self.folder, worktree);
        if matches!(files::stat(Path::new(&worktree.path)), Ok(None)) {
            if has_branch(worktree).unwrap_or(true) {
                return kept("its checkout is gone, and its branch remains".into());
            }
            slot.inspect(remove);
            return None;
        }
        slot.ok_or_else(|| WorkspaceError::NotOurs(worktree.path.clone().into()))
            .and_then(|slot| settle(&slot))
            .unwrap_or_else(|error| kept(format!("its work could not be imported, and is {LEFT_BEHIND}: {error}")))
    }
}

fn settle(slot: &Slot) -> Result<Option<Worktree>> {
    let mut receipt = slot.receipt()?;
    let user = git::reopen(&receipt.worktree.repository)?;
    let checkout = slot.checkout();
    if checkout.is_symlink() {
        return Err(WorkspaceError::NotOurs(checkout));
    }
    let shadow = Shadow::open(&slot.shadow(), &checkout)?;
    let start = shadow.repository.refname_to_id("HEAD")?;

    let mut reasons = Vec::new();
    let history = History::fetch(&checkout, &shadow, &user).unwrap_or_else(|error| {
        reasons.push(format!("commits, if it made any, that could not be imported ({error})"));
        History::empty(start)
    });
    // The agent's index may say anything. Ours knows how each file looked when it was checked out.
    let index = shadow.scratch().join("index");
    copy_index(&slot.shadow().join("index"), &index)?;
    if history.head != start {
        shadow.run(&index, &["read-tree", "--reset", "-i", &history.head.to_string()], b"")?;
    }
    let found = Findings::of(&checkout, &shadow, &index, &history)?;

    if history.head.to_string() != receipt.worktree.base {
        reasons.push("new commits".into());
    }
    reasons.extend(listed("uncommitted changes", found.changes.keys().map(|path| files::name_of(path))));
    reasons.extend(listed("commits set aside", history.aside.iter().map(|(name, _)| name.clone())));
    for (what, paths) in [("ignored files", &found.ignored), ("nested repositories", &found.nested)] {
        reasons.extend(listed(&format!("{what}, {LEFT_BEHIND}"), paths.iter().map(|path| files::name_of(path))));
    }
    if reasons.is_empty() {
        if history.has_objects {
            reasons.push(format!("staged or dropped work, {LEFT_BEHIND}'s .git"));
        } else if let Some(reason) = listed("files that git does not see", found.strays(&checkout)?.into_iter()) {
            reasons.push(reason);
        } else if receipt.imported.is_some() {
            reasons.push("earlier changes, since undone".into());
        } else {
            drop(shadow);
            remove(slot);
            return Ok(None);
        }
    }

    let tree = found.write_tree(&shadow, &index, history.head)?;
    import(&user, &shadow, &history, tree, &mut receipt)?;
    slot.save(&receipt)?;
    Ok(Some(Worktree { reason: reasons.join("; "), ..receipt.worktree }))
}

fn remove(slot: &Slot) {
    if let Err(error) = slot.remove() {
        tracing::warn!("an untouched checkout was left behind: {error}");
    }
}

/// `what (a, b, c and 4 more)`, unless there are no names.
fn listed(what: &str, mut names: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let first: Vec<_> = names.by_ref().take(3).map(|name| name.replace(char::is_control, "?")).collect();
    let more = if names.len() > 0 { format!(" and {} more", names.len()) } else { String::new() };
    (!first.is_empty()).then(|| format!("{what} ({}{more})", first.join(", ")))
}

/// How the files of a checkout differ from the commit that it is on.
#[derive(Default)]
struct Findings {
    /// With `None` for a deleted file.
    changes: BTreeMap<PathBuf, Option<Entry>>,
    ignored: BTreeSet<PathBuf>,
    /// Repositories, and submodules that hold something.
    nested: BTreeSet<PathBuf>,
    tracked: Vec<Tracked>,
}

impl Findings {
    fn of(checkout: &Path, shadow: &Shadow, index: &Path, history: &History) -> Result<Self> {
        let mut found = Self::default();
        let mut present = Vec::new();
        for Status { code, path } in shadow.status(index, &["--ignored=matching".into()])? {
            match code {
                [_, b' '] => {}
                [b'!', _] => drop(found.ignored.insert(path)),
                _ if files::stat_within(checkout, &path)?.is_some_and(|file| files::is_storable(&file)) => {
                    present.push(path)
                }
                [b'?', _] => drop(found.nested.insert(path)),
                _ if history.sparse.contains(&path) => {}
                _ => drop(found.changes.insert(path, None)),
            }
        }
        let committed = objects::select(&shadow.repository.find_commit(history.head)?.tree()?, &present)?;
        let hashed = shadow.hash(&present, &committed, Objects::Write)?;
        for path in present {
            match hashed.get(&path) {
                // Git passes over names that it will not store.
                None => drop(found.ignored.insert(path)),
                entry if entry == committed.get(&path) => {}
                entry => drop(found.changes.insert(path, entry.copied())),
            }
        }

        // `git status` shows neither what a submodule holds nor a repository made in a tracked folder.
        let tracked = shadow.tracked(index, false)?;
        let mut folders = HashSet::new();
        for file in &tracked {
            if file.entry.is_submodule() && holds_something(&checkout.join(&file.path))? {
                found.nested.insert(file.path.clone());
            }
            for folder in files::parents(&file.path).take_while(|folder| folders.insert(*folder)) {
                if files::stat(&checkout.join(folder).join(".git"))?.is_some() {
                    found.nested.insert(folder.to_owned());
                }
            }
        }
        found.tracked = tracked;
        Ok(found)
    }

    /// A last look before deleting, since git passes over folders that it cannot read and anything named `.git`.
    fn strays(&self, checkout: &Path) -> Result<Vec<String>> {
        let tracked: HashSet<_> = self.tracked.iter().map(|file| file.path.as_os_str()).collect();
        let all = files::files_below(checkout)?;
        let all = all.iter().filter_map(|file| file.strip_prefix(checkout).ok());
        Ok(all
            .filter(|path| !tracked.contains(path.as_os_str()) && !path.starts_with(".git"))
            .map(files::name_of)
            .collect())
    }

    fn write_tree(&self, shadow: &Shadow, index: &Path, head: Oid) -> Result<Oid> {
        if self.changes.is_empty() {
            return Ok(shadow.repository.find_commit(head)?.tree_id());
        }
        shadow.update(index, self.changes.iter().map(|(path, entry)| (path, *entry)))?;
        let id = shadow.run(index, &["write-tree", "--missing-ok"], b"")?;
        git::parse_id(&shadow.repository, String::from_utf8_lossy(&id).trim())
    }
}

fn holds_something(path: &Path) -> Result<bool> {
    Ok(files::stat(path)?.is_some() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()))
}
