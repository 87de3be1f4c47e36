//! The one connection that writes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Connection, Executor, FromRow, SqlSafeStr, SqlStr, SqliteConnection};

use crate::error::{code, primary_code};
use crate::statement::{self, Call, Statement, Value};

/// More statements than this are not joined into one script, of which there would be too many.
const MOST_JOINED: usize = 8;
/// How many instructions SQLite runs before it asks whether to go on.
const INSTRUCTIONS_PER_CHECK: i32 = 10_000;
/// After this long without a commit, the page cache is given back.
const IDLE_AFTER: Duration = Duration::from_millis(250);

/// Queues writes, and sends them in as few trips to the connection's thread as it can.
///
/// A transaction begins only when something is written. Reads need none, since nobody else changes
/// what they see. Any future here may be dropped; [`outcome`](Self::outcome) and
/// [`roll_back`](Self::roll_back) then put things right.
pub(crate) struct Link {
    /// `None` during a commit, and once closed.
    connection: Option<SqliteConnection>,
    /// Kept here rather than by the caller, so that its outcome is never lost.
    committing: Option<BoxFuture<'static, (SqliteConnection, sqlx::Result<Committed>)>>,
    queue: Vec<Call>,
    may_be_in_transaction: bool,
    rows_vanished: bool,
    /// The latest commit, unless the cache has been given back since.
    committed_at: Option<Instant>,
    switches: Arc<Switches>,
}

/// A commit that succeeded.
#[derive(Clone, Copy)]
pub(crate) struct Committed {
    /// A statement that should have changed every row did not.
    pub(crate) rows_vanished: bool,
}

/// Read by SQLite's hooks.
#[derive(Default)]
struct Switches {
    /// Some errors end a transaction. The application's later statements must not then commit one
    /// by one.
    refuse_commits: AtomicBool,
    /// Stops a statement that nobody waits for.
    interrupt: AtomicBool,
}

/// Statements that go to the connection together.
struct Script {
    sql: SqlStr,
    values: Vec<Value>,
    /// For each statement, how many rows it should change.
    expected: Vec<Option<usize>>,
}

impl Link {
    pub(crate) async fn new(mut connection: SqliteConnection) -> sqlx::Result<Self> {
        let switches = Arc::new(Switches::default());
        let (for_commits, for_progress) = (switches.clone(), switches.clone());
        let mut handle = connection.lock_handle().await?;
        handle.set_commit_hook(move || !for_commits.refuse_commits.load(SeqCst));
        handle.set_progress_handler(INSTRUCTIONS_PER_CHECK, move || {
            !for_progress.interrupt.load(SeqCst)
        });
        drop(handle);
        Ok(Self {
            connection: Some(connection),
            committing: None,
            queue: Vec::new(),
            may_be_in_transaction: false,
            rows_vanished: false,
            committed_at: None,
            switches,
        })
    }

    pub(crate) fn connection(&mut self) -> sqlx::Result<&mut SqliteConnection> {
        self.connection.as_mut().ok_or(sqlx::Error::PoolClosed)
    }

    pub(crate) fn peek_connection(&self) -> Option<&SqliteConnection> {
        self.connection.as_ref()
    }

    /// Queues a statement, unless there are no rows.
    pub(crate) fn write<const WIDTH: usize>(
        &mut self,
        statement: &'static Statement,
        rows: impl IntoIterator<Item = [Value; WIDTH]>,
    ) {
        self.queue.append(&mut statement.calls(rows));
    }

    /// Runs a query behind all that is queued, unless there are no rows.
    pub(crate) fn read<T, const WIDTH: usize>(
        &mut self,
        statement: &'static Statement,
        rows: impl IntoIterator<Item = [Value; WIDTH]>,
    ) -> BoxFuture<'_, sqlx::Result<Vec<T>>>
    where
        T: for<'r> FromRow<'r, SqliteRow> + Send + Unpin + 'static,
    {
        let calls = statement.calls(rows);
        Box::pin(async move {
            if !calls.is_empty() {
                self.flush().await?;
            }
            statement::fetch(self.connection()?, calls).await
        })
    }

    /// Opens a transaction for the application's statements.
    pub(crate) async fn lend(&mut self) -> sqlx::Result<()> {
        self.may_be_in_transaction = true;
        self.switches.refuse_commits.store(true, SeqCst);
        // Through sqlx, so that the application's own `begin` makes a savepoint. We end it, which
        // sqlx notices at the next `begin`.
        std::mem::forget(self.connection()?.begin_with("BEGIN IMMEDIATE").await?);
        Ok(())
    }

    /// Sends all that is queued but the last step, which [`outcome`](Self::outcome) then takes.
    pub(crate) async fn prepare_commit(&mut self) -> sqlx::Result<()> {
        let queue = &mut self.queue;
        let script = match queue.len() {
            0 if !self.may_be_in_transaction => return Ok(()),
            1 if !self.may_be_in_transaction => Script::from(queue.remove(0)),
            ..=MOST_JOINED if !self.may_be_in_transaction && queue.iter().all(Script::can_join) => {
                Script::transaction(queue.drain(..))
            }
            _ => {
                self.flush().await?;
                Script::plain("COMMIT")
            }
        };
        let mut connection = self.connection.take().ok_or(sqlx::Error::PoolClosed)?;
        self.may_be_in_transaction = true;
        self.switches.refuse_commits.store(false, SeqCst);
        self.committing = Some(Box::pin(async move {
            let result = script.run(&mut connection).await;
            (connection, result.map(|rows_vanished| Committed { rows_vanished }))
        }));
        Ok(())
    }

    /// Finishes the commit that was prepared.
    ///
    /// An error means that it did not happen. In WAL mode a commit takes effect when the log's
    /// index is updated, after everything that can fail. Frames that it left in the log could come
    /// back only through a crash before the next commit overwrites them, and no node survives that.
    pub(crate) async fn outcome(&mut self) -> sqlx::Result<Committed> {
        let Some(committing) = &mut self.committing else {
            return Ok(Committed { rows_vanished: false });
        };
        let (connection, result) = committing.await;
        (self.connection, self.committing) = (Some(connection), None);
        let rows_vanished = result?.rows_vanished | std::mem::take(&mut self.rows_vanished);
        self.may_be_in_transaction = false;
        self.committed_at = Some(Instant::now());
        Ok(Committed { rows_vanished })
    }

    /// Frees the page cache if nothing has been written for a while.
    pub(crate) async fn shrink_if_idle(&mut self) -> sqlx::Result<()> {
        if self.committed_at.take_if(|at| at.elapsed() >= IDLE_AFTER).is_some() {
            self.connection()?.execute("PRAGMA shrink_memory").await?;
        }
        Ok(())
    }

    /// Drops what is queued, and starts to roll back without waiting.
    pub(crate) fn abandon(&mut self) {
        self.queue.clear();
        if let Some(connection) = self.connection.as_mut().filter(|_| self.may_be_in_transaction) {
            self.switches.interrupt.store(true, SeqCst);
            // The first poll hands it to the connection's thread. `roll_back` makes sure.
            connection.execute("ROLLBACK").now_or_never();
        }
    }

    /// Makes sure that no transaction is open.
    pub(crate) async fn roll_back(&mut self) -> sqlx::Result<()> {
        if self.may_be_in_transaction {
            self.connection()?.ping().await?;
            self.switches.interrupt.store(false, SeqCst);
            match self.connection()?.execute("ROLLBACK").await {
                // The generic code says that there was none.
                Err(error) if primary_code(&error) != Some(code::ERROR) => return Err(error),
                _ => self.switches.refuse_commits.store(false, SeqCst),
            }
            (self.may_be_in_transaction, self.rows_vanished) = (false, false);
        }
        Ok(())
    }

    pub(crate) async fn close(&mut self) -> sqlx::Result<()> {
        self.connection.take().ok_or(sqlx::Error::PoolClosed)?.close().await
    }

    pub(crate) async fn flush(&mut self) -> sqlx::Result<()> {
        for call in std::mem::take(&mut self.queue) {
            if !std::mem::replace(&mut self.may_be_in_transaction, true) {
                Script::plain("BEGIN IMMEDIATE").run(self.connection()?).await?;
            }
            self.rows_vanished |= Script::from(call).run(self.connection()?).await?;
        }
        Ok(())
    }
}

impl Script {
    fn plain(sql: &'static str) -> Self {
        Self { sql: sql.into_sql_str(), values: Vec::new(), expected: vec![None] }
    }

    /// sqlx hands the parameters to the statements in turn, so none may be left unbound, and a
    /// numbered one would be taken from the start of the script.
    fn can_join(call: &Call) -> bool {
        call.rows == 1 && !call.sql.contains("?1")
    }

    fn transaction(calls: impl Iterator<Item = Call>) -> Self {
        let (mut sql, mut values, mut expected) = (vec!["BEGIN IMMEDIATE"], Vec::new(), vec![None]);
        for mut call in calls {
            sql.push(call.sql);
            values.append(&mut call.values);
            expected.push(call.changes_every_row.then_some(call.rows));
        }
        sql.push("COMMIT");
        expected.push(None);
        Self { sql: AssertSqlSafe(sql.join(";")).into_sql_str(), values, expected }
    }

    /// Says whether rows have vanished.
    async fn run(self, connection: &mut SqliteConnection) -> sqlx::Result<bool> {
        let query = sqlx::query_with(self.sql, statement::arguments(self.values)?);
        let mut results = connection.execute_many(query);
        let mut rows_vanished = false;
        for expected in self.expected {
            // The results just stop if the connection's thread dies.
            let result = results.try_next().await?.ok_or(sqlx::Error::WorkerCrashed)?;
            rows_vanished |= expected.is_some_and(|rows| result.rows_affected() < rows as u64);
        }
        Ok(rows_vanished)
    }
}

impl From<Call> for Script {
    fn from(call: Call) -> Self {
        let expected = vec![call.changes_every_row.then_some(call.rows)];
        Self { sql: call.sql.into_sql_str(), values: call.values, expected }
    }
}
