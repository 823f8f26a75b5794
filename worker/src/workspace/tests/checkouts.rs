use std::{fs, path::Path, thread};

use convoke_proto::Worktree;

use super::{COMMIT, Project, sh};
use crate::workspace::{WorkspaceError, root::root_below_home};

#[test]
fn the_root_is_the_repository_but_never_the_home_folder() {
    let project = Project::new();
    let (repo, src) = (&project.repo, project.repo.join("src"));
    assert_eq!(&root_below_home(&src, None), repo);
    assert_eq!(&root_below_home(&src, Some(&project.top)), repo);
    assert_eq!(root_below_home(&src, Some(repo)), src);
    assert_eq!(root_below_home(&src, Some(&repo.join("docs"))), src);
    assert_eq!(&root_below_home(repo, Some(repo)), repo);
    assert_eq!(root_below_home(&project.top, None), project.top);
}

#[test]
fn an_agent_starts_at_head_and_can_use_git() {
    let project = Project::new();
    project.sh(&format!("git tag -am v1 v1; git switch -qc feature; echo tip > tip; {COMMIT}; echo dirty > a"));
    project.sh("echo private >> .git/info/exclude; mkdir untracked");
    let before = project.snapshot("repo");
    let checkout = project.worktrees.prepare("run", 7, "Fix it!", &project.repo.join("src"), None).unwrap();

    let path = Path::new(&checkout.worktree.path);
    assert_eq!(checkout.cwd, path.join("src"));
    assert_eq!(sh(path, "touch private; git status -sb; head -1 a"), "## convoke/run/7-fix-it\n1");
    assert_eq!(sh(path, "git diff --name-only main; git describe --abbrev=0"), "tip\nv1");
    assert_eq!(sh(path, &format!("echo x > x; {COMMIT}; git fsck; git log -1 --format=%an")), "User");
    assert_eq!(project.snapshot("repo"), before);
    assert!(project.worktrees.prepare("run", 8, "", &project.repo.join("untracked"), None).unwrap().cwd.is_dir());
}

#[test]
fn what_cannot_be_checked_out_is_an_error_that_mentions_git() {
    let project = Project::empty();
    for (setup, cause) in
        [("", "not in a git"), ("git init -q", "no commit"), ("rm -rf .git; git init -q --bare", "bare git")]
    {
        project.sh(setup);
        let error = project.worktrees.prepare("run", 1, "", &project.repo, None).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("git"), "{error}");
    }
    assert!(matches!(project.worktrees.prepare("../x", 1, "", &project.repo, None), Err(WorkspaceError::RunId(_))));
}

#[test]
fn a_failed_checkout_leaves_nothing() {
    let project = Project::with("", "echo 'a filter=broken' > .gitattributes");
    let error = project.worktrees.prepare("run", 1, "", &project.repo, None).unwrap_err();
    assert!(error.to_string().contains("filter"), "{error}");
    assert_eq!(project.snapshot("state"), ".");
}

#[test]
fn untouched_checkouts_leave_no_trace() {
    let project = Project::new();
    let before = project.snapshot("repo");
    thread::scope(|scope| {
        for agent in 0..12 {
            let project = &project;
            scope.spawn(move || {
                let worktree = project.prepare(agent);
                sh(&worktree.path, "touch a; git status; git log; git switch -qc look; mkdir empty");
                assert_eq!(project.worktrees.settle(&worktree), None);
                assert_eq!(project.worktrees.settle(&worktree), None);
                assert!(!project.worktrees.exists(&worktree));
            });
        }
    });
    assert_eq!((project.snapshot("repo"), project.snapshot("state")), (before, ".".into()));
}

#[test]
fn a_file_committed_before_its_line_ending_rule_is_no_change() {
    let project = Project::with("", r"printf 'x\r\n' > dos");
    project.sh("echo 'dos text' > .gitattributes; git add .gitattributes; git commit -qm rule");
    let worktree = project.prepare(1);
    sh(&worktree.path, "touch dos");
    assert_eq!(project.worktrees.settle(&worktree), None);
}

#[test]
fn every_kind_of_work_is_kept() {
    let project = Project::new();
    let cases = [
        ("seq 20 | tr 1 2 > a", "uncommitted changes (a)", "M\ta"),
        ("rm a", "uncommitted changes (a)", "D\ta"),
        ("chmod +x a", "uncommitted changes (a)", "M\ta"),
        ("touch 1 2 3 4", "(1, 2, 3 and 1 more)", "A\t1\nA\t2\nA\t3\nA\t4"),
        ("touch x.log", "ignored files, only in the checkout (x.log)", ""),
        ("touch x.log; git add -f x.log; git commit -qm x", "new commits", "A\tx.log"),
        ("git rm -q --cached a; echo a >> .gitignore; git commit -qam x", "new commits", "M\t.gitignore\nD\ta"),
        ("git switch -q --detach; git commit -q --allow-empty -m x", "new commits", ""),
        ("git switch -qc side; git rm -q a; git commit -qm x; git switch -q -", "set aside (side)", ""),
        ("echo x > a; git stash -q; echo y > a; git stash -q", "(stash@{0}, stash@{1})", ""),
        ("echo staged > x; git add x; rm x", "staged or dropped", ""),
        ("git rm -q a; git commit -qm dropped; git reset -q --hard HEAD~", "staged or dropped", ""),
        ("mkdir -p x/.git; touch x/.git/y", "git does not see (x/.git/y)", ""),
        ("git init -q inner", "nested repositories, only in the checkout (inner)", ""),
        ("git init -q src", "nested repositories, only in the checkout (src)", ""),
        (
            "git switch -q --orphan new; touch x",
            "no commit checked out",
            "D\t.gitignore\nD\ta\nD\tdocs/c\nD\tsrc/b\nA\tx",
        ),
    ];
    for (agent, (script, reason, changes)) in (1..).zip(cases) {
        let kept = project.work(agent, script);
        assert!(kept.reason.contains(reason), "{script}: {}", kept.reason);
        assert_eq!(
            project.sh(&format!("git diff --no-renames --name-status main {}", kept.branch)),
            changes,
            "{script}"
        );
        assert_eq!(project.worktrees.settle(&kept), Some(kept), "{script}");
    }
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[test]
fn the_branch_outlives_the_checkout_and_needs_no_identity() {
    let project = Project::new();
    project.sh("git config --remove-section user");
    let many = "for i in $(seq 150); do echo $i > file$i; done";
    let kept = project
        .work(1, &format!("{many}; git add -A; git commit -qm mine; echo stashed > a; git stash -q; echo late > late"));
    fs::remove_dir_all(project.top.join("state")).unwrap();
    project.sh("git fsck --strict; git gc -q --prune=now");
    let shown =
        project.sh(&format!("b={}; git log -1 --format=%s $b^; git show $b:late $b^2:a $b:file150", kept.branch));
    assert_eq!(shown, "mine\nlate\nstashed\n150");
    assert!(project.worktrees.exists(&kept));
    assert_eq!(project.worktrees.settle(&kept).unwrap().branch, kept.branch);

    let again = project.worktrees.prepare("run", 1, "", &project.repo, Some(&kept)).unwrap();
    assert_eq!((sh(&again.cwd, "cat late"), &again.worktree.base), ("late".into(), &kept.base));
    assert_eq!(project.worktrees.settle(&again.worktree).unwrap().branch, kept.branch);
}

#[test]
fn a_retry_finds_its_edits_even_if_the_checkout_was_never_journaled() {
    let project = Project::new();
    let first = project.prepare(1);
    sh(&first.path, "echo half > half");
    project.sh(&format!("echo moved on > a; {COMMIT}"));
    assert_eq!(project.prepare(1), first);
    assert_eq!(project.worktrees.prepare("run", 1, "", &project.repo, Some(&first)).unwrap().worktree, first);
    assert_eq!(sh(&first.path, "cat half"), "half");
}

#[test]
fn a_half_made_checkout_is_swept_away() {
    let project = Project::new();
    sh(&project.top, "mkdir -p state/run/.1-dead/checkout/.git");
    let worktree = project.prepare(1);
    assert_eq!(project.worktrees.settle(&worktree), None);
    assert_eq!(project.snapshot("state"), ".");
}

#[test]
fn settling_again_never_overwrites_the_user() {
    let project = Project::new();
    let first = project.work(1, "echo 1 > x");
    let second = project.work(1, "echo 2 > x");
    let branch = &first.branch;
    assert_eq!((&second.branch, project.sh(&format!("git show {branch}:x"))), (branch, "2".into()));

    project.sh(&format!("git switch -q {branch}; echo mine > mine; {COMMIT}; git switch -q main"));
    assert_eq!(&project.work(1, "").branch, branch);
    let third = project.work(1, "echo 3 > x").branch;
    assert_eq!(project.sh(&format!("git show {branch}:mine {branch}:x {third}:x")), "mine\n2\n3");

    project.sh(&format!("git switch -q {third}"));
    assert_ne!(project.work(1, "echo 4 > x").branch, third);
    assert_eq!(project.sh("git status --porcelain; cat x"), "3");
}

#[test]
fn settling_again_never_drops_an_imported_commit() {
    let project = Project::new();
    let first = project.work(1, "git commit -q --allow-empty -m first; touch x").branch;
    assert_eq!(project.work(1, COMMIT).branch, first);
    assert_ne!(project.work(1, "rm -rf .git").branch, first);
    assert_eq!(project.sh(&format!("git log --format=%s main..{first}")), "commit\nfirst");
}

#[test]
fn a_branch_in_the_way_gets_another_name() {
    let project = Project::new();
    project.sh("git branch convoke; git branch convoke-run-1-fix-it");
    assert_eq!(project.work(1, "touch x").branch, "convoke-run-1-fix-it.2");
}

#[test]
fn a_failed_import_keeps_the_checkout_and_can_be_repeated() {
    let project = Project::new();
    let worktree = project.prepare(1);
    sh(&worktree.path, "echo x > x");
    project.sh("mv .git ../moved");
    let kept = project.worktrees.settle(&worktree).unwrap();
    assert!(kept.reason.contains("could not be imported") && project.worktrees.exists(&kept), "{}", kept.reason);
    project.sh("mv ../moved .git");
    assert_eq!(project.worktrees.settle(&kept).unwrap().reason, "uncommitted changes (x)");
}

#[test]
fn discard_removes_checkout_and_branch_unless_that_is_checked_out() {
    let project = Project::new();
    let kept = project.work(1, "mkdir locked; touch locked/x; chmod 500 locked");
    for (enter, leave) in
        [("git switch -q", "git switch -q main"), ("git worktree add -q ../linked", "git worktree remove ../linked")]
    {
        project.sh(&format!("{enter} {}", kept.branch));
        assert!(matches!(project.worktrees.discard(&kept), Err(WorkspaceError::CheckedOut(_))));
        assert!(Path::new(&kept.path).exists());
        project.sh(leave);
    }
    for _ in 0..2 {
        project.worktrees.discard(&kept).unwrap();
        assert!(!project.worktrees.exists(&kept));
    }
    assert_eq!((project.sh("git branch"), project.snapshot("state")), ("* main".into(), ".".into()));
}

#[test]
fn nothing_outside_the_folder_is_deleted() {
    let project = Project::new();
    let kept = project.work(1, "touch x");
    sh(&project.top, "mkdir -p other/run/1/checkout; ln -s ../other/run state/link");
    for path in ["repo", "other/run/1/checkout", "state/link/1/checkout", "state/../other/run/1/checkout"] {
        let stray = Worktree { path: project.top.join(path).to_str().unwrap().into(), ..kept.clone() };
        assert!(matches!(project.worktrees.discard(&stray), Err(WorkspaceError::NotOurs(_))), "{path}");
        assert!(project.worktrees.settle(&stray).is_some() && Path::new(&stray.path).exists());
    }
}
