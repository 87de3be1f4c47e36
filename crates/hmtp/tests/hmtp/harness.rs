//! A node to test, and a client that says exactly what it is told to.

use std::panic::Location;
use std::time::{Duration, SystemTime};

use futures_util::{SinkExt, StreamExt};
use matssocket_hmtp::hessian::{Decoder, Encoder};
use matssocket_hmtp::{
    ActorError, AuthQuery, Broker, BrokerBuilder, Client, Jid, Kind, Mailbox, Packet, Value,
};
use matssocket_server::serving::{ServeOptions, bind, serve};
use matssocket_server::{
    AuthError, Backend, Builder, Context, DirectJson, Identity, MemoryStore, Message, Server,
    SessionId,
};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

/// Generous, for loaded machines.
const PATIENCE: Duration = Duration::from_secs(45);

#[track_caller]
pub(crate) fn soon<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    let (caller, future) = (Location::caller(), tokio::time::timeout(PATIENCE, future));
    async move { future.await.unwrap_or_else(|_| panic!("it took too long at {caller}")) }
}

#[track_caller]
pub(crate) fn until(mut holds: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    soon(async move {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
}

pub(crate) fn jid(text: &str) -> Jid {
    text.parse().unwrap()
}

/// The address of an endpoint, or of a user.
pub(crate) fn at(name: &str) -> Jid {
    Jid::named(name, "test").unwrap()
}

pub(crate) fn code(error: &ActorError) -> String {
    format!("{}/{}", error.kind, error.group)
}

#[track_caller]
pub(crate) fn failure(
    query: impl Future<Output = Result<Value, ActorError>>,
) -> impl Future<Output = String> {
    soon(async { code(&query.await.unwrap_err()) })
}

/// A token is a user's id, and then perhaps `:` and its expiry in seconds since the epoch.
pub(crate) fn identity_of(token: &str) -> Result<Identity, AuthError> {
    let (user, expiry) = token.split_once(':').unwrap_or((token, "9999999999"));
    let expiry = Duration::from_secs(expiry.parse().map_err(|_| AuthError::invalid("bad token"))?);
    let epoch = SystemTime::UNIX_EPOCH;
    Ok(Identity::new(user).issued_at(epoch).expires_at(epoch + expiry))
}

pub(crate) fn with_endpoints(builder: Builder) -> Builder {
    builder
        .query("get", async |_: Message, payload: DirectJson| Ok(payload))
        .request("set", async |_: Context, payload: DirectJson| Ok(payload))
        .query("session", async |message: Message, (): ()| Ok(message.session_id().clone()))
}

pub(crate) fn server() -> Builder {
    with_endpoints(Server::builder(async |token: String| identity_of(&token)))
}

pub(crate) fn broker() -> BrokerBuilder {
    Broker::builder("test")
}

pub(crate) struct Node {
    pub(crate) server: Server,
    pub(crate) broker: Broker,
    pub(crate) url: String,
}

impl Node {
    pub(crate) async fn start(builder: Builder) -> Self {
        Self::start_with(builder, broker(), MemoryStore::new()).await
    }

    pub(crate) async fn start_with(
        builder: Builder,
        broker: BrokerBuilder,
        backend: impl Into<Backend>,
    ) -> Self {
        let broker = broker.build().unwrap();
        let server = builder.state(broker.clone()).start(backend).await.unwrap();
        let listener = bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}/hmtp", listener.local_addr().unwrap());
        let door = broker.service(&server);
        tokio::spawn(serve(listener, door, ServeOptions::default(), std::future::pending()));
        Self { server, broker, url }
    }

    pub(crate) async fn client(&self, token: &str, resource: &str) -> (Client, Mailbox) {
        soon(Client::connect(&self.url, AuthQuery::new(token).resource(resource))).await.unwrap()
    }

    pub(crate) async fn socket(&self) -> Raw {
        let (socket, _) = soon(connect_async(&self.url)).await.unwrap();
        Raw { socket, encoder: Encoder::default(), decoder: Decoder::default() }
    }

    /// Logged in, with the resource `raw`.
    pub(crate) async fn raw(&self, token: &str) -> Raw {
        let mut raw = self.socket().await;
        assert_eq!(raw.log_in(AuthQuery::new(token).resource("raw")).await.kind.error(), None);
        raw
    }

    pub(crate) fn actor(&self, address: &str) -> Mailbox {
        self.broker.register(jid(address)).unwrap()
    }
}

pub(crate) async fn session_of(client: &Client) -> SessionId {
    soon(client.query_get(&at("session"), Value::Null)).await.unwrap().as_str().unwrap().into()
}

#[track_caller]
pub(crate) fn next(mailbox: &mut Mailbox) -> impl Future<Output = Packet> {
    soon(async { mailbox.recv().await.expect("the mailbox is closed") })
}

pub(crate) struct Raw {
    pub(crate) socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    encoder: Encoder,
    decoder: Decoder,
}

impl Raw {
    pub(crate) async fn send_packet(&mut self, packet: Packet) {
        let mut bytes = Vec::new();
        packet.encode(&mut self.encoder, &mut bytes);
        self.send_bytes(&bytes).await;
    }

    pub(crate) async fn send_bytes(&mut self, bytes: &[u8]) {
        soon(self.socket.send(Frame::binary(bytes.to_vec()))).await.unwrap();
    }

    pub(crate) async fn send(&mut self, to: &str, kind: Kind, payload: impl Into<Value>) {
        let packet = Packet { to: Some(jid(to)), from: None, kind, payload: payload.into() };
        self.send_packet(packet).await;
    }

    pub(crate) async fn ask(&mut self, to: &str, kind: Kind, payload: impl Into<Value>) -> Packet {
        self.send(to, kind, payload).await;
        self.next().await
    }

    pub(crate) async fn log_in(&mut self, login: AuthQuery) -> Packet {
        let (kind, payload) = (Kind::QuerySet(77), login.into());
        self.send_packet(Packet { to: None, from: None, kind, payload }).await;
        self.next().await
    }

    /// The next packet, or else the close code.
    pub(crate) async fn try_next(&mut self) -> Result<Packet, u16> {
        loop {
            match soon(self.socket.next()).await {
                Some(Ok(Frame::Binary(bytes))) => {
                    return Ok(Packet::decode(&mut self.decoder, &bytes).unwrap());
                }
                Some(Ok(Frame::Close(Some(frame)))) => return Err(frame.code.into()),
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return Err(1006),
            }
        }
    }

    pub(crate) async fn next(&mut self) -> Packet {
        self.try_next().await.expect("the link has closed")
    }
}

/// The type and group of an error packet.
#[track_caller]
pub(crate) fn error_of(packet: &Packet) -> String {
    code(packet.kind.error().unwrap_or_else(|| panic!("{packet:?} is no error")))
}
