//! Many new jobs in one row, for as long as they are only being worked off.
//!
//! Most jobs are leased by the batch that stores them and done by one of the next, so a row and its
//! index entries would be most of their cost. When anything else happens to one, its bundle is
//! unpacked into `jobs` first.

use std::collections::BTreeMap;

use matssocket_store::plan::Placement;
use matssocket_store::{NewJob, NodeKey};
use sqlx::PgConnection;

use crate::value::{bigint, column, key, overflow, time};

/// Fewer jobs than this are not worth the extra statements.
const FEWEST_JOBS: usize = 16;
const MOST_JOBS: usize = 512;
const LARGEST_BODY: usize = 4096;

/// The unfinished jobs of the bundles in `$bundles`, with the columns of `jobs`.
macro_rules! bundled_jobs {
    ($bundles:literal) => {
        concat!(
            " SELECT j.id, b.service, NULL::bigint AS lane, b.holder, false AS behind,
                false AS revived, 0::bigint AS attempts, b.created_at, NULL::bigint AS expires_at,
                NULL::bigint AS deferred_until, NULL::bigint AS died_at, NULL::text AS failure,
                NULL::text AS long_service, j.body
            FROM ",
            $bundles,
            " b, unnest(b.ids, b.bodies) AS j (id, body) WHERE b.unfinished @> j.id "
        )
    };
}
pub(crate) use bundled_jobs;

/// How many ids a multirange has.
macro_rules! count_of {
    ($set:literal) => {
        concat!(" (SELECT sum(upper(r) - lower(r))::bigint FROM unnest(", $set, ") r) ")
    };
}
pub(crate) use count_of;

macro_rules! unpack_where {
    ($condition:literal) => {
        concat!(
            "WITH gone AS (DELETE FROM job_bundles WHERE ",
            $condition,
            " RETURNING *) INSERT INTO jobs",
            bundled_jobs!("gone")
        )
    };
}

/// The jobs that are to share rows, as lists of indexes.
pub(crate) fn plan(jobs: &[NewJob], placements: &[Placement]) -> Vec<Vec<usize>> {
    let mut by_appetite = BTreeMap::<_, Vec<_>>::new();
    for (index, (job, placement)) in jobs.iter().zip(placements).enumerate() {
        if let Placement::Leased(appetite) = placement
            && job.lane.is_none()
            && job.expires_at.is_none()
            && job.body.len() <= LARGEST_BODY
        {
            by_appetite.entry(appetite).or_default().push(index);
        }
    }
    let bundles = by_appetite.values().flat_map(|indexes| indexes.chunks(MOST_JOBS));
    let is_worthwhile = |bundle: &&[usize]| {
        bundle.len() >= FEWEST_JOBS && overflow(&jobs[bundle[0]].service).is_none()
    };
    bundles.filter(is_worthwhile).map(Vec::from).collect()
}

/// Stores the `jobs` with these indexes as one bundle.
pub(crate) async fn add(
    db: &mut PgConnection,
    holder: NodeKey,
    bundle: &[usize],
    jobs: &[NewJob],
    ids: &[i64],
    now: u64,
) -> sqlx::Result<()> {
    const ADD: &str = "
        INSERT INTO job_bundles (first, ids, bodies, service, holder, created_at, size, unfinished)
        VALUES ($1[1], $1, $2, $3, $4, $5, $6, $7::int8multirange)";
    sqlx::query(ADD)
        .bind(column(bundle, |&index| ids[index]))
        .bind(column(bundle, |&index| &jobs[index].body[..]))
        .bind(key(&jobs[bundle[0]].service))
        .bind(holder.0)
        .bind(time(now))
        .bind(bigint(bundle.len()))
        .bind(set_of(bundle.iter().map(|&index| ids[index])))
        .execute(db)
        .await
        .map(drop)
}

/// Strikes off those of `done` that are in `holder`'s bundles, and returns them.
///
/// A bundle with less than an eighth left is unpacked, so that slow jobs do not keep it all.
pub(crate) async fn finish(
    db: &mut PgConnection,
    holder: NodeKey,
    done: &[i64],
) -> sqlx::Result<Vec<i64>> {
    const FINISH: &str = concat!(
        "WITH done AS MATERIALIZED (SELECT $2::int8multirange AS ids),
        touched AS MATERIALIZED (
            SELECT first, size, unfinished * done.ids AS finished, unfinished - done.ids AS rest
            FROM job_bundles b, done WHERE holder = $1 AND unfinished && done.ids
            ORDER BY first FOR UPDATE OF b),
        judged AS MATERIALIZED (SELECT *, coalesce(",
        count_of!("rest"),
        ", 0) * 8 < size AS sparse FROM touched),
        kept AS (
            UPDATE job_bundles b SET unfinished = rest FROM judged t
            WHERE b.first = ANY (ARRAY[t.first]) AND NOT sparse),
        gone AS (
            DELETE FROM job_bundles b USING judged t WHERE b.first = ANY (ARRAY[t.first]) AND sparse
            RETURNING service, holder, created_at, rest AS unfinished,
                CASE WHEN NOT isempty(rest) THEN ids END AS ids,
                CASE WHEN NOT isempty(rest) THEN bodies END AS bodies),
        unpacked AS (INSERT INTO jobs",
        bundled_jobs!("gone"),
        ")
        SELECT ARRAY(SELECT generate_series(lower(r), upper(r) - 1) FROM touched, unnest(finished) r)"
    );
    if done.is_empty() {
        return Ok(Vec::new());
    }
    sqlx::query_scalar(FINISH).bind(holder.0).bind(set_of(done.iter().copied())).fetch_one(db).await
}

/// Unpacks the bundles that have any of `jobs`. It first locks them together with those that have
/// any of `done`, which keeps the order of locks when the rest are [finished](finish).
pub(crate) async fn unpack(db: &mut PgConnection, jobs: &[i64], done: &[i64]) -> sqlx::Result<()> {
    const LOCK: &str = "
        SELECT FROM job_bundles WHERE unfinished && (SELECT $1::int8multirange)
        ORDER BY first FOR UPDATE";
    if jobs.is_empty() {
        return Ok(());
    }
    let lock = sqlx::query(LOCK).bind(set_of(jobs.iter().chain(done).copied()));
    if lock.execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(());
    }
    let unpack = sqlx::query(unpack_where!("unfinished && (SELECT $1::int8multirange)"));
    unpack.bind(set_of(jobs.iter().copied())).execute(db).await.map(drop)
}

pub(crate) async fn unpack_held_by(db: &mut PgConnection, holders: &[i64]) -> sqlx::Result<()> {
    sqlx::query(unpack_where!("holder = ANY ($1)")).bind(holders).execute(db).await.map(drop)
}

/// The text of a multirange, which Postgres would build much more slowly from the ids.
fn set_of(ids: impl IntoIterator<Item = i64>) -> String {
    // A caller may name any id, but no range can hold the largest.
    let mut ids = Vec::from_iter(ids.into_iter().filter(|&id| id < i64::MAX));
    ids.sort_unstable();
    let runs = ids.chunk_by(|a, b| a + 1 == *b);
    let ranges = Vec::from_iter(runs.map(|run| format!("[{},{}]", run[0], run[run.len() - 1])));
    format!("{{{}}}", ranges.join(","))
}
