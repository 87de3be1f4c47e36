//! Any batch, step by step inside one transaction.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use matssocket_protocol::SessionId;
use matssocket_store::plan::{self, Findings, Sorter};
use matssocket_store::{Batch, Effects, Purpose, Receipt, Tenure};
use sqlx::PgConnection;

use super::survey::Survey;
use super::{claims, leases, mail, writes};
use crate::schema::Schema;
use crate::tables::enlisted::{self, Picked};
use crate::tables::names::Names;
use crate::tables::nodes::Start;
use crate::tables::sessions::{self, Grip, Locked};
use crate::tables::{completions, evictions, keys, roles, topics, values};
use crate::value::key;

/// Applies a batch whose node's row is locked.
pub(super) async fn apply(
    db: &mut PgConnection,
    schema: &Schema,
    batch: &Batch,
    survey: &Survey,
    start: Start,
) -> sqlx::Result<Receipt> {
    let (node, now) = (batch.node.key, start.now);
    let (mut locked, enlisted, mut findings) = lock(db, schema, batch, start).await?;
    find(db, batch, now, &mut findings).await?;

    let mut receipt = Receipt { lapsed: start.lapsed, now: Some(now), ..Receipt::default() };
    let ended = writes::apply(db, batch, &mut locked, now, &mut receipt).await?;
    completions::apply(db, batch, start, &mut receipt).await?;

    let mut sorter =
        Sorter::new(batch, &findings, |id| locked.get(id).map(|session| session.state.row(now)));
    for (write, parcels, remains) in ended {
        sorter.end_session(write, parcels, remains);
    }
    sorter.add(&enlisted);
    let sorted = sorter.finish(&mut receipt);
    for parcel in &sorted.parcels {
        let state = &mut locked.get_mut(parcel.session).expect("it was found").state;
        state.backlog += parcel.added;
        if state.owner.is_none() {
            state.wake_by(parcel.wake_time(now));
        }
    }
    sessions::save(db, &locked, now).await?;
    values::write(db, &sorted.values).await?;
    keys::store(db, &sorted.keys, now).await?;
    if let Some(wanted) = &batch.roles {
        receipt.roles = Some(roles::settle(db, node, wanted).await?);
    }

    receipt.claims = claims::apply(db, batch, &mut locked, now).await?;
    mail::deliver(db, batch, survey, &locked, sorted.parcels, &mut receipt).await?;
    if survey.evictions {
        receipt.evictions = evictions::take(db, node).await?;
    }
    // These come last, since other nodes are the most likely to wait for them.
    topics::publish(db, sorted.topics, &batch.open_topics, &mut receipt).await?;
    leases::apply(db, schema, batch, &survey.fruitful, sorted.jobs, now, &mut receipt).await?;
    Ok(receipt)
}

/// Locks the users, keys and sessions that the batch concerns, and takes in what was enlisted. Of the
/// findings it fills in the sessions of users.
async fn lock(
    db: &mut PgConnection,
    schema: &Schema,
    batch: &Batch,
    start: Start,
) -> sqlx::Result<(HashMap<SessionId, Locked>, Effects, Findings)> {
    let mut names = Names::new(schema);
    for claim in &batch.claims {
        if let Purpose::Create(client) = &claim.purpose {
            names.add_user(&client.user_id);
        }
    }
    plan::idempotency_keys(batch).into_iter().for_each(|key| names.add_key(key));
    names.lock(db).await?;

    let mut grips = grips(batch);
    let addressed = plan::addressed_users(plan::effects_of(batch));
    let mut users = BTreeSet::from_iter(addressed.iter().map(|user| key(user).into_owned()));
    // Enlisted mail is taken a whole user at a time, since some of it may be for all their sessions.
    let (mut picked, mut drained) = (Picked::default(), BTreeSet::new());
    if let Some(last) = start.last_enlisted {
        picked.last = last;
        users.extend(enlisted::users_with_mail(db, &Vec::from_iter(grips.keys().copied())).await?);
        drained.clone_from(&users);
        if batch.poll {
            enlisted::pick(db, &mut picked).await?;
            users.extend(picked.users.iter().cloned());
        }
    }
    let of_users = sessions::of_users(db, &users).await?;
    for session in picked.sessions.iter().chain(of_users.values().flatten()) {
        grips.entry(session).or_insert(Grip::Batches);
    }
    let locked = sessions::lock(db, &grips).await?;

    let theirs = Vec::from_iter(drained.iter().filter_map(|user| of_users.get(user)).flatten());
    let enlisted =
        enlisted::take(db, &picked, &drained, &theirs, batch.node.policy.max_backlog).await?;
    let addressed = addressed.into_iter().chain(plan::addressed_users([&enlisted]));
    let sessions_of_users = addressed
        .filter_map(|user| Some((user.clone(), of_users.get(&*key(user))?.clone())))
        .collect();
    Ok((locked, enlisted, Findings { sessions_of_users, ..Findings::default() }))
}

/// Reads what the batch's submissions depend on.
async fn find(
    db: &mut PgConnection,
    batch: &Batch,
    now: u64,
    findings: &mut Findings,
) -> sqlx::Result<()> {
    let node = &batch.node;
    findings.value_keys = values::keys(db, &findings.counted_sessions(batch)).await?;
    findings.used_keys =
        keys::find(db, &plan::idempotency_keys(batch), node.policy.key_lifetime, now).await?;
    let fences = Vec::from_iter(batch.submissions.iter().filter_map(|each| each.role.as_ref()));
    if !fences.is_empty() {
        findings.roles = roles::held(db, node.key, fences.into_iter()).await?;
    }
    Ok(())
}

fn grips(batch: &Batch) -> BTreeMap<&SessionId, Grip> {
    let mut grips = BTreeMap::new();
    grips.extend(plan::addressees(batch).map(|id| (id, Grip::Batches)));
    grips.extend(batch.writes.iter().map(|write| {
        (&write.session, if write.tenure == Tenure::Keep { Grip::Batches } else { Grip::Everybody })
    }));
    let claimed = batch.claims.iter().map(|claim| &claim.session);
    grips.extend(claimed.chain(&batch.collect).map(|id| (id, Grip::Everybody)));
    grips
}
