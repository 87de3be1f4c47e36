//! Frames to the client.

use std::time::Duration;

use bytes::Bytes;
use matssocket_protocol::{
    DebugBits, DebugInfo, FrameWriter, ServerData, ServerEnvelope, ServerReply, Stamp,
};

use super::Session;
use crate::outbox::Outbox;
use crate::push::{Push, PushKind};
use crate::run::FRAME_TARGET_BYTES;

impl Session {
    /// Appends the next text message to `out`, or returns `false` if there is none. Whatever has
    /// piled up shares a message. Call it only while the socket has room.
    pub fn poll_transmit(&mut self, now: u64, out: &mut Vec<u8>) -> bool {
        let Some(link) = &mut self.link else { return false };
        let mut frame = FrameWriter::new(out);
        if let Some(welcome) = link.welcome.take() {
            frame.server(&welcome);
            return frame.finish();
        }

        let (sends_outbox, node) = (link.gate.is_outbox_cleared(), &self.config.node);
        if let Some(answers) = link.answers.in_use() {
            // A deadline further off than the delay means that the clock was set back.
            let latest = now + self.config.limits.ack_delay.as_millis() as u64;
            // An ACK must not share a frame with its reply.
            answers.release_acks(&self.inbox, |due| {
                !sends_outbox && (due <= now || due > latest + 1000)
            });
            answers.transmit(&mut frame, &mut link.gate, now, node);
        }

        let answers_end = frame.len();
        if sends_outbox && link.gate.releases_payload(now) {
            let debug = link.requested_debug & link.gate.allowed_debug();
            let sent = || Stamp { at: now, node: node.clone() };
            // The outbox and the feed each get a share of every frame, so neither can be starved.
            let full = frame.len() + FRAME_TARGET_BYTES;
            while frame.len() < full
                && let Some(push) = self.outbox.in_use().and_then(Outbox::next_unsent)
            {
                frame.server(&envelope(push, debug, sent));
            }
        }
        link.gate.outbox_batch_sent();
        if let Some(feed) = link.feed.in_use() {
            feed.transmit(&mut frame, &mut link.gate, self.writes.committed, now);
        }
        link.subscribing.free_if_blank();
        link.hold.free_if_blank();
        link.replies.free_if_blank();
        link.answers.free_if_blank();
        link.feed.free_if_blank();

        if frame.len() > answers_end {
            link.activity.payload = Some(now);
        }

        if link.gate.take_reauth() {
            frame.server(&ServerEnvelope::Reauth);
        }
        frame.finish()
    }

    /// The envelopes of the next text message, if that is only large publications, which all
    /// subscribers can share. Put them between `[` and `]`. A driver that copies anyway need only
    /// call [`poll_transmit`](Self::poll_transmit).
    pub fn poll_shared(&mut self, now: u64) -> Option<Bytes> {
        // Anything else that is waiting gets its share of an ordinary frame.
        let link = self.link.as_mut().filter(|link| {
            link.welcome.is_none() && !link.answers.has_ready() && !link.gate.has_output()
        })?;
        let envelopes = link.feed.in_use()?.take_large(&mut link.gate, now)?;
        link.activity.payload = Some(now);
        Some(envelopes)
    }

    /// How long until there is something to do without any input.
    pub fn poll_timeout(&self, now: u64) -> Option<Duration> {
        let until = |due: u64, now: u64| Duration::from_millis(due.saturating_sub(now));
        let ack = self.link.as_ref()?.answers.next_deadline();
        let ack = ack.map(|due| until(due, now).min(self.config.limits.ack_delay));
        let expiry = self.outbox.next_deadline().map(|at| until(at, self.config.store_time(now)));
        ack.into_iter().chain(expiry).chain(self.reading_pause(now)).min()
    }

    /// Stops delaying ACKs, because the connection is about to be closed.
    pub fn hurry(&mut self) {
        if let Some(link) = &mut self.link {
            link.answers.release_acks(&self.inbox, |_| true);
        }
    }
}

fn envelope(push: Push, debug: DebugBits, sent: impl Fn() -> Stamp) -> ServerEnvelope {
    let Push { smid, kind, trace_id, payload, created, .. } = push;
    let info = |resolved: DebugBits| {
        (!resolved.is_empty())
            .then(|| Box::new(DebugInfo { resolved, sent: Some(sent()), ..DebugInfo::default() }))
    };
    let (wrap, endpoint): (fn(ServerData) -> ServerEnvelope, _) = match kind {
        PushKind::Send { endpoint } => (ServerEnvelope::Send, endpoint),
        PushKind::Request { endpoint, .. } => (ServerEnvelope::Request, endpoint),
        PushKind::Reply(reply) => {
            let mut debug = info(reply.request.debug);
            if let Some(debug) = &mut debug {
                debug.request_received = Some(reply.request.received);
                debug.forwarded_at = Some(reply.request.forwarded_at);
                debug.reply_received = Some(created);
            }
            return ServerEnvelope::Reply(ServerReply {
                settlement: reply.settlement,
                cmid: reply.request.key.cmid,
                smid: Some(smid),
                trace_id,
                payload,
                description: reply.description,
                debug,
            });
        }
    };
    let mut debug = info(debug);
    if let Some(debug) = &mut debug {
        debug.created = Some(created);
    }
    wrap(ServerData { endpoint, smid, trace_id, payload, debug })
}
