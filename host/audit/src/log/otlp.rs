//! Sends a copy of each record to an OpenTelemetry collector, from a thread of its own. No call
//! waits for it: what the collector does not take is dropped, and stays in the file.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{
    BatchConfigBuilder, BatchLogProcessor, LogBatch, LogExporter, SdkLogger, SdkLoggerProvider,
};
use reqwest::Url;
use reqwest::blocking::Client;

use super::chain::Head;

/// A longer record is sent without its text. Collectors refuse large requests whole.
const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_QUEUED: usize = 4096;
const BATCH: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a process that ends waits for the collector.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// An OpenTelemetry collector that takes OTLP over HTTP.
#[derive(Clone, Debug)]
pub struct Collector {
    provider: SdkLoggerProvider,
    logger: SdkLogger,
}

/// The exporter's own client would take the records and headers through a proxy even to loopback,
/// and wherever a redirect points.
fn client(endpoint: &str) -> Result<Client, String> {
    let url = Url::parse(endpoint).map_err(|error| format!("its endpoint is no URL: {error}"))?;
    toolbay_common::install_tls_provider();
    let mut builder =
        Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if url.host_str().is_some_and(toolbay_common::is_loopback) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // It must work on a machine without root certificates.
        builder = builder.tls_certs_only([]);
    }
    // A blocking client cannot be built on a thread of an async runtime.
    let built = std::thread::scope(|scope| scope.spawn(|| builder.build()).join());
    let built = built.map_err(|_| "its HTTP client could not be made")?;
    built.map_err(|error| toolbay_common::root_cause(&error))
}

impl Collector {
    /// The collector at `endpoint`, to which `/v1/logs` is added unless it ends so. It connects at
    /// the first record. The error is a clause about the endpoint or a header.
    pub fn new(endpoint: &str, headers: HashMap<String, String>) -> Result<Self, String> {
        if !["http://", "https://"].iter().any(|scheme| endpoint.starts_with(scheme)) {
            return Err("its endpoint must start with http:// or https://".into());
        }
        // The exporter would leave such a header out in silence.
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let is_unfit = |(name, value): &(&String, &String)| {
            name.is_empty() || !name.bytes().all(is_token) || value.contains(char::is_control)
        };
        if let Some((name, _)) = headers.iter().find(is_unfit) {
            return Err(format!("its header {name:?} has a character that no header can have"));
        }
        let base = endpoint.trim_end_matches('/').trim_end_matches("/v1/logs");
        let exporter = opentelemetry_otlp::LogExporter::builder()
            .with_http()
            .with_http_client(client(base)?)
            .with_endpoint(format!("{base}/v1/logs"))
            .with_headers(headers)
            .build()
            .map_err(|error| toolbay_runtime::without_secrets(&error.to_string()))?;
        let batches = BatchConfigBuilder::default()
            .with_max_queue_size(MAX_QUEUED)
            .with_max_export_batch_size(BATCH);
        let processor = BatchLogProcessor::builder(Watched { exporter, is_down: false.into() })
            .with_batch_config(batches.build());
        let provider = SdkLoggerProvider::builder()
            .with_resource(Resource::builder().with_service_name("toolbay").build())
            .with_log_processor(processor.build())
            .build();
        Ok(Self { logger: provider.logger("toolbay.audit"), provider })
    }

    pub(super) fn send(&self, kind: &'static str, head: &Head, line: &[u8]) {
        let mut record = self.logger.create_log_record();
        record.set_event_name("toolbay.audit");
        record.set_timestamp(SystemTime::now());
        record.set_severity_number(Severity::Info);
        record.add_attribute("toolbay.type", kind);
        record.add_attribute("toolbay.seq", head.seq.cast_signed());
        record.add_attribute("toolbay.hash", head.hash.clone());
        if line.len() <= MAX_BODY_BYTES {
            record.set_body(String::from_utf8_lossy(line).into_owned().into());
        }
        self.logger.emit(record);
    }

    pub(super) fn close(&self) {
        if self.provider.shutdown_with_timeout(LAST_WAIT).is_err() {
            tracing::warn!("the collector has not taken the last audit records; the log has them");
        }
    }
}

/// Warns once each time that the collector stops taking records.
#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::LogExporter,
    is_down: AtomicBool,
}

impl LogExporter for Watched {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        let sent = self.exporter.export(batch).await;
        if let (false, Err(error)) = (self.is_down.swap(sent.is_err(), Relaxed), &sent) {
            let error = toolbay_runtime::without_secrets(&error.to_string());
            tracing::warn!("the collector does not take audit records ({error}); the log has them");
        }
        sent
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
