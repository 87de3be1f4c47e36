//! Handing out work, and taking back the outcomes of messages.

use std::sync::Arc;
use std::time::Duration;

use matssocket_protocol::{DataKind, DirectJson};

use super::{Link, Session};
use crate::action::{Action, Incoming, Ticket};
use crate::allowance::Allowance;
use crate::answers::{Answer, Answers};
use crate::hold::Held;
use crate::inbox::Kept;
use crate::outcome::{MessageKey, Outcome};

/// Clients resend on WELCOME, so what has not come again after this long never will.
const RESEND_PERIOD_MS: u64 = 60_000;

impl Session {
    /// The next thing to do. Call it after every input, until it gives `None`.
    pub fn poll_action(&mut self, now: u64) -> Option<Action> {
        self.expire(now);
        let link = self.link.as_mut()?;
        // ACK2s that were lost with connections add up, and would in the end stop the session.
        if self.inbox.is_full(&self.config.limits)
            && link.gate.admits()
            && link.hold.front().is_some()
            && link.unswept_since.take_if(|since| *since + RESEND_PERIOD_MS <= now).is_some()
        {
            self.inbox.forget_unasked(self.connection);
        }
        if let Some(topic) = link.revoked.in_use().and_then(Vec::pop) {
            return Some(Action::Unsubscribe(topic));
        }
        if let Some(check) = link.gate.poll_check(self.outbox.has_unsent()) {
            return Some(Action::Check(check));
        }
        if let Some(action) = self.poll_hold(now) {
            return Some(action);
        }
        let link = self.link.as_mut()?;
        if let Some(id) = link.answers.in_use().and_then(Answers::poll_recall) {
            return Some(Action::Recall(id));
        }
        let (topic, after) =
            link.feed.in_use()?.poll_read(self.config.limits.max_queued_publication_bytes)?;
        Some(Action::ReadTopic { topic, after })
    }

    fn poll_hold(&mut self, now: u64) -> Option<Action> {
        loop {
            let link = self.link.as_ref().filter(|link| link.gate.admits())?;
            let action = if link.replies.front().is_some() && self.has_room_for_reply(link) {
                let reply = self.link.as_mut()?.replies.pop()?;
                self.take_held(reply, now)
            } else {
                match link.hold.front().filter(|_| link.subscribing.is_empty())? {
                    Held::Message { .. } if !self.has_room(link) => return None,
                    Held::Subscribe(_) => self.begin_subscribing(),
                    _ => {
                        let held = self.link.as_mut()?.hold.pop()?;
                        self.take_held(held, now)
                    }
                }
            };
            if action.is_some() {
                return action;
            }
        }
    }

    fn in_flight_bytes(&self) -> usize {
        self.load.handling_bytes + self.load.unwritten_bytes + self.load.committing_bytes
    }

    fn has_room(&self, link: &Link) -> bool {
        let limits = &self.config.limits;
        self.load.running < limits.max_running_handlers
            && self.in_flight_bytes() + link.answers.reply_bytes() < limits.max_in_flight_bytes
            && !link.draining
            && !self.waits_for_client(link)
    }

    /// There is always more room for replies than other messages can take.
    fn has_room_for_reply(&self, link: &Link) -> bool {
        let limits = &self.config.limits;
        link.welcomed
            && !self.inbox.is_full(limits)
            && self.in_flight_bytes()
                < limits
                    .max_in_flight_bytes
                    .saturating_mul(2)
                    .saturating_add(limits.max_message_bytes)
    }

    /// Starts no more handlers for this connection, which is about to be closed.
    pub fn drain(&mut self) {
        if let Some(link) = &mut self.link {
            link.draining = true;
        }
    }

    fn take_held(&mut self, held: (Held, usize), now: u64) -> Option<Action> {
        let link = self.link.as_mut()?;
        match held {
            (Held::Message { mut asked, kind, payload, flaw }, weight) => {
                if !asked.debug.is_empty() {
                    Arc::make_mut(&mut asked).debug = asked.debug & link.gate.allowed_debug();
                }
                self.load.tickets += 1;
                self.load.running += 1;
                self.load.handling_bytes += weight;
                let ticket = Ticket { asked, weight, running: true, answers: None };
                match flaw {
                    Some(flaw) => self.settle(ticket, Outcome::refused(flaw), now),
                    None => return self.begin_handling(ticket, kind, payload, now),
                };
                None
            }
            (Held::Unsubscribe(topic), _) => {
                link.feed.unfollow(&topic);
                self.writes.wanted |= self.subscriptions.set(&topic, None);
                Some(Action::Unsubscribe(topic))
            }
            (Held::RecheckSubscriptions, _) => self.begin_restoring(true),
            (Held::RestoreSubscriptions | Held::Subscribe(_), _) => self.begin_restoring(false),
        }
    }

    fn begin_handling(
        &mut self,
        mut ticket: Ticket,
        kind: DataKind,
        payload: DirectJson,
        now: u64,
    ) -> Option<Action> {
        let mut reply_to = None;
        if let DataKind::Reply { smid, .. } = &kind {
            reply_to = self.outbox.in_use().and_then(|outbox| outbox.begin_answer(smid));
            if reply_to.is_none() {
                // Clients resend old replies, even into a later session.
                self.settle(ticket, Outcome::Accepted, now);
                return None;
            }
            ticket.answers = Some(Box::new(smid.clone()));
        }
        Some(Action::Handle(Incoming { ticket, kind, payload, reply_to }))
    }

    /// Notes that a message is queued behind another, and so does not count as a running handler.
    pub fn note_queued(&mut self, ticket: &mut Ticket) {
        self.load.running -= usize::from(std::mem::take(&mut ticket.running));
    }

    /// Charges the session for jobs that it adds to a backlog, and says how long they have to wait.
    pub fn pace_jobs(&mut self, jobs: u64, now: u64) -> Option<Duration> {
        let rate = self.config.limits.max_backlog_jobs_per_second;
        self.job_allowance.spend(jobs, rate, now);
        self.job_allowance.wait(rate, now)
    }

    /// That backlog is gone, and the jobs did not have to wait after all.
    pub fn forgive_jobs(&mut self) {
        self.job_allowance = Allowance::default();
    }

    /// Records how a message ended. It is answered after the next write, which must also carry the
    /// handler's effects. Returns `false` if the session has ended: then drop the effects.
    pub fn settle(&mut self, ticket: Ticket, outcome: Outcome, now: u64) -> bool {
        self.unload(&ticket);
        if self.ended {
            return false;
        }
        // What is kept until ACK2 must not keep its frame alive.
        let kept = match &outcome {
            Outcome::Replied(settlement, payload) => {
                Outcome::Replied(*settlement, payload.to_detached())
            }
            other => other.clone(),
        };
        self.load.unwritten_bytes += ticket.weight + outcome.body_len();
        if let Some(smid) = &ticket.answers {
            self.outbox.remove(smid);
        }
        let write = self.writes.want();
        if self.inbox.settle(&ticket.asked.key, kept, write) == self.connection {
            self.answer(write, Answer::Outcome(ticket.asked, Kept::Whole(outcome)), now);
        }
        true
    }

    /// Answers a message at once and stores nothing: either it had no effects, so that a resend
    /// may be handled anew, or its outcome was [delivered](Self::delivered_outcome).
    pub fn settle_unstored(&mut self, ticket: Ticket, outcome: Outcome, now: u64) {
        self.unload(&ticket);
        if self.inbox.abandon(&ticket.asked.key) == self.connection {
            self.answer(0, Answer::Outcome(ticket.asked, Kept::Whole(outcome)), now);
        }
    }

    /// The outcome of a message, if that was committed elsewhere and has come in a parcel.
    pub fn delivered_outcome(&self, key: &MessageKey) -> Option<Outcome> {
        match self.inbox.kept(key)? {
            Kept::Whole(outcome) => Some(outcome.clone()),
            Kept::Parked { .. } => None,
        }
    }

    fn unload(&mut self, ticket: &Ticket) {
        self.load.tickets -= 1;
        self.load.running -= usize::from(ticket.running);
        self.load.handling_bytes -= ticket.weight;
    }

    /// The result of [`Action::Recall`].
    pub fn handle_recalled(&mut self, payload: Option<DirectJson>) {
        if let Some(link) = &mut self.link {
            link.answers.handle_recalled(payload);
        }
    }
}
