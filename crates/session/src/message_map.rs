//! A map from messages, which also finds them by `cmid` alone.

use std::collections::{BTreeMap, VecDeque};

use matssocket_protocol::MessageId;

use crate::outcome::MessageKey;

/// How many numbers a client may skip and still continue a run.
const LONGEST_SKIP: u64 = 8;

/// Clients count their messages and confirm them in about that order, so most are found by position.
///
/// A message only ever moves from the run to `others`, which bounds the work whatever its ids are.
pub(crate) struct MessageMap<T> {
    /// Messages numbered from `first` on, each with its fingerprint. Neither end is a gap.
    run: VecDeque<Option<(u64, T)>>,
    first: u64,
    gaps: usize,
    others: BTreeMap<MessageKey, T>,
}

impl<T> Default for MessageMap<T> {
    fn default() -> Self {
        Self { run: VecDeque::new(), first: 0, gaps: 0, others: BTreeMap::new() }
    }
}

impl<T: Default> MessageMap<T> {
    /// Where the run has, or would have, this id.
    #[inline]
    fn place(&self, cmid: &MessageId) -> Option<usize> {
        usize::try_from(cmid.as_u64()?.checked_sub(self.first)?).ok()
    }

    /// Where the run has this very message.
    #[inline]
    fn find(&self, key: &MessageKey) -> Option<usize> {
        let place = self.place(&key.cmid)?;
        (self.run.get(place)?.as_ref()?.0 == key.fingerprint).then_some(place)
    }

    pub(crate) fn get(&self, key: &MessageKey) -> Option<&T> {
        match self.find(key) {
            Some(place) => self.run[place].as_ref().map(|(_, value)| value),
            None => self.others.get(key),
        }
    }

    pub(crate) fn get_mut(&mut self, key: &MessageKey) -> Option<&mut T> {
        match self.find(key) {
            Some(place) => self.run[place].as_mut().map(|(_, value)| value),
            None => self.others.get_mut(key),
        }
    }

    #[inline]
    pub(crate) fn get_or_default(&mut self, key: &MessageKey) -> &mut T {
        match self.find(key).or_else(|| self.make_place(key)) {
            Some(place) => {
                &mut self.run[place].get_or_insert_with(|| (key.fingerprint, T::default())).1
            }
            None => self.others.entry(key.clone()).or_default(),
        }
    }

    /// Extends the run to a new message, or starts another with it. One that finds its number
    /// taken stays outside.
    fn make_place(&mut self, key: &MessageKey) -> Option<usize> {
        let number = key.cmid.as_u64().filter(|_| !self.others.contains_key(key))?;
        let length = self.run.len() as u64;
        match number.checked_sub(self.first).filter(|_| length > 0) {
            Some(place) if place < length => {
                self.run[place as usize].is_none().then(|| self.gaps -= 1)?;
            }
            Some(place) if place - length <= LONGEST_SKIP => {
                self.gaps += (place - length) as usize;
                self.run.resize_with(place as usize + 1, || None);
                self.close_gaps();
            }
            _ => {
                while !self.run.is_empty() {
                    self.move_out_first();
                }
                self.first = number;
                self.run.push_back(None);
            }
        }
        self.place(&key.cmid)
    }

    pub(crate) fn remove(&mut self, key: &MessageKey) {
        let Some(place) = self.find(key) else {
            self.others.remove(key);
            if self.others.is_empty() {
                // An emptied map keeps its root node.
                self.others = BTreeMap::new();
            }
            return;
        };
        self.run[place] = None;
        self.gaps += 1;
        while self.run.pop_back_if(|slot| slot.is_none()).is_some() {
            self.gaps -= 1;
        }
        self.skip_leading_gaps();
        self.close_gaps();
        // An idle session should not pay for a busy past.
        if self.run.is_empty() {
            self.run = VecDeque::new();
        } else if self.run.len() * 64 < self.run.capacity() {
            self.run.shrink_to(2 * self.run.len());
        }
    }

    /// Keeps messages that linger from holding the run open behind them.
    fn close_gaps(&mut self) {
        while self.gaps > self.run.len() / 2 + 4 * LONGEST_SKIP as usize {
            self.move_out_first();
        }
    }

    fn move_out_first(&mut self) {
        if let Some((fingerprint, value)) = self.run[0].take() {
            self.others.insert(MessageKey { cmid: self.first.into(), fingerprint }, value);
            self.gaps += 1;
        }
        self.skip_leading_gaps();
    }

    fn skip_leading_gaps(&mut self) {
        while self.gaps > 0 && self.run.pop_front_if(|slot| slot.is_none()).is_some() {
            self.gaps -= 1;
            self.first = self.first.wrapping_add(1);
        }
    }

    /// The fingerprints and values of the messages with this `cmid`.
    pub(crate) fn named(&self, cmid: &MessageId) -> impl Iterator<Item = (u64, &T)> {
        let in_run = self.place(cmid).and_then(|place| self.run.get(place)?.as_ref());
        let others = (!self.others.is_empty()).then(|| {
            let key = |fingerprint| MessageKey { cmid: cmid.clone(), fingerprint };
            self.others.range(key(0)..=key(u64::MAX))
        });
        let others = others.into_iter().flatten().map(|(key, value)| (key.fingerprint, value));
        in_run.map(|(fingerprint, value)| (*fingerprint, value)).into_iter().chain(others)
    }

    /// In an order that, inserted again, leaves the latest messages in the run.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (MessageKey, &T)> {
        let run = self.run.iter().enumerate().filter_map(|(place, slot)| {
            let (fingerprint, value) = slot.as_ref()?;
            let cmid = (self.first + place as u64).into();
            Some((MessageKey { cmid, fingerprint: *fingerprint }, value))
        });
        self.others.iter().map(|(key, value)| (key.clone(), value)).chain(run)
    }

    /// Makes room in an empty map, which would otherwise grow in several steps.
    pub(crate) fn expect(&mut self, messages: usize) {
        if self.run.is_empty() {
            self.run.reserve_exact(messages.min(64));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Inserts and removes the keys that `key` makes of the step and a random number.
    fn check(key: impl Fn(u64, u64) -> (MessageId, u64)) {
        let (mut map, mut plain) = (MessageMap::<u64>::default(), BTreeMap::new());
        for step in 0..3000_u64 {
            let random = xxhash_rust::xxh3::xxh3_64(&step.to_le_bytes());
            let (cmid, fingerprint) = key(step, random >> 8);
            let key = MessageKey { cmid, fingerprint };
            assert_eq!(map.get(&key), plain.get(&key));
            if random % 8 < 3 {
                let old = std::mem::replace(map.get_or_default(&key), step);
                assert_eq!(old, plain.insert(key.clone(), step).unwrap_or(0));
            } else {
                map.remove(&key);
                plain.remove(&key);
            }
            assert_eq!(BTreeMap::from_iter(map.iter().map(|(key, value)| (key, *value))), plain);
            let sharing = plain.keys().filter(|other| other.cmid == key.cmid);
            assert_eq!(map.named(&key.cmid).count(), sharing.count());
            assert_eq!(map.gaps, map.run.iter().filter(|slot| slot.is_none()).count());
            assert!(map.run.len() <= 2 * plain.len() + 65);
        }
    }

    #[test]
    fn it_agrees_with_a_plain_map_whatever_ids_are_shared() {
        check(|_, random| ((random % 5).into(), (random >> 8) % 3));
        check(|_, random| (["a", "7", "07"][random as usize % 3].into(), (random >> 8) % 3));
    }

    #[test]
    fn it_agrees_with_a_plain_map_however_ids_are_counted() {
        check(|step, random| ((step / 8 + random % 10).into(), 0));
        check(|step, _| ((step * 2).into(), 0));
        check(|step, random| ((step / 4 + random % 200).into(), 0));
        check(|_, random| ((u64::MAX - 5).wrapping_add(random % 12).into(), 0));
    }

    #[test]
    fn a_message_that_lingers_does_not_keep_room_for_all_after_it() {
        let key = |cmid: u64| MessageKey { cmid: cmid.into(), fingerprint: 0 };
        let mut map = MessageMap::<u64>::default();
        *map.get_or_default(&key(0)) = 7;
        for cmid in 1..1000 {
            map.get_or_default(&key(cmid + 1));
            map.remove(&key(cmid));
        }
        assert_eq!((map.get(&key(0)), map.run.len()), (Some(&7), 1));
    }
}
