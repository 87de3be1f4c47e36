//! The topics of a session, which outlive its connections.

use std::collections::BTreeMap;

use matssocket_protocol::ByteString;
use serde::{Deserialize, Serialize};

use crate::journal::{Changed, Journaled, Record};
use crate::position::Position;
use crate::sparse::part;
use crate::stored::StoredWriter;

#[derive(Default)]
pub(crate) struct Subscriptions {
    topics: BTreeMap<ByteString, Subscription>,
    changed: Changed<ByteString>,
    weight: usize,
    /// Topics joined or left since the last write. A change that was undone is not here.
    presence: BTreeMap<ByteString, bool>,
}

/// What is stored about a subscription.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub(crate) began: Position,
    /// The session is listed among those present on the topic.
    pub(crate) present: bool,
    /// The server has ended it, and the client has yet to be told.
    pub(crate) revoked: bool,
}

fn weight(topic: &str) -> usize {
    18 + topic.len()
}

part!(Subscriptions, |all| all.weights() == (0, 0) && all.presence.is_empty());

impl Subscriptions {
    pub(crate) fn restore(
        &mut self,
        topic: &ByteString,
        new: Option<Subscription>,
    ) -> Option<Subscription> {
        let old = match new {
            Some(new) => self.topics.insert(topic.clone(), new),
            None => self.topics.remove(topic),
        };
        self.weight += new.map_or(0, |_| weight(topic));
        self.weight -= old.map_or(0, |_| weight(topic));
        old
    }

    /// Begins, changes or ends a subscription, and says whether that changed anything.
    pub(crate) fn set(&mut self, topic: &ByteString, new: Option<Subscription>) -> bool {
        let old = self.restore(topic, new);
        let [was, is] = [old, new].map(|subscription| subscription.is_some_and(|s| s.present));
        if was != is && self.presence.remove(topic).is_none() {
            self.presence.insert(topic.clone(), is);
        }
        if old != new {
            self.changed.note(topic.clone(), weight(topic));
        }
        old != new
    }

    /// Leaves every topic on which the session is present, and says whether there was any.
    pub(crate) fn become_absent(&mut self) -> bool {
        let present = self.topics.iter().filter(|(_, subscription)| subscription.present);
        let present: Vec<_> = present.map(|(topic, s)| (topic.clone(), *s)).collect();
        for (topic, subscription) in &present {
            self.set(topic, Some(Subscription { present: false, ..*subscription }));
        }
        !present.is_empty()
    }

    pub(crate) fn take_presence(&mut self) -> Vec<(ByteString, bool)> {
        std::mem::take(&mut self.presence).into_iter().collect()
    }

    pub(crate) fn get(&self, topic: &ByteString) -> Option<Subscription> {
        self.topics.get(topic).copied()
    }

    pub(crate) fn topics(&self) -> impl ExactSizeIterator<Item = &ByteString> {
        self.topics.keys()
    }
}

impl Journaled for Subscriptions {
    fn weights(&self) -> (usize, usize) {
        (self.weight, self.changed.weight())
    }

    fn write(&mut self, all: bool, out: &mut StoredWriter) {
        let changed = self.changed.take();
        for topic in if all { self.topics().cloned().collect() } else { changed } {
            let subscription = self.get(&topic);
            out.push(&Record::Subscription(topic, subscription));
        }
    }
}
