//! What holders say about their jobs.

use std::collections::HashSet;

use matssocket_store::{Batch, Completion, JobEnding, Receipt, plan};
use sqlx::PgConnection;

use super::bundles;
use super::nodes::Start;
use crate::value::{column, escape, text_of, time};

const COUNT_FAILURES: &str = "
    UPDATE jobs j SET attempts = attempts + f.count, failure = f.cause
    FROM unnest($2, $3, $4) AS f (id, count, cause)
    WHERE j.id = ANY (ARRAY[f.id]) AND holder IS NOT DISTINCT FROM $1";

/// A row for each id would cost both sides about as much as the deletion.
const DELETE: &str = "
    WITH deleted AS (
        DELETE FROM jobs WHERE id = ANY ($2) AND (holder IS NOT DISTINCT FROM $1
            OR num_nulls(lane, died_at) = 2 AND id + 0 = ANY ($3))
        RETURNING id)
    SELECT ARRAY(SELECT id FROM deleted)";

const LET_GO: &str = "
    UPDATE jobs j SET holder = NULL, attempts = attempts + num_nonnulls(e.cause),
        failure = coalesce(e.cause, failure), died_at = CASE WHEN e.cause IS NOT NULL THEN $5 END,
        behind = e.until IS NOT NULL, deferred_until = coalesce(e.until, deferred_until)
    FROM unnest($2, $3, $4, $6) AS e (id, cause, until, forced)
    WHERE j.id = ANY (ARRAY[e.id]) AND (holder IS NOT DISTINCT FROM $1
        OR e.forced AND e.cause IS NOT NULL AND num_nulls(lane, died_at) = 2)
    RETURNING j.id,
        CASE WHEN num_nulls(e.cause, e.until) = 2 THEN coalesce(long_service, service) END";

/// Applies the attempts and completions of a batch. Fills in `completions`, and adds to `unleased`.
pub(crate) async fn apply(
    db: &mut PgConnection,
    batch: &Batch,
    start: Start,
    receipt: &mut Receipt,
) -> sqlx::Result<()> {
    let node = batch.node.key.0;
    let mut passed = HashSet::<i64>::with_capacity(batch.completions.len());
    if start.has_bundles {
        let is_plain = |each: &&Completion| each.ending == JobEnding::Done && !each.forced;
        let eventful =
            batch.completions.iter().filter(|each| !is_plain(each)).map(|each| each.job.0);
        let eventful = eventful.chain(batch.attempts.iter().map(|failed| failed.job.0));
        let plain =
            Vec::from_iter(batch.completions.iter().filter(is_plain).map(|each| each.job.0));
        bundles::unpack(db, &Vec::from_iter(eventful), &plain).await?;
        passed.extend(bundles::finish(db, batch.node.key, &plain).await?);
    }

    let failures = Vec::from_iter(plan::failures(batch));
    if !failures.is_empty() {
        sqlx::query(COUNT_FAILURES)
            .bind(node)
            .bind(column(&failures, |failed| failed.job.0))
            .bind(column(&failures, |failed| i64::from(failed.count)))
            .bind(column(&failures, |failed| escape(failed.cause)))
            .execute(&mut *db)
            .await?;
    }

    let (done, kept): (Vec<_>, Vec<_>) =
        (batch.completions.iter().filter(|each| !passed.contains(&each.job.0)))
            .partition(|each| each.ending == JobEnding::Done);
    if !done.is_empty() {
        let deleted = sqlx::query_scalar::<_, Vec<i64>>(DELETE)
            .bind(node)
            .bind(column(&done, |done| done.job.0))
            .bind(column(done.iter().filter(|done| done.forced), |done| done.job.0))
            .fetch_one(&mut *db);
        passed.extend(deleted.await?);
    }
    if !kept.is_empty() {
        let rows: Vec<(i64, Option<String>)> = sqlx::query_as(LET_GO)
            .bind(node)
            .bind(column(&kept, |kept| kept.job.0))
            .bind(column(&kept, |kept| {
                if let JobEnding::Dead(cause) = &kept.ending { Some(escape(cause)) } else { None }
            }))
            .bind(column(&kept, |kept| {
                if let JobEnding::Defer { until } = kept.ending { Some(time(until)) } else { None }
            }))
            .bind(time(start.now))
            .bind(column(&kept, |kept| kept.forced))
            .fetch_all(db)
            .await?;
        for (id, given_back_to) in rows {
            passed.insert(id);
            receipt.unleased.extend(given_back_to.as_deref().map(text_of));
        }
    }
    receipt.completions =
        batch.completions.iter().map(|each| passed.contains(&each.job.0)).collect();
    Ok(())
}
