//! The jobs that a batch searches for, and those that it creates.

use std::collections::HashMap;

use matssocket_store::{Batch, JobId, Leases, NewJob, Receipt, plan};
use sqlx::PgConnection;

use crate::schema::Schema;
use crate::tables::jobs;
use crate::tables::names::Names;
use crate::value::portions;

/// Searches for the appetites with these indexes, and stores `new`. Fills in `appetites` and
/// `unleased`.
pub(super) async fn apply(
    db: &mut PgConnection,
    schema: &Schema,
    batch: &Batch,
    searching: &[usize],
    new: Vec<NewJob>,
    now: u64,
    receipt: &mut Receipt,
) -> sqlx::Result<()> {
    let (node, lanes) = (batch.node.key, plan::lanes(&new));
    let mut names = Names::new(schema);
    searching.iter().for_each(|&index| names.add_service(&batch.appetites[index].service));
    lanes.iter().for_each(|&(service, lane)| names.add_lane(service, lane));
    names.lock(db).await?;

    receipt.appetites = vec![Leases::default(); batch.appetites.len()];
    for &index in searching {
        let appetite = &batch.appetites[index];
        receipt.appetites[index].jobs =
            jobs::search(db, node, &appetite.service, appetite.room).await?;
    }

    let tails = jobs::tails(db, &lanes).await?;
    let tails: HashMap<_, _> = lanes.into_iter().zip(tails).collect();
    let placements =
        plan::place_jobs(batch, &receipt.appetites, &new, |service, lane| tails[&(service, lane)]);
    let mut ids = Vec::with_capacity(new.len());
    for portion in Vec::from_iter(portions(&new, |job| job.body.len())) {
        let places = &placements[ids.len()..][..portion.len()];
        ids.extend(jobs::add(db, node, portion, places, now).await?);
    }
    plan::report_jobs(receipt, ids.into_iter().map(JobId).zip(new), &placements);
    Ok(())
}
