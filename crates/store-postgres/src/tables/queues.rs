//! Jobs as operators and upkeep see them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use matssocket_protocol::ByteString;
use matssocket_store::plan::PAGE_BYTES;
use matssocket_store::record::JobRecord;
use matssocket_store::{JobId, NewJob, StoredJob};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::bundles::bundled_jobs;
use super::jobs;
use super::names::Names;
use crate::schema::Schema;
use crate::value::{bigint, column, count, key, millis, optional_count, period, text_of};

pub(crate) fn read(row: &PgRow) -> sqlx::Result<JobRecord> {
    let service = row.try_get::<Option<_>, _>("long_service")?.unwrap_or(row.try_get("service")?);
    let job = NewJob {
        service: text_of(service),
        lane: row.try_get("lane")?,
        body: Bytes::copy_from_slice(row.try_get("body")?),
        expires_at: optional_count(row, "expires_at")?,
    };
    let dead_at = optional_count(row, "died_at")?;
    let stored = StoredJob {
        id: JobId(row.try_get("id")?),
        job,
        attempts: count(row, "attempts")?.try_into().unwrap_or(u32::MAX),
        created_at: count(row, "created_at")?,
        failure: row.try_get::<Option<_>, _>("failure")?.map(text_of),
        dead_at,
        revived: row.try_get("revived")?,
    };
    Ok(JobRecord {
        stored,
        deferred_until: optional_count(row, "deferred_until")?.filter(|_| dead_at.is_none()),
    })
}

pub(crate) async fn one(db: &mut PgConnection, id: JobId) -> sqlx::Result<Option<StoredJob>> {
    const ONE: &str = concat!(
        "SELECT * FROM jobs WHERE id = $1 UNION ALL",
        bundled_jobs!("(SELECT * FROM job_bundles WHERE first <= $1 AND unfinished @> $1)"),
        "AND j.id = $1"
    );
    let row = sqlx::query(ONE).bind(id.0).fetch_optional(db).await?;
    row.map(|row| Ok(read(&row)?.stored)).transpose()
}

pub(crate) async fn dead(
    db: &mut PgConnection,
    service: Option<&str>,
    after: Option<JobId>,
    limit: usize,
) -> sqlx::Result<Vec<StoredJob>> {
    const DEAD: &str = "
        SELECT jobs.* FROM jobs WHERE id = ANY (ARRAY(
            SELECT id FROM (
                SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS ahead FROM (
                    (SELECT id, octet_length(body) AS size FROM jobs
                        WHERE $1 IS NULL AND died_at IS NOT NULL AND id + 0 > $2
                        ORDER BY id + 0 LIMIT $3)
                    UNION ALL
                    (SELECT id, octet_length(body) FROM jobs
                        WHERE service BETWEEN $1 AND $1 AND died_at IS NOT NULL AND id > $2
                        ORDER BY service, id LIMIT $3)) page) sized
            WHERE ahead < $4))
        ORDER BY id";
    let page = sqlx::query(DEAD).bind(service.map(key)).bind(after.map_or(0, |id| id.0));
    let rows = page.bind(bigint(limit)).bind(bigint(PAGE_BYTES)).fetch_all(db).await?;
    rows.iter().map(|row| Ok(read(row)?.stored)).collect()
}

pub(crate) async fn revive(db: &mut PgConnection, id: JobId) -> sqlx::Result<bool> {
    const REVIVE: &str = "
        UPDATE jobs SET died_at = NULL, lane = NULL, expires_at = NULL, deferred_until = NULL,
            attempts = 0, revived = true
        WHERE id = $1 AND num_nulls(died_at) = 0";
    Ok(sqlx::query(REVIVE).bind(id.0).execute(db).await?.rows_affected() > 0)
}

pub(crate) async fn discard(db: &mut PgConnection, id: JobId) -> sqlx::Result<bool> {
    let discard = sqlx::query("DELETE FROM jobs WHERE id = $1 AND num_nulls(died_at) = 0");
    Ok(discard.bind(id.0).execute(db).await?.rows_affected() > 0)
}

/// Counts through three indexes, since one more would slow down every new job.
pub(crate) async fn depths(
    db: &mut PgConnection,
    services: &[ByteString],
    cap: u64,
) -> sqlx::Result<Vec<u64>> {
    const DEPTHS: &str = "
        WITH held AS MATERIALIZED (
            SELECT service FROM jobs WHERE holder IS NOT NULL AND num_nulls(deferred_until) = 1)
        SELECT (SELECT count(*) FROM (
            SELECT FROM jobs WHERE service = s.name AND holder IS NULL AND died_at IS NULL
                AND NOT behind AND num_nulls(deferred_until) = 1
            UNION ALL
            SELECT FROM jobs WHERE service = s.name AND behind AND deferred_until IS NULL
            UNION ALL
            SELECT FROM held WHERE service = s.name
            UNION ALL
            SELECT FROM job_bundles, unnest(unfinished) r, generate_series(lower(r), upper(r) - 1)
            WHERE holder IS NOT NULL AND service = s.name
            LIMIT $2) queued)
        FROM unnest($1) AS s (name)";
    let depths = sqlx::query_scalar(DEPTHS).bind(column(services, |service| key(service)));
    Ok(depths.bind(bigint(cap)).fetch_all(db).await?.into_iter().map(i64::cast_unsigned).collect())
}

pub(crate) async fn drop_dead(
    db: &mut PgConnection,
    lifetime: Duration,
    limit: i64,
) -> sqlx::Result<()> {
    const DROP: &str = concat!(
        "DELETE FROM jobs WHERE id = ANY (ARRAY(
            SELECT id FROM jobs WHERE died_at <=",
        millis!(),
        "- $1
            ORDER BY died_at LIMIT $2 FOR UPDATE SKIP LOCKED))"
    );
    sqlx::query(DROP).bind(period(lifetime)).bind(limit).execute(db).await.map(drop)
}

/// Deletes expired jobs, and moves their lanes up. `db` must be in a transaction.
pub(crate) async fn drop_expired(
    db: &mut PgConnection,
    schema: &Schema,
    limit: i64,
) -> sqlx::Result<()> {
    const FIND: &str = concat!(
        "SELECT id, coalesce(long_service, service) FROM jobs
        WHERE expires_at <=",
        millis!(),
        "AND holder IS NULL AND died_at IS NULL
        ORDER BY expires_at LIMIT $1"
    );
    const DROP: &str = "
        DELETE FROM jobs WHERE id = ANY ($1) AND num_nulls(holder, died_at) = 2
            AND num_nulls(expires_at) = 0
        RETURNING service, lane";
    let due: Vec<(i64, String)> = sqlx::query_as(FIND).bind(limit).fetch_all(&mut *db).await?;
    let mut names = Names::new(schema);
    due.iter().for_each(|(_, service)| names.add_service(&text_of(service)));
    names.lock(db).await?;

    let dropped: Vec<(String, Option<i64>)> =
        sqlx::query_as(DROP).bind(column(&due, |(id, _)| *id)).fetch_all(&mut *db).await?;
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for (service, lane) in dropped {
        lanes.entry(service).or_default().extend(lane);
    }
    for (service, lanes) in &lanes {
        jobs::move_up(db, service, lanes).await?;
    }
    Ok(())
}
