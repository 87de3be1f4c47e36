//! Clients' messages: each takes effect once, in order, and gets a true answer.

use matssocket_engine::sessions::Fate;

use super::{Checker, Work, require};
use crate::client::ClientId;
use crate::tally::Count;
use crate::wire::{Envelope, LinkId, Type};
use crate::work::{Body, Op, Run, Target};

/// A client may run out of attempts once the world has broken this many of its connections.
const BREAKS_THAT_EXCUSE: u32 = 5;

pub(super) struct Message {
    client: ClientId,
    target: Target,
    /// The connections that it was sent on, each with the place of its first copy there.
    pub(super) sent: Vec<(LinkId, usize)>,
    handled: Option<Run>,
    worked: Option<Run>,
    /// Its handler could not reach the store, which may earn it a NACK.
    may_fail: bool,
    refused: bool,
    /// RETRY costs it its place in the order.
    retried: bool,
    /// The client has its answer, or has stopped waiting.
    settled: bool,
}

impl Checker {
    pub(crate) fn initiated(&mut self, client: ClientId, target: Target, body: &Body) {
        let (sent, handled, worked, may_fail, refused, retried, settled) = Default::default();
        let message =
            Message { client, target, sent, handled, worked, may_fail, refused, retried, settled };
        self.works.push(Work {
            message: Some(message),
            deed: body.deed.clone(),
            ..Work::default()
        });
    }

    fn message(&self, op: Op) -> &Message {
        self.works[op].message.as_ref().expect("the op is a client's message")
    }

    pub(super) fn message_mut(&mut self, op: Op) -> &mut Message {
        self.works[op].message.as_mut().expect("the op is a client's message")
    }

    pub(crate) fn handler_failed(&mut self, op: Op) {
        self.message_mut(op).may_fail = true;
    }

    /// A run of a handler or worker is in the ledger.
    pub(super) fn ran(&mut self, run: Run, by_worker: bool) {
        let Run { op, count, .. } = run;
        let message = self.message_mut(op);
        let (client, target, refused) = (message.client, message.target, message.refused);
        let slot = if by_worker { &mut message.worked } else { &mut message.handled };
        let is_first = slot.replace(run).is_none();
        require!(self, is_first, Duplicate, "op {op} took effect twice");
        require!(
            self,
            !refused && target != Target::Refuse,
            Untruth,
            "refused op {op} took effect"
        );
        if target.takes_requests() {
            return;
        }
        let lane = self.sessions[client].lanes.entry((target, by_worker)).or_default();
        lane.push(op);
        let lane = &self.sessions[client].lanes[&(target, by_worker)];
        for &earlier in &lane[..lane.len() - 1] {
            let is_in_order = !self.always_led(op, earlier);
            require!(self, is_in_order, Disorder, "op {earlier} overtook op {op}");
        }
        if let Some(count) = count {
            let wanted = lane.len() as u64;
            require!(self, count == wanted, Untruth, "op {op} counted {count}, not {wanted}");
            self.count(Count::ValueUpdates);
        }
        self.tally.add(Count::Sends, (target == Target::Count).into());
        self.tally.add(Count::ForwardedSends, by_worker.into());
    }

    /// Whether `first` was ahead of `second` on every connection that carried that. A client
    /// itself reorders across connections, so nothing more can be asked of the server.
    fn always_led(&self, first: Op, second: Op) -> bool {
        let (first, second) = (self.message(first), self.message(second));
        let was_led = |&(link, place): &(LinkId, usize)| {
            first.sent.iter().any(|ahead| ahead.0 == link && ahead.1 < place)
        };
        // A RETRY that had yet to leave when its connection broke is never seen on the wire.
        let [last_link, first_link] =
            [first.sent.last(), second.sent.first()].map(|it| it.map(|it| it.0));
        let may_be_retried = first.retried || (self.holds_fill && last_link != first_link);
        !may_be_retried && second.sent.iter().all(was_led)
    }

    /// A node has written an ACK, NACK, RETRY or reply, whether or not that arrives.
    pub(super) fn answer_left(&mut self, op: Op, answer: &Envelope) {
        let message = self.message_mut(op);
        message.retried |= answer.t == Type::Retry;
        message.refused |= answer.t == Type::Nack;
        let Message { target, handled, worked, may_fail, .. } = *message;
        let t = answer.t;
        let run = match t {
            Type::Retry => return self.count(Count::Retries),
            Type::Nack => {
                let has_cause = handled.is_none() && (target == Target::Refuse || may_fail);
                require!(self, has_cause, Untruth, "op {op} got a NACK for no cause");
                return;
            }
            // The client had an earlier answer and has confirmed it, so this one says nothing.
            Type::Ack if message.retried && message.settled => return,
            Type::Resolve if target == Target::Query => Some(Run { op, id: 0, count: None }),
            Type::Resolve if target == Target::Forwarded => worked,
            _ => handled,
        };
        require!(self, run.is_some(), EarlyAnswer, "op {op} got {t:?} before it was stored");
        let reply = answer.msg.as_ref().map(|body| (body.op, body.run));
        let is_true = t == Type::Ack || (t == Type::Resolve && reply == run.map(|r| (op, r.id)));
        require!(self, is_true, Untruth, "op {op} got {t:?} {reply:?}, and committed {run:?}");
    }

    pub(crate) fn acknowledged(&mut self, op: Op, is_nack: bool) {
        let message = self.message_mut(op);
        message.settled |= is_nack || !message.target.takes_requests();
        self.tally.add(Count::Refusals, is_nack.into());
    }

    pub(crate) fn got_reply(&mut self, op: Op) {
        self.message_mut(op).settled = true;
        self.count(match self.message(op).target {
            Target::Query => Count::Queries,
            Target::Forwarded => Count::ForwardedReplies,
            _ => Count::DirectReplies,
        });
    }

    pub(crate) fn timed_out(&mut self, op: Op) {
        self.message_mut(op).settled = true;
        self.count(Count::Timeouts);
    }

    pub(crate) fn given_up(&mut self, op: Op) {
        self.message_mut(op).settled = true;
        let breaks = self.sessions[self.message(op).client].breaks;
        let is_excused = breaks >= BREAKS_THAT_EXCUSE;
        require!(self, is_excused, AttemptsWasted, "op {op} was given up after {breaks} faults");
        self.count(Count::GivenUp);
    }

    pub(super) fn reply_undelivered(&mut self, op: Op, fate: &Fate) {
        self.message_mut(op).settled = true;
        let has_cause = self.explains(self.message(op).client, fate);
        require!(self, has_cause, Loss, "the reply to op {op} was given up as {fate:?}");
    }

    pub(super) fn message_debt(&self, work: &Work) -> Option<&'static str> {
        let message = work.message.as_ref()?;
        let last_run = if message.target.forwards() { message.worked } else { message.handled };
        if message.handled.is_some() && last_run.is_none() {
            Some("was forwarded, and never worked off")
        } else if last_run.is_some() && work.deed.is_some() && work.did.is_none() {
            Some("was committed without its deed")
        } else {
            (!message.settled && !self.sessions[message.client].over).then_some("got no answer")
        }
    }
}
