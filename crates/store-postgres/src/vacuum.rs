//! Keeps busy tables level between the visits of autovacuum, which by default are a minute apart.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::AssertSqlSafe;
use tokio::task::JoinHandle;

use crate::error::within;
use crate::link::Links;
use crate::route::LONG_TASK;

/// Runs one round at a time, in the background.
pub(crate) struct Vacuum {
    links: Arc<Links>,
    /// It lasts until the next round is due.
    round: Mutex<Option<JoinHandle<()>>>,
}

/// PostgreSQL's counts of dead rows are no fresher than this.
const SHORTEST_REST: Duration = Duration::from_secs(1);

/// Resting this many times as long as a round took bounds the cost, even when an old snapshot
/// makes every round futile.
const REST_FACTOR: u32 = 10;

/// The counts are shared, so nodes do not repeat each other's work. Only an owner may vacuum.
const BLOATED: &str = "
    SELECT relname::text FROM pg_class
    WHERE oid = ANY (ARRAY[
            'nodes', 'sessions', 'live_sessions', 'journal_entries', 'parked_replies', 'parcels',
            'evictions', 'enlisted', 'topics', 'publications', 'jobs', 'session_values', 'presence',
            'job_bundles', 'idempotency_keys']::regclass[]::oid[])
        AND pg_has_role(relowner, 'USAGE')
        AND pg_stat_get_dead_tuples(oid) + pg_stat_get_dead_tuples(reltoastrelid)
            > 2000 + (pg_stat_get_live_tuples(oid) + pg_stat_get_live_tuples(reltoastrelid)) / 5";

impl Vacuum {
    pub(crate) fn new(links: Arc<Links>) -> Self {
        Self { links, round: Mutex::default() }
    }

    pub(crate) fn start_if_due(&self) {
        let mut round = self.round.lock();
        if round.as_ref().is_some_and(|round| !round.is_finished()) {
            return;
        }
        let links = self.links.clone();
        *round = Some(tokio::spawn(async move {
            let started = Instant::now();
            let rest = match vacuum_bloated(&links).await {
                Ok(()) => started.elapsed() * REST_FACTOR,
                Err(error) => {
                    tracing::debug!(%error, "could not vacuum");
                    Duration::ZERO
                }
            };
            tokio::time::sleep(rest.max(SHORTEST_REST)).await;
        }));
    }

    pub(crate) fn stop(&self) {
        if let Some(round) = self.round.lock().take() {
            round.abort();
        }
    }
}

impl Drop for Vacuum {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn vacuum_bloated(links: &Links) -> sqlx::Result<()> {
    let bloated: Vec<String> = within(links.route.timeout, async {
        let mut link = links.statements().await?;
        let bloated = sqlx::query_scalar(BLOATED).fetch_all(&mut *link).await?;
        link.finish(bloated).await
    })
    .await?;
    if bloated.is_empty() {
        return Ok(());
    }
    let schema = &links.route.schema;
    let tables: Vec<_> = bloated.iter().map(|table| format!("{schema}.{table}")).collect();
    // Truncating would lock the group commit out, for pages that are about to be filled again.
    let vacuum = format!("VACUUM (SKIP_LOCKED, TRUNCATE false, PARALLEL 0) {}", tables.join(", "));
    within(LONG_TASK, async {
        let mut link = links.bare().await?;
        sqlx::raw_sql(AssertSqlSafe(vacuum)).execute(&mut *link).await?;
        link.finish(()).await
    })
    .await
}
