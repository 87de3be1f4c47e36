//! Sessions: one ends only on purpose, and that is reported once.

use std::collections::{BTreeMap, BTreeSet};

use matssocket_engine::sessions::Fate;

use super::topics::Cursor;
use super::{Checker, require};
use crate::client::{ClientId, Dialect};
use crate::tally::Count;
use crate::work::{Op, TOPICS, Target};

/// A push may be given up after 20 connections, and the takeover of a dead node's counts too.
const WELCOMES_THAT_EXCUSE: u32 = 10;

/// One client, and the session that it has or is about to have.
#[derive(Default)]
pub(super) struct Session {
    pub(super) dialect: Dialect,
    id: Option<String>,
    /// The application has closed it, at one end or the other.
    pub(super) doomed: bool,
    /// The client waits for nothing more.
    pub(super) over: bool,
    end_reported: bool,
    welcomes: u32,
    /// How many of its connections the world has broken.
    pub(super) breaks: u32,
    /// The SENDs and REQUESTs that it has written, by `cmid`.
    pub(super) ops: BTreeMap<u64, Op>,
    /// SENDs in the order of their effects, by endpoint and by whether those are the worker's.
    pub(super) lanes: BTreeMap<(Target, bool), Vec<Op>>,
    /// Where in the ledger the last push that it handled is.
    pub(super) last_push: Option<usize>,
    /// The `smid`s whose ACK2 it has had.
    pub(super) confirmed: BTreeSet<String>,
    pub(super) cursors: [Cursor; TOPICS.len()],
}

impl Checker {
    pub(crate) fn client_created(&mut self, dialect: Dialect) {
        self.sessions.push(Session { dialect, ..Session::default() });
    }

    pub(crate) fn welcomed(&mut self, client: ClientId, id: &str) {
        let session = &mut self.sessions[client];
        session.welcomes += 1;
        self.tally.add(Count::Resumes, session.id.is_some().into());
        let is_same = session.id.get_or_insert_with(|| id.into()) == id;
        require!(self, is_same, SessionEnded, "c{client} was given another session");
        self.owners.insert(id.into(), client);
    }

    pub(crate) fn connection_broken(&mut self, client: ClientId) {
        self.sessions[client].breaks += 1;
    }

    pub(crate) fn client_closed(&mut self, client: ClientId) {
        let session = &mut self.sessions[client];
        (session.doomed, session.over) = (true, true);
    }

    /// The client got a close code after which it gives up.
    pub(crate) fn session_lost(&mut self, client: ClientId, code: u16, reason: &str) {
        let session = &mut self.sessions[client];
        session.over = true;
        let is_meant = session.doomed && matches!(code, 4000 | 4001);
        require!(self, is_meant, SessionEnded, "c{client} got close {code}: {reason}");
    }

    pub(super) fn session_ended(&mut self, id: &str, count: u64) {
        self.count(Count::SessionEnds);
        // No client has heard of a session whose first WELCOME was lost.
        let Some(&client) = self.owners.get(id) else {
            return require!(self, count == 0, Untruth, "session {id} had effects but no client");
        };
        let session = &mut self.sessions[client];
        let is_first = !std::mem::replace(&mut session.end_reported, true);
        require!(self, is_first, Duplicate, "the end of c{client} was reported twice");
        require!(self, session.doomed, SessionEnded, "the session of c{client} was ended");
        let wanted = session.lanes.get(&(Target::Count, false)).map_or(0, Vec::len) as u64;
        require!(self, count == wanted, Untruth, "c{client} ended on {count}, not {wanted}");
    }

    /// Whether what has happened to a session accounts for this fate of a push to it.
    pub(super) fn explains(&self, client: ClientId, fate: &Fate) -> bool {
        let session = &self.sessions[client];
        match fate {
            Fate::NeverSent | Fate::Unconfirmed | Fate::Unanswered => session.doomed,
            Fate::TooManyAttempts => session.welcomes.max(session.breaks) >= WELCOMES_THAT_EXCUSE,
            _ => false,
        }
    }

    pub(super) fn session_debt(&self, at_end: bool) -> Option<String> {
        self.sessions.iter().enumerate().find_map(|(client, session)| {
            if session.end_reported && !session.over {
                Some(format!("c{client} never learnt that its session had ended"))
            } else {
                (at_end && session.id.is_some() && !session.end_reported)
                    .then(|| format!("the end of c{client} was never reported"))
            }
        })
    }
}
