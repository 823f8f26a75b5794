use crate::{AgentStatus, KeptWork, Run, RunStarted, Snapshot, Workspace, WorkspaceKind, Worktree};

impl WorkspaceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Unspecified | Self::Shared => "shared",
            Self::None => "none",
        }
    }
}

impl Worktree {
    /// Whether the work is a commit on a server, rather than a checkout and a branch.
    pub fn is_stored(&self) -> bool {
        !self.commit.is_empty()
    }
}

impl KeptWork {
    /// The same for every run that has this work.
    pub fn identity(&self) -> Option<(String, String)> {
        self.worktree.as_ref().map(|worktree| (worktree.path.clone(), worktree.branch.clone()))
    }
}

impl Snapshot {
    /// Work on the server that began at `base`. Its reason is still to be given.
    pub fn work(&self, branch: String, base: &str, commit: &str) -> Worktree {
        let (store, repository) = (self.store.clone(), self.root.clone());
        Worktree { branch, repository, base: base.into(), commit: commit.into(), store, ..Worktree::default() }
    }
}

impl RunStarted {
    pub fn snapshot(&self) -> Option<&Snapshot> {
        snapshot_of(&self.workspace)
    }
}

impl Run {
    pub fn snapshot(&self) -> Option<&Snapshot> {
        snapshot_of(&self.workspace)
    }

    /// The edits that have taken the run from its snapshot to `head`, if there are any.
    pub fn merged_work(&self, head: &str) -> Option<KeptWork> {
        let snapshot = self.snapshot().filter(|snapshot| snapshot.commit != head)?;
        let work = snapshot.work(format!("convoke/{}/merged", self.run_id), &snapshot.commit, head);
        let worktree = Some(Worktree { reason: "the edits of the agents that succeeded".into(), ..work });
        Some(KeptWork { agent: 0, label: "merged".into(), worktree, status: AgentStatus::Done.into() })
    }
}

fn snapshot_of(workspace: &Option<Workspace>) -> Option<&Snapshot> {
    workspace.as_ref()?.snapshot.as_ref()
}
