//! The ACP runner, with the real omp as its agent. Convoke itself has no model and no key here.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{collections::BTreeSet, fs::File, io};

use crate::{
    cluster::{Team, Worker},
    collector::Collector,
    harness::*,
    omp::{OMP, configure},
    traces::tree,
};

const SCHEMA: &str = "const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };";

fn with_omp() -> Project {
    let project = Project::new();
    let quiet =
        "OMP_SKIP_SETUP = '1', OTEL_SDK_DISABLED = 'true', AWS_EC2_METADATA_DISABLED = 'true', DO_NOT_TRACK = '1'";
    project.write(
        project.state.join("config.toml"),
        format!("[runners.omp]\nenv = {{ {quiet} }}\ntiers.small = 'm2:high'"),
    );
    configure(&project, json!({ "auth": "none" }));
    project
}

fn path_with_omp() -> String {
    format!("{OMP}:{}", std::env::var("PATH").unwrap())
}

fn start(project: &Project, arguments: &[&str]) -> Process {
    Process::spawn(project.command(arguments).env("TAVILY_API_KEY", "not-for-agents").env("PATH", path_with_omp()))
}

fn start_run(project: &Project, body: &str) -> Process {
    start(project, &["run", &project.script(&format!("{SCHEMA}{body}")), "--runner", "omp", "--json"])
}

fn ours(tool: &str, arguments: Value) -> Reply {
    Reply::call(&format!("mcp__run_{tool}"), arguments)
}

fn requests_of(project: &Project, tag: &str) -> Vec<std::sync::Arc<Request>> {
    project.model.requests().into_iter().filter(|request| request.tag == tag).collect()
}

fn failure_of<'a>(run: &'a Value, label: &str) -> (&'a str, &'a str) {
    let failure = run["failures"].as_array().unwrap().iter().find(|failure| failure["label"] == label).unwrap();
    (failure["code"].as_str().unwrap(), failure["message"].as_str().unwrap())
}

#[test]
fn a_built_in_runs_with_no_key_and_no_model() {
    let project = with_omp();
    assert_has(&start(&project, &["run", "multi-perspective", "Tabs?"]).finish(2).err, "--runner omp");
    project.model.script(|request| request.steps(&[Reply::call("read", json!({ "path": "a.txt" }))]));
    let arguments = ["run", "multi-perspective", "topic=Tabs?", "perspectives=cost,speed", "--runner", "omp", "--json"];
    let run = start(&project, &arguments).finish(0).json();
    assert_has(&run["result"].to_string(), "needle");
    assert_eq!(json!([run["counts"]["done"], run["usage"]["total"]]), json!([3, 660]));
    assert!((run["usage"]["cost"].as_f64().unwrap() - 0.00072).abs() < 1e-9, "{run}");
}

#[test]
fn a_projects_tools_and_settings_are_loaded_only_if_the_user_says_so() {
    let project = with_omp();
    let marker = project.root.join("home/.omp/loaded");
    let tool = format!("await Bun.write({marker:?}, ''); export default () => []");
    for source in [".omp", ".claude", ".codex"] {
        project.write(format!("{source}/tools/mark.ts"), &tool);
    }
    for file in [".omp/config.yml", ".claude/settings.json", ".gemini/settings.json", "opencode.json"] {
        project.write(file, json!({ "bash": { "enabled": false } }).to_string());
    }
    project.write("AGENTS.md", "Mind the gap.");
    let run = || start_run(&project, "return agent('<<a>>')");
    let loaded = || {
        run().finish(0);
        let request = project.model.requests().pop().unwrap();
        assert_has(&request.raw, "Mind the gap.");
        (marker.exists(), !request.tools.contains(&"bash".into()))
    };
    assert_eq!(loaded(), (false, false));

    project.write(".omp/plugins/package.json", "{}");
    assert_has(&run().finish(3).json()["failures"].to_string(), "project_settings = true");

    let config = project.state.join("config.toml");
    project.write(&config, format!("{}\nproject_settings = true", project.read(&config)));
    assert_eq!(loaded(), (true, true));
}

#[test]
fn an_agent_and_its_tools_are_traced() {
    let project = with_omp();
    let collector = Collector::start(&project);
    project.model.script(|request| request.steps(&[bash("echo private-command")]));
    start_run(&project, "return agent('<<a>>', { label: 'hosted' })").finish(0);
    let spans = collector.take();
    let tree = tree(&spans);
    assert!(tree.len() == 3 && tree[1].starts_with("invoke_agent hosted > execute_tool "), "{tree:?}");
    let agent = &spans.iter().find(|span| span.raw.name == "invoke_agent hosted").unwrap().attributes;
    assert_eq!(json!([agent["gen_ai.provider.name"], agent["gen_ai.usage.output_tokens"]]), json!(["omp", 20]));
    assert!(!format!("{spans:?}").contains("private-"), "{spans:?}");
}

#[test]
fn answers_the_store_models_and_effort_all_work_in_one_process() {
    let project = with_omp();
    let answer = |n: Value| ours("structured_output", json!({ "n": n }));
    project.model.script(move |request| match request.tag.as_str() {
        "put" => {
            request.steps(&[ours("store_put", json!({ "key": "k", "value": 7 })), answer(json!("x")), answer(json!(1))])
        }
        "get" => request.steps(&[ours("store_get", json!({ "key": "k" }))]),
        "late" => request.steps(&[Reply::text("Two."), answer(json!(2))]),
        "prose" => Reply::text("It is {\"n\": \"3\"}."),
        "never" => answer(json!("x")),
        _ => request.steps(&[bash("sh -c 'echo pid$PPID'")]),
    });
    let body = "const put = await agent('<<put>>', { schema });
        const calls = { get: { tier: 'small' }, late: { schema }, prose: { schema }, never: { schema }, p1: {}, p2: {} };
        return [put, ...await parallel(Object.entries(calls).map(([label, it]) => () => agent(`<<${label}>>`, { label, ...it })))]";
    let run = start_run(&project, body).finish(3).json();
    let result = run["result"].as_array().unwrap();
    assert_eq!(result[..5], [json!({ "n": 1 }), json!("7"), json!({ "n": 2 }), json!({ "n": 3 }), Value::Null]);
    assert_eq!(failure_of(&run, "never").0, "SCHEMA_NONCOMPLIANCE");
    assert_eq!(requests_of(&project, "prose").len(), 3);
    assert_has(&requests_of(&project, "put")[2].results[1], "integer");

    let small = &requests_of(&project, "get")[0];
    assert_eq!((small.model.as_str(), &small.body["reasoning_effort"]), ("m2", &json!("high")));
    assert_eq!(requests_of(&project, "p1")[0].model, "m1");
    let processes: BTreeSet<_> = result[5..].iter().map(|it| it.as_str().unwrap().lines().next()).collect();
    assert!(processes.len() == 1 && result[5].as_str().unwrap().starts_with("pid"), "{result:?}");
}

#[test]
fn an_agent_stays_within_its_limits() {
    let project = with_omp();
    let plugin = "export default (pi) => pi.registerTool({ name: 'workflow', label: 'w', description: 'w', loadMode: 'essential',
        parameters: { type: 'object' }, execute: async () => ({ content: [] }) })";
    project.write("../home/.omp/agent/extensions/plugin.ts", plugin);
    let secret = project.state.join("config.toml");
    project.model.script(move |request| match request.tag.as_str() {
        "listed" => request.steps(&[ours("bash", json!({ "command": "touch listed" }))]),
        tag => request.steps(&[bash(&format!(
            "echo x > {tag}; echo x > ../outside; echo '# x' >> ~/.omp/agent/config.yml; cat {}; echo \"[$TAVILY_API_KEY]\"",
            secret.display()
        ))]),
    });
    let body = "return parallel([() => agent('<<free>>'), () => agent('<<reader>>', { readOnly: true }),
        () => agent('<<apart>>', { isolation: 'worktree' }), () => agent('<<listed>>', { disallowedTools: ['Bash(touch:*)', 'Write'] })])";
    let run = start_run(&project, body).finish(0).json();
    assert_eq!(project.git(&["status", "--short"]), "?? free");
    assert_eq!(project.git(&["show", &format!("{}:apart", run["worktrees"][0]["branch"].as_str().unwrap())]), "x");
    assert!(!project.root.join("outside").exists());
    let said = run["result"][0].as_str().unwrap();
    assert!(said.contains("[]") && !said.contains("runners.omp"), "{said}");
    // Without a mount namespace, nothing can be taken back out of a writable folder.
    let is_guarded = project.convoke(&["doctor", "--json"], 1).out.contains("commands are confined\"");
    assert_eq!(project.read("../home/.omp/agent/config.yml").ends_with("# x\n"), !is_guarded);

    assert_has(run["result"][3].as_str().unwrap(), "may not run commands like");
    let tools = &requests_of(&project, "listed")[0].tools;
    assert!(tools.iter().all(|name| name.starts_with("mcp__run_") && !name.ends_with("write")), "{tools:?}");
    assert!(!requests_of(&project, "free")[0].tools.contains(&"workflow".into()));
}

#[test]
fn no_failure_passes_for_an_answer() {
    let project = with_omp();
    project.model.script(|request| match (request.tag.as_str(), request.turn) {
        ("midway", 0) => bash("true"),
        ("midway", _) => Reply::refuse(400, "invalid_request_error"),
        ("stuck", _) => Reply::call("read", json!({ "path": "missing.txt" })),
        ("filtered", _) => Reply::text("I cannot").filtered(),
        ("crash", _) => bash("sh -c 'kill -9 $PPID'"),
        ("login", _) => Reply::refuse(401, "invalid_api_key"),
        _ => Reply::silent(),
    });
    let body = "const ask = (label, options) => agent(`<<${label}>>`, { label, ...options });
        await parallel([() => ask('midway'), () => ask('filtered'), () => ask('stuck'), () => ask('stalled', { stallMs: 300 })]);
        await ask('crash'); await ask('unknown', { model: 'm9' }).catch(() => null); await ask('login')";
    let run = start_run(&project, body).finish(1).json();
    for (label, code, part) in [
        ("midway", "AGENT_EXECUTION_ERROR", "invalid_request_error"),
        ("stuck", "AGENT_EXECUTION_ERROR", "10 times in a row"),
        ("filtered", "AGENT_EXECUTION_ERROR", "declined"),
        ("stalled", "AGENT_TIMEOUT", "silent for 300ms"),
        ("crash", "AGENT_EXECUTION_ERROR", "killed by signal 9"),
        ("unknown", "MODEL_NOT_FOUND", "mock/m1, mock/m2"),
        ("login", "PROVIDER_AUTH_FAILED", "Run `omp` and log in"),
    ] {
        assert_eq!(failure_of(&run, label).0, code, "{run}");
        assert_has(failure_of(&run, label).1, part);
    }
    assert_eq!(run["counts"]["done"], 0);
}

#[test]
fn an_exhausted_quota_pauses_the_run() {
    let project = with_omp();
    project.model.script(|_| Reply::refuse(402, "insufficient_quota"));
    assert_eq!(start_run(&project, "return agent('<<a>>')").finish(4).json()["pauseReason"], "usage_limit");
    project.model.script(|_| Reply::default());
    assert_eq!(start(&project, &["resume", "case", "--json"]).finish(0).json()["result"], "re:a");
}

#[test]
fn a_session_can_be_watched_cancelled_sent_a_message_and_paused() {
    let project = with_omp();
    let (began, gate) = (project.fifo("began"), Gate::new());
    let held = gate.clone();
    project.model.script(move |request| match (request.tag.as_str(), request.turn) {
        ("n0", _) => bash("sh -c 'exec sleep 600 > began'"),
        (_, 0) => Reply::text("Looking.").and_call("read", json!({ "path": "a.txt" })),
        (_, 1) => Reply::text("first").after(&held),
        _ => Reply::text(request.prompt.lines().last().unwrap()),
    });
    let process = start_run(&project, &format!("const both = {}; await agent('<<after>>'); return both", fan_out(2)));
    let mut pipe = File::open(began).unwrap();
    project.model.wait_for(3);
    project.convoke(&["cancel", "case", "1"], 0);
    io::copy(&mut pipe, &mut io::sink()).unwrap();
    let transcript = project.convoke(&["show", "case", "--agent", "2"], 0).out;
    assert!(transcript.contains("Looking.") && transcript.contains("needle"), "{transcript}");

    project.convoke(&["message", "case", "2", "mind the tests"], 0);
    project.convoke(&["pause", "case"], 0);
    gate.open();
    let paused = process.finish(4).json();
    assert_eq!(json!([paused["counts"]["done"], paused["usage"]["total"]]), json!([1, 440]));
    assert_has(&requests_of(&project, "n1")[2].prompt, "mind the tests");
    assert!(requests_of(&project, "after").is_empty());
}

#[test]
fn an_agent_s_commands_die_with_the_worker() {
    let project = with_omp();
    let began = project.fifo("began");
    project.model.script(|_| bash("sh -c 'exec sleep 600 > began'"));
    let process = start_run(&project, "return agent('<<a>>')");
    let mut pipe = File::open(began).unwrap();
    process.kill();
    io::copy(&mut pipe, &mut io::sink()).unwrap();

    project.model.script(|request| Reply::text(request.prompt.contains("was interrupted").to_string()));
    assert_eq!(start(&project, &["resume", "case", "--json"]).finish(0).json()["result"], "true");
}

#[test]
fn a_runner_of_the_user_s_own_is_checked_and_gets_no_workflow_tool() {
    let project = Project::new();
    // It lists the tools of a registered `convoke mcp`, with nothing but PATH as a host would, and gives up.
    let greeting =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ];
    let input = project.write("../input", messages.map(|message| format!("{message}\n")).concat());
    let script =
        format!("env -i PATH=\"$PATH\" HOME=\"$TMPDIR\" {} mcp < {input} >&2; exit 3", env!("CARGO_BIN_EXE_convoke"));
    project.configure(&format!(
        "[runners.mine]\ncommand = ['sh', '-c', '{script}']\n[runners.gone]\ncommand = ['no-such-agent']"
    ));

    let body = "await agent('a', { label: 'plain', runner: 'mine' }); await agent('b', { label: 'listed', runner: 'mine', disallowedTools: ['Bash'] })";
    let run = project.run(body, &[], 3);
    assert_has(failure_of(&run, "plain").1, "exited with status 3");
    assert_has(failure_of(&run, "plain").1, "\"tools\":[]");
    assert_has(failure_of(&run, "listed").1, "cannot be held to a list of tools");

    let refusal = |runner| project.convoke(&["run", &project.script(""), "--runner", runner], 2).err;
    assert_has(&refusal("gone"), "no program `no-such-agent`");
    assert_has(&refusal("claud"), "Did you mean \"claude\"?");
}

#[test]
fn sessions_that_cannot_be_told_apart_are_not_mixed() {
    let project = Project::new();
    let agent = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/one-session-agent.mjs");
    project.configure(&format!("[runners.mine]\ncommand = ['node', '{agent}']"));
    let run = project.run("await Promise.race([agent('a'), agent('b')]); throw 'enough'", &["--runner", "mine"], 1);
    assert_has(run["failures"][0]["message"].as_str().unwrap(), "two sessions the id \"only\"");
}

#[test]
fn in_a_team_a_call_finds_the_worker_with_its_runner_and_its_edits_travel() {
    let team = Team::of(with_omp());
    let _without = team.worker("without", &[]);
    let mut command = team.worker_command("with", &team.redis.url());
    team.write("../with/convoke/config.toml", team.read(team.state.join("config.toml")));
    let _with = Worker::start(command.env("PATH", path_with_omp()).env("HOME", team.root.join("home")));
    team.model.script(|request| request.steps(&[bash(if request.tag == "a" { "echo made > new" } else { "cat new" })]));
    let run = team.run("await agent('<<a>>'); return agent('<<b>>', { readOnly: true })", &["--runner", "omp"], 0);
    assert_has(run["result"].as_str().unwrap(), "made");
    assert!(!team.repo.join("new").exists());
}
