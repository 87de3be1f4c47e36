//! A packet as the JSON payload of a push or a publication, which is how it crosses between nodes.

use base64::prelude::{BASE64_STANDARD, Engine};
use matssocket_engine::Server;
use matssocket_protocol::DirectJson;
use serde::{Deserialize, Serialize};

use super::Broker;
use crate::hessian::{Decoder, Encoder};
use crate::{ActorError, Packet};

/// What a link knows a relayed packet by, among its session's pushes.
pub(crate) const TERMINATOR: &str = "MatsSocket.hmtp";

/// What a push or a publication weighs beside its payload, at the most.
const ENVELOPE_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(super) struct Wrapper {
    /// A stream of its own, in base64.
    packet: String,
    answer_on: Option<String>,
}

pub(super) fn wrap(
    packet: &Packet,
    answer_on: Option<&String>,
    server: &Server,
) -> Result<Wrapper, ActorError> {
    let mut bytes = Vec::new();
    packet.encode(&mut Encoder::default(), &mut bytes);
    let packet = BASE64_STANDARD.encode(bytes);
    if packet.len() + ENVELOPE_BYTES > server.limits().max_message_bytes {
        return Err(ActorError::bad_request("the packet is too large to go to another node"));
    }
    Ok(Wrapper { packet, answer_on: answer_on.cloned() })
}

/// The packet in a push or publication, and the topic for its answer.
pub(crate) fn unwrap(payload: &DirectJson, broker: &Broker) -> Option<(Packet, Option<String>)> {
    let Wrapper { packet, answer_on } = payload.decode().ok()?;
    let bytes = BASE64_STANDARD.decode(packet).ok()?;
    Some((Packet::decode(&mut Decoder::new(broker.limits().hessian), &bytes).ok()?, answer_on))
}
