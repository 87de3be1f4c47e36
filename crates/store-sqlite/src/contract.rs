//! The store contract, method by method. The work is done in a file for each subject.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Position;
use matssocket_store::plan::later;
use matssocket_store::record::{RecordSink, RecordSource};
use matssocket_store::{
    Batch, Census, JobId, Node, Note, Receipt, SessionFilter, Store, StoreError, StoredJob,
    StoredSession, StoredTopic, TopicRead, Upkeep,
};

use crate::error::unavailable;
use crate::{SqliteStore, clock, commit, export, import, jobs, notes, reads, sessions, upkeep};

/// How long `close` waits for the application to give back the pool's connections.
const POOL_GRACE: Duration = Duration::from_secs(5);

impl SqliteStore {
    async fn unbury(&self, id: JobId, revive: bool) -> Result<bool, StoreError> {
        let mut turn = self.turn().await?;
        let found = jobs::unbury(&mut turn.link, id, revive).await.map_err(unavailable)?;
        turn.commit(|_, _| {}).await.map(|()| found).map_err(unavailable)
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn commit(&self, batch: &Batch) -> Result<Receipt, StoreError> {
        let mut turn = self.turn().await?;
        let receipt = match turn.known.roster.repeated(batch)? {
            Some(receipt) => Ok(Receipt { now: Some(clock::now()), ..receipt }),
            None => commit::commit(&mut turn, batch, self.enlisting.load(SeqCst)).await,
        };
        self.note_nodes(&turn.known.roster);
        if batch.poll {
            turn.link.shrink_if_idle().await.ok();
        }
        receipt.map_err(unavailable)
    }

    async fn read_parked(&self, session: &SessionId, id: u64) -> Result<Option<Bytes>, StoreError> {
        reads::parked(&self.readers, session, id).await.map_err(unavailable)
    }

    async fn read_topic(
        &self,
        topic: &str,
        after: Position,
        max_bytes: usize,
    ) -> Result<TopicRead, StoreError> {
        reads::topic(&self.readers, topic, after, max_bytes).await
    }

    async fn topic_heads(
        &self,
        topics: &[ByteString],
    ) -> Result<Vec<Option<Position>>, StoreError> {
        reads::heads(&self.readers, topics).await.map_err(unavailable)
    }

    async fn upkeep(&self, node: &Node, reap: bool, limit: usize) -> Result<Upkeep, StoreError> {
        let mut turn = self.turn().await?;
        let due = upkeep::upkeep(&mut turn, node, reap, limit).await;
        self.note_nodes(&turn.known.roster);
        due.map_err(unavailable)
    }

    async fn leave(&self, node: &Node) -> Result<(), StoreError> {
        let mut turn = self.turn().await?;
        let lapsed = upkeep::lapse(&mut turn, node.key).await;
        self.note_nodes(&turn.known.roster);
        lapsed.map_err(unavailable)
    }

    async fn session(&self, id: &SessionId) -> Result<Option<StoredSession>, StoreError> {
        sessions::one(&self.readers, &self.nodes(), id).await.map_err(unavailable)
    }

    async fn sessions(
        &self,
        filter: &SessionFilter,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<StoredSession>, StoreError> {
        sessions::list(&self.readers, &self.nodes(), filter, after, limit)
            .await
            .map_err(unavailable)
    }

    async fn count_sessions(&self, filter: &SessionFilter) -> Result<u64, StoreError> {
        sessions::count(&self.readers, filter).await.map_err(unavailable)
    }

    async fn values(
        &self,
        session: &SessionId,
        key: Option<&str>,
    ) -> Result<Option<Vec<(ByteString, Bytes)>>, StoreError> {
        sessions::values(&self.readers, session, key).await.map_err(unavailable)
    }

    async fn update_everywhere(&self, key: &str, value: Bytes) -> Result<u64, StoreError> {
        let (mut total, mut after) = (0, 0);
        loop {
            let mut turn = self.turn().await?;
            let (count, last) = sessions::update_some(&mut turn.link, key, &value, after)
                .await
                .map_err(unavailable)?;
            if count == 0 {
                return Ok(total);
            }
            turn.commit(|_, _| {}).await.map_err(unavailable)?;
            (total, after) = (total + count, last);
        }
    }

    async fn presence(
        &self,
        topic: &str,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<(SessionId, ByteString)>, StoreError> {
        sessions::present(&self.readers, &self.nodes(), topic, after, limit)
            .await
            .map_err(unavailable)
    }

    async fn count_presence(&self, topic: &str) -> Result<u64, StoreError> {
        sessions::count_present(&self.readers, &self.nodes(), topic).await.map_err(unavailable)
    }

    async fn topics(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<StoredTopic>, StoreError> {
        reads::topics(&self.readers, prefix, after, limit).await.map_err(unavailable)
    }

    async fn job(&self, id: JobId) -> Result<Option<StoredJob>, StoreError> {
        jobs::one(&self.readers, id).await.map_err(unavailable)
    }

    async fn dead_jobs(
        &self,
        service: Option<&str>,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<StoredJob>, StoreError> {
        jobs::dead(&self.readers, service, after, limit).await.map_err(unavailable)
    }

    async fn revive_job(&self, id: JobId) -> Result<bool, StoreError> {
        self.unbury(id, true).await
    }

    async fn discard_job(&self, id: JobId) -> Result<bool, StoreError> {
        self.unbury(id, false).await
    }

    async fn queue_depths(
        &self,
        services: &[ByteString],
        cap: u64,
    ) -> Result<Vec<u64>, StoreError> {
        let snapshot = self.readers.begin().await.map_err(unavailable)?;
        jobs::depths(snapshot, self.turn().await?, services, cap).await.map_err(unavailable)
    }

    async fn post(
        &self,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<(), StoreError> {
        let mut turn = self.turn().await?;
        let (version, posted_at) = (turn.ids.next().cast_unsigned(), clock::now());
        let expires_at = lifetime.map(|lifetime| later(posted_at, lifetime));
        notes::post(
            &mut turn.link,
            &Note { key: key.into(), value, version, posted_at, expires_at },
        );
        turn.commit(|known, _| known.perishables += 1).await.map_err(unavailable)
    }

    async fn notes(&self, prefix: &str, after_version: u64) -> Result<Vec<Note>, StoreError> {
        notes::newer(&self.readers, prefix, after_version).await.map_err(unavailable)
    }

    async fn export_records(&self, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
        export::export(&self.readers, sink).await
    }

    async fn import_records(&self, source: &mut dyn RecordSource) -> Result<(), StoreError> {
        self.enlisting.store(true, SeqCst);
        import::import(&mut *self.turn().await?, source).await
    }

    async fn census(&self) -> Result<Census, StoreError> {
        reads::census(&self.readers).await.map_err(unavailable)
    }

    fn is_shared(&self) -> bool {
        false
    }

    /// Closes the application's [pool](SqliteStore::pool) too, and waits for an open transaction.
    async fn close(&self) {
        self.readers.close().await;
        tokio::time::timeout(POOL_GRACE, self.pool().close()).await.ok();
        // Last, since the last connection moves the log into the file.
        match self.writer.lock().await.close().await {
            Ok(()) | Err(sqlx::Error::PoolClosed) => {}
            Err(error) => tracing::warn!(%error, "the SQLite store did not close cleanly"),
        }
    }
}
