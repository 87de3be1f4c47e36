//! The memory store as a [`Store`].

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Position;

use super::{MemoryStore, State};
use crate::plan::{self, PAGE_BYTES};
use crate::record::{RecordSink, RecordSource};
use crate::{
    Batch, Census, JobId, Node, Note, Receipt, SessionFilter, Store, StoreError, StoredJob,
    StoredSession, StoredTopic, TopicRead, Upkeep,
};

/// How many sessions an update of all changes under one lock.
const UPDATE_STEP: usize = 1000;

#[async_trait]
impl Store for MemoryStore {
    async fn commit(&self, batch: &Batch) -> Result<Receipt, StoreError> {
        let (mut state, now) = self.lock();
        let receipt = state.roster.repeated(batch)?.unwrap_or_else(|| state.commit(batch, now));
        Ok(Receipt { now: Some(now), ..receipt })
    }

    async fn read_parked(&self, session: &SessionId, id: u64) -> Result<Option<Bytes>, StoreError> {
        let state = self.state.lock();
        Ok(state.sessions.get(session).and_then(|session| session.parked.get(&id).cloned()))
    }

    async fn read_topic(
        &self,
        topic: &str,
        after: Position,
        max_bytes: usize,
    ) -> Result<TopicRead, StoreError> {
        Ok(self.state.lock().topics.read(topic, after, max_bytes))
    }

    async fn topic_heads(
        &self,
        topics: &[ByteString],
    ) -> Result<Vec<Option<Position>>, StoreError> {
        let state = self.state.lock();
        Ok(topics.iter().map(|topic| state.topics.head(topic)).collect())
    }

    async fn upkeep(&self, node: &Node, reap: bool, limit: usize) -> Result<Upkeep, StoreError> {
        let (mut state, now) = self.lock();
        if reap {
            state.roster.overdue(node.key).into_iter().for_each(|overdue| state.lapse(overdue));
        }
        let State { roster, sessions, topics, jobs, keys, notes, .. } = &mut *state;
        topics.tidy(&node.policy, now);
        jobs.tidy(node.policy.dead_job_lifetime, now);
        keys.drop_old(node.policy.key_lifetime, now);
        notes.drop_expired(now);
        let indexes = &mut sessions.indexes;
        indexes.age(now, limit);
        let due = indexes.due(now, limit);
        let orphaned = indexes.owned_by(|owner| roster.has_lapsed(owner));
        Ok(Upkeep {
            orphaned: orphaned.take(limit).cloned().collect(),
            expired: indexes.expired.iter().take(limit).cloned().collect(),
            due,
        })
    }

    async fn leave(&self, node: &Node) -> Result<(), StoreError> {
        self.state.lock().lapse(node.key);
        Ok(())
    }

    async fn session(&self, id: &SessionId) -> Result<Option<StoredSession>, StoreError> {
        let (state, now) = self.lock();
        Ok(state.sessions.get(id).map(|session| state.describe(id, session, now)))
    }

    async fn sessions(
        &self,
        filter: &SessionFilter,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<StoredSession>, StoreError> {
        let (mut state, now) = self.lock();
        Ok(state.list(filter, after, limit, now))
    }

    async fn count_sessions(&self, filter: &SessionFilter) -> Result<u64, StoreError> {
        let (mut state, now) = self.lock();
        Ok(state.count(filter, now) as u64)
    }

    async fn values(
        &self,
        session: &SessionId,
        key: Option<&str>,
    ) -> Result<Option<Vec<(ByteString, Bytes)>>, StoreError> {
        let (state, now) = self.lock();
        let session = state.sessions.get(session).filter(|session| !session.row(now).expired());
        let owned = |(key, value): (&ByteString, &Bytes)| (key.clone(), value.clone());
        Ok(session.map(|session| match key {
            Some(key) => session.details.values.get_key_value(key).map(owned).into_iter().collect(),
            None => session.details.values.iter().map(owned).collect(),
        }))
    }

    async fn update_everywhere(&self, key: &str, value: Bytes) -> Result<u64, StoreError> {
        let (mut count, mut last) = (0, None);
        loop {
            let mut ids = self.state.lock().update_some(key, &value, last.as_ref(), UPDATE_STEP);
            count += ids.len() as u64;
            if ids.len() < UPDATE_STEP {
                return Ok(count);
            }
            last = ids.pop();
            tokio::task::yield_now().await;
        }
    }

    async fn presence(
        &self,
        topic: &str,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<(SessionId, ByteString)>, StoreError> {
        let state = self.state.lock();
        let present = state.present(topic, after).take(limit);
        Ok(present.map(|(id, user_id)| (id.clone(), user_id.clone())).collect())
    }

    async fn count_presence(&self, topic: &str) -> Result<u64, StoreError> {
        Ok(self.state.lock().present(topic, None).count() as u64)
    }

    async fn topics(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<StoredTopic>, StoreError> {
        Ok(self.state.lock().topics.list(prefix, after, limit))
    }

    async fn job(&self, id: JobId) -> Result<Option<StoredJob>, StoreError> {
        Ok(self.state.lock().jobs.get(id).cloned())
    }

    async fn dead_jobs(
        &self,
        service: Option<&str>,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<StoredJob>, StoreError> {
        let (state, mut bytes) = (self.state.lock(), 0);
        let page = state.jobs.dead.list(service, after).take(limit).take_while(|dead| {
            let has_room = bytes < PAGE_BYTES;
            bytes += dead.job.body.len();
            has_room
        });
        Ok(page.cloned().collect())
    }

    async fn revive_job(&self, id: JobId) -> Result<bool, StoreError> {
        Ok(self.state.lock().jobs.revive(id))
    }

    async fn discard_job(&self, id: JobId) -> Result<bool, StoreError> {
        Ok(self.state.lock().jobs.dead.remove(id).is_some())
    }

    async fn queue_depths(
        &self,
        services: &[ByteString],
        cap: u64,
    ) -> Result<Vec<u64>, StoreError> {
        let depths = self.state.lock().jobs.depths(services);
        Ok(depths.into_iter().map(|depth| depth.min(cap)).collect())
    }

    async fn post(
        &self,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<(), StoreError> {
        let (mut state, now) = self.lock();
        let version = state.notes.last_version + 1;
        let expires_at = lifetime.map(|lifetime| plan::later(now, lifetime));
        state.notes.add(Note { key: key.into(), value, version, posted_at: now, expires_at });
        Ok(())
    }

    async fn notes(&self, prefix: &str, after_version: u64) -> Result<Vec<Note>, StoreError> {
        let (state, now) = self.lock();
        Ok(state.notes.list(prefix, after_version, now))
    }

    async fn export_records(&self, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
        let records = self.state.lock().export();
        for record in records {
            sink.put(record).await?;
        }
        Ok(())
    }

    async fn import_records(&self, source: &mut dyn RecordSource) -> Result<(), StoreError> {
        self.state.lock().check_empty()?;
        let mut imported = State::default();
        while let Some(record) = source.next_record().await? {
            imported.import(record)?;
        }
        self.state.lock().replace_with(imported)
    }

    async fn census(&self) -> Result<Census, StoreError> {
        let State { sessions, topics, jobs, .. } = &*self.state.lock();
        let (jobs, dead_jobs) = (jobs.count(), jobs.dead.count());
        Ok(Census { jobs, dead_jobs, topics: topics.count(), ..sessions.census() })
    }

    fn is_shared(&self) -> bool {
        false
    }
}
