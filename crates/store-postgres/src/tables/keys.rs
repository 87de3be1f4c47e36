//! Idempotency keys. Whoever reads one holds its [lock](super::names).

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use matssocket_protocol::ByteString;
use matssocket_session::{decode_stored, encode_stored};
use matssocket_store::Applied;
use sqlx::PgConnection;

use crate::value::{column, key, millis, period, text_of, time};

/// The results of those of `keys` that were used within `lifetime`.
pub(crate) async fn find(
    db: &mut PgConnection,
    keys: &BTreeSet<&ByteString>,
    lifetime: Duration,
    now: u64,
) -> sqlx::Result<BTreeMap<ByteString, Applied>> {
    if keys.is_empty() {
        return Ok(BTreeMap::new());
    }
    let find = sqlx::query_as(
        "SELECT key, applied FROM idempotency_keys WHERE key = ANY ($1) AND used_at + $2 > $3",
    );
    let rows: Vec<(String, Vec<u8>)> = find
        .bind(column(keys, |each| key(each)))
        .bind(period(lifetime))
        .bind(time(now))
        .fetch_all(db)
        .await?;
    // A result that cannot be read still says that the key was used, and matches no request.
    Ok(rows
        .iter()
        .map(|(key, applied)| (text_of(key), decode_stored(applied).unwrap_or_default()))
        .collect())
}

pub(crate) async fn store(
    db: &mut PgConnection,
    keys: &BTreeMap<&ByteString, Applied>,
    now: u64,
) -> sqlx::Result<()> {
    const STORE: &str = "
        INSERT INTO idempotency_keys SELECT unnest($1), $2, unnest($3)
        ON CONFLICT (key) DO UPDATE SET used_at = excluded.used_at, applied = excluded.applied";
    if keys.is_empty() {
        return Ok(());
    }
    sqlx::query(STORE)
        .bind(column(keys.keys(), |each| key(each)))
        .bind(time(now))
        .bind(column(keys.values(), encode_stored))
        .execute(db)
        .await
        .map(drop)
}

pub(crate) async fn drop_old(
    db: &mut PgConnection,
    lifetime: Duration,
    limit: i64,
) -> sqlx::Result<()> {
    const DROP: &str = concat!(
        "DELETE FROM idempotency_keys WHERE key = ANY (ARRAY(
            SELECT key FROM idempotency_keys WHERE used_at <=",
        millis!(),
        "- $1
            ORDER BY used_at LIMIT $2 FOR UPDATE SKIP LOCKED))"
    );
    sqlx::query(DROP).bind(period(lifetime)).bind(limit).execute(db).await.map(drop)
}
