//! Endpoints as actors. Messages and `querySet`s go through the link's session, as any client's do.

mod outcome;
mod queries;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use matssocket_engine::door::{Guest, GuestEvent, Target};
use matssocket_protocol::{
    ByteString, ClientData, ClientEnvelope, DataKind, DebugBits, DirectJson, MessageId,
    ServerEnvelope, Settlement,
};
use tokio::time::{Sleep, sleep};

use super::Link;
use crate::{ActorError, ErrorGroup, Jid, Kind};
use queries::Queries;

/// What a call weighs beside its packet and its payload.
const CALL_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Bridge {
    /// The address of the last call, which is likely to be that of the next, and its endpoint.
    aim: Option<(Box<str>, Target)>,
    calls: BTreeMap<u64, Call>,
    queries: Queries,
    last_number: u64,
    /// How many calls have yet to be committed.
    uncommitted: usize,
    call_bytes: usize,
    /// The part of that which is not for queries.
    message_bytes: usize,
    /// Runs while there are calls, to look for overdue ones.
    overdue_timer: Option<Pin<Box<Sleep>>>,
}

/// What has been given to the session, and is not finished.
struct Call {
    /// For an error to echo. A client's reply gets no error.
    packet: Option<Bytes>,
    weight: usize,
    is_query: bool,
    is_committed: bool,
    made_at: u64,
}

impl Bridge {
    /// Says whether the address is an endpoint's, and if so makes that the next call's.
    pub(super) fn aim(&mut self, address: &str, domain: &str, guest: &Guest) -> bool {
        if self.aim.as_ref().is_some_and(|(last, _)| **last == *address) {
            return true;
        }
        let jid = address.parse::<Jid>().ok();
        let jid = jid.filter(|jid| jid.domain() == domain && jid.resource().is_none());
        let target = jid.and_then(|jid| guest.endpoint(&jid.name()?));
        target.map(|target| self.aim = Some((address.into(), target))).is_some()
    }

    pub(super) fn message_bytes(&self) -> usize {
        self.message_bytes
    }

    pub(super) fn expects_replies(&self) -> bool {
        self.calls.len() > self.uncommitted || self.queries.any_running()
    }

    /// The packets that a drained session will never begin.
    pub(super) fn take_unbegun(&mut self) -> Vec<Bytes> {
        let calls = std::mem::take(&mut self.calls).into_values().filter(|call| !call.is_committed);
        calls.filter_map(|call| call.packet).chain(self.queries.take_waiting()).collect()
    }

    pub(super) fn forget_calls(&mut self) {
        *self = Self::default();
    }

    /// For a client that has left: ready once all its calls are committed, or never will be.
    pub(super) fn poll_through(
        &mut self,
        guest: &mut Guest,
        is_checking: &mut bool,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        while self.uncommitted > 0 {
            if *is_checking && guest.poll_check(cx).is_ready() {
                *is_checking = false;
            }
            match ready!(guest.poll_event(cx)) {
                GuestEvent::Envelope(ServerEnvelope::Reauth) => break,
                GuestEvent::Envelope(envelope) => self.take(envelope, guest, |_, _| {}),
                GuestEvent::Drained(_) | GuestEvent::Closed(_) => break,
            }
        }
        Poll::Ready(())
    }

    /// Confirms an outcome to the session, and hands on what the client should get for it.
    fn take(
        &mut self,
        envelope: ServerEnvelope,
        guest: &mut Guest,
        mut tell: impl FnMut(&[u8], Result<DirectJson, ActorError>),
    ) {
        let mut settle = |cmid: MessageId, answer: Option<Result<DirectJson, ActorError>>| {
            if let Some((packet, answer)) = self.settle(cmid, answer.is_some(), guest).zip(answer) {
                tell(&packet, answer);
            }
        };
        match envelope {
            ServerEnvelope::Ack(ids) => ids.into_iter().for_each(|cmid| settle(cmid, None)),
            ServerEnvelope::Nack { ids, description } => {
                let error = outcome::refusal(description.as_deref().unwrap_or_default());
                ids.into_iter().for_each(|cmid| settle(cmid, Some(Err(error.clone()))));
            }
            ServerEnvelope::Retry { cmid, .. } => {
                settle(cmid, Some(Err(ActorError::too_much_waiting())));
            }
            ServerEnvelope::Reply(reply) => {
                let answer = match (reply.settlement, reply.description) {
                    (Settlement::Reject, Some(words)) => Err(outcome::refusal(&words)),
                    (settlement, _) => outcome::reply(settlement, reply.payload),
                };
                settle(reply.cmid, Some(answer));
                reply
                    .smid
                    .into_iter()
                    .for_each(|smid| guest.send(ClientEnvelope::Ack(smid.into())));
            }
            _ => {}
        }
    }

    /// Gives the packet of a call that this finishes. An ACK does not finish a query.
    fn settle(&mut self, cmid: MessageId, is_answer: bool, guest: &mut Guest) -> Option<Bytes> {
        let number = cmid.as_u64()?;
        let call = self.calls.get_mut(&number)?;
        if !std::mem::replace(&mut call.is_committed, true) {
            self.uncommitted -= 1;
            guest.send(ClientEnvelope::Ack2(cmid.into()));
        }
        if call.is_query && !is_answer {
            return None;
        }
        let call = self.calls.remove(&number)?;
        self.call_bytes -= call.weight;
        self.message_bytes -= if call.is_query { 0 } else { call.weight };
        call.packet
    }
}

impl Link {
    /// Calls the endpoint that the bridge is [aimed](Bridge::aim) at, whose address is `to`.
    pub(super) fn call_endpoint(
        &mut self,
        packet: &Bytes,
        to: &str,
        kind: Kind,
        payload: DirectJson,
        cx: &mut Context<'_>,
    ) -> Result<(), ActorError> {
        let (_, target) = self.bridge.aim.as_ref().expect("the bridge has been aimed");
        self.check_size(&payload)?;
        self.check_room()?;
        if self.draining.is_some() {
            return Err(ActorError::stopping());
        }
        let kind = match kind {
            Kind::QueryGet(id) if target.is_query() => {
                self.query(packet, to, id, payload, cx);
                return Ok(());
            }
            Kind::QueryGet(_) => {
                let text = "the endpoint is not declared free of side effects: use querySet";
                return Err(ActorError::cancel(ErrorGroup::FeatureNotImplemented, text));
            }
            Kind::QuerySet(_) => {
                let timeout = self.port.broker().limits().query_timeout;
                let timeout_ms = timeout.as_millis().try_into().ok();
                DataKind::Request { endpoint: target.id().clone(), timeout_ms }
            }
            _ => DataKind::Send { endpoint: target.id().clone() },
        };
        self.submit(kind, payload, Some(packet.clone()));
        Ok(())
    }

    /// A forwarded query may never get a reply, if its job expires. It must not keep its room.
    pub(super) fn give_up_overdue_calls(&mut self, cx: &mut Context<'_>) {
        let timeout = self.port.broker().limits().query_timeout;
        while !self.bridge.calls.is_empty() {
            let timer = self.bridge.overdue_timer.get_or_insert_with(|| {
                Box::pin(sleep((timeout / 8).max(Duration::from_millis(10))))
            });
            if timer.as_mut().poll(cx).is_pending() {
                return;
            }
            self.bridge.overdue_timer = None;
            let age = |call: &Call| Duration::from_millis(self.now.saturating_sub(call.made_at));
            let old = self.bridge.calls.iter().take_while(|(_, call)| age(call) >= timeout);
            let overdue: Vec<_> =
                old.filter(|(_, call)| call.is_committed).map(|(n, _)| *n).collect();
            for number in overdue {
                if let Some(packet) = self.bridge.settle(number.into(), true, &mut self.guest) {
                    let error =
                        ActorError::wait(ErrorGroup::RemoteServerTimeout, "no reply came in time");
                    self.wire.refuse(&packet, error);
                }
            }
        }
    }

    pub(super) fn check_room(&self) -> Result<(), ActorError> {
        let held = self.bridge.call_bytes + self.bridge.queries.bytes();
        if held >= self.guest.server().limits().max_held_bytes {
            return Err(ActorError::too_much_waiting());
        }
        Ok(())
    }

    /// JSON can be several times the size of the packet that it was made from.
    pub(super) fn check_size(&self, payload: &DirectJson) -> Result<(), ActorError> {
        let limit = self.guest.settings().max_message_size;
        if payload.len() > limit {
            return Err(ActorError::bad_request(format!("its JSON form is over {limit} bytes")));
        }
        Ok(())
    }

    pub(super) fn submit(&mut self, kind: DataKind, payload: DirectJson, packet: Option<Bytes>) {
        let bridge = &mut self.bridge;
        let is_query = matches!(kind, DataKind::Request { .. });
        let weight = CALL_BYTES + payload.len() + packet.as_ref().map_or(0, Bytes::len);
        bridge.last_number += 1;
        bridge.uncommitted += 1;
        bridge.call_bytes += weight;
        bridge.message_bytes += if is_query { 0 } else { weight };
        let call = Call { packet, weight, is_query, is_committed: false, made_at: self.now };
        bridge.calls.insert(bridge.last_number, call);
        self.guest.send(ClientEnvelope::Data(ClientData {
            kind,
            cmid: bridge.last_number.into(),
            trace_id: ByteString::from_static("hmtp"),
            payload,
            debug: DebugBits::NONE,
            flaw: None,
        }));
    }

    pub(super) fn take_outcome(&mut self, envelope: ServerEnvelope) {
        self.bridge.take(envelope, &mut self.guest, |packet, answer| match answer {
            Ok(result) => self.wire.resolve(packet, &result),
            Err(error) => self.wire.refuse(packet, error),
        });
    }
}
