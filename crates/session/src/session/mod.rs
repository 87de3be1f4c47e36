//! The session, and its life in memory: restored, connected, written, let go.

mod dispatch;
mod receive;
mod topics;
mod transmit;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use matssocket_protocol::{ByteString, Close, DebugBits, MessageId, ServerEnvelope, SessionId};

use crate::action::{Parting, Write};
use crate::allowance::Allowance;
use crate::answers::{Answer, Answers};
use crate::feed::Feed;
use crate::gate::{Access, Gate};
use crate::handshake::Greeting;
use crate::hold::{Held, Hold, Sub};
use crate::inbox::{Inbox, Memory};
use crate::journal::{Journal, Journaled, Record};
use crate::limits::Limits;
use crate::outbox::Outbox;
use crate::outcome::Outcome;
use crate::push::{Command, Letter, Parcel, Push, PushKind, Undelivered};
use crate::sparse::{Sparse, part};
use crate::stored::{FormatError, decode_stored_all};
use crate::subscriptions::Subscriptions;
use crate::write::Changes;

pub use topics::PRESENCE_PREFIX;

/// One session, while a node owns it. The [crate's front page](crate) shows how to drive it.
///
/// Every `now` is in epoch milliseconds.
pub struct Session {
    id: SessionId,
    config: Arc<Config>,
    inbox: Inbox,
    outbox: Sparse<Outbox>,
    subscriptions: Sparse<Subscriptions>,
    journal: Journal,
    /// Parcels that have been taken in, and that the next write deletes.
    collected: Sparse<BTreeSet<u64>>,
    writes: Writes,
    load: Load,
    /// What the client may still send before reading pauses.
    allowance: Allowance,
    job_allowance: Allowance,
    link: Option<Link>,
    /// Counts connections, so that it is the number of the current one.
    connection: u32,
    /// A command that the driver has yet to carry out.
    command: Option<Box<Command>>,
    ended: bool,
}

/// What all sessions of a node have in common.
#[derive(Debug)]
pub struct Config {
    /// The limits.
    pub limits: Limits,
    /// The node's name, for debug fields.
    pub node: ByteString,
    /// A session is listed as present on the topics that begin with one of these.
    pub presence_prefixes: Vec<String>,
    /// How far the store's clock is ahead of the node's, in milliseconds.
    store_clock_lead: AtomicI64,
}

impl Config {
    /// A node on which no topic has presence.
    pub fn new(limits: Limits, node: ByteString) -> Self {
        Self { limits, node, presence_prefixes: Vec::new(), store_clock_lead: AtomicI64::new(0) }
    }

    /// Notes what the store's clock shows at the node's `now`.
    pub fn set_store_time(&self, store_now: u64, now: u64) {
        self.store_clock_lead.store(store_now.wrapping_sub(now).cast_signed(), Ordering::Relaxed);
    }

    /// The node's `now` on the store's clock, which is the one that all nodes keep deadlines by.
    pub fn store_time(&self, now: u64) -> u64 {
        now.saturating_add_signed(self.store_clock_lead.load(Ordering::Relaxed))
    }
}

/// Writes are numbered from 1. An answer that depends on one waits for its number.
#[derive(Default)]
struct Writes {
    taken: u64,
    committed: u64,
    /// Something is waiting for the next write. Changes that nobody waits for ride along.
    wanted: bool,
}

impl Writes {
    /// Asks for a write, and gives its number.
    fn want(&mut self) -> u64 {
        self.wanted = true;
        self.latest()
    }

    /// The write by which everything that was asked for so far is stored.
    fn latest(&self) -> u64 {
        self.taken + u64::from(self.wanted)
    }
}

#[derive(Default)]
struct Load {
    tickets: usize,
    running: usize,
    /// Bytes of messages that have a ticket, that wait for a write, and that are in one.
    handling_bytes: usize,
    unwritten_bytes: usize,
    committing_bytes: usize,
}

/// What ends with the connection.
struct Link {
    welcome: Option<Box<ServerEnvelope>>,
    /// The client is known to have had WELCOME on this socket. Until then nothing may take effect.
    /// It may have left, and have had the same messages handled and confirmed on another.
    welcomed: bool,
    draining: bool,
    /// When it began, until the inbox has been cleared of what earlier connections left.
    unswept_since: Option<u64>,
    gate: Gate,
    hold: Sparse<Hold>,
    /// The client's replies. They never wait behind other messages, whose handlers may be waiting
    /// for them.
    replies: Sparse<Hold>,
    answers: Sparse<Answers>,
    feed: Sparse<Feed>,
    /// The SUBs that the driver is working on. Everything behind them waits.
    subscribing: Sparse<Vec<Sub>>,
    /// Topics that the driver has yet to hear are revoked.
    revoked: Sparse<Vec<ByteString>>,
    requested_debug: DebugBits,
    activity: Activity,
}

part!(Vec<Sub>, |subs| subs.is_empty());
part!(Vec<ByteString>, |topics| topics.is_empty());
part!(BTreeSet<u64>, |ids| ids.is_empty());

/// When a connection was last used, in epoch milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// Its last PING.
    pub ping: Option<u64>,
    /// The last data message or publication, in either direction.
    pub payload: Option<u64>,
}

impl Session {
    /// A session as the store had it, with no connection; a new one has no journal and no parcels.
    ///
    /// `interrupted` says that its last owner did not let it go, and so may have sent any push.
    pub fn restore(
        id: SessionId,
        config: Arc<Config>,
        journal: &[Bytes],
        parcels: Vec<Parcel>,
        interrupted: bool,
        now: u64,
    ) -> Result<Self, FormatError> {
        let mut session = Self {
            id,
            config,
            inbox: Inbox::default(),
            outbox: Sparse::default(),
            subscriptions: Sparse::default(),
            journal: Journal::restored(journal),
            collected: Sparse::default(),
            writes: Writes::default(),
            load: Load::default(),
            allowance: Allowance::default(),
            job_allowance: Allowance::default(),
            link: None,
            connection: 0,
            command: None,
            ended: false,
        };
        for entry in journal {
            decode_stored_all(entry)?.into_iter().for_each(|record| session.replay(record));
        }
        session.handle_parcels(parcels);
        if interrupted && let Some(outbox) = session.outbox.in_use() {
            outbox.assume_sent();
        }
        session.end_connection();
        session.expire(now);
        Ok(session)
    }

    fn replay(&mut self, record: Record<'_>) {
        match record {
            Record::Message(key, memory) => {
                self.inbox.restore(key.into_owned(), memory.into_owned());
            }
            Record::MessageGone(key) => self.inbox.restore(key, Memory::default()),
            Record::Push(pending) => self.outbox.restore(pending.into_owned()),
            Record::PushGone(smid) => _ = self.outbox.restore_removal(&smid),
            Record::SentThrough(smid) => self.outbox.restore_sent_through(&smid),
            Record::Subscription(topic, stored) => _ = self.subscriptions.restore(&topic, stored),
        }
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Attaches an authenticated connection, in place of any other.
    ///
    /// Send a WebSocket ping behind the first frame, and call
    /// [`handle_welcome_received`](Self::handle_welcome_received) on its pong. An error closes the
    /// new connection, as one from [`handle_frame`](Self::handle_frame) does.
    pub fn connect(&mut self, greeting: Greeting, access: Access, now: u64) -> Result<(), Close> {
        self.disconnect();
        self.connection += 1;
        let welcome = ServerEnvelope::Welcome {
            session_id: self.id.clone(),
            trace_id: greeting.hello.trace_id,
        };
        self.link = Some(Link {
            welcome: Some(Box::new(welcome)),
            welcomed: false,
            draining: false,
            activity: Activity::default(),
            unswept_since: Some(now),
            gate: Gate::new(access),
            hold: Sparse::default(),
            replies: Sparse::default(),
            revoked: Sparse::default(),
            answers: Sparse::default(),
            feed: Sparse::default(),
            subscribing: Sparse::default(),
            requested_debug: greeting.debug.unwrap_or_default(),
        });
        self.receive(greeting.rest, greeting.frame_bytes, now)?;
        if let Some(link) = &mut self.link
            && self.subscriptions.topics().len() > 0
        {
            link.hold.push(Held::RestoreSubscriptions, 0);
        }
        Ok(())
    }

    /// Detaches the connection. Running handlers go on; the client resends what was waiting.
    pub fn disconnect(&mut self) {
        let Some(mut link) = self.link.take() else { return };
        for hold in [link.hold.in_use(), link.replies.in_use()].into_iter().flatten() {
            while let Some((held, _)) = hold.pop() {
                if let Held::Message { asked, .. } = held {
                    self.inbox.abandon(&asked.key);
                }
            }
        }
        self.end_connection();
    }

    fn end_connection(&mut self) {
        let attempts = self.config.limits.max_delivery_attempts;
        self.writes.wanted |= self.outbox.in_use().is_some_and(|it| it.end_connection(attempts));
        self.writes.wanted |= self.subscriptions.in_use().is_some_and(Subscriptions::become_absent);
    }

    fn expire(&mut self, now: u64) {
        if let Some(outbox) = self.outbox.in_use() {
            self.writes.wanted |= outbox.expire(self.config.store_time(now));
        }
    }

    /// Ends the session for good. Handlers that are still running will have no effect.
    pub fn end(&mut self) {
        self.disconnect();
        self.ended = true;
    }

    /// Whether [`end`](Self::end) has been called.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The number of the write by which everything that is settled so far is stored.
    pub fn latest_write(&self) -> u64 {
        self.writes.latest()
    }

    /// Whether the write with this number has been committed.
    pub fn has_committed(&self, write: u64) -> bool {
        self.writes.committed >= write
    }

    /// Whether no message is being handled or committed.
    pub fn is_quiet(&self) -> bool {
        self.load.tickets == 0 && self.writes.committed == self.writes.latest()
    }

    /// Takes in what the store holds for this session. A parcel may be shown more than once, until
    /// the write that collects it is committed, but never while a write is under way.
    pub fn handle_parcels(&mut self, parcels: Vec<Parcel>) {
        for parcel in parcels {
            // A lone parcel usually goes with the write for its ACK, never entering the journal.
            self.writes.wanted |= !self.collected.is_empty();
            if self.collected.insert(parcel.id) {
                parcel.letters.into_iter().for_each(|letter| self.open(letter));
            }
        }
    }

    fn open(&mut self, letter: Letter) {
        match letter {
            Letter::Push(push) => {
                if let PushKind::Reply(reply) = &push.kind {
                    self.inbox.note_reply(&reply.request.key);
                }
                self.outbox.add(push);
            }
            Letter::Outcome(key, outcome) => {
                if let Outcome::Answered(smid) = &outcome {
                    self.outbox.remove(smid);
                }
                self.inbox.adopt(&key, outcome);
            }
            Letter::Command(command) => {
                self.writes.want();
                match (command, self.command.as_deref()) {
                    (Command::Revoke(topic), _) => self.revoke(topic),
                    (_, Some(Command::Close(_))) => {}
                    (command, _) => self.command = Some(Box::new(command)),
                }
            }
        }
    }

    /// A [`Close`](Command::Close) or [`Disconnect`](Command::Disconnect) that came in a parcel.
    /// Carry it out before the next write.
    pub fn take_command(&mut self) -> Option<Command> {
        self.command.take().map(|command| *command)
    }

    /// A push that the client has yet to acknowledge or answer.
    pub fn pending_push(&self, smid: &MessageId) -> Option<&Push> {
        self.outbox.get(smid)
    }

    /// When the connection was last used.
    pub fn activity(&self) -> Activity {
        self.link.as_ref().map(|link| link.activity).unwrap_or_default()
    }

    /// How many pushes the client has yet to acknowledge or answer.
    pub fn pending_pushes(&self) -> usize {
        self.outbox.len()
    }

    /// Whether it is time for [`take_write`](Self::take_write).
    pub fn wants_write(&self) -> bool {
        self.writes.wanted || self.parting().is_some()
    }

    fn parting(&self) -> Option<Parting> {
        if self.ended {
            Some(Parting::End)
        } else {
            (self.link.is_none() && self.load.tickets == 0).then_some(Parting::Deregister)
        }
    }

    /// All changes since the last write. Commit them with the effects of every message settled so
    /// far, then call [`handle_committed`](Self::handle_committed) before taking another. If the
    /// store refuses them, the session has moved: drop this copy.
    pub fn take_write(&mut self) -> Write {
        self.writes.taken += 1;
        self.writes.wanted = false;
        self.load.committing_bytes += std::mem::take(&mut self.load.unwritten_bytes);

        let parting = self.parting();
        let collected = self.collected.take().into_iter().collect();
        let mut changes = Changes { collected, ..Changes::default() };
        if parting == Some(Parting::End) {
            self.outbox.abandon();
        } else {
            (changes.park, changes.unpark) = self.inbox.take_parking(&self.config.limits);
            if parting.is_some()
                && let Some(outbox) = self.outbox.in_use()
            {
                outbox.record_sends();
            }
            changes.journal = self.journal.write([
                Some(&mut self.inbox),
                self.outbox.in_use().map(|part| part as &mut dyn Journaled),
                self.subscriptions.in_use().map(|part| part as &mut dyn Journaled),
            ]);
        }
        let (settled, undelivered) = self.outbox.in_use().map_or_default(Outbox::take_departures);
        changes.settled = settled;
        let undelivered = (undelivered.into_iter())
            .map(|(push, fate)| Undelivered { session: self.id.clone(), push, fate })
            .collect();
        let presence = self.subscriptions.in_use().map_or_default(Subscriptions::take_presence);
        let wake_at = self.outbox.next_deadline();
        self.outbox.free_if_blank();
        self.subscriptions.free_if_blank();
        Write { changes, undelivered, presence, wake_at, parting }
    }

    /// The last write is stored and synced, so the answers that depend on it may leave.
    pub fn handle_committed(&mut self, now: u64) {
        self.writes.committed = self.writes.taken;
        self.load.committing_bytes = 0;
        let ack_due = self.ack_due(now);
        if let Some(answers) = self.link.as_mut().and_then(|link| link.answers.in_use()) {
            answers.handle_committed(self.writes.committed, ack_due);
        }
    }

    /// Queues an answer for the connection, to leave once `write` is committed.
    fn answer(&mut self, write: u64, answer: Answer, now: u64) {
        let ack_due = self.ack_due(now);
        match &mut self.link {
            Some(Link { answers, hold, .. }) if write <= self.writes.committed => {
                answers.now(answer, ack_due, hold.len());
            }
            Some(Link { answers, hold, .. }) => answers.after_write(write, answer, hold.len()),
            None => {}
        }
    }

    fn ack_due(&self, now: u64) -> u64 {
        now + self.config.limits.ack_delay.as_millis() as u64
    }
}
