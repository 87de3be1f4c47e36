//! A node that a test steers.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use matssocket_session::{Fate, Parcel, Position, Undelivered, decode_stored};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::samples::{self, lenient_policy, parcels_of};
use crate::{
    Applied, Batch, ClaimResult, Completion, Effects, EndedSession, Grant, LeasedJob,
    NOTICE_SERVICE, Node, NodeKey, Policy, Purpose, REMOVAL_SERVICE, Reach, Receipt, SessionWrite,
    Store, StoreError, Submission, Submitted, Upkeep, Written,
};

/// How long it takes to conclude that something is never going to happen.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
const ATTEMPTS: usize = 20;

/// One node of a store. It numbers its batches, checks the form of every receipt, and panics where
/// the store fails.
pub struct Driver {
    /// The store.
    pub store: Arc<dyn Store>,
    /// The node.
    pub node: Arc<Node>,
    last_batch: Batch,
}

impl Driver {
    /// A new node, with limits that nothing reaches.
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self::with_policy(store, |_| {})
    }

    /// A new node, with some of those limits changed.
    pub fn with_policy(store: &Arc<dyn Store>, change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = lenient_policy();
        change(&mut policy);
        Self::for_node(store, Node { key: NodeKey(rand::random()), name: "node".into(), policy })
    }

    /// A new node, whose sessions expire as soon as it lets them go.
    pub fn expiring(store: &Arc<dyn Store>) -> Self {
        Self::with_policy(store, |policy| policy.session_lifetime = Duration::ZERO)
    }

    /// Drives a node that has not committed yet.
    pub fn for_node(store: &Arc<dyn Store>, node: Node) -> Self {
        let node = Arc::new(node);
        Self { store: store.clone(), last_batch: Batch::new(node.clone(), 0), node }
    }

    /// Makes the next batch without committing it. [`repeat`](Self::repeat) does that.
    pub fn prepare(&mut self, fill: impl FnOnce(&mut Batch)) -> &Batch {
        self.last_batch = Batch::new(self.node.clone(), self.last_batch.number + 1);
        fill(&mut self.last_batch);
        &self.last_batch
    }

    /// Commits the next batch.
    pub async fn commit(&mut self, fill: impl FnOnce(&mut Batch)) -> Receipt {
        self.prepare(fill);
        self.repeat().await
    }

    /// Offers the last batch until there is a receipt, as a node does after an error.
    ///
    /// The receipt's time is taken out, so that receipts can be compared: see [`now`](Self::now).
    pub async fn repeat(&self) -> Receipt {
        Receipt { now: None, ..self.offer_last().await }
    }

    /// Commits a poll, and tells the store time.
    pub async fn now(&mut self) -> u64 {
        self.prepare(|batch| batch.poll = true);
        self.offer_last().await.now.expect("the receipt was checked")
    }

    async fn offer_last(&self) -> Receipt {
        checked(&self.last_batch, insist("commit", || self.store.commit(&self.last_batch)).await)
    }

    /// Commits one claim.
    pub async fn claim(&mut self, session: &str, purpose: Purpose) -> ClaimResult {
        let claim = samples::claim(session, purpose);
        self.commit(|batch| batch.claims.push(claim)).await.claims.remove(0)
    }

    /// Commits one claim, which must be granted.
    pub async fn grant(&mut self, session: &str, purpose: Purpose) -> Grant {
        match self.claim(session, purpose).await {
            ClaimResult::Granted(grant) => grant,
            refusal => panic!("the claim on {session:?} was answered {refusal:?}"),
        }
    }

    /// Creates sessions for the user `"user"`.
    pub async fn create(&mut self, sessions: &[impl AsRef<str>]) {
        let claim = |session| samples::claim(session, samples::create("user"));
        let claims = sessions.iter().map(AsRef::as_ref).map(claim).collect();
        for result in self.commit(|batch| batch.claims = claims).await.claims {
            assert!(matches!(result, ClaimResult::Granted(_)), "a new session got {result:?}");
        }
    }

    /// Resumes a session of the user `"user"`.
    pub async fn resume(&mut self, session: &str) -> Grant {
        self.grant(session, samples::resume("user")).await
    }

    /// Commits one write, and says whether it passed its fence.
    pub async fn offer(&mut self, write: SessionWrite) -> bool {
        self.commit(|batch| batch.writes.push(write)).await.writes[0]
    }

    /// Commits one write, which must pass its fence.
    pub async fn write(&mut self, write: SessionWrite) -> Receipt {
        let receipt = self.commit(|batch| batch.writes.push(write)).await;
        assert_eq!(receipt.writes, [true], "the write was fenced out");
        receipt
    }

    /// Commits one submission.
    pub async fn submit(&mut self, effects: Effects) -> Receipt {
        self.commit(|batch| batch.submissions.push(effects.into())).await
    }

    /// Commits one submission, and says what became of its mail.
    pub async fn send(&mut self, effects: Effects) -> Vec<Reach> {
        samples::reaches(&self.submit(effects).await).remove(0)
    }

    /// Commits one submission, and says what became of its changes to values.
    pub async fn change(&mut self, effects: Effects) -> Vec<Written> {
        match self.ask(effects.into()).await {
            Submitted::Applied(applied) => applied.values,
            other => panic!("the submission got {other:?}"),
        }
    }

    /// Commits one submission, and says what became of it.
    pub async fn ask(&mut self, submission: Submission) -> Submitted {
        self.commit(|batch| batch.submissions.push(submission)).await.submissions.remove(0)
    }

    /// Asks for these roles, and names those that it then holds, in order.
    pub async fn bid(&mut self, roles: &[&str]) -> Vec<String> {
        let roles = Some(roles.iter().map(|&role| role.into()).collect());
        samples::sorted(self.commit(|batch| batch.roles = roles).await.roles.into_iter().flatten())
    }

    /// Commits one completion, and says whether it passed its fence.
    pub async fn complete(&mut self, completion: Completion) -> bool {
        self.commit(|batch| batch.completions.push(completion)).await.completions[0]
    }

    /// Commits a poll.
    pub async fn poll(&mut self) -> Receipt {
        self.commit(|batch| batch.poll = true).await
    }

    /// Asks for the parcels of one session.
    pub async fn collect(&mut self, session: &str) -> Vec<Parcel> {
        let receipt = self.commit(|batch| batch.collect.push(session.into())).await;
        parcels_of(&receipt, session).to_vec()
    }

    /// Opens a topic, and returns its head.
    pub async fn open(&mut self, topic: &str) -> Position {
        self.commit(|batch| batch.open_topics.push(topic.into())).await.open_topics[0]
    }

    /// Leases free jobs of a service.
    pub async fn search(&mut self, service: &str, room: usize) -> Vec<LeasedJob> {
        let appetite = samples::search(service, room);
        self.commit(|batch| batch.appetites.push(appetite)).await.appetites.remove(0).jobs
    }

    /// Leases all notices.
    pub async fn notices(&mut self) -> Vec<Undelivered> {
        self.news(NOTICE_SERVICE).await
    }

    /// Leases all reports of removals.
    pub async fn removals(&mut self) -> Vec<EndedSession> {
        self.news(REMOVAL_SERVICE).await
    }

    async fn news<T: DeserializeOwned>(&mut self, service: &str) -> Vec<T> {
        let jobs = self.search(service, 1_000_000).await;
        jobs.iter().map(|leased| decode_stored(&leased.job.body).expect("it is readable")).collect()
    }

    /// Leases all notices, and checks their sessions, labels and fates.
    pub async fn expect_notices(&mut self, expected: &[(&str, &str, Fate)]) {
        let expected = expected.iter().map(|(session, label, fate)| Undelivered {
            session: (*session).into(),
            push: samples::push(label),
            fate: fate.clone(),
        });
        assert_eq!(self.notices().await, expected.collect::<Vec<_>>());
    }

    /// Does upkeep, with reaping and a generous limit.
    pub async fn upkeep(&self) -> Upkeep {
        insist("upkeep", || self.store.upkeep(&self.node, true, 1000)).await
    }

    /// Declares this node lapsed.
    pub async fn leave(&self) {
        insist("leave", || self.store.leave(&self.node)).await;
    }
}

/// Waits until `holds` says so, and panics with `what` after two minutes.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "it never happened that {what}");
        sleep(Duration::from_millis(5)).await;
    }
}

/// Lets store time move on by at least a millisecond.
pub async fn tick() {
    sleep(Duration::from_millis(2)).await;
}

/// Tries again while the store is unavailable, but not for ever.
pub(super) async fn insist<T, F>(what: &str, attempt: impl Fn() -> F) -> T
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut attempts = 0;
    loop {
        attempts += 1;
        match attempt().await {
            Ok(answer) => return answer,
            Err(StoreError::Unavailable(_)) if attempts < ATTEMPTS => {}
            Err(error) => panic!("{what} failed: {error}"),
        }
    }
}

fn checked(batch: &Batch, receipt: Receipt) -> Receipt {
    assert_eq!(receipt.writes.len(), batch.writes.len(), "answers to writes");
    assert_eq!(receipt.completions.len(), batch.completions.len(), "answers to completions");
    assert_eq!(receipt.claims.len(), batch.claims.len(), "answers to claims");
    assert_eq!(receipt.open_topics.len(), batch.open_topics.len(), "answers to opened topics");
    assert_eq!(receipt.appetites.len(), batch.appetites.len(), "answers to appetites");
    assert_eq!(receipt.submissions.len(), batch.submissions.len(), "answers to submissions");
    for (Submission { effects, .. }, answer) in batch.submissions.iter().zip(&receipt.submissions) {
        if let Submitted::Applied(Applied { mail, values, .. }) = answer {
            assert_eq!((mail.len(), values.len()), (effects.mail.len(), effects.values.len()));
        }
    }
    assert_eq!(receipt.roles.is_some(), batch.roles.is_some(), "the answer to roles");
    assert!(distinct(receipt.roles.iter().flatten()), "a role is named twice");
    assert!(!batch.poll || receipt.now.is_some(), "a poll was not told the time");
    for (appetite, leases) in batch.appetites.iter().zip(&receipt.appetites) {
        assert!(leases.jobs.len() <= appetite.room, "more jobs than room");
        assert!(leases.jobs.iter().all(|leased| leased.job.service == appetite.service));
    }
    for (session, parcels) in &receipt.parcels {
        assert!(!parcels.is_empty(), "{session} is listed without parcels");
        assert!(parcels.is_sorted_by(|a, b| a.id < b.id), "parcels of {session} are out of order");
    }
    assert!(batch.poll || receipt.evictions.is_empty(), "evictions without a poll");
    assert!(!receipt.mailed_nodes.contains(&batch.node.key), "a node is told of its own mail");
    assert!(distinct(receipt.parcels.iter().map(|(session, _)| session)));
    assert!(distinct(receipt.published.iter().map(|published| &published.topic)));
    assert!(distinct(&receipt.mailed_nodes) && distinct(&receipt.unleased));
    receipt
}

pub(super) fn distinct<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.into_iter().all(|item| seen.insert(item))
}
