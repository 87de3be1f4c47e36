use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// An upgraded connection: the bare TCP socket where the HTTP server gives it back, and otherwise
/// (under TLS, for one) whatever hyper was serving.
#[derive(Debug)]
pub struct Stream(Kind);

#[derive(Debug)]
enum Kind {
    Tcp(TcpStream),
    Opaque(Box<Opaque>),
}

#[derive(Debug)]
struct Opaque {
    io: TokioIo<Upgraded>,
    peer_addr: Option<SocketAddr>,
}

impl Stream {
    /// The remote address. It is known for a connected TCP socket, and for TLS under
    /// [`serve`](crate::serve).
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        match &self.0 {
            Kind::Tcp(tcp) => tcp.peer_addr().ok(),
            Kind::Opaque(opaque) => opaque.peer_addr,
        }
    }

    /// The bare TCP socket, if that is what this is.
    pub fn as_tcp(&self) -> Option<&TcpStream> {
        match &self.0 {
            Kind::Tcp(tcp) => Some(tcp),
            Kind::Opaque(_) => None,
        }
    }

    /// Also returns the bytes read past the request, where the stream does not replay them itself.
    pub(crate) fn from_upgraded(
        upgraded: Upgraded,
        peer_addr: Option<SocketAddr>,
    ) -> io::Result<(Self, Bytes)> {
        type Tcp = TokioIo<TcpStream>;
        // `axum::serve` goes through hyper-util's `auto` server, which wraps the socket once more.
        let parts =
            upgraded.downcast::<Tcp>().map(|parts| (parts.io, parts.read_buf)).or_else(|other| {
                auto::upgrade::downcast::<Tcp>(other).map(|parts| (parts.io, parts.read_buf))
            });
        match parts {
            Ok((tcp, already_read)) => {
                let tcp = tcp.into_inner();
                tune(&tcp)?;
                // Even an empty `already_read` keeps hyper's whole buffer alive.
                Ok((Self(Kind::Tcp(tcp)), Bytes::copy_from_slice(&already_read)))
            }
            Err(other) => {
                let opaque = Opaque { io: TokioIo::new(other), peer_addr };
                Ok((Self(Kind::Opaque(Box::new(opaque))), Bytes::new()))
            }
        }
    }
}

/// Sets the options that every connection should have.
pub(crate) fn tune(tcp: &TcpStream) -> io::Result<()> {
    // Linux otherwise takes megabytes for a slow reader, and reports no progress until a third of
    // them are gone. This caps only unsent bytes, not those in flight, and is fine to go without.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(tcp).set_tcp_notsent_lowat(128 * 1024);
    tcp.set_nodelay(true)
}

macro_rules! delegate {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match &mut $stream.get_mut().0 {
            Kind::Tcp(tcp) => Pin::new(tcp).$method($($argument),*),
            Kind::Opaque(opaque) => Pin::new(&mut opaque.io).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        delegate!(self.poll_read(cx, buf))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write_vectored(cx, bufs))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        delegate!(self.poll_shutdown(cx))
    }
}
