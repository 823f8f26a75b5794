//! The API, as a generated client sees it.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use convoke_proto::{control_service_client::ControlServiceClient, workflow_source::Source, *};
use futures::{future::join_all, stream};
use prost::Message;
use tonic::{Code, client::Grpc, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::{
    harness::{META, Project, json},
    server::{ADMIN_TOKEN, Server},
};

pub(crate) fn channel(server: &Server) -> Channel {
    Channel::from_shared(server.url.clone()).unwrap().connect_lazy()
}

pub(crate) fn signed<T>(token: &str, message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

pub(crate) fn start(project: &Project, source: String, key: &str) -> StartRunRequest {
    let script = Script { path: "case.js".into(), source, meta_json: None };
    StartRunRequest {
        workflow: Some(WorkflowSource { source: Some(Source::Script(script)) }),
        cwd: project.repo.display().to_string(),
        idempotency_key: key.into(),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_key_starts_one_run_for_each_caller() {
    let project = Project::new();
    let server = project.serve(&[]);
    let send = async |token: &str, body: &str, key: &str| {
        let request = signed(token, start(&project, format!("{META}{body}"), key));
        let started = ControlServiceClient::new(channel(&server)).start_run(request).await;
        started.map(|response| response.into_inner().run.unwrap().run_id).map_err(|status| status.code())
    };
    let body = "return agent('<<a>>')";
    let ids = join_all([(); 8].map(|()| send(ADMIN_TOKEN, body, "k"))).await;
    assert!(ids[0].is_ok() && ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    project.await_rest();
    assert_eq!(send(ADMIN_TOKEN, body, "k").await, ids[0]);
    assert_eq!(project.model.requests().len(), 1);

    assert_eq!(send(ADMIN_TOKEN, "return 2", "k").await, Err(Code::AlreadyExists));
    assert_eq!(send(ADMIN_TOKEN, body, &"k".repeat(257)).await, Err(Code::InvalidArgument));
    send(ADMIN_TOKEN, body, "other").await.unwrap();
    send(&project.token("ada", "runner"), body, "k").await.unwrap();
    assert_eq!(project.json(&["ls"], 0).as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn pages_miss_and_repeat_nothing_while_runs_come_and_go() {
    let project = Project::new();
    let server = project.serve(&[]);
    let run = |body: &str, code| project.run(body, &[], code)["runId"].as_str().unwrap().to_owned();
    let mut failed = Vec::new();
    for _ in 0..7 {
        failed.insert(0, run("throw new Error('no')", 1));
        run("return 1", 0);
    }
    let list =
        async |request| ControlServiceClient::new(channel(&server)).list_runs(signed(ADMIN_TOKEN, request)).await;
    let mut request = ListRunsRequest { limit: 2, statuses: vec![RunStatus::Failed.into()], ..Default::default() };
    let mut listed = Vec::new();
    for page in 0..4 {
        let response = list(request.clone()).await.unwrap().into_inner();
        listed.extend(response.runs.into_iter().map(|run| run.run_id));
        request.page_token = response.next_page_token;
        match page {
            0 => drop(run("throw new Error('newer')", 1)),
            1 => drop(project.convoke(&["rm", &listed[0], &listed[3]], 0)),
            _ => {}
        }
    }
    assert_eq!((listed, request.page_token.as_str()), (failed, ""));
    let wrong = list(ListRunsRequest { page_token: "7".into(), ..request }).await;
    assert_eq!(wrong.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(project.json(&["ls", "--name", "other"], 0), json!([]));
    assert_eq!(project.json(&["ls", "--name", "case", "--status", "completed"], 0).as_array().unwrap().len(), 7);
}

/// An RPC that is added later is refused here until someone has decided who may call it.
#[tokio::test]
async fn every_rpc_needs_a_token_with_the_right_role() {
    let project = Project::new();
    let server = project.serve(&[]);
    let files = prost_types::FileDescriptorSet::decode(DESCRIPTORS).unwrap().file;
    let services: Vec<_> = files.iter().flat_map(|file| &file.service).collect();
    let call = async |token: &str, service: &str, method: &str| {
        let (mut grpc, path) = (Grpc::new(channel(&server)), format!("/convoke.v1.{service}/{method}"));
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<(), ()>::default();
        grpc.server_streaming(signed(token, ()), path.parse().unwrap(), codec).await.err().map(|it| it.code())
    };
    let [viewer, runner, worker] = ["viewer", "runner", "worker"].map(|role| project.token(role, role));
    for token in [&viewer, &runner, &worker] {
        assert_eq!(call(token, "ControlService", "DescribeServer").await, None);
    }
    let starts_with = |method: &str, verbs: &str| verbs.split(' ').any(|verb| method.starts_with(verb));
    for (service, method) in services.iter().flat_map(|it| it.method.iter().map(|method| (it.name(), method.name()))) {
        let allowed = match (service, method) {
            (_, "DescribeServer") | ("WorkspaceService", "FetchObjects" | "ReadFiles") => [true, true, true],
            ("BlobService", _) => [false, false, true],
            // A push that names no run is a snapshot.
            (_, "PushObjects") => [false, true, false],
            ("WorkspaceService", _) => [false, true, true],
            _ if method.contains("Token") => [false; 3],
            _ if starts_with(method, "Check Get List Watch Export Diff") => [true, true, false],
            _ if starts_with(method, "Start Resume Pause Stop Answer Control Charge DeleteRun Discard") => {
                [false, true, false]
            }
            _ => [false; 3],
        };
        for (token, allowed) in [&viewer, &runner, &worker].into_iter().zip(allowed) {
            assert_eq!(call(token, service, method).await != Some(Code::PermissionDenied), allowed, "{method}");
        }
        let unknown = call("wrong", service, method).await;
        assert!(matches!(unknown, Some(Code::Unauthenticated | Code::ResourceExhausted)), "{method}: {unknown:?}");
    }
}

#[tokio::test]
async fn health_is_open_and_reflection_lists_the_api() {
    let project = Project::new();
    let server = project.serve(&[]);
    let health = HealthClient::new(channel(&server)).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);

    let ask = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut reflection = ServerReflectionClient::new(channel(&server));
    let mut answers = reflection.server_reflection_info(signed(ADMIN_TOKEN, stream::iter([ask]))).await.unwrap();
    let answer = answers.get_mut().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(listed)) = answer else { panic!("{answer:?}") };
    assert!(listed.service.iter().any(|service| service.name == "convoke.v1.ControlService"));
}
