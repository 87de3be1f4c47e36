//! What a connection is owed in return for what it sent, each kept back until it is true.

use std::collections::VecDeque;
use std::sync::Arc;

use matssocket_protocol::{
    ByteString, DebugBits, DebugInfo, DirectJson, FrameWriter, MessageId, ServerEnvelope,
    Settlement, Stamp,
};

use crate::gate::Gate;
use crate::inbox::{Inbox, Kept};
use crate::outcome::{MessageKey, Outcome};
use crate::run::FRAME_TARGET_BYTES;
use crate::sparse::part;

/// The most ids in one envelope, which keeps a frame near its target size.
const MAX_IDS: usize = 2048;

/// What it takes to answer a client's message.
#[derive(Clone, Debug)]
pub struct Asked {
    /// The message's identity.
    pub key: MessageKey,
    /// Its trace id.
    pub trace_id: ByteString,
    /// The debug bits that it asked for, and that the user is allowed.
    pub debug: DebugBits,
    /// When it arrived, in epoch milliseconds.
    pub received_at: u64,
}

pub(crate) enum Answer {
    Outcome(Arc<Asked>, Kept),
    Retry(MessageId),
    Ack2(MessageId),
}

impl Answer {
    fn trace_bytes(&self) -> usize {
        if let Self::Outcome(asked, _) = self { asked.trace_id.len() } else { 0 }
    }

    fn id(&self) -> &MessageId {
        match self {
            Self::Outcome(asked, _) => &asked.key.cmid,
            Self::Retry(id) | Self::Ack2(id) => id,
        }
    }
}

#[derive(Default)]
pub(crate) struct Answers {
    /// Each with the write that has to be committed first.
    uncommitted: VecDeque<(u64, Answer)>,
    singles: VecDeque<ServerEnvelope>,
    acks: VecDeque<MessageId>,
    ack2s: VecDeque<MessageId>,
    /// ACKs of forwarded requests, each with the time at which it stops waiting for the reply.
    delayed_acks: VecDeque<(u64, MessageKey)>,
    replies: VecDeque<(Arc<Asked>, Settlement, DirectJson)>,
    reply_bytes: usize,
    /// Replies that have to be read back from the store, each with its parking id.
    parked: VecDeque<(Arc<Asked>, Settlement, u64)>,
    recalling: bool,
    /// The trace ids in all these queues. Unlike ids, they can be of any length.
    trace_bytes: usize,
    /// The most memory that an id has taken since the queues were last empty.
    largest_id: usize,
}

part!(Answers, |answers| answers.len() == 0 && !answers.recalling);

impl Answers {
    pub(crate) fn len(&self) -> usize {
        self.uncommitted.len()
            + self.singles.len()
            + self.acks.len()
            + self.ack2s.len()
            + self.delayed_acks.len()
            + self.replies.len()
            + self.parked.len()
    }

    /// Whether any may be due to leave.
    pub(crate) fn has_ready(&self) -> bool {
        self.len() > self.uncommitted.len() + self.parked.len()
    }

    /// No less than the memory taken by the ids and trace ids that the client chose.
    pub(crate) fn echoed_bytes(&self) -> usize {
        self.trace_bytes + self.len() * self.largest_id
    }

    fn note_id(&mut self, id: &MessageId) {
        self.largest_id = self.largest_id.max(id.heap_bytes());
    }

    pub(crate) fn reply_bytes(&self) -> usize {
        self.reply_bytes
    }

    pub(crate) fn pong(&mut self, id: Option<MessageId>) {
        id.iter().for_each(|id| self.note_id(id));
        self.singles.push_back(ServerEnvelope::Pong(id));
    }

    /// Here and below, `more` is how many answers are likely to follow.
    pub(crate) fn after_write(&mut self, write: u64, answer: Answer, more: usize) {
        make_room(&mut self.uncommitted, more);
        self.note_id(answer.id());
        self.trace_bytes += answer.trace_bytes();
        self.uncommitted.push_back((write, answer));
    }

    pub(crate) fn handle_committed(&mut self, committed: u64, ack_due: u64) {
        while let Some((_, answer)) =
            self.uncommitted.pop_front_if(|(write, _)| *write <= committed)
        {
            self.trace_bytes -= answer.trace_bytes();
            self.now(answer, ack_due, self.uncommitted.len());
        }
        crate::shrink_if_empty(&mut self.uncommitted, 0);
    }

    pub(crate) fn now(&mut self, answer: Answer, ack_due: u64, more: usize) {
        self.note_id(answer.id());
        let (asked, outcome) = match answer {
            Answer::Ack2(smid) => return self.ack2s.push_back(smid),
            Answer::Retry(cmid) => {
                let description = Some(ByteString::from_static("too much is waiting"));
                return self.singles.push_back(ServerEnvelope::Retry { cmid, description });
            }
            Answer::Outcome(asked, Kept::Parked { settlement, id, .. }) => {
                self.trace_bytes += asked.trace_id.len();
                return self.parked.push_back((asked, settlement, id));
            }
            Answer::Outcome(asked, Kept::Whole(outcome)) => (asked, outcome),
        };
        match outcome {
            Outcome::Accepted | Outcome::Answered(_) => self.acks.push_back(asked.key.cmid.clone()),
            Outcome::Forwarded => self.delayed_acks.push_back((ack_due, asked.key.clone())),
            Outcome::Refused(description) => self.singles.push_back(ServerEnvelope::Nack {
                ids: asked.key.cmid.clone().into(),
                description: Some(description),
            }),
            Outcome::Replied(settlement, payload) => {
                make_room(&mut self.replies, more);
                self.reply(asked, settlement, payload);
            }
        }
    }

    fn reply(&mut self, asked: Arc<Asked>, settlement: Settlement, payload: DirectJson) {
        self.reply_bytes += payload.len() + asked.trace_id.len();
        self.trace_bytes += asked.trace_id.len();
        self.replies.push_back((asked, settlement, payload));
    }

    /// The parked reply to read next. One at a time, and only when the last has been written.
    pub(crate) fn poll_recall(&mut self) -> Option<u64> {
        let (_, _, id) =
            self.parked.front().filter(|_| !self.recalling && self.reply_bytes == 0)?;
        self.recalling = true;
        Some(*id)
    }

    pub(crate) fn handle_recalled(&mut self, payload: Option<DirectJson>) {
        self.recalling = false;
        let Some((asked, settlement, _)) = self.parked.pop_front() else { return };
        self.trace_bytes -= asked.trace_id.len();
        // A reply that is gone was confirmed by ACK2 in the meantime.
        if let Some(payload) = payload {
            self.reply(asked, settlement, payload);
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<u64> {
        self.delayed_acks.front().map(|(due, _)| *due)
    }

    /// Releases the delayed ACKs for which `is_due` holds, and drops those that a reply overtook.
    pub(crate) fn release_acks(&mut self, inbox: &Inbox, is_due: impl Fn(u64) -> bool) {
        while let Some((due, key)) = self.delayed_acks.front() {
            if inbox.awaits_reply(key) {
                if !is_due(*due) {
                    break;
                }
                self.acks.push_back(key.cmid.clone());
            }
            self.delayed_acks.pop_front();
        }
        crate::shrink_if_empty(&mut self.delayed_acks, 0);
    }

    pub(crate) fn transmit(
        &mut self,
        frame: &mut FrameWriter<'_>,
        gate: &mut Gate,
        now: u64,
        node: &ByteString,
    ) {
        while frame.len() < FRAME_TARGET_BYTES
            && let Some(envelope) = self.singles.pop_front()
        {
            frame.server(&envelope);
        }
        let merged: [(_, fn(_) -> _); 2] =
            [(&mut self.ack2s, ServerEnvelope::Ack2), (&mut self.acks, ServerEnvelope::Ack)];
        for (ids, envelope) in merged {
            if !ids.is_empty() {
                frame.server(&envelope(ids.drain(..ids.len().min(MAX_IDS)).collect()));
                crate::shrink_if_empty(ids, 0);
            }
        }
        while frame.len() < FRAME_TARGET_BYTES
            && let Some((asked, settlement, payload)) =
                self.replies.pop_front_if(|_| gate.releases_payload(now))
        {
            self.reply_bytes -= payload.len() + asked.trace_id.len();
            self.trace_bytes -= asked.trace_id.len();
            let debug = (!asked.debug.is_empty()).then(|| {
                Box::new(DebugInfo {
                    resolved: asked.debug,
                    request_received: Some(Stamp { at: asked.received_at, node: node.clone() }),
                    sent: Some(Stamp { at: now, node: node.clone() }),
                    ..DebugInfo::default()
                })
            });
            let Asked { key, trace_id, .. } = &*asked;
            frame.direct_reply(settlement, &key.cmid, trace_id, &payload, debug.as_deref());
        }
        crate::shrink_if_empty(&mut self.singles, 0);
        crate::shrink_if_empty(&mut self.replies, 0);
        if self.largest_id > 0 && self.len() == 0 {
            self.largest_id = 0;
        }
    }
}

/// A drained queue gives its memory back, and would otherwise regrow in several steps.
fn make_room<T>(queue: &mut VecDeque<T>, more: usize) {
    if queue.capacity() == 0 {
        queue.reserve_exact(1 + more.min(63));
    }
}
