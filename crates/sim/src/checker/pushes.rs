//! Pushes and server requests: each is handled once and in order, or the application is told truly.

use matssocket_engine::sessions::Fate;

use super::{Checker, require};
use crate::client::{ClientId, Dialect};
use crate::tally::Count;
use crate::work::{Deed, Op, PushKind, Returned};

#[derive(Default)]
pub(super) struct Push {
    pub(super) handled: bool,
    /// The client's reply has taken effect.
    answered: bool,
    /// The client no longer sends its reply.
    reply_is_stuck: bool,
    fate: Option<Fate>,
}

impl Checker {
    /// For an op whose deed is a push: to whom, of which kind, and whether it can expire.
    fn push_of(&self, op: Op) -> Option<(ClientId, PushKind, bool)> {
        let Deed::Push { session, kind, lifetime } = self.works[op].deed.as_ref()? else {
            return None;
        };
        Some((self.owners[session], *kind, lifetime.is_some()))
    }

    pub(crate) fn handled_push(&mut self, client: ClientId, op: Op) {
        let is_first = !std::mem::replace(&mut self.works[op].push.handled, true);
        require!(self, is_first, Duplicate, "the push of op {op} was handled twice");
        self.check_fate(op);
        let work = &self.works[op];
        if work.call.as_ref().is_some_and(|call| call.is_ask) {
            return;
        }
        let is_due = work.did.is_some()
            && work.returned() != Some(Returned::PushRefused)
            && self.push_of(op).is_some_and(|(to, ..)| to == client);
        require!(self, is_due, Untruth, "c{client} got op {op}, which was not committed for it");
        let last = std::mem::replace(&mut self.sessions[client].last_push, work.did);
        require!(self, last < work.did, Disorder, "the push of op {op} was overtaken");
        self.count(if work.call.is_some() { Count::HandlePushes } else { Count::HandlerPushes });
    }

    pub(crate) fn reply_is_stuck(&mut self, op: Op) {
        self.works[op].push.reply_is_stuck = true;
    }

    pub(super) fn push_answered(&mut self, op: Op) {
        let is_first = !std::mem::replace(&mut self.works[op].push.answered, true);
        require!(self, is_first, Duplicate, "the reply to op {op} took effect twice");
        self.check_fate(op);
        self.count(Count::Answers);
    }

    pub(super) fn push_undelivered(&mut self, op: Op, fate: Fate) {
        if let Some((client, kind, expires)) = self.push_of(op) {
            let has_cause = match fate {
                Fate::Refused(_) => kind == PushKind::Stray,
                Fate::Expired { .. } => expires,
                Fate::OutboxFull => self.outboxes_fill,
                _ => self.explains(client, &fate),
            };
            require!(self, has_cause, Loss, "the push of op {op} was given up as {fate:?}");
        }
        let is_first = self.works[op].push.fate.replace(fate).is_none();
        require!(self, is_first, Duplicate, "the push of op {op} was reported twice");
        self.check_fate(op);
        self.count(Count::Notices);
    }

    fn check_fate(&mut self, op: Op) {
        let Push { handled, answered, fate: Some(fate), .. } = &self.works[op].push else { return };
        let is_true = match fate {
            _ if *answered => false,
            Fate::NeverSent | Fate::OutboxFull | Fate::Expired { sent: false } => !handled,
            Fate::Unanswered => *handled,
            _ => true,
        };
        require!(
            self,
            is_true,
            Untruth,
            "op {op}: {fate:?}, handled {handled}, answered {answered}"
        );
    }

    pub(super) fn may_refuse_push(&self, op: Op) -> bool {
        self.outboxes_fill || self.push_of(op).is_some_and(|(to, ..)| self.sessions[to].doomed)
    }

    /// How many pushes a client's own flaws may keep in the store until its session ends.
    pub(crate) fn stuck_pushes(&self, client: ClientId) -> u64 {
        let is_stuck = |op: &Op| {
            let Some((_, kind, _)) = self.push_of(*op).filter(|(to, ..)| *to == client) else {
                return false;
            };
            // Nothing is owed for a call that never returned, but its push may be stored even so.
            let may_be_stored = self.works[*op].returned() == Some(Returned::Unknown)
                && self.works[*op].push.fate.is_none()
                && (kind, self.sessions[client].dialect) == (PushKind::Stray, Dialect::Dart);
            may_be_stored || self.push_debt(*op, true).is_some()
        };
        (0..self.works.len()).filter(is_stuck).count() as u64
    }

    pub(super) fn push_debt(&self, op: Op, at_end: bool) -> Option<&'static str> {
        let work = &self.works[op];
        let (client, kind, _) = self.push_of(op).filter(|_| work.did.is_some())?;
        let (session, push) = (&self.sessions[client], &work.push);
        let may_be_refused = match work.returned() {
            Some(Returned::PushRefused) => true,
            Some(Returned::Unknown) => !push.handled && self.may_refuse_push(op),
            _ => false,
        };
        let (is_done, is_stuck) = match kind {
            PushKind::Send => (push.handled, false),
            PushKind::Request => (push.answered, push.reply_is_stuck),
            PushKind::Stray => (false, session.dialect == Dialect::Dart),
        };
        let waits_for_end = (is_stuck || session.over) && !at_end;
        (!is_done && push.fate.is_none() && !may_be_refused && !waits_for_end)
            .then_some("is a push that was neither handled nor reported")
    }
}
