//! What has arrived on a connection and waits for its turn, in order.

use std::collections::VecDeque;
use std::sync::Arc;

use matssocket_protocol::{ByteString, DataKind, DirectJson, MessageId};

use crate::answers::Asked;
use crate::sparse::part;

/// What an item costs in memory beyond its text.
const ITEM_BYTES: usize = 400;

pub(crate) enum Held {
    Message {
        /// Its debug bits have yet to be checked against the credential.
        asked: Arc<Asked>,
        kind: DataKind,
        payload: DirectJson,
        flaw: Option<&'static str>,
    },
    Subscribe(Sub),
    Unsubscribe(ByteString),
    /// Stands behind HELLO's frame: renew the session's subscriptions that the client did not.
    RestoreSubscriptions,
    /// The credential has changed, so every subscription is authorised again.
    RecheckSubscriptions,
}

impl Held {
    fn is_message(&self) -> bool {
        matches!(self, Self::Message { .. })
    }
}

pub(crate) struct Sub {
    pub(crate) topic: ByteString,
    pub(crate) last_seen: Option<MessageId>,
    /// The client did not ask: it has not said what it has seen, and expects no answer.
    pub(crate) restored: bool,
}

#[derive(Default)]
pub(crate) struct Hold {
    items: VecDeque<(Held, usize)>,
    bytes: usize,
    /// How many of the items are not messages, and so cannot be answered with RETRY.
    unrefusable: usize,
}

part!(Hold, |hold| hold.items.is_empty());

impl Hold {
    pub(crate) fn push(&mut self, item: Held, text_bytes: usize) {
        let weight = ITEM_BYTES + text_bytes;
        self.bytes += weight;
        self.unrefusable += usize::from(!item.is_message());
        self.items.push_back((item, weight));
    }

    pub(crate) fn push_front(&mut self, item: Held) {
        self.unrefusable += usize::from(!item.is_message());
        self.items.push_front((item, 0));
    }

    /// Charges the newest item with the rest of the frame that it keeps alive.
    pub(crate) fn surcharge(&mut self, bytes: usize) {
        if let Some((_, weight)) = self.items.back_mut() {
            *weight += bytes;
            self.bytes += bytes;
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn front(&self) -> Option<&Held> {
        self.items.front().map(|(item, _)| item)
    }

    /// The oldest item, and its weight.
    pub(crate) fn pop(&mut self) -> Option<(Held, usize)> {
        let (item, weight) = self.items.pop_front()?;
        self.bytes -= weight;
        self.unrefusable -= usize::from(!item.is_message());
        crate::shrink_if_empty(&mut self.items, 0);
        Some((item, weight))
    }

    pub(crate) fn reserve(&mut self, items: usize) {
        if self.items.is_empty() {
            self.items.reserve_exact(items);
        }
    }

    pub(crate) fn unrefusable(&self) -> usize {
        self.unrefusable
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}
