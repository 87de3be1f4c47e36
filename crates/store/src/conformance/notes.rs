//! The notice board.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::task::yield_now;
use tokio::time::timeout;

use super::driver::PATIENCE;
use super::races::{NODES, ROUNDS, race};
use super::samples::*;
use super::{Driver, eventually};
use crate::record::Record;
use crate::{Note, Store};

fn keys(notes: &[Note]) -> Vec<&str> {
    notes.iter().map(|note| note.key.as_str()).collect()
}

/// A note replaces that of its key, and notes are read by prefix from any version.
pub async fn notes_are_read_by_version(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    let before = node.now().await;
    node.post("a/2", "old", Some(LONG)).await;
    node.post("b", "", Some(LONG)).await;
    node.post("a/1", "one", None).await;
    let notes = node.notes("", 0).await;
    assert_eq!(keys(&notes), ["a/2", "b", "a/1"]);
    assert!((before..=node.now().await).contains(&notes[0].posted_at));
    assert_eq!(notes[1].expires_at, Some(notes[1].posted_at + LONG.as_millis() as u64));
    assert_eq!((notes[1].value.len(), notes[2].expires_at), (0, None));
    assert_eq!(node.notes("", notes[0].version).await, notes[1..]);
    assert!(node.notes("", notes[2].version).await.is_empty());

    node.post("a/2", "new", None).await;
    assert_eq!(keys(&node.notes("a/", 0).await), ["a/1", "a/2"]);
    let newer = node.notes("", notes[2].version).await;
    assert_eq!((newer.len(), &newer[0].value[..], newer[0].expires_at), (1, &b"new"[..], None));
}

/// An expired note is not shown and is dropped, and its version is not used again.
pub async fn expired_note_is_dropped(store: Arc<dyn Store>) {
    let node = Driver::new(&store);
    node.post("renewed", "", Some(BRIEF)).await;
    node.post("renewed", "", None).await;
    node.post("brief", "", None).await;
    let seen = node.notes("brief", 0).await[0].version;
    node.post("brief", "", Some(BRIEF)).await;
    eventually("it expired", async || keys(&node.notes("", 0).await) == ["renewed"]).await;
    eventually("it was dropped", async || {
        node.upkeep().await;
        node.export().await.iter().filter(|record| matches!(record, Record::Note(_))).count() == 1
    })
    .await;
    node.post("next", "", None).await;
    assert_eq!(keys(&node.notes("", seen + 1).await), ["next"]);
}

/// A reader that goes on from the last version it saw misses none of the notes that race.
pub async fn racing_notes_are_all_seen(store: Arc<dyn Store>) {
    let posters = race(
        &store,
        |_| {},
        |index, node| async move {
            for round in 0..ROUNDS {
                node.post(&format!("{index}-{round}"), "", None).await;
            }
        },
    );
    let reader = Driver::new(&store);
    let follow = async {
        let (mut seen, mut version) = (BTreeSet::new(), 0);
        while seen.len() < NODES * ROUNDS {
            for note in reader.notes("", version).await {
                version = note.version;
                seen.insert(note.key);
            }
            yield_now().await;
        }
    };
    tokio::join!(posters, timeout(PATIENCE, follow)).1.expect("the reader missed a note");
}
