//! What a back end can have done, as JSON.

use std::time::Duration;

use matssocket_engine::{Action, Forward, Outgoing, Publish, Push, SendError, Server, To};
use matssocket_protocol::{DirectJson, JsonError};
use serde::Deserialize;
use serde_json::value::RawValue;

/// A back end's answer to a call.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// The token of the call, when the answer comes later.
    pub token: Option<String>,
    /// Whether the client gets REJECT rather than RESOLVE.
    #[serde(default)]
    pub reject: bool,
    /// The reply's payload. By default, null.
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    pub payload: Option<Box<RawValue>>,
    /// What is committed together with the reply.
    #[serde(default)]
    pub effects: Vec<Effect>,
}

/// One thing to do.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// A push to a client's terminator.
    Send(SendEffect),
    /// A request to a client's endpoint.
    Request(RequestEffect),
    /// A publication.
    Publish(PublishEffect),
    /// A one-way job.
    Job(JobEffect),
}

/// A push to a terminator of one session, or of each of a user's.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct SendEffect {
    /// The session. Give this or `user`.
    session: Option<String>,
    /// The user.
    user: Option<String>,
    /// The client's terminator.
    terminator: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    payload: Option<Box<RawValue>>,
    /// Give it up unless it is acknowledged within this many milliseconds.
    ttl_ms: Option<u64>,
    trace_id: Option<String>,
}

/// A request to an endpoint of one session, or of each of a user's.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct RequestEffect {
    /// The session. Give this or `user`.
    session: Option<String>,
    /// The user.
    user: Option<String>,
    /// The client's endpoint.
    endpoint: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    payload: Option<Box<RawValue>>,
    /// The server's endpoint that the client's reply goes to.
    reply_to: String,
    /// Handed to that endpoint with the reply.
    correlation: Option<String>,
    /// Give it up unless it is answered within this many milliseconds.
    ttl_ms: Option<u64>,
    trace_id: Option<String>,
}

/// A publication on a topic.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct PublishEffect {
    topic: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    payload: Option<Box<RawValue>>,
    trace_id: Option<String>,
}

/// A one-way job for a service.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct JobEffect {
    service: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    payload: Option<Box<RawValue>>,
}

/// Why an [`Effect`] or an [`Answer`] cannot be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidEffect {
    /// It names no addressee, or two.
    #[error("give either `session` or `user`")]
    Addressee,
    /// A later answer does not say what it answers.
    #[error("`token` is missing")]
    NoToken,
    /// The server refused it.
    #[error(transparent)]
    Refused(#[from] SendError),
}

impl From<JsonError> for InvalidEffect {
    fn from(error: JsonError) -> Self {
        Self::Refused(error.into())
    }
}

impl Answer {
    /// Its payload, and its effects as the server takes them.
    pub(crate) fn into_parts(self) -> Result<(DirectJson, Vec<Outgoing>), InvalidEffect> {
        let effects = self.effects.into_iter().map(Outgoing::try_from);
        Ok((direct(self.payload)?, effects.collect::<Result<_, _>>()?))
    }

    /// Settles the deferred request that its token names.
    pub async fn settle(mut self, server: &Server) -> Result<(), InvalidEffect> {
        let (token, reject) = (self.token.take().ok_or(InvalidEffect::NoToken)?, self.reject);
        let (payload, effects) = self.into_parts()?;
        let action = if reject { Action::reject(payload) } else { Action::resolve(payload) };
        Ok(server.settle_with(&token, action, effects).await?)
    }
}

impl TryFrom<Effect> for Outgoing {
    type Error = InvalidEffect;

    fn try_from(effect: Effect) -> Result<Self, InvalidEffect> {
        Ok(match effect {
            Effect::Send(send) => {
                let to = addressee(send.session, send.user)?;
                with_options(
                    Push::send(to, &send.terminator, direct(send.payload)?),
                    send.ttl_ms,
                    send.trace_id,
                )
            }
            Effect::Request(request) => {
                let (to, payload) =
                    (addressee(request.session, request.user)?, direct(request.payload)?);
                let push = Push::request(to, &request.endpoint, payload, &request.reply_to)
                    .correlation(request.correlation.unwrap_or_default());
                with_options(push, request.ttl_ms, request.trace_id)
            }
            Effect::Publish(PublishEffect { topic, payload, trace_id }) => trace_id
                .into_iter()
                .fold(Publish::new(&topic, direct(payload)?), Publish::trace_id)
                .into(),
            Effect::Job(job) => Forward::to(&job.service, direct(job.payload)?).into(),
        })
    }
}

fn addressee(session: Option<String>, user: Option<String>) -> Result<To, InvalidEffect> {
    match (session, user) {
        (Some(session), None) => Ok(session.into()),
        (None, Some(user)) => Ok(To::user(&user)),
        _ => Err(InvalidEffect::Addressee),
    }
}

fn with_options(push: Push, ttl_ms: Option<u64>, trace_id: Option<String>) -> Outgoing {
    let push = ttl_ms.map(Duration::from_millis).into_iter().fold(push, Push::expires_in);
    trace_id.into_iter().fold(push, Push::trace_id).into()
}

fn direct(payload: Option<Box<RawValue>>) -> Result<DirectJson, JsonError> {
    payload.map_or(Ok(DirectJson::null()), |raw| DirectJson::parse(Box::<str>::from(raw)))
}
