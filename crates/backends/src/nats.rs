//! A worker that puts each job on a JetStream stream, and takes the replies off another.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind, ErrorCode};
use async_nats::{Client, HeaderMap, header};
use async_trait::async_trait;
use futures_util::TryStreamExt;
use matssocket_engine::services::{Lifecycle, StateHandler, Worker};
use matssocket_engine::{Context, Error, Job, SendError, Server};
use matssocket_protocol::DirectJson;

use crate::call;
use crate::effect::{Answer, InvalidEffect};
use crate::health::{Health, Probe};

/// JetStream drops a job that it has seen within this time. It covers a node's crash and takeover.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(10 * 60);

/// A reply that a dead node had taken goes to another after this.
const REPLY_ACK_WAIT: Duration = Duration::from_secs(10);

const REPLIES_AT_ONCE: usize = 256;

/// Puts each job on a JetStream stream. The [crate's front page](crate) has the format.
#[must_use]
pub struct NatsWorker {
    streams: Arc<Streams>,
    health: Arc<Health>,
    settle_within: Duration,
}

/// A name that cannot be part of a subject and of a stream's name.
#[derive(Debug, thiserror::Error)]
#[error("a name for NATS has 1 to 100 letters, digits, `-` and `_`")]
pub struct InvalidName;

/// Whether [`NatsWorker::new`] takes this name.
pub fn is_nats_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    (1..=100).contains(&name.len()) && name.chars().all(is_plain)
}

struct Streams {
    client: Client,
    jetstream: jetstream::Context,
    jobs: stream::Config,
    replies: stream::Config,
}

impl NatsWorker {
    /// A worker with the subjects `matssocket.<name>.jobs` and `matssocket.<name>.replies`. Their
    /// streams, `matssocket_<name>_jobs` and `matssocket_<name>_replies`, are created unless they
    /// exist. The client need not be connected yet.
    pub fn new(client: Client, name: &str) -> Result<Self, InvalidName> {
        if !is_nats_name(name) {
            return Err(InvalidName);
        }
        let config = |part: &str| stream::Config {
            name: format!("matssocket_{name}_{part}"),
            subjects: vec![format!("matssocket.{name}.{part}")],
            retention: RetentionPolicy::WorkQueue,
            // If an operator limits the stream, it must refuse messages and not drop them.
            discard: DiscardPolicy::New,
            duplicate_window: DUPLICATE_WINDOW,
            ..stream::Config::default()
        };
        let jetstream = jetstream::new(client.clone());
        let streams = Arc::new(Streams {
            client,
            jetstream,
            jobs: config("jobs"),
            replies: config("replies"),
        });
        Ok(Self {
            health: Health::new(streams.clone()),
            streams,
            settle_within: Duration::from_secs(24 * 3600),
        })
    }

    /// Sets how long a request may go without a reply. By default, a day.
    pub fn settle_within(self, timeout: Duration) -> Self {
        Self { settle_within: timeout, ..self }
    }
}

#[async_trait]
impl Lifecycle for NatsWorker {
    async fn start(&self, state: StateHandler) -> Result<(), Error> {
        let stopped = self.health.start(state.clone());
        let replies = self.streams.clone().take_replies(state.server().clone());
        tokio::spawn(stopped.run_until_cancelled_owned(replies));
        self.health.check().await;
        Ok(())
    }

    async fn stop(&self) {
        self.health.stop();
    }
}

#[async_trait]
impl Worker for NatsWorker {
    async fn run(&self, job: Context<Job>, payload: DirectJson) -> Result<DirectJson, Error> {
        let Streams { jetstream, jobs, replies, .. } = &*self.streams;
        // The client would hold the job until it has reconnected, however late that is.
        if let Err(cause) = self.streams.check_connection() {
            self.health.down(cause, Duration::ZERO).await;
            return Err(cause.into());
        }
        let key = job.idempotency_key();
        let body = call::encode(&job, &key, &payload, Some(&replies.subjects[0]));
        let mut headers = HeaderMap::new();
        headers.insert(header::NATS_MESSAGE_ID, key);
        if let Some(parent) = job.traceparent() {
            headers.insert("traceparent", parent);
        }

        let published = async {
            jetstream
                .publish_with_headers(jobs.subjects[0].clone(), headers, body.into())
                .await?
                .await
        };
        match published.await {
            Ok(_) => {
                self.health.call_succeeded();
                job.defer(self.settle_within);
                Ok(DirectJson::null())
            }
            Err(error) if is_too_large(&error) => Err(Error::permanent(error)),
            // Nothing else that can go wrong with a publish depends on the job.
            Err(error) => {
                self.health
                    .down(&format!("JetStream did not take a job: {error}"), Duration::ZERO)
                    .await;
                Err(error.into())
            }
        }
    }
}

/// Whether a job is past the server's limit, or the stream's.
fn is_too_large(error: &PublishError) -> bool {
    let refusal = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    error.kind() == PublishErrorKind::MaxPayloadExceeded
        || refusal.is_some_and(|it| it.error_code() == ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
}

impl Streams {
    fn check_connection(&self) -> Result<(), &'static str> {
        let is_connected = self.client.connection_state() == State::Connected;
        is_connected.then_some(()).ok_or("not connected to NATS")
    }

    /// Gives the stream of replies.
    async fn create(&self) -> Result<Stream, async_nats::Error> {
        self.check_connection()?;
        self.jetstream.get_or_create_stream(self.jobs.clone()).await?;
        Ok(self.jetstream.get_or_create_stream(self.replies.clone()).await?)
    }

    /// All nodes share one durable consumer, so each reply goes to one that is alive.
    async fn take_replies(self: Arc<Self>, server: Server) {
        loop {
            if let Err(error) = self.consume(&server).await {
                tracing::debug!(%error, "replies cannot be read from JetStream");
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn consume(&self, server: &Server) -> Result<(), async_nats::Error> {
        let config = pull::Config {
            durable_name: Some("matssocket".into()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REPLY_ACK_WAIT,
            // A crash can leave nats-server 2.9 counting replies that are gone as pending, until
            // they fill any limit. What each node pulls is bounded anyway.
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        let consumer = self.create().await?.get_or_create_consumer("matssocket", config).await?;
        let replies = (consumer.stream().max_messages_per_batch(REPLIES_AT_ONCE))
            .heartbeat(Duration::from_secs(2))
            .expires(Duration::from_secs(10));
        let settle = async |reply: jetstream::Message| {
            reply.ack_with(settle(server, &reply.payload).await).await
        };
        let replies = replies.messages().await?.map_err(async_nats::Error::from);
        replies.map_ok(settle).try_buffer_unordered(REPLIES_AT_ONCE).try_collect().await
    }
}

async fn settle(server: &Server, reply: &[u8]) -> AckKind {
    let error = match serde_json::from_slice::<Answer>(reply) {
        Err(error) => error.to_string(),
        Ok(answer) => match answer.settle(server).await {
            Ok(()) => return AckKind::Ack,
            Err(InvalidEffect::Refused(error)) if let Some(ack) = ack_for(&error) => return ack,
            Err(error) => error.to_string(),
        },
    };
    let start = String::from_utf8_lossy(&reply[..reply.len().min(200)]);
    tracing::error!(?error, reply = ?start, "a reply from JetStream cannot be used");

    // Without a token there is no telling which request it was for, so that one will time out.
    let Ok(Addressed { token }) = serde_json::from_slice(reply) else { return AckKind::Ack };
    let failed = server.fail(&token, &format!("the answer cannot be used: {error}")).await;
    failed.err().as_ref().and_then(ack_for).unwrap_or(AckKind::Ack)
}

#[derive(serde::Deserialize)]
struct Addressed {
    token: String,
}

/// What to tell JetStream after an error that is no fault of the reply's.
fn ack_for(error: &SendError) -> Option<AckKind> {
    match error {
        // A repeated reply finds its job gone.
        SendError::UnknownJob => Some(AckKind::Ack),
        SendError::StoreUnavailable(_) | SendError::Stopped | SendError::QueueFull => {
            Some(AckKind::Nak(Some(Duration::from_secs(1))))
        }
        _ => None,
    }
}

#[async_trait]
impl Probe for Streams {
    async fn probe(&self) -> Result<(), String> {
        self.create().await.map(drop).map_err(|error| error.to_string())
    }
}

impl std::fmt::Debug for NatsWorker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("NatsWorker").field(&self.streams.jobs.subjects).finish()
    }
}
