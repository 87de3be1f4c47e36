//! A stored session.

use matssocket_store::plan::{self, Life, SessionRow};
use matssocket_store::record::SessionRecord;
use matssocket_store::{Client, JournalWrite, NodeKey, Parcel, Policy, SessionId, SessionWrite};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Session {
    /// Its `owned` is set only for an export.
    pub(crate) record: SessionRecord,
    pub(crate) owner: Option<NodeKey>,
    /// One for each of the record's parcels.
    pub(crate) parcel_ids: Vec<u64>,
    pub(crate) last_parcel_id: u64,
}

impl Session {
    pub(crate) fn new(id: &SessionId, client: &Client, now: u64) -> Self {
        let record = SessionRecord {
            id: id.clone(),
            client: client.clone(),
            epoch: 0,
            owned: false,
            created_at: now,
            offline_since: None,
            expires_at: None,
            wake_at: None,
            backlog: Default::default(),
            journal: Vec::new(),
            parcels: Vec::new(),
            parked: Default::default(),
            values: Default::default(),
            presence: Default::default(),
        };
        Self::from_record(record)
    }

    pub(crate) fn from_record(record: SessionRecord) -> Self {
        let owner = record.owned.then_some(NodeKey::NOBODY);
        let last_parcel_id = record.parcels.len() as u64;
        Self { record, owner, parcel_ids: (1..=last_parcel_id).collect(), last_parcel_id }
    }

    pub(crate) fn row(&self, now: u64) -> SessionRow {
        let SessionRecord { epoch, expires_at, backlog, .. } = self.record;
        SessionRow { epoch, owner: self.owner, life: Life::at(expires_at, now), backlog }
    }

    pub(crate) fn is_due(&self, now: u64) -> bool {
        self.record.wake_at.is_some_and(|time| time <= now)
    }

    pub(crate) fn parcels(&self) -> Vec<Parcel> {
        let parcels = self.parcel_ids.iter().zip(&self.record.parcels);
        parcels.map(|(&id, letters)| Parcel { id, letters: letters.clone() }).collect()
    }

    pub(crate) fn write(&mut self, write: &SessionWrite) {
        let (record, changes) = (&mut self.record, &write.changes);
        match &changes.journal {
            Some(JournalWrite::Append(entry)) => record.journal.push(entry.clone()),
            Some(JournalWrite::Replace(entry)) => record.journal = vec![entry.clone()],
            None => {}
        }
        for id in &changes.collected {
            if let Ok(index) = self.parcel_ids.binary_search(id) {
                self.parcel_ids.remove(index);
                record.parcels.remove(index);
            }
        }
        record.backlog -= changes.settled;
        record.parked.extend(changes.park.iter().cloned());
        record.parked.retain(|id, _| !changes.unpark.contains(id));
        for (topic, present) in &write.presence {
            if *present {
                record.presence.insert(topic.clone());
            } else {
                record.presence.remove(topic);
            }
        }
    }

    /// One that is offline already keeps its times.
    pub(crate) fn go_offline(&mut self, policy: &Policy, now: u64) {
        self.record.offline_since.get_or_insert(now);
        self.record.expires_at.get_or_insert(plan::later(now, policy.session_lifetime));
    }

    pub(crate) fn wake_by(&mut self, time: Option<u64>) {
        self.record.wake_at = self.record.wake_at.into_iter().chain(time).min();
    }
}
