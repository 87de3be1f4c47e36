//! Jobs and their lanes.
//!
//! A search holds the [lock](super::names) on its service, and whoever adds to a lane holds the lock
//! on that lane. So the first waiting job of a lane is never marked as `behind`.

use std::collections::HashMap;

use matssocket_protocol::ByteString;
use matssocket_store::plan::{LaneTail, PAGE_BYTES, Placement};
use matssocket_store::record::JobRecord;
use matssocket_store::{LeasedJob, NewJob, NodeKey, StoredJob};
use sqlx::PgConnection;

use super::{bundles, queues};
use crate::value::{bigint, column, escape, key, millis, overflow, time};

/// The oldest jobs in front of their lanes that node `$1` may lease, from the service `s.service`.
macro_rules! leasable {
    () => {
        " SELECT id, lane, octet_length(body) AS size FROM jobs j
          WHERE service BETWEEN s.service AND s.service
              AND holder IS NULL AND died_at IS NULL AND NOT behind
              AND (lane IS NULL OR $1 = coalesce((
                  SELECT holder FROM jobs
                  WHERE lane BETWEEN j.lane AND j.lane AND service = j.service AND died_at IS NULL
                  ORDER BY lane, id LIMIT 1), $1))
          ORDER BY service, id "
    };
}
pub(crate) use leasable;

/// The waiting jobs of lane `l.lane` in the service `$2`, oldest first.
macro_rules! waiting_in_lane {
    () => {
        " FROM jobs
          WHERE lane BETWEEN l.lane AND l.lane AND service = $2 AND died_at IS NULL
              AND num_nulls(holder) = 1
          ORDER BY lane, id "
    };
}

/// How far past its even share of the room one round of a search follows a lane. Following every
/// lane all the way would read room × lanes jobs.
const LANE_DEPTH: usize = 32;

/// Leases up to `room` of the oldest waiting jobs that their lanes allow.
pub(crate) async fn search(
    db: &mut PgConnection,
    node: NodeKey,
    service: &ByteString,
    room: usize,
) -> sqlx::Result<Vec<LeasedJob>> {
    const REVEAL: &str = concat!(
        "UPDATE jobs SET behind = false WHERE service = $1 AND behind AND deferred_until <=",
        millis!()
    );
    const LEASE: &str = concat!(
        "WITH front AS (SELECT j.* FROM (SELECT $2 AS service) s, LATERAL (",
        leasable!(),
        "LIMIT $3) j),
        lanes AS (SELECT DISTINCT lane FROM front WHERE lane IS NOT NULL),
        reach AS (
            SELECT id, size FROM front WHERE lane IS NULL
            UNION ALL
            SELECT id, size FROM lanes l, LATERAL (SELECT id, octet_length(body) AS size",
        waiting_in_lane!(),
        "LIMIT least($3, $4 + $3 / (SELECT count(*) + 1 FROM lanes))) waiting)
        UPDATE jobs SET holder = $1, behind = false WHERE id = ANY (ARRAY(
            SELECT id FROM (
                SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS ahead
                FROM (SELECT unnest(array_agg(id ORDER BY id)) AS id,
                    unnest(array_agg(size ORDER BY id)) AS size FROM reach LIMIT $3) oldest) sized
            WHERE ahead < $5))
        RETURNING *"
    );

    sqlx::query(REVEAL).bind(key(service)).execute(&mut *db).await?;
    let (mut found, mut bytes) = (Vec::new(), 0);
    while found.len() < room && bytes < PAGE_BYTES {
        let rows = sqlx::query(LEASE)
            .bind(node.0)
            .bind(key(service))
            .bind(bigint((room - found.len()).min(i32::MAX as usize)))
            .bind(bigint(LANE_DEPTH))
            .bind(bigint(PAGE_BYTES - bytes))
            .fetch_all(&mut *db)
            .await?;
        let mut depths = HashMap::<i64, usize>::new();
        for row in rows {
            let JobRecord { stored, deferred_until } = queues::read(&row)?;
            let StoredJob { id, job, attempts, revived, .. } = stored;
            bytes += job.body.len();
            if let Some(lane) = job.lane {
                *depths.entry(lane).or_default() += 1;
            }
            found.push(LeasedJob {
                id,
                job,
                attempts,
                deferred: deferred_until.is_some(),
                revived,
            });
        }
        move_up(db, &key(service), &Vec::from_iter(depths.keys().copied())).await?;
        if depths.values().all(|&depth| depth < LANE_DEPTH) {
            break;
        }
    }
    found.sort_unstable_by_key(|leased| leased.id);
    Ok(found)
}

/// Lets searches see the first waiting job of each of `lanes`.
pub(crate) async fn move_up(
    db: &mut PgConnection,
    service_key: &str,
    lanes: &[i64],
) -> sqlx::Result<()> {
    const MOVE_UP: &str = concat!(
        "UPDATE jobs SET behind = false WHERE behind IS NOT FALSE AND id = ANY (ARRAY(SELECT (SELECT id",
        waiting_in_lane!(),
        "LIMIT 1) FROM unnest($1) AS l (lane)))"
    );
    if lanes.is_empty() {
        return Ok(());
    }
    sqlx::query(MOVE_UP).bind(lanes).bind(service_key).execute(db).await.map(drop)
}

/// What is at the end of each of `lanes`.
pub(crate) async fn tails(
    db: &mut PgConnection,
    lanes: &[(&ByteString, i64)],
) -> sqlx::Result<Vec<LaneTail>> {
    const TAILS: &str = "
        SELECT tail.* FROM unnest($1, $2) AS l (service, lane) LEFT JOIN LATERAL (
            SELECT id, holder FROM jobs
            WHERE lane BETWEEN l.lane AND l.lane AND service = l.service AND died_at IS NULL
            ORDER BY lane DESC, id DESC LIMIT 1) tail ON true";
    if lanes.is_empty() {
        return Ok(Vec::new());
    }
    let tails: Vec<(Option<i64>, Option<i64>)> = sqlx::query_as(TAILS)
        .bind(column(lanes, |(service, _)| key(service)))
        .bind(column(lanes, |(_, lane)| *lane))
        .fetch_all(db)
        .await?;
    let tails = tails.into_iter().map(|tail| match tail {
        (None, _) => LaneTail::Empty,
        (Some(_), None) => LaneTail::Waiting,
        (Some(_), Some(holder)) => LaneTail::Held(NodeKey(holder)),
    });
    Ok(tails.collect())
}

/// Stores new jobs as a row each, and returns their ids, which it draws unless they are given.
pub(crate) async fn add(
    db: &mut PgConnection,
    node: NodeKey,
    jobs: &[(&NewJob, Placement)],
    ids: Option<&[i64]>,
    now: u64,
) -> sqlx::Result<Vec<i64>> {
    const ADD: &str = "
        WITH added AS (
            INSERT INTO jobs (
                service, lane, body, holder, behind, expires_at, long_service, created_at, id)
            SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6),
                unnest($7), $8, unnest(coalesce($9, new_job_ids(cardinality($1))))
            RETURNING id)
        SELECT ARRAY(SELECT id FROM added)";

    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    sqlx::query_scalar(ADD)
        .bind(column(jobs, |(job, _)| key(&job.service)))
        .bind(column(jobs, |(job, _)| job.lane))
        .bind(column(jobs, |(job, _)| &job.body[..]))
        .bind(column(jobs, |(_, place)| matches!(place, Placement::Leased(_)).then_some(node.0)))
        .bind(column(jobs, |(_, place)| *place == Placement::Behind))
        .bind(column(jobs, |(job, _)| job.expires_at.map(time)))
        .bind(column(jobs, |(job, _)| overflow(&job.service)))
        .bind(time(now))
        .bind(ids)
        .fetch_one(db)
        .await
}

pub(crate) async fn draw_ids(db: &mut PgConnection, count: usize) -> sqlx::Result<Vec<i64>> {
    sqlx::query_scalar("SELECT new_job_ids($1::integer)").bind(bigint(count)).fetch_one(db).await
}

pub(crate) async fn add_dead(
    db: &mut PgConnection,
    service: &str,
    cause: &str,
    body: &[u8],
) -> sqlx::Result<()> {
    sqlx::query(concat!(
        "INSERT INTO jobs (service, failure, body, died_at) VALUES ($1, $2, $3,",
        millis!(),
        ")"
    ))
    .bind(key(service))
    .bind(escape(cause))
    .bind(body)
    .execute(db)
    .await
    .map(drop)
}

/// Takes all their jobs and roles from `holders`, whose rows this transaction has locked.
pub(crate) async fn free(db: &mut PgConnection, holders: &[i64]) -> sqlx::Result<()> {
    if holders.is_empty() {
        return Ok(());
    }
    bundles::unpack_held_by(db, holders).await?;
    let free = sqlx::query(
        "WITH deposed AS (DELETE FROM roles WHERE holder = ANY ($1))
        UPDATE jobs SET holder = NULL WHERE holder = ANY ($1)",
    );
    free.bind(holders).execute(db).await.map(drop)
}
