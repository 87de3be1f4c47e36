//! What a session asks of whoever drives it.

use std::sync::Arc;

use matssocket_protocol::{ByteString, Close, DataKind, DirectJson, MessageId};

use crate::answers::Asked;
use crate::gate::Check;
use crate::position::Position;
use crate::push::{ReplyTo, Undelivered};
use crate::write::Changes;

/// Work for the driver. Each kind but [`Handle`](Self::Handle) has at most one under way, and its
/// result belongs to the connection that asked: drop it if that has ended.
#[derive(Debug)]
pub enum Action {
    /// Run a handler, and give the ticket back with [`settle`](crate::Session::settle).
    Handle(Incoming),
    /// Ask the authenticator, then call [`handle_verdict`](crate::Session::handle_verdict).
    Check(Check),
    /// Authorise these topics and find their heads, then call
    /// [`handle_subscribed`](crate::Session::handle_subscribed).
    Subscribe(Vec<ByteString>),
    /// The connection no longer wants this topic's publications.
    Unsubscribe(ByteString),
    /// Read a topic's log, then call [`handle_topic_read`](crate::Session::handle_topic_read).
    ReadTopic {
        /// The topic.
        topic: ByteString,
        /// The position to read from.
        after: Position,
    },
    /// Read the parked reply with this id, then call
    /// [`handle_recalled`](crate::Session::handle_recalled).
    Recall(u64),
    /// Close the connection.
    Close(Close),
}

/// A message whose turn has come.
#[derive(Debug)]
pub struct Incoming {
    /// The right, and the duty, to settle it.
    pub ticket: Ticket,
    /// Its type and target.
    pub kind: DataKind,
    /// Its payload.
    pub payload: DirectJson,
    /// For a reply, and only then, where the request said it should go.
    pub reply_to: Option<Box<ReplyTo>>,
}

/// Stands for a message that is being handled. The session stays owned until it is given back.
#[derive(Debug)]
#[must_use]
pub struct Ticket {
    pub(crate) asked: Arc<Asked>,
    pub(crate) weight: usize,
    pub(crate) running: bool,
    pub(crate) answers: Option<Box<MessageId>>,
}

impl Ticket {
    /// The message's identity, trace id and debug bits.
    pub fn asked(&self) -> &Arc<Asked> {
        &self.asked
    }

    /// For a reply, the `smid` of the request that it answers.
    pub fn answers(&self) -> Option<&MessageId> {
        self.answers.as_deref()
    }
}

/// One commit's worth of a session.
#[derive(Debug)]
pub struct Write {
    /// Its own state.
    pub changes: Changes,
    /// Pushes that left the outbox without arriving. The same commit must queue their notices.
    pub undelivered: Vec<Undelivered>,
    /// The topics on which it has become present, or absent.
    pub presence: Vec<(ByteString, bool)>,
    /// When its next push runs out of time, on the store's clock.
    pub wake_at: Option<u64>,
    /// Set in a session's last write, after which it is dropped.
    pub parting: Option<Parting>,
}

/// How a session leaves memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// It has no connection and nothing to do, and waits in the store for its client.
    Deregister,
    /// It was closed or timed out, and is deleted.
    End,
}
