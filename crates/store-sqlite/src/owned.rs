//! The sessions that have an owner, remembered so that their writes need no read.

use std::collections::HashSet;

use indexmap::IndexMap;
use matssocket_protocol::SessionId;
use matssocket_session::Backlog;
use matssocket_store::plan::{Life, SessionRow, later};
use matssocket_store::{Epoch, NodeKey, Policy};

/// It has every session that was claimed since the file was opened, and still has an owner.
#[derive(Default)]
pub(crate) struct OwnedSessions {
    /// Dense, where a hash map would be up to half empty.
    all: IndexMap<SessionId, Session>,
    with_parcels: HashSet<SessionId>,
}

/// What the file holds about a session, less the bulk.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) slot: i64,
    pub(crate) epoch: Epoch,
    pub(crate) owner: Option<NodeKey>,
    pub(crate) expires_at: Option<u64>,
    pub(crate) backlog: Backlog,
    pub(crate) journal: JournalLength,
    /// The ids of its parcels, in order. Complete only if it has an owner.
    pub(crate) parcels: Vec<u64>,
    /// It may have been deleted behind the store's back, so it is read again before its next use.
    pub(crate) in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JournalLength {
    Empty,
    One,
    Several,
}

impl OwnedSessions {
    pub(crate) fn get(&self, id: &SessionId) -> Option<&Session> {
        self.all.get(id).filter(|session| !session.in_doubt)
    }

    pub(crate) fn with_parcels(&self, owner: NodeKey) -> impl Iterator<Item = &SessionId> {
        self.with_parcels.iter().filter(move |&id| self.all[id].owner == Some(owner))
    }

    /// Notes what has become of a session. `None` says that it does not exist.
    pub(crate) fn update(&mut self, id: SessionId, session: Option<Session>) {
        let session = session.filter(|session| session.owner.is_some());
        let has_parcels = session.as_ref().is_some_and(|session| !session.parcels.is_empty());
        let before = match session {
            Some(session) => self.all.insert(id.clone(), session),
            None => self.all.swap_remove(&id),
        };
        match (before.is_some_and(|session| !session.parcels.is_empty()), has_parcels) {
            (false, true) => self.with_parcels.insert(id),
            (true, false) => self.with_parcels.remove(&id),
            _ => false,
        };
    }
}

impl Session {
    pub(crate) fn row(&self, now: u64) -> SessionRow {
        let life = Life::at(self.expires_at, now);
        SessionRow { epoch: self.epoch, owner: self.owner, life, backlog: self.backlog }
    }

    /// Starts its lifetime, unless that is running already.
    pub(crate) fn go_offline(&mut self, now: u64, policy: &Policy) {
        self.expires_at.get_or_insert(later(now, policy.session_lifetime));
    }
}
