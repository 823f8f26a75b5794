//! `convoke mcp`, spoken to as a host does.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    io::{self, BufReader, Lines, PipeWriter, Write},
    path::Path,
    process::ChildStdout,
};

use rustix::process::Signal;

use crate::{cluster::Team, harness::*};

struct Host {
    process: Process,
    input: PipeWriter,
    output: Lines<BufReader<ChildStdout>>,
    /// What goes with each request. It is all that a stateless host tells of itself.
    meta: Value,
    sent: u64,
}

impl Host {
    fn start(project: &Project, meta: Value) -> Self {
        let (requests, input) = io::pipe().unwrap();
        let (process, output) = Process::spawn_piped(project.command(&["mcp"]).stdin(requests));
        Self { process, input, output, meta, sent: 0 }
    }

    fn connect(project: &Project) -> Self {
        let mut host = Self::start(project, json!({}));
        let client = json!({ "name": "case", "version": "1" });
        host.send("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }));
        assert_eq!(host.reply()["protocolVersion"], "2025-11-25");
        host.notify("notifications/initialized", json!({}));
        host
    }

    fn notify(&mut self, method: &str, params: Value) {
        writeln!(self.input, "{}", json!({ "jsonrpc": "2.0", "method": method, "params": params })).unwrap();
    }

    fn send(&mut self, method: &str, mut params: Value) {
        self.sent += 1;
        params["_meta"] = self.meta.clone();
        params["_meta"]["progressToken"] = self.sent.into();
        writeln!(self.input, "{}", json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }))
            .unwrap();
    }

    fn next(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        self.output.by_ref().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).find(fits).unwrap()
    }

    fn reply(&mut self) -> Value {
        let sent = self.sent;
        self.next(|message| message["id"] == sent)["result"].take()
    }

    fn begin(&mut self, tool: &str, arguments: Value) {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }));
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value, is_error: bool) -> Value {
        self.begin(tool, arguments);
        let mut reply = self.reply();
        assert_eq!(reply["isError"], is_error, "{reply:#}");
        reply["structuredContent"].take()
    }

    #[track_caller]
    fn control(&mut self, action: &str, run: &Value) -> Value {
        self.call("workflow_control", json!({ "action": action, "runId": id(run) }), false)["run"].take()
    }
}

fn foreground(body: &str) -> Value {
    json!({ "script": format!("{META}{body}"), "background": false })
}

#[test]
fn a_stateless_host_runs_a_script_whose_meta_is_passed_beside_it() {
    let project = Project::new();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "case", "version": "1" },
    });
    let mut host = Host::start(&project, meta);
    host.send("tools/list", json!({}));
    let tools = host.reply()["tools"].take();
    assert_eq!(json!([tools[0]["name"], tools[1]["name"]]), json!(["workflow", "workflow_control"]));
    assert!(tools[0]["description"].as_str().unwrap().len() < 2048);

    let meta = json!({ "name": "beside", "description": "d" });
    let given = json!({ "script": "return args[1]", "meta": meta, "args": "[1, 2]", "run_in_background": false, "name": "", "model": null });
    let run = host.call("workflow", given, false);
    assert_eq!(
        json!([run["status"], run["result"], run["failures"], run["worktrees"]]),
        json!(["completed", 2, [], []])
    );
    assert_eq!(project.json(&["run", run["scriptPath"].as_str().unwrap(), "--args", "[3, 4]"], 0)["result"], 4);
    let folder = Path::new(run["transcriptDir"].as_str().unwrap());
    assert_has(&project.read(folder.join("journal.jsonl")), "finished");
    project.convoke(&["rm", id(&run)], 0);
    assert!(!folder.exists());
}

#[test]
fn numbers_and_booleans_are_taken_as_models_write_them() {
    let project = Project::new();
    let script = format!("{META}return [budget.total, args]");
    let given = json!({ "script": script, "args": "5", "background": "false", "tokenBudget": 2e3, "maxAgents": "5" });
    assert_eq!(Host::connect(&project).call("workflow", given, false)["result"], json!([2000, "5"]));
}

#[test]
fn a_failed_run_is_mended_by_editing_its_script() {
    let project = Project::new();
    project.model.script(|request| if request.tag == "bad" { Reply::refuse(400, "invalid") } else { Reply::default() });
    let mut host = Host::connect(&project);
    let failed =
        host.call("workflow", foreground("await agent('<<a>>'); return (await agent('<<bad>>')).length"), true);
    assert_eq!(json!([failed["status"], failed["failures"][0]["agent"]]), json!(["failed", 2]));
    let path = failed["scriptPath"].as_str().unwrap();
    project.write(path, project.read(path).replace("bad", "good"));
    host.control("status", &failed);

    let resumed = host.call("workflow", json!({ "scriptPath": path, "resumeFromRunId": id(&failed) }), false);
    let done = host.control("wait", &resumed);
    assert_eq!(
        json!([done["status"], done["counts"]["reused"], done["resumedFrom"]]),
        json!(["completed", 1, id(&failed)])
    );
    let refused = host.call("workflow_control", json!({ "action": "pause", "runId": id(&done) }), true);
    assert_eq!(refused["allowedActions"], json!(["status", "result"]));
}

#[test]
fn bad_calls_say_what_is_wrong_and_start_nothing() {
    let project = Project::new();
    let mut host = Host::connect(&project);
    for (arguments, cause) in [
        (json!({}), "give a `script`"),
        (json!({ "script": "1", "name": "x" }), "just one"),
        (json!({ "name": "code-reveiw" }), "Did you mean"),
        (json!({ "name": "deep-research" }), "`question`"),
        (json!({ "script": format!("{META}const =") }), "<script>:2"),
        (json!({ "name": "x", "concurrency": "many" }), "`concurrency`"),
        (json!({ "name": "x", "sandbox": "off" }), "unknown field `sandbox`"),
    ] {
        assert_has(host.call("workflow", arguments, true)["error"]["message"].as_str().unwrap(), cause);
    }
    let unknown = host.call("workflow_control", json!({ "action": "stop", "runId": "nope" }), true);
    assert_eq!(json!([unknown["result"], unknown["allowedActions"]]), json!(["error", ["list"]]));
    assert_eq!(host.call("workflow_control", json!({ "action": "list" }), false)["runs"], json!([]));
}

#[test]
fn a_question_is_answered_and_a_long_result_read_in_pages() {
    let project = Project::new();
    let mut host = Host::connect(&project);
    let asking =
        host.call("workflow", foreground("return (await checkpoint('Word?', { kind: 'input' })).repeat(30000)"), false);
    assert_eq!(asking["questions"][0]["prompt"], "Word?");
    host.call("workflow_control", json!({ "action": "answer", "runId": id(&asking), "answer": "é…" }), false);
    let done = host.control("wait", &asking);
    assert!(done.get("result").is_none() && done["resultPreview"].is_string(), "{done}");

    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut page =
            host.call("workflow_control", json!({ "action": "result", "runId": id(&done), "offset": offset }), false);
        whole += page["page"].as_str().unwrap();
        offset = page["nextOffset"].take();
    }
    assert!(whole == "é…".repeat(30000));
}

#[test]
fn a_foreground_run_that_its_host_abandons_pauses_and_pays_nothing_twice() {
    for leaves in [false, true] {
        let project = Project::new();
        let gate = hold(&project);
        let mut host = Host::connect(&project);
        host.begin("workflow", foreground("await agent('<<a>>'); return agent('<<b>>')"));
        let progress = host.next(|message| message["method"] == "notifications/progress");
        project.model.wait_for(1);
        let run = project.latest();
        assert_has(progress["params"]["message"].as_str().unwrap(), id(&run));
        if leaves {
            host.process.signal(Signal::TERM);
            host.process.finish(0);
        } else {
            host.notify("notifications/cancelled", json!({ "requestId": host.sent }));
        }
        project.await_event(|event| event["pausing"] == true);
        gate.open();
        assert_eq!(project.await_rest()["status"], "paused");

        let mut host = Host::connect(&project);
        host.control("resume", &run);
        assert_eq!(host.control("wait", &run)["status"], "completed");
        assert_eq!(project.model.requests().len(), 2);
    }
}

#[test]
fn a_background_run_outlives_its_host() {
    let project = Project::new();
    let gate = hold(&project);
    let mut host = Host::connect(&project);
    let run =
        host.call("workflow", json!({ "script": format!("{META}return agent('<<a>>', {{ label: 'first' }})") }), false);
    project.await_event(|event| event["type"] == "agent" && event["status"] == "running");
    let waited = host.call("workflow_control", json!({ "action": "wait", "runId": id(&run), "timeoutMs": 1 }), false);
    assert_eq!(json!([waited["run"]["status"], waited["run"]["activeLabels"]]), json!(["running", ["first"]]));
    drop(host.input);
    host.process.finish(0);
    gate.open();
    assert_eq!(project.await_rest()["status"], "completed");
}

#[test]
fn on_a_team_a_run_gets_the_hosts_files_workflows_and_diff() {
    let team = Team::new();
    let _worker = team.worker("one", &[]);
    team.write("a.txt", "changed-line\n");
    team.write(".claude/workflows/look.js", format!("{META}return agent('<<a>>')"));
    team.model.script(|request| request.steps(&[bash("cat a.txt")]));
    let mut host = Host::connect(&team);
    let run = host.call("workflow", foreground("return workflow('look')"), false);
    assert_has(run["result"].as_str().unwrap(), "changed-line");
    let run = host.call("workflow", json!({ "name": "code-review", "dryRun": true, "background": false }), false);
    assert_has(&team.read(Path::new(run["transcriptDir"].as_str().unwrap()).join("journal.jsonl")), "+changed-line");
}
