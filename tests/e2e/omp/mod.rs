//! The plugin, in the real omp. Convoke itself has no model and no key here.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

mod modes;
mod print;
mod terminal;

use std::{path::Path, process::Command, sync::Arc};

use crate::harness::*;

pub(crate) const OMP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/omp/bin");
const CONFIG: &str = include_str!("../../omp/config.yml");
const KEY: &str = "a-key-that-only-omp-has";

/// Gives omp the scripted model as `mock/m1`, and as `mock/m2` with reasoning. `login` goes into its provider.
pub(crate) fn configure(project: &Project, login: Value) {
    assert!(Path::new(OMP).join("omp").exists(), "omp is not installed. Run tests/omp/install");
    project.write("../home/.omp/agent/config.yml", CONFIG);
    let model = |id: &str, reasoning: bool| {
        let cost = json!({ "input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0 });
        json!({ "id": id, "name": id, "reasoning": reasoning, "contextWindow": 128_000, "maxTokens": 4096, "cost": cost })
    };
    let mut provider = json!({
        "baseUrl": project.model.base_url(Api::OpenAiChat),
        "api": "openai-completions",
        "models": [model("m1", false), model("m2", true)],
    });
    provider.as_object_mut().unwrap().extend(login.as_object().unwrap().clone());
    project.write("../home/.omp/agent/models.yml", json!({ "providers": { "mock": provider } }).to_string());
}

fn with_plugin() -> Project {
    let project = without_plugin();
    project.convoke(&["setup", "omp"], 0);
    project
}

fn without_plugin() -> Project {
    let project = Project::new();
    project.write(project.state.join("config.toml"), "");
    configure(&project, json!({ "apiKey": KEY }));
    project.set_env("PATH", &format!("{OMP}:{}", std::env::var("PATH").unwrap()));
    for name in ["OMP_SKIP_SETUP", "PI_NO_TITLE", "DO_NOT_TRACK"] {
        project.set_env(name, "1");
    }
    for name in ["OTEL_SDK_DISABLED", "AWS_EC2_METADATA_DISABLED"] {
        project.set_env(name, "true");
    }
    project
}

fn omp(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.program(&format!("{OMP}/omp"));
    command.args(arguments);
    command
}

fn is_of_conversation(request: &Request) -> bool {
    request.tools.iter().any(|tool| tool == "workflow")
}

fn last_message(request: &Request) -> &Value {
    request.body["messages"].as_array().unwrap().last().unwrap()
}

fn requests(project: &Project, of_conversation: bool) -> Vec<Arc<Request>> {
    project.model.requests().into_iter().filter(|it| is_of_conversation(it) == of_conversation).collect()
}

/// The conversation's model runs `body` when it is told "go on", and repeats its tool's reply. Agents answer by `agent`.
fn script(project: &Project, body: &str, agent: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
    let call = json!({ "script": format!("{META}{body}") });
    project.model.script(move |request| {
        let last = last_message(request);
        match last.to_string() {
            _ if !is_of_conversation(request) => agent(request),
            _ if last["role"] == "tool" => Reply::text(request.results.last().unwrap()),
            said if said.contains("seconds: ") => Reply::text("The result is noted."),
            _ if request.prompt.contains("go on") && request.results.is_empty() => {
                Reply::call("workflow", call.clone())
            }
            _ => Reply::text(format!("Reply number {}.", request.turn + 1)),
        }
    });
}
