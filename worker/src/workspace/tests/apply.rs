use super::{COMMIT, Project, changed, conflict};
use crate::workspace::{Applied, WorkspaceError, apply};

/// Applies an agent's work over the user's, and checks that this leaves git's own files alone and can be repeated.
#[track_caller]
fn merge(project: &Project, agent: &str, user: &str) -> Applied {
    let kept = project.work(1, agent);
    project.sh(user);
    let (git, all) = (project.snapshot("repo/.git"), project.snapshot("."));
    let applied = apply(&kept).unwrap();
    assert_eq!(project.snapshot("repo/.git"), git);
    match applied {
        Applied::Changed(_) => assert_eq!(apply(&kept).unwrap(), changed(&[]), "{agent}"),
        Applied::Conflict(_) => assert_eq!(project.snapshot("."), all, "{agent}"),
    }
    applied
}

#[test]
fn every_kind_of_change_arrives() {
    let project = Project::new();
    let agent = r"mv a moved; chmod +x src/b; rm -r docs; ln -s src link; printf '\0\1' > binary; mkdir -p x/y; touch 'x/y/a *'";
    assert_eq!(merge(&project, agent, ""), changed(&["a", "binary", "docs/c", "link", "moved", "src/b", "x/y/a *"]));
    project.sh("test -x src/b; test ! -e docs; git add -A; git diff --cached --exit-code convoke/run/1-fix-it");
    assert_eq!(project.sh("ls -A | xargs"), ".git .gitignore binary link moved src x");
}

#[test]
fn edits_merge_with_the_users() {
    let cases = [
        ("seq 0 20 > a", "echo 21 >> a", &["a"][..], "a"),
        ("seq 0 20 > a", "echo 21 >> a; git commit -qam later", &["a"], "a"),
        ("seq 0 20 > a; mv a new", "echo 21 >> a", &["a", "new"], "new"),
        ("seq 0 20 > a", "echo 21 >> a; mv a new", &["new"], "new"),
        ("seq 0 20 > a", "echo 21 >> a; git mv a new; git commit -qam later", &["new"], "new"),
        ("seq 0 21 > a; echo same > x", "echo same > x", &["a"], "a"),
    ];
    for (agent, user, paths, file) in cases {
        let project = Project::new();
        assert_eq!(merge(&project, agent, user), changed(paths), "{agent} / {user}");
        assert_eq!(project.sh(&format!("cat {file}")), project.sh("seq 0 21"));
    }
}

#[test]
fn a_conflict_changes_nothing() {
    let cases = [
        ("echo x > a", "echo y > a", &["a"][..]),
        ("echo x >> a", "rm a", &["a"]),
        ("rm a", "echo y >> a", &["a"]),
        ("echo x > new", "echo y > new", &["new"]),
        (r"printf '\0x' > a", r"printf '\0y' > a", &["a"]),
        ("rm a; ln -s src a", "echo y >> a", &["a"]),
        ("mv a x", "mv a y", &["a", "x", "y"]),
        ("echo x > x.log; git add -f x.log; git commit -qm x", "echo y > x.log", &["x.log"]),
        ("echo x > new", "mkdir new; touch new/y.log", &["new"]),
        ("mkdir new; touch new/x", "echo y > new", &["new/x"]),
        ("rm -r docs; echo x > docs", "touch docs/y.log", &["docs"]),
        ("touch src/x", "mv src ../outside; ln -s ../outside src", &["src/x"]),
        ("mkdir new; touch new/x", "ln -s .git new", &["new/x"]),
        ("echo x > new", "mkfifo new", &["new"]),
    ];
    for (agent, user, paths) in cases {
        assert_eq!(
            merge(&Project::new(), &format!("{agent}; touch harmless"), user),
            conflict(paths),
            "{agent} / {user}"
        );
    }
}

#[test]
fn files_folders_and_symlinks_trade_places() {
    let project = Project::with("", "ln -s src link");
    let agent = "rm -r a docs link; mkdir a link; echo 1 > a/x; echo 2 > docs; echo 3 > link/b; echo 4 > empty";
    let applied = merge(&project, agent, "mkdir -p empty/inner");
    assert_eq!(applied, changed(&["a", "a/x", "docs", "docs/c", "empty", "link", "link/b"]));
    assert_eq!(project.sh("cat a/x docs link/b empty; head -1 src/b"), "1\n2\n3\n4\n100");
}

#[test]
fn branches_stack_in_order() {
    let project = Project::new();
    let kept = [project.work(1, "mv a new"), project.work(2, "echo 21 >> a"), project.work(3, "echo other >> a")];
    let applied = kept.map(|kept| apply(&kept).unwrap());
    assert_eq!(applied[..2], [changed(&["a", "new"]), changed(&["new"])]);
    assert!(matches!(applied[2], Applied::Conflict(_)));
    assert_eq!(project.sh("cat new"), project.sh("seq 21"));
}

#[test]
fn line_endings_follow_the_users_rules() {
    let dos = r"printf '%s\r\n' $(seq 20) > a";
    let committed_as_dos = format!("{dos}; git add a; git config core.autocrlf true");
    for rule in ["git config core.autocrlf true", "echo 'a text eol=crlf' > .gitattributes", &committed_as_dos, dos] {
        let project = Project::with("", rule);
        project.sh("rm a; git checkout -q a");
        let applied = merge(&project, r"(printf '0\r\n'; cat a) > new; mv new a", r"printf '21\r\n' >> a");
        assert_eq!(applied, changed(&["a"]), "{rule}");
        assert_eq!(project.sh("cat a"), project.sh("seq 0 21").replace('\n', "\r\n"), "{rule}");
    }
}

#[test]
fn merge_attributes_hold() {
    let project = Project::with("", "echo 'a merge=union' > .gitattributes");
    assert_eq!(merge(&project, "echo x >> a", "echo y >> a"), changed(&["a"]));
    assert_eq!(project.sh("tail -2 a"), "y\nx");
}

#[test]
fn a_private_file_stays_private() {
    let project = Project::new();
    assert_eq!(merge(&project, "echo 21 >> a; chmod +x a", "chmod 600 a"), changed(&["a"]));
    assert!(project.sh("ls -l a").starts_with("-rwx------"));
}

#[test]
fn a_rename_that_only_changes_case_keeps_the_file() {
    let project = Project::with("", "git config core.ignorecase true");
    assert_eq!(apply(&project.work(1, "git mv a A; git commit -qm x")).unwrap(), changed(&["A", "a"]));
    assert_eq!(project.sh("ls | grep -ix a; head -1 A"), "A\n1");
}

// The file systems of macOS refuse such names.
#[cfg(target_os = "linux")]
#[test]
fn names_need_not_be_utf8() {
    let project = Project::new();
    let agent = r#"echo 1 > "$(printf 'caf\351')"; echo 2 > "$(printf 'caf\350')"; echo 3 > "$(printf 'a\nb')""#;
    assert_eq!(merge(&project, agent, ""), changed(&["a\nb", r"caf\xe8", r"caf\xe9"]));
    assert_eq!(project.sh("cat a?b caf*"), "3\n2\n1");
}

#[test]
fn a_failure_half_way_is_undone() {
    let project = Project::new();
    // The agent adds `A` and removes `a`. With this setting the user's own `A` is only noticed at the last moment.
    let kept = project.work(1, "mv a A; echo x > .gitignore; mkdir 0; touch 0/x");
    project.sh("git config core.ignorecase true; echo mine > A");
    let before = project.snapshot("repo");
    if project.sh("head -1 a") == "1" {
        assert!(matches!(apply(&kept), Err(WorkspaceError::ChangedMeanwhile(_))));
    } else {
        assert!(matches!(apply(&kept), Ok(Applied::Conflict(_))), "both names are one file here");
    }
    assert_eq!(project.snapshot("repo"), before);
}

#[test]
fn the_users_commits_on_the_branch_are_applied_too_and_a_lost_branch_is_named() {
    let project = Project::new();
    let kept = project.work(1, "touch x");
    project.sh(&format!("git switch -q {}; touch y; {COMMIT}; git switch -q main", kept.branch));
    assert_eq!(apply(&kept).unwrap(), changed(&["x", "y"]));
    project.sh(&format!("git branch -qD {}", kept.branch));
    assert!(apply(&kept).unwrap_err().to_string().contains(&kept.path));
}
