//! Where each of a client's packets goes: to the link, an endpoint, an actor or an asker.

use std::task::Context;

use bytes::Bytes;
use matssocket_engine::door::Ending;
use matssocket_protocol::{DataKind, DirectJson, Settlement};
use matssocket_session::{Allowance, Check};

use super::asked::Asker;
use super::{Checking, Link};
use crate::actor::Refused;
use crate::{ActorError, AuthQuery, AuthResult, Head, Kind, Packet, Value, json};

impl Link {
    /// `admitted` is whether the link's credential is good.
    pub(super) fn take_packet(
        &mut self,
        message: Bytes,
        admitted: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Ending> {
        let mut reader = self.wire.decoder.reader(&message);
        let head = Head::read(&mut reader)?;
        let kind = head.kind().filter(|kind| admitted && !kind.is_answer());
        if let (Some(kind), Some(to)) = (kind, &head.to)
            && self.bridge.aim(to, self.port.broker().domain(), &self.guest)
        {
            let payload = json::read(&mut reader)?;
            reader.finish()?;
            let bytes = message.len().max(reader.weight());
            drop(reader);
            self.charge(Allowance::items_in_frame(bytes));
            let payload = payload.map_err(ActorError::bad_request);
            let called = payload.and_then(|json| self.call_endpoint(&message, to, kind, json, cx));
            if let Err(error) = called {
                self.wire.refuse(&message, error);
            }
            return Ok(());
        }

        let (kind, payload) = head.read_rest(&mut reader)?;
        let bytes = message.len().max(reader.weight());
        drop(reader);
        self.charge(Allowance::items_in_frame(bytes));
        let error = match (&head.to, &kind) {
            (None, Kind::QuerySet(_)) if let Some(login) = AuthQuery::from_value(&payload) => {
                self.charge(Allowance::ITEMS_PER_CREDENTIAL);
                let check = Check::Incoming(Some(login.credential.unwrap_or_default().into()));
                return self.check(check, Checking::Renewal(message.clone()), cx);
            }
            (_, &(Kind::QueryResult(id) | Kind::QueryError(id, _))) => {
                self.take_answer(id, kind, payload, admitted);
                return Ok(());
            }
            _ if !admitted => ActorError::stale_credential(),
            (None, _) => ActorError::unhandled(),
            (Some(to), _) => match to.parse() {
                Ok(to) => {
                    let packet =
                        Packet { to: Some(to), from: self.wire.jid.clone(), kind, payload };
                    let routed = self.port.route(packet, Some(self.guest.identity()));
                    if let Err(Refused(packet, error)) = routed {
                        self.wire.send_error(&head, &packet.kind, packet.payload, *error);
                    }
                    return Ok(());
                }
                Err(error) => ActorError::malformed_address(error),
            },
        };
        self.wire.send_error(&head, &kind, payload, error);
        Ok(())
    }

    fn charge(&mut self, items: usize) {
        let rate = self.guest.server().limits().max_items_per_second;
        self.allowance.spend(items as u64, rate, self.now);
    }

    pub(super) fn finish_renewal(&mut self, message: &[u8], passed: bool) {
        let kind = self.wire.reread_head(message).kind();
        let Some(Kind::QuerySet(id)) = kind.filter(|_| passed) else {
            let error = ActorError::not_authorized("the credential is not valid");
            return self.wire.refuse(message, error);
        };
        (self.admitted, self.needs_credential, self.mail_held) = (Some(true), false, false);
        let result = AuthResult(self.port.inbox().jid.clone());
        self.wire.send(None, &Kind::QueryResult(id), &result.into());
    }

    /// Only its id says where an answer goes, so a client cannot answer what it was not asked.
    fn take_answer(&mut self, id: i64, kind: Kind, payload: Value, admitted: bool) {
        let error = match kind {
            _ if !admitted => Some(Box::new(ActorError::stale_credential())),
            Kind::QueryError(_, error) => Some(error),
            _ => None,
        };
        match self.asked.remove(id) {
            Some(Asker::Actor(asker)) => {
                asker.answer(&self.port, error, if admitted { payload } else { Value::Null });
            }
            Some(Asker::Session(smid)) => {
                let result = (self.check_room())
                    .and_then(|()| error.map_or(Ok(()), |error| Err(*error)))
                    .and_then(|()| self.json_of(&payload));
                let (settlement, payload) = match result {
                    Ok(payload) => (Settlement::Resolve, payload),
                    Err(error) => (Settlement::Reject, self.rejection(error)),
                };
                self.submit(DataKind::Reply { settlement, smid }, payload, None);
            }
            None => {}
        }
    }

    fn json_of(&self, value: &Value) -> Result<DirectJson, ActorError> {
        let json = json::from_value(value)?.map_err(ActorError::bad_request)?;
        self.check_size(&json).map(|()| json)
    }

    /// An error's data if it has any, which is the reverse of what a REJECT becomes.
    fn rejection(&self, error: ActorError) -> DirectJson {
        let data = self.json_of(&error.data).ok().filter(|data| !data.is_null());
        let whole = ActorError { data: Value::Null, extra: Value::Null, ..error };
        data.or_else(|| self.json_of(&whole.to_value()).ok()).unwrap_or_default()
    }
}
