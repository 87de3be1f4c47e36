//! Telling a retry from another call with the same idempotency key.

use bytes::Bytes;
use matssocket_protocol::{DirectJson, JsonError};
use matssocket_session::encode_stored;
use sha2::{Digest, Sha256};

use super::outgoing::Kind;
use super::{Control, Forward, Outgoing, Publish, Push, Update};

/// A hash of what the caller asked for. Stores keep it, so the way it is made never changes.
///
/// The effects would not do, since their ids and times differ with each try. So may a trace id,
/// and a lifetime that is what remains until a deadline.
pub(crate) fn fingerprint(all: &[Outgoing]) -> Bytes {
    let mut hash = Sha256::new();
    for Outgoing(kind) in all {
        let (head, payload) = match kind {
            Kind::Push(Push { to, kind, payload, lifetime, trace_id: _ }) => {
                (encode_stored(&("push", &to.0, kind, lifetime.is_some())), text(payload))
            }
            Kind::Publish(Publish { topic, payload, trace_id: _ }) => {
                (encode_stored(&("publish", topic)), text(payload))
            }
            Kind::Control(Control { to, command }) => {
                (encode_stored(&("control", &to.0, command)), "")
            }
            Kind::Update(Update { of, key, value }) => {
                (encode_stored(&("update", &of.0, key)), value.as_ref().map_or("", text))
            }
            Kind::Job(Forward { service, payload, properties, essential, lifetime }) => {
                let head = ("job", service, properties, essential, lifetime.is_some());
                (encode_stored(&head), text(payload))
            }
        };
        hash.update(head);
        hash.update((payload.len() as u64).to_le_bytes());
        hash.update(payload);
    }
    Bytes::copy_from_slice(&hash.finalize()[..16])
}

/// A payload that failed fails its call, so what it counts as does not matter.
fn text(payload: &Result<DirectJson, JsonError>) -> &str {
    payload.as_ref().map_or("", DirectJson::as_str)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::To;

    #[test]
    fn it_stays_what_stores_have_kept() {
        let minute = Duration::from_secs(60);
        let all: [Outgoing; _] = [
            Push::send("session", "Inbox", 1).expires_in(minute).into(),
            Push::request(To::user("ann"), "Ask", 2, "Answer").correlation("c").into(),
            Publish::new("news", 3).into(),
            Control::close("session", "done").into(),
            Control::disconnect("session", "moving").into(),
            Control::revoke("session", "news").into(),
            Update::value("session", "key", 4).into(),
            Forward::to("mail", 5).property("tenant", "x").non_essential().into(),
        ];
        assert_eq!(format!("{:x}", fingerprint(&all)), "020dadd7555036d2c9134c483107d73b");
    }
}
