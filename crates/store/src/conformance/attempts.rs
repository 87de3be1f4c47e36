//! Jobs that fail, are given back, are deferred or expire.

use std::sync::Arc;

use bytes::Bytes;

use super::samples::*;
use super::{Driver, eventually};
use crate::plan::PAGE_BYTES;
use crate::{Completion, Effects, JobId, LeasedJob, NewJob, Store, StoredJob};

/// Failed attempts count only from the holder, and stay with the job.
pub async fn attempts_follow_the_job(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    let before = node.now().await;
    node.submit(jobs(None, &["job"])).await;
    let leased = node.search(SERVICE, 1).await.remove(0);
    let id = leased.id;
    assert_eq!(leased, LeasedJob::new(id, job("job", None)));
    let StoredJob { created_at, attempts, failure, dead_at, revived, .. } =
        node.job(id).await.expect("a job");
    assert_eq!((attempts, failure, dead_at, revived), (0, None, None, false));
    assert!((before..=node.now().await).contains(&created_at));

    let attempts = [attempt(id, "a"), attempt(JobId(i64::MAX), "none"), attempt(id, "b\0")];
    node.commit(|batch| batch.attempts.extend(attempts)).await;
    other.commit(|batch| batch.attempts.push(attempt(id, "not theirs"))).await;
    node.leave().await;
    node.commit(|batch| batch.attempts.push(attempt(id, "too late"))).await;
    assert_eq!(other.search(SERVICE, 1).await, [LeasedJob { attempts: 2, ..leased }]);
    assert_eq!(other.job(id).await.expect("a job").failure, Some("b\0".into()));

    other
        .commit(|batch| {
            batch.attempts.push(attempt(id, "c"));
            batch.completions.push(failed(id, "last"));
        })
        .await;
    let dead = other.job(id).await.expect("a job");
    assert_eq!(
        (dead.attempts, dead.failure, dead.created_at),
        (4, Some("last".into()), created_at)
    );
}

/// A job that is given back keeps its place and attempts, and is announced.
pub async fn given_back_job_keeps_its_place(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    node.submit(jobs(None, &["a", "b", "c"])).await;
    let [a, b] = ids(&node.search(SERVICE, 2).await);
    let receipt = other.commit(|batch| batch.completions.push(given_back(a))).await;
    assert!(!receipt.completions[0] && receipt.unleased.is_empty());
    let receipt = node
        .commit(|batch| {
            batch.attempts.push(attempt(a, "cause"));
            let with_effects = Completion { effects: publish("t", &["p"]), ..given_back(a) };
            batch.completions.extend([given_back(b), with_effects]);
        })
        .await;
    assert_eq!((receipt.completions, receipt.published.len()), (vec![true, true], 1));
    assert_eq!(receipt.unleased, [SERVICE]);
    assert!(!node.complete(done(a, Effects::default())).await);
    let leased = other.search(SERVICE, 5).await;
    assert_eq!(job_labels(&leased), ["a", "b", "c"]);
    assert_eq!((leased[0].attempts, leased[1].attempts), (1, 0));
}

/// A lane stays in order, and with one node, when its newest held jobs are given back.
pub async fn given_back_lane_stays_in_order(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    node.submit(jobs(Some(1), &["a", "b", "c", "d"])).await;
    let [a, b, c] = ids(&node.search(SERVICE, 3).await);
    node.commit(|batch| batch.completions.extend([given_back(b), given_back(c)])).await;
    assert!(other.search(SERVICE, 5).await.is_empty());
    assert_eq!(job_labels(&node.search(SERVICE, 1).await), ["b"]);

    let receipt = node
        .commit(|batch| {
            batch.completions.extend([given_back(b), given_back(a)]);
            batch.submissions.push(jobs(Some(1), &["e"]).into());
            batch.appetites.push(appetite(SERVICE, 5));
        })
        .await;
    assert!(receipt.appetites[0].jobs.is_empty());
    assert_eq!(job_labels(&other.search(SERVICE, 1).await), ["a"]);
    assert!(node.search(SERVICE, 5).await.is_empty());
    assert_eq!(job_labels(&other.search(SERVICE, 5).await), ["b", "c", "d", "e"]);
}

/// A deferral that its answer has overtaken still has its effects, but not on a node that lapsed.
pub async fn overtaken_deferral_keeps_its_effects(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    node.submit(jobs(None, &["overtaken", "lapsed"])).await;
    let [overtaken, lapsed] = ids(&node.search(SERVICE, 2).await);
    let deferral = |id| Completion { effects: publish("t", &["p"]), ..deferred(id, FUTURE) };
    assert!(other.complete(forced(overtaken, Effects::default())).await);
    let receipt = node.commit(|batch| batch.completions.push(deferral(overtaken))).await;
    assert_eq!((receipt.completions, receipt.published.len()), (vec![false], 1));
    node.leave().await;
    let receipt = node.commit(|batch| batch.completions.push(deferral(lapsed))).await;
    assert_eq!((receipt.completions, receipt.published.len()), (vec![false], 0));
}

/// A deferred job is hidden until its time, and is deferred from then on.
pub async fn deferred_job_is_hidden_until_its_time(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    node.submit(jobs(None, &["never", "soon", "due", "waits"])).await;
    let [never, soon, due] = ids(&node.search(SERVICE, 3).await);
    let completions = [deferred(never, FUTURE), deferred(due, PAST)];
    let receipt = node.commit(|batch| batch.completions.extend(completions)).await;
    assert_eq!(receipt.completions, [true, true]);
    assert!(!node.complete(done(never, Effects::default())).await);
    let leased = other.search(SERVICE, 5).await;
    assert_eq!(job_labels(&leased), ["due", "waits"]);
    assert_eq!((leased[0].deferred, leased[0].attempts, leased[1].deferred), (true, 0, false));
    other.leave().await;
    assert_eq!(node.search(SERVICE, 5).await, leased);

    let until = node.now().await + 100;
    assert!(node.complete(deferred(soon, until)).await);
    eventually("it was found", async || job_labels(&other.search(SERVICE, 5).await) == ["soon"])
        .await;
    assert!(other.now().await >= until, "it was found early");
    assert_eq!(other.census().await.jobs, 4);
}

/// A forced completion passes once, wherever its job is, unless that is dead.
pub async fn forced_completion_needs_no_lease(store: Arc<dyn Store>) {
    let (mut holder, mut other) = (Driver::new(&store), Driver::new(&store));
    holder.submit(jobs(None, &["held", "deferred", "free", "dead"])).await;
    let [held, hidden, free, dead] = ids(&holder.search(SERVICE, 4).await);
    let completions = [deferred(hidden, FUTURE), given_back(free), failed(dead, "")];
    holder.commit(|batch| batch.completions.extend(completions)).await;

    for passes in [[true, true, true, false, false], [false; 5]] {
        let completions = [held, hidden, free, dead, JobId(i64::MAX)];
        let completions = completions.map(|job| forced(job, publish("t", &["reply"])));
        assert_eq!(
            other.commit(|batch| batch.completions.extend(completions)).await.completions,
            passes
        );
    }
    assert!(!holder.complete(done(held, publish("t", &["second reply"]))).await);
    assert_eq!(other.head("t").await.expect("a log").offset, 3);
    assert!(other.search(SERVICE, 5).await.is_empty());
    let census = other.census().await;
    assert_eq!((census.jobs, census.dead_jobs, other.depth(SERVICE).await), (0, 1, 0));
}

/// So does a forced failure, after which the job can be revived like any other dead one.
pub async fn forced_failure_makes_a_dead_job_once(store: Arc<dyn Store>) {
    let (mut holder, mut other) = (Driver::new(&store), Driver::new(&store));
    holder.submit(jobs(None, &["held", "deferred", "free"])).await;
    let all @ [held, hidden, free] = ids(&holder.search(SERVICE, 3).await);
    let completions = [deferred(hidden, FUTURE), given_back(free)];
    holder.commit(|batch| batch.completions.extend(completions)).await;

    for passes in [[true; 3], [false; 3]] {
        let failures = all.map(|job| crate::Completion { forced: true, ..failed(job, "why") });
        assert_eq!(
            other.commit(|batch| batch.completions.extend(failures)).await.completions,
            passes
        );
    }
    assert!(!holder.complete(done(held, Effects::default())).await);
    assert_eq!((other.census().await.dead_jobs, other.depth(SERVICE).await), (3, 0));
    assert_eq!(other.job(hidden).await.expect("it is kept").failure.as_deref(), Some("why"));
    assert!(other.revive(hidden).await);
    let [revived] = other.search(SERVICE, 3).await.try_into().expect("one job");
    assert_eq!((revived.id, revived.deferred), (hidden, false));
}

/// Upkeep deletes an expired job unless it is held or dead.
pub async fn expired_job_is_dropped_unless_held(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.submit(expiring_jobs(None, PAST, &["held", "dead", "deferred", "waits"])).await;
    node.submit(expiring_jobs(None, FUTURE, &["lasts"])).await;
    let leased = node.search(SERVICE, 3).await;
    assert_eq!(leased[0].job.expires_at, Some(PAST));
    let [held, dead, hidden] = ids(&leased);
    node.commit(|batch| batch.completions.extend([failed(dead, ""), deferred(hidden, FUTURE)]))
        .await;
    upkeep_until_jobs_are(&node, 2).await;
    assert!(node.job(held).await.is_some() && node.job(dead).await.is_some());

    assert!(node.complete(given_back(held)).await);
    upkeep_until_jobs_are(&node, 1).await;
    assert_eq!(job_labels(&node.search(SERVICE, 5).await), ["lasts"]);
}

/// A lane goes on without its expired jobs, wherever in it they were.
pub async fn lane_goes_on_without_expired_jobs(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    for lane in [Some(1), Some(2)] {
        let stale = || expiring_jobs(lane, PAST, &["stale", "stale"]);
        node.submit(all([stale(), jobs(lane, &["a"]), stale(), jobs(lane, &["b"]), stale()])).await;
    }
    node.search(SERVICE, 1).await;
    upkeep_until_jobs_are(&node, 5).await;
    node.submit(jobs(Some(2), &["c"])).await;
    assert_eq!(job_labels(&other.search(SERVICE, 9).await), ["a", "b", "c"]);
    assert_eq!(job_labels(&node.search(SERVICE, 9).await), ["a", "b"]);
}

/// A queue's depth counts waiting and held jobs, up to the cap.
pub async fn queue_depth_leaves_out_dead_and_deferred(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    let elsewhere = NewJob { service: "other".into(), ..job("x", None) };
    let mut effects = jobs(None, &["dead", "hidden", "due", "held"]);
    effects.append(jobs(Some(1), &["first", "behind"]));
    effects.jobs.push(elsewhere);
    node.submit(effects).await;
    let [dead, hidden, due, _] = ids(&node.search(SERVICE, 4).await);
    let completions = [failed(dead, ""), deferred(hidden, FUTURE), deferred(due, PAST)];
    node.commit(|batch| batch.completions.extend(completions)).await;

    let services = ["other", "idle", SERVICE].map(Into::into);
    for (cap, expected) in [(100, [1, 0, 3]), (2, [1, 0, 2]), (0, [0, 0, 0])] {
        assert_eq!(
            store.queue_depths(&services, cap).await.expect("queue_depths failed"),
            expected
        );
    }
    node.search(SERVICE, 9).await;
    assert_eq!(node.depth(SERVICE).await, 3);
    assert!(store.queue_depths(&[], 1).await.expect("queue_depths failed").is_empty());
}

/// A search, and a list of dead jobs, stop at about [`PAGE_BYTES`] but always get somewhere.
pub async fn large_jobs_come_in_pages(store: Arc<dyn Store>) {
    const COUNT: usize = 14;
    let mut node = Driver::new(&store);
    let body = Bytes::from(vec![7; PAGE_BYTES / 8]);
    for lane in [None, Some(1)].into_iter().cycle().take(COUNT) {
        let jobs = vec![NewJob { body: body.clone(), ..job("", lane) }];
        node.submit(Effects { jobs, ..Effects::default() }).await;
    }
    let mut leased = node.search(SERVICE, 1000).await;
    assert!((6..=10).contains(&leased.len()), "the search took {} eighths", leased.len());
    leased.extend(node.search(SERVICE, 1000).await);
    assert!(leased.len() == COUNT && leased.is_sorted_by_key(|job| job.id));

    for job in leased {
        assert!(node.complete(failed(job.id, "")).await);
    }
    assert!(!store.dead_jobs(None, None, 1000).await.expect("dead_jobs failed").is_empty());
    assert_eq!(node.dead_jobs(None).await.len(), COUNT);
}

async fn upkeep_until_jobs_are(node: &Driver, count: u64) {
    eventually("the expired jobs were dropped", async || {
        node.upkeep().await;
        node.census().await.jobs <= count
    })
    .await;
    assert_eq!(node.census().await.jobs, count);
}
