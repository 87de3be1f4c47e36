//! Logs, Prometheus metrics and OpenTelemetry traces.

mod traces;

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use matssocket_server::Builder;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry, fmt};

use crate::config::{Log, LogFormat};
use traces::{W3cContext, tracer_provider};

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
