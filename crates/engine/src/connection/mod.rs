//! One socket, from its upgrade to its close.

mod admission;
mod checks;
mod driver;
mod entrance;
mod errands;
mod opening;
mod output;

use bytes::Bytes;
use matssocket_protocol::{Close, CloseCode};
use matssocket_transport::{Deflate, Event, Settings, SocketError, WebSocket};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::auth::Peer;
pub(crate) use admission::{Admission, Seat, pace};
pub(crate) use checks::{ask, usable};
pub use driver::guest::{Guest, GuestEvent};
pub use entrance::Entrance;
pub(crate) use entrance::open_door;

/// What a connection can run on.
pub(crate) trait Io: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Io for S {}

/// How a connection ends.
#[derive(Debug)]
pub enum Ending {
    /// The server closes it.
    Close(Close),
    /// The client has closed it.
    ClosedByClient(Close),
    /// Nothing more can be written to it.
    Broken(Close),
}

impl Ending {
    /// What an event that is neither text nor a pong comes to.
    fn of(event: Result<Event, SocketError>) -> Self {
        match event {
            Ok(Event::Close { code, reason }) => {
                Self::ClosedByClient(Close::new(CloseCode(code), reason))
            }
            Ok(_) => Close::new(CloseCode::UNSUPPORTED_DATA, "messages must be text").into(),
            Err(error) => error.into(),
        }
    }

    /// Its code and reason.
    pub fn close(&self) -> &Close {
        let (Self::Close(close) | Self::ClosedByClient(close) | Self::Broken(close)) = self;
        close
    }

    fn ends_session(&self) -> bool {
        match self {
            Self::Close(close) => close.code.ends_session_from_server(),
            Self::ClosedByClient(close) => close.code.ends_session_from_client(),
            Self::Broken(_) => false,
        }
    }

    /// Sends the close frame that it calls for, unless the socket has sent one.
    pub async fn send(&self, socket: &mut WebSocket<impl AsyncRead + AsyncWrite + Unpin>) {
        match self {
            Self::Close(close) => {
                tracing::debug!(code = close.code.0, reason = ?close.reason, "closing a connection");
                socket.send_close(close.code.0, &close.reason).await;
            }
            Self::ClosedByClient(close) => socket.send_close(close.code.0, "").await,
            Self::Broken(_) => {}
        }
    }
}

impl From<Close> for Ending {
    fn from(close: Close) -> Self {
        Self::Close(close)
    }
}

impl From<SocketError> for Ending {
    fn from(error: SocketError) -> Self {
        match error.close_code() {
            Some(code) => Close::new(CloseCode(code), error.to_string()).into(),
            None => Self::Broken(Close::new(CloseCode::ABNORMAL, error.to_string())),
        }
    }
}

pub(crate) fn restarting() -> Close {
    Close::new(CloseCode::SERVICE_RESTART, "the server is stopping")
}

/// Serves an upgraded stream in a task of its own.
pub(crate) fn spawn(
    seat: Seat,
    peer: Box<Peer>,
    stream: impl Io,
    already_read: Bytes,
    deflate: Option<Deflate>,
) {
    let limits = seat.0.limits();
    let settings = Settings {
        max_message_size: peer.max_hello_bytes,
        ping_interval: limits.ping_interval,
        idle_timeout: peer.idle_timeout,
        write_timeout: limits.write_timeout,
    };
    let mut socket = WebSocket::new(stream, already_read, settings);
    socket.set_deflate(deflate);
    // The opening is a task apart, so that an idle connection does not keep its large future.
    seat.0.clone().connections.spawn(async move {
        let core = seat.0.clone();
        match opening::open(&core, &mut socket, peer).await {
            Ok(opened) => _ = core.connections.spawn(driver::shared::drive(seat, socket, opened)),
            Err(ending) => {
                ending.send(&mut socket).await;
                socket.finish().await;
            }
        }
    });
}
