//! Listing, tracing and ending sessions.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use matssocket_server::sessions::{SessionFilter, StoredSession};
use matssocket_server::{Control, SendError, SessionId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Admin, Answer, Count, Problem, Reached, Reason, page_size};
use crate::admin::cluster::Trace;
use crate::admin::extract::{Path, Query};

pub(super) fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_sessions))
        .routes(routes!(count_sessions))
        .routes(routes!(get_session, close_session))
        .routes(routes!(disconnect_session))
        .routes(routes!(trace_session))
        .routes(routes!(unsubscribe_session))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Search {
    user: Option<String>,
    app: Option<String>,
    /// Compared as versions, so 1.10 is after 1.9.
    min_version: Option<String>,
    connected: Option<bool>,
    expired: Option<bool>,
    /// The id of the last session of the previous page.
    after: Option<String>,
    /// By default 100, and at most 10,000.
    limit: Option<usize>,
}

impl Search {
    fn filter(self) -> SessionFilter {
        let Self { user, app, min_version, connected, expired, .. } = self;
        SessionFilter {
            connected,
            user_id: user,
            app_name: app,
            min_app_version: min_version,
            expired,
        }
    }
}

/// Times are in epoch milliseconds.
#[derive(Serialize, ToSchema)]
struct Session {
    id: String,
    user: String,
    app_name: String,
    app_version: String,
    client_lib: String,
    created_at: u64,
    last_alive_at: u64,
    /// The node that it is connected to, if it is.
    node: Option<String>,
    expired: bool,
    pending_pushes: u64,
}

impl From<StoredSession> for Session {
    fn from(session: StoredSession) -> Self {
        Self {
            id: session.id.to_string(),
            user: session.user_id.into(),
            app_name: session.app_name.into(),
            app_version: session.app_version.into(),
            client_lib: session.client_lib.into(),
            created_at: session.created_at,
            last_alive_at: session.last_alive_at,
            node: session.node.map(Into::into),
            expired: session.expired,
            pending_pushes: session.pending_pushes,
        }
    }
}

/// List sessions, by id
#[utoipa::path(get, path = "/api/sessions", params(Search), responses((status = OK, description = "A page", body = Vec<Session>)))]
async fn list_sessions(
    State(admin): State<Admin>,
    Query(mut search): Query<Search>,
) -> Answer<Vec<Session>> {
    let (after, limit) = (search.after.take().map(SessionId::from), page_size(search.limit));
    let sessions = admin.server.sessions(&search.filter(), after.as_ref(), limit).await?;
    Ok(Json(sessions.into_iter().map(Session::from).collect()))
}

/// Count sessions
#[utoipa::path(get, path = "/api/sessions/count", params(Search), responses((status = OK, description = "The count", body = Count)))]
async fn count_sessions(State(admin): State<Admin>, Query(search): Query<Search>) -> Answer<Count> {
    Ok(Json(Count { count: admin.server.count_sessions(&search.filter()).await? }))
}

/// Get a session
#[utoipa::path(get, path = "/api/sessions/{id}", params(("id" = String, Path)), responses((status = OK, description = "The session", body = Session)))]
async fn get_session(State(admin): State<Admin>, Path(id): Path<String>) -> Answer<Session> {
    Ok(Json(admin.server.session(id).await?.ok_or(SendError::UnknownSession)?.into()))
}

/// End a session for good
#[utoipa::path(delete, path = "/api/sessions/{id}", params(("id" = String, Path), Reason),
    responses((status = NO_CONTENT, description = "It is gone, or never was")))]
async fn close_session(
    State(admin): State<Admin>,
    Path(id): Path<String>,
    Query(reason): Query<Reason>,
) -> Result<StatusCode, Problem> {
    admin.server.close_session(id, reason.text()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a session's client reconnect
#[utoipa::path(post, path = "/api/sessions/{id}/disconnect", params(("id" = String, Path), Reason),
    responses((status = OK, description = "Committed", body = Reached)))]
async fn disconnect_session(
    State(admin): State<Admin>,
    Path(id): Path<String>,
    Query(reason): Query<Reason>,
) -> Answer<Reached> {
    Ok(Json(admin.server.emit(Control::disconnect(id, reason.text())).await?.into()))
}

/// Revoke a session's subscription
#[utoipa::path(delete, path = "/api/sessions/{id}/subscriptions/{topic}", params(("id" = String, Path), ("topic" = String, Path)),
    responses((status = OK, description = "Committed", body = Reached)))]
async fn unsubscribe_session(
    State(admin): State<Admin>,
    Path((id, topic)): Path<(String, String)>,
) -> Answer<Reached> {
    Ok(Json(admin.server.emit(Control::revoke(id, &topic)).await?.into()))
}

/// Trace a connected session's envelopes
///
/// The first call starts the recording, which ends a minute after the last.
#[utoipa::path(get, path = "/api/sessions/{id}/trace", params(("id" = String, Path)), responses((status = OK, description = "The trace", body = Trace)))]
async fn trace_session(State(admin): State<Admin>, Path(id): Path<String>) -> Answer<Trace> {
    let session = admin.server.session(&*id).await?.ok_or(SendError::UnknownSession)?;
    let trace = if session.node.is_some() { admin.cluster.trace(&id).await } else { None };
    trace.map(Json).ok_or_else(|| {
        Problem::new(StatusCode::CONFLICT, "not-connected", "the session is not connected")
    })
}
