use super::*;

async fn tree() -> World {
    let world = World::new().await;
    world.put("work/.gitignore", "target/\n*.log\n");
    for path in ["a.rs", "src/b.rs", "src/deep/c.txt", ".github/ci.yml", "target/d.rs", "e.log", ".git/f.rs"] {
        world.put(&format!("work/{path}"), "before\r\nNeedle\r\nafter\r\n");
    }
    world
}

#[tokio::test]
async fn glob_lists_what_git_would_see() {
    let world = tree().await;
    let absolute = format!("{}/work/src/*.rs", world.root.display());
    for (pattern, expected) in [
        ("**/*", ".github/ci.yml\n.gitignore\na.rs\nsrc/b.rs\nsrc/deep/c.txt\n"),
        ("*.rs", "a.rs\nsrc/b.rs\n"),
        ("./*.rs", "a.rs\n"),
        ("src/*", "src/b.rs\n"),
        ("src/", "src/b.rs\nsrc/deep/c.txt\n"),
        ("{src/deep,.github}/*.{txt,yml}", ".github/ci.yml\nsrc/deep/c.txt\n"),
        ("target/*.rs", "target/d.rs\n"),
        (&absolute, "src/b.rs\n"),
        ("nowhere/*", "No files match."),
    ] {
        assert_eq!(world.agent().ok("glob", json!({ "pattern": pattern })).await, expected, "{pattern}");
    }
    world.agent().error("glob", json!({ "pattern": "[" })).await;
    world.agent().error("glob", json!({ "pattern": "*", "path": "nowhere" })).await;
}

#[tokio::test]
async fn grep_filters_and_shows_context() {
    let world = tree().await;
    let agent = world.agent();
    for (arguments, expected) in [
        (json!({ "pattern": "^Needle$", "glob": "*.rs" }), "a.rs:2:Needle\nsrc/b.rs:2:Needle\n"),
        (json!({ "pattern": "needle" }), "No matches."),
        (json!({ "pattern": "needle", "-i": true, "path": "e.log" }), "e.log:2:Needle\n"),
        (json!({ "pattern": "N", "path": "a.rs", "context": 1 }), "a.rs-1-before\na.rs:2:Needle\na.rs-3-after\n"),
        (json!({ "pattern": "e", "path": "src", "glob": "src/*.rs", "output_mode": "count" }), "src/b.rs:3\n"),
        (json!({ "pattern": "N", "glob": "!*.rs", "output_mode": "files" }), ".github/ci.yml\nsrc/deep/c.txt\n"),
    ] {
        assert_eq!(agent.ok("grep", arguments).await, expected);
    }
    assert_has(&agent.error("grep", json!({ "pattern": "f(" })).await, "Escape");

    world.put("work/wide", format!("{0}pin{0}", "x".repeat(1 << 20)));
    let wide = agent.ok("grep", json!({ "pattern": "pin" })).await;
    assert!(wide.contains("xpinx") && wide.len() < 600, "{wide}");
}

#[tokio::test]
async fn a_cut_list_is_always_its_first_part() {
    let world = World::new().await;
    let paths: Vec<_> = (0..400).map(|n| format!("{:02}/{:02}", n / 20, n % 20)).collect();
    paths.iter().for_each(|path| world.put(&format!("work/{path}"), "x\nx\n"));
    let found = world.agent().ok("grep", json!({ "pattern": "x", "limit": 100 })).await;
    let first: String = paths[..50].iter().map(|path| format!("{path}:1:x\n{path}:2:x\n")).collect();
    assert_has(found.strip_prefix(&first).unwrap(), "There are more");
    let listed = world.agent().ok("glob", json!({ "pattern": "*", "limit": 50 })).await;
    assert_has(listed.strip_prefix(&paths[..50].join("\n")).unwrap(), "400 files match");
}

#[tokio::test]
async fn ignore_files_count_without_a_repository_but_not_from_above_one() {
    let world = tree().await;
    world.put(".gitignore", "a.rs\n");
    assert_eq!(world.agent().ok("glob", json!({ "pattern": "a.rs" })).await, "a.rs\n");
    world.shell("rm -r work/.git .gitignore");
    assert_eq!(world.agent().ok("glob", json!({ "pattern": "*.log" })).await, "No files match.");
}
