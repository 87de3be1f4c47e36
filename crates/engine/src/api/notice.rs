//! What the server tells the application durably: each is a job, so one node gets it, at least
//! until a listener has returned.

use std::collections::BTreeMap;
use std::ops::Deref;

use bytes::Bytes;
use matssocket_protocol::{ByteString, CloseCode, DirectJson, SessionId};
use matssocket_session::{PushKind, Undelivered};
use matssocket_store::{EndedSession, RemovalCause};

use super::effects::BLOB_KEY;
use super::values::decode_value;
use super::{Cause, IdempotencyKey, Source, Subject};
use crate::server::Server;

/// An [`Undelivered`] push, or a [`SessionEnd`].
#[derive(Debug)]
pub struct Notice<T = Undelivered> {
    server: Server,
    trace_id: ByteString,
    key: IdempotencyKey,
    about: T,
}

/// A session that is gone for good.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionEnd {
    /// Its id.
    pub session_id: SessionId,
    /// Its user.
    pub user_id: ByteString,
    /// Its application's name.
    pub app_name: ByteString,
    /// Whether it was closed or timed out.
    pub cause: RemovalCause,
    /// The close code, if it had a socket.
    pub close_code: Option<CloseCode>,
    /// Why, in words. They may be the client's.
    pub reason: ByteString,
    /// The values that it had.
    pub values: BTreeMap<String, DirectJson>,
    /// The blob that it had.
    pub blob: Option<Bytes>,
}

impl Notice {
    /// The client's terminator or endpoint that the push was for. A reply has none.
    pub fn endpoint(&self) -> Option<&str> {
        match &self.push.kind {
            PushKind::Send { endpoint } | PushKind::Request { endpoint, .. } => Some(endpoint),
            PushKind::Reply(_) => None,
        }
    }

    /// For a request, the [correlation](crate::Push::correlation) that its reply would have had.
    pub fn correlation(&self) -> Option<&str> {
        match &self.push.kind {
            PushKind::Request { reply_to, .. } => Some(&reply_to.correlation),
            _ => None,
        }
    }

    pub(crate) fn undelivered(server: Server, about: Undelivered) -> Self {
        let smid = about.push.smid.to_string();
        let key = IdempotencyKey::derive(&[about.session.as_str().as_bytes(), smid.as_bytes()], 1);
        Self { server, trace_id: about.push.trace_id.clone(), key, about }
    }
}

impl Notice<SessionEnd> {
    pub(crate) fn ended(server: Server, ended: EndedSession) -> Self {
        let EndedSession { session, client, removal, values } = ended;
        let key = IdempotencyKey::derive(&[session.as_str().as_bytes()], 2);
        let (blob, values): (Vec<_>, _) = values.into_iter().partition(|(key, _)| *key == BLOB_KEY);
        let value = |(key, value): (ByteString, _)| Some((key.into(), decode_value(value).ok()?));
        let about = SessionEnd {
            session_id: session,
            user_id: client.user_id,
            app_name: client.app_name,
            cause: removal.cause,
            close_code: removal.close_code.map(CloseCode),
            reason: removal.reason,
            values: values.into_iter().filter_map(value).collect(),
            blob: blob.into_iter().next().map(|(_, blob)| blob),
        };
        Self { trace_id: server.trace(), server, key, about }
    }
}

impl<T> Notice<T> {
    /// The same every time that this is told. Give it to outside systems.
    pub fn idempotency_key(&self) -> String {
        self.key.to_string()
    }
}

impl<T> Deref for Notice<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.about
    }
}

impl<T: Send + Sync + 'static> Source for Notice<T> {
    fn server(&self) -> &Server {
        &self.server
    }

    fn trace(&self) -> ByteString {
        self.trace_id.clone()
    }

    fn cause(&self) -> Cause {
        Cause { key: self.key, sender: None }
    }
}

impl<T: Send + Sync + 'static> Subject for Notice<T> {}
