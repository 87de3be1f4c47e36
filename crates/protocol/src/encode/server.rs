use super::object::Object;
use crate::{DebugBits, DebugInfo, DirectJson, MessageId, ServerEnvelope};

impl ServerEnvelope {
    /// Appends the envelope as one JSON object, for
    /// [`FrameWriter::encoded`](crate::FrameWriter::encoded) to put into any number of frames.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut object = Object::envelope(out, self.wire_name());
        match self {
            Self::Welcome { session_id, trace_id } => {
                object.text("sid", session_id.as_str());
                object.text("tid", trace_id.as_deref());
            }
            Self::Reauth => {}
            Self::Send(data) | Self::Request(data) => {
                object.text("eid", &*data.endpoint);
                object.id("smid", &data.smid);
                debug(&mut object, data.debug.as_deref());
                object.content(&data.trace_id, &data.payload);
            }
            Self::Reply(it) => {
                object.id("smid", &it.smid);
                object.text("desc", it.description.as_deref());
                reply(&mut object, &it.cmid, &it.trace_id, &it.payload, it.debug.as_deref());
            }
            Self::Ack(ids) => object.ids("cmid", ids),
            Self::Nack { ids, description } => {
                object.ids("cmid", ids);
                object.text("desc", description.as_deref());
            }
            Self::Ack2(ids) => object.ids("smid", ids),
            Self::Retry { cmid, description } => {
                object.id("cmid", cmid);
                object.text("desc", description.as_deref());
            }
            Self::Subscription { topic, .. } => object.text("eid", topic.as_str()),
            Self::Pub { topic, smid, trace_id, payload } => {
                object.text("eid", topic.as_str());
                object.id("smid", smid);
                object.content(trace_id, payload);
            }
            Self::Ping(id) | Self::Pong(id) => object.id("x", id),
        }
        object.close();
    }
}

/// The fields that every reply has.
#[inline(always)]
pub(super) fn reply(
    object: &mut Object<'_>,
    cmid: &MessageId,
    trace_id: &str,
    payload: &DirectJson,
    info: Option<&DebugInfo>,
) {
    object.id("cmid", cmid);
    debug(object, info);
    object.content(trace_id, payload);
}

#[inline]
fn debug(envelope: &mut Object<'_>, info: Option<&DebugInfo>) {
    if let Some(info) = info.filter(|info| !info.resolved.is_empty()) {
        debug_members(envelope.object("debug", "resd", info.resolved.0.into()), info);
    }
}

fn debug_members(mut object: Object<'_>, info: &DebugInfo) {
    let times = info.resolved.contains(DebugBits::TIMESTAMPS);
    let nodes = info.resolved.contains(DebugBits::NODES);
    object.number("mmsts", info.forwarded_at.filter(|_| times));
    for (time_key, node_key, stamp) in [
        ("cmrts", "cmrnn", &info.request_received),
        ("mmrrts", "mmrrnn", &info.reply_received),
        ("smcts", "smcnn", &info.created),
        ("mscts", "mscnn", &info.sent),
    ] {
        let Some(stamp) = stamp else { continue };
        object.number(time_key, times.then_some(stamp.at));
        object.text(node_key, nodes.then_some(&*stamp.node));
    }
    object.close();
}
