use std::time::Instant;

use convoke_proto::Edits;
use tokio::runtime::Runtime;

use super::{
    Project, changed, sh,
    team::{Team, open},
};
use crate::workspace::{
    Applied, apply, files,
    team::{self, MergeResult},
    tree,
};

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    println!("{what:<40}{:>8} ms", start.elapsed().as_millis());
    result
}

const EDIT: &str = "for i in 0 1 2 3 4 5 6 7 8 9; do echo x >> d$i/f$i; done";

fn large_project() -> Project {
    let project = Project::new();
    for number in 0..50_000 {
        files::write(&project.repo.join(format!("d{}/f{number}", number % 500)), format!("file {number}\n").repeat(50))
            .unwrap();
    }
    // Git reads again the files that were written in the same second as the index, so that second is let pass.
    project.sh("git add -A; git commit -qm many; git repack -adq; sleep 1; git status; sync");
    project
}

#[test]
#[ignore = "a measurement, which takes minutes"]
fn a_team_on_50_000_files() {
    let (project, runtime) = (large_project(), Runtime::new().unwrap());
    let rig = Team::new(&project);
    timed("git clone --no-local", || project.sh("git clone -q --no-local . ../clone"));
    timed("git status", || project.sh("git status --porcelain"));
    timed("first upload", || runtime.block_on(rig.upload()));
    project.sh("echo more >> a");
    let snapshot = timed("upload, 1 file changed", || runtime.block_on(rig.upload())).snapshot;

    let (run, mut edits) = runtime.block_on(rig.start("run", &snapshot));
    let desk = run.desk(&edits, false);
    timed("fetch and check out", || runtime.block_on(open(&desk, &edits)));
    for what in ["save, nothing changed", "save again"] {
        assert_eq!(timed(what, || runtime.block_on(desk.save(&edits, "x", None)).unwrap()), "");
    }
    sh(&desk.files, EDIT);
    edits.commit = timed("save, 10 files changed", || runtime.block_on(desk.save(&edits, "x", None)).unwrap());
    drop(desk);

    let mut other = Edits { commit: String::new(), ..edits.clone() };
    let desk = run.desk(&other, false);
    timed("recycle", || runtime.block_on(open(&desk, &other)));
    sh(&desk.files, "echo y >> d20/f20");
    other.commit = runtime.block_on(desk.save(&other, "y", None)).unwrap();
    let MergeResult::Head(head) = timed("merge", || runtime.block_on(run.merge(&other, &edits.commit)).unwrap()) else {
        panic!("the edits conflict")
    };
    let work = snapshot.work("convoke/run/merged".into(), &snapshot.commit, &head);
    let applied = timed("bring home and apply", || {
        apply(&runtime.block_on(team::bring_home(&rig.depot.link(), &snapshot, &work, &project.repo)).unwrap()).unwrap()
    });
    assert!(matches!(applied, Applied::Changed(paths) if paths.len() == 11));
}

#[test]
#[ignore = "a measurement, which takes minutes"]
fn on_50_000_files() {
    let project = large_project();
    timed("git worktree add", || project.sh("git worktree add -q ../linked"));
    timed("git add -A && git commit", || {
        sh(project.top.join("linked"), &format!("{EDIT}; git add -A; git commit -qm x"))
    });
    timed("git diff | git apply", || project.sh("git diff main linked | git apply"));
    project.sh("git checkout -q .; git worktree add -q ../untouched; sync");
    timed("git worktree remove", || project.sh("git worktree remove ../untouched"));

    project.sh("sync");
    let worktree = timed("prepare", || project.prepare(1));
    sh(&worktree.path, EDIT);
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
