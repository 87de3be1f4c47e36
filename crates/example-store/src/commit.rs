//! A batch, in the order of the table at the top of [`plan`].

use std::collections::{BTreeMap, HashSet};

use matssocket_store::plan::{
    self, ClaimedRow, Findings, Judge, Life, NewParcel, Remains, Roster, Sorted, Sorter,
};
use matssocket_store::record::{KeyRecord, PublicationRecord, SessionRecord, TopicRecord};
use matssocket_store::{
    Batch, ByteString, Claim, ClaimResult, Effects, Eviction, Grant, NewJob, NodeKey, Publication,
    Published, Receipt, SessionId, SessionWrite, Tenure,
};

use crate::data::{Data, Topic};
use crate::session::Session;

/// One batch on its way through the data.
pub(crate) struct Commit<'a> {
    pub(crate) data: &'a mut Data,
    pub(crate) roster: &'a Roster,
    pub(crate) batch: &'a Batch,
    pub(crate) now: u64,
    pub(crate) receipt: Receipt,
}

impl<'a> Commit<'a> {
    /// Also returns what other nodes are to be told at their next polls.
    pub(crate) fn run(mut self) -> (Receipt, Vec<(NodeKey, Eviction)>) {
        let ended = self.write_sessions();
        self.complete_jobs();
        let (mailed, new_jobs) = self.apply_effects(ended);
        let evictions = self.judge_claims();
        self.show_parcels(&mailed);
        for name in &self.batch.open_topics {
            let head = self.use_topic(name).head();
            self.receipt.open_topics.push(head);
        }
        self.search_for_jobs();
        self.add_jobs(new_jobs);
        (self.receipt, evictions)
    }

    /// Returns the sessions that have ended.
    fn write_sessions(&mut self) -> Vec<(&'a SessionWrite, Session)> {
        let mut ended = Vec::new();
        for write in &self.batch.writes {
            let session = self.data.sessions.get_mut(&write.session);
            let session = session.filter(|session| session.row(self.now).admits(write.epoch));
            self.receipt.writes.push(session.is_some());
            let Some(session) = session else { continue };
            session.write(write);
            match write.tenure {
                Tenure::Keep => {}
                Tenure::Release => {
                    session.owner = None;
                    session.go_offline(&self.batch.node.policy, self.now);
                    session.wake_by(write.wake_at);
                    session.wake_by(plan::wake_time(
                        session.record.parcels.iter().flatten(),
                        self.now,
                    ));
                }
                Tenure::End => {
                    ended.extend(
                        self.data.sessions.remove(&write.session).map(|gone| (write, gone)),
                    );
                }
            }
        }
        ended
    }

    /// Returns the sessions that got mail, and the jobs to create.
    fn apply_effects(
        &mut self,
        ended: Vec<(&SessionWrite, Session)>,
    ) -> (HashSet<SessionId>, Vec<NewJob>) {
        let (now, enlisted) = (self.now, std::mem::take(&mut self.data.enlisted));
        let findings = self.find(&enlisted);
        let find_session = |id: &SessionId| Some(self.data.sessions.get(id)?.row(now));
        let mut sorter = Sorter::new(self.batch, &findings, find_session);
        for (write, session) in ended {
            let (parcels, SessionRecord { client, values, .. }) =
                (session.parcels(), session.record);
            sorter.end_session(write, parcels, Some(Remains { client, values }));
        }
        enlisted.iter().for_each(|effects| sorter.add(effects));
        let Sorted { parcels, values, topics, jobs, keys } = sorter.finish(&mut self.receipt);

        parcels.iter().for_each(|parcel| self.add_parcel(parcel));
        for write in values {
            write.op.apply(write.key, &mut self.session(write.session).record.values);
        }
        for (key, applied) in keys {
            self.data
                .keys
                .insert(key.clone(), KeyRecord { key: key.clone(), used_at: now, applied });
        }
        topics.into_iter().for_each(|(name, entries)| self.publish(name, entries));
        (parcels.iter().map(|parcel| parcel.session.clone()).collect(), jobs)
    }

    fn add_parcel(&mut self, parcel: &NewParcel<'_>) {
        let now = self.now;
        let session = self.session(parcel.session);
        session.last_parcel_id += 1;
        session.parcel_ids.push(session.last_parcel_id);
        session.record.parcels.push(parcel.letters.iter().copied().cloned().collect());
        session.record.backlog += parcel.added;
        if session.owner.is_none() {
            session.wake_by(parcel.wake_time(now));
        }
    }

    fn publish(&mut self, name: ByteString, entries: Vec<Publication>) {
        let now = self.now;
        let topic = self.use_topic(&name);
        let after = topic.head();
        for entry in entries.iter().cloned() {
            topic.record.head += 1;
            let (name, offset) = (name.clone(), topic.record.head);
            topic.log.push_back(PublicationRecord {
                topic: name,
                offset,
                published_at: now,
                entry,
            });
        }
        self.receipt.published.push(Published { topic: name, after, entries });
    }

    fn find(&self, enlisted: &[Effects]) -> Findings {
        let (batch, mut findings) = (self.batch, Findings::default());
        let users = plan::addressed_users(plan::effects_of(batch).chain(enlisted));
        for (id, session) in &self.data.sessions {
            if let Some(&user_id) = users.get(&session.record.client.user_id) {
                findings.sessions_of_users.entry(user_id.clone()).or_default().insert(id.clone());
            }
        }
        for id in findings.counted_sessions(batch) {
            if let Some(session) = self.data.sessions.get(&id) {
                findings.value_keys.insert(id, session.record.values.keys().cloned().collect());
            }
        }
        for key in plan::idempotency_keys(batch) {
            if let Some(used) = self.data.keys.get(key)
                && !plan::has_aged(used.used_at, batch.node.policy.key_lifetime, self.now)
            {
                findings.used_keys.insert(key.clone(), used.applied.clone());
            }
        }
        findings.roles.extend(self.roster.roles_of(batch.node.key).cloned());
        findings
    }

    fn judge_claims(&mut self) -> Vec<(NodeKey, Eviction)> {
        let (now, mut judge) = (self.now, Judge::new(self.batch));
        let mut users: BTreeMap<_, _> = judge.users().collect();
        for session in self.data.sessions.values() {
            match (users.get_mut(&*session.record.client.user_id), session.row(now).life) {
                (Some(counts), Life::Connected) => counts.connected += 1,
                (Some(counts), Life::Offline) => counts.offline += 1,
                _ => {}
            }
        }

        let mut evictions = Vec::new();
        for claim in &self.batch.claims {
            let row = self.data.sessions.get(&claim.session).map(|session| ClaimedRow {
                session: session.row(now),
                user_id: &session.record.client.user_id,
                owner_lapsed: session.owner.is_some_and(|owner| self.roster.has_lapsed(owner)),
                is_due: session.is_due(now),
            });
            let result = judge.judge(claim, row).map(|award| {
                evictions.extend(award.eviction);
                ClaimResult::Granted(self.grant(claim, award.grant))
            });
            self.receipt.claims.push(result.unwrap_or_else(|refusal| refusal));
        }

        for (user_id, count) in judge.surplus() {
            let mut offline = Vec::from_iter(self.data.sessions.values_mut());
            offline.retain(|it| {
                it.record.client.user_id == user_id && it.row(now).life == Life::Offline
            });
            offline.sort_by_key(|session| session.record.expires_at);
            offline
                .into_iter()
                .take(count)
                .for_each(|session| session.record.expires_at = Some(now));
        }
        evictions
    }

    fn grant(&mut self, claim: &Claim, grant: Grant) -> Grant {
        let (node, now) = (&self.batch.node, self.now);
        if let Some(client) = claim.purpose.connects() {
            let new = || Session::new(&claim.session, client, now);
            let record =
                &mut self.data.sessions.entry(claim.session.clone()).or_insert_with(new).record;
            (record.client, record.offline_since, record.expires_at) = (client.clone(), None, None);
        } else {
            self.session(&claim.session).go_offline(&node.policy, now);
        }
        let session = self.session(&claim.session);
        (session.owner, session.record.epoch, session.record.wake_at) =
            (Some(node.key), grant.epoch, None);
        let (created_at, journal) = (session.record.created_at, session.record.journal.clone());
        Grant { created_at, journal, parcels: session.parcels(), ..grant }
    }

    fn show_parcels(&mut self, mailed: &HashSet<SessionId>) {
        let batch = self.batch;
        for (id, session) in &self.data.sessions {
            let is_wanted = batch.poll || mailed.contains(id) || batch.collect.contains(id);
            if is_wanted && session.owner == Some(batch.node.key) && !session.parcel_ids.is_empty()
            {
                self.receipt.parcels.push((id.clone(), session.parcels()));
            }
        }
    }

    fn use_topic(&mut self, name: &ByteString) -> &mut Topic {
        let topic = self.data.topics.entry(name.clone()).or_insert_with(|| {
            let generation = plan::new_log().generation;
            let record =
                TopicRecord { name: name.clone(), generation, floor: 0, head: 0, used_at: 0 };
            Topic { record, log: Default::default() }
        });
        topic.record.used_at = self.now;
        topic
    }

    fn session(&mut self, id: &SessionId) -> &mut Session {
        self.data.sessions.get_mut(id).expect("the helpers name only sessions that exist")
    }
}
