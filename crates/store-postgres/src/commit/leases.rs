//! The jobs that a batch searches for, and those that it creates.

use std::collections::HashMap;

use matssocket_store::plan::{self, Placement};
use matssocket_store::{Batch, JobId, Leases, NewJob, NodeKey, Receipt};
use sqlx::PgConnection;

use crate::schema::Schema;
use crate::tables::names::Names;
use crate::tables::{bundles, jobs};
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
        ids.extend(add(db, node, portion, places, now).await?);
    }
    plan::report_jobs(receipt, ids.into_iter().map(JobId).zip(new), &placements);
    Ok(())
}

/// Stores new jobs, in bundles where that pays, and returns their ids.
async fn add(
    db: &mut PgConnection,
    node: NodeKey,
    new: &[NewJob],
    placements: &[Placement],
    now: u64,
) -> sqlx::Result<Vec<i64>> {
    let placed = new.iter().zip(placements.iter().copied());
    let bundles = bundles::plan(new, placements);
    if bundles.is_empty() {
        return jobs::add(db, node, &Vec::from_iter(placed), None, now).await;
    }
    // Drawn ahead since several statements store the jobs, so that the ids rise in the jobs' order.
    let ids = jobs::draw_ids(db, new.len()).await?;
    let mut loose = Vec::from_iter(placed.zip(ids.iter().copied()).map(Some));
    for bundle in &bundles {
        bundle.iter().for_each(|&index| loose[index] = None);
        bundles::add(db, node, bundle, new, &ids, now).await?;
    }
    let (loose, loose_ids): (Vec<_>, Vec<_>) = loose.into_iter().flatten().unzip();
    jobs::add(db, node, &loose, Some(&loose_ids), now).await?;
    Ok(ids)
}
