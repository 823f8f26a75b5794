//! Whether an earlier run's answers still describe the files, and how its edits come back.

use std::path::Path;

use convoke_proto::{
    Definitions, Isolation, Merge, RunStarted, Snapshot, TreeState, call_issued::Request, record::Kind,
};

use super::{
    Control,
    error::{Error, Result},
    lineage::Earlier,
};
use crate::{catalog, run::Head};

/// The files as an earlier run left them.
pub(super) enum Left {
    InPlace(TreeState),
    /// Its snapshot, and its head.
    Stored(Box<Snapshot>, String),
}

/// What it takes to compare them with the files now.
pub(super) struct TreeCheck {
    left: Left,
    now: Option<Snapshot>,
    scripts: Vec<String>,
    cwd: String,
    definitions: Option<Definitions>,
    has_isolated_calls: bool,
}

impl Control {
    pub(super) async fn changed_paths(&self, check: Option<TreeCheck>) -> Result<Vec<String>> {
        let Some(check) = check else { return Ok(Vec::new()) };
        self.blocking(move |control| Ok(control.compare(&check))).await
    }

    /// What the hits of a `new` run put their edits back on, if it has a snapshot. This blocks.
    pub(super) fn head_for(&self, earlier: &Earlier, new: &RunStarted) -> Result<Option<Head>> {
        let Some((then, now)) = earlier.started.snapshot().zip(new.snapshot()) else { return Ok(None) };
        let applied = self.workspaces.drift(then, earlier.state.head(), now).map_err(Error::refused)?.applied;
        let (workspaces, run_id, store) = (self.workspaces.clone(), new.run_id.clone(), now.store.clone());
        let bring_back = move |head: &str, merge: &Merge| match head == merge.from {
            true if applied.is_empty() => Ok(Some(merge.to.clone())),
            _ => workspaces.bring_back(&run_id, &store, head, merge, &applied),
        };
        Ok(Some(Head { commit: now.commit.clone(), bring_back: Box::new(bring_back) }))
    }

    /// Scripts and agent definitions are left out: editing one is a cause of its own.
    fn compare(&self, check: &TreeCheck) -> Vec<String> {
        let (root, changed) = match (&check.left, &check.now) {
            (Left::InPlace(tree), _) => (&tree.root, self.differences(tree, check)),
            (Left::Stored(then, head), Some(now)) => {
                (&now.root, self.workspaces.drift(then, head, now).map(|it| it.changed))
            }
            (Left::Stored(..), None) => return Vec::new(),
        };
        let mut changed = match changed {
            Ok(changed) if changed.is_empty() => return changed,
            Ok(changed) => changed,
            // Not being able to tell is no reason to assume that nothing has changed.
            Err(cause) => return vec![format!("{root} ({cause})")],
        };
        let folder = self.client_folder(&check.cwd).filter(|_| check.now.is_none());
        let agent_types = self.agent_types(folder, check.definitions.as_ref());
        let real =
            |script: &String| folder.and_then(|_| Path::new(script).canonicalize().ok()).unwrap_or(script.into());
        let scripts: Vec<_> = check.scripts.iter().map(real).collect();
        changed.retain(|name| {
            let path = Path::new(root).join(name);
            let is_workflow = || match &check.now {
                Some(now) => {
                    catalog::is_workflow_in(&path, |limit| self.workspaces.read_file(now, name.as_ref(), limit).ok()?)
                }
                None => catalog::is_workflow(&path),
            };
            !scripts.contains(&path) && !is_workflow() && !agent_types.is_definition(&path)
        });
        changed
    }

    fn differences(&self, tree: &TreeState, check: &TreeCheck) -> std::result::Result<Vec<String>, String> {
        let mut changed = self.workspaces.changed_since(tree)?;
        // An isolated agent sees HEAD rather than the working files, so for it a commit is a change too.
        if check.has_isolated_calls
            && let now = self.workspaces.capture_tree(Path::new(&check.cwd))?
            && now.base != tree.base
        {
            let uncommitted = tree.files.keys().chain(now.files.keys());
            changed.extend(uncommitted.filter(|path| tree.files.get(*path) != now.files.get(*path)).cloned());
            changed.sort();
            changed.dedup();
        }
        Ok(changed)
    }
}

impl Earlier {
    /// What to hold against the files before a continued run's finished calls are taken to stand.
    pub(super) fn tree_check(&self, now: Option<&Snapshot>) -> Option<TreeCheck> {
        Some(self.check_of(self.left()?, self.script_paths().collect(), now))
    }

    pub(super) fn check_of(&self, left: Left, scripts: Vec<String>, now: Option<&Snapshot>) -> TreeCheck {
        let (cwd, definitions) = (self.started.cwd.clone(), self.started.definitions.clone());
        TreeCheck { left, now: now.cloned(), scripts, cwd, definitions, has_isolated_calls: self.has_isolated_calls() }
    }

    /// `None` if no answer depends on the files, or if the run was interrupted before it could look at them.
    pub(super) fn left(&self) -> Option<Left> {
        if let Some(snapshot) = self.started.snapshot() {
            return self
                .state
                .tree_unrecorded()
                .then(|| Left::Stored(snapshot.clone().into(), self.state.head().into()));
        }
        let last = self.kinds().rev().find_map(|kind| if let Kind::Tree(tree) = kind { Some(tree) } else { None });
        last.filter(|_| !self.state.tree_unrecorded()).cloned().map(Left::InPlace)
    }

    fn has_isolated_calls(&self) -> bool {
        let isolated =
            |request: &Request| matches!(request, Request::Agent(spec) if spec.isolation() == Isolation::Worktree);
        self.kinds().any(|kind| matches!(kind, Kind::Issued(issued) if issued.request.as_ref().is_some_and(isolated)))
    }
}
