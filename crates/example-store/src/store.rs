//! The store itself.

use std::path::Path;
use std::time::{Duration, SystemTime};

use matssocket_store::plan::{self, Life, Matcher, Roster, TopicPage};
use matssocket_store::record::{RecordSink, RecordSource};
use matssocket_store::{
    Batch, ByteString, Bytes, Census, Client, JobId, Node, NodeKey, Note, Position, Receipt,
    SessionFilter, SessionId, Store, StoreError, StoredJob, StoredSession, StoredTopic, TopicRead,
    Upkeep, async_trait,
};
use parking_lot::Mutex;

use crate::commit::Commit;
use crate::data::{Data, Topic};
use crate::file::DataFile;
use crate::session::Session;

/// A store in one file, for the nodes of one process.
///
/// No method awaits while it holds the lock, so a future that is dropped has done all or nothing.
pub struct FileStore(Mutex<State>);

struct State {
    file: DataFile,
    /// It is not saved. After a restart every earlier node is unknown, and so has lapsed.
    roster: Roster,
}

impl FileStore {
    /// Opens the store in a file, which the first change creates. No other store may be using it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        let file = DataFile::open(path).map_err(|error| {
            StoreError::Setup(format!("cannot open {}: {error}", path.display()))
        })?;
        Ok(Self(Mutex::new(State { file, roster: Roster::default() })))
    }

    fn read<T>(&self, read: impl FnOnce(&Data, &Roster) -> T) -> Result<T, StoreError> {
        let state = self.0.lock();
        Ok(read(&state.file.data, &state.roster))
    }

    fn change<T>(&self, change: impl FnOnce(&mut Data) -> T) -> Result<T, StoreError> {
        self.0.lock().file.change(change)
    }
}

impl State {
    fn lapse(&mut self, node: NodeKey) {
        self.roster.lapse(node);
        // Leases are not in the file, so this needs no write.
        let held = self.file.data.jobs.values_mut().filter(|job| job.holder == Some(node));
        held.for_each(|job| job.holder = None);
    }
}

#[async_trait]
impl Store for FileStore {
    async fn commit(&self, batch: &Batch) -> Result<Receipt, StoreError> {
        let State { file, roster } = &mut *self.0.lock();
        let now = now();
        if let Some(receipt) = roster.repeated(batch)? {
            return Ok(Receipt { now: Some(now), ..receipt });
        }
        let receipt = Receipt { now: Some(now), ..roster.begin_receipt(batch) };
        let (receipt, evictions) =
            file.change(|data| Commit { data, roster, batch, now, receipt }.run())?;
        roster.record(&batch.node, batch.number, receipt.clone(), evictions);
        Ok(receipt)
    }

    async fn read_parked(&self, session: &SessionId, id: u64) -> Result<Option<Bytes>, StoreError> {
        self.read(|data, _| data.sessions.get(session)?.record.parked.get(&id).cloned())
    }

    async fn read_topic(
        &self,
        topic: &str,
        after: Position,
        max_bytes: usize,
    ) -> Result<TopicRead, StoreError> {
        self.read(|data, _| {
            let topic = data.topics.get(topic);
            let mut page = TopicPage::new(topic.map(Topic::head), after, max_bytes);
            for kept in topic.iter().flat_map(|topic| &topic.log) {
                page.add(kept.offset, kept.entry.clone());
            }
            page.finish()
        })
    }

    async fn topic_heads(
        &self,
        topics: &[ByteString],
    ) -> Result<Vec<Option<Position>>, StoreError> {
        self.read(|data, _| {
            topics.iter().map(|name| data.topics.get(name).map(Topic::head)).collect()
        })
    }

    async fn upkeep(&self, node: &Node, reap: bool, limit: usize) -> Result<Upkeep, StoreError> {
        let (state, now) = (&mut *self.0.lock(), now());
        if reap {
            state.roster.overdue(node.key).into_iter().for_each(|overdue| state.lapse(overdue));
        }
        state.file.change(|data| data.tidy(&node.policy, now))?;
        let those = |wanted: &dyn Fn(&Session) -> bool| {
            let sessions = state.file.data.sessions.iter().filter(|(_, session)| wanted(session));
            sessions.take(limit).map(|(id, _)| id.clone()).collect()
        };
        Ok(Upkeep {
            orphaned: those(&|session| {
                session.owner.is_some_and(|node| state.roster.has_lapsed(node))
            }),
            expired: those(&|session| session.row(now).expired()),
            due: those(&|session| session.is_due(now) && !session.row(now).expired()),
        })
    }

    async fn leave(&self, node: &Node) -> Result<(), StoreError> {
        self.0.lock().lapse(node.key);
        Ok(())
    }

    async fn session(&self, id: &SessionId) -> Result<Option<StoredSession>, StoreError> {
        self.read(|data, roster| Some(describe(data.sessions.get(id)?, roster)))
    }

    async fn sessions(
        &self,
        filter: &SessionFilter,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<StoredSession>, StoreError> {
        let matcher = Matcher::new(filter);
        self.read(|data, roster| {
            let later = data.sessions.values().filter(|session| Some(&session.record.id) > after);
            let matches = later.filter(|it| matcher.matches(it.row(now()), &it.record.client));
            matches.take(limit).map(|session| describe(session, roster)).collect()
        })
    }

    async fn count_sessions(&self, filter: &SessionFilter) -> Result<u64, StoreError> {
        Ok(self.sessions(filter, None, usize::MAX).await?.len() as u64)
    }

    async fn values(
        &self,
        session: &SessionId,
        key: Option<&str>,
    ) -> Result<Option<Vec<(ByteString, Bytes)>>, StoreError> {
        self.read(|data, _| {
            let session = data.sessions.get(session).filter(|it| !it.row(now()).expired())?;
            let values = session.record.values.clone().into_iter();
            Some(values.filter(|(name, _)| key.is_none_or(|key| *name == key)).collect())
        })
    }

    async fn update_everywhere(&self, key: &str, value: Bytes) -> Result<u64, StoreError> {
        self.change(|data| {
            let values = data.sessions.values_mut().filter_map(|it| it.record.values.get_mut(key));
            values.map(|stored| stored.clone_from(&value)).map(|()| 1).sum()
        })
    }

    async fn presence(
        &self,
        topic: &str,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<(SessionId, ByteString)>, StoreError> {
        self.read(|data, roster| {
            let present = data.sessions.iter().filter(|(id, session)| {
                Some(*id) > after
                    && session.record.presence.contains(topic)
                    && session.row(now()).life == Life::Connected
                    && session.owner.is_some_and(|node| !roster.has_lapsed(node))
            });
            present
                .take(limit)
                .map(|(id, it)| (id.clone(), it.record.client.user_id.clone()))
                .collect()
        })
    }

    async fn count_presence(&self, topic: &str) -> Result<u64, StoreError> {
        Ok(self.presence(topic, None, usize::MAX).await?.len() as u64)
    }

    async fn topics(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<StoredTopic>, StoreError> {
        let describe = |(name, topic): (&ByteString, &Topic)| {
            let floor = Position { offset: topic.record.floor, ..topic.head() };
            StoredTopic { name: name.clone(), floor, head: topic.head() }
        };
        self.read(|data, _| {
            let later = data.topics.iter().filter(|(name, _)| Some(name.as_str()) > after);
            later.filter(|(name, _)| name.starts_with(prefix)).take(limit).map(describe).collect()
        })
    }

    async fn job(&self, id: JobId) -> Result<Option<StoredJob>, StoreError> {
        self.read(|data, _| Some(data.jobs.get(&id)?.stored.clone()))
    }

    async fn dead_jobs(
        &self,
        service: Option<&str>,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<StoredJob>, StoreError> {
        self.read(|data, _| {
            let dead = data.jobs.values().filter(|job| job.is_dead()).map(|job| &job.stored);
            let later = dead.filter(|dead| Some(dead.id) > after);
            let wanted = later.filter(|dead| service.is_none_or(|name| dead.job.service == name));
            wanted.take(limit).cloned().collect()
        })
    }

    async fn revive_job(&self, id: JobId) -> Result<bool, StoreError> {
        self.change(|data| {
            let Some(dead) = data.jobs.get_mut(&id).filter(|job| job.is_dead()) else {
                return false;
            };
            let stored = &mut dead.stored;
            (stored.job.lane, stored.job.expires_at) = (None, None);
            (stored.attempts, stored.dead_at, stored.revived) = (0, None, true);
            true
        })
    }

    async fn discard_job(&self, id: JobId) -> Result<bool, StoreError> {
        self.change(|data| data.jobs.extract_if(id..=id, |_, job| job.is_dead()).count() > 0)
    }

    async fn queue_depths(
        &self,
        services: &[ByteString],
        cap: u64,
    ) -> Result<Vec<u64>, StoreError> {
        self.read(|data, _| {
            let queued =
                data.jobs.values().filter(|job| !job.is_dead() && job.deferred_until.is_none());
            let depth = |name: &ByteString| {
                queued.clone().filter(|job| job.stored.job.service == *name).count()
            };
            services.iter().map(|name| cap.min(depth(name) as u64)).collect()
        })
    }

    async fn post(
        &self,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<(), StoreError> {
        self.change(|data| {
            data.counters.note_version += 1;
            let (version, posted_at) = (data.counters.note_version, now());
            let expires_at = lifetime.map(|lifetime| plan::later(posted_at, lifetime));
            data.notes.insert(
                key.into(),
                Note { key: key.into(), value, version, posted_at, expires_at },
            );
        })
    }

    async fn notes(&self, prefix: &str, after_version: u64) -> Result<Vec<Note>, StoreError> {
        let mut notes: Vec<_> = self.read(|data, _| data.notes.values().cloned().collect())?;
        notes.retain(|note| note.key.starts_with(prefix) && note.version > after_version);
        notes.retain(|note| note.expires_at.is_none_or(|time| time > now()));
        notes.sort_by_key(|note| note.version);
        Ok(notes)
    }

    async fn export_records(&self, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
        for record in self.read(|data, _| data.clone())?.into_records() {
            sink.put(record).await?;
        }
        Ok(())
    }

    async fn import_records(&self, source: &mut dyn RecordSource) -> Result<(), StoreError> {
        let mut imported = Data::default();
        while let Some(record) = source.next_record().await? {
            imported.add_record(record)?;
        }
        self.change(|data| {
            if *data != (Data { counters: data.counters, ..Data::default() }) {
                return Err(StoreError::NotEmpty);
            }
            imported.raise(data.counters);
            *data = imported;
            Ok(())
        })?
    }

    async fn census(&self) -> Result<Census, StoreError> {
        self.read(|data, _| {
            let mut census = Census { topics: data.topics.len() as u64, ..Census::default() };
            for Session { record, owner, .. } in data.sessions.values() {
                census.sessions += 1;
                census.owned_sessions += u64::from(owner.is_some());
                census.pushes += record.backlog.count;
                census.parked += record.parked.len() as u64;
            }
            census.dead_jobs = data.jobs.values().filter(|job| job.is_dead()).count() as u64;
            census.jobs = data.jobs.len() as u64 - census.dead_jobs;
            census
        })
    }

    fn is_shared(&self) -> bool {
        false
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn describe(session: &Session, roster: &Roster) -> StoredSession {
    let (record, now) = (&session.record, now());
    let Client { user_id, client_lib, app_name, app_version } = record.client.clone();
    let node = session.owner.and_then(|node| roster.last_seen(node)).map(|(name, _)| name.clone());
    StoredSession {
        id: record.id.clone(),
        user_id,
        client_lib,
        app_name,
        app_version,
        created_at: record.created_at,
        last_alive_at: record.offline_since.unwrap_or(now),
        node: record.offline_since.is_none().then(|| node.unwrap_or_default()),
        expired: session.row(now).expired(),
        pending_pushes: record.backlog.count,
    }
}
