//! What a handler or worker does its effects through.

use std::ops::Deref;
use std::sync::Arc;

use matssocket_protocol::{ByteString, IntoJson, SessionId};
use matssocket_store::Effects;
use parking_lot::Mutex;

use super::{Cause, Message, Outgoing, Publish, Push, SendError, To};
use crate::server::Server;

/// A [`Message`], [`Job`](crate::Job) or [`Notice`](crate::sessions::Notice) that is being handled, and the
/// means to act on it.
///
/// What is done through a context takes effect exactly once, in the commit that records the
/// handler's result, or not at all if the handler fails. A push that turns out to have no session
/// or no room is [reported](crate::Builder::on_undelivered).
pub struct Context<T = Message>(Arc<Inner<T>>);

struct Inner<T> {
    subject: T,
    /// Taken when the handler returns.
    effects: Mutex<Option<Effects>>,
}

/// What a [`Context`] can be about. It cannot be implemented elsewhere.
pub trait Subject: Source {}

/// Seals [`Subject`], since it is not exported.
pub trait Source: Send + Sync + 'static {
    fn server(&self) -> &Server;
    fn trace(&self) -> ByteString;
    fn cause(&self) -> Cause;

    /// The session that it stems from, and that session's user.
    fn sender(&self) -> Option<(&SessionId, &ByteString)> {
        None
    }

    /// Whether it may have begun before the job ahead of it in a lane was committed.
    fn may_follow_a_job(&self) -> bool {
        false
    }
}

impl<T: Subject> Context<T> {
    pub(crate) fn new(subject: T) -> Self {
        Self(Arc::new(Inner { subject, effects: Mutex::new(Some(Effects::default())) }))
    }

    pub(crate) fn take_effects(&self) -> Effects {
        self.0.effects.lock().take().unwrap_or_default()
    }

    pub(super) fn with_effects<R>(
        &self,
        f: impl FnOnce(&mut Effects) -> R,
    ) -> Result<R, SendError> {
        self.0.effects.lock().as_mut().map(f).ok_or(SendError::HandlerReturned)
    }

    /// Sends to a terminator of a session's client, or of [each of a user's](To::user).
    pub fn send(
        &self,
        to: impl Into<To>,
        terminator: &str,
        payload: impl IntoJson,
    ) -> Result<(), SendError> {
        self.emit(Push::send(to, terminator, payload))
    }

    /// Asks an endpoint of a session's client. The reply goes to the terminator `reply_to`.
    pub fn request(
        &self,
        to: impl Into<To>,
        endpoint: &str,
        payload: impl IntoJson,
        reply_to: &str,
    ) -> Result<(), SendError> {
        self.emit(Push::request(to, endpoint, payload, reply_to))
    }

    /// Publishes to a topic's subscribers.
    pub fn publish(&self, topic: &str, payload: impl IntoJson) -> Result<(), SendError> {
        self.emit(Publish::new(topic, payload))
    }

    /// Does anything [`Outgoing`], with all its options.
    pub fn emit(&self, outgoing: impl Into<Outgoing>) -> Result<(), SendError> {
        let outgoing = outgoing.into();
        self.with_effects(|effects| outgoing.add_to(effects, &self.0.subject))?
    }

    /// The server. What is done through it does not wait for this handler, and is done again if
    /// the handler runs again.
    pub fn server(&self) -> &Server {
        self.0.subject.server()
    }
}

impl<T> Deref for Context<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.subject
    }
}

impl<T> Clone for Context<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Context<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.subject.fmt(f)
    }
}
