//! Subscribing, and taking in publications.

use std::collections::BTreeSet;

use bytes::Bytes;
use matssocket_protocol::{ByteString, Close, CloseCode, SubStatus};

use super::Session;
use crate::action::Action;
use crate::hold::{Held, Sub};
use crate::position::Position;
use crate::run::Run;
use crate::subscriptions::Subscription;

/// Joins and leaves on a topic are published on the topic of that name with this in front.
pub const PRESENCE_PREFIX: &str = "presence:";

impl Session {
    /// Takes all the SUBs at the front of the hold together, so that they share one commit.
    pub(super) fn begin_subscribing(&mut self) -> Option<Action> {
        let link = self.link.as_mut()?;
        let limit = self.config.limits.max_topics;
        let mut new_topics = BTreeSet::new();
        while link.subscribing.len() < limit
            && matches!(link.hold.front(), Some(Held::Subscribe(_)))
            && let Some((Held::Subscribe(sub), _)) = link.hold.pop()
        {
            if self.subscriptions.get(&sub.topic).is_none() {
                new_topics.insert(sub.topic.clone());
            }
            link.subscribing.push(sub);
        }
        if self.subscriptions.topics().len() + new_topics.len() > limit {
            let reason = format!("a session may subscribe to at most {limit} topics");
            return Some(Action::Close(Close::new(CloseCode::PROTOCOL_ERROR, reason)));
        }
        subscribe(&link.subscribing)
    }

    pub(super) fn begin_restoring(&mut self, followed: bool) -> Option<Action> {
        let link = self.link.as_mut()?;
        *link.subscribing = (self.subscriptions.topics())
            .filter(|topic| link.feed.follows(topic) == followed)
            .map(|topic| Sub { topic: topic.clone(), last_seen: None, restored: true })
            .collect();
        subscribe(&link.subscribing)
    }

    /// The result of [`Action::Subscribe`]: for each topic the head that the store has, or `None`
    /// if the user may not subscribe. From here on, pass on everything that is
    /// [published](Self::handle_published), beginning with the topic's head as it is by then.
    pub fn handle_subscribed(&mut self, heads: &[Option<Position>]) {
        let Some(link) = &mut self.link else { return };
        for (sub, head) in link.subscribing.take().into_iter().zip(heads) {
            let Sub { topic, last_seen, restored } = sub;
            let stored = self.subscriptions.get(&topic);
            let Some(head) = head.filter(|_| stored.is_none_or(|stored| !stored.revoked)) else {
                link.feed.unfollow(&topic);
                self.writes.wanted |= self.subscriptions.set(&topic, None);
                link.feed.announce(topic, SubStatus::NoAuth, 0);
                continue;
            };
            if link.feed.follows(&topic) {
                if !restored {
                    link.feed.confirm(topic, self.writes.latest());
                }
                continue;
            }

            // `None` when the client names a place that is not one of ours.
            let from = match &last_seen {
                Some(smid) => Position::from_smid(smid),
                None => Some(stored.map_or(head, |stored| stored.began)),
            };
            // SUB_OK waits until the subscription would survive a crash.
            let began = stored.map_or(from.unwrap_or(head), |stored| stored.began);
            let present = !topic.starts_with(PRESENCE_PREFIX)
                && self.config.presence_prefixes.iter().any(|prefix| topic.starts_with(prefix));
            let subscription = Subscription { began, present, revoked: false };
            self.writes.wanted |= self.subscriptions.set(&topic, Some(subscription));
            let write = self.writes.latest();
            match from {
                Some(from) if from == head => {
                    link.feed.follow(topic.clone(), head);
                    if !restored {
                        link.feed.announce(topic, SubStatus::Ok, write);
                    }
                }
                Some(from) if !restored => link.feed.replay(topic, from, head, write),
                _ => {
                    link.feed.follow(topic.clone(), head);
                    link.feed.announce(topic, SubStatus::Lost, write);
                }
            }
        }
    }

    /// A topic has come to `head`, lately by these runs. Any number of them may be missing or
    /// repeated: the session reads from the log whatever it lacks.
    pub fn handle_published(&mut self, topic: &ByteString, runs: &[Run], head: Position) {
        if let Some(link) = &mut self.link {
            link.feed.offer(topic, runs, head, self.config.limits.max_queued_publication_bytes);
        }
    }

    /// Offers [volatile](Run::encode_volatile) publications for the position `at`. They are
    /// dropped unless the connection is exactly there and has room.
    pub fn handle_volatile(&mut self, topic: &ByteString, at: Position, envelope: &Bytes) {
        if let Some(link) = self.link.as_mut().filter(|link| !link.gate.is_shut()) {
            let room = self.config.limits.max_queued_publication_bytes;
            link.feed.offer_volatile(topic, at, envelope, room);
        }
    }

    /// The bytes of publications that wait to be [transmitted](Self::poll_transmit).
    pub fn queued_publication_bytes(&self) -> usize {
        self.link.as_ref().map_or(0, |link| link.feed.queued_bytes())
    }

    /// Whether publications have called for more than transmitting: a topic's log has to be read,
    /// or a new credential.
    pub fn publications_need_input(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.feed.is_behind() || link.gate.is_shut())
    }

    /// Has every subscription authorised again, because the credential has changed.
    pub fn recheck_subscriptions(&mut self) {
        if let Some(link) = &mut self.link
            && self.subscriptions.topics().len() > 0
            && !matches!(link.hold.front(), Some(Held::RecheckSubscriptions))
        {
            link.hold.push_front(Held::RecheckSubscriptions);
        }
    }

    /// The topics that the session subscribes to.
    pub fn topics(&self) -> impl Iterator<Item = &ByteString> {
        let is_kept = |topic: &&_| self.subscriptions.get(topic).is_some_and(|s| !s.revoked);
        self.subscriptions.topics().filter(is_kept)
    }

    /// A client that is not following the topic just now is told when it next would.
    pub(super) fn revoke(&mut self, topic: ByteString) {
        match self.link.as_mut().filter(|link| link.feed.follows(&topic)) {
            Some(link) => {
                self.subscriptions.set(&topic, None);
                link.feed.unfollow(&topic);
                link.feed.announce(topic.clone(), SubStatus::NoAuth, 0);
                link.revoked.push(topic);
            }
            None => {
                let revoked = |stored| Subscription { revoked: true, ..stored };
                let revoked = self.subscriptions.get(&topic).map(revoked);
                self.subscriptions.set(&topic, revoked);
            }
        }
    }

    /// The result of [`Action::ReadTopic`]: what followed or, if the log cannot continue from
    /// there, the head that the store has now.
    pub fn handle_topic_read(&mut self, result: Result<Vec<Run>, Position>) {
        if let Some(link) = &mut self.link {
            link.feed.handle_read(result);
        }
    }
}

fn subscribe(subs: &[Sub]) -> Option<Action> {
    (!subs.is_empty()).then(|| Action::Subscribe(subs.iter().map(|s| s.topic.clone()).collect()))
}
