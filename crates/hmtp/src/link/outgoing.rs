//! What comes for a client: from its session, and from its mailbox.

use std::task::{Context, Poll};
use std::time::Duration;

use matssocket_engine::door::{Ending, GuestEvent};
use matssocket_protocol::{ClientEnvelope, ServerData, ServerEnvelope};
use tokio::time::sleep;

use super::Link;
use super::asked::{Asker, ReturnAddress};
use super::turn::PACKETS_PER_TURN;
use crate::broker::wrapper;
use crate::{ActorError, Jid, Kind, Packet, Value};

/// How long a stopping server waits for replies that a MatsSocket client would get on resuming.
const DRAIN_PATIENCE: Duration = Duration::from_secs(2);

impl Link {
    pub(super) fn hear_session(&mut self, cx: &mut Context<'_>) -> Result<(), Ending> {
        while !self.wire.is_backed_up()
            && let Poll::Ready(event) = self.guest.poll_event(cx)
        {
            match event {
                GuestEvent::Envelope(ServerEnvelope::Send(push)) => self.take_push(push, false),
                GuestEvent::Envelope(ServerEnvelope::Request(push)) => self.take_push(push, true),
                GuestEvent::Envelope(ServerEnvelope::Reauth) => self.ask_for_credential(),
                GuestEvent::Envelope(envelope) => self.take_outcome(envelope),
                GuestEvent::Drained(close) => {
                    self.draining = Some((close.into(), Box::pin(sleep(DRAIN_PATIENCE))));
                }
                GuestEvent::Closed(close) => {
                    self.bridge.forget_calls();
                    return Err(close.into());
                }
            }
        }
        Ok(())
    }

    /// HMTP has no acknowledgements, so a push counts as delivered once it is on its way.
    fn take_push(&mut self, push: ServerData, is_request: bool) {
        let ServerData { endpoint, smid, payload, .. } = push;
        let delivered = if endpoint == *wrapper::TERMINATOR {
            let relayed = wrapper::unwrap(&payload, self.port.broker());
            relayed.map(|(packet, node)| self.deliver(packet, node)).ok_or("it is not a packet")
        } else {
            let from = Jid::named(&endpoint, self.port.broker().domain());
            from.map_err(|_| "the endpoint id cannot be part of an address").and_then(|from| {
                let kind = if !is_request {
                    Kind::Message
                } else if self.asked.make_room(self.now) {
                    Kind::QuerySet(self.asked.add(Asker::Session(smid.clone()), self.now))
                } else {
                    return Err("too many queries are open");
                };
                self.wire.send_json(Some(from.as_str()), &kind, &payload);
                Ok(())
            })
        };
        self.guest.send(match delivered {
            Ok(()) => ClientEnvelope::Ack(smid.into()),
            Err(why) => ClientEnvelope::Nack { ids: smid.into(), description: Some(why.into()) },
        });
    }

    pub(super) fn deliver_mail(&mut self, cx: &mut Context<'_>) {
        for _ in 0..PACKETS_PER_TURN {
            let queue = &self.port.inbox().queue;
            if self.wire.is_backed_up() || queue.poll_ready(cx).is_pending() {
                return;
            }
            // It is closed only if the server has stopped, which the session is about to say.
            let Some(packet) = queue.pop() else { return };
            self.deliver(packet, None);
        }
        cx.waker().wake_by_ref();
    }

    /// `node` is the topic of the sender's node, if that is another.
    fn deliver(&mut self, mut packet: Packet, node: Option<String>) {
        if let Kind::QueryGet(id) | Kind::QuerySet(id) = &mut packet.kind {
            let (to, from) = (packet.to.clone(), packet.from.clone());
            let asker = ReturnAddress { id: *id, to, from, node };
            if !self.asked.make_room(self.now) {
                let error = Some(ActorError::mailbox_full().into());
                return asker.answer(&self.port, error, packet.payload);
            }
            *id = self.asked.add(Asker::Actor(asker), self.now);
        }
        self.wire.send_packet(&packet);
    }

    /// Tells the client, once, that what comes for it is being held.
    pub(super) fn ask_for_credential(&mut self) {
        if !std::mem::replace(&mut self.needs_credential, true) {
            let notice = Kind::MessageError(ActorError::stale_credential().into());
            self.wire.send(None, &notice, &Value::Null);
        }
    }
}
