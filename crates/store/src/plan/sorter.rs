//! Sorts the effects of a batch by where they are stored.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::{Backlog, Command, Fate, Letter, Parcel, Push, Undelivered};

use super::values::Ledger;
use super::{Findings, Life, NewParcel, SessionRow, ValueWrite, fenced_effects};
use crate::{
    Addressee, Applied, Batch, Client, Effects, EndedSession, Mail, NewJob, NodeKey, Publication,
    Reach, Receipt, SessionWrite, Submission, Submitted, ValueChange, Written,
};

/// Turns the effects of a batch into one parcel per session, one write per value, one run of
/// publications per topic and a list of jobs.
///
/// Call [`end_session`](Self::end_session) and [`add`](Self::add) as needed, then
/// [`finish`](Self::finish).
pub struct Sorter<'a, F> {
    batch: &'a Batch,
    findings: &'a Findings,
    find_session: F,
    /// `None` for a session that is unknown or has expired.
    mailboxes: IndexMap<&'a SessionId, Option<Mailbox<'a>>, RandomState>,
    values: Ledger<'a>,
    topics: IndexMap<&'a ByteString, Vec<Publication>>,
    jobs: Vec<NewJob>,
    keys: BTreeMap<&'a ByteString, Applied>,
}

struct Mailbox<'a> {
    connected: bool,
    backlog: Backlog,
    parcel: NewParcel<'a>,
}

/// What the effects of a batch come to.
#[derive(Debug)]
pub struct Sorted<'a> {
    /// At most one for each session, in order of first mention. That of a session with no owner
    /// lowers its [wake time](NewParcel::wake_time).
    pub parcels: Vec<NewParcel<'a>>,
    /// By session and key. Each is for a session that exists.
    pub values: Vec<ValueWrite<'a>>,
    /// At most one entry for each topic, in order of first mention.
    pub topics: Vec<(ByteString, Vec<Publication>)>,
    /// New jobs, notices and removals included, in the order of their creation.
    pub jobs: Vec<NewJob>,
    /// Idempotency keys to store as used now, in place of any that are too old to count.
    pub keys: BTreeMap<&'a ByteString, Applied>,
}

/// What an ended session leaves for the job that reports its removal.
#[derive(Clone, Debug)]
pub struct Remains {
    /// The client that last connected.
    pub client: Client,
    /// Its values, as they were stored.
    pub values: BTreeMap<ByteString, Bytes>,
}

impl<'a, F: FnMut(&SessionId) -> Option<SessionRow>> Sorter<'a, F> {
    /// `find_session` gives a session as the batch's writes have left it, with
    /// [`settled`](matssocket_session::Changes::settled) taken off. It is asked once for each that
    /// is addressed, by id or through its user.
    pub fn new(batch: &'a Batch, findings: &'a Findings, find_session: F) -> Self {
        let (mailboxes, topics, jobs, keys) = Default::default();
        let values = Ledger::new(findings);
        Self { batch, findings, find_session, mailboxes, values, topics, jobs, keys }
    }

    /// Returns the mail of a session that an accepted write ends, and reports its removal. `parcels`
    /// are oldest first, and may include those that the write collects. `remains` are needed only if
    /// the write has a [`removal`](SessionWrite::removal).
    pub fn end_session(
        &mut self,
        write: &SessionWrite,
        parcels: impl IntoIterator<Item = Parcel>,
        remains: Option<Remains>,
    ) {
        let collected: HashSet<u64> = write.changes.collected.iter().copied().collect();
        let uncollected = parcels.into_iter().filter(|parcel| !collected.contains(&parcel.id));
        for letter in uncollected.flat_map(|parcel| parcel.letters) {
            if let Letter::Push(push) = letter {
                self.give_back(&write.session, push, Fate::NeverSent);
            }
        }

        let Some((removal, Remains { client, mut values })) = write.removal.clone().zip(remains)
        else {
            return;
        };
        let own = write.effects.values.iter().filter(|change| match &change.of {
            Addressee::Session(session) => *session == write.session,
            Addressee::User(user_id) => *user_id == client.user_id,
        });
        own.for_each(|change| change.op.apply(&change.key, &mut values));
        let (session, values) = (write.session.clone(), values.into_iter().collect());
        self.jobs.push(NewJob::removal(&EndedSession { session, client, removal, values }));
    }

    /// Adds effects that go ahead of the batch's own, such as those that were enlisted.
    pub fn add(&mut self, effects: &'a Effects) {
        for mail in &effects.mail {
            self.deliver(mail, true);
        }
        for change in &effects.values {
            for session in self.findings.sessions_of(&change.of) {
                if self.mailbox(session).is_some() {
                    self.values.apply(session, change);
                }
            }
        }
        self.add_publications_and_jobs(effects);
    }

    /// Adds the effects of the batch. It reads `lapsed`, `writes` and `completions` of the receipt,
    /// and fills in `submissions` and `mailed_nodes`.
    pub fn finish(mut self, receipt: &mut Receipt) -> Sorted<'a> {
        let batch = self.batch;
        for effects in fenced_effects(batch, receipt).filter(|effects| !effects.is_empty()) {
            self.add(effects);
        }
        receipt.submissions = batch.submissions.iter().map(|each| self.submit(each)).collect();

        let mailboxes = self.mailboxes.into_values().flatten();
        let parcels: Vec<_> =
            mailboxes.map(|mailbox| mailbox.parcel).filter(|new| !new.letters.is_empty()).collect();
        receipt.mailed_nodes = other_owners(&parcels, batch.node.key);
        let topics = self.topics.into_iter().map(|(topic, run)| (topic.clone(), run)).collect();
        Sorted { parcels, values: self.values.finish(), topics, jobs: self.jobs, keys: self.keys }
    }

    fn submit(&mut self, submission: &'a Submission) -> Submitted {
        let Submission { effects, role, key, fingerprint } = submission;
        if role.as_ref().is_some_and(|role| !self.findings.roles.contains(role)) {
            return Submitted::Deposed;
        }
        if let Some(key) = key
            && let Some(first) = self.findings.used_keys.get(key).or_else(|| self.keys.get(key))
        {
            return match first.fingerprint == *fingerprint {
                true => Submitted::Repeated(first.clone()),
                false => Submitted::KeyReused,
            };
        }
        let applied = Applied {
            mail: effects.mail.iter().map(|mail| self.deliver(mail, false)).collect(),
            values: effects.values.iter().map(|change| self.submit_value(change)).collect(),
            fingerprint: fingerprint.clone(),
        };
        self.add_publications_and_jobs(effects);
        if let Some(key) = key {
            self.keys.insert(key, applied.clone());
        }
        Submitted::Applied(applied)
    }

    fn submit_value(&mut self, change: &'a ValueChange) -> Written {
        let sessions = self.findings.sessions_of(&change.of);
        let sessions: Vec<_> = sessions.filter(|id| self.mailbox(id).is_some()).collect();
        if sessions.is_empty() && matches!(change.of, Addressee::Session(_)) {
            return Written::UnknownSession;
        }
        self.values.submit(&sessions, change, self.batch.node.policy.max_values)
    }

    fn deliver(&mut self, Mail { to, letter }: &'a Mail, returning: bool) -> Reach {
        let (mut reach, max_backlog) = (Reach::default(), self.batch.node.policy.max_backlog);
        let findings = self.findings;
        let mut deliver_to = |session| {
            let taken = self.mailbox(session).map(|it| it.take(letter, max_backlog, &mut reach));
            let fate = match (taken, to) {
                (Some(true), _) | (None, Addressee::User(_)) => return,
                (Some(false), _) => Fate::OutboxFull,
                (None, Addressee::Session(_)) => Fate::NeverSent,
            };
            if returning && let Letter::Push(push) = letter {
                self.give_back(session, push.clone(), fate);
            }
        };
        match to {
            // By far the most usual, and faster without the iterator.
            Addressee::Session(session) => deliver_to(session),
            Addressee::User(_) => findings.sessions_of(to).for_each(deliver_to),
        }
        reach
    }

    fn mailbox(&mut self, session: &'a SessionId) -> Option<&mut Mailbox<'a>> {
        let mailbox = self.mailboxes.entry(session).or_insert_with(|| {
            let row = (self.find_session)(session).filter(|row| !row.expired())?;
            let (letters, added) = Default::default();
            let parcel = NewParcel { session, owner: row.owner, letters, added };
            Some(Mailbox { connected: row.life == Life::Connected, backlog: row.backlog, parcel })
        });
        mailbox.as_mut()
    }

    fn give_back(&mut self, session: &SessionId, push: Push, fate: Fate) {
        self.jobs.push(NewJob::notice(&Undelivered { session: session.clone(), push, fate }));
    }

    fn add_publications_and_jobs(&mut self, effects: &'a Effects) {
        for (topic, publication) in &effects.publications {
            self.topics.entry(topic).or_default().push(publication.clone());
        }
        self.jobs.extend_from_slice(&effects.jobs);
    }
}

impl<'a> Mailbox<'a> {
    /// Counts itself in `reach`. Returns `false` if it refuses a push.
    fn take(&mut self, letter: &'a Letter, max_backlog: Backlog, reach: &mut Reach) -> bool {
        match letter {
            Letter::Push(push) if self.backlog.reaches(max_backlog) && !push.is_reply() => {
                reach.full += 1;
                return false;
            }
            Letter::Push(push) => {
                let amount = Backlog::of(push);
                self.backlog += amount;
                self.parcel.added += amount;
                self.parcel.letters.push(letter);
            }
            Letter::Command(Command::Disconnect(_)) if !self.connected => {}
            Letter::Command(_) => self.parcel.letters.push(letter),
            Letter::Outcome(..) => return true,
        }
        reach.sessions += 1;
        reach.connected += u64::from(self.connected);
        true
    }
}

fn other_owners(parcels: &[NewParcel], this_node: NodeKey) -> Vec<NodeKey> {
    let owners = parcels.iter().filter_map(|parcel| parcel.owner);
    let mut others: Vec<_> = owners.filter(|&owner| owner != this_node).collect();
    others.sort_unstable();
    others.dedup();
    others
}
