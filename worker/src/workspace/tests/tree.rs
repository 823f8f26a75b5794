use super::{COMMIT, FILES, IDENTITY, Project};
use crate::workspace::tree::{capture, changed_since};

#[track_caller]
fn changes(project: &Project, before: &str, after: &str) -> String {
    let skip = [project.repo.join("own")];
    project.sh(before);
    let untouched = project.snapshot("repo");
    let state = capture(&project.repo, &skip).unwrap();
    assert!(changed_since(&state, &skip).unwrap().is_empty());
    assert_eq!(project.snapshot("repo"), untouched);
    project.sh(after);
    changed_since(&state, &skip).unwrap().join(" ")
}

/// What holds with or without a repository.
const ANYWHERE: &[(&str, &str, &str)] = &[
    ("", "touch a; cp src/b b; mv b src/b", ""),
    ("", "seq 20 | tr 1 2 > a; rm src/b; touch src/new; chmod +x docs/c", "a docs/c src/b src/new"),
    ("echo x > a; echo x > new", "echo y > a; echo y > new", "a new"),
    ("rm a; ln -s src link", "rm link; ln -s docs link", "link"),
    ("", "rm -r a docs; mkdir a; touch a/x docs", "a a/x docs docs/c"),
    ("mkdir own; touch own/x", "echo x > own/x; touch own/y x.log; mkfifo pipe", ""),
];

#[test]
fn in_a_repository_only_content_counts() {
    let cases = [
        ("echo x > a; touch new; rm src/b", "git add -A", ""),
        ("echo x > a; touch new; rm src/b", COMMIT, ""),
        ("echo x > a; git commit -qam x", "git reset -q HEAD~", ""),
        ("echo x > a; git add a; git show HEAD:a > a", "git reset -q", ""),
        ("", "git rm -q --cached a", ""),
        ("echo x > a", "git stash -q", "a"),
        ("git switch -qc other; git rm -q src/b; git commit -qm x", "git switch -q main", "src/b"),
        (
            "git update-index --assume-unchanged a; git update-index --skip-worktree src/b",
            "echo x | tee a src/b",
            "a src/b",
        ),
        ("git init -q inner; touch inner/x", "echo x > inner/x", "inner"),
        ("", "mkdir own; touch own/x; git add own; git commit -qm x", ""),
        ("dd if=/dev/null of=big bs=1048576 seek=40", "echo x >> big", "big"),
    ];
    for (before, after, expected) in ANYWHERE.iter().chain(&cases) {
        assert_eq!(changes(&Project::new(), before, after), *expected, "{before} / {after}");
    }
}

#[test]
fn without_a_commit_only_content_counts() {
    let first_commit = format!("git init -q; {IDENTITY}; {COMMIT}");
    let cases = [("", first_commit.as_str(), ""), ("echo '*.tmp' > .ignore", "touch x.tmp .hidden", ".hidden")];
    for init in ["", "git init -q"] {
        for (before, after, expected) in ANYWHERE.iter().chain(&cases) {
            assert_eq!(changes(&Project::empty(), &format!("{FILES}\n{init}\n{before}"), after), *expected, "{after}");
        }
    }
}

#[test]
fn paths_are_relative_to_the_repository() {
    let project = Project::new();
    let state = capture(&project.repo.join("src"), &[]).unwrap();
    project.sh("rm a");
    assert_eq!(
        (state.root.as_str(), changed_since(&state, &[]).unwrap()),
        (project.repo.to_str().unwrap(), vec!["a".into()])
    );
}

#[test]
fn a_huge_folder_is_recorded_to_the_depth_that_fits() {
    let project = Project::empty();
    project.sh("mkdir -p top/deep; touch top/x; cd top/deep; seq 20000 | xargs touch");
    let state = capture(&project.repo, &[]).unwrap();
    assert_eq!((state.depth, state.files.len()), (2, 1));
    project.sh("echo x > top/x; touch new");
    assert_eq!(changed_since(&state, &[]).unwrap(), ["new", "top/x"]);
}
