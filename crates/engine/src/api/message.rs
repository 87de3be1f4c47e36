//! A client's message, as a handler sees it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use matssocket_protocol::{ByteString, DataKind, DebugBits, SessionId, Settlement};
use matssocket_session::{Asked, ReplyTo};
use matssocket_store::Client;

use super::job::{Cause, IdempotencyKey};
use crate::auth::{Identity, Login};
use crate::server::Server;

/// Everything about a client's message but its payload.
#[derive(Clone)]
pub struct Message {
    pub(crate) caller: Arc<Caller>,
    pub(crate) asked: Arc<Asked>,
    pub(crate) kind: DataKind,
    pub(crate) reply_to: Option<Box<ReplyTo>>,
}

/// What all messages have in common while a connection keeps one credential.
pub(crate) struct Caller {
    pub(crate) server: Server,
    pub(crate) session_id: SessionId,
    pub(crate) login: Login,
    /// The user id in it is the one that the session belongs to.
    pub(crate) client: Client,
    pub(crate) remote_addr: Option<SocketAddr>,
    pub(crate) originating_addr: Option<IpAddr>,
}

/// The type of a client's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// One way.
    Send,
    /// It wants a reply.
    Request,
    /// The client's successful reply to a request of the server.
    Resolve,
    /// The client's unsuccessful reply to a request of the server.
    Reject,
}

impl Message {
    /// Its type.
    pub fn kind(&self) -> MessageKind {
        match self.kind {
            DataKind::Send { .. } => MessageKind::Send,
            DataKind::Request { .. } => MessageKind::Request,
            DataKind::Reply { settlement: Settlement::Resolve, .. } => MessageKind::Resolve,
            DataKind::Reply { settlement: Settlement::Reject, .. } => MessageKind::Reject,
        }
    }

    /// The endpoint that it came to.
    pub fn endpoint(&self) -> &str {
        match &self.kind {
            DataKind::Send { endpoint } | DataKind::Request { endpoint, .. } => endpoint,
            DataKind::Reply { .. } => self.reply_to.as_ref().map_or("", |to| &to.terminator),
        }
    }

    /// For a request, how long the client waits for the reply, if it has said.
    pub fn timeout(&self) -> Option<Duration> {
        match self.kind {
            DataKind::Request { timeout_ms, .. } => timeout_ms.map(Duration::from_millis),
            _ => None,
        }
    }

    /// Its trace id, which is the client's own text.
    pub fn trace_id(&self) -> &str {
        &self.asked.trace_id
    }

    /// Its session.
    pub fn session_id(&self) -> &SessionId {
        &self.caller.session_id
    }

    /// The id of the user who sent it.
    pub fn user_id(&self) -> &str {
        self.caller.login.user_id()
    }

    /// The user who sent it.
    pub fn identity(&self) -> &Identity {
        self.caller.login.identity()
    }

    /// The credential that it was admitted on.
    pub fn credential(&self) -> &str {
        self.caller.login.credential()
    }

    /// The name of the client's application.
    pub fn app_name(&self) -> &str {
        &self.caller.client.app_name
    }

    /// The version of the client's application.
    pub fn app_version(&self) -> &str {
        &self.caller.client.app_version
    }

    /// The client's library and its version.
    pub fn client_lib(&self) -> &str {
        &self.caller.client.client_lib
    }

    /// The address of the socket's other end, where it is known.
    pub fn remote_addr(&self) -> Option<SocketAddr> {
        self.caller.remote_addr
    }

    /// The client's address behind a proxy, if the authenticator has set it.
    pub fn originating_addr(&self) -> Option<IpAddr> {
        self.caller.originating_addr
    }

    /// The debug bits that it asked for and that the user is allowed.
    pub fn debug(&self) -> DebugBits {
        self.asked.debug
    }

    /// For a client's reply, the correlation string of the server's request.
    pub fn correlation(&self) -> Option<&str> {
        self.reply_to.as_ref().map(|to| &*to.correlation)
    }

    /// For a client's reply, the correlation bytes of the server's request.
    pub fn correlation_bytes(&self) -> Option<&[u8]> {
        self.reply_to.as_ref().map(|to| &*to.correlation_bytes)
    }

    /// The server, for its [state](Server::state), say.
    pub fn server(&self) -> &Server {
        &self.caller.server
    }

    /// The same for every run of this message's handler, on any node. Give it to outside systems,
    /// since a handler can run again after a crash.
    pub fn idempotency_key(&self) -> String {
        self.key().to_string()
    }

    fn key(&self) -> IdempotencyKey {
        let key = &self.asked.key;
        let cmid = key.cmid.to_string();
        let parts = [self.session_id().as_str().as_bytes(), b" ", cmid.as_bytes()];
        IdempotencyKey::derive(&parts, key.fingerprint)
    }
}

impl super::context::Source for Message {
    fn server(&self) -> &Server {
        &self.caller.server
    }

    fn trace(&self) -> ByteString {
        self.asked.trace_id.clone()
    }

    fn sender(&self) -> Option<(&SessionId, &ByteString)> {
        Some((&self.caller.session_id, &self.caller.client.user_id))
    }

    fn cause(&self) -> Cause {
        let sender = super::Sender {
            session: self.session_id().clone(),
            user_id: self.identity().user_id.clone(),
            endpoint: self.endpoint().into(),
        };
        Cause { key: self.key(), sender: Some(sender) }
    }
}

impl super::Subject for Message {}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Message")
            .field("kind", &self.kind())
            .field("endpoint", &self.endpoint())
            .field("user_id", &self.user_id())
            .field("trace_id", &self.trace_id())
            .finish_non_exhaustive()
    }
}
