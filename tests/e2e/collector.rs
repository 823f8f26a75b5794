//! An OTLP receiver on loopback, for HTTP and gRPC.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use axum::{body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{AnyValue, KeyValue, any_value},
    trace::v1 as otlp,
};
use prost::Message;
use tokio::runtime::Runtime;
use tonic::service::Routes;

use crate::harness::{Project, Value, json};

const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const COLLECTOR_KEY: &str = "the-collectors-own-key";

pub(crate) struct Collector {
    received: Received,
    _runtime: Runtime,
}

#[derive(Clone, Default)]
struct Received(Arc<(Mutex<Vec<Span>>, Condvar)>);

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) raw: otlp::Span,
    pub(crate) attributes: Value,
    pub(crate) resource: Value,
}

impl Collector {
    /// Later commands export to it, with a header that it insists on.
    pub(crate) fn start(project: &Project) -> Self {
        let (runtime, received) = (Runtime::new().unwrap(), Received::default());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        project.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", listener.local_addr().unwrap()));
        project.set_env("OTEL_EXPORTER_OTLP_HEADERS", &format!("x-key={COLLECTOR_KEY}"));
        let over_http = received.clone();
        let export =
            async move |headers: HeaderMap, body: Bytes| over_http.take(&headers, Message::decode(body).unwrap());
        let routes = Routes::new(TraceServiceServer::new(received.clone())).into_axum_router();
        runtime.spawn(async { axum::serve(listener, routes.route("/v1/traces", post(export))).await });
        Self { received, _runtime: runtime }
    }

    /// All that have arrived since the last time.
    pub(crate) fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.received.0.0.lock().unwrap())
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str) {
        let (spans, arrived) = &*self.received.0;
        let lacks = |spans: &mut Vec<Span>| spans.iter().all(|span| span.raw.name != name);
        let (spans, waited) = arrived.wait_timeout_while(spans.lock().unwrap(), PATIENCE, lacks).unwrap();
        assert!(!waited.timed_out(), "no {name:?} among {spans:#?}");
    }
}

impl Received {
    fn take(&self, headers: &HeaderMap, request: ExportTraceServiceRequest) {
        assert_eq!(headers["x-key"], COLLECTOR_KEY);
        for batch in request.resource_spans {
            let resource = object(&batch.resource.unwrap().attributes);
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            let spans = spans.map(|raw| Span { attributes: object(&raw.attributes), resource: resource.clone(), raw });
            self.0.0.lock().unwrap().extend(spans);
        }
        self.0.1.notify_all();
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        let (metadata, _, request) = request.into_parts();
        self.take(&metadata.into_headers(), request);
        Ok(ExportTraceServiceResponse::default().into())
    }
}

impl Span {
    pub(crate) fn events(&self) -> Vec<&str> {
        self.raw.events.iter().map(|event| event.name.as_str()).collect()
    }
}

fn object(attributes: &[KeyValue]) -> Value {
    attributes.iter().map(|it| (it.key.clone(), value(it.value.as_ref().unwrap()))).collect()
}

fn value(any: &AnyValue) -> Value {
    match any.value.as_ref().unwrap() {
        any_value::Value::StringValue(text) => json!(text),
        any_value::Value::IntValue(number) => json!(number),
        any_value::Value::DoubleValue(number) => json!(number),
        any_value::Value::ArrayValue(array) => array.values.iter().map(value).collect(),
        other => panic!("no attribute is a {other:?}"),
    }
}
