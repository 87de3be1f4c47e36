use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::future::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

use crate::descriptors::Descriptors;
use crate::{listener, stream, timer};

type BoxError = Box<dyn Error + Send + Sync>;

const MAX_HEADER_SIZE: usize = 64 * 1024;

/// Serves HTTP/1.1, with upgrades, until `shutdown` completes. Every request carries a [`Peer`].
///
/// On shutdown the port is closed at once, and requests in flight get
/// [`shutdown_grace`](ServeOptions::shutdown_grace) to finish. Upgraded connections belong to
/// whoever took them, and are left alone. A request head may take up to 64 KiB.
///
/// It raises the process's soft limit on open files to the hard one, and closes connections that
/// would take the last eighth of those, or the last 256.
#[expect(clippy::manual_async_fn, reason = "the signature promises `Send`")]
pub fn serve<Svc, B>(
    listener: TcpListener,
    service: Svc,
    options: ServeOptions,
    shutdown: impl Future<Output = ()> + Send,
) -> impl Future<Output = ()> + Send
where
    Svc: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    Svc::Future: Send,
    Svc::Error: Into<BoxError>,
    B: Body + Send + 'static,
    B::Data: Send,
    B::Error: Into<BoxError>,
{
    async move {
        let connections = TaskTracker::new();
        let (stopping, stopped) = (CancellationToken::new(), CancellationToken::new());
        let _stop_on_exit = stopped.drop_guard_ref();
        let descriptors =
            if options.uses_reserve { Descriptors::ALL } else { Descriptors::leaving_a_reserve() };
        let mut shutdown = pin!(shutdown);
        loop {
            let (tcp, addr) = tokio::select! {
                biased;
                () = &mut shutdown => break,
                accepted = listener::accept(&listener, descriptors) => accepted,
            };
            let connection = Connection {
                service: service.clone(),
                options: options.clone(),
                stopping: stopping.clone(),
            };
            let serving = async move {
                if let Err(error) = connection.run(tcp, addr).await {
                    tracing::debug!(peer = %addr, %error, "an HTTP connection failed");
                }
            };
            connections.spawn(serving.with_cancellation_token_owned(stopped.clone()));
        }
        drop(listener);
        stopping.cancel();
        connections.close();
        let _ = timeout(options.shutdown_grace, connections.wait()).await;
    }
}

/// The other end of the connection, which [`serve`] adds to each request's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The remote address of the socket. Behind a proxy it is the proxy's.
    pub addr: SocketAddr,
    /// Whether this listener decrypted the connection.
    pub tls: bool,
}

/// How [`serve`] treats connections.
#[derive(Clone, Debug)]
pub struct ServeOptions {
    header_timeout: Duration,
    shutdown_grace: Duration,
    uses_reserve: bool,
    #[cfg(feature = "tls")]
    tls: Option<crate::Tls>,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            header_timeout: Duration::from_secs(10),
            shutdown_grace: Duration::from_secs(5),
            uses_reserve: false,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

impl ServeOptions {
    /// How long a connection may take to send a whole request head, counted from its start or
    /// from the previous response. Default: 10 s.
    #[must_use]
    pub fn header_timeout(self, timeout: Duration) -> Self {
        Self { header_timeout: timeout.min(timer::NEVER), ..self }
    }

    /// How long requests in flight may go on after shutdown. Default: 5 s.
    #[must_use]
    pub fn shutdown_grace(self, grace: Duration) -> Self {
        Self { shutdown_grace: grace, ..self }
    }

    /// Lets connections take the last file descriptors too. It is for an operators' listener, which
    /// should still answer when clients have taken all the others.
    #[must_use]
    pub fn use_reserve(self) -> Self {
        Self { uses_reserve: true, ..self }
    }

    /// Accepts only TLS connections. Default: only plain ones.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn tls(self, tls: crate::Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }
}

/// What one accepted socket needs until it ends or is upgraded.
struct Connection<Svc> {
    service: Svc,
    options: ServeOptions,
    stopping: CancellationToken,
}

impl<Svc, B> Connection<Svc>
where
    Svc: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>> + 'static,
{
    async fn run(self, tcp: TcpStream, addr: SocketAddr) -> Result<(), BoxError> {
        stream::tune(&tcp)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = self.options.tls.clone() {
            // Boxed, or every plain connection would carry the room for TLS from move to move.
            return Box::pin(self.serve_tls(tls, tcp, addr)).await;
        }
        Ok(self.serve_http(tcp, Peer { addr, tls: false }).await?)
    }

    #[cfg(feature = "tls")]
    async fn serve_tls(
        self,
        tls: crate::Tls,
        tcp: TcpStream,
        addr: SocketAddr,
    ) -> Result<(), BoxError> {
        let Some(handshake) = self.stopping.run_until_cancelled(tls.accept(tcp)).await else {
            return Ok(());
        };
        Ok(self.serve_http(handshake?, Peer { addr, tls: true }).await?)
    }

    async fn serve_http(
        self,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) -> hyper::Result<()> {
        let service = TowerToHyperService::new(self.service);
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            service.call(request)
        });
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.options.header_timeout)
                .max_header_size(MAX_HEADER_SIZE)
                .serve_connection(TokioIo::new(io), service)
                .with_upgrades()
        );
        if let Some(outcome) = self.stopping.run_until_cancelled(http.as_mut()).await {
            return outcome;
        }
        http.as_mut().graceful_shutdown();
        http.await
    }
}
