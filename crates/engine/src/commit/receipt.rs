//! Telling everyone what a commit did.

use std::sync::Arc;

use matssocket_protocol::{Close, CloseCode};
use matssocket_session::Letter;
use matssocket_store::{Batch, Receipt, SessionWrite, Submitted, Tenure, plan};

use super::batching::Waiting;
use super::claims;
use crate::core::Core;
use crate::live::Live;

pub(super) fn apply(
    core: &Arc<Core>,
    batch: Batch,
    waiting: Waiting,
    receipt: Receipt,
    fenced: &mut Vec<Arc<Live>>,
) {
    let now = core.now();
    if let Some(store_now) = receipt.now {
        core.config.set_store_time(store_now, now);
    }
    count(core, &batch, &receipt);
    if receipt.lapsed {
        tracing::warn!("this node was out of touch for so long that others took over its work");
        core.runners.iter().for_each(|runner| runner.forget_leases());
        core.queue.poll_soon();
        core.queue.bid_for_roles();
    }
    if let Some(roles) = &receipt.roles {
        for (service, role) in
            core.services.iter().filter_map(|service| Some((service, service.role()?)))
        {
            drop(if roles.contains(&role) { service.start() } else { service.stop(false) });
        }
    }

    for eviction in receipt.evictions {
        claims::evict(core, eviction);
    }
    if batch.poll {
        for live in fenced.drain(..) {
            claims::disown(core, &live, Close::new(CloseCode::RECONNECT, "the session has moved"));
        }
    }

    for ((write, live), passed) in batch.writes.iter().zip(waiting.writes).zip(receipt.writes) {
        if passed {
            written(core, &live, write, now);
        } else {
            claims::fence(core, &live, &mut live.lock());
            core.queue.poll_soon();
            fenced.push(live);
        }
    }
    for ((claim, intent), result) in
        batch.claims.into_iter().zip(waiting.claims).zip(receipt.claims)
    {
        claims::apply(core, claim, intent, result, now);
    }
    for (session, parcels) in receipt.parcels {
        if let Some(live) = core.session(&session) {
            live.update(core, |state| state.take_parcels(core, parcels));
        }
    }

    for ((runner, appetite), leases) in
        core.runners.iter().zip(&batch.appetites).zip(receipt.appetites)
    {
        runner.take_leases(core, appetite, leases, receipt.unleased.contains(&appetite.service));
    }
    core.hints.after_commit(&receipt.mailed_nodes, &receipt.published, receipt.unleased);
    for published in receipt.published {
        core.topics.take_published(core, published);
    }

    for (submitter, submitted) in waiting.submissions.into_iter().zip(receipt.submissions) {
        _ = submitter.reply.send(submitted);
    }
    for (reply, passed) in
        waiting.settlements.into_iter().rev().zip(receipt.completions.iter().rev())
    {
        _ = reply.send(*passed);
    }
    for (places, reply) in waiting.openings {
        _ = reply.send(places.into_iter().map(|place| receipt.open_topics[place]).collect());
    }
    for reply in waiting.others {
        _ = reply.send(());
    }
}

fn count(core: &Core, batch: &Batch, receipt: &Receipt) {
    let applied =
        receipt.submissions.iter().map(|submitted| matches!(submitted, Submitted::Applied(_)));
    let submissions = batch.submissions.iter().map(|submission| &submission.effects).zip(applied);
    let (mut pushes, mut publications) = (0, 0);
    let submissions = submissions.filter_map(|(effects, applied)| applied.then_some(effects));
    for effects in plan::fenced_effects(batch, receipt).chain(submissions) {
        pushes += effects.mail.iter().filter(|mail| matches!(mail.letter, Letter::Push(_))).count();
        publications += effects.publications.len();
        core.job_queues.note_added(&effects.jobs);
    }
    core.counters.pushes.add(pushes as u64);
    core.counters.publications.add(publications as u64);
}

fn written(core: &Core, live: &Arc<Live>, write: &SessionWrite, now: u64) {
    if write.tenure == Tenure::Keep {
        return live.update(core, |state| {
            if let Some(extras) = &mut state.extras {
                extras.committing_values = Vec::new();
            }
            state.session.handle_committed(now);
        });
    }
    let mut state = live.lock();
    state.disowned = true;
    if let Some(funeral) = state.funeral.take() {
        core.counters.sessions_ended.add(1);
        funeral.mourners.into_iter().for_each(|mourner| _ = mourner.send(true));
    }
    drop(state);
    claims::forget(core, live);
}
