//! What a run has to work with: it starts nodes, and connects clients to them.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use matssocket_client::{
    Client, ClientBuilder, DirectJson, SessionId, SubStatus, Subscription, TopicEvent,
};
use matssocket_server::Builder;
use matssocket_server::serving::{DEFAULT_PATH, ServeOptions, Tls};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::inbox::Inbox;
use crate::meter::{Meter, PATIENCE};
use crate::node::Node;
use crate::scenarios::Setup;
use crate::stage::Storage;

pub(crate) const TERMINATOR: &str = "Orders.changed";

/// Few enough for a listener's queue.
const CONNECTING_AT_ONCE: usize = 128;

pub(crate) struct Rig<'a> {
    pub(crate) setup: Setup,
    pub(crate) meter: Meter,
    pub(crate) storage: &'a Storage,
    pub(crate) inbox: Arc<Inbox>,
    runtimes: &'a [Runtime],
    nodes: RefCell<Vec<Node>>,
    certificate: OnceCell<String>,
}

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) id: SessionId,
}

impl<'a> Rig<'a> {
    pub(crate) fn new(
        setup: Setup,
        meter: Meter,
        storage: &'a Storage,
        runtimes: &'a [Runtime],
        inbox: Arc<Inbox>,
    ) -> Self {
        let (nodes, certificate) = Default::default();
        Self { setup, meter, storage, inbox, runtimes, nodes, certificate }
    }

    /// Starts the next node, with whatever the work adds to it.
    pub(crate) async fn node(&self, add: impl FnOnce(Builder) -> Builder) -> Result<Node> {
        let index = self.nodes.borrow().len();
        let mut options = ServeOptions::default();
        if self.setup.tls {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
            let certificate = self.certificate.get_or_init(|| made.cert.pem());
            let file = self.storage.files.path().join("tls.pem");
            fs::write(&file, format!("{certificate}{}", made.signing_key.serialize_pem()))?;
            options = options.tls(Tls::from_pem_files(&file, &file)?);
        }
        let builder = add(Node::builder().node_name(format!("node-{index}")));
        let starting = Node::start(builder, self.storage.url.clone(), options);
        let node = self.next_runtime().spawn(starting).await??;
        self.nodes.borrow_mut().push(node.clone());
        Ok(node)
    }

    /// The runtime of the node that is started next.
    pub(crate) fn next_runtime(&self) -> &Runtime {
        &self.runtimes[self.nodes.borrow().len()]
    }

    /// A client whose pushes go to the inbox, as those of the session with this index.
    pub(crate) fn client(&self, addr: SocketAddr, index: usize) -> ClientBuilder {
        let inbox = self.inbox.clone();
        let receive = move |_, payload: DirectJson| {
            inbox.receive(index, &payload);
            ready(())
        };
        let client = Client::builder("Bench", "1").terminator(TERMINATOR, receive);
        match self.certificate.get() {
            Some(root) => client.url(format!("wss://{addr}{DEFAULT_PATH}")).extra_roots(&**root),
            None => client.url(format!("ws://{addr}{DEFAULT_PATH}")),
        }
    }

    /// All of the run's sessions, spread over these nodes, each of a user of its own.
    pub(crate) async fn sessions(&self, nodes: &[Node]) -> Result<Vec<Session>> {
        let client = |index: usize| self.client(nodes[index % nodes.len()].addr, index);
        self.sessions_of(|index| Ok(client(index).token(user(index)))).await
    }

    pub(crate) async fn sessions_of(
        &self,
        client: impl Fn(usize) -> Result<ClientBuilder>,
    ) -> Result<Vec<Session>> {
        let connect = async |index| Session::connect(client(index)?.build()?).await;
        let sessions = stream::iter(0..self.setup.sessions).map(connect);
        sessions.buffered(CONNECTING_AT_ONCE).try_collect().await
    }

    /// Spreads the run's topics over the sessions. Their publications go to the inbox.
    pub(crate) async fn subscribe(&self, sessions: &[Session]) -> Result<Vec<String>> {
        let topics: Vec<_> = (0..self.setup.topics).map(|n| format!("orders:{n}")).collect();
        let subscriptions: Vec<_> = (topics.iter().zip(sessions.iter().cycle()))
            .map(|(topic, session)| session.client.subscribe(&**topic))
            .collect();
        for (index, mut subscription) in subscriptions.into_iter().enumerate() {
            subscribed(&mut subscription).await?;
            let inbox = self.inbox.clone();
            tokio::spawn(async move {
                loop {
                    match publication(&mut subscription).await {
                        Ok(payload) => inbox.receive(index, &payload),
                        Err(error) => break inbox.note(Err(error)),
                    }
                }
            });
        }
        Ok(topics)
    }

    pub(crate) async fn stop(&self) {
        for (node, runtime) in self.nodes.take().into_iter().zip(self.runtimes) {
            _ = timeout(PATIENCE, runtime.spawn(node.stop())).await;
        }
    }
}

impl Session {
    pub(crate) async fn connect(client: Client) -> Result<Self> {
        let connected = timeout(PATIENCE, client.connected()).await.context("no connection")?;
        let id = connected.map_err(|close| anyhow!("the connection was closed: {close}"))?;
        Ok(Self { client, id })
    }
}

pub(crate) fn user(index: usize) -> String {
    format!("user{index}")
}

pub(crate) async fn subscribed(subscription: &mut Subscription) -> Result<()> {
    match timeout(PATIENCE, subscription.recv()).await.context("no answer to SUB")? {
        Some(TopicEvent::Status(SubStatus::Ok)) => Ok(()),
        other => bail!("expected SUB_OK, and got {other:?}"),
    }
}

pub(crate) async fn publication(subscription: &mut Subscription) -> Result<DirectJson> {
    match subscription.recv().await {
        Some(TopicEvent::Publication(publication)) => Ok(publication.payload),
        other => bail!("expected a publication, and got {other:?}"),
    }
}
