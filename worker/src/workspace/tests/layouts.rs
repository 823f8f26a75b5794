//! The whole round, on each kind of repository.

use super::{COMMIT, IDENTITY, Project, changed, conflict, sh};
use crate::workspace::{apply, tree};

/// Checks out, settles, merges and compares, in a repository that has the file `src/b`.
#[track_caller]
fn round(project: &Project) {
    let state = tree::capture(&project.repo, &[]).unwrap();
    assert!(!state.base.is_empty());
    assert_eq!(project.worktrees.settle(&project.prepare(1)), None);
    let kept = project
        .work(2, &format!("git log; test -z \"$(git status -s)\"; seq 99 120 > src/b; {COMMIT}; echo new > src/new"));
    assert_eq!(kept.reason, "new commits; uncommitted changes (src/new)");
    assert_eq!(
        project.sh(&format!("git fsck --no-dangling; git diff --name-only HEAD {}", kept.branch)),
        "src/b\nsrc/new"
    );

    assert!(tree::changed_since(&state, &[]).unwrap().is_empty());
    project.sh("echo 121 >> src/b; mv src/b src/moved");
    assert_eq!(apply(&kept).unwrap(), changed(&["src/moved", "src/new"]));
    assert_eq!(project.sh("cat src/moved"), project.sh("seq 99 121"));
    assert_eq!(tree::changed_since(&state, &[]).unwrap(), ["src/b", "src/moved", "src/new"]);
    project.worktrees.discard(&kept).unwrap();
    assert_eq!(project.sh("git branch --list 'convoke*'"), "");
}

/// A clone of a repository with two commits.
fn cloned(options: &str) -> Project {
    let project = Project::new();
    project.sh(&format!("echo 21 >> a; {COMMIT}"));
    sh(
        &project.top,
        &format!("mv repo origin; git clone -q {options} \"file://$PWD/origin\" repo; cd repo; {IDENTITY}"),
    );
    project
}

#[test]
fn sha256() {
    round(&Project::with("--object-format=sha256", ""));
}

#[test]
fn reftable() {
    round(&Project::with("--ref-format=reftable", ""));
}

#[test]
fn split_index() {
    round(&Project::with("", "git config core.splitIndex true; git config index.version 4"));
}

#[test]
fn shallow() {
    let project = cloned("--depth 1");
    assert_eq!(sh(project.prepare(9).path, "git rev-list --count origin"), "1");
    round(&project);
}

#[test]
fn blobless() {
    let project = cloned("--filter=blob:none");
    let worktree = project.prepare(9);
    assert_eq!(sh(&worktree.path, "git show HEAD~:a | tail -1"), "20");
    assert_eq!(project.worktrees.settle(&worktree), None);
    round(&project);
}

#[test]
fn sparse_and_blobless() {
    let project = cloned("--filter=blob:none --sparse");
    project.sh("git sparse-checkout set --sparse-index src");
    assert_eq!(sh(project.prepare(9).path, "ls | xargs"), "a src");
    round(&project);
}

#[test]
fn an_agent_may_widen_or_narrow_a_sparse_checkout() {
    let project = Project::new();
    let narrowed = project.work(1, "git sparse-checkout set src; echo x > x");
    assert_eq!(apply(&narrowed).unwrap(), changed(&["x"]));

    project.sh("git sparse-checkout set src");
    assert_eq!(
        apply(&project.work(2, "git sparse-checkout add docs; git rm -q docs/c; git commit -qm x")).unwrap(),
        conflict(&["docs/c"])
    );
    let widened = project.work(3, "git sparse-checkout add docs; echo d >> docs/c");
    assert_eq!(apply(&widened).unwrap(), changed(&["docs/c"]));
    assert_eq!(project.sh("cat docs/c"), "c\nd");
}

#[test]
fn linked_worktree() {
    let mut project = Project::new();
    project.sh(&format!("git worktree add -q ../linked; cd ../linked; touch only-here; {COMMIT}"));
    project.repo = project.top.join("linked");
    sh(project.prepare(9).path, "test -e only-here");
    round(&project);
}

fn with_submodule() -> Project {
    let project = Project::new();
    project.sh(&format!(
        "git clone -q . ../library; git submodule -q add \"$PWD/../library\" sub; {COMMIT}; cd sub; {IDENTITY}"
    ));
    project
}

#[test]
fn inside_a_submodule() {
    let mut project = with_submodule();
    project.repo.push("sub");
    round(&project);
}

#[test]
fn around_a_submodule() {
    let project = with_submodule();
    round(&project);
    assert_eq!(project.work(3, "touch sub/x").reason, "nested repositories, only in the checkout (sub)");
    let bump = format!("git submodule -q update --init; (cd sub; {IDENTITY}; touch x; {COMMIT}); {COMMIT}");
    let kept = project.work(4, &bump);
    assert_eq!(kept.reason, "new commits; nested repositories, only in the checkout (sub)");
    assert_eq!(apply(&kept).unwrap(), conflict(&["sub"]));

    let state = tree::capture(&project.repo, &[]).unwrap();
    project.sh("echo x > sub/a");
    assert_eq!(tree::changed_since(&state, &[]).unwrap(), ["sub"]);
    let state = tree::capture(&project.repo, &[]).unwrap();
    project.sh(&format!("(cd sub; {COMMIT}); {COMMIT}"));
    assert!(tree::changed_since(&state, &[]).unwrap().is_empty());
}

#[test]
fn filters_of_the_global_config() {
    let project = Project::with("", "echo '*.up filter=upper' > .gitattributes; echo ONE > x.up");
    round(&project);
    let kept = project.work(3, "grep ONE x.up; echo TWO >> x.up");
    assert_eq!(project.sh(&format!("git show {}:x.up", kept.branch)), "one\ntwo");
    assert_eq!(apply(&kept).unwrap(), changed(&["x.up"]));
    assert_eq!(project.sh("cat x.up"), "ONE\nTWO");
}
