//! Frames from the client.

use std::sync::Arc;
use std::time::Duration;

use matssocket_protocol::{
    ByteString, ClientData, ClientEnvelope, ClientFrame, Close, CloseCode, DataKind, Ids,
    MessageId, SubStatus,
};

use super::{Link, Session};
use crate::allowance::Allowance;
use crate::answers::{Answer, Asked};
use crate::gate::Access;
use crate::handshake::{check_length, repeated_hello};
use crate::hold::{Held, Sub};
use crate::inbox::{Arrival, Kept};
use crate::limits::{Limits, exceeds_chars};
use crate::outcome::MessageKey;

/// A NACK's text is kept in a notice, so it is cut to this many characters.
const MAX_DESCRIPTION_CHARS: usize = 500;

/// What counts towards [`Limits::max_items_per_second`]. A SUB asks the authenticator, and may add
/// a topic to the store.
const ITEMS_PER_SUB: usize = 100;

impl Session {
    /// Whether to read another frame. Reading pauses only for what clears without the client.
    pub fn wants_frame(&self, now: u64) -> bool {
        self.link.as_ref().is_some_and(|link| {
            let limits = &self.config.limits;
            !link.gate.is_checking_incoming()
                && self.reading_pause(now).is_none()
                && (self.waits_for_client(link)
                    || (link.answers.len() < limits.max_frame_items
                        && link.answers.echoed_bytes() < limits.max_held_bytes
                        && link.replies.bytes() < limits.max_held_bytes
                        && (link.hold.bytes() < limits.max_held_bytes
                            || self.outbox.awaits_replies())))
        })
    }

    /// How long the client has to wait for having sent too fast.
    pub(super) fn reading_pause(&self, now: u64) -> Option<Duration> {
        self.allowance.wait(self.config.limits.max_items_per_second, now)
    }

    fn charge(&mut self, items: usize, now: u64) {
        self.allowance.spend(items as u64, self.config.limits.max_items_per_second, now);
    }

    /// Whether messages are held up by something that only the client can clear.
    pub(super) fn waits_for_client(&self, link: &Link) -> bool {
        let limits = &self.config.limits;
        !link.welcomed
            || link.gate.is_shut()
            || self.inbox.is_full(limits)
            || self.outbox.replies().reaches(limits.max_backlog())
    }

    /// Takes in a text message. On an error, close the connection with it.
    pub fn handle_frame(&mut self, text: &ByteString, now: u64) -> Result<(), Close> {
        let frame = ClientFrame::decode(text, self.config.limits.max_frame_items)
            .map_err(|error| error.close())?;
        if frame.credential.is_some() {
            self.charge(Allowance::ITEMS_PER_CREDENTIAL, now);
        }
        let Some(link) = &mut self.link else { return Ok(()) };
        if let Some(debug) = frame.debug {
            link.requested_debug = debug;
        }
        let needs_credential = |envelope: &ClientEnvelope| {
            use ClientEnvelope::{Data, Sub, Unsub};
            matches!(envelope, Data(_) | Sub { .. } | Unsub { .. })
        };
        if frame.credential.is_some()
            || link.gate.holds_anything()
            || frame.envelopes.iter().any(needs_credential)
        {
            link.gate.frame_arrived(frame.credential);
        }
        self.receive(frame.envelopes, text.len(), now)
    }

    /// The client has answered the WebSocket ping that was sent behind WELCOME.
    pub fn handle_welcome_received(&mut self) {
        if let Some(link) = &mut self.link {
            link.welcomed = true;
        }
    }

    /// The authenticator's answer to [`Action::Check`](crate::Action::Check): what the credential
    /// allows, or `None` if it is invalid.
    pub fn handle_verdict(&mut self, verdict: Option<Access>, now: u64) {
        if let Some(link) = &mut self.link {
            link.gate.handle_verdict(verdict, now);
        }
    }

    pub(super) fn receive(
        &mut self,
        mut envelopes: Vec<ClientEnvelope>,
        frame_bytes: usize,
        now: u64,
    ) -> Result<(), Close> {
        self.charge(
            Allowance::items_in_frame(frame_bytes) + envelopes.iter().map(items).sum::<usize>(),
            now,
        );
        let limits = &self.config.limits;
        let Some(link) = &mut self.link else { return Ok(()) };
        // A frame is held whole or not at all, so that one that is large is not refused for that.
        let [hold_full, replies_full] =
            [&link.hold, &link.replies].map(|hold| hold.bytes() >= limits.max_held_bytes);
        if (hold_full && link.hold.unrefusable() > limits.max_topics.saturating_mul(2))
            || link.answers.echoed_bytes() > (limits.max_held_bytes / 2).saturating_mul(3)
            || link.answers.len() + link.feed.len() > limits.max_frame_items.saturating_mul(2)
        {
            return Err(overwhelmed());
        }
        let (mut messages, mut replies) = (0, 0);
        for envelope in &envelopes {
            if let ClientEnvelope::Data(data) = envelope {
                messages += 1;
                replies += usize::from(is_reply(data));
            }
        }
        if messages > replies {
            link.hold.reserve(messages - replies);
        }
        self.inbox.expect(messages);
        let held_before = [link.hold.len(), link.replies.len()];
        let mut uncharged = frame_bytes;

        // ACK2s go last, or a resend that shares a frame with its own ACK2 would look new.
        for envelope in envelopes.extract_if(.., |e| !matches!(e, ClientEnvelope::Ack2(_))) {
            match envelope {
                ClientEnvelope::Data(data) => {
                    let overflow = if is_reply(&data) { replies_full } else { hold_full };
                    uncharged = uncharged.saturating_sub(self.receive_data(data, overflow, now)?);
                }
                ClientEnvelope::Ack(ids) => self.receive_acks(ids, None, now)?,
                ClientEnvelope::Nack { ids, description } => {
                    let cut = |text: ByteString| {
                        text.chars().take(MAX_DESCRIPTION_CHARS).collect::<String>().into()
                    };
                    self.receive_acks(ids, Some(description.map(cut)), now)?;
                }
                other => self.receive_on_link(other, now)?,
            }
        }
        for envelope in &envelopes {
            let ClientEnvelope::Ack2(ids) = envelope else { continue };
            for cmid in ids {
                self.inbox.confirm(cmid, self.connection, self.writes.committed);
            }
        }
        if let Some(link) = self.link.as_mut().filter(|_| messages > 0) {
            for (hold, before) in [&mut link.hold, &mut link.replies].into_iter().zip(held_before) {
                if hold.len() > before {
                    hold.surcharge(uncharged);
                }
            }
        }
        Ok(())
    }

    /// Returns how much of the frame the hold was charged with.
    fn receive_data(&mut self, data: ClientData, overflow: bool, now: u64) -> Result<usize, Close> {
        check_id("cmid", &data.cmid)?;
        let Some(link) = &mut self.link else { return Ok(0) };
        link.activity.payload = Some(now);
        let key = MessageKey::of(&data);
        match self.inbox.arrive(&key, self.connection) {
            Arrival::Active => {}
            Arrival::Settled(kept, write) => {
                let debug = data.debug & link.gate.allowed_debug();
                // The copy lets go of the frame, which the answer may outlive.
                let trace_id = ByteString::from(&*data.trace_id);
                let asked = Arc::new(Asked { key, trace_id, debug, received_at: now });
                // The write that parks a reply may be the one under way.
                let parked = matches!(kept, Kept::Parked { .. });
                let write = if parked { self.writes.taken } else { write };
                self.answer(write, Answer::Outcome(asked, kept), now);
            }
            Arrival::New if overflow => {
                if !self.inbox.retry(&key, now, &self.config.limits) {
                    return Err(overwhelmed());
                }
                let write = self.writes.want();
                self.answer(write, Answer::Retry(key.cmid), now);
            }
            Arrival::New => {
                let hold = if is_reply(&data) { &mut link.replies } else { &mut link.hold };
                let text_bytes = data.payload.len() + data.trace_id.len();
                // The inbox has a third copy of the id.
                let id_bytes = 3 * key.cmid.heap_bytes();
                let ClientData { kind, trace_id, payload, debug, flaw, .. } = data;
                let asked = Arc::new(Asked { key, trace_id, debug, received_at: now });
                hold.push(Held::Message { asked, kind, payload, flaw }, text_bytes + id_bytes);
                return Ok(text_bytes);
            }
        }
        Ok(0)
    }

    /// `refusal` is set for NACK, to its description.
    fn receive_acks(
        &mut self,
        ids: Ids,
        refusal: Option<Option<ByteString>>,
        now: u64,
    ) -> Result<(), Close> {
        for smid in ids {
            check_id("smid", &smid)?;
            self.writes.wanted |= self.outbox.in_use().is_some_and(|outbox| match &refusal {
                Some(description) => outbox.refuse(&smid, description),
                None => outbox.acknowledge(&smid),
            });
            // An unknown id may be one whose removal is still being committed.
            self.answer(self.writes.latest(), Answer::Ack2(smid), now);
        }
        Ok(())
    }

    fn receive_on_link(&mut self, envelope: ClientEnvelope, now: u64) -> Result<(), Close> {
        let Some(link) = &mut self.link else { return Ok(()) };
        match envelope {
            ClientEnvelope::Hello(_) => return Err(repeated_hello()),
            ClientEnvelope::Ping(id) => {
                id.iter().try_for_each(|id| check_id("x", id))?;
                link.activity.ping = Some(now);
                link.answers.pong(id);
            }
            ClientEnvelope::Sub { topic, last_seen, flawed } => {
                check_topic(&topic)?;
                if flawed {
                    link.feed.announce(topic, SubStatus::NoAuth, 0);
                } else {
                    let share = topic.len() + last_seen.as_ref().map_or(0, |smid| smid.len());
                    let sub = Sub { topic, last_seen, restored: false };
                    link.hold.push(Held::Subscribe(sub), share);
                }
            }
            ClientEnvelope::Unsub { topic } => {
                check_topic(&topic)?;
                let share = topic.len();
                link.hold.push(Held::Unsubscribe(topic), share);
            }
            _ => {}
        }
        Ok(())
    }
}

fn items(envelope: &ClientEnvelope) -> usize {
    use ClientEnvelope::{Ack, Ack2, Nack, Sub, Unsub};
    match envelope {
        Ack(ids) | Ack2(ids) | Nack { ids, .. } => ids.len().max(1),
        Sub { .. } | Unsub { .. } => ITEMS_PER_SUB,
        _ => 1,
    }
}

fn check_id(field: &str, id: &MessageId) -> Result<(), Close> {
    if id.len() > Limits::MAX_NAME_CHARS { check_length(field, &id.to_string()) } else { Ok(()) }
}

fn is_reply(data: &ClientData) -> bool {
    matches!(data.kind, DataKind::Reply { .. })
}

fn check_topic(topic: &str) -> Result<(), Close> {
    if topic.trim().is_empty() {
        return Err(Close::new(CloseCode::PROTOCOL_ERROR, "the topic in `eid` is blank"));
    }
    if exceeds_chars(topic, Limits::MAX_TOPIC_CHARS) {
        let reason = format!("the topic is longer than {} characters", Limits::MAX_TOPIC_CHARS);
        return Err(Close::new(CloseCode::VIOLATED_POLICY, reason));
    }
    Ok(())
}

fn overwhelmed() -> Close {
    Close::new(
        CloseCode::TRY_AGAIN_LATER,
        "too much was sent while the server waited for an answer",
    )
}
