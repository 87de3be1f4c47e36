//! Fan-out: each topic that has a subscriber here is read once, encoded once and handed to all.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use matssocket_protocol::{ByteString, DirectJson};
use matssocket_session::{Position, Run, Session};
use matssocket_store::{Publication, Published, StoreError, TopicRead};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::backoff::Backoff;
use crate::core::Core;
use crate::courier::Couriers;
use crate::live::Live;

/// How much of a log is read at a time.
pub(crate) const PAGE_BYTES: usize = 512 * 1024;

/// How much of this node's own publications waits for fan-out. Any more is read back from the log.
const MAX_FRESH_BYTES: usize = 8 * 1024 * 1024;

/// How many heads are asked for at a time.
pub(crate) const HEADS_PER_QUERY: usize = 1_000;

#[derive(Default)]
pub(crate) struct Topics {
    topics: Mutex<BTreeMap<ByteString, Arc<Topic>>>,
    /// Where the round of [`check_heads`](Self::check_heads) has come to.
    last_checked: Mutex<Option<ByteString>>,
}

struct Topic {
    name: ByteString,
    progress: Mutex<Progress>,
    subscribers: Mutex<Subscribers>,
}

#[derive(Default)]
struct Subscribers {
    /// By the number of the connection or follower.
    all: BTreeMap<u64, Subscriber>,
    /// A copy to go through without the lock, kept until somebody joins or leaves.
    copy: Option<Arc<[Subscriber]>>,
}

impl Subscribers {
    fn edit(&mut self) -> &mut BTreeMap<u64, Subscriber> {
        self.copy = None;
        &mut self.all
    }

    fn snapshot(&mut self) -> Arc<[Subscriber]> {
        self.copy.get_or_insert_with(|| self.all.values().cloned().collect()).clone()
    }
}

#[derive(Clone)]
pub(crate) enum Subscriber {
    Session(Arc<Live>),
    /// It reads the log itself.
    Follower(Arc<Notify>),
}

struct Progress {
    /// Everything up to here has been, or is being, handed to the subscribers.
    offered: Position,
    /// The newest position heard of.
    head: Position,
    /// What follows `offered`, as far as this node's own commits have shown it.
    fresh: Vec<Publication>,
    fresh_bytes: usize,
    volatile: Vec<Publication>,
    volatile_bytes: usize,
    pumping: bool,
    opened_at: Instant,
}

impl Topics {
    /// Adds a subscriber that has just learnt `head` from the store, and returns the newest
    /// position that it may not be offered.
    pub(crate) fn join(
        &self,
        core: &Arc<Core>,
        name: &ByteString,
        head: Position,
        connection: u64,
        subscriber: Subscriber,
    ) -> Position {
        let mut topics = self.topics.lock();
        let topic = topics.entry(name.clone()).or_insert_with(|| {
            let progress = Progress {
                offered: head,
                head,
                fresh: Vec::new(),
                fresh_bytes: 0,
                volatile: Vec::new(),
                volatile_bytes: 0,
                pumping: true,
                opened_at: Instant::now(),
            };
            let (name, progress) = (name.clone(), Mutex::new(progress));
            let topic = Arc::new(Topic { name, progress, subscribers: Mutex::default() });
            // Whatever was published since `head` was read found no topic here to tell.
            core.spawn(pump(core.clone(), topic.clone(), true));
            topic
        });
        topic.subscribers.lock().edit().insert(connection, subscriber);
        topic.advance(core, head, |progress| progress.offered)
    }

    pub(crate) fn leave(&self, name: &ByteString, connection: u64) {
        let mut topics = self.topics.lock();
        let Some(topic) = topics.get(name) else { return };
        let mut subscribers = topic.subscribers.lock();
        subscribers.edit().remove(&connection);
        let deserted = subscribers.all.is_empty();
        drop(subscribers);
        if deserted {
            topics.remove(name);
        }
    }

    fn get(&self, name: &ByteString) -> Option<Arc<Topic>> {
        self.topics.lock().get(name).cloned()
    }

    /// Takes what one of this node's commits published.
    pub(crate) fn take_published(&self, core: &Arc<Core>, published: Published) {
        let Some(topic) = self.get(&published.topic) else { return };
        let Published { after, mut entries, .. } = published;
        topic.advance(core, after.advanced(entries.len()), |progress| {
            if after == progress.offered.advanced(progress.fresh.len())
                && progress.fresh_bytes < MAX_FRESH_BYTES
            {
                progress.fresh_bytes += entries.iter().map(Publication::weight).sum::<usize>();
                progress.fresh.append(&mut entries);
            }
        });
    }

    pub(crate) fn take_volatile(
        &self,
        core: &Arc<Core>,
        name: &ByteString,
        publication: Publication,
    ) {
        let Some(topic) = self.get(name) else { return };
        let mut progress = topic.progress.lock();
        if progress.volatile_bytes < MAX_FRESH_BYTES {
            progress.volatile_bytes += publication.weight();
            progress.volatile.push(publication);
            topic.pump_if_due(core, &mut progress);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.topics.lock().len()
    }

    pub(crate) fn hear_of(&self, core: &Arc<Core>, name: &ByteString, head: Position) {
        if let Some(topic) = self.get(name) {
            topic.advance(core, head, |_| ());
        }
    }

    /// Asks the store for the heads of the next `limit` topics of the round, in case a hint was
    /// lost, and keeps those topics from being dropped as idle.
    pub(crate) async fn check_heads(&self, core: &Arc<Core>, limit: usize) {
        let round: Vec<Arc<Topic>> = {
            let (topics, mut last) = (self.topics.lock(), self.last_checked.lock());
            let start = last.take().map_or(Bound::Unbounded, Bound::Excluded);
            let rest = topics.range((start, Bound::Unbounded));
            let all = rest.chain(topics.iter()).take(limit.min(topics.len()));
            let round: Vec<_> = all.map(|(_, topic)| topic.clone()).collect();
            *last = round.last().map(|topic| topic.name.clone());
            round
        };
        for topics in round.chunks(HEADS_PER_QUERY) {
            let stale = topics.iter().filter(|topic| topic.take_reopening(core));
            let stale: Vec<_> = stale.map(|topic| topic.name.clone()).collect();
            if !stale.is_empty() {
                drop(core.queue.open_topics(stale));
            }
            let names: Vec<_> = topics.iter().map(|topic| topic.name.clone()).collect();
            let Ok(heads) = core.store.topic_heads(&names).await else { return };
            for (topic, head) in topics.iter().zip(heads) {
                head.inspect(|head| topic.advance(core, *head, |_| ()));
            }
        }
    }
}

impl Progress {
    fn has_news(&self) -> bool {
        self.offered.is_behind(self.head) || !self.volatile.is_empty()
    }
}

impl Topic {
    /// Notes that the log has come to `head`, and sees to it that the subscribers get there.
    fn advance<R>(
        self: &Arc<Self>,
        core: &Arc<Core>,
        head: Position,
        also: impl FnOnce(&mut Progress) -> R,
    ) -> R {
        let mut progress = self.progress.lock();
        progress.head.advance_to(head);
        let result = also(&mut progress);
        self.pump_if_due(core, &mut progress);
        result
    }

    fn pump_if_due(self: &Arc<Self>, core: &Arc<Core>, progress: &mut Progress) {
        if progress.has_news() && !std::mem::replace(&mut progress.pumping, true) {
            core.spawn(pump(core.clone(), self.clone(), false));
        }
    }

    fn hand_out(&self, core: &Arc<Core>, offer: impl Fn(&mut Session)) {
        let subscribers = self.subscribers.lock().snapshot();
        let mut couriers = Couriers::new(core);
        for subscriber in &*subscribers {
            match subscriber {
                Subscriber::Follower(news) => news.notify_one(),
                Subscriber::Session(live) => {
                    if let Some(wire) = live.offer(&offer) {
                        couriers.add(wire);
                    }
                }
            }
        }
    }

    fn take_reopening(&self, core: &Core) -> bool {
        let mut progress = self.progress.lock();
        let due = progress.opened_at.elapsed() > core.node.policy.topic_lifetime / 4;
        if due {
            progress.opened_at = Instant::now();
        }
        due
    }
}

/// Brings a topic's subscribers up to its head. One runs per topic at a time, which keeps order.
async fn pump(core: Arc<Core>, topic: Arc<Topic>, mut must_read: bool) {
    loop {
        let (after, heard, fresh, volatile) = {
            let mut progress = topic.progress.lock();
            if !must_read && !progress.has_news() {
                progress.pumping = false;
                return;
            }
            let (after, fresh) = (progress.offered, std::mem::take(&mut progress.fresh));
            (progress.fresh_bytes, progress.volatile_bytes) = (0, 0);
            progress.offered = after.advanced(fresh.len());
            (after, progress.head, fresh, std::mem::take(&mut progress.volatile))
        };
        let (runs, end) = if fresh.is_empty() && (must_read || after.is_behind(heard)) {
            catch_up(&core, &topic, after, heard).await
        } else {
            let end = after.advanced(fresh.len());
            (encode(&topic.name, after, fresh), end)
        };
        must_read = false;
        let volatile = Run::encode_volatile(&topic.name, end, volatile.into_iter().map(parts));

        if end != after || !volatile.is_empty() {
            topic.hand_out(&core, |session| {
                session.handle_published(&topic.name, &runs, end);
                for envelopes in &volatile {
                    session.handle_volatile(&topic.name, end, envelopes);
                }
            });
        }
        tokio::task::yield_now().await;
    }
}

/// Reads the next page of the log, and says where that ends.
async fn catch_up(
    core: &Core,
    topic: &Topic,
    after: Position,
    heard: Position,
) -> (Vec<Run>, Position) {
    let (end, runs) = match read(core, &topic.name, after).await {
        Ok(runs) => (runs.last().map_or(after, Run::end), runs),
        Err(head) => (head, Vec::new()),
    };
    let mut progress = topic.progress.lock();
    // The store has shown what it has, whatever was heard before. This also ends the pump when a
    // hint was about another log of the same name.
    if end == after && progress.head == heard || progress.head.generation != end.generation {
        progress.head = end;
    }
    // What arrived during the read follows `after`, so it is only of use if that stands.
    if end != after {
        progress.offered = end;
        progress.fresh.clear();
    }
    (runs, end)
}

pub(crate) async fn read(
    core: &Core,
    topic: &ByteString,
    after: Position,
) -> Result<Vec<Run>, Position> {
    Ok(encode(topic, after, read_entries(core, topic, after).await?))
}

/// What follows `after` or, if the log cannot continue from there, its head. It waits for a store
/// that is down.
pub(crate) async fn read_entries(
    core: &Core,
    topic: &ByteString,
    after: Position,
) -> Result<Vec<Publication>, Position> {
    let mut backoff = Backoff::STORE;
    loop {
        match core.store.read_topic(topic, after, PAGE_BYTES).await {
            Ok(TopicRead::Entries(entries)) => return Ok(entries),
            Ok(TopicRead::Lost) | Err(StoreError::Format(_)) => {
                if let Ok(heads) = core.queue.open_topics(vec![topic.clone()]).await {
                    return Err(heads[0]);
                }
            }
            Err(error) => tracing::debug!(%error, ?topic, "a topic's log could not be read"),
        }
        backoff.wait(&*core.environment).await;
    }
}

fn encode(topic: &ByteString, after: Position, entries: Vec<Publication>) -> Vec<Run> {
    Run::encode(topic, after, entries.into_iter().map(parts))
}

fn parts(publication: Publication) -> (ByteString, DirectJson) {
    (publication.trace_id, publication.payload)
}
