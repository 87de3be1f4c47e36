//! Nodes: their leases, and the last batch of each.

use std::collections::HashSet;
use std::time::Duration;

use matssocket_store::{Batch, NodeKey};
use sqlx::PgConnection;

use super::jobs;
use crate::value::{bigint, column, escape, interval, millis};

/// How long a lapsed node is remembered, in case it comes back and repeats its last batch.
pub(crate) const MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);

/// How a batch stands to the last one that its node applied.
pub(crate) enum Turn {
    /// It is new, and now the last.
    New(Start),
    /// It is that one. `refused` has session keys if it was applied as a single statement.
    Repeat { refused: Option<Vec<String>> },
    /// It is older than that one, which has this number.
    Stale(i64),
}

/// How things stood when a new batch began.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub(crate) lapsed: bool,
    pub(crate) now: u64,
    /// The id of the newest enlisted effect, if there is any.
    pub(crate) last_enlisted: Option<i64>,
    pub(crate) has_bundles: bool,
}

/// Locks the node's row, which waits out any earlier attempt, and renews it if the batch is new.
pub(crate) async fn take_turn(
    db: &mut PgConnection,
    batch: &Batch,
    tag: &str,
) -> sqlx::Result<Turn> {
    const RENEW: &str = concat!(
        "
        WITH before AS (
            SELECT batch, refused, lapsed_at IS NOT NULL FROM nodes WHERE key = $1 FOR UPDATE),
        renewed AS (
            UPDATE nodes SET batch = $2, refused = NULL, leased_until = clock_timestamp() + $3,
                lapsed_at = NULL, vacated = false
            WHERE key = $1 AND (SELECT batch FROM before) < $2)
        SELECT *, (SELECT max(id) FROM enlisted), (SELECT max(first) FROM job_bundles) NOTNULL,",
        millis!("clock_timestamp()"),
        "FROM before"
    );
    // One that is past its first batch has been forgotten, long after it lapsed.
    const INTRODUCE: &str = "
        INSERT INTO nodes (key, name, tag, leased_until, lapsed_at)
        VALUES ($1, $2, $4, now(), CASE WHEN $3 > 1 THEN now() END) ON CONFLICT DO NOTHING";

    let (node, number) = (&batch.node, bigint(batch.number));
    loop {
        let before: Option<(i64, _, _, _, _, i64)> = sqlx::query_as(RENEW)
            .bind(node.key.0)
            .bind(number)
            .bind(interval(node.policy.node_lease))
            .fetch_optional(&mut *db)
            .await?;
        match before {
            Some((last, _, lapsed, last_enlisted, has_bundles, now)) if last < number => {
                return Ok(Turn::New(Start {
                    lapsed,
                    now: now.cast_unsigned(),
                    last_enlisted,
                    has_bundles,
                }));
            }
            Some((last, refused, ..)) if last == number => return Ok(Turn::Repeat { refused }),
            Some((last, ..)) => return Ok(Turn::Stale(last)),
            None => {
                let introduce = sqlx::query(INTRODUCE).bind(node.key.0).bind(escape(&node.name));
                introduce.bind(number).bind(tag).execute(&mut *db).await?;
            }
        }
    }
}

/// Those of `nodes` that have not lapsed.
pub(crate) async fn alive(
    db: &mut PgConnection,
    nodes: HashSet<NodeKey>,
) -> sqlx::Result<HashSet<NodeKey>> {
    if nodes.is_empty() {
        return Ok(nodes);
    }
    let alive = sqlx::query_scalar(
        "SELECT key FROM nodes WHERE key = ANY ($1) AND num_nulls(lapsed_at) = 1",
    );
    let alive = alive.bind(column(nodes, |node| node.0)).fetch_all(db).await?;
    Ok(alive.into_iter().map(NodeKey).collect())
}

/// Declares a node lapsed.
pub(crate) async fn leave(db: &mut PgConnection, node: NodeKey) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE nodes SET lapsed_at = coalesce(lapsed_at, clock_timestamp()) WHERE key = $1",
    )
    .bind(node.0)
    .execute(&mut *db)
    .await?;
    jobs::free(db, &[node.0]).await
}

/// Declares lapsed the other nodes whose leases have run out. One that is in a batch is spared.
///
/// Their handlers' transactions are ended, or they would keep the application's rows locked.
pub(crate) async fn reap(
    db: &mut PgConnection,
    reaper: NodeKey,
    own_tag: &str,
) -> sqlx::Result<()> {
    const REAP: &str = "
        UPDATE nodes SET lapsed_at = clock_timestamp()
        WHERE key = ANY (ARRAY(
            SELECT key FROM nodes
            WHERE NOT vacated AND lapsed_at IS NULL AND leased_until <= now() AND key <> $1
            FOR UPDATE SKIP LOCKED))
        RETURNING key";
    const END_TRANSACTIONS: &str = "
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE usename = session_user AND application_name <> $2
            AND application_name = ANY (ARRAY(SELECT tag FROM nodes WHERE key = ANY ($1)))";
    let lapsed: Vec<i64> = sqlx::query_scalar(REAP).bind(reaper.0).fetch_all(&mut *db).await?;
    sqlx::query(END_TRANSACTIONS).bind(&lapsed).bind(own_tag).execute(&mut *db).await?;
    jobs::free(db, &lapsed).await
}

/// Marks lapsed nodes that have no sessions left, and forgets one that has been so for long.
pub(crate) async fn tidy(db: &mut PgConnection) -> sqlx::Result<()> {
    // A node that has come back and lapsed again since the snapshot may own sessions it hides.
    const TIDY: &str = "
        WITH marked AS (
            UPDATE nodes SET vacated = true WHERE key = ANY (ARRAY(
                SELECT key FROM nodes n WHERE NOT vacated AND lapsed_at <= now()
                    AND (SELECT owner FROM sessions WHERE owner = n.key LIMIT 1) IS NULL
                FOR UPDATE SKIP LOCKED))),
        forgotten AS (
            DELETE FROM nodes WHERE key = (
                SELECT key FROM nodes WHERE vacated AND lapsed_at <= now() - $1
                LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING key)
        DELETE FROM evictions WHERE node = (SELECT key FROM forgotten)";
    sqlx::query(TIDY).bind(MEMORY).execute(db).await.map(drop)
}
