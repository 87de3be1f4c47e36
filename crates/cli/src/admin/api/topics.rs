//! Topics, their history and who is present on them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use matssocket_server::SessionId;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Admin, Answer, Problem, page_size};
use crate::admin::extract::{Body, Path, Query};
use crate::json::raw;

pub(super) fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_topics))
        .routes(routes!(history))
        .routes(routes!(presence))
        .routes(routes!(publish_volatile))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Search {
    prefix: Option<String>,
    /// The name of the last topic of the previous page.
    after: Option<String>,
    /// By default 100, and at most 10,000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Topic {
    name: String,
    /// How many publications it has had.
    published: u64,
    /// How many of those are in its history.
    kept: u64,
}

/// List topics, by name
#[utoipa::path(get, path = "/api/topics", params(Search), responses((status = OK, description = "A page", body = Vec<Topic>)))]
async fn list_topics(
    State(admin): State<Admin>,
    Query(search): Query<Search>,
) -> Answer<Vec<Topic>> {
    let prefix = search.prefix.unwrap_or_default();
    let topics =
        admin.server.topics(&prefix, search.after.as_deref(), page_size(search.limit)).await?;
    let topics = topics.into_iter().map(|topic| Topic {
        name: topic.name.into(),
        published: topic.head.offset,
        kept: topic.head.offset - topic.floor.offset,
    });
    Ok(Json(topics.collect()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Page {
    /// The last item of the previous page: its id, or its name.
    after: Option<String>,
    /// By default 100, and at most 10,000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Publication {
    id: String,
    trace_id: String,
    #[schema(value_type = Value)]
    payload: Box<RawValue>,
}

/// Read a topic's history
///
/// Oldest first: what follows `after`, or else the newest. It is 410 if history does not reach back to `after`.
#[utoipa::path(get, path = "/api/topics/{topic}/history", params(("topic" = String, Path), Page),
    responses((status = OK, description = "A page", body = Vec<Publication>)))]
async fn history(
    State(admin): State<Admin>,
    Path(topic): Path<String>,
    Query(page): Query<Page>,
) -> Answer<Vec<Publication>> {
    let history =
        admin.server.history(&topic, page.after.as_deref(), page_size(page.limit)).await?;
    let history = history.into_iter().map(|entry| Publication {
        payload: raw(&entry.payload),
        id: entry.id,
        trace_id: entry.trace_id.into(),
    });
    Ok(Json(history.collect()))
}

#[derive(Serialize, ToSchema)]
struct Presence {
    /// How many there are in all.
    count: u64,
    members: Vec<Member>,
}

#[derive(Serialize, ToSchema)]
struct Member {
    /// Whoever knows this can close the session, so show other users `member` instead.
    session: String,
    user: String,
    /// What join and leave events call the session.
    member: String,
}

/// List who is present on a topic
#[utoipa::path(get, path = "/api/topics/{topic}/presence", params(("topic" = String, Path), Page),
    responses((status = OK, description = "A page, by session", body = Presence)))]
async fn presence(
    State(admin): State<Admin>,
    Path(topic): Path<String>,
    Query(page): Query<Page>,
) -> Answer<Presence> {
    let members = admin
        .server
        .presence(&topic, page.after.map(SessionId::from).as_ref(), page_size(page.limit))
        .await?;
    let members = members.into_iter().map(|m| Member {
        session: m.session_id.to_string(),
        user: m.user_id.into(),
        member: m.member,
    });
    Ok(Json(Presence {
        members: members.collect(),
        count: admin.server.count_presence(&topic).await?,
    }))
}

/// Publish without storing
///
/// The body is the payload. Subscribers that are offline or behind miss it, and are not told.
#[utoipa::path(post, path = "/api/topics/{topic}/volatile", params(("topic" = String, Path)), request_body = Value,
    responses((status = NO_CONTENT, description = "Handed out")))]
async fn publish_volatile(
    State(admin): State<Admin>,
    Path(topic): Path<String>,
    Body(payload): Body<Box<RawValue>>,
) -> Result<StatusCode, Problem> {
    admin.server.publish_volatile(&topic, payload)?;
    Ok(StatusCode::NO_CONTENT)
}
