use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn read_pages_through_numbered_lines() {
    let world = World::new().await;
    let agent = world.agent();
    world.put("work/a", (1..=5000).map(|n| format!("line {n}\n")).collect::<String>());
    let page = agent.ok("read", json!({ "path": "a", "offset": 10, "limit": 2 })).await;
    assert_eq!(page, "10\tline 10\n11\tline 11\n[There is more. Continue with offset=12.]");
    assert!(agent.ok("read", json!({ "path": "a" })).await.ends_with("offset=2001.]"));
    assert_eq!(agent.ok("read", json!({ "path": "a", "offset": 5000 })).await, "5000\tline 5000\n");
    assert_has(&agent.error("read", json!({ "path": "a", "offset": 6000 })).await, "only 5000 lines");

    world.put("work/wide", format!("{}\nnext", "é".repeat(1 << 20)));
    let wide = agent.ok("read", json!({ "path": "wide" })).await;
    assert!(wide.len() < 9000 && wide.ends_with("é [line cut]\n2\tnext\n"));
}

#[tokio::test]
async fn read_takes_files_as_people_save_them() {
    let world = World::new().await;
    let utf16: Vec<_> = "\u{feff}a\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [&b"a\nb\n"[..], b"\xef\xbb\xbfa\r\nb\r\n", &utf16] {
        world.put("work/a", content);
        assert_eq!(world.agent().ok("read", json!({ "path": "a" })).await, "1\ta\n2\tb\n");
    }
}

#[tokio::test]
async fn what_is_not_text_never_hangs_a_file_tool() {
    let world = World::new().await;
    let agent = world.agent();
    world.shell("cd work; mkfifo fifo; mkdir sub; : > empty; printf 'a\\0b' > binary; ln -s loop loop");
    assert_eq!(agent.ok("read", json!({ "path": "." })).await, ".git/\nbinary\nempty\nfifo\nloop\nsub/\n");
    assert_has(&agent.ok("read", json!({ "path": "empty" })).await, "empty");
    assert_has(&agent.error("read", json!({ "path": "binary" })).await, "binary file of 3 bytes");
    assert_has(&agent.error("read", json!({ "path": "gone" })).await, "does not exist");
    for path in ["fifo", "/dev/zero", "loop"] {
        agent.error("read", json!({ "path": path })).await;
        agent.error("grep", json!({ "path": path, "pattern": "x" })).await;
        agent.cannot_write(path).await;
    }
    agent.cannot_write("sub").await;
    assert_eq!(agent.ok("grep", json!({ "pattern": "a" })).await, "No matches.");
}

#[tokio::test]
async fn an_edit_changes_only_what_it_names() {
    let world = World::new().await;
    let agent = world.agent();
    let cases: [(&[u8], &str, &str, &[u8]); _] = [
        (b"one\r\ntwo\r\nthree\r\n", "one\ntwo", "1\n2", b"1\r\n2\r\nthree\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nB\nC\nD", b"A\r\nB\nC\r\nD\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nc", b"a\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "c", b"c\n"),
        (b"\xef\xbb\xbfa \xe9\xff b", "a", "$1 \\n", b"\xef\xbb\xbf$1 \\n \xe9\xff b"),
    ];
    for (before, old, new, after) in cases {
        world.put("work/a", before);
        agent.ok("edit", json!({ "path": "a", "old_string": old, "new_string": new })).await;
        assert_eq!(fs::read(world.root.join("work/a")).unwrap(), after, "{old:?}");
    }
}

#[tokio::test]
async fn a_doubtful_edit_is_refused() {
    let world = World::new().await;
    let agent = world.agent();
    world.put("work/a", "x\n\tif  y\nx\nzzz");
    let edit = |old: &str| json!({ "path": "a", "old_string": old, "new_string": "new" });
    assert_has(&agent.error("edit", edit("x")).await, "line 1, 3");
    assert_has(&agent.error("edit", edit("zz")).await, "more than once");
    assert_has(&agent.error("edit", edit("    if y")).await, "line 2 differs");
    assert_has(&agent.error("edit", edit("q")).await, "not found");
    assert_has(&agent.error("edit", edit("")).await, "empty");
    agent.ok("edit", json!({ "path": "a", "old_string": "x", "new_string": "xx", "replace_all": "True" })).await;
    assert_eq!(world.get("work/a"), "xx\n\tif  y\nxx\nzzz");
}

#[tokio::test]
async fn writing_keeps_permissions_and_links() {
    let world = World::new().await;
    let agent = world.agent();
    agent.ok("write", json!({ "path": "deep/er/run", "content": "old" })).await;
    world.shell("chmod 751 work/deep/er/run; ln -s deep/er/run work/link");
    agent.ok("edit", json!({ "path": "link", "old_string": "old", "new_string": "new" })).await;
    assert_eq!(world.get("work/deep/er/run"), "new");
    assert!(world.root.join("work/link").is_symlink());
    assert_eq!(world.root.join("work/link").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(agent.ok("read", json!({ "path": "deep/er" })).await, "run\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_made_at_once_are_all_kept() {
    let world = World::new().await;
    world.put("work/a", (0..64).map(|n| format!("<{n}>\n")).collect::<String>());
    futures::future::join_all((0..64).map(async |n| {
        let edit = json!({ "path": "a", "old_string": format!("<{n}>"), "new_string": "done" });
        world.agent().ok("edit", edit).await
    }))
    .await;
    assert_eq!(world.get("work/a"), "done\n".repeat(64));
}
