//! Housekeeping, which is one read unless something is due.

use matssocket_store::plan::PAGE_BYTES;
use matssocket_store::{Census, Node, Upkeep};
use sqlx::{PgConnection, Row};

use crate::link::Links;
use crate::tables::bundles::count_of;
use crate::tables::{keys, nodes, notes, queues, topics};
use crate::value::{bigint, interval, millis, period, session_of};

/// What needs doing.
struct Due {
    sessions: Upkeep,
    overdue_nodes: bool,
    spent_nodes: bool,
    idle_topics: bool,
    long_topics: Vec<String>,
    dead_jobs: bool,
    expired_jobs: bool,
    old_keys: bool,
    expired_notes: bool,
}

/// The most rows of a kind that one call works on.
const SHARE: i64 = 1000;

/// Keys come as fast as calls do, and must go as fast.
const KEY_SHARE: i64 = 50_000;

/// The ids of the first `$2` of some sessions, up to `$10` bytes of their backlogs.
macro_rules! claimable {
    ($sessions:literal) => {
        concat!(
            " ARRAY(SELECT id FROM (
                SELECT id, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS ahead
                FROM (SELECT coalesce(long_id, id) AS id, backlog_bytes AS bytes FROM ",
            $sessions,
            " LIMIT $2) found) sized WHERE ahead < $10) "
        )
    };
}

const DUE: &str = concat!("
    WITH clock AS (SELECT", millis!(), "AS ms)
    SELECT",
    claimable!("nodes n, LATERAL (SELECT * FROM sessions WHERE owner = n.key LIMIT $2) s
        WHERE NOT n.vacated AND n.lapsed_at IS NOT NULL"),
    "AS orphaned,",
    claimable!("sessions WHERE owner IS NULL AND expires_at <= ms ORDER BY expires_at"),
    "AS expired,",
    claimable!("sessions WHERE wake_at <= ms AND expires_at > ms ORDER BY wake_at"),
    "AS due,
        EXISTS (
            SELECT FROM nodes WHERE NOT vacated AND lapsed_at IS NULL AND leased_until <= now()
                AND key <> $1) AS overdue_nodes,
        EXISTS (
            SELECT FROM nodes n WHERE NOT vacated AND lapsed_at IS NOT NULL
                AND (SELECT owner FROM sessions WHERE owner = n.key LIMIT 1) IS NULL)
            OR EXISTS (SELECT FROM nodes WHERE vacated AND lapsed_at <= now() - $4) AS spent_nodes,
        coalesce((SELECT min(seen_used_at) FROM topics) <= now() - $5, false) AS idle_topics,
        ARRAY(
            (SELECT name FROM topics WHERE grown AND oldest_at <= now() - $6
                ORDER BY oldest_at LIMIT $9)
            UNION ALL
            (SELECT name FROM topics WHERE NOT grown AND oldest_at <= now() - greatest($6, $7)
                ORDER BY oldest_at LIMIT $9)) AS long_topics,
        coalesce((SELECT min(died_at) FROM jobs) <= ms - $8, false) AS dead_jobs,
        coalesce((SELECT min(expires_at) FROM jobs WHERE holder IS NULL AND died_at IS NULL) <= ms, false)
            AS expired_jobs,
        coalesce((SELECT min(used_at) FROM idempotency_keys) <= ms - $3, false) AS old_keys,
        coalesce((SELECT min(expires_at) FROM notes) <= ms, false) AS expired_notes
    FROM clock");

/// Each chore is a transaction of its own, so that none holds one kind of lock while it waits for
/// another.
pub(crate) async fn run(
    links: &Links,
    node: &Node,
    reap: bool,
    limit: usize,
) -> sqlx::Result<Upkeep> {
    let policy = &node.policy;
    let mut due = find_due(links, node, limit).await?;
    if reap && due.overdue_nodes {
        let mut link = links.transaction(1).await?;
        nodes::reap(&mut link, node.key, &links.route.tag).await?;
        link.finish(()).await?;
        due = find_due(links, node, limit).await?;
    }
    if due.spent_nodes {
        let mut link = links.statements().await?;
        nodes::tidy(&mut link).await?;
        link.finish(()).await?;
    }
    if due.idle_topics {
        let mut link = links.statements().await?;
        topics::drop_idle(&mut link, policy.topic_lifetime, SHARE).await?;
        link.finish(()).await?;
    }
    if !due.long_topics.is_empty() {
        let mut link = links.transaction(1).await?;
        topics::trim(&mut link, &due.long_topics, &policy.history).await?;
        link.finish(()).await?;
    }
    if due.dead_jobs {
        let mut link = links.statements().await?;
        queues::drop_dead(&mut link, policy.dead_job_lifetime, SHARE).await?;
        link.finish(()).await?;
    }
    if due.expired_jobs {
        let mut link = links.transaction(1).await?;
        queues::drop_expired(&mut link, &links.route.schema, SHARE).await?;
        link.finish(()).await?;
    }
    if due.old_keys {
        let mut link = links.statements().await?;
        keys::drop_old(&mut link, policy.key_lifetime, KEY_SHARE).await?;
        link.finish(()).await?;
    }
    if due.expired_notes {
        let mut link = links.statements().await?;
        notes::drop_expired(&mut link, SHARE).await?;
        link.finish(()).await?;
    }
    Ok(due.sessions)
}

async fn find_due(links: &Links, node: &Node, limit: usize) -> sqlx::Result<Due> {
    let policy = &node.policy;
    let mut link = links.statements().await?;
    let row = sqlx::query(DUE)
        .bind(node.key.0)
        .bind(bigint(limit))
        .bind(period(policy.key_lifetime))
        .bind(nodes::MEMORY)
        .bind(interval(policy.topic_lifetime))
        .bind(interval(policy.history.min_age))
        .bind(interval(policy.history.max_age))
        .bind(period(policy.dead_job_lifetime))
        .bind(SHARE)
        .bind(bigint(PAGE_BYTES))
        .fetch_one(&mut *link)
        .await?;
    let sessions = |kind| {
        let keys = row.try_get::<Vec<String>, _>(kind);
        keys.map(|keys| keys.iter().map(|key| session_of(key)).collect())
    };
    let due = Due {
        sessions: Upkeep {
            orphaned: sessions("orphaned")?,
            expired: sessions("expired")?,
            due: sessions("due")?,
        },
        overdue_nodes: row.try_get("overdue_nodes")?,
        spent_nodes: row.try_get("spent_nodes")?,
        idle_topics: row.try_get("idle_topics")?,
        long_topics: row.try_get("long_topics")?,
        dead_jobs: row.try_get("dead_jobs")?,
        expired_jobs: row.try_get("expired_jobs")?,
        old_keys: row.try_get("old_keys")?,
        expired_notes: row.try_get("expired_notes")?,
    };
    link.finish(due).await
}

/// Counts everything. `db` must be in a transaction.
pub(crate) async fn census(db: &mut PgConnection) -> sqlx::Result<Census> {
    const COUNTS: &str = concat!("
        SELECT * FROM
            (SELECT count(*), count(owner), coalesce(sum(backlog_count), 0)::bigint FROM sessions) s,
            (SELECT count(*) FROM parked_replies) p,
            (SELECT count(*) - count(died_at), count(died_at) FROM jobs) j,
            (SELECT count(*) FROM topics) t,
            (SELECT coalesce(sum(", count_of!("unfinished"), "), 0)::bigint FROM job_bundles) b");
    sqlx::raw_sql("SET LOCAL enable_seqscan = on").execute(&mut *db).await?;
    let row = sqlx::query(COUNTS).fetch_one(db).await?;
    let count = |index| row.try_get::<i64, usize>(index).map(i64::cast_unsigned);
    Ok(Census {
        sessions: count(0)?,
        owned_sessions: count(1)?,
        pushes: count(2)?,
        parked: count(3)?,
        jobs: count(4)? + count(7)?,
        dead_jobs: count(5)?,
        topics: count(6)?,
    })
}
