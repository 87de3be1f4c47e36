//! Idempotency keys and roles.

use std::sync::Arc;

use super::driver::distinct;
use super::races::{ROUNDS, race};
use super::samples::*;
use super::{Driver, eventually, tick};
use crate::record::Record;
use crate::{Applied, Effects, Store, Submission, Submitted, Written};

/// A key is applied once, whichever node offers it, and its first result is repeated.
pub async fn key_is_applied_once(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    node.create(&["s"]).await;
    let effects =
        |label| all([one_of_each("s", label), mail("nobody", &[label]), set("s", "k", label)]);
    let submissions = [("key", "first"), ("key", "second"), ("Key", "other")];
    let submissions = submissions.map(|(key, label)| keyed(key, effects(label)));
    let receipt = node.commit(|batch| batch.submissions.extend(submissions)).await;
    let first = Applied {
        mail: vec![STORED, NOWHERE],
        values: vec![Written::Sessions(1)],
        fingerprint: FINGERPRINT,
    };
    let (applied, repeated) = (Submitted::Applied(first.clone()), Submitted::Repeated(first));
    assert_eq!(receipt.submissions, [applied.clone(), repeated.clone(), applied]);

    other.upkeep().await;
    assert_eq!(other.ask(keyed("key", effects("third"))).await, repeated);
    assert_eq!(other.ask(keyed("key", Effects::default())).await, repeated);
    assert_eq!(push_labels(&node.collect("s").await), ["first", "other"]);
    assert_eq!(job_labels(&node.search(SERVICE, 5).await), ["first", "other"]);
    assert_eq!(node.head("topic").await.expect("a log").offset, 2);
    assert_eq!(node.values("s").await, Some(pairs(&[("k", "other")])));
}

/// A used key with another fingerprint is refused, does nothing, and leaves the first use standing.
pub async fn reused_key_is_refused(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    let first = keyed("key", jobs(None, &["first"]));
    let second =
        Submission { fingerprint: "other".into(), ..keyed("key", jobs(None, &["second"])) };
    let receipt =
        node.commit(|batch| batch.submissions = vec![first.clone(), second.clone()]).await;
    let applied = Applied { fingerprint: FINGERPRINT, ..Applied::default() };
    assert_eq!(receipt.submissions, [Submitted::Applied(applied.clone()), Submitted::KeyReused]);

    assert_eq!(other.ask(second).await, Submitted::KeyReused);
    assert_eq!(other.ask(first).await, Submitted::Repeated(applied));
    assert_eq!(job_labels(&node.search(SERVICE, 5).await), ["first"]);
}

/// A key that is past its lifetime counts no more, even before upkeep has dropped it.
pub async fn old_key_is_forgotten(store: Arc<dyn Store>) {
    let mut node = Driver::with_policy(&store, |policy| policy.key_lifetime = BRIEF);
    node.ask(Submission { fingerprint: "old".into(), ..keyed("key", Effects::default()) }).await;
    tick().await;
    let second = Applied { mail: vec![NOWHERE], values: vec![], fingerprint: FINGERPRINT };
    assert_eq!(node.ask(keyed("key", mail("s", &["m"]))).await, Submitted::Applied(second.clone()));
    let repeated = Driver::new(&store).ask(keyed("key", Effects::default())).await;
    assert_eq!(repeated, Submitted::Repeated(second));
    eventually("the key was dropped", async || {
        node.upkeep().await;
        !node.export().await.iter().any(|record| matches!(record, Record::Key(_)))
    })
    .await;
}

/// Of the nodes that offer the same keys at once, one is applied for each.
pub async fn racing_keys_are_applied_once(store: Arc<dyn Store>) {
    let applied = race(
        &store,
        |_| {},
        |index, mut node| async move {
            let mut applied = 0;
            for round in 0..ROUNDS {
                // Opposite orders, so that a store that locks as it goes would deadlock.
                let keys = [index % 2, 1 - index % 2].map(|half| format!("{round}-{half}"));
                let submissions = keys.map(|key| keyed(&key, jobs(None, &[&key])));
                let receipt = node.commit(|batch| batch.submissions.extend(submissions)).await;
                let answers = receipt.submissions.iter();
                applied += answers.filter(|answer| matches!(answer, Submitted::Applied(_))).count();
            }
            applied
        },
    )
    .await;
    assert_eq!(applied.iter().sum::<usize>(), 2 * ROUNDS);
    assert_eq!(Driver::new(&store).census().await.jobs, 2 * ROUNDS as u64);
}

/// A role is with one node until that gives it up.
pub async fn role_has_one_holder(store: Arc<dyn Store>) {
    let (mut first, mut second) = (Driver::new(&store), Driver::new(&store));
    assert!(first.bid(&[]).await.is_empty());
    assert_eq!(first.bid(&["b", "a", "b"]).await, ["a", "b"]);
    first.poll().await;
    assert_eq!(second.bid(&["a", "b", "c"]).await, ["c"]);
    assert_eq!(first.bid(&["b", "c"]).await, ["b"]);
    assert_eq!(second.bid(&["a", "b", "c"]).await, ["a", "c"]);
    assert!(second.bid(&[]).await.is_empty());
    assert_eq!(first.bid(&["a", "b", "c"]).await, ["a", "b", "c"]);
}

/// A node that lapses or leaves loses its roles, and does not get them back by committing.
pub async fn lapse_frees_roles(store: Arc<dyn Store>) {
    let mut silent = Driver::with_policy(&store, |policy| policy.node_lease = BRIEF);
    let mut other = Driver::new(&store);
    assert_eq!(silent.bid(&["role"]).await, ["role"]);
    eventually("the role was freed", async || {
        other.upkeep().await;
        other.bid(&["role"]).await == ["role"]
    })
    .await;
    assert!(silent.bid(&["role"]).await.is_empty());
    other.leave().await;
    assert_eq!(other.ask(in_role("role", Effects::default())).await, Submitted::Deposed);
    assert_eq!(silent.bid(&["role"]).await, ["role"]);
}

/// A submission's role must have been held when its batch began. If not, its key stays unused.
pub async fn role_fences_a_submission(store: Arc<dyn Store>) {
    let (mut node, mut other) = (Driver::new(&store), Driver::new(&store));
    let submission = Submission { key: Some("key".into()), ..in_role("role", jobs(None, &["j"])) };
    let applied = Submitted::Applied(Applied::default());
    for (roles, expected) in [(vec!["role".into()], Submitted::Deposed), (vec![], applied)] {
        assert_eq!(other.ask(submission.clone()).await, Submitted::Deposed);
        let submissions = vec![submission.clone()];
        let receipt =
            node.commit(|batch| (batch.submissions, batch.roles) = (submissions, Some(roles)));
        assert_eq!(receipt.await.submissions, [expected]);
    }
    assert_eq!(node.ask(submission).await, Submitted::Deposed);
    assert_eq!(node.census().await.jobs, 1);
}

/// Of the nodes that want the same roles at once, one gets each.
pub async fn racing_for_roles_has_one_winner(store: Arc<dyn Store>) {
    let held = race(
        &store,
        |_| {},
        |index, mut node| async move {
            let roles: Vec<_> = (0..ROUNDS).map(|round| round.to_string()).collect();
            let mut held = Vec::new();
            for count in 1..=ROUNDS {
                let mut wanted: Vec<_> = roles[..count].iter().map(String::as_str).collect();
                wanted.rotate_left(index % count);
                let before = std::mem::replace(&mut held, node.bid(&wanted).await);
                assert!(before.iter().all(|role| held.contains(role)), "a role was taken away");
            }
            held
        },
    )
    .await;
    assert_eq!(held.concat().len(), ROUNDS);
    assert!(distinct(held.concat()));
}
