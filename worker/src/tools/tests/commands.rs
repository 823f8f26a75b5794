use std::{
    io::{BufRead, BufReader, Read},
    process::Stdio,
};

use tokio::{io::AsyncReadExt, net::unix::pipe};

use super::*;

/// Two children that hold the pipe `alive` open, one of them in a process group of its own.
const CHILDREN: &str = "exec 3>alive; sleep 600 & set -m; sleep 600 & set +m; printf . >&3";

/// The reading end of `work/alive`. It ends when every process that holds the other end has.
struct Lifeline(pipe::Receiver, Option<pipe::Sender>);

impl Lifeline {
    fn new(world: &World) -> Self {
        world.shell("mkfifo work/alive");
        let (path, options) = (world.root.join("work/alive"), pipe::OpenOptions::new());
        Self(options.open_receiver(&path).unwrap(), Some(options.open_sender(&path).unwrap()))
    }

    async fn begun(&mut self) {
        self.0.read_u8().await.unwrap();
        self.1 = None;
    }

    async fn ended(mut self) {
        let end = self.0.read_u8();
        assert!(tokio::time::timeout(std::time::Duration::from_secs(30), end).await.unwrap().is_err());
    }
}

#[tokio::test]
async fn a_command_reports_its_output_and_its_end() {
    let world = World::new().await;
    world.shell("mkdir work/sub");
    let agent = world.agent_on(world.host(), ToolScope { cwd: world.root.join("work/sub"), ..world.scope("work") });
    assert_eq!(agent.runs("echo a; echo b >&2; cat; basename $PWD; touch ../c").await, "a\nb\nsub\n");
    assert_eq!(agent.fails("printf a; exit 3").await, "a\n[Exit status 3.]");
    assert_eq!(agent.fails("kill -9 $$").await, "[Killed by signal 9.]");
    assert_eq!(agent.runs("yes | head -1").await, "y\n");
    agent.fails(": < /dev/tty").await;
}

#[tokio::test]
async fn long_output_keeps_its_head_and_tail() {
    let world = World::new().await;
    let text = world.agent().runs("seq 1 500000").await;
    assert!(text.starts_with("1\n2\n") && text.ends_with("\n500000\n") && text.len() < 31_000);
    assert_has(&text, "[3358895 bytes left out]");
    assert!(json!(world.agent().runs("head -c 1000000 /dev/zero").await).to_string().len() < 50_000);
}

#[tokio::test]
async fn a_timeout_kills_everything_and_keeps_the_output() {
    let world = World::new().await;
    let (agent, mut line) = (world.agent(), Lifeline::new(&world));
    let text = agent.error("bash", json!({ "command": format!("echo so far; {CHILDREN}; wait"), "timeout": 2 })).await;
    assert!(text.starts_with("so far\n[Timed out after 2 s"), "{text}");
    line.begun().await;
    line.ended().await;
}

#[tokio::test]
async fn dropping_a_call_kills_everything() {
    let world = World::new().await;
    let (agent, mut line, command) = (world.agent(), Lifeline::new(&world), format!("{CHILDREN}; wait"));
    tokio::select! {
        text = agent.runs(&command) => panic!("{text}"),
        () = line.begun() => {}
    }
    line.ended().await;
}

#[tokio::test]
async fn a_background_server_lasts_as_long_as_the_session() {
    let world = World::new().await;
    let (agent, mut line) = (world.agent(), Lifeline::new(&world));
    let server = "while read word < ask; do seq 100000 && echo $word > answer; done";
    agent.runs(&format!("mkfifo ask answer; {server} & {CHILDREN}")).await;
    line.begun().await;
    for _ in 0..2 {
        assert_eq!(agent.runs("echo hello > ask; cat answer").await, "hello\n");
    }
    agent.0.close().await;
    line.ended().await;
}

#[tokio::test]
async fn commands_die_with_a_worker_that_is_killed() {
    const ROLE: &str = "TEST_WORKER_IN";
    let world = World::new().await;
    if let Some(workspace) = std::env::var_os(ROLE) {
        let agent = world.agent_on(world.host(), world.scope(workspace.to_str().unwrap()));
        agent.runs(CHILDREN).await;
        println!("\nready");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let mut line = Lifeline::new(&world);
    let mut worker = Command::new(std::env::current_exe().unwrap())
        .args(["commands_die_with_a_worker_that_is_killed", "--nocapture"])
        .envs([(ROLE, world.root.join("work")), ("TMPDIR", world.root.join("tmp"))])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(BufReader::new(worker.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "ready"));
    line.begun().await;
    worker.kill().unwrap();
    worker.wait().unwrap();
    line.ended().await;
}

#[tokio::test]
async fn ordinary_work_is_possible() {
    let script = r#"set -e
        cat <<< "$(seq 50000)" > "$(mktemp)"; diff <(echo a) <(echo a); echo out > /dev/stdout; : > /dev/null
        mkdir -p one two; echo $RANDOM$$ > one/a; git add one; git mv -f one/a two/a; git commit -qm moved
        ln -f two/a "$TMPDIR/a"; ls / ~ > /dev/null; git status --short"#;
    let world = World::new().await;
    for host in world.hosts() {
        assert_eq!(world.agent_on(host, world.scope("work")).runs(script).await, "out\n");
    }
}
