//! What a store has to read before the effects of a batch can be sorted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use matssocket_protocol::{ByteString, SessionId};

use crate::{Addressee, Applied, Batch, Effects, JobEnding, Receipt};

/// What a [`Sorter`](super::Sorter) needs to know besides the sessions themselves. Most batches need
/// none of it. What was not found is left out.
#[derive(Debug, Default)]
pub struct Findings {
    /// The sessions of each of the [`addressed_users`]. Any that have expired, or that the batch
    /// ends, may be among them.
    pub sessions_of_users: BTreeMap<ByteString, BTreeSet<SessionId>>,
    /// The keys of the values of each of the [`counted_sessions`](Self::counted_sessions), before
    /// the batch's effects.
    pub value_keys: BTreeMap<SessionId, BTreeSet<ByteString>>,
    /// Those of the [`idempotency_keys`] that were applied within the key lifetime, and their
    /// results. No other node may apply any of the batch's keys between this read and the commit.
    pub used_keys: BTreeMap<ByteString, Applied>,
    /// The roles that the node held when the batch began. Only a submission that has a role reads
    /// them.
    pub roles: BTreeSet<ByteString>,
}

impl Findings {
    /// The sessions whose values the batch's submissions change. Ask once `sessions_of_users` is
    /// filled in.
    pub fn counted_sessions(&self, batch: &Batch) -> BTreeSet<SessionId> {
        let changes = batch.submissions.iter().flat_map(|submission| &submission.effects.values);
        let distinct: HashSet<_> = changes.map(|change| &change.of).collect();
        distinct.into_iter().flat_map(|of| self.sessions_of(of)).cloned().collect()
    }

    pub(super) fn sessions_of<'a>(
        &'a self,
        addressee: &'a Addressee,
    ) -> impl Iterator<Item = &'a SessionId> + use<'a> {
        let (one, many) = match addressee {
            Addressee::Session(session) => (Some(session), None),
            Addressee::User(user_id) => (None, self.sessions_of_users.get(user_id)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}

/// All the effects of a batch, whether or not they will pass their fences.
pub fn effects_of(batch: &Batch) -> impl Iterator<Item = &Effects> {
    let writes = batch.writes.iter().map(|write| &write.effects);
    let completions = batch.completions.iter().map(|completion| &completion.effects);
    writes.chain(completions).chain(batch.submissions.iter().map(|submission| &submission.effects))
}

/// The effects of those writes and completions of a batch whose effects happen.
pub fn fenced_effects<'a>(
    batch: &'a Batch,
    receipt: &Receipt,
) -> impl Iterator<Item = &'a Effects> {
    let writes = batch.writes.iter().zip(&receipt.writes).filter(|(_, passed)| **passed);
    let completions =
        batch.completions.iter().zip(&receipt.completions).filter(|(done, passed)| {
            **passed || (matches!(done.ending, JobEnding::Defer { .. }) && !receipt.lapsed)
        });
    writes.map(|(write, _)| &write.effects).chain(completions.map(|(done, _)| &done.effects))
}

/// The [`addressed_sessions`] of all the effects of a batch.
pub fn addressees(batch: &Batch) -> impl Iterator<Item = &SessionId> {
    effects_of(batch).flat_map(addressed_sessions)
}

/// The sessions that mail and changes to values name by id, with repeats.
pub fn addressed_sessions(effects: &Effects) -> impl Iterator<Item = &SessionId> {
    addressed(effects).filter_map(|addressee| match addressee {
        Addressee::Session(session) => Some(session),
        Addressee::User(_) => None,
    })
}

/// The users that mail and changes to values are for. Give it the [`effects_of`] the batch, and any
/// that were enlisted.
pub fn addressed_users<'a>(
    effects: impl IntoIterator<Item = &'a Effects>,
) -> BTreeSet<&'a ByteString> {
    let mut users = BTreeSet::new();
    effects.into_iter().flat_map(addressed).for_each(|addressee| {
        if let Addressee::User(user_id) = addressee {
            users.insert(user_id);
        }
    });
    users
}

/// The keys of a batch's submissions.
pub fn idempotency_keys(batch: &Batch) -> BTreeSet<&ByteString> {
    batch.submissions.iter().filter_map(|submission| submission.key.as_ref()).collect()
}

fn addressed(effects: &Effects) -> impl Iterator<Item = &Addressee> {
    effects.mail.iter().map(|mail| &mail.to).chain(effects.values.iter().map(|change| &change.of))
}
