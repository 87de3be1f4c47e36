use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use fastwebsockets::OpCode;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::task::coop;
use tokio::time::{Instant, timeout};

use crate::decoder::Step;
use crate::frame::{self, MAX_CONTROL_PAYLOAD};
use crate::keepalive::{Due, Keepalive};
use crate::reader::{ReadState, Reader};
use crate::writer::Writer;
use crate::{Deflate, Event, Settings, SocketError};

/// The server's end of a WebSocket connection. The [crate documentation](crate) shows its loop.
///
/// All progress is kept in the socket, so any poll may be abandoned and taken up later. All polls
/// must wake the same task, because the methods share a timer.
pub struct WebSocket<S> {
    stream: S,
    settings: Settings,
    reader: Reader,
    writer: Writer,
    keepalive: Keepalive,
    /// The close frame could not be written, so no answer to it will come.
    close_failed: bool,
}

/// How long the close frame, and all that is ahead of it, may take to leave.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for the close frame of a silent peer.
const LINGER_SILENT: Duration = Duration::from_secs(2);
/// How long to wait for the close frame of a peer that is still uploading.
const LINGER_TOTAL: Duration = Duration::from_secs(10);
/// How long TLS may take to say goodbye.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    /// Wraps an upgraded stream. `already_read` is what the HTTP server read past the request.
    pub fn new(stream: S, already_read: Bytes, settings: Settings) -> Self {
        Self {
            stream,
            settings,
            reader: Reader::new(already_read),
            writer: Writer::default(),
            keepalive: Keepalive::new(),
            close_failed: false,
        }
    }

    /// The underlying stream.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Changes the settings, from the next poll on. A new size limit holds for the next message
    /// handed out, even if its bytes have already arrived.
    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    /// Changes the size limit, like [`settings_mut`](Self::settings_mut).
    pub fn set_max_message_size(&mut self, bytes: usize) {
        self.settings.max_message_size = bytes;
    }

    /// Applies [`PendingUpgrade::deflate`](crate::PendingUpgrade::deflate). Call it before the
    /// first poll. Default: `None`.
    ///
    /// Outgoing messages of 1 KiB or more are then compressed, if that shrinks them. Each thread
    /// remembers its latest 32, up to 4 MiB in all, so a message that is queued for many sockets
    /// is compressed once per thread.
    ///
    /// An incoming message is inflated when its last byte has come, and no further than the size
    /// limit. On the wire it may exceed that limit by an eighth plus 1 KiB.
    pub fn set_deflate(&mut self, deflate: Option<Deflate>) {
        self.reader.allow_deflate(deflate.is_some());
        self.writer.set_deflate(deflate);
    }

    /// The next message, pong or close frame. Pings are answered by queueing a pong.
    ///
    /// After [`Event::Close`], an error or [`send_close`](Self::send_close) it gives
    /// [`SocketError::Eof`].
    ///
    /// Every frame is charged to tokio's cooperative budget, so a flooding peer makes this return
    /// `Pending` with the budget spent. [`poll_keepalive`](Self::poll_keepalive) and
    /// [`poll_flush`](Self::poll_flush) work even then, but tokio's channels and timers do not:
    /// poll those of the same task first.
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event, SocketError>> {
        while self.reader.state() == ReadState::Open {
            let step = ready!(self.poll_read_step(cx))?;
            self.keepalive.heard();
            match step {
                Step::Event(event) => return Poll::Ready(Ok(event)),
                Step::Ping(payload) => self.writer.answer_ping(payload),
                Step::Starved | Step::Advanced => {}
            }
        }
        Poll::Ready(Err(SocketError::Eof))
    }

    /// The bytes that are held for a message that has begun to arrive.
    pub fn unfinished(&self) -> usize {
        self.reader.unfinished()
    }

    /// Queues a text message that `write` appends straight to the output buffer, and returns
    /// whether there was one.
    ///
    /// `write` must append UTF-8 and leave the earlier bytes alone. If it returns false, whatever
    /// it appended is dropped. Nothing is queued after [`send_close`](Self::send_close), by this
    /// method or any other.
    pub fn queue_text_with(&mut self, write: impl FnOnce(&mut Vec<u8>) -> bool) -> bool {
        self.writer.queue_with(OpCode::Text, write)
    }

    /// Queues a binary message that `write` appends straight to the output buffer.
    pub fn queue_binary_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.writer.queue_with(OpCode::Binary, |out| {
            write(out);
            true
        });
    }

    /// Queues a text message of three parts. `body` must be UTF-8. It is written from where it lies,
    /// unless it may be compressed, so many sockets can share a large one.
    pub fn queue_shared_text(&mut self, head: &str, body: Bytes, tail: &str) {
        self.writer.queue_shared(OpCode::Text, head.as_bytes(), body, tail.as_bytes());
    }

    /// Queues a text message.
    pub fn queue_text(&mut self, text: &str) {
        self.writer.queue(OpCode::Text, text.as_bytes());
    }

    /// Queues a binary message.
    pub fn queue_binary(&mut self, bytes: &[u8]) {
        self.writer.queue(OpCode::Binary, bytes);
    }

    /// Queues a ping with the first 125 bytes of `payload`, the most that a ping can carry.
    pub fn queue_ping(&mut self, payload: &[u8]) {
        self.writer.queue(OpCode::Ping, &payload[..payload.len().min(MAX_CONTROL_PAYLOAD)]);
    }

    /// The bytes not yet written. Queueing never refuses, so the caller bounds this.
    pub fn queued(&self) -> usize {
        self.writer.queued()
    }

    /// Whether 256 KiB are unwritten. Then queue and read nothing more: the peer has to read first.
    pub fn is_backed_up(&self) -> bool {
        self.queued() >= 256 * 1024
    }

    /// Writes all that is queued, in one write if the stream takes it, and flushes the stream.
    ///
    /// Fails with [`SocketError::WriteStalled`] once no byte has been accepted for
    /// [`write_timeout`](Settings::write_timeout).
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SocketError>> {
        if self.writer.is_flushed() {
            return Poll::Ready(Ok(()));
        }
        outside_budget(cx, |cx| {
            let mut progressed = false;
            while !self.writer.is_flushed()
                && self.writer.poll_step(&mut self.stream, cx)?.is_ready()
            {
                progressed = true;
            }
            if progressed {
                self.keepalive.wrote();
            }
            if self.writer.is_flushed() {
                return Poll::Ready(Ok(()));
            }
            self.keepalive
                .poll_stalled(self.settings.write_timeout, cx)
                .map(|()| Err(SocketError::WriteStalled))
        })
    }

    /// Queues an empty ping when either direction has been quiet for
    /// [`ping_interval`](Settings::ping_interval), so [`poll_flush`](Self::poll_flush) must follow.
    ///
    /// Gives [`SocketError::Idle`] after [`idle_timeout`](Settings::idle_timeout) without a sign
    /// of life. Any incoming byte is one, and so is a blocked write that moves again. Pass false
    /// for `reading` while leaving [`poll_event`](Self::poll_event) alone on purpose: the idle
    /// clock then stands still.
    pub fn poll_keepalive(&mut self, cx: &mut Context<'_>, reading: bool) -> Poll<SocketError> {
        outside_budget(cx, |cx| {
            loop {
                match ready!(self.keepalive.poll_due(&self.settings, reading, cx)) {
                    Due::Ping => self.queue_ping(&[]),
                    Due::Idle => return Poll::Ready(SocketError::Idle),
                }
            }
        })
    }

    /// Queues a close frame behind all that is queued, and flushes for up to 5 seconds. Incoming
    /// messages are discarded from here on. Follow it with [`finish`](Self::finish).
    ///
    /// A code that may not be sent, such as 1005, gives an empty close frame. The reason is cut
    /// to the 123 bytes that fit. Only the first call queues a frame.
    pub async fn send_close(&mut self, code: u16, reason: &str) {
        self.writer.queue(OpCode::Close, &frame::close_payload(code, reason));
        self.reader.start_skipping();
        self.flush_close().await;
    }

    /// Waits for the peer's close frame or the end of its stream, and shuts the stream down.
    ///
    /// Dropping a socket with unread input resets the connection, which can cost the peer our
    /// close code. So input is read and discarded for up to 10 seconds, or until the peer has been
    /// silent for 2. If no close frame was sent there is nothing to wait for.
    pub async fn finish(mut self) {
        let close_sent = self.writer.close_queued() && self.flush_close().await;
        let give_up_at = Instant::now() + LINGER_TOTAL;
        if close_sent {
            self.linger_while(ReadState::Skipping, give_up_at).await;
        }
        let _ = timeout(SHUTDOWN_TIMEOUT, self.stream.shutdown()).await;
        if close_sent {
            // In garbled input no close frame can be found, so the shutdown has to come first.
            self.linger_while(ReadState::Garbled, give_up_at).await;
        }
    }

    /// Returns whether the close frame has left.
    async fn flush_close(&mut self) -> bool {
        if !self.close_failed {
            let flush = poll_fn(|cx| {
                // A peer that is stuck in a write of its own may not read until that is through.
                while self.reader.state() != ReadState::Ended && self.poll_read_step(cx).is_ready()
                {
                }
                self.poll_flush(cx)
            });
            self.close_failed = !matches!(timeout(CLOSE_TIMEOUT, flush).await, Ok(Ok(())));
        }
        !self.close_failed
    }

    async fn linger_while(&mut self, state: ReadState, give_up_at: Instant) {
        while self.reader.state() == state {
            let left = give_up_at.saturating_duration_since(Instant::now());
            let step = poll_fn(|cx| self.poll_read_step(cx));
            if left.is_zero() || timeout(left.min(LINGER_SILENT), step).await.is_err() {
                return;
            }
        }
    }

    fn poll_read_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<Step, SocketError>> {
        self.reader.poll_step(&mut self.stream, cx, self.settings.max_message_size)
    }
}

impl<S> fmt::Debug for WebSocket<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket")
            .field("settings", &self.settings)
            .field("queued", &self.writer.queued())
            .finish_non_exhaustive()
    }
}

/// Polls regardless of tokio's cooperative budget. Reading comes first in the caller's loop, so a
/// flooding peer would otherwise leave nothing for the writes and the timer, turn after turn.
fn outside_budget<T>(
    cx: &mut Context<'_>,
    poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    pin!(coop::unconstrained(poll_fn(poll))).poll(cx)
}
