//! The server side of WebSockets: a listener, the HTTP upgrade, and messages in and out.
//!
//! [`serve`] runs any tower service over HTTP/1.1. Inside a service, be it under [`serve`], plain
//! hyper or axum, [`upgrade`] answers the handshake and yields a [`Stream`]. [`WebSocket`] speaks
//! RFC 6455 over that or any other byte stream. It is poll-based and cancel-safe, and holds no
//! buffer while idle. [`upgrade_with`] can also negotiate compression: see [`Deflate`].
//!
//! One task drives a socket, in this order: [`poll_event`](WebSocket::poll_event), queue the
//! answers, [`poll_keepalive`](WebSocket::poll_keepalive), [`poll_flush`](WebSocket::poll_flush).
//!
//! # An echo server
//!
//! ```no_run
//! use std::future::{pending, poll_fn};
//! use std::task::{Context, Poll};
//!
//! use axum::response::{IntoResponse, Response};
//! use axum::{Router, body::Body, extract::Request, routing::get};
//! use matssocket_transport::{Event, ServeOptions, Settings, SocketError, Stream, WebSocket};
//! use matssocket_transport::{bind, serve, upgrade};
//!
//! #[tokio::main]
//! async fn main() -> std::io::Result<()> {
//!     let router = Router::new().route("/echo", get(accept));
//!     serve(bind("127.0.0.1:8080").await?, router, ServeOptions::default(), pending()).await;
//!     Ok(())
//! }
//!
//! async fn accept(mut request: Request) -> Response {
//!     let (response, pending) = match upgrade(&mut request, "echo") {
//!         Ok(accepted) => accepted,
//!         Err(refusal) => return refusal.response().into_response(),
//!     };
//!     tokio::spawn(async move {
//!         let Ok((stream, already_read)) = pending.complete().await else { return };
//!         let mut socket = WebSocket::new(stream, already_read, Settings::default());
//!         let ending = poll_fn(|cx| poll_echo(&mut socket, cx)).await;
//!         if let Some(code) = ending.map_or_else(|error| error.close_code(), Some) {
//!             socket.send_close(code, "").await;
//!         }
//!         socket.finish().await;
//!     });
//!     response.map(|()| Body::empty())
//! }
//!
//! /// Echoes until the peer closes, and returns its close code.
//! fn poll_echo(socket: &mut WebSocket<Stream>, cx: &mut Context) -> Poll<Result<u16, SocketError>> {
//!     loop {
//!         let reading = socket.queued() < 64 * 1024;
//!         if reading && let Poll::Ready(event) = socket.poll_event(cx)? {
//!             match event {
//!                 Event::Text(text) => socket.queue_text(&text),
//!                 Event::Binary(bytes) => socket.queue_binary(&bytes),
//!                 Event::Pong(_) => {}
//!                 Event::Close { code, .. } => return Poll::Ready(Ok(code)),
//!             }
//!             continue;
//!         }
//!         if let Poll::Ready(error) = socket.poll_keepalive(cx, reading) {
//!             return Poll::Ready(Err(error));
//!         }
//!         if socket.poll_flush(cx)?.is_pending() || reading {
//!             return Poll::Pending;
//!         }
//!     }
//! }
//! ```
//!
//! # Features
//!
//! `tls` adds `Tls` and `ServeOptions::tls`, on rustls with the ring provider.

mod buffers;
mod decoder;
mod deflate;
mod descriptors;
mod error;
mod event;
mod frame;
mod keepalive;
mod listener;
mod pieces;
mod reader;
mod serve;
mod settings;
mod socket;
mod stream;
mod timer;
#[cfg(feature = "tls")]
mod tls;
mod upgrade;
mod writer;

pub use deflate::Deflate;
pub use error::SocketError;
pub use event::Event;
pub use listener::bind;
pub use serve::{Peer, ServeOptions, serve};
pub use settings::Settings;
pub use socket::WebSocket;
pub use stream::Stream;
#[cfg(feature = "tls")]
pub use tls::{Tls, TlsError};
pub use upgrade::{PendingUpgrade, UpgradeError, is_upgrade_request, upgrade, upgrade_with};
