//! An agent writes its checkout's `.git`, and one without isolation may have written the user's.

use super::{Project, changed, sh};
use crate::workspace::{WorkspaceError, apply, tree};

/// Has every hook, filter and monitor of the repository in the current folder leave a file named `ran` in `project`.
fn tripwires(project: &Project) -> String {
    let (wire, ran) = (project.top.join("wire").display().to_string(), project.top.join("ran").display().to_string());
    format!(
        "printf '#!/bin/sh\\ntouch {ran}\\n' > {wire}; chmod +x {wire}; mkdir -p .git/hooks .git/info
         for hook in post-index-change post-checkout reference-transaction pre-commit; do cp {wire} .git/hooks/$hook; done
         for key in core.fsmonitor filter.x.clean filter.x.smudge merge.x.driver diff.x.textconv core.alternateRefsCommand
         do git config $key {wire}; done
         echo '* filter=x merge=x diff=x' > .git/info/attributes"
    )
}

#[test]
fn no_command_from_a_repository_runs() {
    let project = Project::new();
    let wires = tripwires(&project);
    let nested = format!(
        "git init -q inner; cd inner; touch x; git add x; git -c user.name=a -c user.email=a@b commit -qm x; {wires}; touch x"
    );
    project.sh(&format!("{wires}; echo 21 >> a; ({nested})"));

    let state = tree::capture(&project.repo, &[]).unwrap();
    let kept = project.work(1, &format!("{wires}; seq 0 20 > a; ({nested})"));
    assert_eq!(apply(&kept).unwrap(), changed(&["a"]));
    assert_eq!(tree::changed_since(&state, &[]).unwrap(), ["a"]);
    project.worktrees.discard(&kept).unwrap();
    assert!(!project.top.join("ran").exists());

    project.sh("git status");
    assert!(project.top.join("ran").exists(), "the tripwires work");
}

#[test]
fn a_lying_index_or_config_hides_no_edit() {
    let project = Project::new();
    let lies = [
        "git update-index --assume-unchanged a; echo x > a",
        "git update-index --skip-worktree a; echo x > a",
        "git update-index --skip-worktree a; rm a",
        "git config core.filemode false; chmod +x a",
        "echo nonsense > .git/index; echo x > a",
        "echo '[broken' > .git/config; echo x > a",
        "cp -p a ../../time; seq 20 | tr 1 2 > a; touch -r ../../time a",
    ];
    for (agent, lie) in (1..).zip(lies) {
        assert_eq!(project.sh(&format!("git diff --name-only main {}", project.work(agent, lie).branch)), "a", "{lie}");
    }
}

#[test]
fn a_git_folder_that_points_elsewhere_is_not_followed() {
    let project = Project::new();
    sh(
        &project.top,
        "git clone -q repo other; cd other; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m secret",
    );
    let (other, before) = (project.top.join("other/.git").display().to_string(), project.snapshot("other"));
    let redirections = [
        "rm -rf .git".to_owned(),
        format!("rm -rf .git; ln -s {other} .git"),
        format!("rm -rf .git; echo 'gitdir: {other}' > .git"),
        format!("echo {other} > .git/commondir; echo 'ref: refs/heads/main' > .git/HEAD"),
        format!("rm -rf .git/objects; ln -s {other}/objects .git/objects"),
        format!("echo {other}/objects > .git/objects/info/alternates; cp {other}/refs/heads/main .git/HEAD"),
    ];
    for (agent, script) in (1..).zip(redirections) {
        let kept = project.work(agent, &format!("{script}; echo x > x"));
        assert!(kept.reason.contains("could not be imported"), "{script}: {}", kept.reason);
        assert_eq!(
            project.sh(&format!("git show {0}:x; git rev-parse {0}^", kept.branch)),
            format!("x\n{}", kept.base)
        );
        project.worktrees.discard(&kept).unwrap();
    }
    assert_eq!(project.snapshot("other"), before);
}

#[test]
fn a_corrupt_object_is_not_imported() {
    let project = Project::new();
    let swap = "at() { git rev-parse HEAD:$1 | sed 's|..|.git/objects/&/|'; }; cp -f $(at x) $(at y)";
    let kept = project.work(1, &format!("echo x > x; echo y > y; git add -A; git commit -qm x; {swap}"));
    assert!(kept.reason.contains("could not be imported"), "{}", kept.reason);
    assert_eq!(project.sh(&format!("git fsck --no-dangling; git show {}:y", kept.branch)), "y");
}

#[test]
fn apply_never_writes_into_git_or_above_the_root() {
    let project = Project::new();
    let kept = project.work(1, "touch x");
    for name in [".git", ".GIT", "..", "git~1"] {
        project.sh(&format!(
            r"inner=$(printf '100644 blob %s\tplanted\n' $(git rev-parse main:a) | git mktree)
              tree=$( (git ls-tree main; printf '040000 tree %s\t{name}\n' $inner) | git mktree)
              git branch -f {} $(git commit-tree -p main -m x $tree)",
            kept.branch
        ));
        let before = project.snapshot(".");
        assert!(matches!(apply(&kept), Err(WorkspaceError::ForbiddenPath(_))), "{name}");
        assert_eq!(project.snapshot("."), before);
    }
}
