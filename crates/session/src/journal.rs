//! A session's stored form: records that are appended, until a fresh copy is the cheaper write.

use std::borrow::Cow;

use matssocket_protocol::{ByteString, MessageId};
use serde::{Deserialize, Serialize};

use crate::inbox::Memory;
use crate::outbox::Pending;
use crate::outcome::MessageKey;
use crate::stored::StoredWriter;
use crate::subscriptions::Subscription;
use crate::write::JournalWrite;

/// A stored format: variants are only ever added, at the end.
#[derive(Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    Message(Cow<'a, MessageKey>, Cow<'a, Memory>),
    MessageGone(MessageKey),
    Push(Cow<'a, Pending>),
    PushGone(MessageId),
    Subscription(ByteString, Option<Subscription>),
    /// This push and all before it have been sent.
    SentThrough(MessageId),
}

/// A part of a session that is kept in the journal.
pub(crate) trait Journaled {
    /// About how many bytes all its records take, and how many the changed ones take.
    fn weights(&self) -> (usize, usize);

    /// Writes all its records or only the changed ones, and from then on counts none as changed.
    fn write(&mut self, all: bool, out: &mut StoredWriter);
}

/// The keys of one part's records that changed since the last write.
pub(crate) struct Changed<K> {
    keys: Vec<K>,
    weight: usize,
}

impl<K> Default for Changed<K> {
    fn default() -> Self {
        Self { keys: Vec::new(), weight: 0 }
    }
}

impl<K> Changed<K> {
    pub(crate) fn note(&mut self, key: K, weight: usize) {
        // Few sessions have more than two changes in a write, but those that do have many.
        if self.keys.len() == self.keys.capacity() {
            match self.keys.len() {
                0 => self.keys.reserve_exact(2),
                _ => self.keys.reserve(30),
            }
        }
        self.keys.push(key);
        self.weight += weight.max(1);
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn take(&mut self) -> Vec<K> {
        std::mem::take(self).keys
    }
}

/// What an appended entry costs beyond its bytes: a row now, and its deletion later.
const ENTRY_COST: usize = 1024;

/// On its way into a store, an entry is in memory several times over.
const SMALL_COPY_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(crate) struct Journal {
    /// The cost of what the store holds.
    stored: usize,
}

impl Journal {
    pub(crate) fn restored(entries: &[bytes::Bytes]) -> Self {
        Self { stored: entries.iter().map(|entry| entry.len() + ENTRY_COST).sum() }
    }

    /// A fresh copy is written when it is small and costs at most twice the change, or when half of
    /// what is stored is dead. So the bytes written stay in proportion to the changes.
    pub(crate) fn write(
        &mut self,
        mut parts: [Option<&mut dyn Journaled>; 3],
    ) -> Option<JournalWrite> {
        let (live, changed) = parts
            .iter()
            .flatten()
            .map(|part| part.weights())
            .fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
        if changed == 0 {
            return None;
        }
        let appended = changed + ENTRY_COST;
        let copy =
            live <= (2 * appended).min(SMALL_COPY_BYTES) || self.stored + appended > 2 * live;

        // With room to spare, since the weights are estimates and growing would copy it all.
        let bytes = if copy { live } else { changed };
        let mut out = StoredWriter::with_capacity(bytes + bytes / 4);
        for part in parts.iter_mut().flatten() {
            part.write(copy, &mut out);
        }
        let entry = out.finish().into();
        if copy {
            self.stored = live;
            Some(JournalWrite::Replace(entry))
        } else {
            self.stored += appended;
            Some(JournalWrite::Append(entry))
        }
    }
}
