//! Pushes, from the store's parcels until the client has acknowledged or answered them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use matssocket_protocol::{ByteString, MessageId};
use serde::{Deserialize, Serialize};

use crate::journal::{Changed, Journaled, Record};
use crate::push::{Fate, Push, PushKind, ReplyTo};
use crate::send_queue::SendQueue;
use crate::sparse::part;
use crate::stored::StoredWriter;
use crate::write::Backlog;

const GONE_RECORD_BYTES: usize = 24;

#[derive(Default)]
pub(crate) struct Outbox {
    queue: SendQueue<Pending>,
    changed: Changed<MessageId>,
    weight: usize,
    /// The part that the store's limit does not refuse, and the session has to keep in check.
    replies: Backlog,
    requests: usize,
    deadlines: BTreeSet<(u64, MessageId)>,
    settled: Backlog,
    undelivered: Vec<(Push, Fate)>,
    /// Counts sends, and names the latest that the client has acknowledged.
    sends: u64,
    acknowledged_send: u64,
    /// Sending is not worth a write. It is recorded when the session is let go, and whoever finds
    /// that it was not let go takes everything as possibly sent.
    sent_unrecorded: bool,
    sent_through: Option<Box<MessageId>>,
}

/// What is stored about a push.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pending {
    push: Push,
    sent: bool,
    failed_attempts: u32,
    /// A request that the client has acknowledged, and has yet to answer.
    acknowledged: bool,
    /// A reply to it is being handled.
    #[serde(skip)]
    answering: bool,
    /// Which send it was, if the current connection has had it.
    #[serde(skip)]
    send: Option<u64>,
}

part!(Outbox, |outbox| outbox.queue.is_empty()
    && outbox.weights() == (0, 0)
    && outbox.settled == Backlog::default()
    && outbox.undelivered.is_empty());

impl Outbox {
    pub(crate) fn restore(&mut self, pending: Pending) {
        let push = &pending.push;
        if let Some(old) = self.get(&push.smid).cloned() {
            self.discount(&old);
        }
        self.weight += push.weight() as usize;
        match push.kind {
            PushKind::Reply(_) => self.replies += Backlog::of(push),
            PushKind::Request { .. } => self.requests += 1,
            PushKind::Send { .. } => {}
        }
        self.deadlines.extend(push.expires_at.map(|at| (at, push.smid.clone())));
        self.queue.push(push.smid.clone(), pending);
    }

    pub(crate) fn restore_removal(&mut self, smid: &MessageId) -> Option<Push> {
        let push = self.queue.remove(smid)?.push;
        self.discount(&push);
        Some(push)
    }

    fn discount(&mut self, push: &Push) {
        self.weight -= push.weight() as usize;
        match push.kind {
            PushKind::Reply(_) => self.replies -= Backlog::of(push),
            PushKind::Request { .. } => self.requests -= 1,
            PushKind::Send { .. } => {}
        }
        if let Some(at) = push.expires_at {
            self.deadlines.remove(&(at, push.smid.clone()));
        }
    }

    pub(crate) fn add(&mut self, push: Push) {
        self.changed.note(push.smid.clone(), push.weight() as usize);
        self.restore(Pending {
            push,
            sent: false,
            failed_attempts: 0,
            acknowledged: false,
            answering: false,
            send: None,
        });
    }

    pub(crate) fn assume_sent(&mut self) {
        for pending in self.queue.iter_mut() {
            self.sent_unrecorded |= !std::mem::replace(&mut pending.sent, true);
            pending.send = Some(self.sends);
        }
    }

    pub(crate) fn replies(&self) -> Backlog {
        self.replies
    }

    pub(crate) fn awaits_replies(&self) -> bool {
        self.requests > 0
    }

    /// Has the next write say which pushes have been sent. Those are always the oldest.
    pub(crate) fn record_sends(&mut self) {
        if std::mem::take(&mut self.sent_unrecorded) {
            let last = self.queue.iter().filter(|pending| pending.sent).last();
            self.sent_through = last.map(|pending| Box::new(pending.push.smid.clone()));
        }
    }

    pub(crate) fn restore_sent_through(&mut self, smid: &MessageId) {
        for pending in self.queue.iter_mut() {
            pending.sent = true;
            if pending.push.smid == *smid {
                break;
            }
        }
    }

    pub(crate) fn get(&self, smid: &MessageId) -> Option<&Push> {
        self.queue.get(smid).map(|pending| &pending.push)
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    /// Makes everything unsent for the next connection, and says whether that changed anything.
    ///
    /// The attempt counts against the oldest unacknowledged push, and against those that the client
    /// passed over. The rest may just have been behind those on a bad link.
    pub(crate) fn end_connection(&mut self, max_attempts: u32) -> bool {
        self.queue.rewind();
        let mut failed = Vec::new();
        for pending in self.queue.iter_mut() {
            if let Some(send) = pending.send.take()
                && !pending.acknowledged
                && !pending.answering
                && (failed.is_empty() || send < self.acknowledged_send)
            {
                pending.failed_attempts = pending.failed_attempts.saturating_add(1);
                self.changed.note(pending.push.smid.clone(), pending.push.weight() as usize);
                failed.push((pending.push.smid.clone(), pending.failed_attempts));
            }
        }
        for (smid, _) in failed.iter().filter(|(_, attempts)| *attempts >= max_attempts) {
            self.give_up(smid, Fate::TooManyAttempts);
        }
        !failed.is_empty()
    }

    pub(crate) fn next_deadline(&self) -> Option<u64> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    /// Gives up what has run out of time, and says whether there was any.
    pub(crate) fn expire(&mut self, store_now: u64) -> bool {
        let mut expired = false;
        while self.next_deadline().is_some_and(|at| at <= store_now)
            && let Some((_, smid)) = self.deadlines.pop_first()
        {
            if let Some(&Pending { sent, answering: false, .. }) = self.queue.get(&smid) {
                self.give_up(&smid, Fate::Expired { sent });
                expired = true;
            }
        }
        expired
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.queue.has_unsent()
    }

    pub(crate) fn next_unsent(&mut self) -> Option<Push> {
        loop {
            let pending = self.queue.next_unsent()?;
            if !pending.acknowledged {
                self.sends += 1;
                pending.send = Some(self.sends);
                self.sent_unrecorded |= !std::mem::replace(&mut pending.sent, true);
                return Some(pending.push.clone());
            }
        }
    }

    /// Handles an ACK, and says whether that changed anything.
    pub(crate) fn acknowledge(&mut self, smid: &MessageId) -> bool {
        let Some(pending) = self.queue.get_mut(smid).filter(|pending| !pending.acknowledged) else {
            return false;
        };
        self.acknowledged_send = self.acknowledged_send.max(pending.send.unwrap_or(0));
        if let PushKind::Request { .. } = pending.push.kind {
            pending.acknowledged = true;
            self.changed.note(smid.clone(), pending.push.weight() as usize);
        } else {
            self.remove(smid);
        }
        true
    }

    /// Handles a NACK, and says whether that changed anything.
    pub(crate) fn refuse(&mut self, smid: &MessageId, description: &Option<ByteString>) -> bool {
        if self.queue.get(smid).is_none_or(|pending| pending.acknowledged || pending.answering) {
            return self.acknowledge(smid);
        }
        self.give_up(smid, Fate::Refused(description.clone()));
        true
    }

    /// Where a client's reply goes. Only the first reply to a request goes anywhere.
    pub(crate) fn begin_answer(&mut self, smid: &MessageId) -> Option<Box<ReplyTo>> {
        let pending = self.queue.get_mut(smid)?;
        let PushKind::Request { reply_to, .. } = &pending.push.kind else { return None };
        (!std::mem::replace(&mut pending.answering, true)).then(|| reply_to.clone())
    }

    pub(crate) fn remove(&mut self, smid: &MessageId) -> Option<Push> {
        let push = self.restore_removal(smid)?;
        self.settled += Backlog::of(&push);
        self.changed.note(smid.clone(), GONE_RECORD_BYTES);
        Some(push)
    }

    fn give_up(&mut self, smid: &MessageId, fate: Fate) {
        let push = self.remove(smid);
        self.undelivered.extend(push.map(|push| (push, fate)));
    }

    /// Gives everything up, because the session is ending.
    pub(crate) fn abandon(&mut self) {
        for pending in self.queue.drain() {
            let fate = match pending {
                Pending { acknowledged: true, .. } | Pending { answering: true, .. } => {
                    Fate::Unanswered
                }
                Pending { sent: false, .. } => Fate::NeverSent,
                Pending { .. } => Fate::Unconfirmed,
            };
            self.undelivered.push((pending.push, fate));
        }
    }

    /// What has left since the last call, and which of that did not arrive.
    pub(crate) fn take_departures(&mut self) -> (Backlog, Vec<(Push, Fate)>) {
        (std::mem::take(&mut self.settled), std::mem::take(&mut self.undelivered))
    }
}

impl Journaled for Outbox {
    fn weights(&self) -> (usize, usize) {
        let mark = if self.sent_through.is_some() { GONE_RECORD_BYTES } else { 0 };
        (self.weight, self.changed.weight() + mark)
    }

    fn write(&mut self, all: bool, out: &mut StoredWriter) {
        let (changed, sent_through) = (self.changed.take(), self.sent_through.take());
        if all {
            self.sent_unrecorded = false;
            self.queue.iter().for_each(|pending| out.push(&Record::Push(Cow::Borrowed(pending))));
            return;
        }
        for smid in changed {
            match self.queue.get(&smid) {
                Some(pending) => out.push(&Record::Push(Cow::Borrowed(pending))),
                None => out.push(&Record::PushGone(smid)),
            }
        }
        if let Some(smid) = sent_through {
            out.push(&Record::SentThrough(*smid));
        }
    }
}
