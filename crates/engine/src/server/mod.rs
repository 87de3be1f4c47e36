//! The handle to a running server. Its methods are in a file for each subject.

mod asking;
mod emitting;
mod services;
mod sessions;
mod topics;
mod transaction;
mod values;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use matssocket_cluster::EventBus;
use matssocket_protocol::ByteString;
use matssocket_session::Limits;
use matssocket_store::Store;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::api::{Cause, EndpointInfo, IdempotencyKey, Source};
use crate::auth::{Authenticator, HttpRequest, Peer, Route};
use crate::builder::Builder;
use crate::connection::{self, Seat};
use crate::core::{Core, downcast_store};
use crate::environment::random;
use crate::http::SocketService;
use crate::observe::Stats;
pub use asking::AskError;
pub(crate) use asking::{Asks, answer_endpoint, relay_undelivered};
pub use emitting::Emitted;
pub use services::DeadLetter;
pub(crate) use topics::presence_event;
pub use topics::{Follower, Member, Publication};
pub use transaction::Transaction;
pub(crate) use transaction::prepare;

/// The name and version of this implementation.
pub const IMPLEMENTATION: &str = concat!("matssocket,", env!("CARGO_PKG_VERSION"));

/// A running server: one node. Clone it freely, and call it from anywhere.
///
/// A call that changes something completes once that is committed, and dropping its future does not
/// take the change back. Calls wait for a store that is down, up to [`Limits::store_timeout`]. The
/// server runs until it is [stopped](Self::stop).
#[derive(Clone)]
pub struct Server {
    pub(crate) core: Arc<Core>,
}

impl Server {
    /// Begins to describe a server.
    pub fn builder(authenticator: impl Authenticator) -> Builder {
        Builder::new(Box::new(authenticator))
    }

    /// The server as a tower service, to mount in an axum or hyper application.
    pub fn service(&self) -> SocketService {
        SocketService::new(self.clone())
    }

    /// Serves a stream on which the WebSocket upgrade has been made already, as if `request` had
    /// made it. The origin and handshake hooks are not called. Returns `false`, dropping the
    /// stream, where an upgrade would have been refused with 503.
    pub fn accept(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        request: &http::Request<()>,
    ) -> bool {
        let Ok(seat) = Seat::take(&self.core) else { return false };
        let request = HttpRequest::new(request, Route::Upgrade, &self.core.origins);
        let peer = Box::new(Peer::new(request, None, self.limits()));
        connection::spawn(seat, peer, stream, Bytes::new(), None);
        true
    }

    /// Whether it takes new connections, or else why not.
    pub fn readiness(&self) -> Result<(), &'static str> {
        Seat::check(&self.core)
    }

    /// Stops the server, taking up to about `grace`. Sessions survive it.
    ///
    /// New sockets are refused with 503, and sources are stopped. Over the first half of `grace`,
    /// each connection finishes its running handlers and is closed with 1012. Running jobs finish,
    /// and the rest are left to other nodes. Then the bus and the store are closed.
    pub async fn stop(&self, grace: Duration) {
        crate::stopping::stop(&self.core, grace).await;
    }

    /// Completes once the server has [stopped](Self::stop).
    pub async fn stopped(&self) {
        self.core.stopped.cancelled().await;
    }

    /// Its endpoints, by id.
    pub fn endpoints(&self) -> Vec<EndpointInfo> {
        let mut endpoints: Vec<_> = self.core.endpoints.values().map(|e| e.info()).collect();
        endpoints.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        endpoints
    }

    /// What the builder was [given](Builder::state) of this type.
    ///
    /// # Panics
    ///
    /// If it was given none. In a handler that costs the message a NACK.
    #[track_caller]
    pub fn state<T: Send + Sync + 'static>(&self) -> &T {
        match self.core.state.get() {
            Some(state) => state,
            None => panic!(
                "the server was built without a state of type {}",
                std::any::type_name::<T>()
            ),
        }
    }

    /// This node's figures.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.core)
    }

    /// The store, if it is of this type: for its connection pool, say.
    pub fn store<S: Store>(&self) -> Option<&S> {
        downcast_store(&*self.core.store)
    }

    /// The store, whatever its type: to export it, or to use its notice board. Notes whose keys
    /// begin with `matssocket/` are the server's.
    pub fn any_store(&self) -> &Arc<dyn Store> {
        &self.core.store
    }

    /// The bus between nodes, which also carries the application's own events.
    pub fn bus(&self) -> &Arc<dyn EventBus> {
        &self.core.bus
    }

    /// The node's name.
    pub fn node_name(&self) -> &str {
        &self.core.node.name
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        self.core.limits()
    }
}

/// A call from outside any handler has no trace id, and is a cause of its own.
impl Source for Server {
    fn server(&self) -> &Server {
        self
    }

    fn trace(&self) -> ByteString {
        ByteString::from_static("server")
    }

    fn cause(&self) -> Cause {
        Cause { key: IdempotencyKey(random(&*self.core.environment)), sender: None }
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("node", &self.node_name()).finish_non_exhaustive()
    }
}
