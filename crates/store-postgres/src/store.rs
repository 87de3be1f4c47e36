//! The store itself.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Position;
use matssocket_store::record::{RecordSink, RecordSource};
use matssocket_store::{
    Batch, Census, JobId, Node, Note, Receipt, SessionFilter, Store, StoreError, StoredJob,
    StoredSession, StoredTopic, TopicRead, Upkeep,
};
use sqlx::PgPool;

use crate::commit::Committer;
use crate::error::{is_lost_race, unavailable, within};
use crate::link::Links;
use crate::options::PostgresOptions;
use crate::route::{LONG_TASK, Route};
use crate::tables::{listing, nodes, notes, parked, presence, queues, topics, values};
use crate::vacuum::Vacuum;
use crate::{export, import, upkeep};

/// A [`Store`] and a [`TransactionalStore`](matssocket_store::TransactionalStore) on PostgreSQL.
///
/// It opens connections as it needs them: one for each node that commits through it, up to four for
/// reads and upkeep, two for listings, and those of the application's [pool](Self::pool).
pub struct PostgresStore {
    pub(crate) route: Arc<Route>,
    pool: PgPool,
    committer: Committer,
    readers: Arc<Links>,
    /// Apart from the readers, so that operators' scans never hold up traffic.
    scanners: Links,
    vacuum: Vacuum,
}

const READERS: usize = 4;
const SCANNERS: usize = 2;

impl PostgresStore {
    /// Connects with the default [options](PostgresOptions), and migrates the schema.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::connect_with(PostgresOptions::new(url)).await
    }

    /// Connects, and checks or migrates the schema.
    ///
    /// It fails with [`StoreError::Unavailable`] if a later try may succeed, and otherwise with
    /// [`StoreError::Setup`].
    pub async fn connect_with(options: PostgresOptions) -> Result<Self, StoreError> {
        let (route, pool) = Route::open(&options).await?;
        let route = Arc::new(route);
        let readers = Arc::new(Links::new(route.clone(), READERS));
        let (committer, vacuum) = (Committer::new(route.clone()), Vacuum::new(readers.clone()));
        let scanners = Links::new(route.clone(), SCANNERS);
        Ok(Self { route, pool, committer, readers, scanners, vacuum })
    }

    /// The application's connections, with the database's own default settings.
    /// [`begin`](matssocket_store::TransactionalStore::begin) takes one of these.
    ///
    /// Behind a pooler without prepared statements, run every statement inside a transaction: sqlx
    /// parses and executes it in separate exchanges, which must reach the same server connection.
    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    /// The name of the schema that holds the tables and the SQL functions.
    pub fn schema(&self) -> &str {
        self.route.schema.as_str()
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        within(self.route.timeout, work).await.map_err(unavailable)
    }
}

/// Runs statements that need not share a transaction. A closure could not lend `db` to a future that
/// is known to be `Send`.
macro_rules! on_link {
    ($store:ident, |$db:ident| $work:expr) => {
        $store
            .in_time(async {
                let mut link = $store.readers.statements().await?;
                let $db = &mut *link;
                let result = $work.await?;
                link.finish(result).await
            })
            .await
    };
}

/// Runs a transaction whose time may grow with the data.
macro_rules! on_slow_link {
    ($store:ident, |$db:ident| $work:expr) => {
        within(LONG_TASK, async {
            let mut link = $store.scanners.transaction(1).await?;
            let $db = &mut *link;
            let result = $work.await?;
            link.finish(result).await
        })
        .await
        .map_err(unavailable)
    };
}

#[async_trait]
impl Store for PostgresStore {
    async fn commit(&self, batch: &Batch) -> Result<Receipt, StoreError> {
        self.committer.commit(batch).await
    }

    async fn read_parked(&self, session: &SessionId, id: u64) -> Result<Option<Bytes>, StoreError> {
        on_link!(self, |db| parked::read(db, session, id))
    }

    async fn read_topic(
        &self,
        topic: &str,
        after: Position,
        max_bytes: usize,
    ) -> Result<TopicRead, StoreError> {
        Ok(on_link!(self, |db| topics::read(db, topic, after, max_bytes))??)
    }

    async fn topic_heads(
        &self,
        topics: &[ByteString],
    ) -> Result<Vec<Option<Position>>, StoreError> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        on_link!(self, |db| topics::heads(db, topics))
    }

    async fn upkeep(&self, node: &Node, reap: bool, limit: usize) -> Result<Upkeep, StoreError> {
        let upkeep = self.in_time(upkeep::run(&self.readers, node, reap, limit)).await?;
        self.vacuum.start_if_due();
        Ok(upkeep)
    }

    async fn leave(&self, node: &Node) -> Result<(), StoreError> {
        self.in_time(async {
            let mut link = self.readers.transaction(1).await?;
            nodes::leave(&mut link, node.key).await?;
            link.finish(()).await
        })
        .await?;
        self.committer.forget(node.key);
        Ok(())
    }

    async fn session(&self, id: &SessionId) -> Result<Option<StoredSession>, StoreError> {
        on_link!(self, |db| listing::one(db, id))
    }

    async fn sessions(
        &self,
        filter: &SessionFilter,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<StoredSession>, StoreError> {
        on_slow_link!(self, |db| listing::page(db, filter, after, limit))
    }

    async fn count_sessions(&self, filter: &SessionFilter) -> Result<u64, StoreError> {
        on_slow_link!(self, |db| listing::total(db, filter))
    }

    async fn values(
        &self,
        session: &SessionId,
        key: Option<&str>,
    ) -> Result<Option<Vec<(ByteString, Bytes)>>, StoreError> {
        on_link!(self, |db| values::read(db, session, key))
    }

    async fn update_everywhere(&self, key: &str, value: Bytes) -> Result<u64, StoreError> {
        let (mut total, mut after) = (0, None::<String>);
        loop {
            let (updated, last) =
                match on_link!(self, |db| values::update_some(db, key, &value, after.as_deref())) {
                    Err(StoreError::Unavailable(cause))
                        if cause.downcast_ref().is_some_and(is_lost_race) =>
                    {
                        continue;
                    }
                    step => step?,
                };
            (total, after) = (total + updated.cast_unsigned(), last);
            if after.is_none() {
                return Ok(total);
            }
        }
    }

    async fn presence(
        &self,
        topic: &str,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<(SessionId, ByteString)>, StoreError> {
        on_link!(self, |db| presence::list(db, topic, after, limit))
    }

    async fn count_presence(&self, topic: &str) -> Result<u64, StoreError> {
        on_link!(self, |db| presence::count(db, topic))
    }

    async fn topics(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<StoredTopic>, StoreError> {
        on_link!(self, |db| topics::list(db, prefix, after, limit))
    }

    async fn job(&self, id: JobId) -> Result<Option<StoredJob>, StoreError> {
        on_link!(self, |db| queues::one(db, id))
    }

    async fn dead_jobs(
        &self,
        service: Option<&str>,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<StoredJob>, StoreError> {
        on_link!(self, |db| queues::dead(db, service, after, limit))
    }

    async fn revive_job(&self, id: JobId) -> Result<bool, StoreError> {
        on_link!(self, |db| queues::revive(db, id))
    }

    async fn discard_job(&self, id: JobId) -> Result<bool, StoreError> {
        on_link!(self, |db| queues::discard(db, id))
    }

    async fn queue_depths(
        &self,
        services: &[ByteString],
        cap: u64,
    ) -> Result<Vec<u64>, StoreError> {
        on_link!(self, |db| queues::depths(db, services, cap))
    }

    async fn post(
        &self,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<(), StoreError> {
        on_link!(self, |db| notes::post(db, key, &value, lifetime))
    }

    async fn notes(&self, prefix: &str, after_version: u64) -> Result<Vec<Note>, StoreError> {
        on_link!(self, |db| notes::list(db, prefix, after_version))
    }

    async fn export_records(&self, sink: &mut dyn RecordSink) -> Result<(), StoreError> {
        export::run(&self.scanners, sink).await
    }

    async fn import_records(&self, source: &mut dyn RecordSource) -> Result<(), StoreError> {
        import::run(&self.scanners, source).await
    }

    async fn census(&self) -> Result<Census, StoreError> {
        on_slow_link!(self, |db| upkeep::census(db))
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn close(&self) {
        self.vacuum.stop();
        let all = async {
            tokio::join!(
                self.committer.close(),
                self.readers.close(),
                self.scanners.close(),
                self.pool.close()
            )
        };
        // The pool waits for transactions that the application still has open.
        if tokio::time::timeout(self.route.timeout, all).await.is_err() {
            tracing::warn!(
                "some connections to PostgreSQL were still in use when the store closed"
            );
        }
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore")
            .field("schema", &self.schema())
            .field("pooled", &self.route.pooled)
            .field("prepared_statements", &self.route.prepared)
            .finish_non_exhaustive()
    }
}
