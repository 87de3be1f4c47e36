//! Nodes in one process, on one store.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use matssocket_server::cluster::{LocalNetwork, PostgresBus, PostgresBusOptions};
use matssocket_server::setup::Environment;
use matssocket_server::store::{Census, Store};
use matssocket_server::{Backend, Builder, MemoryStore, PostgresStore, Server};
use matssocket_testkit::{Database, Postgres};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Client, Fault, FaultyStore, eventually};

pub(crate) struct Cluster {
    ground: Ground,
    clock: Clock,
}

/// What the nodes share.
enum Ground {
    Memory(Arc<MemoryStore>, Option<LocalNetwork>),
    Postgres(Database),
}

impl Cluster {
    pub(crate) fn with_bus() -> Self {
        Self::on(Ground::Memory(Arc::default(), Some(LocalNetwork::new())))
    }

    pub(crate) fn without_bus() -> Self {
        Self::on(Ground::Memory(Arc::default(), None))
    }

    /// It needs real time.
    pub(crate) fn on_postgres() -> Self {
        Self::on(Ground::Postgres(Postgres::shared().create_database()))
    }

    fn on(ground: Ground) -> Self {
        Self { ground, clock: Clock { began: Instant::now(), origin: 1_800_000_000_000 } }
    }

    pub(crate) fn has_bus(&self) -> bool {
        !matches!(self.ground, Ground::Memory(_, None))
    }

    pub(crate) fn database(&self) -> &Database {
        let Ground::Postgres(database) = &self.ground else { panic!("it is in memory") };
        database
    }

    pub(crate) async fn start(&self, builder: Builder) -> Node {
        self.start_by(self.clock, builder).await
    }

    pub(crate) async fn open_store(&self) -> Arc<dyn Store> {
        match &self.ground {
            Ground::Memory(store, _) => store.clone(),
            Ground::Postgres(database) => {
                Arc::new(PostgresStore::connect(&database.url()).await.unwrap())
            }
        }
    }

    async fn start_by(&self, clock: Clock, builder: Builder) -> Node {
        let store = Arc::new(FaultyStore::new(self.open_store().await));
        let backend = Backend::new(store.clone());
        let backend = match &self.ground {
            Ground::Memory(_, None) => backend,
            Ground::Memory(_, Some(network)) => backend.with_bus(network.join()),
            Ground::Postgres(database) => {
                let bus = PostgresBus::connect(PostgresBusOptions::new(database.url())).await;
                backend.with_bus(bus.unwrap())
            }
        };
        let server = builder.environment(clock).start(backend).await.unwrap();
        Node { server, store, clock }
    }

    /// The nodes `a` and `b`.
    pub(crate) async fn pair(&self, app: impl Fn() -> Builder) -> (Node, Node) {
        (self.start(app().node_name("a")).await, self.start(app().node_name("b")).await)
    }

    /// Two nodes whose clocks are years apart, and so cannot both agree with the store's.
    pub(crate) async fn skewed_pair(&self, app: impl Fn() -> Builder) -> (Node, Node) {
        let [behind, ahead] =
            [1_000_000_000_000, 4_000_000_000_000].map(|origin| Clock { origin, ..self.clock });
        (self.start_by(behind, app()).await, self.start_by(ahead, app()).await)
    }
}

/// Starts a node that is alone.
pub(crate) async fn start(builder: Builder) -> Node {
    Cluster::without_bus().start(builder).await
}

/// Makes two tests of each `async fn(Cluster)`: the bus may only save waiting.
macro_rules! with_and_without_bus {
    ($($situation:ident $({ $more:item })?),+ $(,)?) => {$(
        mod $situation {
            #[tokio::test(start_paused = true)]
            async fn with_bus() {
                super::$situation($crate::harness::Cluster::with_bus()).await;
            }

            #[tokio::test(start_paused = true)]
            async fn without_bus() {
                super::$situation($crate::harness::Cluster::without_bus()).await;
            }

            $($more)?
        }
    )+};
}
pub(crate) use with_and_without_bus;

/// Makes those two, and a third on Postgres. That is on real time, so the situation must not wait
/// for long, nor count on anything being quick.
macro_rules! in_memory_and_on_postgres {
    ($($situation:ident),+ $(,)?) => {
        $crate::harness::with_and_without_bus!($($situation {
            #[tokio::test]
            #[ignore = "needs postgres"]
            async fn postgres() {
                super::$situation($crate::harness::Cluster::on_postgres()).await;
            }
        }),+);
    };
}
pub(crate) use in_memory_and_on_postgres;

pub(crate) struct Node {
    server: Server,
    pub(crate) store: Arc<FaultyStore>,
    clock: Clock,
}

impl Node {
    /// Opens a new session.
    pub(crate) async fn connect(&self, token: &str) -> Client {
        Client::dial(self).greet(token, None).await
    }

    pub(crate) async fn resume(&self, token: &str, session: &str) -> Client {
        Client::dial(self).greet(token, Some(session)).await
    }

    /// Opens a new session that subscribes to a topic.
    pub(crate) async fn subscriber(&self, token: &str, topic: &str) -> Client {
        let mut client = self.connect(token).await;
        client.subscribe(topic).await;
        client
    }

    /// Resumes with a SUB in HELLO's frame, as the official clients do. `last_seen` is a PUB or null.
    pub(crate) async fn resume_from(
        &self,
        token: &str,
        session: &str,
        topic: &str,
        last_seen: &Value,
    ) -> Client {
        let mut client = Client::dial(self);
        let sub = json!({"t": "SUB", "eid": topic, "smid": last_seen["smid"]});
        client.hello_with(token, Some(session), [sub]).await;
        client.welcomed().await;
        client
    }

    /// The close that a HELLO gets in place of WELCOME.
    pub(crate) async fn refusal(&self, token: &str, session: Option<&str>) -> (u16, String) {
        let mut client = Client::dial(self);
        client.hello(token, session).await;
        client.closed().await
    }

    /// Opens a session, and leaves it offline.
    pub(crate) async fn offline_session(&self, token: &str) -> String {
        let owned = self.census().await.owned_sessions;
        let session = self.connect(token).await.cut();
        self.census_shows(|census| census.owned_sessions == owned).await;
        session
    }

    /// Whether an upgrade would be accepted.
    pub(crate) fn is_accepting(&self) -> bool {
        Client::try_dial(self).is_some()
    }

    pub(crate) fn expiring_token(&self, user: &str, lifetime: Duration) -> String {
        format!("{user}@{}", u128::from(self.clock.now()) + lifetime.as_millis())
    }

    /// Cuts the node off from the bus for good, and from the store until its fault is changed.
    /// To the other nodes it is frozen or dead.
    pub(crate) async fn isolate(&self) {
        self.store.set(Fault::Hold);
        self.bus().close().await;
    }

    pub(crate) async fn census(&self) -> Census {
        self.store.census().await.unwrap()
    }

    pub(crate) async fn census_shows(&self, wanted: impl Fn(Census) -> bool) {
        eventually("the census", async || wanted(self.census().await)).await;
    }

    /// Waits until the store has nothing left but topics, which outlive their subscribers.
    pub(crate) async fn store_empties(&self) {
        self.census_shows(|census| Census { topics: 0, ..census } == Census::default()).await;
    }
}

impl Deref for Node {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// Wall time that follows tokio's clock.
#[derive(Clone, Copy)]
struct Clock {
    began: Instant,
    origin: u64,
}

impl Environment for Clock {
    fn now(&self) -> u64 {
        self.origin + self.began.elapsed().as_millis() as u64
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}
