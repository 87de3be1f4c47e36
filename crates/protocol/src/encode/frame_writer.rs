use std::fmt;

use super::client::{self, ClientExtras};
use super::object::Object;
use super::server;
use crate::{ClientEnvelope, DebugInfo, DirectJson, MessageId, ServerEnvelope, Settlement};

/// Appends one frame to a buffer.
///
/// Unset fields are left out, and `msg` is always written. One id is written as `cmid` or `smid`,
/// any other number of them as `ids`.
///
/// ```
/// use matssocket_protocol::{FrameWriter, ServerEnvelope};
///
/// let mut encoded_once = Vec::new();
/// ServerEnvelope::Reauth.encode(&mut encoded_once);
///
/// let mut out = Vec::new();
/// let mut writer = FrameWriter::new(&mut out);
/// writer.server(&ServerEnvelope::Pong(Some(3.into())));
/// writer.encoded(&encoded_once);
/// assert!(writer.finish());
/// assert_eq!(out, br#"[{"t":"PONG","x":"3"},{"t":"REAUTH"}]"#);
/// ```
#[must_use = "the frame is incomplete until `finish` is called"]
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> FrameWriter<'a> {
    /// Starts a frame after whatever `out` already holds.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { start: out.len(), out }
    }

    /// Adds a server's envelope.
    #[inline]
    pub fn server(&mut self, envelope: &ServerEnvelope) {
        envelope.encode(self.next_item());
    }

    /// Adds a [`ServerEnvelope::Reply`] that has no `smid` or description, from borrowed parts.
    #[inline]
    pub fn direct_reply(
        &mut self,
        settlement: Settlement,
        cmid: &MessageId,
        trace_id: &str,
        payload: &DirectJson,
        debug: Option<&DebugInfo>,
    ) {
        let mut object = Object::envelope(self.next_item(), settlement.wire_name());
        server::reply(&mut object, cmid, trace_id, payload, debug);
        object.close();
    }

    /// Adds a client's envelope.
    #[inline]
    pub fn client(&mut self, envelope: &ClientEnvelope, extras: ClientExtras<'_>) {
        client::encode(envelope, extras, self.next_item());
    }

    /// Adds any number of envelopes from [`ServerEnvelope::encode`], joined by commas. They are
    /// not checked again.
    #[inline]
    pub fn encoded(&mut self, envelopes: &[u8]) {
        if !envelopes.is_empty() {
            self.next_item().extend_from_slice(envelopes);
        }
    }

    /// The bytes of this frame so far. [`Self::finish`] adds one more.
    #[inline]
    pub fn len(&self) -> usize {
        self.out.len() - self.start
    }

    /// Whether no envelope has been added.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Completes the frame. With no envelopes, returns false and leaves the buffer as it was.
    #[inline]
    pub fn finish(self) -> bool {
        let written = !self.is_empty();
        if written {
            self.out.push(b']');
        }
        written
    }

    #[inline]
    fn next_item(&mut self) -> &mut Vec<u8> {
        self.out.push(if self.is_empty() { b'[' } else { b',' });
        self.out
    }
}

impl fmt::Debug for FrameWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The bytes may hold a credential.
        f.debug_struct("FrameWriter").field("len", &self.len()).finish_non_exhaustive()
    }
}
