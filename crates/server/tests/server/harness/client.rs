//! A client that does on the wire exactly what it is told, and nothing by itself.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use matssocket_server::Server;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

use super::{patiently, seconds};

pub(crate) struct Client {
    pub(crate) socket: WebSocketStream<Box<dyn Stream>>,
    pub(crate) session: String,
    /// The name and version that HELLO gives.
    pub(crate) app: (&'static str, &'static str),
    /// Envelopes that were read and not yet taken, with one for each id of an `ids`.
    unread: VecDeque<Value>,
    next_cmid: u64,
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// A SEND or REQUEST. With the same arguments it is the same message.
pub(crate) fn message(kind: &str, endpoint: &str, cmid: u64, payload: impl Serialize) -> Value {
    let trace_id = format!("trace-{cmid}");
    json!({"t": kind, "eid": endpoint, "cmid": cmid, "tid": trace_id, "msg": payload})
}

impl Client {
    fn new(socket: WebSocketStream<Box<dyn Stream>>) -> Self {
        Self {
            socket,
            session: String::new(),
            app: ("Shop", "7"),
            unread: VecDeque::new(),
            next_cmid: 0,
        }
    }

    /// Connects over a stream in memory that holds 64 KiB each way.
    pub(crate) fn try_dial(server: &Server) -> Option<Self> {
        let (near, far) = tokio::io::duplex(64 * 1024);
        server.accept(far, &http::Request::new(())).then(|| Self::over(near))
    }

    /// On a stream that needs no upgrade.
    pub(crate) fn over(stream: impl Stream + 'static) -> Self {
        let socket = WebSocketStream::from_raw_socket(Box::new(stream) as _, Role::Client, None);
        Self::new(socket.now_or_never().unwrap())
    }

    pub(crate) fn dial(server: &Server) -> Self {
        Self::try_dial(server).expect("the server refused the stream")
    }

    /// Connects over TCP, and gives the upgrade's response, or the status that refused it.
    pub(crate) async fn upgrade(
        url: &str,
        headers: &[(&'static str, &str)],
    ) -> Result<(Self, http::HeaderMap), u16> {
        let mut request = url.into_client_request().unwrap();
        for (name, value) in headers.iter().chain(&[("sec-websocket-protocol", "matssocket")]) {
            request.headers_mut().append(*name, value.parse().unwrap());
        }
        let tcp = TcpStream::connect(request.uri().authority().unwrap().as_str()).await.unwrap();
        tcp.set_nodelay(true).unwrap();
        match patiently("the upgrade", client_async(request, Box::new(tcp) as _)).await {
            Ok((socket, response)) => Ok((Self::new(socket), response.into_parts().0.headers)),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("the upgrade broke: {error}"),
        }
    }

    pub(crate) async fn hello(&mut self, token: &str, session: Option<&str>) {
        self.hello_with(token, session, []).await;
    }

    pub(crate) async fn hello_with(
        &mut self,
        token: &str,
        session: Option<&str>,
        rest: impl IntoIterator<Item = Value>,
    ) {
        let (an, av) = self.app;
        let mut hello = json!({"t": "HELLO", "clv": "raw", "an": an, "av": av, "auth": token});
        if let Some(session) = session {
            hello["sid"] = session.into();
            self.session = session.into();
            // Clear of the ids that an earlier connection counted through.
            self.next_cmid = rand::random_range(1 << 20..1 << 50);
        }
        self.write_all([hello].into_iter().chain(rest)).await;
    }

    /// Reads WELCOME, and answers the ping behind it.
    pub(crate) async fn welcomed(&mut self) {
        let session = self.expect("WELCOME").await["sid"].as_str().unwrap().to_owned();
        let ping = patiently("the ping", self.socket.next()).await;
        assert!(matches!(ping, Some(Ok(Message::Ping(_)))), "expected a ping: {ping:?}");
        // The server may have closed already, which the test finds out when it reads on.
        _ = self.socket.flush().await;
        if !self.session.is_empty() {
            assert_eq!(session, self.session);
        }
        self.session = session;
    }

    pub(crate) async fn greet(mut self, token: &str, session: Option<&str>) -> Self {
        self.hello(token, session).await;
        self.welcomed().await;
        self
    }

    pub(crate) async fn write_text(&mut self, text: &str) {
        patiently("a write", self.socket.send(Message::text(text))).await.unwrap();
    }

    pub(crate) async fn try_write(
        &mut self,
        envelopes: impl IntoIterator<Item = Value>,
    ) -> Option<()> {
        let text = Message::text(Value::from_iter(envelopes).to_string());
        patiently("a write", self.socket.send(text)).await.ok()
    }

    pub(crate) async fn write_all(&mut self, envelopes: impl IntoIterator<Item = Value>) {
        self.try_write(envelopes).await.expect("the connection is closed");
    }

    pub(crate) async fn write(&mut self, envelope: Value) {
        self.write_all([envelope]).await;
    }

    /// Writes a SEND, and gives it back for resending.
    pub(crate) async fn send(&mut self, endpoint: &str, payload: impl Serialize) -> Value {
        self.write_new(|cmid| message("SEND", endpoint, cmid, payload)).await
    }

    /// Writes a REQUEST, and gives it back for resending.
    pub(crate) async fn request(&mut self, endpoint: &str, payload: impl Serialize) -> Value {
        self.write_new(|cmid| message("REQUEST", endpoint, cmid, payload)).await
    }

    /// Writes the RESOLVE or REJECT for a request of the server, and gives it back for resending.
    pub(crate) async fn reply(&mut self, kind: &str, to: &Value, payload: impl Serialize) -> Value {
        let (smid, tid) = (&to["smid"], &to["tid"]);
        self.write_new(
            |id| json!({"t": kind, "smid": smid, "cmid": id, "tid": tid, "msg": payload}),
        )
        .await
    }

    async fn write_new(&mut self, envelope: impl FnOnce(u64) -> Value) -> Value {
        let envelope = envelope(self.next_cmid);
        self.next_cmid += 1;
        self.write(envelope.clone()).await;
        envelope
    }

    /// The next text message as it came, or the close. A stream that just ends gives 1006.
    pub(crate) async fn read_text(&mut self) -> Result<String, (u16, String)> {
        loop {
            match self.socket.next().await {
                Some(Ok(Message::Text(text))) => return Ok(text.to_string()),
                Some(Ok(Message::Close(Some(close)))) => {
                    _ = self.socket.flush().await;
                    return Err((close.code.into(), close.reason.to_string()));
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                Some(Ok(other)) => panic!("the server sent {other:?}"),
                Some(Err(_)) | None => return Err((1006, String::new())),
            }
        }
    }

    /// The first envelope that is wanted. Those before it stay unread.
    async fn find(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<Value, (u16, String)> {
        loop {
            if let Some(index) = self.unread.iter().position(&wanted) {
                return Ok(self.unread.remove(index).unwrap());
            }
            for envelope in serde_json::from_str::<Vec<Value>>(&self.read_text().await?).unwrap() {
                let Some(ids) = envelope["ids"].as_array() else {
                    self.unread.push_back(envelope);
                    continue;
                };
                let field = if envelope["t"] == "ACK2" { "smid" } else { "cmid" };
                self.unread.extend(ids.iter().map(|id| json!({"t": envelope["t"], field: id})));
            }
        }
    }

    async fn take(&mut self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let found = patiently(what, self.find(wanted)).await;
        found.unwrap_or_else(|close| panic!("expected {what}, and was closed with {close:?}"))
    }

    /// The next envelope, or the close.
    pub(crate) async fn next(&mut self) -> Result<Value, (u16, String)> {
        patiently("an envelope or a close", self.find(|_| true)).await
    }

    /// The very next envelope, which must be of this type.
    pub(crate) async fn expect(&mut self, kind: &str) -> Value {
        let envelope = self.take(kind, |_| true).await;
        assert_eq!(envelope["t"], kind, "{envelope}");
        envelope
    }

    /// The first envelope of this type. Those before it stay unread.
    pub(crate) async fn first_of(&mut self, kind: &str) -> Value {
        self.take(kind, |envelope| envelope["t"] == kind).await
    }

    /// The answer that settles a message. A request's ACK does not, and is passed over.
    pub(crate) async fn answer_to(&mut self, sent: &Value) -> Value {
        let cmid = sent["cmid"].to_string();
        loop {
            let answer = self.take("an answer", |envelope| envelope["cmid"] == cmid).await;
            if answer["t"] != "ACK" || sent["t"] != "REQUEST" {
                return answer;
            }
        }
    }

    /// Sends a REQUEST, and gives its reply or NACK.
    pub(crate) async fn call(&mut self, endpoint: &str, payload: impl Serialize) -> Value {
        let sent = self.request(endpoint, payload).await;
        self.conclude(&sent).await
    }

    /// Sends a SEND, and gives its ACK or NACK.
    pub(crate) async fn tell(&mut self, endpoint: &str, payload: impl Serialize) -> Value {
        let sent = self.send(endpoint, payload).await;
        self.conclude(&sent).await
    }

    /// Waits for a message's answer, and confirms it so that the server can forget both.
    pub(crate) async fn conclude(&mut self, sent: &Value) -> Value {
        let answer = self.answer_to(sent).await;
        self.write(json!({"t": "ACK2", "cmid": answer["cmid"]})).await;
        if answer["smid"].is_string() {
            self.acknowledge(&answer).await;
        }
        answer
    }

    /// Sends a REQUEST that must be resolved, and gives the reply's payload.
    pub(crate) async fn resolve(&mut self, endpoint: &str, payload: impl Serialize) -> Value {
        let mut reply = self.call(endpoint, payload).await;
        assert_eq!(reply["t"], "RESOLVE", "{reply}");
        reply["msg"].take()
    }

    /// Acknowledges a push, and waits for the ACK2.
    pub(crate) async fn acknowledge(&mut self, push: &Value) {
        self.write(json!({"t": "ACK", "smid": push["smid"]})).await;
        self.take("ACK2", |found| found["t"] == "ACK2" && found["smid"] == push["smid"]).await;
    }

    /// The next envelope, which must be a SEND, acknowledged.
    pub(crate) async fn pushed(&mut self) -> Value {
        let push = self.expect("SEND").await;
        self.acknowledge(&push).await;
        push
    }

    pub(crate) async fn subscribe(&mut self, topic: &str) {
        self.write(json!({"t": "SUB", "eid": topic})).await;
        assert_eq!(self.expect("SUB_OK").await["eid"], topic);
    }

    /// The payloads of the next `count` envelopes, which must be PUBs.
    pub(crate) async fn publications(&mut self, count: usize) -> Vec<Value> {
        let mut payloads = Vec::new();
        for _ in 0..count {
            payloads.push(self.expect("PUB").await["msg"].take());
        }
        payloads
    }

    /// Shows that the connection is served, and that nothing else had arrived.
    pub(crate) async fn ping(&mut self) {
        self.write(json!({"t": "PING", "x": "here"})).await;
        assert_eq!(self.expect("PONG").await["x"], "here");
    }

    /// Nothing arrives for longer than a node's slowest poll, and the connection stays open.
    pub(crate) async fn hears_nothing(&mut self) {
        self.hears_nothing_for(seconds(3)).await;
    }

    pub(crate) async fn hears_nothing_for(&mut self, period: Duration) {
        let heard = tokio::time::timeout(period, self.find(|_| true)).await;
        assert!(heard.is_err(), "expected silence: {heard:?}");
    }

    /// The close, which must be the very next thing.
    pub(crate) async fn closed(&mut self) -> (u16, String) {
        self.next().await.expect_err("expected a close")
    }

    /// The close, whatever comes before it.
    pub(crate) async fn closed_after_all(&mut self) -> (u16, String) {
        patiently("a close", self.find(|_| false)).await.unwrap_err()
    }

    /// The close, which must have arrived by now.
    pub(crate) fn closed_already(&mut self) -> (u16, String) {
        let heard = tokio::task::unconstrained(self.find(|_| true)).now_or_never();
        heard.expect("nothing has arrived").expect_err("expected a close")
    }

    /// Closes with a code, waits for the server to follow, and gives the session's id.
    pub(crate) async fn close(mut self, code: u16) -> String {
        self.socket.close(Some(CloseFrame { code: code.into(), reason: "".into() })).await.unwrap();
        self.closed_after_all().await;
        self.session
    }

    /// Drops the stream with no close, and gives the session's id.
    pub(crate) fn cut(self) -> String {
        self.session
    }
}
