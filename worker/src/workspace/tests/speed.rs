use std::time::Instant;

use super::{Project, changed, sh};
use crate::workspace::{apply, files, tree};

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    println!("{what:<40}{:>8} ms", start.elapsed().as_millis());
    result
}

#[test]
#[ignore = "a measurement, which takes minutes"]
fn on_50_000_files() {
    let project = Project::new();
    for number in 0..50_000 {
        files::write(&project.repo.join(format!("d{}/f{number}", number % 500)), format!("file {number}\n").repeat(50))
            .unwrap();
    }
    // Git reads again the files that were written in the same second as the index, so that second is let pass.
    project.sh("git add -A; git commit -qm many; git repack -adq; sleep 1; git status; sync");
    let edit = "for i in 0 1 2 3 4 5 6 7 8 9; do echo x >> d$i/f$i; done";

    timed("git worktree add", || project.sh("git worktree add -q ../linked"));
    timed("git add -A && git commit", || {
        sh(project.top.join("linked"), &format!("{edit}; git add -A; git commit -qm x"))
    });
    timed("git diff | git apply", || project.sh("git diff main linked | git apply"));
    project.sh("git checkout -q .; git worktree add -q ../untouched; sync");
    timed("git worktree remove", || project.sh("git worktree remove ../untouched"));

    project.sh("sync");
    let worktree = timed("prepare", || project.prepare(1));
    sh(&worktree.path, edit);
    let kept = timed("settle, 10 files changed", || project.worktrees.settle(&worktree).unwrap());
    assert_ne!(timed("apply", || apply(&kept).unwrap()), changed(&[]));
    let untouched = project.prepare(2);
    project.sh("sync");
    assert_eq!(timed("settle, untouched", || project.worktrees.settle(&untouched)), None);

    timed("git status", || project.sh("git status --porcelain"));
    let state = timed("capture", || tree::capture(&project.repo, &[]).unwrap());
    assert_eq!(state.files.len(), 10);
    assert!(timed("changed_since", || tree::changed_since(&state, &[]).unwrap()).is_empty());
}
