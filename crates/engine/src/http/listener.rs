//! A server that listens by itself.

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use matssocket_transport::{ServeOptions, bind, serve};
use tokio::net::ToSocketAddrs;

use crate::server::Server;

/// Where a server that listens by itself has its socket.
pub const DEFAULT_PATH: &str = "/matssocket";

/// What [`Server::run`] gives a stop. Container platforms commonly wait 10 s before they kill.
const GRACE: Duration = Duration::from_secs(8);

/// An address that a server is listening on.
#[derive(Clone, Copy, Debug)]
pub struct Listener {
    addr: SocketAddr,
}

impl Listener {
    /// The address, with the port that the system chose if 0 was asked for.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The `ws://` URL of a listener without TLS.
    pub fn url(&self) -> String {
        format!("ws://{}{DEFAULT_PATH}", self.addr)
    }
}

impl Server {
    /// Serves [`DEFAULT_PATH`] on `addr`, in the background, until the server has stopped.
    pub async fn listen(&self, addr: impl ToSocketAddrs + Debug) -> io::Result<Listener> {
        self.listen_with(addr, ServeOptions::default()).await
    }

    /// [`listen`](Self::listen), with options such as TLS.
    pub async fn listen_with(
        &self,
        addr: impl ToSocketAddrs + Debug,
        options: ServeOptions,
    ) -> io::Result<Listener> {
        let listener = bind(addr).await?;
        let addr = listener.local_addr()?;
        let halted = self.core.halted.clone().cancelled_owned();
        tokio::spawn(serve(listener, self.service().at(DEFAULT_PATH), options, halted));
        Ok(Listener { addr })
    }

    /// [Listens](Self::listen) until Ctrl-C or SIGTERM, and then [stops](Self::stop), within 8 s.
    pub async fn run(&self, addr: impl ToSocketAddrs + Debug) -> io::Result<()> {
        let stopped = self.stop_on_signal()?;
        let listener = self.listen(addr).await?;
        tracing::info!(url = listener.url(), "listening");
        stopped.await;
        Ok(())
    }

    /// A future that waits for Ctrl-C or SIGTERM, [stops](Self::stop) the server within 8 s, and then
    /// completes. It also completes if the server is stopped otherwise.
    ///
    /// Make it the shutdown signal of the HTTP server that this is mounted in. The port then stays open
    /// during the stop, so that clients get 503 and try another node.
    pub fn stop_on_signal(&self) -> io::Result<impl Future<Output = ()> + Send + use<>> {
        let (signal, server) = (shutdown_signal()?, self.clone());
        Ok(async move {
            server.core.stopping.run_until_cancelled(signal).await;
            server.stop(GRACE).await;
        })
    }
}

/// Completes on Ctrl-C or SIGTERM. From this call on, those no longer end the process.
pub fn shutdown_signal() -> io::Result<impl Future<Output = ()> + Send> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
