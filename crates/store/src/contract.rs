//! The trait that every store implements.

use std::any::Any;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Position;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::error::StoreError;
use crate::job::{JobId, StoredJob};
use crate::listing::{SessionFilter, StoredSession};
use crate::node::Node;
use crate::receipt::Receipt;
use crate::record::{RecordSink, RecordSource};
use crate::topic::{StoredTopic, TopicRead};

/// The version of the contract that [`Store`] and the types it names state. It rises whenever a
/// store that passed the conformance suite would have to change in order to pass again.
pub const CONTRACT_VERSION: u32 = 3;

/// Keeps sessions, their mail and values, topic logs and jobs for any number of nodes.
///
/// This is version 3 of the contract: see [`CONTRACT_VERSION`]. Throughout it:
///
/// - *Store time* is the store's own clock, in milliseconds since the Unix epoch. Every period and
///   deadline is measured on it, never on a node's. A time beyond
///   [`END_OF_TIME`](crate::plan::END_OF_TIME) may be kept as that.
/// - Any text, NUL included, and any bytes come back as they went in. Text is ordered by its bytes,
///   at least as far as the first thousand.
/// - A method that changes anything returns once the change is synced, and a read sees every change
///   that had returned before it began.
/// - A list has up to `limit` items that come after `after`, which need not exist.
/// - Listing, counting and upkeep grow no faster than the rows they touch, and what makes them so
///   does not slow down a plain write to a journal.
/// - If a session is deleted behind the store's back, it is unknown from then on. No job reports
///   its removal or its pushes, and none of its parts stays for good.
#[async_trait]
pub trait Store: Any + Send + Sync {
    /// Applies a batch in one transaction, and returns once that is synced. [`Batch`] says how.
    ///
    /// A node has one batch under way at a time. After an error, whose outcome may be unknown, it
    /// offers the same batch again until it gets a receipt. The store applies a batch at most
    /// once, and the receipt describes the attempt that was applied, even if the node has lapsed
    /// since; only the parcels and journals in it may be read afresh. Dropping the future counts as
    /// an error. Nothing that one item holds may fail the batch.
    async fn commit(&self, batch: &Batch) -> Result<Receipt, StoreError>;

    /// A reply that [`Changes::park`](matssocket_session::Changes::park) stored.
    async fn read_parked(&self, session: &SessionId, id: u64) -> Result<Option<Bytes>, StoreError>;

    /// The publications that follow `after`: at least one if there is any, and then no more than
    /// about `max_bytes` of them.
    async fn read_topic(
        &self,
        topic: &str,
        after: Position,
        max_bytes: usize,
    ) -> Result<TopicRead, StoreError>;

    /// The newest position of each of `topics`, or `None` for one that has no log.
    async fn topic_heads(&self, topics: &[ByteString])
    -> Result<Vec<Option<Position>>, StoreError>;

    /// Does a bounded share of the housekeeping, and names up to `limit` sessions of each kind
    /// that need a node's attention. Every node calls it often, so it is cheap when idle. Claiming
    /// loads a session's mail, so a list may end early, at about
    /// [`PAGE_BYTES`](crate::plan::PAGE_BYTES) of backlog.
    ///
    /// It trims topic logs, and drops idle topics, old dead jobs and old idempotency keys, as the
    /// node's [`Policy`](crate::Policy) says. It drops expired jobs and notes. With `reap`, it first
    /// declares *lapsed* every other node that has not committed within its own lease, and frees
    /// that node's jobs and roles.
    async fn upkeep(&self, node: &Node, reap: bool, limit: usize) -> Result<Upkeep, StoreError>;

    /// Declares a node lapsed at once, and frees its jobs and roles, because it has stopped.
    async fn leave(&self, node: &Node) -> Result<(), StoreError>;

    /// A session, expired or not.
    async fn session(&self, id: &SessionId) -> Result<Option<StoredSession>, StoreError>;

    /// The sessions that match, by id.
    async fn sessions(
        &self,
        filter: &SessionFilter,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<StoredSession>, StoreError>;

    /// How many sessions match.
    async fn count_sessions(&self, filter: &SessionFilter) -> Result<u64, StoreError>;

    /// A session's value for `key` if it has one, or with no `key` all its values, by key. `None` if
    /// the session is unknown or has expired.
    async fn values(
        &self,
        session: &SessionId,
        key: Option<&str>,
    ) -> Result<Option<Vec<(ByteString, Bytes)>>, StoreError>;

    /// Replaces the value of every session that has `key`, expired or not, and says how many did.
    ///
    /// It is not atomic: it goes in steps, between which batches commit. Its cost follows the
    /// sessions that have the key.
    async fn update_everywhere(&self, key: &str, value: Bytes) -> Result<u64, StoreError>;

    /// The sessions that are [present](crate::SessionWrite::presence) at a topic, with their users,
    /// by session id. Only those count that are connected, to a node that has not lapsed.
    async fn presence(
        &self,
        topic: &str,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<(SessionId, ByteString)>, StoreError>;

    /// How many sessions [`presence`](Self::presence) would list.
    async fn count_presence(&self, topic: &str) -> Result<u64, StoreError>;

    /// The topics that have a log and whose names begin with `prefix`, by name.
    async fn topics(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<StoredTopic>, StoreError>;

    /// A job, in whatever state.
    async fn job(&self, id: JobId) -> Result<Option<StoredJob>, StoreError>;

    /// The dead jobs of one service or of all, by id. The list may end early, once it has about
    /// [`PAGE_BYTES`](crate::plan::PAGE_BYTES) of bodies.
    async fn dead_jobs(
        &self,
        service: Option<&str>,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<StoredJob>, StoreError>;

    /// Lets a dead job wait again, and says whether there was one. From then on it is *revived*. It
    /// has no lane, no expiry and no attempts, and is not deferred; all else is kept.
    async fn revive_job(&self, id: JobId) -> Result<bool, StoreError>;

    /// Deletes a dead job, and says whether there was one.
    async fn discard_job(&self, id: JobId) -> Result<bool, StoreError>;

    /// For each service, how many of its jobs are neither dead nor
    /// [deferred](crate::JobEnding::Defer), counted up to `cap`. Each node asks about once a second.
    async fn queue_depths(&self, services: &[ByteString], cap: u64)
    -> Result<Vec<u64>, StoreError>;

    /// Puts a note on the board that all nodes share, in place of any that has this key.
    async fn post(
        &self,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<(), StoreError>;

    /// The unexpired notes whose keys begin with `prefix` and whose versions are above
    /// `after_version`, by version. Each node asks about once a second, so it is cheap when there
    /// are none.
    async fn notes(&self, prefix: &str, after_version: u64) -> Result<Vec<Note>, StoreError>;

    /// Gives `sink` everything that the store holds, as it was at one moment, in the order that
    /// [`Record`](crate::record::Record) describes. It holds only a bounded number of records in memory, unless
    /// that is where the store keeps them. [`export`](crate::archive::export) makes a file of them.
    async fn export_records(&self, sink: &mut dyn RecordSink) -> Result<(), StoreError>;

    /// Stores all that `source` gives, or after any error none of it. It too holds only a bounded
    /// number of records in memory. [`import`](crate::archive::import) reads them from a file.
    ///
    /// A store that has a session, topic, job, idempotency key, note or enlisted effect refuses with
    /// [`StoreError::NotEmpty`]. The source sees to it that the records are well formed and in a
    /// proper order, but only the store can notice a [`StoreError::Duplicate`].
    async fn import_records(&self, source: &mut dyn RecordSource) -> Result<(), StoreError>;

    /// Counts what is stored. It may take time in proportion.
    async fn census(&self) -> Result<Census, StoreError>;

    /// Whether other processes can use the same data at the same time.
    fn is_shared(&self) -> bool;

    /// Lets go of connections and locks, so that the data can be opened again at once.
    async fn close(&self) {}
}

/// Sessions that [`Store::upkeep`] found. They are named again until somebody claims them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upkeep {
    /// Their owner has lapsed. See [`Purpose::Adopt`](crate::Purpose::Adopt).
    pub orphaned: Vec<SessionId>,
    /// They have been offline for too long. See [`Purpose::Expire`](crate::Purpose::Expire).
    pub expired: Vec<SessionId>,
    /// Their wake time has come. See [`Purpose::Wake`](crate::Purpose::Wake).
    pub due: Vec<SessionId>,
}

/// What was [posted](Store::post) for all nodes to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// What it is about.
    pub key: ByteString,
    /// Opaque to the store.
    #[serde(with = "crate::record::opaque")]
    pub value: Bytes,
    /// Above zero, and above that of every note committed before it. So a reader that has seen one
    /// version has missed no lower one.
    pub version: u64,
    /// In store time.
    pub posted_at: u64,
    /// `posted_at` plus its lifetime, if it has one.
    pub expires_at: Option<u64>,
}

/// What a store holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// All sessions, expired ones included.
    pub sessions: u64,
    /// Sessions that have an owner.
    pub owned_sessions: u64,
    /// Pushes that are not settled: the sum of all sessions' backlog counts.
    pub pushes: u64,
    /// Parked replies.
    pub parked: u64,
    /// Jobs that are waiting, deferred or leased.
    pub jobs: u64,
    /// Jobs that were given up.
    pub dead_jobs: u64,
    /// Topics that have a log.
    pub topics: u64,
}
