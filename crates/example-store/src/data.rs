//! All that is stored. Where a record of the export format will do, it is used as it is.

use std::collections::{BTreeMap, VecDeque};

use matssocket_store::record::{Counters, KeyRecord, PublicationRecord, TopicRecord};
use matssocket_store::{ByteString, Effects, JobId, NodeKey, Note, Position, SessionId, StoredJob};
use serde::{Deserialize, Serialize};

use crate::session::Session;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Data {
    pub(crate) counters: Counters,
    pub(crate) sessions: BTreeMap<SessionId, Session>,
    pub(crate) topics: BTreeMap<ByteString, Topic>,
    pub(crate) jobs: BTreeMap<JobId, Job>,
    pub(crate) keys: BTreeMap<ByteString, KeyRecord>,
    pub(crate) notes: BTreeMap<ByteString, Note>,
    /// This store has no transactions to share, but an import may bring what another's enlisted.
    pub(crate) enlisted: Vec<Effects>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub(crate) record: TopicRecord,
    pub(crate) log: VecDeque<PublicationRecord>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) stored: StoredJob,
    pub(crate) deferred_until: Option<u64>,
    /// No node outlives the process, so neither does a lease.
    #[serde(skip)]
    pub(crate) holder: Option<NodeKey>,
}

impl Topic {
    pub(crate) fn head(&self) -> Position {
        Position { generation: self.record.generation, offset: self.record.head }
    }
}

impl Job {
    pub(crate) fn is_dead(&self) -> bool {
        self.stored.dead_at.is_some()
    }
}
