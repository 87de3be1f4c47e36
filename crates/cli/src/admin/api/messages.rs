//! Sending, requesting, publishing and settling.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use matssocket_backends::{Effect, PublishEffect, RequestEffect, SendEffect};
use matssocket_server::{AskError, DirectJson, Emitted, Outgoing, SendError};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Admin, Answer, Problem, Reached};
use crate::admin::extract::Body;
use crate::json::raw;

const MAX_BATCH: usize = 10_000;

pub(super) fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(send))
        .routes(routes!(request))
        .routes(routes!(publish))
        .routes(routes!(batch))
        .routes(routes!(ask))
        .routes(routes!(settle))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Header)]
struct Idempotency {
    /// Of all calls with one key within a day, only the first has an effect. A repeat of it gets its
    /// result and the header `Idempotent-Replayed: true`. A different call gets 422.
    #[serde(rename = "Idempotency-Key")]
    key: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Idempotency {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let key = parts.headers.get("idempotency-key").map(HeaderValue::to_str).transpose();
        let key = key.map_err(|_| Problem::invalid("the idempotency key must be ASCII"))?;
        Ok(Self { key: key.map(Into::into) })
    }
}

/// The inner problem is a result, and is replayed like any other.
type Replayable<T> = Result<(HeaderMap, Result<Json<T>, Problem>), Problem>;

impl Idempotency {
    async fn emit(
        self,
        admin: &Admin,
        outgoing: Vec<Outgoing>,
    ) -> Result<(HeaderMap, Emitted), Problem> {
        let emitted = admin.server.emit_all(outgoing, self.key.as_deref()).await?;
        let mut headers = HeaderMap::new();
        if emitted.repeated {
            headers.insert("idempotent-replayed", HeaderValue::from_static("true"));
        }
        Ok((headers, emitted))
    }

    async fn emit_one(self, admin: &Admin, effect: Effect) -> Replayable<Reached> {
        let (headers, mut emitted) = self.emit(admin, vec![effect.try_into()?]).await?;
        let result = emitted.results.pop().transpose().map_err(Problem::from);
        Ok((headers, result.map(|reach| Json(reach.unwrap_or_default().into()))))
    }
}

/// Push to a session, or to all of a user's
#[utoipa::path(post, path = "/api/send", params(Idempotency), request_body = SendEffect,
    responses((status = OK, description = "Committed", body = Reached)))]
async fn send(
    State(admin): State<Admin>,
    key: Idempotency,
    Body(send): Body<SendEffect>,
) -> Replayable<Reached> {
    key.emit_one(&admin, Effect::Send(send)).await
}

/// Ask a client, and have its reply forwarded like any message to an endpoint
#[utoipa::path(post, path = "/api/request", params(Idempotency), request_body = RequestEffect,
    responses((status = OK, description = "Committed", body = Reached)))]
async fn request(
    State(admin): State<Admin>,
    key: Idempotency,
    Body(request): Body<RequestEffect>,
) -> Replayable<Reached> {
    key.emit_one(&admin, Effect::Request(request)).await
}

/// Publish on a topic
#[utoipa::path(post, path = "/api/publish", params(Idempotency), request_body = PublishEffect,
    responses((status = OK, description = "Committed", body = Reached)))]
async fn publish(
    State(admin): State<Admin>,
    key: Idempotency,
    Body(publish): Body<PublishEffect>,
) -> Replayable<Reached> {
    key.emit_one(&admin, Effect::Publish(publish)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    /// Up to 10,000.
    effects: Vec<Effect>,
}

#[derive(Serialize, ToSchema)]
struct BatchResults {
    /// One for each effect.
    results: Vec<BatchResult>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BatchResult {
    Done(Reached),
    Refused { problem: Problem },
}

/// Do many things in order, in one commit
///
/// If any is malformed, none is done. A push that finds no session or no room fails by itself.
#[utoipa::path(post, path = "/api/batch", params(Idempotency), request_body = Batch,
    responses((status = OK, description = "Committed", body = BatchResults)))]
async fn batch(
    State(admin): State<Admin>,
    key: Idempotency,
    Body(batch): Body<Batch>,
) -> Replayable<BatchResults> {
    if batch.effects.len() > MAX_BATCH {
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too-large",
            format!("a batch has at most {MAX_BATCH} effects"),
        ));
    }
    let convert = |(index, effect)| {
        Outgoing::try_from(effect).map_err(|error| Problem::from(error).in_item(index))
    };
    let outgoing = batch.effects.into_iter().enumerate().map(convert).collect::<Result<_, _>>()?;
    let (headers, emitted) = key.emit(&admin, outgoing).await?;
    let results = emitted.results.into_iter().map(|result| match result {
        Ok(reach) => BatchResult::Done(reach.into()),
        Err(error) => BatchResult::Refused { problem: error.into() },
    });
    Ok((headers, Ok(Json(BatchResults { results: results.collect() }))))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    session: String,
    /// The client's endpoint.
    endpoint: String,
    #[schema(value_type = Value)]
    payload: Option<Box<RawValue>>,
    /// By default 30,000.
    timeout_ms: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct ClientReply {
    /// Whether the client answered REJECT.
    rejected: bool,
    #[schema(value_type = Value)]
    payload: Box<RawValue>,
}

/// Ask a client, and wait for its reply
#[utoipa::path(post, path = "/api/ask", request_body = Question,
    responses((status = OK, description = "The client replied", body = ClientReply)))]
async fn ask(State(admin): State<Admin>, Body(question): Body<Question>) -> Answer<ClientReply> {
    let payload = DirectJson::parse(question.payload.as_deref().map_or("null", RawValue::get))
        .map_err(SendError::from)?;
    let timeout = Duration::from_millis(question.timeout_ms.unwrap_or(30_000).into());
    let (rejected, payload) =
        match admin.server.ask(question.session, &question.endpoint, payload, timeout).await {
            Ok(payload) => (false, payload),
            Err(AskError::Rejected(payload)) => (true, payload),
            Err(error) => return Err(error.into()),
        };
    Ok(Json(ClientReply { rejected, payload: raw(&payload) }))
}

/// Answer a request that the back end took with 202
///
/// Only the first call for a token counts. Later ones get 404.
#[utoipa::path(post, path = "/api/settle", request_body = matssocket_backends::Answer,
    responses((status = NO_CONTENT, description = "Committed")))]
async fn settle(
    State(admin): State<Admin>,
    Body(answer): Body<matssocket_backends::Answer>,
) -> Result<StatusCode, Problem> {
    answer.settle(&admin.server).await?;
    Ok(StatusCode::NO_CONTENT)
}
