//! The HTTP routes: the server's own, and the few that the suites need besides.

use std::f64::consts::PI;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use matssocket_server::hmtp::{self, Broker};
use matssocket_server::services::Status;
use matssocket_server::serving::DEFAULT_PATH;
use matssocket_server::{SendError, Server};
use serde::Deserialize;

use crate::auth::is_test_origin;
use crate::back_end;
use crate::payloads::Data;

pub(crate) fn router(server: Server, grace: Duration) -> Router {
    let publish = get(publish).options(StatusCode::NO_CONTENT).layer(middleware::from_fn(cors));
    let shutdown = async move |State(server): State<Server>| {
        tokio::spawn(async move { server.stop(grace).await });
        "Stopping.\n"
    };
    let broker = Broker::builder("localhost").build().expect("that is a domain");
    Router::new()
        .route(&format!("{DEFAULT_PATH}/sendMessageOnTestTopic"), publish)
        .route("/test/status", post(report_status))
        .route("/shutdown", get(shutdown))
        .nest_service(DEFAULT_PATH, server.service())
        .route_service(hmtp::DEFAULT_PATH, broker.service(&server))
        .with_state(server)
}

#[derive(Deserialize)]
struct Topic {
    topic: String,
}

async fn publish(State(server): State<Server>, Query(Topic { topic }): Query<Topic>) -> Response {
    match server.publish(&topic, Data::new(PI, format!("Publish to {topic}"), 0)).await {
        Ok(()) => StatusCode::NO_CONTENT.into_response(),
        Err(error @ SendError::BadName { .. }) => {
            (StatusCode::BAD_REQUEST, error.to_string()).into_response()
        }
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

#[derive(Deserialize)]
struct Report {
    status: Status,
}

/// Answers with the state that the back end's service is then in.
async fn report_status(State(server): State<Server>, Query(report): Query<Report>) -> Response {
    let state = match server.state_handler(back_end::NAME) {
        Some(service) => service.report_status(report.status, "reported over HTTP", "").await,
        None => Err(SendError::ServiceStopped),
    };
    match state {
        Ok(state) => format!("{state:?}\n").to_uppercase().into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

async fn cors(request: Request, next: Next) -> Response {
    let Some(origin) = request.headers().get(header::ORIGIN).cloned() else {
        return next.run(request).await;
    };
    if !origin.to_str().is_ok_and(is_test_origin) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (header::VARY, HeaderValue::from_static("Origin")),
        (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("authorization")),
    ];
    (headers, next.run(request).await).into_response()
}
