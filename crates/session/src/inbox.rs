//! The client's messages, from arrival until ACK2: what makes a duplicate recognisable.

use std::borrow::Cow;

use bytes::Bytes;
use matssocket_protocol::{MessageId, Settlement};
use serde::{Deserialize, Serialize};

use crate::journal::{Changed, Journaled, Record};
use crate::limits::Limits;
use crate::message_map::MessageMap;
use crate::outcome::{MessageKey, Outcome};
use crate::stored::StoredWriter;

/// Longer than a client's longest RETRY timer (129 s), even in a throttled background tab.
const RETRY_MEMORY_MS: u64 = 15 * 60 * 1000;

/// A reply this small costs less in memory than as a row of its own.
const UNPARKED_BYTES: usize = 96;

/// How many messages that share a `cmid` an ACK2 looks at. Real clients make two at most.
const NAMESAKES: usize = 8;

const RECORD_BYTES: usize = 20;

/// Towards the limits, this much of an entry's own text counts as another entry.
const BYTES_PER_SHARE: usize = 64;

#[derive(Default)]
pub(crate) struct Inbox {
    entries: MessageMap<Entry>,
    changed: Changed<MessageKey>,
    totals: Totals,
    next_parking_id: u64,
    unpark: Vec<u64>,
}

#[derive(Default)]
struct Entry {
    memory: Memory,
    /// It is waiting for its handler, or in it.
    active: bool,
    /// The write that stores `memory`.
    write: u64,
    /// The connection that sent it last. No other is answered, since another client object may
    /// mean something else by the same `cmid`.
    asked_on: u32,
    /// Its forwarded reply is in the outbox, which makes an ACK needless.
    replied: bool,
}

/// What is stored about a message.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Memory {
    kept: Option<Kept>,
    /// It was answered RETRY. A client does not cancel that timer, so a copy may follow ACK2.
    retried_at: Option<u64>,
    /// ACK2 has come, and only `retried_at` keeps it here.
    confirmed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Kept {
    Whole(Outcome),
    Parked { settlement: Settlement, id: u64, bytes: usize },
}

pub(crate) enum Arrival {
    New,
    /// A copy of one that is being handled, and will be answered.
    Active,
    /// A copy of one that has been handled. The answer may leave once that write is committed.
    Settled(Kept, u64),
}

#[derive(Clone, Copy, Default)]
struct Totals {
    weight: usize,
    outcomes: usize,
    retried: usize,
    parkable_bytes: usize,
    parked_bytes: u64,
}

impl Entry {
    fn awaits_ack2(&self) -> bool {
        !self.active && self.memory.kept.is_some() && !self.memory.confirmed
    }
}

impl Memory {
    fn is_stored(&self) -> bool {
        self.kept.is_some() || self.retried_at.is_some()
    }

    fn parkable_bytes(&self) -> usize {
        match &self.kept {
            Some(Kept::Whole(Outcome::Replied(_, json))) if json.len() > UNPARKED_BYTES => {
                json.len()
            }
            _ => 0,
        }
    }

    #[inline]
    fn totals(&self, key: &MessageKey) -> Totals {
        let (body, parked_bytes) = match &self.kept {
            Some(Kept::Whole(outcome)) => (outcome.body_len(), 0),
            // Damaged data may claim any size.
            Some(Kept::Parked { bytes, .. }) => {
                (0, u32::try_from(*bytes).unwrap_or(u32::MAX).into())
            }
            None => (0, 0),
        };
        let parkable_bytes = self.parkable_bytes();
        let id = key.cmid.heap_bytes();
        let shares = |counts, bytes| if counts { 1 + bytes / BYTES_PER_SHARE } else { 0 };
        Totals {
            weight: if self.is_stored() { RECORD_BYTES + id + body } else { 0 },
            outcomes: shares(self.kept.is_some() && !self.confirmed, id + body - parkable_bytes),
            retried: shares(self.retried_at.is_some(), id),
            parkable_bytes,
            parked_bytes,
        }
    }
}

impl Totals {
    fn exchange(&mut self, old: Self, new: Self) {
        self.weight = self.weight + new.weight - old.weight;
        self.outcomes = self.outcomes + new.outcomes - old.outcomes;
        self.retried = self.retried + new.retried - old.retried;
        self.parkable_bytes = self.parkable_bytes + new.parkable_bytes - old.parkable_bytes;
        self.parked_bytes = self.parked_bytes + new.parked_bytes - old.parked_bytes;
    }
}

impl Inbox {
    pub(crate) fn restore(&mut self, key: MessageKey, memory: Memory) {
        if let Some(Kept::Parked { id, .. }) = memory.kept {
            self.next_parking_id = self.next_parking_id.max(id.wrapping_add(1));
        }
        self.update(&key, |entry| entry.memory = memory);
    }

    pub(crate) fn is_full(&self, limits: &Limits) -> bool {
        self.totals.outcomes >= limits.max_remembered
            || self.totals.parked_bytes >= limits.max_parked_bytes as u64
    }

    /// A new message is active from here on.
    pub(crate) fn arrive(&mut self, key: &MessageKey, connection: u32) -> Arrival {
        let entry = self.entries.get_or_default(key);
        entry.asked_on = connection;
        match &entry.memory.kept {
            _ if entry.active => Arrival::Active,
            Some(kept) => {
                entry.replied = false;
                Arrival::Settled(kept.clone(), entry.write)
            }
            None => {
                entry.active = true;
                Arrival::New
            }
        }
    }

    pub(crate) fn expect(&mut self, messages: usize) {
        self.entries.expect(messages);
    }

    /// Ends an active message with no trace, and says which connection asked for it.
    pub(crate) fn abandon(&mut self, key: &MessageKey) -> u32 {
        let end = |entry: &mut Entry| {
            entry.active = false;
            entry.asked_on
        };
        self.update(key, end).0
    }

    /// Ends an active message with an outcome, and says which connection asked for it.
    pub(crate) fn settle(&mut self, key: &MessageKey, outcome: Outcome, write: u64) -> u32 {
        self.change(key, |entry| {
            entry.active = false;
            entry.memory.kept = Some(Kept::Whole(outcome));
            entry.write = write;
            entry.asked_on
        })
    }

    /// Takes in an outcome that is stored already, though not in the journal.
    pub(crate) fn adopt(&mut self, key: &MessageKey, outcome: Outcome) {
        self.change(key, |entry| entry.memory.kept = Some(Kept::Whole(outcome)));
    }

    pub(crate) fn kept(&self, key: &MessageKey) -> Option<&Kept> {
        self.entries.get(key)?.memory.kept.as_ref()
    }

    /// Ends an active message with RETRY. Returns `false` if too many of those are remembered.
    pub(crate) fn retry(&mut self, key: &MessageKey, now: u64, limits: &Limits) -> bool {
        let is_remembered =
            self.entries.get(key).is_some_and(|entry| entry.memory.retried_at.is_some());
        if !is_remembered && self.totals.retried >= limits.max_retried {
            self.forget_old_retries(now);
            // Having to free half keeps the search from being repeated for every message.
            if self.totals.retried > limits.max_retried / 2 {
                self.abandon(key);
                return false;
            }
        }
        self.change(key, |entry| {
            entry.active = false;
            entry.memory.retried_at = Some(now);
        });
        true
    }

    /// Only done for lack of room: a client that slept may send its late copy days after.
    fn forget_old_retries(&mut self, now: u64) {
        let is_old = |memory: &Memory| {
            memory.retried_at.is_some_and(|at| now.saturating_sub(at) > RETRY_MEMORY_MS)
        };
        for key in self.keys_where(|entry| is_old(&entry.memory)) {
            self.change(&key, |entry| match entry.memory.confirmed {
                true => entry.memory = Memory::default(),
                false => entry.memory.retried_at = None,
            });
        }
    }

    /// Handles an ACK2. It counts only for an outcome that the client can have heard of.
    pub(crate) fn confirm(&mut self, cmid: &MessageId, connection: u32, committed: u64) {
        let (mut count, mut asked_here, mut asked_elsewhere) = (0, None, None);
        for (fingerprint, entry) in self.entries.named(cmid).take(NAMESAKES) {
            count += 1;
            if entry.awaits_ack2() && entry.write <= committed {
                if entry.asked_on != connection {
                    asked_elsewhere = Some(fingerprint);
                } else {
                    asked_here = Some(fingerprint);
                }
            }
        }
        let Some(fingerprint) = asked_here.or(asked_elsewhere.filter(|_| count == 1)) else {
            return;
        };
        self.forget(&MessageKey { cmid: cmid.clone(), fingerprint });
    }

    /// Takes as confirmed all that this connection has not asked about again.
    pub(crate) fn forget_unasked(&mut self, connection: u32) {
        for key in self.keys_where(|entry| entry.awaits_ack2() && entry.asked_on != connection) {
            self.forget(&key);
        }
    }

    fn forget(&mut self, key: &MessageKey) {
        let forgotten = self.change(key, |entry| {
            let memory = &mut entry.memory;
            memory.confirmed = memory.retried_at.is_some();
            let stand_in = memory.confirmed.then_some(Kept::Whole(Outcome::Accepted));
            std::mem::replace(&mut memory.kept, stand_in)
        });
        if let Some(Kept::Parked { id, .. }) = forgotten {
            self.unpark.push(id);
        }
    }

    pub(crate) fn note_reply(&mut self, key: &MessageKey) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.replied = true;
        }
    }

    pub(crate) fn awaits_reply(&self, key: &MessageKey) -> bool {
        self.entries.get(key).is_some_and(|entry| !entry.replied)
    }

    /// Moves direct replies out of memory if they take too much of it. Returns the replies to
    /// store, and the ids of those that are no longer needed.
    pub(crate) fn take_parking(&mut self, limits: &Limits) -> (Vec<(u64, Bytes)>, Vec<u64>) {
        let mut park = Vec::new();
        if self.totals.parkable_bytes > limits.max_remembered_bytes {
            for key in self.keys_where(|entry| !entry.active && entry.memory.parkable_bytes() > 0) {
                let id = self.next_parking_id;
                self.next_parking_id = id.wrapping_add(1);
                self.change(&key, |entry| {
                    if let Some(Kept::Whole(Outcome::Replied(settlement, json))) =
                        entry.memory.kept.take()
                    {
                        entry.memory.kept =
                            Some(Kept::Parked { settlement, id, bytes: json.len() });
                        park.push((id, Bytes::copy_from_slice(json.as_bytes())));
                    }
                });
            }
        }
        (park, std::mem::take(&mut self.unpark))
    }

    fn keys_where(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<MessageKey> {
        self.entries.iter().filter(|(_, entry)| wanted(entry)).map(|(key, _)| key).collect()
    }

    /// [`update`](Self::update), for a change that the journal must have.
    fn change<R>(&mut self, key: &MessageKey, edit: impl FnOnce(&mut Entry) -> R) -> R {
        let (result, weight) = self.update(key, edit);
        self.changed.note(key.clone(), weight.max(RECORD_BYTES));
        result
    }

    /// Edits an entry, keeps the totals right, and drops the entry if nothing is left of it. Also
    /// gives the weight of its record.
    #[inline]
    fn update<R>(&mut self, key: &MessageKey, edit: impl FnOnce(&mut Entry) -> R) -> (R, usize) {
        let entry = self.entries.get_or_default(key);
        let before = entry.memory.totals(key);
        let result = edit(entry);
        let after = entry.memory.totals(key);
        self.totals.exchange(before, after);
        if !entry.active && !entry.memory.is_stored() {
            self.entries.remove(key);
        }
        (result, after.weight)
    }
}

impl Journaled for Inbox {
    fn weights(&self) -> (usize, usize) {
        (self.totals.weight, self.changed.weight())
    }

    fn write(&mut self, all: bool, out: &mut StoredWriter) {
        let changed = self.changed.take();
        if all {
            for (key, entry) in self.entries.iter().filter(|(_, entry)| entry.memory.is_stored()) {
                out.push(&Record::Message(Cow::Owned(key), Cow::Borrowed(&entry.memory)));
            }
            return;
        }
        for key in changed {
            match self.entries.get(&key).filter(|entry| entry.memory.is_stored()) {
                Some(entry) => {
                    out.push(&Record::Message(Cow::Owned(key), Cow::Borrowed(&entry.memory)));
                }
                None => out.push(&Record::MessageGone(key)),
            }
        }
    }
}
