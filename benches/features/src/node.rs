//! A server in this process, on default limits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use matssocket_server::serving::ServeOptions;
use matssocket_server::store::Store;
use matssocket_server::{Builder, Context, DirectJson, Identity, Server, open};

use crate::payload::Numbered;

pub(crate) const ECHO: &str = "Orders.echo";
pub(crate) const TYPED: &str = "Orders.typed";

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) server: Server,
    pub(crate) addr: SocketAddr,
    store: Arc<dyn Store>,
}

impl Node {
    /// A token is its user's id, and every topic is open.
    pub(crate) fn builder() -> Builder {
        Server::builder(async |user: String| Ok(Identity::new(user)))
            .allow_topics(|_, _| true)
            .request(ECHO, async |_: Context, payload: DirectJson| Ok(payload))
            .request(TYPED, async |_: Context, order: Numbered| Ok(order))
    }

    pub(crate) async fn start(
        builder: Builder,
        store_url: String,
        options: ServeOptions,
    ) -> Result<Self> {
        let backend = open(&store_url).await?;
        let store = backend.store().clone();
        let server = builder.start(backend).await?;
        let addr = server.listen_with("127.0.0.1:0", options).await?.addr();
        Ok(Self { server, addr, store })
    }

    pub(crate) async fn stop(self) {
        self.server.stop(Duration::ZERO).await;
        self.store.close().await;
    }
}
