//! One connection's place in each of its topics, and the publications queued for it.
//!
//! A subscriber that keeps up is handed each run as it is published. One that does not (it is
//! slow, or replaying, or its credential has expired) is handed nothing, and reads the topic's log
//! at its own pace. Either way its cursor only moves one publication at a time, or with SUB_LOST.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use matssocket_protocol::{ByteString, FrameWriter, ServerEnvelope, SubStatus};

use crate::gate::Gate;
use crate::position::Position;
use crate::run::{FRAME_TARGET_BYTES, Run};
use crate::sparse::part;

/// Below this, a copy costs less than a frame and a piece of their own.
const LARGE_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(crate) struct Feed {
    cursors: BTreeMap<ByteString, Cursor>,
    queue: VecDeque<Item>,
    queued_bytes: usize,
    /// Topics whose log has to be read, in turn.
    behind: VecDeque<ByteString>,
    /// The read that is under way.
    reading: Option<Box<Reading>>,
}

struct Cursor {
    at: Position,
    /// The newest position heard of.
    head: Position,
    /// The topic is in `behind`, or being read.
    catching_up: bool,
    /// Its SUB is not answered until the log has shown whether it can be replayed. Then the answer
    /// waits for this write.
    unanswered: Option<u64>,
}

struct Reading {
    topic: ByteString,
    after: Position,
    /// The head that had been heard of when the read began.
    heard: Position,
}

enum Item {
    /// It may leave once that write is committed.
    Status(ByteString, SubStatus, u64),
    Publications(Bytes),
}

impl Cursor {
    fn lags(&self) -> bool {
        self.unanswered.is_some() || self.at.is_behind(self.head)
    }
}

part!(Feed, |feed| feed.cursors.is_empty() && feed.queue.is_empty() && feed.reading.is_none());

impl Feed {
    pub(crate) fn follows(&self, topic: &ByteString) -> bool {
        self.cursors.contains_key(topic)
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub(crate) fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    pub(crate) fn announce(&mut self, topic: ByteString, status: SubStatus, write: u64) {
        self.queue.push_back(Item::Status(topic, status, write));
    }

    /// Answers a repeated SUB, unless the answer to the first is still to come.
    pub(crate) fn confirm(&mut self, topic: ByteString, write: u64) {
        if self.cursors.get(&topic).is_some_and(|cursor| cursor.unanswered.is_none()) {
            self.announce(topic, SubStatus::Ok, write);
        }
    }

    /// Follows a topic from its head, saying nothing.
    pub(crate) fn follow(&mut self, topic: ByteString, head: Position) {
        self.cursors.insert(topic, Cursor { at: head, head, catching_up: false, unanswered: None });
    }

    /// Follows a topic from an earlier position, with SUB_OK if the log reaches back to it.
    pub(crate) fn replay(&mut self, topic: ByteString, at: Position, head: Position, write: u64) {
        self.behind.push_back(topic.clone());
        self.cursors.insert(topic, Cursor { at, head, catching_up: true, unanswered: Some(write) });
    }

    pub(crate) fn unfollow(&mut self, topic: &ByteString) {
        if self.cursors.remove(topic).is_some_and(|cursor| cursor.catching_up) {
            self.behind.retain(|behind| behind != topic);
        }
    }

    /// Takes what is new in `runs` if it follows the cursor and there is room, and otherwise notes
    /// that the log has come to `head`.
    pub(crate) fn offer(&mut self, topic: &ByteString, runs: &[Run], head: Position, room: usize) {
        let Some(cursor) = self.cursors.get_mut(topic) else { return };
        cursor.head.advance_to(head);
        if cursor.unanswered.is_none() && self.queued_bytes < room {
            for run in runs {
                if let Some(envelopes) = run.following(cursor.at) {
                    cursor.at = run.end();
                    self.queued_bytes += envelopes.len();
                    self.queue.push_back(Item::Publications(envelopes));
                }
            }
        }
        if cursor.lags() && !std::mem::replace(&mut cursor.catching_up, true) {
            self.behind.push_back(topic.clone());
        }
    }

    pub(crate) fn offer_volatile(
        &mut self,
        topic: &ByteString,
        at: Position,
        envelope: &Bytes,
        room: usize,
    ) {
        let is_there = |cursor: &Cursor| cursor.at == at && cursor.unanswered.is_none();
        if self.queued_bytes < room && self.cursors.get(topic).is_some_and(is_there) {
            self.queued_bytes += envelope.len();
            self.queue.push_back(Item::Publications(envelope.clone()));
        }
    }

    /// The log to read next, and from where.
    pub(crate) fn poll_read(&mut self, room: usize) -> Option<(ByteString, Position)> {
        while self.reading.is_none() && self.queued_bytes < room {
            let topic = self.behind.pop_front()?;
            let Some(cursor) = self.cursors.get_mut(&topic) else { continue };
            cursor.catching_up = cursor.lags();
            if cursor.catching_up {
                let reading =
                    Reading { topic: topic.clone(), after: cursor.at, heard: cursor.head };
                self.reading = Some(Box::new(reading));
                return Some((topic, cursor.at));
            }
        }
        None
    }

    /// Takes the result of that read: what followed, or the head if the log could not continue.
    pub(crate) fn handle_read(&mut self, result: Result<Vec<Run>, Position>) {
        let Some(reading) = self.reading.take() else { return };
        let Reading { topic, after, heard } = *reading;
        let Some(cursor) = self.cursors.get_mut(&topic) else { return };
        cursor.catching_up = false;
        let mut runs = Vec::new();
        // If the cursor has moved meanwhile, the result is about a place that it has left.
        if cursor.at == after {
            let unanswered = cursor.unanswered.take();
            let status = match result {
                Ok(read) => {
                    // The log has no more, whatever was heard before.
                    if read.is_empty() && cursor.head == heard {
                        cursor.head = after;
                    }
                    runs = read;
                    unanswered.map(|_| SubStatus::Ok)
                }
                Err(head) => {
                    cursor.at = head;
                    cursor.head.advance_to(head);
                    Some(SubStatus::Lost)
                }
            };
            let write = unanswered.unwrap_or(0);
            self.queue.extend(status.map(|status| Item::Status(topic.clone(), status, write)));
        }
        let head = runs.last().map_or(cursor.head, Run::end);
        self.offer(&topic, &runs, head, usize::MAX);
    }

    /// The next publications, if they are worth a frame of their own.
    pub(crate) fn take_large(&mut self, gate: &mut Gate, now: u64) -> Option<Bytes> {
        let is_large = |item: &mut Item| {
            matches!(item, Item::Publications(envelopes) if envelopes.len() >= LARGE_BYTES)
                && gate.releases_payload(now)
        };
        let Item::Publications(envelopes) = self.queue.pop_front_if(is_large)? else { return None };
        self.queued_bytes -= envelopes.len();
        Some(envelopes)
    }

    pub(crate) fn transmit(
        &mut self,
        frame: &mut FrameWriter<'_>,
        gate: &mut Gate,
        committed: u64,
        now: u64,
    ) {
        let full = frame.len() + FRAME_TARGET_BYTES;
        while frame.len() < full
            && let Some(item) = self.queue.pop_front_if(|item| match item {
                Item::Status(_, _, write) => *write <= committed,
                Item::Publications(_) => gate.releases_payload(now),
            })
        {
            match item {
                Item::Status(topic, status, _) => {
                    frame.server(&ServerEnvelope::Subscription { topic, status });
                }
                Item::Publications(envelopes) => {
                    self.queued_bytes -= envelopes.len();
                    frame.encoded(&envelopes);
                }
            }
        }
        crate::shrink_if_empty(&mut self.queue, 4);
    }
}
