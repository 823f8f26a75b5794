//! Sending spans to a collector, as the standard `OTEL_*` variables say, from a thread that nothing waits for.

use std::{
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use opentelemetry::KeyValue;
use opentelemetry_otlp::{RetryPolicy, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchConfigBuilder, BatchSpanProcessor, Config, SpanData, SpanExporter, SpanProcessor},
};
use tonic::transport::ClientTlsConfig;

use crate::{variable, variable_is};

/// Enough for a wide fan-out that ends all at once. Spans beyond it are dropped.
const QUEUED_SPANS: usize = 16_384;
/// This much is lost with a process that is killed.
const SEND_EVERY: Duration = Duration::from_secs(1);
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static PIPELINE: OnceLock<Option<Pipeline>> = OnceLock::new();
/// Why spans are being lost, while they are.
static TROUBLE: Mutex<Option<String>> = Mutex::new(None);

pub(crate) struct Pipeline {
    /// For its sampler and its ids.
    pub(crate) config: Config,
    pub(crate) processor: BatchSpanProcessor,
}

/// For a process that runs until it is stopped. Any other sets tracing up when it first has a run to trace.
pub fn start_service(name: &str) {
    // The default policy retries, which would hold up a command's exit but costs a service nothing.
    PIPELINE.get_or_init(|| open(name, RetryPolicy::default()));
}

/// The first call must come from within a tokio runtime, which a gRPC exporter lives on.
pub(crate) fn pipeline() -> Option<&'static Pipeline> {
    PIPELINE.get_or_init(|| open("convoke", RetryPolicy::disabled())).as_ref()
}

/// Sends what is left, waiting only briefly. The error says why spans were lost.
pub fn flush() -> Result<(), String> {
    let was_failing = trouble().is_some();
    if let Some(Some(pipeline)) = PIPELINE.get() {
        let patience = if was_failing { EXIT_PATIENCE / 10 } else { EXIT_PATIENCE };
        if pipeline.processor.shutdown_with_timeout(patience).is_err() {
            trouble().get_or_insert_with(|| "the collector did not answer in time".into());
        }
    }
    trouble().take().map_or(Ok(()), Err)
}

fn trouble() -> MutexGuard<'static, Option<String>> {
    TROUBLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn report(cause: impl ToString) {
    // The library's messages quote the address, which may hold a password or a key.
    let cause = match setting("ENDPOINT") {
        Some(address) if address.contains(['@', '?']) => "the collector cannot be used. Check its address".into(),
        _ => cause.to_string(),
    };
    if trouble().replace(cause.clone()).is_none() {
        tracing::warn!(cause, "traces are not being exported");
    }
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_wanted() -> bool {
    let chosen = variable("OTEL_TRACES_EXPORTER");
    let chosen = chosen.map(|names| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    chosen.unwrap_or_else(|| setting("ENDPOINT").is_some()) && !variable_is("OTEL_SDK_DISABLED", &["true"])
}

fn open(service: &str, retries: RetryPolicy) -> Option<Pipeline> {
    if !is_wanted() {
        return None;
    }
    let exporter = exporter(retries).map_err(report).ok()?;
    let mut batches = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batches = batches.with_max_queue_size(QUEUED_SPANS);
    }
    if variable("OTEL_BSP_SCHEDULE_DELAY").is_none() {
        batches = batches.with_scheduled_delay(SEND_EVERY);
    }
    let mut processor = BatchSpanProcessor::new(Watched(exporter), batches.build());
    processor.set_resource(&resource(service));
    Some(Pipeline { config: Config::default(), processor })
}

fn exporter(retries: RetryPolicy) -> Result<opentelemetry_otlp::SpanExporter, String> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let built = match setting("PROTOCOL").map(|protocol| protocol.to_ascii_lowercase()).as_deref() {
        None | Some("http/protobuf") => builder.with_http().with_retry_policy(retries).build(),
        Some("grpc") if setting("ENDPOINT").is_none_or(|address| address.starts_with("http://")) => {
            builder.with_tonic().with_retry_policy(retries).build()
        }
        Some("grpc") => {
            let tls = ClientTlsConfig::new().with_native_roots();
            builder.with_tonic().with_retry_policy(retries).with_tls_config(tls).build()
        }
        Some(other) => return Err(format!("the OTLP protocol must be http/protobuf or grpc, not {other:?}")),
    };
    built.map_err(|error| error.to_string())
}

/// What the variables say, and our own values for the rest.
fn resource(service: &str) -> Resource {
    let given = Resource::builder().build();
    let ours = [
        KeyValue::new("service.name", service.to_owned()),
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        KeyValue::new("host.name", rustix::system::uname().nodename().to_string_lossy().into_owned()),
        KeyValue::new("process.pid", i64::from(std::process::id())),
    ];
    let given = (given.iter())
        .filter(|(key, value)| key.as_str() != "service.name" || !value.as_str().starts_with("unknown_service"))
        .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty().with_attributes(ours).with_attributes(given).build()
}

/// Says once when exports begin to fail, and once when they work again.
#[derive(Debug)]
struct Watched(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let exported = self.0.export(batch).await;
        match &exported {
            Err(error) => report(error),
            Ok(()) if trouble().take().is_some() => tracing::info!("traces are being exported again"),
            Ok(()) => {}
        }
        exported
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
