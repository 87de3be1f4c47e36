//! Making one batch of what has piled up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use matssocket_protocol::ByteString;
use matssocket_session::{JournalWrite, Parting, Position};
use matssocket_store::{Batch, NewJob, SessionWrite, Tenure};
use tokio::sync::oneshot;

use super::Intent;
use super::queue::{Pending, Submitter};
use crate::core::Core;
use crate::live::Live;
use crate::server::presence_event;

/// Claims and topics cost the store far more than their bytes, so they are counted.
const MAX_CLAIMS: usize = 2_000;
const MAX_OPENINGS: usize = 4_000;

/// What a row costs beyond its contents.
const ROW_BYTES: usize = 256;

/// Who waits for each item of a batch.
#[derive(Default)]
pub(super) struct Waiting {
    pub(super) writes: Vec<Arc<Live>>,
    pub(super) submissions: Vec<Submitter>,
    /// For the last of the batch's completions.
    pub(super) settlements: Vec<oneshot::Sender<bool>>,
    pub(super) claims: Vec<Intent>,
    /// Each with the places of its topics in the batch.
    pub(super) openings: Vec<(Vec<usize>, oneshot::Sender<Vec<Position>>)>,
    pub(super) others: Vec<oneshot::Sender<()>>,
}

/// The next batch, or `None` if there is nothing to do. Each source gets a byte budget of its own,
/// so that none can starve another.
pub(super) fn next_batch(core: &Core, number: u64) -> Option<(Batch, Waiting)> {
    let budget = core.limits().max_batch_bytes;
    let mut batch = Batch::new(core.node.clone(), number);

    // Taken first, so that the batch has every job that had finished when they were asked for.
    let flushes = std::mem::take(&mut core.queue.pending().flushes);
    let mut waiting = Waiting { others: flushes, ..Waiting::default() };
    for runner in &core.runners {
        runner.prepare(core, &mut batch);
    }
    if batch.completions.iter().map(|done| done.effects.weight()).sum::<usize>() >= budget {
        // Some of those jobs may have been left for the next batch.
        core.queue.pending().flushes.append(&mut waiting.others);
    }
    let mut writes = {
        let pending = &mut *core.queue.pending();
        batch.poll = std::mem::take(&mut pending.poll);
        for (session, reply) in pending.collects.drain(..) {
            batch.collect.push(session);
            waiting.others.push(reply);
        }
        take_submissions(pending, &mut batch, &mut waiting, budget);
        if std::mem::take(&mut pending.roles) {
            let roles = core.services.iter().filter_map(|service| service.role());
            batch.roles = Some(roles.filter(|_| !core.stopping.is_cancelled()).collect());
        }
        take_settlements(pending, &mut batch, &mut waiting);
        take_claims(pending, &mut batch, &mut waiting);
        take_openings(pending, &mut batch, &mut waiting);
        std::mem::take(&mut pending.writes)
    };
    batch.collect.sort_unstable();
    batch.collect.dedup();

    let mut bytes = 0;
    while bytes < budget
        && let Some(live) = writes.pop_front()
    {
        if let Some(write) = take_write(core, &live) {
            bytes += weight(&write);
            batch.writes.push(write);
            waiting.writes.push(live);
        }
    }
    if !writes.is_empty() {
        let pending = &mut core.queue.pending().writes;
        writes.append(pending);
        *pending = writes;
    }

    let has_work = batch.poll
        || !batch.writes.is_empty()
        || batch.roles.is_some()
        || !batch.attempts.is_empty()
        || !batch.completions.is_empty()
        || !batch.submissions.is_empty()
        || !batch.claims.is_empty()
        || !waiting.openings.is_empty()
        || !waiting.others.is_empty()
        || batch.appetites.iter().any(|appetite| appetite.search);
    has_work.then_some((batch, waiting))
}

fn take_write(core: &Core, live: &Live) -> Option<SessionWrite> {
    let state = &mut *live.lock();
    state.queued = false;
    if state.disowned || !state.session.wants_write() {
        return None;
    }
    let write = state.session.take_write();
    let mut effects = state.effects.take().map_or_default(|effects| *effects);
    effects.jobs.extend(write.undelivered.iter().map(NewJob::notice));
    let announce = |(topic, joined): &(ByteString, _)| {
        presence_event(topic, &live.id, &state.user_id, *joined)
    };
    effects.publications.extend(write.presence.iter().map(announce));
    if !effects.values.is_empty() {
        state.extras.get_or_insert_default().committing_values.clone_from(&effects.values);
    }
    let removal = state
        .funeral
        .as_ref()
        .filter(|_| core.reports_session_ends)
        .map(|funeral| funeral.removal.clone());
    let tenure = match write.parting {
        None => Tenure::Keep,
        Some(Parting::Deregister) => Tenure::Release,
        Some(Parting::End) => Tenure::End,
    };
    let (session, epoch, changes) = (live.id.clone(), state.epoch, write.changes);
    let (presence, wake_at) = (write.presence, write.wake_at);
    Some(SessionWrite { session, epoch, changes, effects, tenure, presence, wake_at, removal })
}

fn weight(write: &SessionWrite) -> usize {
    let journal = match &write.changes.journal {
        Some(JournalWrite::Append(entry) | JournalWrite::Replace(entry)) => entry.len(),
        None => 0,
    };
    let parked: usize = write.changes.park.iter().map(|(_, reply)| reply.len()).sum();
    ROW_BYTES + journal + parked + write.effects.weight()
}

fn take_submissions(
    pending: &mut Pending,
    batch: &mut Batch,
    waiting: &mut Waiting,
    budget: usize,
) {
    let mut bytes = 0;
    while bytes < budget
        && let Some((submission, submitter)) = pending.submissions.pop_front()
    {
        bytes += ROW_BYTES + submission.effects.weight();
        batch.submissions.push(submission);
        waiting.submissions.push(submitter);
    }
}

fn take_settlements(pending: &mut Pending, batch: &mut Batch, waiting: &mut Waiting) {
    if pending.settlements.is_empty() {
        return;
    }
    let mut jobs: BTreeSet<_> = batch.completions.iter().map(|completion| completion.job).collect();
    for (completion, reply) in std::mem::take(&mut pending.settlements) {
        if jobs.insert(completion.job) {
            batch.completions.push(completion);
            waiting.settlements.push(reply);
        } else {
            pending.settlements.push_back((completion, reply));
        }
    }
}

fn take_claims(pending: &mut Pending, batch: &mut Batch, waiting: &mut Waiting) {
    let mut claimed = BTreeSet::new();
    let mut repeats = Vec::new();
    while claimed.len() + repeats.len() < MAX_CLAIMS
        && let Some((claim, intent)) = pending.claims.pop_front()
    {
        if intent.is_withdrawn() {
            continue;
        }
        if claimed.insert(claim.session.clone()) {
            batch.claims.push(claim);
            waiting.claims.push(intent);
        } else {
            repeats.push((claim, intent));
        }
    }
    // At the back, so that a flood of claims on one session cannot hold up the claims on others.
    pending.claims.extend(repeats);
}

fn take_openings(pending: &mut Pending, batch: &mut Batch, waiting: &mut Waiting) {
    let mut places: BTreeMap<ByteString, usize> = BTreeMap::new();
    while places.len() < MAX_OPENINGS
        && let Some((topics, reply)) = pending.openings.pop_front()
    {
        let place = |topic| {
            *places.entry(topic).or_insert_with_key(|topic| {
                batch.open_topics.push(topic.clone());
                batch.open_topics.len() - 1
            })
        };
        waiting.openings.push((topics.into_iter().map(place).collect(), reply));
    }
}
