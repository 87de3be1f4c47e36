//! An actor at the far end of a WebSocket.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use crate::actor::{Inbox, Outlet, Queue, Refused, Unqueued};
use crate::hessian::{Decoder, Encoder};
use crate::{ActorError, AuthQuery, AuthResult, Kind, Limits, Mailbox, Packet, Sender};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const PING_INTERVAL: Duration = Duration::from_secs(25);
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// The server first lets what it has been sent take effect, for up to 10 s.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(15);

/// A link to an HMTP server, and a [`Sender`] for the actor that it has logged in as.
///
/// It does not reconnect, since it cannot know what got through. Dropping it closes the link.
pub struct Client {
    sender: Sender,
    outgoing: Arc<Queue>,
    closed: watch::Receiver<Option<Closed>>,
}

/// How a link ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the link closed with {code}: {reason}")]
pub struct Closed {
    /// The WebSocket close code, or 1006 if the link broke.
    pub code: u16,
    /// An explanation for people.
    pub reason: String,
}

/// Why there is no [`Client`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL is not one that can be dialled.
    #[error("expected a ws:// URL; for TLS, give `connect_over` a stream")]
    Url,
    /// The server answered the upgrade with this HTTP status. 503 means that another node may not.
    #[error("the server answered the upgrade with {0}")]
    Status(u16),
    /// The server refused the login.
    #[error("the login was refused: {0}")]
    Refused(Box<ActorError>),
    /// The link could not be made, or ended.
    #[error(transparent)]
    Closed(#[from] Closed),
}

fn broken(cause: impl ToString) -> Closed {
    Closed { code: 1006, reason: cause.to_string() }
}

fn address_of(url: &str) -> Option<(String, u16)> {
    let uri = url.parse::<http::Uri>().ok().filter(|uri| uri.scheme_str() == Some("ws"))?;
    let host = uri.host()?;
    // `Uri` has no port either if what stands for one is out of range.
    let is_bare = uri.authority()?.as_str().rsplit('@').next() == Some(host);
    let port = if is_bare { 80 } else { uri.port_u16()? };
    Some((host.trim_matches(['[', ']']).to_owned(), port))
}

impl Client {
    /// Connects to a `ws://` URL and logs in, within 30 s and on the default limits.
    pub async fn connect(url: &str, login: AuthQuery) -> Result<(Self, Mailbox), ConnectError> {
        let address = address_of(url).ok_or(ConnectError::Url)?;
        let connecting = async {
            let stream = TcpStream::connect(address).await.map_err(broken)?;
            stream.set_nodelay(true).map_err(broken)?;
            Self::connect_over(stream, url, login, Limits::default()).await
        };
        timeout(CONNECT_TIMEOUT, connecting).await.map_err(broken)?
    }

    /// Makes the upgrade on a stream of the caller's, such as one with TLS, and logs in.
    pub async fn connect_over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        url: &str,
        login: AuthQuery,
        limits: Limits,
    ) -> Result<(Self, Mailbox), ConnectError> {
        let config =
            WebSocketConfig::default().read_buffer_size(8 << 10).max_frame_size(Some(64 << 20));
        let (sink, source) = match client_async_with_config(url, stream, Some(config)).await {
            Ok((socket, _)) => socket.split(),
            Err(tungstenite::Error::Http(refusal)) => {
                return Err(ConnectError::Status(refusal.status().as_u16()));
            }
            Err(error) => return Err(broken(error).into()),
        };
        let mut writer = Writer { sink, encoder: Encoder::new(limits.hessian) };
        let mut reader = Reader { source, decoder: Decoder::new(limits.hessian) };
        let query = Packet { to: None, from: None, kind: Kind::QuerySet(0), payload: login.into() };
        writer.feed(&query).await.map_err(broken)?;
        writer.sink.flush().await.map_err(broken)?;
        let answer = reader.next().await?;
        if let Kind::QueryError(_, error) = answer.kind {
            return Err(ConnectError::Refused(error));
        }
        let AuthResult(jid) = AuthResult::from_value(&answer.payload)
            .ok_or_else(|| broken("the server did not answer the login"))?;

        let (inbox, outgoing) = (Arc::new(Inbox::new(jid, &limits)), Arc::new(Queue::new(&limits)));
        let sender = Sender::new(inbox.clone(), outgoing.clone(), limits.query_timeout);
        let (report, closed) = watch::channel(None);
        let client = Self { sender: sender.clone(), outgoing: outgoing.clone(), closed };
        tokio::spawn(async move {
            let closed = tokio::select! {
                closed = reader.run(&inbox, &outgoing) => closed,
                closed = writer.run(&outgoing) => closed,
            };
            outgoing.close();
            inbox.shut();
            report.send_replace(Some(closed));
            _ = timeout(CLOSE_TIMEOUT, writer.sink.close()).await;
        });
        Ok((client, Mailbox::new(sender)))
    }

    /// Replaces the link's credential with a new one for the same user.
    pub async fn renew(&self, credential: &str) -> Result<(), ActorError> {
        self.sender.query(None, Kind::QuerySet, AuthQuery::new(credential).into()).await.map(drop)
    }

    /// Completes when the link has ended.
    pub async fn closed(&self) -> Closed {
        let mut closed = self.closed.clone();
        let report = closed.wait_for(Option::is_some).await.ok().and_then(|closed| closed.clone());
        report.unwrap_or_else(|| broken("the runtime has stopped"))
    }

    /// Writes what has been sent, and closes the link.
    pub async fn close(self) -> Closed {
        self.begin_closing();
        self.closed().await
    }

    fn begin_closing(&self) {
        self.outgoing.close();
        self.sender.inbox.changed.notify_one();
    }
}

impl Deref for Client {
    type Target = Sender;

    fn deref(&self) -> &Sender {
        &self.sender
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.begin_closing();
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Client").field(self.jid()).finish()
    }
}

impl Outlet for Queue {
    fn send(&self, packet: Packet) -> Result<(), Refused> {
        self.push(packet).map_err(|(packet, why)| match why {
            Unqueued::Full => Refused::new(packet, ActorError::too_much_waiting()),
            Unqueued::Closed => Refused::new(packet, ActorError::cut_off()),
        })
    }
}

struct Reader<S> {
    source: SplitStream<WebSocketStream<S>>,
    decoder: Decoder,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Reader<S> {
    async fn next(&mut self) -> Result<Packet, Closed> {
        loop {
            let message = timeout(IDLE_TIMEOUT, self.source.next()).await;
            let message = message.map_err(|_| broken("the server was silent for too long"))?;
            match message.ok_or_else(|| broken("the connection ended"))?.map_err(broken)? {
                Message::Binary(bytes) => {
                    return Packet::decode(&mut self.decoder, &bytes).map_err(broken);
                }
                Message::Close(Some(CloseFrame { code, reason })) => {
                    return Err(Closed { code: code.into(), reason: reason.to_string() });
                }
                Message::Close(None) => return Err(Closed { code: 1005, reason: String::new() }),
                Message::Text(_) => return Err(broken("the server sent text")),
                _ => {}
            }
        }
    }

    async fn run(&mut self, inbox: &Inbox, outgoing: &Queue) -> Closed {
        loop {
            match self.next().await {
                Ok(packet) => deliver(packet, inbox, outgoing).await,
                Err(closed) => return closed,
            }
            // One read can bring more than a mailbox holds, so its actor needs a turn.
            tokio::task::consume_budget().await;
        }
    }
}

/// Waits for room in the mailbox, unless a result is awaited, which may be behind this packet.
async fn deliver(mut packet: Packet, inbox: &Inbox, outgoing: &Queue) {
    while let Err(refused) = inbox.deliver(packet) {
        if inbox.has_callers() || inbox.queue.is_closed() || outgoing.is_closed() {
            _ = refused.bounce().map(|error| outgoing.push(error));
            return;
        }
        packet = *refused.0;
        inbox.changed.notified().await;
    }
}

struct Writer<S> {
    sink: SplitSink<WebSocketStream<S>, Message>,
    encoder: Encoder,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Writer<S> {
    async fn feed(&mut self, packet: &Packet) -> tungstenite::Result<()> {
        let mut bytes = Vec::new();
        packet.encode(&mut self.encoder, &mut bytes);
        self.sink.feed(Message::binary(bytes)).await
    }

    /// Whatever has piled up leaves in one write.
    async fn write_all(&mut self, outgoing: &Queue) -> tungstenite::Result<()> {
        loop {
            match timeout(PING_INTERVAL, outgoing.next()).await {
                Ok(Some(packet)) => self.feed(&packet).await?,
                Ok(None) => break,
                Err(_) => self.sink.feed(Message::Ping(Default::default())).await?,
            }
            while let Some(packet) = outgoing.pop() {
                self.feed(&packet).await?;
            }
            self.sink.flush().await?;
        }
        let frame = CloseFrame { code: CloseCode::Normal, reason: Default::default() };
        self.sink.send(Message::Close(Some(frame))).await
    }

    /// It is for the reader to find how the link ended, if it can.
    async fn run(&mut self, outgoing: &Queue) -> Closed {
        let written = self.write_all(outgoing).await;
        tokio::time::sleep(CLOSE_TIMEOUT).await;
        written.map_or_else(broken, |()| broken("the server did not answer the close"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_without_a_port_means_port_80() {
        assert_eq!(address_of("ws://[::1]/hmtp"), Some(("::1".into(), 80)));
        assert_eq!(address_of("ws://localhost:81"), Some(("localhost".into(), 81)));
        assert_eq!(address_of("ws://localhost:80800/hmtp"), None);
    }
}
