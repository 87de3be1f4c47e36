//! Nodes, services and dead letters.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use matssocket_server::SendError;
use matssocket_server::services::{JobId, ServiceInfo, ServiceState, Status};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Admin, Answer, Problem, page_size};
use crate::admin::cluster::NodeReport;
use crate::admin::extract::{Body, Path, Query};
use crate::json::raw;

pub(super) fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_nodes))
        .routes(routes!(list_services))
        .routes(routes!(pause_service))
        .routes(routes!(resume_service))
        .routes(routes!(report_status))
        .routes(routes!(list_dead_letters))
        .routes(routes!(retry_dead_letter))
        .routes(routes!(discard_dead_letter))
}

/// List the cluster's nodes, with their figures and services
#[utoipa::path(get, path = "/api/nodes", responses((status = OK, description = "By name", body = Vec<NodeReport>)))]
async fn list_nodes(State(admin): State<Admin>) -> Json<Vec<NodeReport>> {
    Json(admin.cluster.nodes())
}

/// List this node's services
#[utoipa::path(get, path = "/api/services", responses((status = OK, description = "As in a node's report", body = Vec<Object>)))]
async fn list_services(State(admin): State<Admin>) -> Json<Vec<ServiceInfo>> {
    Json(admin.server.services())
}

#[derive(Serialize, ToSchema)]
struct NewState {
    /// On this node: INITIAL, ACTIVE, PAUSED or STOPPED.
    #[schema(value_type = String)]
    state: ServiceState,
}

/// Pause a service on every node, until it is resumed
#[utoipa::path(post, path = "/api/services/{name}/pause", params(("name" = String, Path)), responses((status = OK, description = "Committed", body = NewState)))]
async fn pause_service(State(admin): State<Admin>, Path(name): Path<String>) -> Answer<NewState> {
    Ok(Json(NewState { state: admin.server.pause_service(&name).await? }))
}

/// Lift that pause
#[utoipa::path(post, path = "/api/services/{name}/resume", params(("name" = String, Path)), responses((status = OK, description = "Committed", body = NewState)))]
async fn resume_service(State(admin): State<Admin>, Path(name): Path<String>) -> Answer<NewState> {
    Ok(Json(NewState { state: admin.server.resume_service(&name).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StatusReport {
    /// RED, AMBER or GREEN.
    #[schema(value_type = String)]
    status: Status,
    #[serde(default)]
    title: String,
    #[serde(default)]
    description: String,
}

/// Report a service's status, on every node that is running
///
/// RED pauses it, and GREEN or AMBER lifts that. Unlike a pause, it does not outlast a restart.
#[utoipa::path(post, path = "/api/services/{name}/status", params(("name" = String, Path)), request_body = StatusReport,
    responses((status = OK, description = "Reported", body = NewState)))]
async fn report_status(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    Body(report): Body<StatusReport>,
) -> Answer<NewState> {
    let service =
        admin.server.state_handler(&name).ok_or_else(|| SendError::UnknownService(name.clone()))?;
    let state = service.report_status(report.status, &report.title, &report.description).await?;
    admin.cluster.pass_on_status(name, report.status, report.title, report.description).await;
    Ok(Json(NewState { state }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Search {
    service: Option<String>,
    /// The id of the last one of the previous page.
    after: Option<i64>,
    /// By default 100, and at most 10,000.
    limit: Option<usize>,
}

/// A job that was given up. Times are in epoch milliseconds.
#[derive(Serialize, ToSchema)]
struct DeadLetter {
    id: i64,
    service: String,
    cause: String,
    attempts: u32,
    created_at: u64,
    died_at: u64,
    session: Option<String>,
    user: Option<String>,
    endpoint: Option<String>,
    trace_id: Option<String>,
    properties: BTreeMap<String, String>,
    #[schema(value_type = Value)]
    payload: Option<Box<RawValue>>,
}

/// List dead letters, oldest first
#[utoipa::path(get, path = "/api/dead-letters", params(Search), responses((status = OK, description = "A page", body = Vec<DeadLetter>)))]
async fn list_dead_letters(
    State(admin): State<Admin>,
    Query(search): Query<Search>,
) -> Answer<Vec<DeadLetter>> {
    let letters = admin
        .server
        .dead_letters(search.service.as_deref(), search.after.map(JobId), page_size(search.limit))
        .await?;
    let letters = letters.into_iter().map(|letter| DeadLetter {
        id: letter.id.0,
        service: letter.service,
        cause: letter.cause,
        attempts: letter.attempts,
        created_at: letter.created_at,
        died_at: letter.died_at,
        session: letter.session_id.map(|id| id.to_string()),
        user: letter.user_id,
        endpoint: letter.endpoint,
        trace_id: letter.trace_id,
        properties: letter.properties,
        payload: letter.payload.as_ref().map(raw),
    });
    Ok(Json(letters.collect()))
}

/// Give a dead letter a fresh set of attempts
#[utoipa::path(post, path = "/api/dead-letters/{id}/retry", params(("id" = i64, Path)), responses((status = NO_CONTENT, description = "Queued")))]
async fn retry_dead_letter(
    State(admin): State<Admin>,
    Path(id): Path<i64>,
) -> Result<StatusCode, Problem> {
    admin.server.retry_dead_letter(JobId(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a dead letter
#[utoipa::path(delete, path = "/api/dead-letters/{id}", params(("id" = i64, Path)), responses((status = NO_CONTENT, description = "Deleted")))]
async fn discard_dead_letter(
    State(admin): State<Admin>,
    Path(id): Path<i64>,
) -> Result<StatusCode, Problem> {
    admin.server.discard_dead_letter(JobId(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
