//! Writing everything, in one transaction.

use std::collections::HashSet;

use matssocket_session::encode_stored;
use matssocket_store::plan::{pack_letters, version_key};
use matssocket_store::record::{
    JobRecord, KeyRecord, PublicationRecord, Record, RecordSource, SessionRecord, TopicRecord,
};
use matssocket_store::{NewJob, NodeKey, StoreError, StoredJob};

use crate::commit::{
    APPEND_LOG, ARRIVE, INSERT_PARCELS, PARK, USE_KEYS, WRITE_STATES, WRITE_TOPICS,
};
use crate::entries;
use crate::error::unavailable;
use crate::link::Link;
use crate::notes;
use crate::statement::{Statement, Value, row};
use crate::writer::{Ids, Writer};

/// How many records are written at a time.
const STEP: usize = 256;

static ANYTHING: Statement = Statement::new(
    "SELECT 1 FROM matssocket_sessions UNION ALL SELECT 1 FROM matssocket_topics
    UNION ALL SELECT 1 FROM matssocket_jobs UNION ALL SELECT 1 FROM matssocket_dead_jobs
    UNION ALL SELECT 1 FROM matssocket_keys UNION ALL SELECT 1 FROM matssocket_notes
    UNION ALL SELECT 1 FROM matssocket_enlisted LIMIT 1",
);

static EXISTING: Statement = Statement::new(
    "SELECT column1, column2 FROM {rows} WHERE CASE column1
        WHEN 'session' THEN EXISTS (SELECT 1 FROM matssocket_sessions WHERE id = column2)
        WHEN 'topic' THEN EXISTS (SELECT 1 FROM matssocket_topics WHERE name = column2)
        WHEN 'key' THEN EXISTS (SELECT 1 FROM matssocket_keys WHERE key = column2)
        WHEN 'note' THEN EXISTS (SELECT 1 FROM matssocket_notes WHERE key = column2)
        WHEN 'note version' THEN
            EXISTS (SELECT 1 FROM matssocket_notes WHERE version = column2 + 0)
        WHEN 'job' THEN EXISTS (SELECT 1 FROM matssocket_jobs WHERE id = column2 + 0)
            OR EXISTS (SELECT 1 FROM matssocket_dead_jobs WHERE id = column2 + 0) END",
);

static SESSIONS: Statement =
    Statement::new("INSERT INTO matssocket_sessions SELECT * FROM {rows} WHERE column1 NOT NULL");
static VALUES: Statement =
    Statement::new("INSERT INTO matssocket_values SELECT * FROM {rows} WHERE column1 NOT NULL");
static JOBS: Statement =
    Statement::new("INSERT INTO matssocket_jobs SELECT * FROM {rows} WHERE column1 NOT NULL");
static DEAD_JOBS: Statement =
    Statement::new("INSERT INTO matssocket_dead_jobs SELECT * FROM {rows} WHERE column1 NOT NULL");
static ENLIST: Statement = Statement::new("INSERT INTO matssocket_enlisted (effects) VALUES (?)");

static LINE_UP: Statement = Statement::new(
    "UPDATE matssocket_jobs AS j SET behind = 1 WHERE lane NOT NULL AND EXISTS (
        SELECT 1 FROM matssocket_jobs WHERE lane = j.lane AND service = j.service AND id < j.id)",
);

struct Import<'a> {
    writer: &'a mut Writer,
    /// Those of this step, behind the last of the step before, whose publications may go on.
    topics: Vec<Topic>,
}

struct Topic {
    id: i64,
    record: TopicRecord,
    payload_bytes: u64,
}

/// The rows of one step, for each table.
#[derive(Default)]
struct Rows {
    sessions: Vec<[Value; 13]>,
    states: Vec<[Value; 4]>,
    entries: Vec<[Value; 4]>,
    parcels: Vec<[Value; 3]>,
    parked: Vec<[Value; 3]>,
    values: Vec<[Value; 3]>,
    presence: Vec<[Value; 2]>,
    log: Vec<[Value; 7]>,
    jobs: Vec<[Value; 12]>,
    dead_jobs: Vec<[Value; 10]>,
    keys: Vec<[Value; 3]>,
}

pub(crate) async fn import(
    writer: &mut Writer,
    source: &mut dyn RecordSource,
) -> Result<(), StoreError> {
    if !writer.link.read::<(i64,), 0>(&ANYTHING, [[]]).await.map_err(unavailable)?.is_empty() {
        return Err(StoreError::NotEmpty);
    }
    let mut import = Import { writer, topics: Vec::new() };
    let mut records = Vec::new();
    while let Some(record) = source.next_record().await? {
        records.push(record);
        if records.len() == STEP {
            import.write(std::mem::take(&mut records)).await?;
        }
    }
    import.write(records).await?;
    writer.link.write(&LINE_UP, [row![]]);
    // Any session that is still remembered has been deleted behind the store's back.
    let committed =
        writer.commit(|known, _| (known.log_checked, known.sessions) = Default::default());
    committed.await.map_err(unavailable)
}

impl Import<'_> {
    async fn write(&mut self, records: Vec<Record>) -> Result<(), StoreError> {
        self.refuse_duplicates(&records).await?;
        let Writer { link, ids, .. } = &mut *self.writer;
        let mut rows = Rows::default();
        for record in records {
            match record {
                Record::Counters(counters) => {
                    ids.pass(counters.job_id.max(counters.note_version.cast_signed()))
                }
                Record::Session(session) => rows.add_session(*session, ids),
                Record::Topic(record) => {
                    self.topics.push(Topic { id: ids.next(), record, payload_bytes: 0 })
                }
                Record::Publication(publication) => {
                    let stray = || StoreError::Interrupted("a publication has no topic".into());
                    let topic = self.topics.last_mut().ok_or_else(stray)?;
                    rows.add_publication(&publication, topic, ids);
                }
                Record::Job(job) => rows.add_job(job, ids),
                Record::Key(KeyRecord { key, used_at, applied }) => {
                    rows.keys.push(row![key.as_str(), used_at, encode_stored(&applied)]);
                }
                Record::Note(note) => {
                    ids.pass(note.version.cast_signed());
                    notes::post(link, &note);
                }
                Record::Enlisted(effects) => link.write(&ENLIST, [row![encode_stored(&effects)]]),
            }
        }
        let topics = self.topics.iter().map(|Topic { id, record, payload_bytes }| {
            let (name, generation) = (record.name.as_str(), i64::from(record.generation));
            row![*id, name, generation, record.head, *payload_bytes, record.used_at]
        });
        link.write(&WRITE_TOPICS, topics);
        self.topics.drain(..self.topics.len().saturating_sub(1));
        rows.write(link);
        link.flush().await.map_err(unavailable)
    }

    async fn refuse_duplicates(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let duplicate =
            |kind: &str, name: &str| Err(StoreError::Duplicate(format!("the {kind} {name:?}")));
        let mut names = HashSet::new();
        for record in records {
            let named = match record {
                Record::Session(session) => vec![("session", session.id.to_string())],
                Record::Topic(topic) => vec![("topic", topic.name.to_string())],
                Record::Job(job) => vec![("job", job.stored.id.0.to_string())],
                Record::Key(key) => vec![("key", key.key.to_string())],
                Record::Note(note) => {
                    vec![("note", note.key.to_string()), ("note version", note.version.to_string())]
                }
                _ => Vec::new(),
            };
            if let Some((kind, name)) = named.into_iter().find_map(|name| names.replace(name)) {
                return duplicate(kind, &name);
            }
        }
        let wanted = names.iter().map(|(kind, name)| row![*kind, &**name]);
        let existing: Vec<(String, String)> =
            self.writer.link.read(&EXISTING, wanted).await.map_err(unavailable)?;
        existing.first().map_or(Ok(()), |(kind, name)| duplicate(kind, name))
    }
}

impl Rows {
    fn add_session(&mut self, session: SessionRecord, ids: &mut Ids) {
        let SessionRecord { ref client, backlog, .. } = session;
        let slot = ids.next();
        self.sessions.push(row![
            slot,
            session.id.as_str(),
            session.epoch,
            session.owned.then_some(NodeKey::NOBODY.0),
            session.created_at,
            session.offline_since,
            session.expires_at,
            session.wake_at,
            client.user_id.as_str(),
            client.client_lib.as_str(),
            client.app_name.as_str(),
            client.app_version.as_str(),
            version_key(&client.app_version),
        ]);
        self.states.push(row![slot, backlog.count, backlog.bytes, Value::Null]);
        for entry in &session.journal {
            self.entries.extend(entries::cut(entry, slot, || ids.next()));
        }
        for letters in &session.parcels {
            self.parcels.push(row![ids.next(), slot, pack_letters(letters)]);
        }
        for (id, reply) in session.parked {
            self.parked.push(row![slot, id.cast_signed(), Vec::from(reply)]);
        }
        for (key, value) in session.values {
            self.values.push(row![slot, key.as_str(), Vec::from(value)]);
        }
        self.presence.extend(session.presence.iter().map(|topic| row![topic.as_str(), slot]));
    }

    fn add_publication(&mut self, record: &PublicationRecord, topic: &mut Topic, ids: &mut Ids) {
        let &PublicationRecord { offset, published_at, ref entry, .. } = record;
        let (after, bytes) = (offset.saturating_sub(1), topic.payload_bytes);
        let packed = encode_stored(entry);
        self.log.push(row![ids.next(), topic.id, after, offset, bytes, published_at, packed]);
        topic.payload_bytes += entry.payload.len() as u64;
    }

    fn add_job(&mut self, JobRecord { stored, deferred_until }: JobRecord, ids: &mut Ids) {
        let StoredJob { id, job, attempts, created_at, failure, dead_at, revived } = stored;
        let NewJob { service, lane, body, expires_at } = job;
        let (id, service, failure) = (id.0, service.as_str(), failure.as_deref());
        let (attempts, body) = (u64::from(attempts), Vec::from(body));
        ids.pass(id);
        if dead_at.is_some() {
            self.dead_jobs.push(row![
                id, service, lane, attempts, created_at, expires_at, revived, dead_at, failure,
                body
            ]);
        } else {
            let (holder, behind, until) = (Value::Null, deferred_until.is_some(), deferred_until);
            self.jobs.push(row![
                id, service, lane, holder, behind, attempts, created_at, expires_at, until,
                revived, failure, body
            ]);
        }
    }

    fn write(self, link: &mut Link) {
        link.write(&SESSIONS, self.sessions);
        link.write(&WRITE_STATES, self.states);
        link.write(&entries::APPEND, self.entries);
        link.write(&INSERT_PARCELS, self.parcels);
        link.write(&PARK, self.parked);
        link.write(&VALUES, self.values);
        link.write(&ARRIVE, self.presence);
        link.write(&APPEND_LOG, self.log);
        link.write(&JOBS, self.jobs);
        link.write(&DEAD_JOBS, self.dead_jobs);
        link.write(&USE_KEYS, self.keys);
    }
}
