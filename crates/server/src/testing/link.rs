//! The network between one client and a server, in memory.

use std::io;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use matssocket_engine::Server;
use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const BUFFER: usize = 64 * 1024;

/// Where connections lead and what cuts them, or `None` while the client is to stay away.
#[derive(Clone)]
pub(super) struct Link(watch::Sender<Option<(Server, CancellationToken)>>);

impl Link {
    pub(super) fn to(server: &Server) -> Self {
        let link = Self(watch::Sender::new(None));
        link.lead_to(server);
        link
    }

    pub(super) fn lead_to(&self, server: &Server) {
        self.0.send_replace(Some((server.clone(), CancellationToken::new())));
    }

    /// Returns the server that it led to.
    pub(super) fn cut(&self) -> Option<Server> {
        let (server, cut) = self.0.send_replace(None)?;
        cut.cancel();
        Some(server)
    }

    /// It speaks HTTP, so that the origin check and the handshake hooks run too.
    pub(super) async fn open(self) -> io::Result<DuplexStream> {
        let mut route = self.0.subscribe();
        let route = route.wait_for(Option::is_some).await.ok().and_then(|route| route.clone());
        let (server, cut) = route.expect("this holds the sender, and waited for a route");

        let ((client_end, mut near), (mut far, server_end)) = (duplex(BUFFER), duplex(BUFFER));
        tokio::spawn(cut.run_until_cancelled_owned(async move {
            copy_bidirectional(&mut near, &mut far).await
        }));
        let service = TowerToHyperService::new(server.service());
        let http = http1::Builder::new().serve_connection(TokioIo::new(server_end), service);
        tokio::spawn(http.with_upgrades());
        Ok(client_end)
    }
}
