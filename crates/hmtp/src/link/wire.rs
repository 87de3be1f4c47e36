//! A link's socket, with the codec of each direction.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use matssocket_engine::door::Ending;
use matssocket_protocol::{Close, CloseCode, DirectJson};
use matssocket_transport::{Event, Stream, WebSocket};

use crate::hessian::{Decoder, Encoder, Limits};
use crate::{ActorError, Head, Jid, Kind, Packet, Value, json};

pub(super) struct Wire {
    pub(super) socket: WebSocket<Stream>,
    pub(super) decoder: Decoder,
    encoder: Encoder,
    /// The client's address, once it has logged in.
    pub(super) jid: Option<Jid>,
}

impl Wire {
    pub(super) fn new(socket: WebSocket<Stream>, limits: Limits) -> Self {
        Self { socket, decoder: Decoder::new(limits), encoder: Encoder::new(limits), jid: None }
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.socket.is_backed_up()
    }

    #[inline]
    pub(super) fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Ending>> {
        loop {
            return Poll::Ready(match ready!(self.socket.poll_event(cx))? {
                Event::Binary(message) => Ok(message),
                Event::Pong(_) => continue,
                Event::Text(_) => {
                    Err(Close::new(CloseCode::UNSUPPORTED_DATA, "packets must be binary").into())
                }
                Event::Close { code, reason } => {
                    Err(Ending::ClosedByClient(Close::new(CloseCode(code), reason)))
                }
            });
        }
    }

    pub(super) fn send_packet(&mut self, packet: &Packet) {
        self.socket.queue_binary_with(|out| packet.encode(&mut self.encoder, out));
    }

    /// Sends to the client's own address.
    pub(super) fn send(&mut self, from: Option<&str>, kind: &Kind, payload: &Value) {
        let to = self.jid.as_ref().map(Jid::as_str);
        self.socket.queue_binary_with(|out| kind.write(to, from, payload, &mut self.encoder, out));
    }

    /// The same, for any packet but an error.
    pub(super) fn send_json(&mut self, from: Option<&str>, kind: &Kind, payload: &DirectJson) {
        self.socket.queue_binary_with(|out| {
            kind.write_head(self.jid.as_ref().map(Jid::as_str), from, out);
            json::write(payload, out);
        });
    }

    /// Answers a query that has been read before.
    pub(super) fn resolve(&mut self, message: &[u8], result: &DirectJson) {
        let head = self.reread_head(message);
        if let Some(Kind::QueryGet(id) | Kind::QuerySet(id)) = head.kind() {
            self.send_json(head.to.as_deref(), &Kind::QueryResult(id), result);
        }
    }

    pub(super) fn reread_head<'a>(&mut self, message: &'a [u8]) -> Head<'a> {
        Head::read(&mut self.decoder.rereader(message)).expect("it has been read before")
    }

    /// Sends the error packet for a packet that has been read before.
    pub(super) fn refuse(&mut self, message: &[u8], error: ActorError) {
        let mut reader = self.decoder.rereader(message);
        let head = Head::read(&mut reader).expect("it has been read before");
        let (kind, payload) = head.read_rest(&mut reader).expect("it has been read before");
        drop(reader);
        self.send_error(&head, &kind, payload, error);
    }

    /// Sends the error packet for a message or a query. Anything else has none.
    pub(super) fn send_error(&mut self, head: &Head, kind: &Kind, echo: Value, error: ActorError) {
        // An error may well be logged, so it does not repeat a credential.
        let echo = match crate::AuthQuery::from_value(&echo) {
            Some(login) => crate::AuthQuery { credential: None, ..login }.into(),
            None => echo,
        };
        if let Some(kind) = kind.failed(error) {
            self.send(head.to.as_deref(), &kind, &echo);
        }
    }

    pub(super) async fn close(mut self, ending: Ending) {
        let Close { code, reason } = ending.close();
        tracing::debug!(code = code.0, ?reason, "an HMTP link has ended");
        ending.send(&mut self.socket).await;
        if !matches!(ending, Ending::Broken(_)) {
            self.socket.finish().await;
        }
    }
}
