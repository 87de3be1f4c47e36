//! One node's link to a store, which can be made to misbehave.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use matssocket_server::store::record::{RecordSink, RecordSource};
use matssocket_server::store::{
    Batch, Census, ClaimResult, JobId, Node, Note, Position, Receipt, SessionFilter, Store,
    StoreError, StoredJob, StoredSession, StoredTopic, TopicRead, Upkeep,
};
use matssocket_server::{ByteString, SessionId, async_trait};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{Log, millis};

pub(crate) struct FaultyStore {
    inner: Arc<dyn Store>,
    fault: watch::Sender<Fault>,
    /// How many claims each commit that reached the store had.
    pub(crate) claims: Log<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    None,
    /// Every call waits until the fault is changed.
    Hold,
    /// Commits wait until the fault is changed.
    HoldCommits,
    /// Every call fails, having done nothing.
    Fail,
    /// Commits are applied, and then fail.
    ApplyThenFail,
    /// Commits take 10 ms.
    Slow,
    /// Claimed sessions come with a journal that cannot be read.
    GarbleJournals,
}

impl FaultyStore {
    pub(crate) fn new(inner: Arc<dyn Store>) -> Self {
        Self { inner, fault: watch::Sender::new(Fault::None), claims: Log::new() }
    }

    pub(crate) fn set(&self, fault: Fault) {
        self.fault.send_replace(fault);
    }

    async fn reach(&self) -> Result<Fault, StoreError> {
        match *self.fault.subscribe().wait_for(|fault| *fault != Fault::Hold).await.unwrap() {
            Fault::Fail => Err(link_down()),
            fault => Ok(fault),
        }
    }

    async fn commit_at_fault(&self, batch: &Batch) -> Result<Receipt, StoreError> {
        self.fault.subscribe().wait_for(|fault| *fault != Fault::HoldCommits).await.unwrap();
        let fault = self.reach().await?;
        self.claims.note(batch.claims.len());
        let mut receipt = self.inner.commit(batch).await?;
        match fault {
            Fault::ApplyThenFail => return Err(link_down()),
            Fault::Slow => sleep(millis(10)).await,
            Fault::GarbleJournals => {
                for claim in &mut receipt.claims {
                    if let ClaimResult::Granted(grant) = claim {
                        grant.journal.push(Bytes::from_static(&[0xff; 8]));
                    }
                }
            }
            _ => {}
        }
        Ok(receipt)
    }
}

fn link_down() -> StoreError {
    StoreError::Unavailable("the link is down".into())
}

/// Implements the store, with these methods passed on whenever the link lets them through.
macro_rules! store_passing_on {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {
        #[async_trait]
        impl Store for FaultyStore {
            $(async fn $method(&self, $($argument: $type),*) -> Result<$output, StoreError> {
                self.reach().await?;
                self.inner.$method($($argument),*).await
            })+

            async fn commit(&self, batch: &Batch) -> Result<Receipt, StoreError> {
                self.commit_at_fault(batch).await
            }

            /// Never at fault: this is how tests look behind the node's back.
            async fn census(&self) -> Result<Census, StoreError> {
                self.inner.census().await
            }

            fn is_shared(&self) -> bool {
                true
            }
        }
    };
}

store_passing_on! {
    read_parked(session: &SessionId, id: u64) -> Option<Bytes>;
    read_topic(topic: &str, after: Position, max_bytes: usize) -> TopicRead;
    topic_heads(topics: &[ByteString]) -> Vec<Option<Position>>;
    upkeep(node: &Node, reap: bool, limit: usize) -> Upkeep;
    leave(node: &Node) -> ();
    session(id: &SessionId) -> Option<StoredSession>;
    sessions(filter: &SessionFilter, after: Option<&SessionId>, limit: usize) -> Vec<StoredSession>;
    count_sessions(filter: &SessionFilter) -> u64;
    values(session: &SessionId, key: Option<&str>) -> Option<Vec<(ByteString, Bytes)>>;
    update_everywhere(key: &str, value: Bytes) -> u64;
    presence(topic: &str, after: Option<&SessionId>, limit: usize) -> Vec<(SessionId, ByteString)>;
    count_presence(topic: &str) -> u64;
    topics(prefix: &str, after: Option<&str>, limit: usize) -> Vec<StoredTopic>;
    job(id: JobId) -> Option<StoredJob>;
    dead_jobs(service: Option<&str>, after: Option<JobId>, limit: usize) -> Vec<StoredJob>;
    revive_job(id: JobId) -> bool;
    discard_job(id: JobId) -> bool;
    queue_depths(services: &[ByteString], cap: u64) -> Vec<u64>;
    post(key: &str, value: Bytes, lifetime: Option<Duration>) -> ();
    notes(prefix: &str, after_version: u64) -> Vec<Note>;
    export_records(sink: &mut dyn RecordSink) -> ();
    import_records(source: &mut dyn RecordSource) -> ();
}
