//! The plugin in real DeepSeek Harness, which `tests/dsh/install` installs. Each reply costs 10 output tokens.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    io::{BufReader, Lines},
    path::Path,
    process::{ChildStdout, Command},
    sync::Arc,
};

use rustix::process::Signal;

use crate::{
    harness::{Api, META, Process, Project, Reply, Request, Value, assert_has, json},
    server::Server,
};

const SECTION: &str = "# Ultracode";

/// Convoke has no model of its own here, so agents can run only on the one that DSH lends.
fn set_up() -> Project {
    let project = Project::new();
    project.write(project.state.join("config.toml"), "");
    project.write("../home/.dsh/cordis.patch.yml", "- { id: session-title-llm, disabled: true }\n");
    project.write("../home/.dsh/.credentials.yaml", "DEEPSEEK_API_KEY: from-dsh\n");
    Process::spawn(project.program("chmod").args(["600", "../home/.dsh/.credentials.yaml"])).finish(0);
    for name in ["DEEPSEEK_BASE_URL", "DEEPSEEK_SEARCH_BASE_URL"] {
        project.set_env(name, &project.model.base_url(Api::OpenAiChat));
    }
    project.convoke(&["setup", "dsh"], 0);
    project
}

fn dsh(project: &Project, arguments: &[&str]) -> Command {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/dsh/node_modules");
    assert!(installed.exists(), "run tests/dsh/install first");
    let mut command = project.program(installed.join("runtime/bin/node").to_str().unwrap());
    command.arg(installed.join("@deepseek-ai/dsh/lib/bin.js")).args(arguments).env("DSH_TELEMETRY_MODE", "DISABLED");
    command
}

fn headless(project: &Project, task: &str) -> String {
    Process::spawn(&mut dsh(project, &["--profile", "headless", task])).finish(0).out
}

fn workflow(body: &str, background: Option<bool>) -> Reply {
    Reply::call("workflow", json!({ "script": format!("{META}{body}"), "run_in_background": background }))
}

fn requests(project: &Project, tag: &str) -> Vec<Arc<Request>> {
    project.model.requests().into_iter().filter(|request| request.tag == tag).collect()
}

#[test]
fn a_call_waits_for_its_run_which_shares_the_model_and_the_budget_of_the_turn() {
    let project = set_up();
    project.model.script(|request| match request.tag.as_str() {
        "main" => request.steps(&[
            workflow("return [await agent('<<a>>'), budget.total, budget.spent()].join(' ')", None),
            workflow("for (let n = 0; n < 9; n++) await agent('<<b>>')", None),
        ]),
        _ => Reply::default(),
    });
    assert_has(&headless(&project, "<<main>> ultracode this +50"), "used up (50 of 50");

    let (main, agent) = (requests(&project, "main"), &requests(&project, "a")[0]);
    assert_has(&main[1].results[0], "re:a 50 20");
    assert_eq!(requests(&project, "b").len(), 2);
    assert!(["workflow", "workflow_control"].iter().all(|tool| main[0].tools.iter().any(|it| it == tool)));
    assert_has(&main[0].system, SECTION);
    assert_has(&main[0].prompt, "a budget of 50 output tokens");
    assert_eq!((&agent.model, agent.headers["authorization"].as_str()), (&main[0].model, "Bearer from-dsh"));
}

#[test]
fn a_subagent_of_dsh_spends_from_the_budget_and_none_starts_once_it_is_spent() {
    let project = set_up();
    let subagent = |tag: &str, background: bool| {
        let prompt = format!("<<{tag}>>");
        Reply::call("subagent", json!({ "description": tag, "prompt": prompt, "run_in_background": background }))
    };
    project.model.script(move |request| match request.tag.as_str() {
        "main" => request.steps(&[
            subagent("early", false),
            workflow("return [budget.spent(), await agent('<<a>>')].join(' ')", None),
            subagent("late", false),
            subagent("later", true),
            Reply::call("list_agents", json!({})),
        ]),
        _ => Reply::default(),
    });
    headless(&project, "<<main>> +50");

    let main = requests(&project, "main").pop().unwrap();
    assert_has(&main.results[0], "re:early");
    assert_has(&main.results[1], "30 re:a");
    assert_has(&main.prompt, "A subagent was not started: the turn's shared output budget is used up (50 of 50");
    assert_eq!(["late", "later"].map(|tag| requests(&project, tag).len()), [0, 0]);
}

#[test]
fn a_budget_holds_although_convoke_could_not_start_when_it_was_given() {
    let project = set_up();
    let later = project.state.join("later");
    project.set_env("CONVOKE_BIN", later.to_str().unwrap());
    project.model.script(move |request| {
        if !later.exists() {
            std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_convoke"), &later).unwrap();
        }
        request.steps(&[workflow("return `${budget.spent()} of ${budget.total}`", None)])
    });
    assert_has(&headless(&project, "<<main>> +5k"), "10 of 5000");
}

#[test]
fn background_runs_are_jobs_and_quitting_pauses_them() {
    let project = set_up();
    let output = |job: &str| Reply::call("job_output", json!({ "job_id": job, "wait": true }));
    project.model.script(move |request| match request.tag.as_str() {
        "main" => request.steps(&[
            workflow("return agent('<<quick>>')", Some(true)),
            output("workflow-1"),
            workflow("return [await agent('<<refused>>')]", Some(true)),
            output("workflow-2"),
            workflow("return agent('<<silent>>')", Some(true)),
            Reply::call("job_kill", json!({ "job_id": "workflow-3" })),
            output("workflow-3"),
            workflow("for (;;) await agent('<<endless>>')", Some(true)),
        ]),
        "refused" => Reply::refuse(400, "invalid_request_error"),
        "silent" => Reply::silent(),
        "endless" => Reply::default().drip(std::time::Duration::from_millis(20)),
        _ => Reply::default(),
    });
    headless(&project, "<<main>>");

    let main = requests(&project, "main").pop().unwrap();
    assert!(!main.system.contains(SECTION));
    for (at, part) in
        [(0, "workflow-1"), (1, "re:quick"), (1, "status: completed"), (3, "status: failed"), (6, "status: killed")]
    {
        assert_has(&main.results[at], part);
    }
    project.await_rest();
    let runs = project.json(&["ls"], 0);
    assert_eq!([&runs[0]["status"], &runs[1]["status"]], ["paused", "aborted"]);
}

#[test]
fn a_read_only_session_or_a_missing_binary_refuses_the_call_and_dsh_goes_on() {
    for (name, value, why) in
        [("DSH_PERMISSION_MODE", "read-only", "read-only"), ("CONVOKE_BIN", "/no/such/convoke", "convoke setup")]
    {
        let project = set_up();
        project.set_env(name, value);
        project.model.script(|request| request.steps(&[workflow("return agent('<<a>>')", None)]));
        assert_has(&headless(&project, "<<main>>"), why);
        assert!(requests(&project, "a").is_empty());
    }
}

/// `dsh web`, driven as its page drives it.
struct Web {
    server: Server,
    _output: Lines<BufReader<ChildStdout>>,
}

impl Web {
    fn start(project: &Project) -> Self {
        let flags = ["web", "--host", "127.0.0.1", "--port", "0", "--no-open"];
        let (process, mut output) = Process::spawn_piped(&mut dsh(project, &flags));
        let url = |line: String| line.split_whitespace().find(|word| word.starts_with("http://")).map(str::to_owned);
        let Some(url) = output.find_map(|line| url(line.unwrap())) else { panic!("{}", process.wait().1.err) };
        Self { server: Server { url, process }, _output: output }
    }

    fn stop(self) {
        self.server.process.signal(Signal::TERM);
        self.server.process.wait();
    }

    fn call(&self, method: &str, payload: Value) -> Value {
        let body = json!({ "type": "client-request", "rpcId": "1", "method": method, "payload": payload });
        let host = format!("host: {}", self.server.address());
        let (_, reply) = self.server.request(&format!("POST /api/{method}"), &[&host], &body.to_string());
        let result = serde_json::from_str::<Value>(&reply).unwrap_or_else(|_| panic!("{reply}"))["result"].take();
        assert_eq!(result["ok"], true, "{result}");
        result["value"].clone()
    }

    fn command(&self, session: &Value, line: &str) -> String {
        let done = self.call("commands/execute", json!({ "args": { "agentId": session, "line": line, "images": [] } }));
        done["result"]["text"].as_str().unwrap().into()
    }

    /// Gives the request that the message led to.
    fn say(&self, project: &Project, session: &Value, text: &str) -> Arc<Request> {
        let before = project.model.requests().len();
        let content = json!([{ "type": "text", "text": text }]);
        self.call("session.prompt", json!({ "sessionId": session, "mode": "queue", "content": content }));
        let request = project.model.wait_for(before + 1);
        while self.call("session.list", json!({}))["items"].as_array().unwrap().iter().any(|it| it["running"] == true) {
        }
        request
    }
}

#[test]
fn ultracode_is_saved_with_its_session_and_leaves_when_it_is_off() {
    let project = set_up();
    let mode = |request: &Request| (request.system.contains(SECTION), request.body["reasoning_effort"].clone());
    let (on, off) = ((true, json!("max")), (false, json!("high")));
    let web = Web::start(&project);
    let session = &web.call("session.create", json!({}))["sessionId"];
    assert_has(&web.command(session, "/workflows-trigger set swarm"), "swarm");
    assert_has(&web.command(session, "/ultracode"), "Ultracode is on");
    let first = web.say(&project, session, "one");
    assert_eq!(mode(&first), on);
    assert_has(&first.prompt, "standing permission");
    assert!(first.raw.contains("resumeFromRunId"), "the preset's own workflow tool is on offer");
    web.stop();

    let web = Web::start(&project);
    web.call("session.selectModel", json!({ "sessionId": session, "provider": "deepseek-official", "model": "other" }));
    let second = web.say(&project, session, "two +1k");
    assert_eq!((mode(&second), second.model.as_str()), (on.clone(), "other"));
    let fork = &web.call("session.fork", json!({ "sessionId": session }))["sessionId"];
    assert_eq!(mode(&web.say(&project, fork, "three")), on);
    assert_has(&web.command(fork, "/ultracode off"), "Ultracode is off");
    let last = web.say(&project, fork, "a swarm, please");
    assert_eq!(mode(&last), off);
    assert_has(&last.prompt, "trigger word");
    assert_eq!(mode(&web.say(&project, fork, "four")), off);
    assert_eq!(mode(&web.say(&project, session, "five")), on);
    web.stop();

    let web = Web::start(&project);
    web.command(session, "/ultracode off");
    assert_eq!(["six", "seven"].map(|text| mode(&web.say(&project, session, text))), [off.clone(), off]);
}
