//! Errors, as `application/problem+json` (RFC 9457).

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use matssocket_backends::InvalidEffect;
use matssocket_server::{AskError, SendError};
use serde::Serialize;
use utoipa::ToSchema;

/// Why a call failed.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// `urn:matssocket:` and a word for the kind of problem, such as `unknown-session`.
    r#type: String,
    title: &'static str,
    status: u16,
    detail: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, kind: &str, detail: impl ToString) -> Self {
        Self {
            r#type: format!("urn:matssocket:{kind}"),
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.to_string(),
        }
    }

    pub(super) fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", detail)
    }

    /// Says which item of a batch it is about.
    pub(super) fn in_item(self, index: usize) -> Self {
        Self { detail: format!("effects[{index}]: {}", self.detail), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(self)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<SendError> for Problem {
    fn from(error: SendError) -> Self {
        let (status, kind) = match &error {
            SendError::UnknownSession => (StatusCode::NOT_FOUND, "unknown-session"),
            SendError::UnknownService(_) => (StatusCode::NOT_FOUND, "unknown-service"),
            SendError::UnknownJob => (StatusCode::NOT_FOUND, "unknown-job"),
            SendError::HistoryLost => (StatusCode::GONE, "history-lost"),
            SendError::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, "key-reused"),
            SendError::OutboxFull => (StatusCode::TOO_MANY_REQUESTS, "outbox-full"),
            SendError::QueueFull => (StatusCode::TOO_MANY_REQUESTS, "queue-full"),
            SendError::TooManyValues { .. } => (StatusCode::CONFLICT, "too-many-values"),
            SendError::TooLarge { .. } => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            SendError::Payload(_) | SendError::BadName { .. } | SendError::UnknownTerminator(_) => {
                (StatusCode::BAD_REQUEST, "invalid")
            }
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        Self::new(status, kind, error)
    }
}

impl From<InvalidEffect> for Problem {
    fn from(error: InvalidEffect) -> Self {
        match error {
            InvalidEffect::Refused(error) => error.into(),
            other => Self::invalid(other),
        }
    }
}

impl From<AskError> for Problem {
    fn from(error: AskError) -> Self {
        match error {
            AskError::Send(error) => error.into(),
            AskError::TimedOut => Self::new(StatusCode::GATEWAY_TIMEOUT, "timed-out", error),
            other => Self::new(StatusCode::BAD_GATEWAY, "unanswered", other),
        }
    }
}
