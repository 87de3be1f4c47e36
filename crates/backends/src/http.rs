//! A worker that posts each job to a URL.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use matssocket_engine::services::{Lifecycle, StateHandler, Worker};
use matssocket_engine::{Context, Error, Job};
use matssocket_protocol::DirectJson;
use matssocket_webhook::{CallError, Reply, Webhook};

use crate::call;
use crate::effect::Answer;
use crate::health::{Health, Probe};

/// A back end cannot put a job off for longer than this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Posts each job to a back end, at least once. The [crate's front page](crate) has the format.
#[must_use]
pub struct HttpWorker {
    webhook: Webhook,
    health: Arc<Health>,
    settle_within: Duration,
}

impl HttpWorker {
    /// A worker that calls `webhook`.
    pub fn new(webhook: Webhook) -> Self {
        let probe = HttpProbe { url: webhook.clone().timeout(PROBE_TIMEOUT), is_health_url: false };
        Self {
            webhook,
            health: Health::new(Arc::new(probe)),
            settle_within: Duration::from_secs(3600),
        }
    }

    /// Sets a URL that answers `GET` with 2xx when the back end is up. By default the probe is an
    /// `OPTIONS` to the worker's own URL, which any answer but 502, 503 and 504 passes.
    pub fn health_url(self, url: Webhook) -> Self {
        let probe = HttpProbe { url: url.timeout(PROBE_TIMEOUT), is_health_url: true };
        Self { health: Health::new(Arc::new(probe)), ..self }
    }

    /// Sets how long a request that was answered 202 may stay unsettled. By default, an hour.
    pub fn settle_within(self, timeout: Duration) -> Self {
        Self { settle_within: timeout, ..self }
    }

    /// Posts any JSON on this worker's terms: it fails unless the status is 2xx, and the service is
    /// paused while the back end is down.
    pub async fn deliver(&self, job: &Job, json: Vec<u8>) -> Result<(), Error> {
        let reply = self.post(job, &job.idempotency_key(), json).await?;
        if reply.status.is_success() { Ok(()) } else { Err(self.refusal(&reply).await) }
    }

    async fn post(&self, job: &Job, key: &str, json: Vec<u8>) -> Result<Reply, Error> {
        let mut headers = HeaderMap::new();
        if let Some(parent) =
            job.traceparent().and_then(|parent| HeaderValue::try_from(parent).ok())
        {
            headers.insert("traceparent", parent);
        }
        let result = self.webhook.post(key, json, headers).await;
        match &result {
            Ok(reply) if !reply.status.is_server_error() => self.health.call_succeeded(),
            Ok(_) | Err(CallError::TooLarge(_)) => {}
            Err(error @ CallError::Unreachable(_)) => {
                self.health.down(&error.to_string(), Duration::ZERO).await
            }
            Err(_) => self.health.check().await,
        }
        Ok(result?)
    }

    async fn refusal(&self, reply: &Reply) -> Error {
        let cause = format!("the back end answered {}", reply.summary());
        let wait = reply.retry_after().unwrap_or_default().min(LONGEST_RETRY_AFTER);
        match reply.status {
            StatusCode::SERVICE_UNAVAILABLE => self.health.down(&cause, wait).await,
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => self.health.check().await,
            _ => {}
        }
        Error::retry_after(wait, cause)
    }
}

#[async_trait]
impl Lifecycle for HttpWorker {
    async fn start(&self, state: StateHandler) -> Result<(), Error> {
        self.health.start(state);
        Ok(())
    }

    async fn stop(&self) {
        self.health.stop();
    }
}

#[async_trait]
impl Worker for HttpWorker {
    async fn run(&self, job: Context<Job>, payload: DirectJson) -> Result<DirectJson, Error> {
        let key = job.idempotency_key();
        let reply = self.post(&job, &key, call::encode(&job, &key, &payload, None)).await?;
        let is_rejection = matches!(reply.status.as_u16(), 400 | 403 | 409 | 422);
        if !reply.status.is_success() && !is_rejection {
            return Err(self.refusal(&reply).await);
        }

        let answer = match reply.body.trim_ascii() {
            [] => Ok(Answer::default()),
            json => serde_json::from_slice::<Answer>(json),
        };
        let answer = match answer {
            // With neither it may be a proxy's or a framework's, and not a decision.
            Ok(answer) if !is_rejection || answer.reject || answer.payload.is_some() => answer,
            Err(error) if !is_rejection => {
                return Err(
                    format!("the reply is not an answer ({error}): {}", reply.summary()).into()
                );
            }
            _ => return Err(self.refusal(&reply).await),
        };
        let rejected = is_rejection || answer.reject;
        let (payload, effects) = answer.into_parts()?;
        for effect in effects {
            job.emit(effect)?;
        }
        if reply.status == StatusCode::ACCEPTED {
            job.defer(self.settle_within);
        } else if rejected {
            job.reject();
        }
        Ok(payload)
    }
}

impl std::fmt::Debug for HttpWorker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HttpWorker").field(&self.webhook).finish()
    }
}

struct HttpProbe {
    url: Webhook,
    is_health_url: bool,
}

#[async_trait]
impl Probe for HttpProbe {
    async fn probe(&self) -> Result<(), String> {
        let method = if self.is_health_url { Method::GET } else { Method::OPTIONS };
        let reply = self.url.fetch(method).await.map_err(|error| error.to_string())?;
        let is_up = match self.is_health_url {
            true => reply.status.is_success(),
            false => !matches!(reply.status.as_u16(), 502..=504),
        };
        if is_up { Ok(()) } else { Err(format!("the probe was answered {}", reply.summary())) }
    }
}
