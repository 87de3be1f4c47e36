//! Compares all that can be read from two stores.

use std::fmt::Debug;

use matssocket_session::Position;

use super::generator::{LIFETIME_STEP, PARKED_IDS, SERVICES, SESSIONS, TOPICS, USERS, session_id};
use super::ids::Ids;
use crate::SessionFilter;
use crate::conformance::Driver;
use crate::conformance::samples::{FUTURE, sorted};
use crate::conformance::transfer::{assert_same, in_order};
use crate::record::Record;

pub(super) async fn compare(model: &Driver, subject: &Driver, ids: &mut Ids, context: &str) {
    assert_eq!(answers(subject).await, answers(model).await, "{context}");
    let (expected, mut actual) = (timeless(model).await, timeless(subject).await);
    ids.align_records(&expected, &mut actual);
    assert_same(&actual, &expected, context);
}

async fn answers(node: &Driver) -> impl PartialEq + Debug {
    let found = node.upkeep().await;
    let found = [found.orphaned, found.expired, found.due].map(sorted);
    let (mut parked, mut values) = (Vec::new(), Vec::new());
    for session in (0..SESSIONS).map(session_id) {
        values.push(node.values(&session).await);
        for id in 0..PARKED_IDS {
            parked.push(node.parked(&session, id).await);
        }
    }
    let (mut logs, mut present) = (Vec::new(), Vec::new());
    for topic in TOPICS {
        present.push(node.present(topic).await);
        let Some(head) = node.head(topic).await else { continue };
        let recent = Position { offset: head.offset.saturating_sub(7), ..head };
        logs.push((topic, head.offset, node.read_all(topic, recent).await));
    }
    let mut sessions = node.sessions(&SessionFilter::default()).await;
    for session in &mut sessions {
        (session.created_at, session.last_alive_at) = (0, 0);
        // A store may have forgotten the name of a node that has lapsed.
        session.node = session.node.as_ref().map(|_| "".into());
    }
    let mut matches = Vec::new();
    for filter in filters() {
        matches.push(node.matching(&filter).await);
    }
    let depths = node.store.queue_depths(&SERVICES.map(Into::into), 20).await;
    let depths = depths.expect("queue_depths failed");
    (found, node.census().await, parked, values, logs, present, sessions, matches, depths)
}

fn filters() -> [SessionFilter; 5] {
    let any = SessionFilter::default;
    [
        SessionFilter { connected: Some(true), ..any() },
        SessionFilter { expired: Some(true), ..any() },
        SessionFilter { connected: Some(false), expired: Some(false), ..any() },
        SessionFilter { user_id: Some(USERS[0].into()), expired: Some(false), ..any() },
        SessionFilter { min_app_version: Some("1.10".into()), ..any() },
    ]
}

/// An export, with each time that comes from a store's clock as the steps that are left until then.
async fn timeless(node: &Driver) -> Vec<Record> {
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let step = LIFETIME_STEP.as_millis() as u64;
    let blur = |time: &mut u64| {
        if *time < FUTURE {
            *time = (time.saturating_sub(now) + step / 2) / step;
        }
    };
    let mut records = in_order(node.export().await);
    for record in &mut records {
        let times = match record {
            Record::Session(session) => {
                let session = &mut **session;
                let times = [&mut session.offline_since, &mut session.expires_at];
                let times = times.into_iter().chain([&mut session.wake_at]).flatten();
                times.chain([&mut session.created_at]).collect()
            }
            Record::Job(job) => {
                let times = [&mut job.deferred_until, &mut job.stored.dead_at];
                times.into_iter().flatten().chain([&mut job.stored.created_at]).collect()
            }
            Record::Note(note) => {
                note.version = 0;
                note.expires_at.iter_mut().chain([&mut note.posted_at]).collect()
            }
            Record::Topic(topic) => vec![&mut topic.used_at],
            Record::Publication(publication) => vec![&mut publication.published_at],
            Record::Key(key) => vec![&mut key.used_at],
            Record::Counters(_) | Record::Enlisted(_) => Vec::new(),
        };
        times.into_iter().for_each(blur);
    }
    records
}
