use std::os::unix::fs::PermissionsExt;

use super::*;

fn read_only(scope: ToolScope) -> ToolScope {
    ToolScope { limits: ToolLimits { read_only: true, ..Default::default() }, ..scope }
}

fn allowing(folder: &Path, scope: ToolScope) -> ToolScope {
    ToolScope { sandbox: Sandbox { off: false, allow_write: vec![folder.display().to_string()] }, ..scope }
}

fn unconfined(scope: ToolScope) -> ToolScope {
    ToolScope { sandbox: Sandbox { off: true, ..Default::default() }, ..scope }
}

async fn assert_private(world: &World, agent: &Agent) {
    let home = world.root.join("home").display().to_string();
    agent.error("read", json!({ "path": "~/convoke/config.toml" })).await;
    agent.error("glob", json!({ "pattern": "~/convoke/*" })).await;
    agent.cannot_write("~/convoke/new").await;
    agent.cannot_write("~/.config/convoke/config.toml").await;
    assert!(!agent.ok("read", json!({ "path": home })).await.contains("convoke"));
    assert_eq!(agent.ok("grep", json!({ "pattern": "private-words", "path": home })).await, "No matches.");
    assert_eq!(agent.ok("glob", json!({ "pattern": "*.toml", "path": home })).await, "No files match.");
    agent.fails("cat ~/convoke/config.toml").await;
    agent.fails("echo x > ~/convoke/new").await;
    agent.fails("mkdir -p ~/.config/convoke && echo x > ~/.config/convoke/config.toml").await;
    agent.fails("mv ~/convoke ~/moved || mv ~/.config ~/moved").await;
    assert!(!world.has("home/convoke/new") && !world.has("home/moved"));
}

#[tokio::test]
async fn nothing_is_written_outside_what_was_allowed() {
    let world = World::new().await;
    world.shell("ln -s ../home work/link; ln -s ../home/new work/dangling; mkdir -p home/.cargo/bin home/.cargo/git");
    for host in world.hosts() {
        let agent = world.agent_on(host, allowing(&world.root.join("extra"), world.scope("work")));
        for path in ["../home/new", "link/new", "dangling", "link/../new", "../work2", "~/.cargo/bin/a", "../tmp/a"] {
            assert_has(&agent.cannot_write(path).await, "outside the workspace");
            assert_has(&agent.fails(&format!("echo x > {path}")).await, "The sandbox allows");
        }
        agent.cannot_write("missing/../../new").await;
        agent.fails("ln ~/.gitconfig hard").await;
        for path in ["a", "../extra/a", "$TMPDIR/a", "~/.cargo/git/a"] {
            agent.ok("write", json!({ "path": path, "content": "a" })).await;
            assert_eq!(agent.runs(&format!("echo b >> {path}; cat {path}")).await, "ab\n");
        }
        assert_has(&agent.runs("cat ~/.gitconfig").await, "[user]");
        assert_private(&world, &agent).await;
    }
}

#[tokio::test]
async fn private_folders_stay_closed_inside_writable_ones() {
    let world = World::new().await;
    for scope in [|it: &World| it.scope("home"), |it: &World| allowing(&it.root, it.scope("work"))] {
        for host in world.hosts() {
            let can_carve_out = host.can_carve_out();
            let agent = world.agent_on(host, scope(&world));
            assert_private(&world, &agent).await;
            if can_carve_out {
                agent.runs("touch ~/fine").await;
            } else {
                assert_has(&agent.fails("true").await, "--sandbox off");
            }
        }
    }
}

#[tokio::test]
async fn an_isolated_checkout_works_inside_the_state_folder() {
    let world = World::new().await;
    world.shell("git -C work commit -q --allow-empty -m first; git clone -q --shared work home/convoke/trees/1");
    world.put("home/convoke/trees/2/theirs", "x");
    for host in world.hosts() {
        let agent = world.agent_on(host, world.scope("home/convoke/trees/1"));
        agent.ok("write", json!({ "path": "mine", "content": "x" })).await;
        assert_eq!(agent.ok("glob", json!({ "pattern": "*" })).await, "mine\n");
        assert_has(&agent.runs("git add . && git commit -q --allow-empty -m second && git log").await, "first");
        agent.error("read", json!({ "path": "../2/theirs" })).await;
        agent.fails("cat ../2/theirs || touch ../3").await;
        assert_private(&world, &agent).await;
    }
}

#[tokio::test]
async fn read_only_holds_whatever_else_is_allowed() {
    let world = World::new().await;
    world.put("work/a", "kept");
    let scopes: [fn(&World) -> ToolScope; _] = [
        |it| it.scope("work"),
        |it| unconfined(it.scope("work")),
        |it| allowing(&it.root, it.scope("work")),
        |it| allowing(&it.root.join("work"), it.scope("work")),
    ];
    for (index, scope) in scopes.into_iter().enumerate() {
        for host in world.hosts() {
            let is_refused = index == 2 && !host.can_carve_out();
            let agent = world.agent_on(host, read_only(scope(&world)));
            agent.cannot_write("a").await;
            agent.fails("echo x > a || touch b || rm -f a || mv ../work ../moved").await;
            agent.expect(is_refused, "bash", json!({ "command": "git status && mktemp" })).await;
            assert_eq!(world.get("work/a"), "kept");
        }
    }
}

#[tokio::test]
async fn git_cannot_be_given_a_command_to_run() {
    let world = World::new().await;
    world.shell(
        "git init -q library; git -C library commit -q --allow-empty -m first; cd work
         git -c protocol.file.allow=always submodule -q add ../library; git commit -qm first
         git config core.hooksPath .husky/_; git config include.path ../shared.inc; : > shared.inc
         rm -r .git/hooks; mkdir scripts; ln -s ../scripts .git/hooks; git worktree add -q ../linked",
    );
    let guarded =
        [".git/config", ".git/hooks/a", ".husky/_/a", "shared.inc", ".git/modules/library/config", "library/.git"];
    for (workspace, paths) in [("work", &guarded[..]), ("linked", &[".git", "../work/.git/config"])] {
        for host in world.hosts() {
            let can_carve_out = host.can_carve_out();
            let agent = world.agent_on(host, world.scope(workspace));
            for path in paths {
                assert_has(&agent.cannot_write(path).await, "read-only");
                if can_carve_out {
                    agent.fails(&format!("echo '#' >> {path}")).await;
                }
            }
            agent.cannot_write("other/.GIT/config").await;
            if can_carve_out {
                agent.fails("git config a.b c").await;
                agent.fails("mv .git moved || rm .git/hooks || mv .husky moved").await;
            }
            agent.runs("git commit -q --allow-empty -m more").await;
            agent.runs("echo ../elsewhere > ../work/.git/commondir").await;
            assert!(!world.has("work/.git/commondir"));
        }
    }
}

#[tokio::test]
async fn a_git_file_does_not_open_someone_elses_repository() {
    let world = World::new().await;
    world.put("plain/.git", "gitdir: ../work/.git\n");
    let agent = world.agent_on(world.host(), world.scope("plain"));
    agent.cannot_write("../work/.git/HEAD").await;
    agent.fails("touch ../work/.git/new").await;
}

#[tokio::test]
async fn keys_stay_out_of_the_environment() {
    let world = World::new().await;
    for scope in [world.scope("work"), unconfined(world.scope("work"))] {
        let variables = world.agent_on(world.host(), scope).runs("env").await;
        assert!(variables.contains("PATH=") && !variables.contains(KEY), "{variables}");
    }
    let agent = world.agent_on(world.host(), unconfined(world.scope("work")));
    agent.runs("touch ~/one").await;
    agent.ok("write", json!({ "path": "~/two", "content": "" })).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_workers_memory_is_out_of_reach() {
    let world = World::new().await;
    let worker = std::process::id();
    for host in world.hosts() {
        let agent = world.agent_on(host, world.scope("work"));
        for name in ["environ", "mem", &format!("root{}/home/convoke/config.toml", world.root.display())] {
            assert_has(&agent.fails(&format!(": < /proc/{worker}/{name}")).await, "Permission denied");
            assert_has(&agent.error("read", json!({ "path": format!("/proc/self/{name}") })).await, "closed");
        }
        agent.error("grep", json!({ "pattern": "PATH", "path": "/proc/thread-self" })).await;
        assert_eq!(agent.runs("ls /proc/$$/fd; :").await, "0\n1\n2\n");
    }
}

#[tokio::test]
async fn a_run_has_a_private_tmpdir_until_it_is_released() {
    let world = World::new().await;
    let tmpdir = async |run_id: &str| {
        let agent = world.agent_on(world.host(), ToolScope { run_id: run_id.into(), ..world.scope("work") });
        PathBuf::from(agent.runs("cd $TMPDIR; mkdir -p a/b; chmod 500 a; printf $PWD").await)
    };
    let (first, other) = (tmpdir("../one").await, tmpdir("other").await);
    assert_eq!((tmpdir("../one").await, first.parent().unwrap()), (first.clone(), &*world.root.join("tmp")));
    assert_eq!(first.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    world.host().release_run("../one");
    assert!(!first.exists() && other.exists());

    std::os::unix::fs::symlink(world.root.join("home"), &first).unwrap();
    assert_ne!(tmpdir("../one").await, first);
    for run_id in ["../one", "other"] {
        world.host().release_run(run_id);
    }
    assert!(world.has("home/.gitconfig") && !world.has("home/a"));
}
