//! One client's socket: its login, its packets, and its end.

mod asked;
mod bridge;
mod errors;
mod incoming;
mod login;
mod outgoing;
mod turn;
mod wire;

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use matssocket_engine::door::{Door, Ending, Entrance, Guest};
use matssocket_protocol::Close;
use matssocket_session::Allowance;
use matssocket_transport::{Stream, WebSocket};
use tokio::time::{Sleep, timeout};

use crate::broker::Port;
use crate::{ActorError, Broker};
use asked::Asked;
use bridge::Bridge;
use wire::Wire;

/// How long what a client sent before it left is given to take effect.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Gateway(pub(crate) Broker);

impl Door for Gateway {
    fn subprotocol(&self) -> &'static str {
        "hmtp"
    }

    fn serve(&self, socket: WebSocket<Stream>, entrance: Entrance) -> BoxFuture<'static, ()> {
        let broker = self.0.clone();
        let mut wire = Wire::new(socket, broker.limits().hessian);
        // The login and the close are boxed, so that an idle link does not keep their room.
        Box::pin(async move {
            match Box::pin(login::log_in(&broker, &mut wire, entrance)).await {
                Ok((guest, port)) => {
                    let mut link = Box::new(Link::new(wire, *guest, port));
                    let ending = poll_fn(|cx| link.poll(cx)).await;
                    Box::pin(link.close(ending)).await;
                }
                Err(ending) => Box::pin(wire.close(ending)).await,
            }
        })
    }
}

/// A client that has logged in.
struct Link {
    wire: Wire,
    guest: Guest,
    port: Port,
    bridge: Bridge,
    asked: Asked,
    /// What waits for the authenticator's answer.
    checking: Option<Checking>,
    /// Its answer about the packets of this turn.
    admitted: Option<bool>,
    /// The authenticator's latest answer about the current credential was no.
    is_refused: bool,
    /// The client has been told that its credential is no good, and has not brought another.
    needs_credential: bool,
    /// The mailbox is held until the credential passes a check.
    mail_held: bool,
    /// What the client may still send before reading pauses.
    allowance: Allowance,
    pause: Option<Pin<Box<Sleep>>>,
    /// The server is stopping, and this is how long it waits for the last replies.
    draining: Option<(Box<Close>, Pin<Box<Sleep>>)>,
    /// When this turn began.
    now: u64,
}

enum Checking {
    Packet(Bytes),
    /// A new credential, in this packet.
    Renewal(Bytes),
    Mail,
}

impl Link {
    fn new(wire: Wire, guest: Guest, port: Port) -> Self {
        Self {
            wire,
            guest,
            asked: Asked::new(port.broker().limits()),
            port,
            bridge: Bridge::default(),
            checking: None,
            admitted: None,
            is_refused: false,
            needs_credential: false,
            mail_held: false,
            allowance: Allowance::default(),
            pause: None,
            draining: None,
            now: 0,
        }
    }

    async fn close(self: Box<Self>, ending: Ending) {
        let may_commit = self.draining.is_none() && !self.needs_credential;
        let Self { mut wire, mut guest, port, mut bridge, asked, checking, .. } = *self;
        port.inbox().shut();
        let unread = std::iter::from_fn(|| port.inbox().queue.pop());
        for error in unread.filter_map(|packet| packet.into_error(ActorError::recipient_gone())) {
            port.answer(error, None);
        }
        asked.abandon(&port);
        drop(port);

        // A client's own close is answered last, so that it knows when its messages are through.
        if !matches!(ending, Ending::ClosedByClient(_)) {
            ending.send(&mut wire.socket).await;
        }
        if may_commit {
            let mut checking = checking.is_some();
            _ = timeout(LINGER, poll_fn(|cx| bridge.poll_through(&mut guest, &mut checking, cx)))
                .await;
        }
        guest.leave(ending.close().clone());
        drop(bridge);
        wire.close(ending).await;
    }
}
