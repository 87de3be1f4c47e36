//! Expiry, where the store's memory or an application's transaction could miss it.

use matssocket_session::Outcome;
use matssocket_store::conformance::Driver;
use matssocket_store::conformance::samples::*;
use matssocket_store::plan::END_OF_TIME;
use matssocket_store::record::Record;
use matssocket_store::{HandledMessage, TransactionalStore, ValueOp};

use crate::Fixture;

#[tokio::test]
async fn surplus_session_that_has_an_owner_expires_when_released() {
    let fixture = Fixture::new().await;
    let mut node = Driver::with_policy(&fixture.as_store(), |it| it.max_sessions_per_user = 1);
    node.create(&["old"]).await;
    node.grant("old", close()).await;
    node.create(&["new"]).await;
    assert_eq!(node.upkeep().await.expired, []);
    node.write(write("old", 2).releasing()).await;
    assert_eq!(node.upkeep().await.expired, ["old".into()]);
}

#[tokio::test]
async fn message_changes_no_value_of_an_expired_session() {
    let fixture = Fixture::new().await;
    let mut node = Driver::expiring(&fixture.as_store());
    node.create(&["s", "expired"]).await;
    node.change(all([set("expired", "a", "old"), set("expired", "b", "old")])).await;
    node.write(write("expired", 1).releasing()).await;

    let ops = [
        ("a", ValueOp::Update("new".into())),
        ("b", ValueOp::Delete),
        ("c", ValueOp::Set("new".into())),
    ];
    let effects = all(ops.map(|(key, op)| change(user("user"), key, op)));
    let (key, outcome) = (message_key("m"), Outcome::Accepted);
    let message = HandledMessage { session: "s".into(), epoch: 1, key, outcome, effects };
    let transaction = fixture.store.begin().await.unwrap();
    assert!(fixture.store.commit_message(transaction, &message).await.unwrap());

    node.grant("expired", close()).await;
    assert_eq!(node.values("expired").await, Some(pairs(&[("a", "old"), ("b", "old")])));
    assert_eq!(node.values("s").await, Some(pairs(&[("c", "new")])));
}

#[tokio::test]
async fn endless_times_are_exported_as_an_import_needs_them() {
    let fixture = Fixture::new().await;
    let mut node = fixture.node();
    node.create(&["s"]).await;
    let job = expiring_jobs(None, u64::MAX, &["job"]);
    node.write(write("s", 1).causing(job).waking(u64::MAX).releasing()).await;
    let times = node.export().await.into_iter().filter_map(|record| match record {
        Record::Session(session) => session.wake_at,
        Record::Job(job) => job.stored.job.expires_at,
        _ => None,
    });
    assert_eq!(Vec::from_iter(times), [END_OF_TIME; 2]);
}
