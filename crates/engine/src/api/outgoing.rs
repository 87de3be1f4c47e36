//! What the application can emit, as it writes it.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use matssocket_protocol::{ByteString, DirectJson, IntoJson, JsonError, SessionId};
use matssocket_session::{Command, PushKind, ReplyTo};
use matssocket_store::Addressee;

use super::Forward;

/// A [`Push`], a [`Publish`], a [`Control`], an [`Update`], or a [`Forward`] as a one-way job.
#[derive(Debug)]
pub struct Outgoing(pub(super) Kind);

#[derive(Debug)]
pub(super) enum Kind {
    Push(Push),
    Publish(Publish),
    Control(Control),
    Update(Update),
    Job(Forward),
}

macro_rules! outgoing {
    ($($kind:ident($type:ty)),+) => {$(
        impl From<$type> for Outgoing {
            fn from(value: $type) -> Self {
                Self(Kind::$kind(value))
            }
        }
    )+};
}

outgoing!(Push(Push), Publish(Publish), Control(Control), Update(Update), Job(Forward));

/// One session, which any form of its id converts into, or [all of a user's](Self::user).
#[derive(Clone, Debug)]
pub struct To(pub(crate) Addressee);

impl To {
    /// Every session of a user, connected or not: their tabs and devices.
    pub fn user(user_id: &str) -> Self {
        Self(Addressee::User(user_id.into()))
    }
}

impl<S: Into<SessionId>> From<S> for To {
    fn from(session: S) -> Self {
        Self(Addressee::Session(session.into()))
    }
}

/// A message for a session, kept until its client has acknowledged it.
#[derive(Debug)]
#[must_use]
pub struct Push {
    pub(super) to: To,
    pub(super) kind: PushKind,
    pub(super) payload: Result<DirectJson, JsonError>,
    pub(super) trace_id: Option<ByteString>,
    pub(super) lifetime: Option<Duration>,
}

impl Push {
    fn new(to: To, kind: PushKind, payload: impl IntoJson) -> Self {
        Self { to, kind, payload: payload.into_json(), trace_id: None, lifetime: None }
    }

    /// A SEND to a terminator of the client.
    pub fn send(to: impl Into<To>, terminator: &str, payload: impl IntoJson) -> Self {
        Self::new(to.into(), PushKind::Send { endpoint: terminator.into() }, payload)
    }

    /// A REQUEST to an endpoint of the client. Its reply goes to the server's terminator
    /// `reply_to`, on whichever node the client is by then.
    pub fn request(
        to: impl Into<To>,
        endpoint: &str,
        payload: impl IntoJson,
        reply_to: &str,
    ) -> Self {
        let reply_to = Box::new(ReplyTo { terminator: reply_to.into(), ..ReplyTo::default() });
        Self::new(to.into(), PushKind::Request { endpoint: endpoint.into(), reply_to }, payload)
    }

    /// Sets what the reply's terminator is [told](crate::Message::correlation). It stays on the
    /// server. A SEND has no reply, and ignores it.
    pub fn correlation(mut self, text: impl Display) -> Self {
        if let PushKind::Request { reply_to, .. } = &mut self.kind {
            reply_to.correlation = text.to_string().into();
        }
        self
    }

    /// Like [`correlation`](Self::correlation), and apart from it, for
    /// [bytes](crate::Message::correlation_bytes).
    pub fn correlation_bytes(mut self, bytes: impl Into<Bytes>) -> Self {
        if let PushKind::Request { reply_to, .. } = &mut self.kind {
            reply_to.correlation_bytes = bytes.into();
        }
        self
    }

    /// Gives it up, and [reports](crate::Builder::on_undelivered) that, unless it has been
    /// acknowledged or, for a request, answered within this time. By default it is kept as long as
    /// its session.
    #[doc(alias = "ttl", alias = "timeout")]
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.lifetime = Some(lifetime);
        self
    }

    /// Sets the trace id. By default it is that of the message or job being handled, if any.
    pub fn trace_id(mut self, trace_id: impl Into<ByteString>) -> Self {
        self.trace_id = Some(trace_id.into());
        self
    }
}

/// A message for all subscribers of a topic.
#[derive(Debug)]
#[must_use]
pub struct Publish {
    pub(super) topic: ByteString,
    pub(super) payload: Result<DirectJson, JsonError>,
    pub(super) trace_id: Option<ByteString>,
}

impl Publish {
    /// A publication on `topic`.
    pub fn new(topic: &str, payload: impl IntoJson) -> Self {
        Self { topic: topic.into(), payload: payload.into_json(), trace_id: None }
    }

    /// Sets the trace id, which every subscriber sees. By default it is that of the message or job
    /// being handled, if any.
    pub fn trace_id(mut self, trace_id: impl Into<ByteString>) -> Self {
        self.trace_id = Some(trace_id.into());
        self
    }
}

/// Something done to sessions, on whichever nodes they are, soon after it is committed.
#[derive(Debug)]
#[must_use]
pub struct Control {
    pub(super) to: To,
    pub(super) command: Command,
}

impl Control {
    /// Ends the sessions. A connected client gets close code 4000 and `reason`.
    pub fn close(to: impl Into<To>, reason: &str) -> Self {
        Self { to: to.into(), command: Command::Close(reason.into()) }
    }

    /// Closes their connections with code 4002. The clients reconnect, are authenticated afresh,
    /// and lose nothing.
    pub fn disconnect(to: impl Into<To>, reason: &str) -> Self {
        Self { to: to.into(), command: Command::Disconnect(reason.into()) }
    }

    /// Ends their subscriptions to a topic, with SUB_NO_AUTH. Whether a client can subscribe again
    /// is up to the topic's rules.
    pub fn revoke(to: impl Into<To>, topic: &str) -> Self {
        Self { to: to.into(), command: Command::Revoke(topic.into()) }
    }
}

/// A change to a session value, in those sessions that have its key.
#[derive(Debug)]
#[must_use]
pub struct Update {
    pub(super) of: To,
    pub(super) key: ByteString,
    /// `None` deletes.
    pub(super) value: Option<Result<DirectJson, JsonError>>,
}

impl Update {
    /// Replaces the value.
    pub fn value(of: impl Into<To>, key: &str, value: impl IntoJson) -> Self {
        Self { of: of.into(), key: key.into(), value: Some(value.into_json()) }
    }

    /// Deletes the value.
    pub fn delete(of: impl Into<To>, key: &str) -> Self {
        Self { of: of.into(), key: key.into(), value: None }
    }
}
