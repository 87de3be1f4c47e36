//! Logs, Prometheus metrics and OpenTelemetry traces.

use std::collections::HashMap;
use std::io::{IsTerminal, stderr};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Request, Response};
use matssocket_server::monitoring::TraceContext;
use matssocket_server::{Builder, async_trait};
use matssocket_webhook::Webhook;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry, fmt};

use crate::config::{HttpUrl, Log, LogFormat};

const COMMIT_BUCKETS: [f64; 12] =
    [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 5.0];

pub(crate) struct Telemetry {
    pub(crate) metrics: PrometheusHandle,
    traces: Option<SdkTracerProvider>,
}

/// For every command but `serve`.
pub(crate) fn log_warnings() {
    tracing_subscriber::registry().with(log_layer("warn", LogFormat::Text)).init();
}

fn log_layer(level: &str, format: LogFormat) -> Box<dyn Layer<Registry> + Send + Sync> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| level.into());
    let layer = fmt::layer().with_writer(stderr);
    match format {
        LogFormat::Text => layer.with_ansi(stderr().is_terminal()).with_filter(filter).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_filter(filter).boxed(),
    }
}

pub(crate) fn start(log: &Log) -> anyhow::Result<Telemetry> {
    let ratio = log.sample_ratio.as_ref().map_or(1.0, |ratio| *ratio.get_ref());
    let traces = log.otlp_url.as_ref().map(|url| tracer_provider(url, ratio)).transpose()?;
    let mut layers =
        vec![log_layer(log.level.as_ref().map_or("info", |level| &level.0), log.format)];
    if let Some(traces) = &traces {
        let layer = tracing_opentelemetry::layer().with_tracer(traces.tracer("matssocket"));
        layers.push(
            layer.with_filter(Targets::new().with_target("matssocket::span", Level::DEBUG)).boxed(),
        );
    }
    tracing_subscriber::registry().with(layers).init();

    let metrics = PrometheusBuilder::new().set_buckets(&COMMIT_BUCKETS)?.install_recorder()?;
    let unscraped = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            unscraped.run_upkeep();
        }
    });
    Ok(Telemetry { metrics, traces })
}

impl Telemetry {
    pub(crate) fn trace(&self, builder: Builder) -> Builder {
        if self.traces.is_some() { builder.trace_context(W3cContext) } else { builder }
    }

    /// Sends the spans that are left.
    pub(crate) async fn finish(self) {
        if let Some(traces) = self.traces {
            _ = tokio::task::spawn_blocking(move || {
                traces.shutdown_with_timeout(Duration::from_secs(1))
            })
            .await;
        }
    }
}

fn tracer_provider(url: &HttpUrl, ratio: f64) -> anyhow::Result<SdkTracerProvider> {
    let webhook = url.signed_with(&[]).timeout(Duration::from_secs(10));
    let client = Collector { webhook, runtime: tokio::runtime::Handle::current() };
    let exporter = SpanExporter::builder()
        .with_http()
        .with_endpoint(&url.text)
        .with_http_client(client)
        .build()?;
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        // Clients choose their own trace ids, so their wish to be sampled does not count.
        .with_sampler(Sampler::TraceIdRatioBased(ratio))
        .with_resource(Resource::builder().with_service_name("matssocket").build())
        .build())
}

/// The exporter has a thread of its own, with no runtime.
#[derive(Debug)]
struct Collector {
    webhook: Webhook,
    runtime: tokio::runtime::Handle,
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (webhook, (head, body)) = (self.webhook.clone(), request.into_parts());
        let reply = self
            .runtime
            .spawn(async move { webhook.call(head.method, head.headers, body).await })
            .await??;
        Ok(Response::builder().status(reply.status).body(reply.body)?)
    }
}

struct W3cContext;

impl TraceContext for W3cContext {
    fn current(&self) -> Option<String> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
        headers.remove("traceparent")
    }

    fn continue_from(&self, span: &Span, traceparent: &str) {
        let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
        let parent = TraceContextPropagator::new()
            .extract_with_context(&opentelemetry::Context::new(), &headers);
        if parent.span().span_context().is_valid() {
            _ = span.set_parent(parent);
        }
    }
}
