//! Jobs outside a batch: looking at them, and dealing with dead ones.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use matssocket_protocol::ByteString;
use matssocket_store::plan::PAGE_BYTES;
use matssocket_store::record::JobRecord;
use matssocket_store::{JobId, NewJob, StoredJob};
use sqlx::{Executor, Sqlite, SqlitePool, Transaction};

use crate::link::Link;
use crate::statement::{Statement, arguments, row};
use crate::writer::Turn;

pub(crate) type JobRow = (
    i64,
    String,
    Option<i64>,
    u32,
    u64,
    Option<u64>,
    bool,
    Option<u64>,
    Option<String>,
    Option<u64>,
    Vec<u8>,
);

/// The jobs of both tables for which the SQL in `$rest` holds, as [`JobRow`]s.
macro_rules! all_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, service, lane, attempts, created_at, expires_at, revived, NULL, failure,
                deferred_until, body
            FROM matssocket_jobs WHERE ",
            $rest,
            " UNION ALL ",
            $crate::jobs::dead_jobs!($rest),
            " ORDER BY 1"
        )
    };
}

macro_rules! dead_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, service, lane, attempts, created_at, expires_at, revived, died_at, cause,
                NULL, body
            FROM matssocket_dead_jobs WHERE ",
            $rest
        )
    };
}
pub(crate) use {all_jobs, dead_jobs};

const WAITING: &str = "SELECT count(*) FROM (
    SELECT 1 FROM matssocket_jobs INDEXED BY matssocket_jobs_waiting
    WHERE service = ? AND holder IS NULL AND deferred_until IS NULL LIMIT ?)";

static FIND_DEAD: Statement = Statement::new("SELECT id FROM matssocket_dead_jobs WHERE id = ?");

static REVIVE: Statement = Statement::new(
    "INSERT INTO matssocket_jobs (id, service, behind, attempts, created_at, revived, failure, body)
    SELECT id, service, 0, 0, created_at, 1, cause, body FROM matssocket_dead_jobs WHERE id = ?",
);

static DISCARD: Statement = Statement::new("DELETE FROM matssocket_dead_jobs WHERE id = ?");

pub(crate) fn record(row: JobRow) -> JobRecord {
    let (
        id,
        service,
        lane,
        attempts,
        created_at,
        expires_at,
        revived,
        dead_at,
        failure,
        deferred_until,
        body,
    ) = row;
    let job = NewJob { service: service.into(), lane, body: body.into(), expires_at };
    let failure = failure.map(Into::into);
    JobRecord {
        stored: StoredJob { id: JobId(id), job, attempts, created_at, failure, dead_at, revived },
        deferred_until,
    }
}

pub(crate) async fn one(pool: &SqlitePool, id: JobId) -> sqlx::Result<Option<StoredJob>> {
    let row = sqlx::query_as(all_jobs!("id = ?1")).bind(id.0).fetch_optional(pool).await?;
    Ok(row.map(|row| record(row).stored))
}

pub(crate) async fn dead(
    pool: &SqlitePool,
    service: Option<&str>,
    after: Option<JobId>,
    limit: usize,
) -> sqlx::Result<Vec<StoredJob>> {
    let sql = match service {
        Some(_) => dead_jobs!("service = ?1 AND id > ?2 ORDER BY id LIMIT ?3"),
        None => dead_jobs!("?1 IS NULL AND id > ?2 ORDER BY id LIMIT ?3"),
    };
    let parameters = row![service, after.map_or(0, |id| id.0), limit];
    let mut rows = sqlx::query_as_with(sql, arguments(parameters.into())?).fetch(pool);
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    while bytes < PAGE_BYTES
        && let Some(row) = rows.try_next().await?
    {
        let job = record(row).stored;
        bytes += job.job.body.len();
        jobs.push(job);
    }
    Ok(jobs)
}

/// Held jobs are in no index, and are counted in memory. The snapshot is taken in the same turn, so
/// that a job counts once even if it changes hands.
pub(crate) async fn depths(
    mut snapshot: Transaction<'_, Sqlite>,
    turn: Turn,
    services: &[ByteString],
    cap: u64,
) -> sqlx::Result<Vec<u64>> {
    snapshot.execute("SELECT 1 FROM matssocket_counter").await?;
    let mut held: HashMap<_, u64> = services.iter().map(|service| (service.as_str(), 0)).collect();
    for hold in turn.known.holds.values().filter(|hold| !hold.deferred) {
        held.get_mut(hold.service.as_str()).into_iter().for_each(|count| *count += 1);
    }
    drop(turn);

    let mut depths = Vec::with_capacity(services.len());
    for service in services {
        let query = sqlx::query_scalar_with(WAITING, arguments(row![&**service, cap].into())?);
        let waiting: u64 = query.fetch_one(&mut *snapshot).await?;
        depths.push(cap.min(waiting + held[service.as_str()]));
    }
    snapshot.rollback().await?;
    Ok(depths)
}

/// Takes a job from among the dead, to wait again or for good, and says whether it was there.
pub(crate) async fn unbury(link: &mut Link, id: JobId, revive: bool) -> sqlx::Result<bool> {
    let found: Vec<(i64,)> = link.read(&FIND_DEAD, [row![id.0]]).await?;
    link.write(&REVIVE, found.iter().filter(|_| revive).map(|&(id,)| row![id]));
    link.write(&DISCARD, found.iter().map(|&(id,)| row![id]));
    Ok(!found.is_empty())
}
