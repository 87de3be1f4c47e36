use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use matssocket_transport::{Event, Settings, SocketError, WebSocket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A socket on a scripted stream, polled by hand.
pub(crate) struct Wired {
    pub(crate) socket: WebSocket<Wire>,
    pub(crate) script: Rc<RefCell<Script>>,
}

/// The stream never wakes anyone, and does not touch tokio's budget.
pub(crate) struct Wire(Rc<RefCell<Script>>);

#[derive(Default)]
pub(crate) struct Script {
    /// Each is the result of one read, if it fits.
    pub(crate) incoming: VecDeque<Bytes>,
    pub(crate) outgoing: Vec<u8>,
    /// How many more bytes may be written.
    pub(crate) room: usize,
    pub(crate) writes: usize,
}

impl Wired {
    pub(crate) fn new() -> Self {
        Self::after_reading(&[])
    }

    pub(crate) fn after_reading(already_read: &[u8]) -> Self {
        let script = Rc::new(RefCell::new(Script { room: usize::MAX, ..Script::default() }));
        let socket =
            WebSocket::new(Wire(script.clone()), already_read.to_vec().into(), Settings::default());
        Self { socket, script }
    }

    pub(crate) fn arrive(&self, bytes: impl Into<Bytes>) {
        self.script.borrow_mut().incoming.push_back(bytes.into());
    }

    /// The next event, or `None` once all input is used up.
    pub(crate) fn event(&mut self) -> Result<Option<Event>, SocketError> {
        Ok(match self.socket.poll_event(&mut Context::from_waker(Waker::noop()))? {
            Poll::Ready(event) => Some(event),
            Poll::Pending => None,
        })
    }

    /// Whether everything was written.
    pub(crate) fn flush(&mut self) -> bool {
        self.socket
            .poll_flush(&mut Context::from_waker(Waker::noop()))
            .map(Result::unwrap)
            .is_ready()
    }

    pub(crate) fn flushed_output(&mut self) -> Vec<u8> {
        assert!(self.flush());
        std::mem::take(&mut self.script.borrow_mut().outgoing)
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let incoming = &mut self.0.borrow_mut().incoming;
        let Some(chunk) = incoming.front_mut() else { return Poll::Pending };
        buf.put_slice(&chunk.split_to(chunk.len().min(buf.remaining())));
        incoming.pop_front_if(|chunk| chunk.is_empty());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut script = self.0.borrow_mut();
        let accepted = buf.len().min(script.room);
        if accepted == 0 {
            return Poll::Pending;
        }
        script.room -= accepted;
        script.writes += 1;
        script.outgoing.extend_from_slice(&buf[..accepted]);
        Poll::Ready(Ok(accepted))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_write(cx, &slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat())
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// A runtime to enter, for timers without a cooperative budget.
pub(crate) fn timers() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}
