//! What a [`Driver`] does outside batches.

use std::time::Duration;

use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Position;

use super::Driver;
use super::driver::insist;
use crate::record::Record;
use crate::{
    Census, JobId, Note, Publication, SessionFilter, StoredJob, StoredSession, StoredTopic,
    TopicRead,
};

/// Lists are read in pages this short, so that every test of one tests its paging.
const PAGE: usize = 3;

impl Driver {
    /// Counts what is stored.
    pub async fn census(&self) -> Census {
        self.store.census().await.expect("census failed")
    }

    /// Reads a parked reply.
    pub async fn parked(&self, session: &str, id: u64) -> Option<Bytes> {
        self.store.read_parked(&session.into(), id).await.expect("read_parked failed")
    }

    /// The head of a topic, if it has a log.
    pub async fn head(&self, topic: &str) -> Option<Position> {
        self.store.topic_heads(&[topic.into()]).await.expect("topic_heads failed")[0]
    }

    /// Reads one page of a topic.
    pub async fn read(&self, topic: &str, after: Position, max_bytes: usize) -> TopicRead {
        self.store.read_topic(topic, after, max_bytes).await.expect("read_topic failed")
    }

    /// Reads a topic up to its head. `None` stands for [`TopicRead::Lost`].
    pub async fn read_all(&self, topic: &str, after: Position) -> Option<Vec<Publication>> {
        let mut all = Vec::new();
        loop {
            match self.read(topic, after.advanced(all.len()), 1 << 20).await {
                TopicRead::Entries(page) if page.is_empty() => return Some(all),
                TopicRead::Entries(page) => all.extend(page),
                TopicRead::Lost => return None,
            }
        }
    }

    /// A session, if there is one.
    pub async fn session(&self, id: &str) -> Option<StoredSession> {
        self.store.session(&id.into()).await.expect("session failed")
    }

    /// All sessions that match, which must be as many as the store counts.
    pub async fn sessions(&self, filter: &SessionFilter) -> Vec<StoredSession> {
        let all = all_pages(|last: Option<StoredSession>| async move {
            let page = self.store.sessions(filter, last.as_ref().map(|last| &last.id), PAGE).await;
            page.expect("sessions failed")
        });
        let all = all.await;
        let count = self.store.count_sessions(filter).await.expect("count_sessions failed");
        assert_eq!(count, all.len() as u64, "the count of {filter:?}");
        all
    }

    /// The ids of those.
    pub async fn matching(&self, filter: &SessionFilter) -> Vec<String> {
        self.sessions(filter).await.iter().map(|session| session.id.to_string()).collect()
    }

    /// All values of a session.
    pub async fn values(&self, session: &str) -> Option<Vec<(ByteString, Bytes)>> {
        self.store.values(&session.into(), None).await.expect("values failed")
    }

    /// The sessions that are present at a topic, which must be as many as the store counts.
    pub async fn present(&self, topic: &str) -> Vec<String> {
        let all = all_pages(|last: Option<(SessionId, ByteString)>| async move {
            let page = self.store.presence(topic, last.as_ref().map(|(id, _)| id), PAGE).await;
            page.expect("presence failed")
        });
        let all = all.await;
        let count = self.store.count_presence(topic).await.expect("count_presence failed");
        assert_eq!(count, all.len() as u64, "the count at {topic:?}");
        all.iter().map(|(id, _)| id.to_string()).collect()
    }

    /// All topics that have this prefix.
    pub async fn topics(&self, prefix: &str) -> Vec<StoredTopic> {
        let all = all_pages(|last: Option<StoredTopic>| async move {
            let page = self.store.topics(prefix, last.as_ref().map(|last| &*last.name), PAGE).await;
            page.expect("topics failed")
        });
        all.await
    }

    /// A job, if there is one.
    pub async fn job(&self, id: JobId) -> Option<StoredJob> {
        self.store.job(id).await.expect("job failed")
    }

    /// All dead jobs, of one service or of all.
    pub async fn dead_jobs(&self, service: Option<&str>) -> Vec<StoredJob> {
        let all = all_pages(|last: Option<StoredJob>| async move {
            let page = self.store.dead_jobs(service, last.map(|last| last.id), PAGE).await;
            page.expect("dead_jobs failed")
        });
        all.await
    }

    /// Revives a job, and says whether it was dead.
    pub async fn revive(&self, id: JobId) -> bool {
        self.store.revive_job(id).await.expect("revive_job failed")
    }

    /// Discards a job, and says whether it was dead.
    pub async fn discard(&self, id: JobId) -> bool {
        self.store.discard_job(id).await.expect("discard_job failed")
    }

    /// The depth of a service's queue.
    pub async fn depth(&self, service: &str) -> u64 {
        self.store.queue_depths(&[service.into()], u64::MAX).await.expect("queue_depths failed")[0]
    }

    /// Posts a note.
    pub async fn post(&self, key: &str, value: &str, lifetime: Option<Duration>) {
        insist("post", || self.store.post(key, value.to_owned().into(), lifetime)).await;
    }

    /// Reads notes, which must be in order.
    pub async fn notes(&self, prefix: &str, after_version: u64) -> Vec<Note> {
        let notes = self.store.notes(prefix, after_version).await.expect("notes failed");
        let versions = [after_version].into_iter().chain(notes.iter().map(|note| note.version));
        assert!(versions.is_sorted_by(|a, b| a < b), "{notes:?} after {after_version}");
        notes
    }

    /// All that the store holds.
    pub async fn export(&self) -> Vec<Record> {
        let mut records = Vec::new();
        self.store.export_records(&mut records).await.expect("export_records failed");
        records
    }

    /// Imports records.
    pub async fn import(&self, records: Vec<Record>) {
        self.store.import_records(&mut records.into_iter()).await.expect("import_records failed");
    }
}

async fn all_pages<T: Clone + PartialEq, F: Future<Output = Vec<T>>>(
    page_after: impl Fn(Option<T>) -> F,
) -> Vec<T> {
    let mut all = Vec::new();
    loop {
        let page = page_after(all.last().cloned()).await;
        assert!(page.len() <= PAGE, "a page is longer than its limit");
        assert!(all.last().is_none_or(|last| !page.contains(last)), "a page repeats an item");
        if page.is_empty() {
            return all;
        }
        all.extend(page);
    }
}
