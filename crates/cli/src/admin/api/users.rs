//! All of a user's sessions at once.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use matssocket_server::{Control, To};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Admin, Answer, Problem, Reached, Reason};
use crate::admin::extract::{Path, Query};

pub(super) fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(close_user))
        .routes(routes!(disconnect_user))
        .routes(routes!(revoke_user))
        .routes(routes!(unsubscribe_user))
}

/// End all of a user's sessions
#[utoipa::path(post, path = "/api/users/{user}/close", params(("user" = String, Path), Reason),
    responses((status = OK, description = "Committed", body = Reached)))]
async fn close_user(
    State(admin): State<Admin>,
    Path(user): Path<String>,
    Query(reason): Query<Reason>,
) -> Answer<Reached> {
    Ok(Json(admin.server.close_user(&user, reason.text()).await?.into()))
}

/// Make all of a user's clients reconnect
#[utoipa::path(post, path = "/api/users/{user}/disconnect", params(("user" = String, Path), Reason),
    responses((status = OK, description = "Committed", body = Reached)))]
async fn disconnect_user(
    State(admin): State<Admin>,
    Path(user): Path<String>,
    Query(reason): Query<Reason>,
) -> Answer<Reached> {
    Ok(Json(admin.server.disconnect_user(&user, reason.text()).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Revocation {
    /// How long to remember it: as long as a token can last. By default 366.
    days: Option<u16>,
}

/// End all of a user's sessions, and refuse their tokens issued until now
#[utoipa::path(post, path = "/api/users/{user}/revoke", params(("user" = String, Path), Revocation),
    responses((status = OK, description = "Committed", body = Reached)))]
async fn revoke_user(
    State(admin): State<Admin>,
    Path(user): Path<String>,
    Query(revocation): Query<Revocation>,
) -> Answer<Reached> {
    let days = revocation.days.unwrap_or(366);
    if days == 0 {
        return Err(Problem::invalid("`days` must be at least 1"));
    }
    Ok(Json(
        admin.server.revoke_user(&user, Duration::from_hours(24 * u64::from(days))).await?.into(),
    ))
}

/// Revoke a subscription of all of a user's sessions
#[utoipa::path(delete, path = "/api/users/{user}/subscriptions/{topic}", params(("user" = String, Path), ("topic" = String, Path)),
    responses((status = OK, description = "Committed", body = Reached)))]
async fn unsubscribe_user(
    State(admin): State<Admin>,
    Path((user, topic)): Path<(String, String)>,
) -> Answer<Reached> {
    Ok(Json(admin.server.emit(Control::revoke(To::user(&user), &topic)).await?.into()))
}
