//! The memory store's sessions.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use foldhash::HashMap;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::{Backlog, JournalWrite, Parcel};

use super::indexes::{Expiry, Groups, Indexes};
use crate::plan::{self, Life, NewParcel, Remains, SessionRow, ValueWrite};
use crate::record::SessionRecord;
use crate::{Census, Claim, Client, Epoch, Grant, Node, NodeKey, Policy, SessionWrite};

#[derive(Default)]
pub(super) struct Sessions {
    pub(super) all: HashMap<SessionId, Session>,
    pub(super) indexes: Indexes,
    pub(super) by_value_key: Groups,
    pub(super) by_topic: Groups,
    last_serial: u64,
}

pub(super) struct Session {
    pub(super) owner: Option<NodeKey>,
    pub(super) offline: Option<Offline>,
    pub(super) wake_at: Option<u64>,
    epoch: Epoch,
    backlog: Backlog,
    journal: Vec<Bytes>,
    pub(super) parcels: BTreeMap<u64, Parcel>,
    pub(super) parked: BTreeMap<u64, Bytes>,
    pub(super) details: Box<Details>,
}

/// What a usual write or push does not touch.
pub(super) struct Details {
    pub(super) client: Client,
    pub(super) created_at: u64,
    pub(super) values: BTreeMap<ByteString, Bytes>,
    presence: BTreeSet<ByteString>,
}

#[derive(Clone, Copy)]
pub(super) struct Offline {
    pub(super) since: u64,
    pub(super) expiry: Expiry,
}

impl Sessions {
    pub(super) fn get(&self, id: &SessionId) -> Option<&Session> {
        self.all.get(id)
    }

    /// Applies the changes of a write if it passes its fence, and says whether it did.
    pub(super) fn write(&mut self, write: &SessionWrite) -> bool {
        let session = self.all.get_mut(&write.session);
        let Some(session) = session.filter(|session| session.row(0).admits(write.epoch)) else {
            return false;
        };
        let changes = &write.changes;
        if let Some(JournalWrite::Replace(_)) = changes.journal {
            session.journal.clear();
        }
        if let Some(JournalWrite::Replace(entry) | JournalWrite::Append(entry)) = &changes.journal {
            session.journal.push(entry.clone());
        }
        session.backlog -= changes.settled;
        for (id, reply) in &changes.park {
            session.parked.insert(*id, reply.clone());
        }
        for reply in &changes.unpark {
            session.parked.remove(reply);
        }
        for parcel in &changes.collected {
            if session.parcels.remove(parcel).is_some() && session.parcels.is_empty() {
                self.indexes.note_parcels(&write.session, session);
            }
        }
        for (topic, present) in &write.presence {
            if *present {
                session.details.presence.insert(self.by_topic.insert(topic, &write.session));
            } else if session.details.presence.remove(topic) {
                self.by_topic.remove(topic, &write.session);
            }
        }
        true
    }

    pub(super) fn release(&mut self, write: &SessionWrite, policy: &Policy, now: u64) {
        let offline = self.offline_from(now, policy);
        self.restate(&write.session, |session| {
            let letters = session.parcels.values().flat_map(|parcel| &parcel.letters);
            session.wake_at = plan::wake_time(letters, now).into_iter().chain(write.wake_at).min();
            session.owner = None;
            session.offline.get_or_insert(offline);
        });
    }

    /// Deletes a session, and gives up what it leaves.
    pub(super) fn end(&mut self, id: &SessionId) -> (Vec<Parcel>, Remains) {
        let session = self.all.remove(id).expect("its write was accepted");
        self.indexes.remove(id, &session);
        self.indexes.ids.remove(id);
        session.details.values.keys().for_each(|key| self.by_value_key.remove(key, id));
        session.details.presence.iter().for_each(|topic| self.by_topic.remove(topic, id));
        let Details { client, values, .. } = *session.details;
        (session.parcels.into_values().collect(), Remains { client, values })
    }

    pub(super) fn deliver(&mut self, new: &NewParcel, now: u64) {
        let session = self.all.get_mut(new.session).expect("parcels are made for known sessions");
        self.last_serial += 1;
        session.backlog += new.added;
        session.parcels.insert(self.last_serial, new.to_parcel(self.last_serial));
        self.indexes.note_parcels(new.session, session);
        if session.owner.is_none()
            && let Some(time) = new.wake_time(now)
            && session.wake_at.is_none_or(|before| time < before)
        {
            self.restate(new.session, |session| session.wake_at = Some(time));
        }
    }

    pub(super) fn write_value(&mut self, ValueWrite { session: id, key, op }: &ValueWrite) {
        let session = self.all.get_mut(*id).expect("values are written for known sessions");
        op.apply(&self.by_value_key.insert(key, id), &mut session.details.values);
        match session.details.values.get_mut(*key) {
            // A copy, since the original may keep a whole frame alive.
            Some(value) => *value = Bytes::copy_from_slice(value),
            None => self.by_value_key.remove(key, id),
        }
    }

    /// Hands a session to `node`, and fills in the grant.
    pub(super) fn grant(&mut self, claim: &Claim, node: &Node, now: u64, grant: &mut Grant) {
        let client = claim.purpose.connects().map(detached);
        if let Some(client) = client.as_ref().filter(|_| !self.all.contains_key(&claim.session)) {
            let session = Session::new(client.clone(), grant.epoch, Some(node.key), now);
            self.insert(claim.session.clone(), session);
            grant.created_at = now;
            return;
        }
        let offline = self.offline_from(now, &node.policy);
        self.restate(&claim.session, |session| {
            (session.epoch, session.owner, session.wake_at) = (grant.epoch, Some(node.key), None);
            match client {
                Some(client) => (session.details.client, session.offline) = (client, None),
                None => _ = session.offline.get_or_insert(offline),
            }
            grant.created_at = session.details.created_at;
            grant.journal = session.journal.clone();
            grant.parcels = session.parcels_for(node.key).unwrap_or_default();
        });
    }

    pub(super) fn expire_first(&mut self, user_id: &str, count: usize, now: u64) {
        let first: Vec<_> =
            self.indexes.with_time_left(user_id, now).take(count).cloned().collect();
        for id in first {
            self.restate(&id, |session| {
                session.offline.iter_mut().for_each(|offline| offline.expiry.at = now);
            });
        }
    }

    pub(super) fn census(&self) -> Census {
        let mut census = Census { sessions: self.all.len() as u64, ..Census::default() };
        for session in self.all.values() {
            census.owned_sessions += u64::from(session.owner.is_some());
            census.pushes += session.backlog.count;
            census.parked += session.parked.len() as u64;
        }
        census
    }

    pub(super) fn export(&self) -> impl Iterator<Item = SessionRecord> {
        self.indexes.ids.iter().map(|id| self.all[id].record(id))
    }

    pub(super) fn import(&mut self, record: SessionRecord) {
        let SessionRecord { id, client, epoch, owned, created_at, wake_at, backlog, .. } = record;
        let mut session = Session::new(client, epoch, owned.then_some(NodeKey::NOBODY), created_at);
        let times = record.offline_since.zip(record.expires_at);
        session.offline = times.map(|(since, at)| Offline { since, expiry: self.expiry(at) });
        (session.wake_at, session.backlog) = (wake_at, backlog);
        (session.journal, session.parked) = (record.journal, record.parked);
        for letters in record.parcels {
            self.last_serial += 1;
            session.parcels.insert(self.last_serial, Parcel { id: self.last_serial, letters });
        }
        for (key, value) in record.values {
            session.details.values.insert(self.by_value_key.insert(&key, &id), value);
        }
        session
            .details
            .presence
            .extend(record.presence.iter().map(|name| self.by_topic.insert(name, &id)));
        self.insert(id, session);
    }

    fn insert(&mut self, id: SessionId, session: Session) {
        self.indexes.ids.insert(id.clone());
        self.indexes.insert(&id, &session);
        self.all.insert(id, session);
    }

    fn offline_from(&mut self, now: u64, policy: &Policy) -> Offline {
        Offline { since: now, expiry: self.expiry(plan::later(now, policy.session_lifetime)) }
    }

    fn expiry(&mut self, at: u64) -> Expiry {
        self.last_serial += 1;
        Expiry { at, serial: self.last_serial }
    }

    /// Changes what a session is indexed by.
    fn restate(&mut self, id: &SessionId, change: impl FnOnce(&mut Session)) {
        let session = self.all.get_mut(id).expect("the session was found in this batch");
        self.indexes.remove(id, session);
        change(session);
        self.indexes.insert(id, session);
    }
}

impl Session {
    fn new(client: Client, epoch: Epoch, owner: Option<NodeKey>, created_at: u64) -> Self {
        let (values, presence) = Default::default();
        Self {
            owner,
            offline: None,
            wake_at: None,
            epoch,
            backlog: Backlog::default(),
            journal: Vec::new(),
            parcels: BTreeMap::new(),
            parked: BTreeMap::new(),
            details: Box::new(Details { client, created_at, values, presence }),
        }
    }

    pub(super) fn row(&self, now: u64) -> SessionRow {
        let life = Life::at(self.offline.map(|offline| offline.expiry.at), now);
        SessionRow { epoch: self.epoch, owner: self.owner, life, backlog: self.backlog }
    }

    /// Its parcels, if it has any and `node` owns it.
    pub(super) fn parcels_for(&self, node: NodeKey) -> Option<Vec<Parcel>> {
        (self.owner == Some(node) && !self.parcels.is_empty())
            .then(|| self.parcels.values().cloned().collect())
    }

    fn record(&self, id: &SessionId) -> SessionRecord {
        SessionRecord {
            id: id.clone(),
            client: self.details.client.clone(),
            epoch: self.epoch,
            owned: self.owner.is_some(),
            created_at: self.details.created_at,
            offline_since: self.offline.map(|offline| offline.since),
            expires_at: self.offline.map(|offline| offline.expiry.at),
            wake_at: self.wake_at,
            backlog: self.backlog,
            journal: self.journal.clone(),
            parcels: self.parcels.values().map(|parcel| parcel.letters.clone()).collect(),
            parked: self.parked.clone(),
            values: self.details.values.clone(),
            presence: self.details.presence.clone(),
        }
    }
}

/// A copy, since the original may keep a whole frame alive.
fn detached(Client { user_id, client_lib, app_name, app_version }: &Client) -> Client {
    let [user_id, client_lib, app_name, app_version] =
        [user_id, client_lib, app_name, app_version].map(|text| text.as_str().into());
    Client { user_id, client_lib, app_name, app_version }
}
