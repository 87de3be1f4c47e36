//! Exporting spans over OTLP, and carrying their context in `traceparent`.

use std::collections::HashMap;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Request, Response};
use matssocket_server::async_trait;
use matssocket_server::monitoring::TraceContext;
use matssocket_webhook::Webhook;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::config::HttpUrl;

pub(super) fn tracer_provider(url: &HttpUrl, ratio: f64) -> anyhow::Result<SdkTracerProvider> {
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

pub(super) struct W3cContext;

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
