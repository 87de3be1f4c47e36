//! The listener for back ends and operators: the HTTP API, the console, probes and metrics.

mod access;
mod api;
mod cluster;
mod console;
mod extract;
mod problem;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Router, middleware};
use matssocket_server::Server;
use metrics_exporter_prometheus::PrometheusHandle;

use crate::config;
use access::Access;
use cluster::Cluster;
use problem::Problem;

/// What every route of the API can reach.
#[derive(Clone)]
struct Admin {
    server: Server,
    cluster: Arc<Cluster>,
}

pub(crate) fn router(server: &Server, config: &config::Admin, metrics: PrometheusHandle) -> Router {
    let access = Arc::new(Access::new(config));
    let admin = Admin { server: server.clone(), cluster: Cluster::join(server) };
    // A message of the largest size has to fit, with what goes around it.
    let body_limit =
        DefaultBodyLimit::max(server.limits().max_message_bytes.saturating_add(1024 * 1024));
    let api = Router::from(api::routes())
        .route_layer(middleware::from_fn_with_state(access.clone(), access::require))
        .layer(body_limit)
        .with_state(admin);

    let document = ([(header::CONTENT_TYPE, "application/json")], openapi());
    let metrics =
        async move || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render());
    api.merge(probes(server))
        .merge(access::routes(access))
        .merge(console::routes())
        .route("/api/openapi.json", get(document))
        .route("/metrics", get(metrics))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not-found", "there is nothing at this path")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method-not-allowed",
                "this method is not allowed here",
            )
        })
}

/// For load balancers, so both listeners have them.
pub(crate) fn probes(server: &Server) -> Router {
    let ready = async |State(server): State<Server>| match server.readiness() {
        Ok(()) => (StatusCode::OK, "ready"),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
    };
    Router::new()
        .route("/healthz", get("alive"))
        .route("/readyz", get(ready))
        .with_state(server.clone())
}

pub(crate) fn openapi() -> String {
    api::routes().into_openapi().to_pretty_json().expect("the document is plain data")
}
