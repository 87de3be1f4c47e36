//! Reading everything, from one snapshot.

use futures_util::TryStreamExt;
use matssocket_protocol::ByteString;
use matssocket_session::{Backlog, decode_stored, decode_stored_all};
use matssocket_store::plan::unpack_parcel;
use matssocket_store::record::{
    Counters, KeyRecord, PublicationRecord, Record, RecordSink, SessionRecord, TopicRecord,
};
use matssocket_store::{Publication, StoreError};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row, SqliteConnection, SqlitePool};

use crate::entries::Joiner;
use crate::error::unavailable;
use crate::jobs::{self, all_jobs};
use crate::notes;
use crate::sessions::client;

const SESSIONS: &str = "SELECT s.slot, id, user_id, client_lib, app_name, app_version, epoch,
        owner NOT NULL AS owned, created_at, offline_since, expires_at, wake_at,
        coalesce(backlog_count, 0) AS count, coalesce(backlog_bytes, 0) AS bytes, first_entry
    FROM matssocket_sessions s LEFT JOIN matssocket_states t ON t.slot = s.slot
    WHERE s.slot > ? ORDER BY s.slot LIMIT 256";

const PARTS: &str = "SELECT slot, 0, id, iif(continues, 'more', ''), entry
    FROM matssocket_entries WHERE slot > ?1 AND slot <= ?2
    UNION ALL SELECT slot, 1, id, '', letters FROM matssocket_parcels WHERE slot > ?1 AND slot <= ?2
    UNION ALL SELECT slot, 2, id, '', reply FROM matssocket_parked WHERE slot > ?1 AND slot <= ?2
    UNION ALL SELECT slot, 3, 0, key, value FROM matssocket_values WHERE slot > ?1 AND slot <= ?2
    UNION ALL SELECT slot, 4, 0, topic, x'' FROM matssocket_presence WHERE slot > ?1 AND slot <= ?2
    ORDER BY 1";

/// A slot, a table's number in [`PARTS`], and an id, a name and bytes from that table.
type Part = (i64, u8, i64, String, Vec<u8>);

const LOGS: &str =
    "SELECT name, generation, head, used_at, after_offset, published_at, publications
    FROM matssocket_topics t
    LEFT JOIN matssocket_log INDEXED BY matssocket_log_by_topic ON topic = t.id
    ORDER BY t.id, last_offset";

type LogRow = (String, u32, u64, u64, Option<u64>, Option<u64>, Option<Vec<u8>>);

pub(crate) async fn export(pool: &SqlitePool, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
    let file = &mut *pool.begin().await.map_err(unavailable)?;
    each(file, sink, "SELECT reserved FROM matssocket_counter", |(reserved,): (i64,)| {
        Ok(Record::Counters(Counters { job_id: reserved, note_version: reserved.cast_unsigned() }))
    })
    .await?;
    sessions(file, sink).await?;
    topics(file, sink).await?;
    each(file, sink, all_jobs!("1"), |row| Ok(Record::Job(jobs::record(row)))).await?;
    each(
        file,
        sink,
        "SELECT * FROM matssocket_keys",
        |(key, used_at, applied): (String, u64, Vec<u8>)| {
            Ok(Record::Key(KeyRecord {
                key: key.into(),
                used_at,
                applied: decode_stored(&applied)?,
            }))
        },
    )
    .await?;
    each(file, sink, "SELECT * FROM matssocket_notes", |row| Ok(Record::Note(notes::note(row))))
        .await?;
    each(
        file,
        sink,
        "SELECT effects FROM matssocket_enlisted ORDER BY id",
        |(effects,): (Vec<u8>,)| Ok(Record::Enlisted(decode_stored(&effects)?)),
    )
    .await
}

async fn each<T: for<'r> FromRow<'r, SqliteRow> + Send + Unpin>(
    file: &mut SqliteConnection,
    sink: &mut dyn RecordSink,
    sql: &'static str,
    record: impl Fn(T) -> Result<Record, StoreError>,
) -> Result<(), StoreError> {
    let mut rows = sqlx::query_as(sql).fetch(file);
    while let Some(row) = rows.try_next().await.map_err(unavailable)? {
        sink.put(record(row)?).await?;
    }
    Ok(())
}

async fn sessions(
    file: &mut SqliteConnection,
    sink: &mut dyn RecordSink,
) -> Result<(), StoreError> {
    let mut after = 0;
    loop {
        let page = sqlx::query(SESSIONS).bind(after).try_map(|row| session(&row));
        let page = page.fetch_all(&mut *file).await.map_err(unavailable)?;
        let Some(&(last, _)) = page.last() else { return Ok(()) };
        let mut rows = sqlx::query_as::<_, Part>(PARTS).bind(after).bind(last).fetch(&mut *file);
        let mut next = rows.try_next().await.map_err(unavailable)?;
        for (slot, mut session) in page {
            let mut parts = Vec::new();
            while let Some(part) = next.take_if(|part| part.0 <= slot) {
                parts.extend((part.0 == slot).then_some(part));
                next = rows.try_next().await.map_err(unavailable)?;
            }
            add_parts(&mut session, parts)?;
            sink.put(Record::Session(session)).await?;
        }
        after = last;
    }
}

fn session(row: &SqliteRow) -> sqlx::Result<(i64, Box<SessionRecord>)> {
    let session = SessionRecord {
        id: row.try_get::<&str, _>("id")?.into(),
        client: client([row.try_get(2)?, row.try_get(3)?, row.try_get(4)?, row.try_get(5)?]),
        epoch: row.try_get("epoch")?,
        owned: row.try_get("owned")?,
        created_at: row.try_get("created_at")?,
        offline_since: row.try_get("offline_since")?,
        expires_at: row.try_get("expires_at")?,
        wake_at: row.try_get("wake_at")?,
        backlog: Backlog { count: row.try_get("count")?, bytes: row.try_get("bytes")? },
        journal: Vec::from_iter(row.try_get::<Option<Vec<u8>>, _>("first_entry")?.map(Into::into)),
        parcels: Vec::new(),
        parked: Default::default(),
        values: Default::default(),
        presence: Default::default(),
    };
    Ok((row.try_get("slot")?, Box::new(session)))
}

fn add_parts(session: &mut SessionRecord, mut parts: Vec<Part>) -> Result<(), StoreError> {
    parts.sort_unstable_by_key(|&(_, table, id, ..)| (table, id));
    let mut joiner = Joiner::default();
    for (_, table, id, name, bytes) in parts {
        match table {
            0 => session.journal.extend(joiner.add(bytes, !name.is_empty())),
            1 => session.parcels.push(unpack_parcel(0, &bytes)?.letters),
            2 => _ = session.parked.insert(id.cast_unsigned(), bytes.into()),
            3 => _ = session.values.insert(name.into(), bytes.into()),
            _ => _ = session.presence.insert(name.into()),
        }
    }
    Ok(())
}

async fn topics(file: &mut SqliteConnection, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
    let mut rows = sqlx::query_as::<_, LogRow>(LOGS).fetch(file);
    let mut current = None;
    while let Some((name, generation, head, used_at, after, published_at, packed)) =
        rows.try_next().await.map_err(unavailable)?
    {
        let (topic, after) = (ByteString::from(name), after.unwrap_or(head));
        if current.replace(topic.clone()).as_ref() != Some(&topic) {
            sink.put(Record::Topic(TopicRecord {
                name: topic.clone(),
                generation,
                floor: after,
                head,
                used_at,
            }))
            .await?;
        }
        let Some((published_at, packed)) = published_at.zip(packed) else { continue };
        for (offset, entry) in (after + 1..).zip(decode_stored_all::<Publication>(&packed)?) {
            sink.put(Record::Publication(PublicationRecord {
                topic: topic.clone(),
                offset,
                published_at,
                entry,
            }))
            .await?;
        }
    }
    Ok(())
}
