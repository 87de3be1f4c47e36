//! The memory store's topic logs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;

use matssocket_protocol::ByteString;
use matssocket_session::Position;

use super::{from, pop_aged};
use crate::plan::{self, TopicPage, has_aged};
use crate::record::{PublicationRecord, Record, TopicRecord};
use crate::{History, Policy, Publication, Published, StoredTopic, TopicRead};

#[derive(Default)]
pub(super) struct Topics {
    logs: BTreeMap<ByteString, Log>,
    by_last_use: Timeline,
    by_oldest_entry: Timeline,
    /// When topics were published to. Each is checked against the limits once that is old enough.
    unchecked: Timeline,
    /// If none, each is drawn at random.
    pub(super) next_generation: Option<u32>,
}

type Timeline = BTreeSet<(u64, ByteString)>;

pub(super) struct Log {
    name: ByteString,
    pub(super) head: Position,
    last_use: u64,
    entries: VecDeque<(u64, Publication)>,
    payload_bytes: u64,
}

impl Topics {
    pub(super) fn open(&mut self, topic: &str, now: u64) -> &mut Log {
        if !self.logs.contains_key(topic) {
            // A copy, since the original may keep a whole frame alive.
            let name = ByteString::from(topic);
            let (mut head, entries) = (plan::new_log(), VecDeque::new());
            if let Some(next) = &mut self.next_generation {
                head.generation = std::mem::replace(next, next.wrapping_add(1));
            }
            let log = Log { name: name.clone(), head, last_use: now, entries, payload_bytes: 0 };
            self.by_last_use.insert((now, name.clone()));
            self.logs.insert(name, log);
        }
        let log = self.logs.get_mut(topic).expect("it was created if it was missing");
        if log.last_use != now {
            self.by_last_use.remove(&(log.last_use, log.name.clone()));
            self.by_last_use.insert((now, log.name.clone()));
            log.last_use = now;
        }
        log
    }

    pub(super) fn publish(
        &mut self,
        topic: ByteString,
        entries: Vec<Publication>,
        now: u64,
    ) -> Published {
        let log = self.open(&topic, now);
        let (name, after, was_empty) = (log.name.clone(), log.head, log.entries.is_empty());
        log.head = after.advanced(entries.len());
        for entry in &entries {
            log.payload_bytes += entry.payload.len() as u64;
            log.entries.push_back((now, entry.clone()));
        }
        if was_empty {
            self.by_oldest_entry.insert((now, name.clone()));
        }
        self.unchecked.insert((now, name));
        Published { topic, after, entries }
    }

    pub(super) fn head(&self, topic: &str) -> Option<Position> {
        self.logs.get(topic).map(|log| log.head)
    }

    pub(super) fn read(&self, topic: &str, after: Position, max_bytes: usize) -> TopicRead {
        let Some(log) = self.logs.get(topic) else { return TopicRead::Lost };
        let mut page = TopicPage::new(Some(log.head), after, max_bytes);
        let trimmed = log.head.offset - log.entries.len() as u64;
        let mut index = after.offset.saturating_sub(trimmed);
        while page.wants_more()
            && let Some((_, entry)) = log.entries.get(index as usize)
        {
            index += 1;
            page.add(trimmed + index, entry.clone());
        }
        page.finish()
    }

    /// Drops idle topics, and trims the others.
    pub(super) fn tidy(&mut self, policy: &Policy, now: u64) {
        let history = &policy.history;
        while let Some(topic) = pop_aged(&mut self.by_last_use, policy.topic_lifetime, now) {
            if let Some(oldest) = self.logs.remove(&topic).and_then(|log| log.oldest_entry()) {
                self.by_oldest_entry.remove(&oldest);
            }
        }
        let max_age = history.max_age.max(history.min_age);
        while let Some(topic) = pop_aged(&mut self.unchecked, history.min_age, now)
            .or_else(|| pop_aged(&mut self.by_oldest_entry, max_age, now))
        {
            let Some(log) = self.logs.get_mut(&topic) else { continue };
            if let Some(oldest) = log.oldest_entry() {
                self.by_oldest_entry.remove(&oldest);
            }
            log.trim(history, now);
            self.by_oldest_entry.extend(log.oldest_entry());
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.logs.len() as u64
    }

    pub(super) fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Vec<StoredTopic> {
        let start = match after {
            Some(after) if after >= prefix => from(Some(after)),
            _ => (Bound::Included(prefix), Bound::Unbounded),
        };
        let logs = self.logs.range::<str, _>(start).map(|(_, log)| log);
        logs.take_while(|log| log.name.starts_with(prefix)).take(limit).map(Log::stored).collect()
    }

    pub(super) fn export(&self, records: &mut Vec<Record>) {
        for log in self.logs.values() {
            let StoredTopic { name, floor, head } = log.stored();
            let (generation, used_at) = (head.generation, log.last_use);
            let (floor, head) = (floor.offset, head.offset);
            records.push(Record::Topic(TopicRecord { name, generation, floor, head, used_at }));
            for (offset, (published_at, entry)) in (floor + 1..).zip(log.entries.iter().cloned()) {
                let topic = log.name.clone();
                let record = PublicationRecord { topic, offset, published_at, entry };
                records.push(Record::Publication(record));
            }
        }
    }

    /// Adds a log as it was at its floor, and says whether it is new.
    pub(super) fn import(&mut self, topic: &TopicRecord) -> bool {
        let is_new = !self.logs.contains_key(&topic.name);
        self.open(&topic.name, topic.used_at).head =
            Position { generation: topic.generation, offset: topic.floor };
        is_new
    }

    pub(super) fn import_entry(&mut self, record: PublicationRecord) {
        let Some(last_use) = self.logs.get(&record.topic).map(|log| log.last_use) else { return };
        self.publish(record.topic.clone(), vec![record.entry], record.published_at);
        self.open(&record.topic, last_use);
    }
}

impl Log {
    fn stored(&self) -> StoredTopic {
        let floor = Position { offset: self.head.offset - self.entries.len() as u64, ..self.head };
        StoredTopic { name: self.name.clone(), floor, head: self.head }
    }

    fn oldest_entry(&self) -> Option<(u64, ByteString)> {
        self.entries.front().map(|&(published, _)| (published, self.name.clone()))
    }

    fn trim(&mut self, history: &History, now: u64) {
        while let Some((published, entry)) = self.entries.front()
            && has_aged(*published, history.min_age, now)
            && (has_aged(*published, history.max_age, now)
                || self.entries.len() as u64 > history.max_count
                || self.payload_bytes > history.max_bytes)
        {
            self.payload_bytes -= entry.payload.len() as u64;
            self.entries.pop_front();
        }
        self.entries.shrink_to(self.entries.len() * 4);
    }
}
