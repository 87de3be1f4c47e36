//! A guest's queries, which store nothing and so need not pass through its session.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use matssocket_protocol::{ByteString, DataKind, DebugBits, DirectJson};
use matssocket_session::{Asked, MessageKey, Outcome};

use crate::api::{Caller, Endpoint, Message, Run};
use crate::core::Core;
use crate::handling::{Handled, Handling, begin, conclude_query};
use crate::observe::message_span;

/// An endpoint, and the id that it was found by.
#[derive(Clone, Debug)]
pub struct Target {
    id: ByteString,
    endpoint: Arc<Endpoint>,
}

/// What comes of [`Guest::query`](super::Guest::query).
pub enum Answering {
    /// The handler returned without waiting, as most do.
    Done(Outcome),
    /// It is waiting. Give this a task of its own.
    Waiting(BoxFuture<'static, Outcome>),
}

impl Target {
    pub(crate) fn find(core: &Core, id: &str) -> Option<Self> {
        core.endpoints.get(id).map(|endpoint| Self { id: id.into(), endpoint: endpoint.clone() })
    }

    /// The id, to put in an envelope.
    pub fn id(&self) -> &ByteString {
        &self.id
    }

    /// Whether it is declared free of side effects.
    pub fn is_query(&self) -> bool {
        matches!(self.endpoint.run, Run::Query(_))
    }

    #[inline]
    pub(crate) fn query(
        &self,
        caller: &Arc<Caller>,
        number: u64,
        payload: &DirectJson,
        now: u64,
    ) -> Answering {
        let Run::Query(handler) = &self.endpoint.run else {
            return Answering::Done(Outcome::refused("the endpoint is not a query"));
        };
        let key = MessageKey { cmid: number.into(), fingerprint: 0 };
        let trace_id = ByteString::from_static("query");
        let message = Message {
            caller: caller.clone(),
            asked: Arc::new(Asked { key, trace_id, debug: DebugBits::NONE, received_at: now }),
            kind: DataKind::Request { endpoint: self.id.clone(), timeout_ms: None },
            reply_to: None,
        };
        let core = &caller.server.core;
        let (span, limit) = (message_span(core, &message), core.limits().handler_timeout);
        let call = |message: &Message| handler(message.clone(), payload);
        let outcome = |(Handled::Unstored(outcome) | Handled::Stored(outcome, _))| outcome;
        match begin(&self.endpoint, message, span, limit, call, conclude_query) {
            Handling::Done(handled) => Answering::Done(outcome(handled)),
            Handling::Waiting(rest) => Answering::Waiting(rest.map(outcome).boxed()),
        }
    }
}
