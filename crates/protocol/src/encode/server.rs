use super::object::Object;
use crate::{DebugBits, DebugInfo, ServerEnvelope};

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
            Self::Reply(reply) => {
                object.id("cmid", &reply.cmid);
                object.id("smid", &reply.smid);
                object.text("desc", reply.description.as_deref());
                debug(&mut object, reply.debug.as_deref());
                object.content(&reply.trace_id, &reply.payload);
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

#[inline]
pub(super) fn debug(envelope: &mut Object<'_>, info: Option<&DebugInfo>) {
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
