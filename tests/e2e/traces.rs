//! Traces, as a collector receives them.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{collections::BTreeSet, net::TcpListener};

use opentelemetry_proto::tonic::trace::v1::{span::SpanKind, status::StatusCode};
use rustix::process::Signal;

use crate::{
    cluster::{Team, Worker},
    collector::{COLLECTOR_KEY, Collector, Span},
    harness::*,
};

const SCRIPT: &str = "return agent('<<a>> private-prompt', { label: 'finder' })";

/// The agent runs one command, and then answers.
fn script_a_tool(project: &Project, gate: Option<Gate>) {
    project.model.script(move |request| match (request.raw.contains("private-command"), &gate) {
        (false, _) => bash("env; echo private-command"),
        (true, None) => Reply::text("private-answer"),
        (true, Some(gate)) => Reply::text("private-answer").after(gate),
    });
}

#[track_caller]
fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    spans.iter().find(|span| span.raw.name == name).unwrap_or_else(|| panic!("no {name:?} among {spans:#?}"))
}

/// Each span as `parent > name`, once it is certain that they are one trace with no span twice.
#[track_caller]
pub(crate) fn tree(spans: &[Span]) -> Vec<String> {
    assert_eq!(spans.iter().map(|span| &span.raw.trace_id).collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(spans.iter().map(|span| &span.raw.span_id).collect::<BTreeSet<_>>().len(), spans.len());
    let parent = |span: &Span| match &span.raw.parent_span_id[..] {
        [] => "",
        id => &spans.iter().find(|it| it.raw.span_id == id).expect("every parent has arrived").raw.name,
    };
    let mut lines: Vec<_> = spans.iter().map(|span| format!("{} > {}", parent(span), span.raw.name)).collect();
    lines.sort();
    lines
}

const TREE: [&str; 5] = [
    " > invoke_workflow case",
    "invoke_agent finder > chat m1",
    "invoke_agent finder > chat m1",
    "invoke_agent finder > execute_tool bash",
    "invoke_workflow case > invoke_agent finder",
];

#[test]
fn a_local_run_exports_one_trace_and_nothing_private_before_it_exits() {
    for protocol in ["http/protobuf", "grpc"] {
        let project = Project::new();
        let collector = Collector::start(&project);
        project.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        script_a_tool(&project, None);
        let run = project.run(SCRIPT, &[], 0);
        let spans = collector.take();
        assert_eq!(tree(&spans), TREE);

        let (workflow, agent) = (named(&spans, "invoke_workflow case"), named(&spans, "invoke_agent finder"));
        assert_eq!(workflow.attributes["convoke.run.id"], run["runId"]);
        assert_eq!(workflow.resource["service.name"], "convoke");
        assert_eq!(agent.attributes["gen_ai.usage.input_tokens"], 200);
        assert_eq!(
            (agent.raw.kind(), &agent.attributes["gen_ai.provider.name"]),
            (SpanKind::Internal, &json!("local"))
        );
        let chat = named(&spans, "chat m1");
        let wanted =
            ["gen_ai.operation.name", "gen_ai.response.finish_reasons", "gen_ai.usage.output_tokens", "server.address"];
        assert_eq!(json!(wanted.map(|key| &chat.attributes[key])), json!(["chat", ["tool_call"], 10, "127.0.0.1"]));
        assert_eq!(chat.raw.kind(), SpanKind::Client);

        let exported = format!("{spans:?}");
        assert!(!exported.contains("private-") && !exported.contains("the-key"), "{exported}");
        let tools_environment = &project.model.requests()[1].raw;
        assert_has(tools_environment, "PATH=");
        assert!(!tools_environment.contains(COLLECTOR_KEY) && !tools_environment.contains("OTEL_"));
    }
}

#[test]
fn content_is_exported_when_it_is_asked_for() {
    let project = Project::new();
    let collector = Collector::start(&project);
    project.set_env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "True");
    project.set_env("OTEL_SERVICE_NAME", "mine");
    script_a_tool(&project, None);
    project.run(SCRIPT, &[], 0);
    let spans = collector.take();
    let text = |name, key: &str| named(&spans, name).attributes[key].as_str().unwrap();
    assert_has(text("chat m1", "gen_ai.input.messages"), "private-prompt");
    assert_has(text("execute_tool bash", "gen_ai.tool.call.arguments"), "private-command");
    assert_has(text("execute_tool bash", "gen_ai.tool.call.result"), "=");
    let answer: Value = serde_json::from_str(text("invoke_agent finder", "gen_ai.output.messages")).unwrap();
    assert_eq!(answer[0]["parts"], json!([{ "type": "text", "content": "private-answer" }]));
    assert_eq!(spans[0].resource["service.name"], "mine");
}

#[test]
fn failures_are_marked_and_a_resumed_run_has_a_trace_of_its_own() {
    let project = Project::new();
    let collector = Collector::start(&project);
    project
        .model
        .script(|request| if request.tag == "n1" { Reply::refuse(400, "private-words") } else { Reply::default() });
    let run = project.run(&format!("{}; throw new Error('private-error')", fan_out(2)), &[], 1);
    let failed = collector.take();
    let errors = failed.iter().filter(|span| span.raw.status.as_ref().is_some_and(|it| it.code() == StatusCode::Error));
    let errors: BTreeSet<_> = errors.map(|span| span.attributes["error.type"].as_str().unwrap()).collect();
    assert_eq!(errors, ["AGENT_EXECUTION_ERROR", "SCRIPT_ERROR", "rejected"].into());
    assert!(!format!("{failed:?}").contains("private-"));

    let script = project.script(&fan_out(2));
    let (resumed, _) = project.resume(&run, &["--script", &script]);
    let spans = collector.take();
    assert_eq!(tree(&spans).len(), 4);
    assert_ne!(spans[0].raw.trace_id, failed[0].raw.trace_id);
    assert_eq!(named(&spans, "invoke_workflow case").attributes["convoke.run.resumed_from"], run["runId"]);
    let reused = &named(&spans, "invoke_agent n0").attributes;
    assert_eq!(json!([reused["convoke.agent.status"], reused["gen_ai.usage.input_tokens"]]), json!(["reused", null]));

    project.set_env("OTEL_TRACES_SAMPLER", "always_off");
    project.resume(&resumed, &["--reuse", "none"]);
    assert_eq!(collector.take().len(), 0);
}

#[test]
fn one_trace_spans_the_loss_of_a_coordinator_and_of_a_worker() {
    let project = Project::new();
    let collector = Collector::start(&project);
    let gate = Gate::new();
    script_a_tool(&project, Some(gate.clone()));
    let Team { project, server: first, redis } = Team::of(project);
    let start_worker = |name| Worker::start(&mut project.worker_command(name, &redis.url())).process;
    let lost_worker = start_worker("lost");
    project.run(SCRIPT, &["--detach"], 0);
    project.model.wait_for(2);
    collector.wait_for("execute_tool bash");

    let address = first.address();
    first.process.kill();
    let second = project.serve_on(&address, &["--redis", &redis.url()]);
    let worker = start_worker("second");
    lost_worker.kill();
    project.model.wait_for(3);
    gate.open();
    collector.wait_for("invoke_workflow case");
    worker.signal(Signal::TERM);
    worker.finish(0);

    let spans = collector.take();
    assert_eq!(tree(&spans), TREE);
    let (workflow, agent) = (named(&spans, "invoke_workflow case"), named(&spans, "invoke_agent finder"));
    assert_eq!(workflow.events(), ["taken_over"]);
    assert_eq!((agent.raw.kind(), agent.events()), (SpanKind::Client, vec!["dispatched", "worker_lost", "dispatched"]));
    let chat = named(&spans, "chat m1");
    assert!(workflow.raw.start_time_unix_nano <= chat.raw.start_time_unix_nano);
    assert_eq!([workflow, chat].map(|span| &span.resource["service.name"]), ["convoke-coordinator", "convoke-worker"]);
    let metrics = second.metrics();
    assert_has(&metrics, "convoke_run_takeovers_total 1\n");
    assert_has(&metrics, "convoke_jobs_lost_total 1\n");
}

#[test]
fn a_run_goes_well_whatever_is_wrong_with_its_collector() {
    let project = Project::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap();
    for address in [format!("http://{silent}"), "http://me:secret@no where".into()] {
        project.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &address);
        let output = project.start_run("return agent('<<a>>')", &[]).finish(0);
        assert_eq!(output.json()["result"], "re:a");
        assert_has(&output.err, "Some spans were not exported");
        assert!(!output.err.contains("secret"));
    }
    project.set_env("OTEL_SDK_DISABLED", "true");
    assert!(!project.start_run("return 1", &[]).finish(0).err.contains("spans"));
}
