//! Exports and imports.

mod sample;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use matssocket_session::{Letter, Position};
use tokio::time::timeout;

pub use self::sample::{offline_session, sample_records};
use super::Driver;
use super::driver::PATIENCE;
use super::extremes::odd_texts;
use super::samples::*;
use crate::record::{Record, RecordSink, RecordSource};
use crate::{
    Census, Effects, JobId, MemoryStore, NewJob, NodeKey, PreviousOwner, Purpose, Store,
    StoreError, Submitted,
};

/// An export in one order for all stores, and without its counters.
pub fn in_order(mut records: Vec<Record>) -> Vec<Record> {
    let counters = records.extract_if(.., |record| matches!(record, Record::Counters(_)));
    assert_eq!(counters.count(), 1, "an export has one record of counters");
    for (index, record) in records.iter().enumerate() {
        let Record::Topic(topic) = record else { continue };
        let log = records[index + 1..].iter().map_while(|record| match record {
            Record::Publication(entry) if entry.topic == topic.name => Some(entry.offset),
            _ => None,
        });
        assert!(log.eq(topic.floor + 1..=topic.head), "{topic:?} is not followed by its log");
    }
    records.sort_by_cached_key(|record| match record {
        Record::Session(session) => (0, session.id.to_string()),
        Record::Topic(topic) => (1, topic.name.to_string()),
        Record::Publication(publication) => (1, publication.topic.to_string()),
        Record::Job(_) => (2, String::new()),
        Record::Key(key) => (3, key.key.to_string()),
        Record::Note(note) => (4, note.key.to_string()),
        Record::Counters(_) | Record::Enlisted(_) => (5, String::new()),
    });
    records
}

/// Panics with the first record that differs.
pub(super) fn assert_same(actual: &[Record], expected: &[Record], context: &str) {
    for index in 0..actual.len().max(expected.len()) {
        assert_eq!(actual.get(index), expected.get(index), "record {index} {context}");
    }
}

fn memory() -> Driver {
    Driver::new(&(Arc::new(MemoryStore::new()) as Arc<dyn Store>))
}

/// What is imported is exported again unchanged, in whatever order the kinds came.
pub async fn import_is_exported_unchanged(store: Arc<dyn Store>) {
    let node = Driver::new(&store);
    assert_eq!(in_order(node.export().await), []);
    node.import(Vec::new()).await;
    let mut records = sample_records();
    records.rotate_left(3);
    node.import(records).await;
    assert_same(&in_order(node.export().await), &in_order(sample_records()), "of the sample");
}

/// Imported sessions go on where they were, and those that had an owner are orphans.
pub async fn imported_sessions_go_on(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.poll().await;
    node.import(sample_records()).await;
    let found = node.upkeep().await;
    let found = [found.orphaned, found.expired, found.due].map(sorted);
    assert_eq!(found, [&["connected", "held"][..], &["expired"], &["due"]]);
    assert!(node.session("connected").await.expect("a session").node.is_some());
    assert!(node.present("t").await.is_empty());
    assert_eq!(node.send(mail("connected", &["c"])).await, [STORED]);

    let grant = node.resume("connected").await;
    assert_eq!(grant.previous_owner, Some(PreviousOwner { node: NodeKey::NOBODY, lapsed: true }));
    assert_eq!((grant.epoch, grant.created_at, grant.parcels.len()), (8, PAST, 3));
    assert_eq!(grant.journal, ["first", "", "third"]);
    assert_eq!(push_labels(&grant.parcels), ["a", "b", "c"]);
    node.write(write("connected", 8).appending("fourth").collecting(&grant.parcels[..2])).await;
    let grant = node.resume("connected").await;
    assert_eq!((grant.journal.len(), push_labels(&grant.parcels)), (4, vec!["c".into()]));
    assert_eq!(node.parked("connected", 0).await.expect("a reply"), "zero");
    assert_eq!(node.present("t").await, ["connected"]);
    assert_eq!(store.update_everywhere("k", "w".into()).await.expect("update failed"), 1);
    assert_eq!(node.values("connected").await, Some(pairs(&[("", ""), ("k", "w")])));
    node.grant("held", Purpose::Adopt).await;
    assert_eq!(node.grant("due", Purpose::Wake).await.journal, ["only"]);
    assert_eq!(node.census().await.pushes, 4);
}

/// Imported logs, jobs, keys and notes go on too, and new numbers are above the old.
pub async fn imported_numbers_go_on(store: Arc<dyn Store>) {
    let mut node = Driver::with_policy(&store, |policy| policy.key_lifetime = Duration::MAX);
    let mut other = Driver::new(&store);
    node.import(sample_records()).await;
    let floor = Position { generation: u32::MAX, offset: 5 };
    assert_eq!(node.submit(publish("t", &["eight"])).await.published[0].after, floor.advanced(2));
    let log = node.read_all("t", floor).await.expect("a log");
    assert_eq!(publication_labels(&log), ["six", "seven", "eight"]);
    assert_eq!(node.read_all("t", Position { offset: 4, ..floor }).await, None);

    node.submit(jobs(Some(i64::MIN), &["new"])).await;
    assert_eq!(node.depth(SERVICE).await, 5);
    let first = node.search(SERVICE, 1).await.remove(0);
    assert_eq!((first.id, first.attempts), (JobId(10), 2));
    let loose = other.search(SERVICE, 9).await;
    assert_eq!(job_labels(&loose), ["deferred", "revived"]);
    assert!(loose[0].deferred && loose[1].revived);
    let lane = node.search(SERVICE, 9).await;
    assert_eq!(job_labels(&lane), ["second", "third", "new"]);
    assert!(lane[2].id > JobId(900));
    assert!(
        node.complete(forced(JobId(12), Effects::default())).await && node.revive(JobId(3)).await
    );

    assert!(matches!(node.ask(keyed("key", Effects::default())).await, Submitted::Repeated(_)));
    node.post("c", "", None).await;
    assert_eq!((node.notes("", 0).await.len(), node.notes("", 80).await.len()), (3, 1));
}

/// With no counters, new numbers are above those of the records. Enlisted effects are applied.
pub async fn import_needs_no_counters(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    let mut records = in_order(sample_records());
    records.extend(["x", "y"].map(|label| Record::Enlisted(one_of_each("due", label))));
    node.import(records).await;
    node.send(mail("due", &["z"])).await;
    node.poll().await;
    assert_eq!(push_labels(&node.resume("due").await.parcels), ["x", "y", "z"]);
    let leased = node.search(SERVICE, 9).await;
    assert_eq!(job_labels(&leased)[5..], ["x", "y"]);
    assert!(leased[5].id > JobId(22));
    node.post("c", "", None).await;
    assert_eq!(node.notes("", 70).await.len(), 1);
}

/// Fills a store through batches, with odd texts everywhere and more of each kind than fits a page.
async fn fill(node: &mut Driver) {
    let many = (0..1200).map(|n| format!("n{n}"));
    let names: Vec<_> = odd_texts().into_iter().chain(many).collect();
    let claims = names.iter().map(|name| claim(name, create(name)));
    node.commit(|batch| batch.claims.extend(claims)).await;
    let writes = names.iter().enumerate().map(|(index, name)| {
        let key = if name.len() < 100 { name } else { "long" };
        let mut effects = all([publish(name, &["a", name]), publish("all", &[key])]);
        effects.append(letter(user(name), Letter::Push(push_until(name, FUTURE))));
        effects.append(set(name, key, name));
        effects.jobs.push(NewJob { service: name.as_str().into(), ..job(name, Some(1)) });
        let write = write(name, 1).appending(name.clone()).parking(1, name.clone()).joining(name);
        if index % 2 == 0 { write.causing(effects) } else { write.causing(effects).releasing() }
    });
    let keys =
        names.iter().filter(|name| name.len() < 100).map(|name| keyed(name, mail(name, &["m"])));
    node.commit(|batch| {
        batch.writes.extend(writes);
        batch.submissions.extend(keys);
    })
    .await;
    for name in odd_texts() {
        node.post(&name, &name, Some(LONG)).await;
        let job = node.search(&name, 1).await[0].id;
        assert!(
            node.complete(if job.0 % 2 == 0 { failed(job, &name) } else { given_back(job) }).await
        );
    }
}

async fn copy_and_compare(from: &mut Driver, to: &Driver) {
    fill(from).await;
    let records = from.export().await;
    to.import(records.clone()).await;
    assert_eq!(to.census().await, from.census().await);
    assert_same(&in_order(to.export().await), &in_order(records), "of the copy");
}

/// All that batches have left in the store can be moved to the memory store.
pub async fn store_moves_to_memory(store: Arc<dyn Store>) {
    let (mut node, mut copy) = (Driver::new(&store), memory());
    copy_and_compare(&mut node, &copy).await;
    for name in odd_texts() {
        let (moved, kept) =
            (copy.grant(&name, resume(&name)).await, node.grant(&name, resume(&name)).await);
        assert_eq!((moved.journal, moved.created_at), (kept.journal, kept.created_at));
        assert_eq!(letters_of(&moved.parcels), letters_of(&kept.parcels));
        assert_eq!(copy.values(&name).await, node.values(&name).await);
        assert_eq!(copy.head(&name).await, node.head(&name).await);
    }
    assert_eq!(copy.notes("", 0).await, node.notes("", 0).await);
    assert_eq!(copy.dead_jobs(None).await, node.dead_jobs(None).await);
}

/// All that batches have left in the memory store can be moved to the store.
pub async fn memory_moves_to_store(store: Arc<dyn Store>) {
    copy_and_compare(&mut memory(), &Driver::new(&store)).await;
}

/// An export remembers the ids of jobs that are gone.
pub async fn export_keeps_its_counters(store: Arc<dyn Store>) {
    let (mut node, mut copy) = (Driver::new(&store), memory());
    node.submit(jobs(None, &["a", "b"])).await;
    let [a, b] = ids(&node.search(SERVICE, 2).await);
    node.commit(|batch| batch.completions.extend([a, b].map(|job| done(job, Effects::default()))))
        .await;
    copy.import(node.export().await).await;
    copy.submit(jobs(None, &["c"])).await;
    assert!(copy.search(SERVICE, 1).await[0].id > b);
}

/// Commits a batch after the first record, if the store lets it, and fails after `limit`.
struct Meddler<'a> {
    node: &'a Driver,
    records: Vec<Record>,
    limit: usize,
}

#[async_trait]
impl RecordSink for Meddler<'_> {
    async fn put(&mut self, record: Record) -> Result<(), StoreError> {
        if self.records.len() == self.limit {
            return Err(StoreError::Interrupted("the disk is full".into()));
        } else if self.records.is_empty() {
            timeout(PATIENCE, self.node.repeat()).await.expect("a batch waited for an export");
        }
        self.records.push(record);
        Ok(())
    }
}

/// An export is of one moment, holds up no batch, and stops when its sink fails.
pub async fn export_is_of_one_moment(store: Arc<dyn Store>) {
    let mut node = Driver::new(&store);
    node.create(&["s", "t"]).await;
    node.submit(one_of_each("s", "before")).await;
    let before = in_order(node.export().await);
    node.prepare(|batch| {
        batch.writes.push(write("t", 1).ending());
        batch.submissions.push(keyed("key", all([one_of_each("s", "after"), set("s", "k", "v")])));
    });
    let mut sink = Meddler { node: &node, records: Vec::new(), limit: usize::MAX };
    store.export_records(&mut sink).await.expect("export_records failed");
    let (during, after) = (in_order(sink.records), in_order(node.export().await));
    assert!(before != after && (during == before || during == after), "{during:#?}");

    let stopped =
        store.export_records(&mut Meddler { node: &node, records: Vec::new(), limit: 2 }).await;
    assert!(matches!(stopped, Err(StoreError::Interrupted(_))), "{stopped:?}");
    node.write(write("s", 1).replacing("state")).await;
}

/// Fails when its records run out.
struct Truncated(std::vec::IntoIter<Record>);

#[async_trait]
impl RecordSource for Truncated {
    async fn next_record(&mut self) -> Result<Option<Record>, StoreError> {
        self.0.next().map(Some).ok_or_else(|| StoreError::Interrupted("cut short".into()))
    }
}

/// An import whose source fails, or repeats a record, leaves nothing.
pub async fn failed_import_leaves_nothing(store: Arc<dyn Store>) {
    let node = Driver::new(&store);
    let mut records = sample_records();
    records.extend((0..2500).map(|n| Record::Session(offline_session(&n.to_string()).into())));
    let failed = store.import_records(&mut Truncated(records.into_iter())).await;
    assert!(matches!(failed, Err(StoreError::Interrupted(_))), "{failed:?}");
    assert_eq!(in_order(node.export().await), []);

    for repeated in one_of_each_kind() {
        let failed =
            store.import_records(&mut sample_records().into_iter().chain([repeated])).await;
        assert!(matches!(failed, Err(StoreError::Duplicate(_))), "{failed:?}");
    }
    assert_eq!((in_order(node.export().await), node.census().await), (vec![], Census::default()));
    node.import(sample_records()).await;
}

/// A session, a topic with no entries, the last job, a key and a note.
fn one_of_each_kind() -> Vec<Record> {
    let mut records = in_order(sample_records());
    records.retain(|record| match record {
        Record::Session(session) => session.id.as_str() == "held",
        Record::Topic(topic) => topic.floor == topic.head,
        Record::Job(job) => job.stored.id == JobId(22),
        Record::Note(note) => note.key == "a",
        other => matches!(other, Record::Key(_)),
    });
    records
}

/// A store that holds anything at all refuses an import, and stays as it is.
pub async fn import_needs_an_empty_store(store: Arc<dyn Store>) {
    let mut node = Driver::with_policy(&store, |policy| {
        (policy.topic_lifetime, policy.key_lifetime) = (BRIEF, BRIEF);
    });
    let refuses = async |node: &Driver| {
        let before = in_order(node.export().await);
        let refusal = store.import_records(&mut sample_records().into_iter()).await;
        assert!(matches!(refusal, Err(StoreError::NotEmpty)), "{refusal:?} beside {before:?}");
        assert_eq!(in_order(node.export().await), before);
    };
    node.create(&["s"]).await;
    refuses(&node).await;
    node.write(write("s", 1).causing(jobs(None, &["job"])).ending()).await;
    refuses(&node).await;
    let job = node.search(SERVICE, 1).await[0].id;
    node.complete(failed(job, "")).await;
    refuses(&node).await;
    node.discard(job).await;
    for submission in [publish("t", &["p"]).into(), keyed("key", Effects::default())] {
        node.ask(submission).await;
        refuses(&node).await;
        super::eventually("the store was empty", async || {
            node.upkeep().await;
            in_order(node.export().await).is_empty()
        })
        .await;
    }
    node.post("note", "", None).await;
    refuses(&node).await;
}
