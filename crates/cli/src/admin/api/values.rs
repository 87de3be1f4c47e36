//! The values that are kept with sessions.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use matssocket_server::DirectJson;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Admin, Answer, Count, Problem};
use crate::admin::extract::{Body, Path, Query};
use crate::json::raw;

pub(super) fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(get_values))
        .routes(routes!(get_value, set_value, delete_value))
        .routes(routes!(update_user_value))
        .routes(routes!(update_everywhere))
}

/// Get all of a session's values
#[utoipa::path(get, path = "/api/sessions/{id}/values", params(("id" = String, Path)), responses((status = OK, description = "By key", body = Object)))]
async fn get_values(
    State(admin): State<Admin>,
    Path(id): Path<String>,
) -> Answer<BTreeMap<String, Box<RawValue>>> {
    Ok(Json(
        admin.server.values(id).await?.into_iter().map(|(key, value)| (key, raw(&value))).collect(),
    ))
}

/// Get one value
#[utoipa::path(get, path = "/api/sessions/{id}/values/{key}", params(("id" = String, Path), ("key" = String, Path)),
    responses((status = OK, description = "The value", body = Value)))]
async fn get_value(
    State(admin): State<Admin>,
    Path((id, key)): Path<(String, String)>,
) -> Answer<Box<RawValue>> {
    let value: Option<DirectJson> = admin.server.value(id, &key).await?;
    value.map(|value| Json(raw(&value))).ok_or_else(unknown_key)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Condition {
    /// Write only if the key is present, and otherwise answer 404.
    if_present: Option<bool>,
}

/// Set one value
#[utoipa::path(put, path = "/api/sessions/{id}/values/{key}", params(("id" = String, Path), ("key" = String, Path), Condition),
    request_body = Value, responses((status = NO_CONTENT, description = "Committed")))]
async fn set_value(
    State(admin): State<Admin>,
    Path((id, key)): Path<(String, String)>,
    Query(condition): Query<Condition>,
    Body(value): Body<Box<RawValue>>,
) -> Result<StatusCode, Problem> {
    let written = match condition.if_present {
        Some(true) => admin.server.update_value(id, &key, value).await?,
        _ => admin.server.set_value(id, &key, value).await.map(|()| true)?,
    };
    written.then_some(StatusCode::NO_CONTENT).ok_or_else(unknown_key)
}

/// Delete one value
#[utoipa::path(delete, path = "/api/sessions/{id}/values/{key}", params(("id" = String, Path), ("key" = String, Path)),
    responses((status = NO_CONTENT, description = "It is gone, or never was")))]
async fn delete_value(
    State(admin): State<Admin>,
    Path((id, key)): Path<(String, String)>,
) -> Result<StatusCode, Problem> {
    admin.server.delete_value(id, &key).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Replace a value in each of a user's sessions that has its key
#[utoipa::path(put, path = "/api/users/{user}/values/{key}", params(("user" = String, Path), ("key" = String, Path)), request_body = Value,
    responses((status = OK, description = "How many sessions had it", body = Count)))]
async fn update_user_value(
    State(admin): State<Admin>,
    Path((user, key)): Path<(String, String)>,
    Body(value): Body<Box<RawValue>>,
) -> Answer<Count> {
    Ok(Json(Count { count: admin.server.update_user_value(&user, &key, value).await? }))
}

/// Replace a value in every session that has its key
#[utoipa::path(put, path = "/api/values/{key}", params(("key" = String, Path)), request_body = Value,
    responses((status = OK, description = "How many sessions had it", body = Count)))]
async fn update_everywhere(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    Body(value): Body<Box<RawValue>>,
) -> Answer<Count> {
    Ok(Json(Count { count: admin.server.update_value_everywhere(&key, value).await? }))
}

fn unknown_key() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "unknown-key", "the session has no such value")
}
