//! Many jobs that are stored and leased at once, which a store may keep together.

use std::sync::Arc;

use super::Driver;
use super::samples::*;
use crate::{Completion, Effects, JobId, LeasedJob, Store};

const CROWD: usize = 100;

async fn crowd(node: &mut Driver) -> Vec<LeasedJob> {
    let labels = Vec::from_iter((0..CROWD).map(|number| number.to_string()));
    // Every tenth is in a lane, and so unlike the others.
    let lane = |number: usize| (number % 10 == 9).then_some(number as i64);
    let new = labels.iter().enumerate().map(|(number, label)| job(label, lane(number))).collect();
    let mut receipt = node
        .commit(|batch| {
            batch.submissions.push(Effects { jobs: new, ..Effects::default() }.into());
            batch.appetites.push(appetite(SERVICE, CROWD));
        })
        .await;
    let leased = receipt.appetites.remove(0).jobs;
    assert_eq!(job_labels(&leased), labels);
    assert!(leased.is_sorted_by(|a, b| a.id < b.id));
    leased
}

async fn finish(node: &mut Driver, jobs: &[LeasedJob]) -> Vec<bool> {
    let completions = jobs.iter().map(|job| done(job.id, Effects::default())).collect();
    node.commit(|batch| batch.completions = completions).await.completions
}

async fn expect_left(node: &Driver, all: &[LeasedJob], left: &[LeasedJob]) {
    assert_eq!(node.census().await.jobs, left.len() as u64);
    let depths = node.store.queue_depths(&[SERVICE.into()], 1000).await.expect("depths");
    assert_eq!(depths, [left.len() as u64]);
    for job in all {
        let stored = node.job(job.id).await.map(|stored| stored.job);
        assert_eq!(stored, left.contains(job).then(|| job.job.clone()));
    }
}

/// Each job of a crowd is completed by itself, once, and only by its holder.
pub async fn crowd_is_worked_off_job_by_job(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    let all = crowd(&mut node).await;
    assert_eq!(finish(&mut other, &all).await, [false; CROWD]);
    assert!(other.search(SERVICE, CROWD).await.is_empty());
    expect_left(&node, &all, &all).await;
    let mut finished = 0;
    for end in [1, 40, 95, CROWD] {
        let expected = Vec::from_iter((0..end).map(|number| number >= finished));
        assert_eq!(finish(&mut node, &all[..end]).await, expected);
        expect_left(&node, &all, &all[end..]).await;
        finished = end;
    }
}

/// What is left of a crowd is found again, in order, when its holder is gone.
pub async fn crowd_is_freed_with_its_holder(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    let all = crowd(&mut node).await;
    finish(&mut node, &all[..30]).await;
    node.leave().await;
    assert_eq!(finish(&mut node, &all).await, [false; CROWD]);
    assert_eq!(other.search(SERVICE, CROWD).await, all[30..]);
}

/// Whatever befalls one job of a crowd leaves the others as they were.
pub async fn crowd_outlasts_the_fate_of_one(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    let fates: [fn(JobId) -> Completion; 3] =
        [|id| failed(id, "cause"), |id| deferred(id, FUTURE), given_back];
    for fate in fates {
        let all = crowd(&mut node).await;
        assert!(!other.complete(fate(JobId(i64::MAX))).await);
        assert!(node.complete(fate(all[0].id)).await);
        assert_eq!(finish(&mut node, &all).await, Vec::from_iter((0..CROWD).map(|n| n > 0)));
    }

    let all = crowd(&mut node).await;
    assert!(other.complete(forced(all[0].id, Effects::default())).await);
    assert_eq!(finish(&mut node, &all).await, Vec::from_iter((0..CROWD).map(|n| n > 0)));

    let all = crowd(&mut node).await;
    node.commit(|batch| batch.attempts.push(attempt(all[0].id, "cause"))).await;
    assert_eq!(node.job(all[0].id).await.expect("a job").attempts, 1);
    assert_eq!(finish(&mut node, &all).await, [true; CROWD]);
}
