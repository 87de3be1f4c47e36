use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use fastwebsockets::OpCode;
use tokio::io::AsyncWrite;

use crate::pieces::Pieces;
use crate::{Deflate, buffers, frame};

/// Outgoing frames, back to back in one buffer that is held only while it has something to send.
#[derive(Default)]
pub(crate) struct Writer {
    /// What goes before `buffer`, where that saves copying something large.
    ahead: Option<Box<Pieces>>,
    buffer: Vec<u8>,
    /// How much of `buffer` the stream has accepted.
    written: usize,
    /// How many more bytes must be written before no pong is left.
    until_pongs_leave: usize,
    /// The answer to the latest ping, if it had to wait for earlier pongs to leave.
    owed_pong: Option<Box<[u8]>>,
    /// The stream may hold accepted bytes in a buffer of its own, as TLS does.
    needs_flush: bool,
    /// A flush of the stream has begun and not ended.
    flushing: bool,
    close_queued: bool,
    deflate: Option<Deflate>,
}

/// With more than this queued, only the latest ping is answered (RFC 6455, section 5.5.3).
const PONG_BACKLOG: usize = 64 * 1024;
/// The header size for 126 to 65,535 bytes, which is left free until the size is known.
const USUAL_HEADER: usize = 4;
const LARGEST_HEADER: usize = 10;
const FIN: u8 = 0x80;

impl Writer {
    pub(crate) fn queued(&self) -> usize {
        self.ahead.as_ref().map_or(0, |ahead| ahead.len()) + self.buffered().len()
    }

    fn buffered(&self) -> &[u8] {
        &self.buffer[self.written..]
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.queued() == 0 && !self.needs_flush
    }

    pub(crate) fn close_queued(&self) -> bool {
        self.close_queued
    }

    pub(crate) fn set_deflate(&mut self, deflate: Option<Deflate>) {
        self.deflate = deflate;
    }

    pub(crate) fn queue(&mut self, opcode: OpCode, payload: &[u8]) {
        let deflate = self.deflate;
        let Some(buffer) = self.open_buffer() else { return };
        // Control frames are too short ever to be compressed.
        match deflate.and_then(|deflate| deflate.compress(payload)) {
            Some(compressed) => append_frame(buffer, opcode, frame::COMPRESSED, &compressed),
            None => append_frame(buffer, opcode, 0, payload),
        }
        self.close_queued = opcode == OpCode::Close;
    }

    pub(crate) fn queue_with(
        &mut self,
        opcode: OpCode,
        write: impl FnOnce(&mut Vec<u8>) -> bool,
    ) -> bool {
        let deflate = self.deflate;
        let Some(buffer) = self.open_buffer() else { return false };
        let start = buffer.len();
        let payload_start = start + USUAL_HEADER;
        buffer.extend_from_slice(&[0; USUAL_HEADER]);
        if !write(buffer) {
            buffer.truncate(start);
            self.release_if_drained();
            return false;
        }

        let payload = buffer.get(payload_start..).expect("the closure only appends");
        if let Some(compressed) = deflate.and_then(|deflate| deflate.compress(payload)) {
            buffer.truncate(start);
            append_frame(buffer, opcode, frame::COMPRESSED, &compressed);
            return true;
        }
        let mut header = [0; LARGEST_HEADER];
        let header = format_header(&mut header, opcode, payload.len());
        if header.len() > USUAL_HEADER {
            let before = [&self.buffer[self.written..start], header].concat();
            self.ahead.get_or_insert_default().push(before.into());
            self.written = payload_start;
        } else {
            buffer.drain(start + header.len()..payload_start);
            buffer[start..][..header.len()].copy_from_slice(header);
        }
        true
    }

    /// Queues a message of three parts, and keeps the middle one rather than copying it.
    pub(crate) fn queue_shared(&mut self, opcode: OpCode, head: &[u8], body: Bytes, tail: &[u8]) {
        if self.deflate.is_some() {
            self.queue_with(opcode, |out| {
                [head, &body, tail].into_iter().for_each(|part| out.extend_from_slice(part));
                true
            });
        } else if self.open_buffer().is_some() {
            let mut header = [0; LARGEST_HEADER];
            let header = format_header(&mut header, opcode, head.len() + body.len() + tail.len());
            let before = [self.buffered(), header, head].concat();
            let ahead = self.ahead.get_or_insert_default();
            ahead.push(before.into());
            ahead.push(body);
            self.written = 0;
            self.buffer.clear();
            self.buffer.extend_from_slice(tail);
        }
    }

    pub(crate) fn answer_ping(&mut self, payload: Vec<u8>) {
        if self.until_pongs_leave > 0 && self.queued() > PONG_BACKLOG {
            self.owed_pong = Some(payload.into());
        } else {
            self.owed_pong = None;
            self.queue(OpCode::Pong, &payload);
            self.until_pongs_leave = self.queued();
        }
    }

    /// Writes once, or flushes the stream if all is written. `Ready(Ok)` means progress.
    pub(crate) fn poll_step(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        // Writing during a flush would only fill the stream's buffer, and pass for progress.
        if self.flushing || self.queued() == 0 {
            self.flushing = true;
            ready!(Pin::new(stream).poll_flush(cx))?;
            (self.flushing, self.needs_flush) = (false, false);
            return Poll::Ready(Ok(()));
        }
        let stream = Pin::new(stream);
        let accepted = ready!(match &self.ahead {
            Some(ahead) => stream.poll_write_vectored(cx, &ahead.slices(self.buffered())),
            None => stream.poll_write(cx, self.buffered()),
        })?;
        if accepted == 0 {
            return Poll::Ready(Err(ErrorKind::WriteZero.into()));
        }
        self.needs_flush = true;
        self.written += self.ahead.as_mut().map_or(accepted, |ahead| ahead.advance(accepted));
        self.ahead.take_if(|ahead| ahead.len() == 0);
        self.until_pongs_leave = self.until_pongs_leave.saturating_sub(accepted);
        if let Some(payload) = self.owed_pong.take_if(|_| self.until_pongs_leave == 0) {
            self.answer_ping(payload.into());
        }
        self.release_if_drained();
        Poll::Ready(Ok(()))
    }

    /// The buffer to append a frame to, unless a close frame has ended the output.
    fn open_buffer(&mut self) -> Option<&mut Vec<u8>> {
        if self.close_queued {
            return None;
        }
        if self.buffer.capacity() == 0 {
            self.buffer = buffers::take_spare();
        } else if self.written >= self.buffered().len() {
            // Moving no more than was written since the last move keeps the total linear.
            self.buffer.drain(..mem::take(&mut self.written));
        }
        Some(&mut self.buffer)
    }

    fn release_if_drained(&mut self) {
        if self.queued() == 0 {
            self.written = 0;
            buffers::recycle(mem::take(&mut self.buffer));
        }
    }
}

fn append_frame(buffer: &mut Vec<u8>, opcode: OpCode, reserved_bits: u8, payload: &[u8]) {
    let mut header = [0; LARGEST_HEADER];
    let size = format_header(&mut header, opcode, payload.len()).len();
    header[0] |= reserved_bits;
    buffer.reserve(size + payload.len());
    buffer.extend_from_slice(&header[..size]);
    buffer.extend_from_slice(payload);
}

/// fastwebsockets can only do this for a payload that is in one piece.
fn format_header(space: &mut [u8; LARGEST_HEADER], opcode: OpCode, len: usize) -> &[u8] {
    let (code, extra) = match len {
        ..126 => (len as u8, 0),
        126..=0xffff => (126, 2),
        _ => (127, 8),
    };
    space[..2].copy_from_slice(&[FIN | opcode as u8, code]);
    space[2..][..extra].copy_from_slice(&(len as u64).to_be_bytes()[8 - extra..]);
    &space[..2 + extra]
}
