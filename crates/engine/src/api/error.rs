//! How handlers and calls to the server fail.

use std::fmt;
use std::time::Duration;

use matssocket_protocol::{DirectJson, IntoJson, JsonError};
use matssocket_store::{BoxError, StoreError};

/// Ends a handler or worker early. Whatever it did through its context is undone.
///
/// Any error or text converts into this with `?`. The client then gets a NACK that says only that
/// the handler failed, and the cause is logged.
pub struct Error(pub(crate) Box<Failure>);

pub(crate) enum Failure {
    Failed(BoxError),
    /// A failure after which a job is tried again no sooner than this or, with `None`, never.
    Scheduled(BoxError, Option<Duration>),
    Denied,
    Rejected(DirectJson),
    /// The input does not have the type that the handler takes.
    Unfit(JsonError),
}

impl Error {
    /// Refuses the message with a NACK. This is a decision, not a fault, and is not logged.
    pub fn deny() -> Self {
        Self(Box::new(Failure::Denied))
    }

    /// Answers a request with REJECT and this payload. Any other message gets a NACK.
    pub fn reject(payload: impl IntoJson) -> Self {
        payload.into_json().map_or_else(Self::from, |json| Self(Box::new(Failure::Rejected(json))))
    }

    /// A failure after which a job waits at least this long for its next attempt.
    pub fn retry_after(delay: Duration, cause: impl Into<BoxError>) -> Self {
        Self(Box::new(Failure::Scheduled(cause.into(), Some(delay))))
    }

    /// A failure that another attempt would not mend. A job becomes a dead letter at once.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self(Box::new(Failure::Scheduled(cause.into(), None)))
    }

    pub(crate) fn unfit(cause: JsonError) -> Self {
        Self(Box::new(Failure::Unfit(cause)))
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(Box::new(Failure::Failed(cause.into())))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Failure::Failed(cause) | Failure::Scheduled(cause, _) => cause.fmt(f),
            Failure::Denied => f.write_str("denied"),
            Failure::Rejected(_) => f.write_str("rejected"),
            Failure::Unfit(cause) => write!(f, "the payload does not fit: {cause}"),
        }
    }
}

impl fmt::Debug for Error {
    /// Escaped, since a cause may quote a client.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

/// Why a call to the server or to a context failed. Unless it says otherwise, nothing was done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// There is no such session, or it has expired.
    #[error("there is no such session")]
    UnknownSession,
    /// The session has as many unacknowledged pushes as its limits allow.
    #[error("the session's outbox is full")]
    OutboxFull,
    /// The session has as many values as its limits allow.
    #[error("a session may have at most {limit} values")]
    TooManyValues {
        /// The limit.
        limit: usize,
    },
    /// The service has had as many jobs waiting as its limits allow, for too long.
    #[error("the service's queue is full")]
    QueueFull,
    /// This node has no service of that name.
    #[error("there is no service {0:?}")]
    UnknownService(String),
    /// No job waits for that token or has that id: it has been dealt with, or never was.
    #[error("there is no such job")]
    UnknownJob,
    /// What follows that place in the topic is no longer kept.
    #[error("the topic's history does not reach back that far")]
    HistoryLost,
    /// The idempotency key has been used for a call that asked for something else.
    #[error("the idempotency key has been used for a different call")]
    KeyReused,
    /// A change to a value cannot join the application's transaction.
    #[error("values cannot be changed in the application's own transaction")]
    NotInTransaction,
    /// The service is paused, so it may not emit.
    #[error("the service is paused")]
    ServicePaused,
    /// The service has stopped, so its state handler is of no more use.
    #[error("the service has stopped")]
    ServiceStopped,
    /// A payload or value cannot be written as JSON, or read as the type that was asked for.
    #[error(transparent)]
    Payload(#[from] JsonError),
    /// A payload, value or blob is past its [limit](crate::Limits).
    #[error("it has {bytes} bytes, and the limit is {limit}")]
    TooLarge {
        /// Its size.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// A topic, key, endpoint id or service name is blank or too long.
    #[error("the {what} must have 1 to {limit} characters, and not be blank")]
    BadName {
        /// Which name.
        what: &'static str,
        /// Its limit.
        limit: usize,
    },
    /// A request's reply is to go to an endpoint that does not exist, or takes only requests.
    #[error("there is no terminator {0:?} for the reply")]
    UnknownTerminator(String),
    /// The context was used after its handler had returned.
    #[error("the handler has returned, so its context can do no more; use the server instead")]
    HandlerReturned,
    /// The server was awaited inside a transaction that holds the store's only writer.
    #[error("the server cannot be awaited inside this transaction; use the context instead")]
    InsideTransaction,
    /// The server runs on another type of store than the one named.
    #[error("the server's store is not a {0}")]
    WrongStore(&'static str),
    /// The store cannot be reached.
    #[error("the store is unavailable: {0}")]
    StoreUnavailable(BoxError),
    /// The server has stopped. If it did so during the call, the outcome is unknown.
    #[error("the server has stopped")]
    Stopped,
}

impl From<StoreError> for SendError {
    fn from(error: StoreError) -> Self {
        Self::StoreUnavailable(error.into())
    }
}
