//! What a store holds, in a form that is the same for every store.
//!
//! The serde form of these types is the file format of [`export`](crate::archive::export).

pub(crate) mod opaque;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::{Backlog, Letter};
use serde::{Deserialize, Serialize};

use crate::{Applied, Client, Effects, Epoch, Note, Publication, StoreError, StoredJob};

/// One piece of what a store holds. Nodes, roles, leases and evictions are left out.
///
/// Records come in any order, but for three rules: a topic is followed at once by all its
/// publications, oldest first; jobs come by id; enlisted effects come in the order in which they are
/// to be applied.
///
/// Times are store time, up to [`END_OF_TIME`](crate::plan::END_OF_TIME) in an import. Other numbers
/// are then below 2⁶², except lanes and the ids of parked replies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// An export has exactly one. An import may have none.
    Counters(Counters),
    /// A session and all its parts.
    Session(Box<SessionRecord>),
    /// A topic's log, without its entries.
    Topic(TopicRecord),
    /// An entry of a log.
    Publication(PublicationRecord),
    /// A job. Nobody holds it after an import.
    Job(JobRecord),
    /// An idempotency key.
    Key(KeyRecord),
    /// A note. One that has expired may be left out of an export.
    Note(Note),
    /// Effects that an application's transaction has [enlisted](crate::TransactionalStore::enlist),
    /// and no batch has taken in. After an import the first poll applies them, at the latest, and
    /// later mail does not overtake theirs.
    Enlisted(#[serde(with = "opaque::stored")] Effects),
}

/// Numbers that must not be given out again, though what had them may be gone. After an import, new
/// ones go on above these and above those of the other records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Counters {
    /// No job has had a higher id.
    pub job_id: i64,
    /// No note has had a higher version.
    pub note_version: u64,
}

/// A session and all its parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SessionRecord {
    /// Its id.
    pub id: SessionId,
    /// The client that last connected.
    pub client: Client,
    /// Its epoch.
    pub epoch: Epoch,
    /// Whether it has an owner, as every connected session has. After an import that owner is
    /// [`NodeKey::NOBODY`](crate::NodeKey::NOBODY), so the session is an orphan.
    pub owned: bool,
    /// When it was created.
    pub created_at: u64,
    /// When it went offline. `None` while it is connected.
    pub offline_since: Option<u64>,
    /// Its [expiry time](crate::Claim). `None` while it is connected.
    pub expires_at: Option<u64>,
    /// Its [wake time](crate::SessionWrite::wake_at). `None` while it has an owner.
    pub wake_at: Option<u64>,
    /// Its backlog.
    #[serde(with = "BacklogFields")]
    pub backlog: Backlog,
    /// The entries of its journal, oldest first.
    #[serde(with = "opaque::list")]
    pub journal: Vec<Bytes>,
    /// The letters of each of its parcels, oldest first. An import gives the parcels new ids.
    pub parcels: Vec<Vec<Letter>>,
    /// Its parked replies.
    #[serde(with = "opaque::map")]
    pub parked: BTreeMap<u64, Bytes>,
    /// Its values.
    #[serde(with = "opaque::map")]
    pub values: BTreeMap<ByteString, Bytes>,
    /// The topics at which it is present.
    pub presence: BTreeSet<ByteString>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Backlog")]
struct BacklogFields {
    count: u64,
    bytes: u64,
}

/// A topic's log, without its entries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicRecord {
    /// The topic.
    pub name: ByteString,
    /// The generation of its positions.
    pub generation: u32,
    /// The offset before the oldest entry that is kept.
    pub floor: u64,
    /// The offset of the newest entry.
    pub head: u64,
    /// When it was last opened or published to.
    pub used_at: u64,
}

/// An entry of a topic's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublicationRecord {
    /// The topic.
    pub topic: ByteString,
    /// Its offset.
    pub offset: u64,
    /// When it was added.
    pub published_at: u64,
    /// The publication.
    pub entry: Publication,
}

/// A job, with all its state but its holder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobRecord {
    /// What [`Store::job`](crate::Store::job) shows.
    #[serde(flatten)]
    pub stored: StoredJob,
    /// If it is [deferred](crate::JobEnding::Defer) and not dead, the time from which searches find
    /// it.
    pub deferred_until: Option<u64>,
}

/// An idempotency key that has been used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRecord {
    /// The key.
    pub key: ByteString,
    /// When its submission was applied.
    pub used_at: u64,
    /// What that came to.
    pub applied: Applied,
}

/// Takes the records of an export.
#[async_trait]
pub trait RecordSink: Send {
    /// Takes the next record. The store stops at an error, and returns it.
    async fn put(&mut self, record: Record) -> Result<(), StoreError>;
}

/// Gives the records of an import.
#[async_trait]
pub trait RecordSource: Send {
    /// The next record, or `None` once all have come. The store stops at an error, and returns it.
    async fn next_record(&mut self) -> Result<Option<Record>, StoreError>;
}

#[async_trait]
impl RecordSink for Vec<Record> {
    async fn put(&mut self, record: Record) -> Result<(), StoreError> {
        self.push(record);
        Ok(())
    }
}

#[async_trait]
impl<I: Iterator<Item = Record> + Send> RecordSource for I {
    async fn next_record(&mut self) -> Result<Option<Record>, StoreError> {
        Ok(self.next())
    }
}
