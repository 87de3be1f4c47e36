//! A node's ends of the store and of the bus. Both are somewhere else, and the world decides what
//! becomes of each call.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use matssocket_cluster::{Attachment, BusError, Event, EventBus, EventSink, NodeId, SinkSet};
use matssocket_store::record::{RecordSink, RecordSource};
use matssocket_store::{
    Batch, ByteString, Census, JobId, MemoryStore, Node, Note, Position, Receipt, SessionFilter,
    SessionId, Store, StoreError, StoredJob, StoredSession, StoredTopic, TopicRead, Upkeep,
};
use tokio::sync::oneshot;

use super::port::{Output, Port};

/// Dropping one fails the call.
pub(crate) enum StoreCall {
    Commit(Box<Batch>, oneshot::Sender<Receipt>),
    Other(Box<dyn FnOnce(&MemoryStore) -> Answer + Send>),
}

/// Hands a result to the node that waits for it. Dropping it fails the call.
pub(crate) type Answer = Box<dyn FnOnce() + Send>;

type Stored<T> = Result<T, StoreError>;

/// The result of a call to the memory store.
pub(crate) fn at_once<T>(call: impl Future<Output = Stored<T>>) -> T {
    call.now_or_never().expect("the memory store never waits").expect("it has no cause to fail")
}

pub(super) struct RemoteStore(pub(super) Arc<Port>);

impl RemoteStore {
    async fn exchange<T>(&self, call: impl FnOnce(oneshot::Sender<T>) -> StoreCall) -> Stored<T> {
        let (reply, answer) = oneshot::channel();
        self.0.emit(Output::Store(call(reply)));
        answer.await.map_err(|_| StoreError::Unavailable("the link to the store broke".into()))
    }

    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&MemoryStore) -> T + Send + 'static,
    ) -> Stored<T> {
        self.exchange(|reply| {
            StoreCall::Other(Box::new(move |store| {
                let result = call(store);
                Box::new(move || _ = reply.send(result))
            }))
        })
        .await
    }
}

/// The trait has more than a node needs to serve its clients.
macro_rules! impl_store {
    ({ $($needed:tt)+ } $(fn $name:ident($($argument:ty),*) -> $result:ty;)+) => {
        #[async_trait]
        impl Store for RemoteStore {
            $($needed)+

            $(async fn $name(&self, $(_: $argument),*) -> Stored<$result> {
                panic!(concat!("`", stringify!($name), "` of the store is not simulated"))
            })+
        }
    };
}

impl_store! {
    {
        async fn commit(&self, batch: &Batch) -> Stored<Receipt> {
            self.exchange(|reply| StoreCall::Commit(Box::new(batch.clone()), reply)).await
        }

        async fn read_parked(&self, session: &SessionId, id: u64) -> Stored<Option<Bytes>> {
            let session = session.clone();
            self.call(move |store| at_once(store.read_parked(&session, id))).await
        }

        async fn read_topic(&self, topic: &str, at: Position, bytes: usize) -> Stored<TopicRead> {
            let topic = topic.to_owned();
            self.call(move |store| at_once(store.read_topic(&topic, at, bytes))).await
        }

        async fn topic_heads(&self, topics: &[ByteString]) -> Stored<Vec<Option<Position>>> {
            let topics = topics.to_vec();
            self.call(move |store| at_once(store.topic_heads(&topics))).await
        }

        async fn upkeep(&self, node: &Node, reap: bool, limit: usize) -> Stored<Upkeep> {
            let node = node.clone();
            self.call(move |store| at_once(store.upkeep(&node, reap, limit))).await
        }

        async fn leave(&self, node: &Node) -> Stored<()> {
            let node = node.clone();
            self.call(move |store| at_once(store.leave(&node))).await
        }

        async fn values(
            &self,
            session: &SessionId,
            key: Option<&str>,
        ) -> Stored<Option<Vec<(ByteString, Bytes)>>> {
            let (session, key) = (session.clone(), key.map(str::to_owned));
            self.call(move |store| at_once(store.values(&session, key.as_deref()))).await
        }

        async fn queue_depths(&self, services: &[ByteString], cap: u64) -> Stored<Vec<u64>> {
            let services = services.to_vec();
            self.call(move |store| at_once(store.queue_depths(&services, cap))).await
        }

        async fn notes(&self, prefix: &str, after_version: u64) -> Stored<Vec<Note>> {
            let prefix = prefix.to_owned();
            self.call(move |store| at_once(store.notes(&prefix, after_version))).await
        }

        fn is_shared(&self) -> bool {
            true
        }
    }
    fn session(&SessionId) -> Option<StoredSession>;
    fn sessions(&SessionFilter, Option<&SessionId>, usize) -> Vec<StoredSession>;
    fn count_sessions(&SessionFilter) -> u64;
    fn update_everywhere(&str, Bytes) -> u64;
    fn presence(&str, Option<&SessionId>, usize) -> Vec<(SessionId, ByteString)>;
    fn count_presence(&str) -> u64;
    fn topics(&str, Option<&str>, usize) -> Vec<StoredTopic>;
    fn job(JobId) -> Option<StoredJob>;
    fn dead_jobs(Option<&str>, Option<JobId>, usize) -> Vec<StoredJob>;
    fn revive_job(JobId) -> bool;
    fn discard_job(JobId) -> bool;
    fn post(&str, Bytes, Option<Duration>) -> ();
    fn export_records(&mut dyn RecordSink) -> ();
    fn import_records(&mut dyn RecordSource) -> ();
    fn census() -> Census;
}

pub(super) struct Bus {
    id: NodeId,
    port: Arc<Port>,
    sinks: Arc<SinkSet>,
}

impl Bus {
    pub(super) fn new(port: Arc<Port>, sinks: Arc<SinkSet>) -> Self {
        Self { id: NodeId::new(&port.setup.name).expect("names are short and plain"), port, sinks }
    }
}

#[async_trait]
impl EventBus for Bus {
    fn node_id(&self) -> &NodeId {
        &self.id
    }

    fn is_distributed(&self) -> bool {
        true
    }

    async fn publish(&self, kind: &str, payload: Bytes) -> Result<(), BusError> {
        if self.sinks.is_closed() {
            return Err(BusError::Closed);
        }
        self.port.emit(Output::Bus(Event { origin: self.id.clone(), kind: kind.into(), payload }));
        Ok(())
    }

    fn attach(&self, sink: Arc<dyn EventSink>) -> Attachment {
        self.sinks.attach(sink)
    }

    async fn close(&self) {
        self.sinks.close();
    }
}
