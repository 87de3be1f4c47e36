//! Fences, journals and parked replies.

use std::sync::Arc;

use super::Driver;
use super::samples::*;
use crate::record::Record;
use crate::{Census, ClaimResult, Store};

/// Appends keep their order, and a replacement drops all that came before.
pub async fn journal_keeps_order_until_replaced(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["s"]).await;
    assert!(node.resume("s").await.journal.is_empty());

    let entries: Vec<String> = (0..12).map(|n| n.to_string()).collect();
    for entry in &entries {
        node.write(write("s", 2).appending(entry.clone())).await;
    }
    node.write(write("s", 2)).await;
    assert_eq!(node.resume("s").await.journal, entries);

    node.write(write("s", 3).appending("12")).await;
    assert_eq!(node.resume("s").await.journal.last().expect("entries"), "12");
    node.write(write("s", 4).replacing("a")).await;
    node.write(write("s", 4).appending("b")).await;
    assert_eq!(node.resume("s").await.journal, ["a", "b"]);
    node.write(write("s", 5).replacing("c")).await;
    assert_eq!(node.resume("s").await.journal, ["c"]);
}

/// Entries keep their bounds and replace each other, whatever their sizes.
pub async fn large_and_small_journal_entries_mix(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["s"]).await;
    let sizes = [1 << 19, 1, 700_000, 40_000, 1 << 18, 2];
    let entries = sizes.map(|size| String::from_iter(('a'..='z').cycle().take(size)));
    for (pair, epoch) in entries.windows(2).zip(1..) {
        node.write(write("s", epoch).replacing(pair[0].clone())).await;
        node.write(write("s", epoch).appending(pair[1].clone())).await;
        assert!(node.resume("s").await.journal == pair, "at epoch {epoch}");
        if epoch == 3 {
            let exported = node.export().await.into_iter().find_map(|record| match record {
                Record::Session(session) => Some(session.journal),
                _ => None,
            });
            assert!(exported.is_some_and(|journal| journal == pair), "in the export");
        }
    }
}

/// An empty entry is an entry.
pub async fn empty_journal_entries_are_kept(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["s"]).await;
    node.write(write("s", 1).replacing("old")).await;
    node.write(write("s", 1).replacing("")).await;
    node.write(write("s", 1).appending("")).await;
    assert_eq!(node.resume("s").await.journal, ["", ""]);
}

/// A write passes only at the session's own epoch, and only while it has an owner.
pub async fn fence_needs_an_owner_and_the_epoch(store: Arc<dyn Store>) {
    let (mut old, mut new) = (Driver::new(&store), Driver::new(&store));
    assert!(!old.offer(write("s", 1).replacing("before creation")).await);
    old.create(&["s"]).await;
    assert!(old.offer(write("s", 1).replacing("first")).await);
    new.resume("s").await;
    assert!(!old.offer(write("s", 1).replacing("stale")).await);
    assert!(!new.offer(write("s", 3).replacing("early")).await);
    assert!(new.offer(write("s", 2).appending("second").releasing()).await);
    assert!(!new.offer(write("s", 2).replacing("after release")).await);
    assert_eq!(old.resume("s").await.journal, ["first", "second"]);
    assert!(old.offer(write("s", 3).ending()).await);
    assert!(!old.offer(write("s", 3).replacing("after the end")).await);
    assert_eq!(old.census().await, Census::default());
}

/// Nothing at all happens of a write that is fenced out.
pub async fn fenced_write_has_no_effect(store: Arc<dyn Store>) {
    let (mut old, mut new) = (Driver::new(&store), Driver::new(&store));
    old.create(&["s"]).await;
    old.write(write("s", 1).replacing("kept").parking(1, "kept").causing(mail("s", &["a"]))).await;
    let grant = new.resume("s").await;
    let before = new.census().await;

    let stale = write("s", 1).collecting(&grant.parcels).settling(&push("a"));
    let stale = stale.parking(2, "lost").unparking(1).causing(one_of_each("s", "lost"));
    assert!(!old.offer(stale.clone().replacing("lost")).await);
    assert!(!old.offer(stale.clone().appending("lost").releasing()).await);
    assert!(!old.offer(stale.ending()).await);

    assert_eq!(new.census().await, before);
    assert_eq!(new.parked("s", 1).await.expect("a reply"), "kept");
    let after = new.resume("s").await;
    assert_eq!((after.journal, after.parcels), (grant.journal, grant.parcels));
}

/// The writes of one batch are fenced one by one.
pub async fn fenced_write_spares_its_neighbours(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["c", "b", "a"]).await;
    let writes = [("c", 1), ("b", 7), ("missing", 1), ("a", 1)];
    let writes = writes.map(|(session, epoch)| write(session, epoch).replacing(session));
    let receipt = node.commit(|batch| batch.writes.extend(writes)).await;
    assert_eq!(receipt.writes, [true, false, false, true]);
    assert_eq!(node.resume("a").await.journal, ["a"]);
    assert!(node.resume("b").await.journal.is_empty());
    assert_eq!(node.resume("c").await.journal, ["c"]);
}

/// Parked replies belong to one session, and last until they are unparked.
pub async fn parked_replies_last_until_unparked(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["s", "t"]).await;
    node.write(write("s", 1).parking(0, "zero").parking(u64::MAX, "max").parking(5, "")).await;
    node.write(write("t", 1).parking(0, "other").unparking(5).releasing()).await;
    node.resume("s").await;
    assert_eq!(node.parked("s", 0).await.expect("a reply"), "zero");
    assert_eq!(node.parked("s", u64::MAX).await.expect("a reply"), "max");
    assert_eq!(node.parked("s", 5).await.expect("a reply"), "");
    assert_eq!(node.parked("t", 0).await.expect("a reply"), "other");
    assert_eq!(node.parked("t", 5).await, None);
    assert_eq!(node.parked("missing", 0).await, None);

    let write = write("s", 2).parking(0, "again").parking(6, "brief");
    node.write(write.unparking(6).unparking(u64::MAX).unparking(99)).await;
    assert_eq!(node.parked("s", 0).await.expect("a reply"), "again");
    assert_eq!(node.parked("s", 6).await, None);
    assert_eq!(node.parked("s", u64::MAX).await, None);
    assert_eq!(node.census().await.parked, 3);
}

/// An ended session leaves nothing, not even for a new session with its id.
pub async fn ended_session_leaves_nothing(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["s"]).await;
    node.write(write("s", 1).replacing("a").parking(1, "reply")).await;
    let receipt = node.write(write("s", 1).appending("b").causing(mail("s", &["m"]))).await;
    let full = Census { sessions: 1, owned_sessions: 1, pushes: 1, parked: 1, ..Census::default() };
    assert_eq!(node.census().await, full);

    let last = write("s", 1).appending("c").parking(2, "late");
    node.write(last.collecting(parcels_of(&receipt, "s")).ending()).await;
    assert_eq!(node.census().await, Census::default());
    assert_eq!(node.claim("s", resume("user")).await, ClaimResult::Unknown);
    assert!(node.poll().await.parcels.is_empty());

    node.create(&["s"]).await;
    let grant = node.resume("s").await;
    assert_eq!((grant.epoch, grant.journal.len(), grant.parcels.len()), (2, 0, 0));
    assert_eq!((node.parked("s", 1).await, node.parked("s", 2).await), (None, None));
}
