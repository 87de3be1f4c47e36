//! Reading everything, from one snapshot.

use bytes::Bytes;
use futures_util::TryStreamExt;
use matssocket_session::{Backlog, decode_stored, decode_stored_all};
use matssocket_store::record::{
    Counters, KeyRecord, PublicationRecord, Record, RecordSink, SessionRecord, TopicRecord,
};
use matssocket_store::{BoxError, Effects, Publication, StoreError};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use crate::error::unavailable;
use crate::link::Links;
use crate::tables::bundles::bundled_jobs;
use crate::tables::enlisted::{self, enlisted_columns};
use crate::tables::listing::client_of;
use crate::tables::{notes, queues};
use crate::value::{count, millis, optional_count, session_of, text_of};

const COUNTERS: &str = "SELECT last_value, version FROM jobs_id_seq, note_counter";

/// Each session's parts, in order, and then a row that has none.
const SESSIONS: &str = "
    SELECT coalesce(long_id, s.id) AS id, coalesce(long_user_id, user_id) AS user_id, client_lib,
        app_name, app_version, s.epoch, owner IS NOT NULL AS owned, created_at, offline_since,
        expires_at, wake_at, backlog_count, backlog_bytes, part.*
    FROM sessions s LEFT JOIN LATERAL (SELECT * FROM live_sessions WHERE id = s.id OFFSET 0) l ON true,
    LATERAL (
        SELECT 'entry' AS kind, 0::bigint AS number, '' AS name, l.entry AS bytes
            WHERE l.entry IS NOT NULL
        UNION ALL
        (SELECT 'entry', 0, '', entry FROM journal_entries WHERE session = s.id
            AND place BETWEEN num_nonnulls(l.entry) AND coalesce(l.appended, 2147483647) ORDER BY place)
        UNION ALL
        (SELECT 'parcel', 0, '', letters FROM parcels WHERE session = s.id ORDER BY id)
        UNION ALL SELECT 'parked', id, '', reply FROM parked_replies WHERE session = s.id
        UNION ALL SELECT 'value', 0, key, value FROM session_values WHERE session = s.id
        UNION ALL SELECT 'topic', 0, coalesce(long_topic, topic), '' FROM presence WHERE session = s.id
        UNION ALL SELECT 'end', 0, '', '') part";

/// Each topic in a row that has no entries, and then its log.
const TOPICS: &str = concat!(
    "SELECT coalesce(long_name, name) AS name, generation, head,",
    millis!("used_at"),
    "AS used_at, log.*
    FROM topics t, LATERAL (
        SELECT coalesce((SELECT first FROM publications WHERE topic = t.name ORDER BY last LIMIT 1),
            head + 1) AS first, NULL::bigint AS published_at, NULL::bytea AS entries
        UNION ALL
        (SELECT first,",
    millis!("created_at"),
    ", entries FROM publications WHERE topic = t.name ORDER BY last)) log"
);

pub(crate) async fn run(links: &Links, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
    const SNAPSHOT: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";
    let mut link = links.long_transaction(SNAPSHOT).await.map_err(unavailable)?;
    let db = &mut *link;
    each(db, sink, COUNTERS, |row| {
        Ok(vec![Record::Counters(Counters {
            job_id: row.try_get(0)?,
            note_version: count(row, "version")?,
        })])
    })
    .await?;
    let mut unfinished = None;
    each(db, sink, SESSIONS, |row| session_part(row, &mut unfinished)).await?;
    each(db, sink, TOPICS, topic_part).await?;
    const JOBS: &str =
        concat!("SELECT * FROM jobs UNION ALL", bundled_jobs!("job_bundles"), "ORDER BY id");
    each(db, sink, JOBS, |row| Ok(vec![Record::Job(queues::read(row)?)])).await?;
    each(db, sink, "SELECT * FROM idempotency_keys", |row| {
        let (key, applied) =
            (text_of(row.try_get("key")?), decode_stored(row.try_get("applied")?)?);
        Ok(vec![Record::Key(KeyRecord { key, used_at: count(row, "used_at")?, applied })])
    })
    .await?;
    each(db, sink, "SELECT * FROM notes", |row| Ok(vec![Record::Note(notes::read(row)?)])).await?;
    each(db, sink, concat!("SELECT", enlisted_columns!(), "FROM enlisted ORDER BY id"), |row| {
        let mut effects = Effects::default();
        enlisted::read(row, &mut effects)?;
        Ok(vec![Record::Enlisted(effects)])
    })
    .await?;
    link.finish(()).await.map_err(unavailable)
}

async fn each(
    db: &mut PgConnection,
    sink: &mut dyn RecordSink,
    sql: &'static str,
    mut records: impl FnMut(&PgRow) -> Result<Vec<Record>, BoxError>,
) -> Result<(), StoreError> {
    let mut rows = sqlx::query(sql).fetch(db);
    while let Some(row) = rows.try_next().await.map_err(unavailable)? {
        let unreadable = |error| StoreError::Setup(format!("a stored row cannot be read: {error}"));
        for record in records(&row).map_err(unreadable)? {
            sink.put(record).await?;
        }
    }
    Ok(())
}

fn session_part(
    row: &PgRow,
    unfinished: &mut Option<Box<SessionRecord>>,
) -> Result<Vec<Record>, BoxError> {
    let mut session = match unfinished.take() {
        Some(session) => session,
        None => Box::new(bare_session(row)?),
    };
    let (name, bytes) =
        (text_of(row.try_get("name")?), Bytes::copy_from_slice(row.try_get("bytes")?));
    match row.try_get("kind")? {
        "entry" => session.journal.push(bytes),
        "parcel" => session.parcels.push(decode_stored_all(&bytes)?),
        "parked" => _ = session.parked.insert(count(row, "number")?, bytes),
        "value" => _ = session.values.insert(name, bytes),
        "topic" => _ = session.presence.insert(name),
        _ => return Ok(vec![Record::Session(session)]),
    }
    *unfinished = Some(session);
    Ok(Vec::new())
}

fn bare_session(row: &PgRow) -> sqlx::Result<SessionRecord> {
    let (journal, parcels, parked, values, presence) = Default::default();
    Ok(SessionRecord {
        id: session_of(row.try_get("id")?),
        client: client_of(row)?,
        epoch: count(row, "epoch")?,
        owned: row.try_get("owned")?,
        created_at: count(row, "created_at")?,
        offline_since: optional_count(row, "offline_since")?,
        expires_at: optional_count(row, "expires_at")?,
        wake_at: optional_count(row, "wake_at")?,
        backlog: Backlog {
            count: count(row, "backlog_count")?,
            bytes: count(row, "backlog_bytes")?,
        },
        journal,
        parcels,
        parked,
        values,
        presence,
    })
}

fn topic_part(row: &PgRow) -> Result<Vec<Record>, BoxError> {
    let (name, first) = (text_of(row.try_get("name")?), count(row, "first")?);
    let Some(packed) = row.try_get("entries")? else {
        let (generation, floor) = (count(row, "generation")? as u32, first - 1);
        let (head, used_at) = (count(row, "head")?, count(row, "used_at")?);
        return Ok(vec![Record::Topic(TopicRecord { name, generation, floor, head, used_at })]);
    };
    let published_at = count(row, "published_at")?;
    let entries = (first..).zip(decode_stored_all::<Publication>(packed)?);
    let record = |(offset, entry)| {
        Record::Publication(PublicationRecord { topic: name.clone(), offset, published_at, entry })
    };
    Ok(entries.map(record).collect())
}
