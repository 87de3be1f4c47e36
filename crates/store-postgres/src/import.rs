//! Writing everything, in one transaction.

use matssocket_session::encode_stored;
use matssocket_store::plan::{ValueWrite, pack_letters, version_key};
use matssocket_store::record::{
    Counters, JobRecord, KeyRecord, PublicationRecord, Record, RecordSource, SessionRecord,
    TopicRecord,
};
use matssocket_store::{NodeKey, Note, StoreError, ValueOp};
use sqlx::PgConnection;
use sqlx::postgres::PgDatabaseError;

use crate::error::unavailable;
use crate::link::Links;
use crate::route::Route;
use crate::tables::{enlisted, presence, values};
use crate::value::{bigint, column, escape, key, overflow, session_key, time};

/// How many records are written at a time.
const STEP: usize = 256;

const LOCK: &str =
    "LOCK sessions, topics, job_bundles, jobs, idempotency_keys, notes, enlisted IN EXCLUSIVE MODE";

const ANYTHING: &str = "
    SELECT FROM sessions UNION ALL SELECT FROM topics UNION ALL SELECT FROM jobs
    UNION ALL SELECT FROM job_bundles UNION ALL SELECT FROM idempotency_keys
    UNION ALL SELECT FROM notes UNION ALL SELECT FROM enlisted
    LIMIT 1";

const FINISH: &str = "
    WITH nobody AS (
        INSERT INTO nodes (key, name, leased_until, lapsed_at) VALUES ($1, '', now(), now())
        ON CONFLICT (key) DO UPDATE SET vacated = false, lapsed_at = now()),
    counted AS (
        UPDATE note_counter SET version = greatest(version, $2, (SELECT max(version) FROM notes)))
    SELECT setval('jobs_id_seq', greatest(last_value, $3, (SELECT max(id) FROM jobs))) FROM jobs_id_seq";

/// Records that are waiting to be written.
#[derive(Default)]
struct Step {
    sessions: Vec<SessionRecord>,
    topics: Vec<TopicRecord>,
    /// Each with the size of the payloads before it in its log.
    publications: Vec<(PublicationRecord, i64)>,
    jobs: Vec<JobRecord>,
    keys: Vec<KeyRecord>,
    notes: Vec<Note>,
    enlisted: Vec<matssocket_store::Effects>,
}

pub(crate) async fn run(links: &Links, source: &mut dyn RecordSource) -> Result<(), StoreError> {
    let mut link = links.long_transaction(LOCK).await.map_err(unavailable)?;
    if sqlx::query(ANYTHING).fetch_optional(&mut *link).await.map_err(unavailable)?.is_some() {
        return Err(StoreError::NotEmpty);
    }
    let (mut counters, mut log_bytes, mut more) = (Counters::default(), 0, true);
    while more {
        let mut step = Step::default();
        for _ in 0..STEP {
            let Some(record) = source.next_record().await? else {
                more = false;
                break;
            };
            match record {
                Record::Counters(given) => counters = given,
                Record::Session(session) => step.sessions.push(*session),
                Record::Topic(topic) => {
                    log_bytes = 0;
                    step.topics.push(topic);
                }
                Record::Publication(publication) => {
                    let size = bigint(publication.entry.payload.len());
                    step.publications.push((publication, log_bytes));
                    log_bytes += size;
                }
                Record::Job(job) => step.jobs.push(job),
                Record::Key(key) => step.keys.push(key),
                Record::Note(note) => step.notes.push(note),
                Record::Enlisted(effects) => step.enlisted.push(effects),
            }
        }
        step.write(&mut link, &links.route).await.map_err(failure)?;
    }
    let finish = sqlx::query(FINISH).bind(NodeKey::NOBODY.0).bind(bigint(counters.note_version));
    finish.bind(counters.job_id).execute(&mut *link).await.map_err(unavailable)?;
    link.finish(()).await.map_err(unavailable)
}

fn failure(error: sqlx::Error) -> StoreError {
    let refusal = error.as_database_error().filter(|error| error.is_unique_violation());
    let Some(refusal) = refusal.and_then(|error| error.try_downcast_ref::<PgDatabaseError>())
    else {
        return unavailable(error);
    };
    // In any language, the detail has the key as `(column)=(value)`.
    let value = refusal.detail().and_then(|detail| detail.split_once(")=(")?.1.rsplit_once(')'));
    let kind = refusal.table().unwrap_or("record").trim_end_matches('s').replace('_', " ");
    StoreError::Duplicate(format!("the {kind} {:?}", value.map_or("", |(value, _)| value)))
}

impl Step {
    async fn write(&self, db: &mut PgConnection, route: &Route) -> sqlx::Result<()> {
        if !self.sessions.is_empty() {
            write_sessions(db, &self.sessions).await?;
            write_parts(db, &self.sessions).await?;
        }
        if !self.topics.is_empty() {
            write_topics(db, &self.topics).await?;
        }
        if !self.publications.is_empty() {
            write_publications(db, &self.publications).await?;
        }
        if !self.jobs.is_empty() {
            write_jobs(db, &self.jobs).await?;
        }
        if self.keys.len() + self.notes.len() > 0 {
            write_keys_and_notes(db, &self.keys, &self.notes).await?;
        }
        for effects in &self.enlisted {
            enlisted::add(db, route, effects).await?;
        }
        Ok(())
    }
}

fn owner_of(session: &SessionRecord) -> Option<i64> {
    session.owned.then_some(NodeKey::NOBODY.0)
}

async fn write_sessions(db: &mut PgConnection, all: &[SessionRecord]) -> sqlx::Result<()> {
    const INSERT: &str = "
        INSERT INTO sessions (
            id, long_id, user_id, long_user_id, client_lib, app_name, app_version, version_key, epoch,
            owner, created_at, offline_since, expires_at, wake_at, backlog_count, backlog_bytes)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";
    sqlx::query(INSERT)
        .bind(column(all, |s| session_key(&s.id)))
        .bind(column(all, |s| overflow(s.id.as_str())))
        .bind(column(all, |s| key(&s.client.user_id)))
        .bind(column(all, |s| overflow(&s.client.user_id)))
        .bind(column(all, |s| escape(&s.client.client_lib)))
        .bind(column(all, |s| escape(&s.client.app_name)))
        .bind(column(all, |s| escape(&s.client.app_version)))
        .bind(column(all, |s| version_key(&s.client.app_version)))
        .bind(column(all, |s| bigint(s.epoch)))
        .bind(column(all, owner_of))
        .bind(column(all, |s| time(s.created_at)))
        .bind(column(all, |s| s.offline_since.map(time)))
        .bind(column(all, |s| s.expires_at.map(time)))
        .bind(column(all, |s| s.wake_at.map(time)))
        .bind(column(all, |s| bigint(s.backlog.count)))
        .bind(column(all, |s| bigint(s.backlog.bytes)))
        .execute(db)
        .await
        .map(drop)
}

async fn write_parts(db: &mut PgConnection, all: &[SessionRecord]) -> sqlx::Result<()> {
    const INSERT: &str = "
        WITH journals AS (INSERT INTO journal_entries SELECT unnest($1), unnest($2), unnest($3)),
        live AS (INSERT INTO live_sessions SELECT unnest($10), unnest($11), unnest($12)),
        parked AS (INSERT INTO parked_replies SELECT unnest($4), unnest($5), unnest($6))
        INSERT INTO parcels (session, owner, letters) SELECT unnest($7), unnest($8), unnest($9)";
    let (mut entries, mut parked, mut parcels, mut writes, mut topics) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let owned = Vec::from_iter(all.iter().filter(|session| session.owned));
    for record in all {
        let session = &record.id;
        entries
            .extend((0_i32..).zip(&record.journal).map(|(place, entry)| (session, place, entry)));
        parked.extend(record.parked.iter().map(|(id, reply)| (session, id.cast_signed(), reply)));
        parcels.extend(record.parcels.iter().map(|letters| (session, owner_of(record), letters)));
        writes.extend(record.values.iter().map(|(key, value)| ValueWrite {
            session,
            key,
            op: ValueOp::Set(value.clone()),
        }));
        topics.extend(record.presence.iter().map(|topic| (session, topic)));
    }
    sqlx::query(INSERT)
        .bind(column(&entries, |row| session_key(row.0)))
        .bind(column(&entries, |row| row.1))
        .bind(column(&entries, |row| &row.2[..]))
        .bind(column(&parked, |row| session_key(row.0)))
        .bind(column(&parked, |row| row.1))
        .bind(column(&parked, |row| &row.2[..]))
        .bind(column(&parcels, |row| session_key(row.0)))
        .bind(column(&parcels, |row| row.1))
        .bind(column(&parcels, |row| pack_letters(row.2)))
        .bind(column(&owned, |s| session_key(&s.id)))
        .bind(column(&owned, |s| bigint(s.epoch)))
        .bind(column(&owned, |s| bigint(s.journal.len().saturating_sub(1))))
        .execute(&mut *db)
        .await?;
    values::write(db, &writes).await?;
    presence::add(db, &topics).await
}

async fn write_topics(db: &mut PgConnection, all: &[TopicRecord]) -> sqlx::Result<()> {
    const INSERT: &str = "
        INSERT INTO topics (name, long_name, generation, head, used_at, seen_used_at, bytes, grown)
        SELECT name, long_name, generation, head, used_at, used_at, 0, false
        FROM unnest($1, $2, $3, $4, $5) AS t (name, long_name, generation, head, ms),
            LATERAL (SELECT to_timestamp(ms / 1000) + ms % 1000 * interval '1 ms' AS used_at) u";
    sqlx::query(INSERT)
        .bind(column(all, |topic| key(&topic.name)))
        .bind(column(all, |topic| overflow(&topic.name)))
        .bind(column(all, |topic| i64::from(topic.generation)))
        .bind(column(all, |topic| bigint(topic.head)))
        .bind(column(all, |topic| time(topic.used_at)))
        .execute(db)
        .await
        .map(drop)
}

async fn write_publications(
    db: &mut PgConnection,
    all: &[(PublicationRecord, i64)],
) -> sqlx::Result<()> {
    const INSERT: &str = "
        WITH new AS (
            SELECT *, to_timestamp(ms / 1000) + ms % 1000 * interval '1 ms' AS at
            FROM unnest($1, $2, $3, $4, $5, $6) AS p (topic, place, before, size, ms, entry)),
        added AS (
            INSERT INTO publications (topic, first, last, bytes_before_last, created_at, entries)
            SELECT topic, place, place, before, at, entry FROM new)
        UPDATE topics t SET bytes = g.bytes, oldest_at = least(oldest_at, g.at), grown = true
        FROM (SELECT topic, max(before + size) AS bytes, min(at) AS at FROM new GROUP BY topic) g
        WHERE t.name = ANY (ARRAY[g.topic])";
    sqlx::query(INSERT)
        .bind(column(all, |(each, _)| key(&each.topic)))
        .bind(column(all, |(each, _)| bigint(each.offset)))
        .bind(column(all, |(_, before)| *before))
        .bind(column(all, |(each, _)| bigint(each.entry.payload.len())))
        .bind(column(all, |(each, _)| time(each.published_at)))
        .bind(column(all, |(each, _)| encode_stored(&each.entry)))
        .execute(db)
        .await
        .map(drop)
}

async fn write_jobs(db: &mut PgConnection, all: &[JobRecord]) -> sqlx::Result<()> {
    const INSERT: &str = "
        INSERT INTO jobs (
            id, service, long_service, lane, body, expires_at, attempts, created_at, failure, died_at,
            revived, deferred_until, behind)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
    sqlx::query(INSERT)
        .bind(column(all, |j| j.stored.id.0))
        .bind(column(all, |j| key(&j.stored.job.service)))
        .bind(column(all, |j| overflow(&j.stored.job.service)))
        .bind(column(all, |j| j.stored.job.lane))
        .bind(column(all, |j| &j.stored.job.body[..]))
        .bind(column(all, |j| j.stored.job.expires_at.map(time)))
        .bind(column(all, |j| i64::from(j.stored.attempts)))
        .bind(column(all, |j| time(j.stored.created_at)))
        .bind(column(all, |j| j.stored.failure.as_deref().map(escape)))
        .bind(column(all, |j| j.stored.dead_at.map(time)))
        .bind(column(all, |j| j.stored.revived))
        .bind(column(all, |j| j.deferred_until.map(time)))
        .bind(column(all, |j| j.deferred_until.is_some() && j.stored.dead_at.is_none()))
        .execute(db)
        .await
        .map(drop)
}

async fn write_keys_and_notes(
    db: &mut PgConnection,
    keys: &[KeyRecord],
    notes: &[Note],
) -> sqlx::Result<()> {
    const INSERT: &str = "
        WITH used AS (INSERT INTO idempotency_keys SELECT * FROM unnest($1, $2, $3))
        INSERT INTO notes SELECT * FROM unnest($4, $5, $6, $7, $8, $9)";
    sqlx::query(INSERT)
        .bind(column(keys, |used| key(&used.key)))
        .bind(column(keys, |used| time(used.used_at)))
        .bind(column(keys, |used| encode_stored(&used.applied)))
        .bind(column(notes, |note| key(&note.key)))
        .bind(column(notes, |note| overflow(&note.key)))
        .bind(column(notes, |note| bigint(note.version)))
        .bind(column(notes, |note| time(note.posted_at)))
        .bind(column(notes, |note| note.expires_at.map(time)))
        .bind(column(notes, |note| &note.value[..]))
        .execute(db)
        .await
        .map(drop)
}
