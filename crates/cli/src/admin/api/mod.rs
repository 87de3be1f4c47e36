//! The HTTP API. Its OpenAPI document is made from these same routes and types.

mod messages;
mod services;
mod sessions;
mod topics;
mod users;
mod values;

use axum::Json;
use matssocket_server::Reach;
use serde::{Deserialize, Serialize};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{IntoParams, OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;

use super::{Admin, Problem};

type Answer<T> = Result<Json<T>, Problem>;

#[derive(OpenApi)]
#[openapi(
    info(title = "matssocket", description = "Push, publish, and manage sessions and services."),
    components(schemas(Problem)),
    security(("api_key" = [])),
)]
struct Document;

pub(super) fn routes() -> OpenApiRouter<Admin> {
    let subjects = [
        messages::routes(),
        sessions::routes(),
        users::routes(),
        values::routes(),
        topics::routes(),
        services::routes(),
    ];
    let mut router = subjects
        .into_iter()
        .fold(OpenApiRouter::with_openapi(Document::openapi()), OpenApiRouter::merge);

    let document = router.get_openapi_mut();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("api_key", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let failure = ResponseBuilder::new()
        .description("Any failure")
        .content("application/problem+json", problem)
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    router
}

/// How many sessions a call reached. For a publication or a job, none.
#[derive(Serialize, ToSchema)]
struct Reached {
    sessions: u64,
    /// How many of those were connected.
    connected: u64,
    /// How many more refused a push, because their outbox was full.
    full: u64,
}

impl From<Reach> for Reached {
    fn from(Reach { sessions, connected, full }: Reach) -> Self {
        Self { sessions, connected, full }
    }
}

#[derive(Serialize, ToSchema)]
struct Count {
    count: u64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Reason {
    /// What the client is told in the close frame.
    reason: Option<String>,
}

impl Reason {
    fn text(&self) -> &str {
        self.reason.as_deref().unwrap_or("asked for by the application")
    }
}

fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(100)
}
