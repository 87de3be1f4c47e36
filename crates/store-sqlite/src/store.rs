//! The store, and how it is opened.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use matssocket_store::StoreError;
use matssocket_store::plan::Roster;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, SqlitePool};
use tokio::sync::Mutex;

use crate::error::{self, code, unavailable};
use crate::file::{self, FileLock, cannot_open};
use crate::nodes::Nodes;
use crate::schema::{self, SchemaError};
use crate::writer::{Turn, Writer};

const READERS: u32 = 4;

/// A store in one SQLite file, for the nodes of one process.
///
/// The file is in WAL mode and every commit is synced. The store's tables all start with
/// `matssocket_`, so the application can keep its own beside them. SQLite adds `FILE-wal` and
/// `FILE-shm`, and the store `FILE-lock`; they need a local file system.
///
/// Opening the file proves that all nodes that used it before are dead, so they lapse at once. A
/// node must not go on to a store that was opened later: give it a new key.
pub struct SqliteStore {
    path: PathBuf,
    pub(crate) writer: Arc<Mutex<Writer>>,
    /// Apart from the application's pool, which it may exhaust.
    pub(crate) readers: SqlitePool,
    pool: SqlitePool,
    /// Until something is enlisted, only polls need to look for it.
    pub(crate) enlisting: AtomicBool,
    nodes: parking_lot::Mutex<Arc<Nodes>>,
}

impl SqliteStore {
    /// Opens the store in the file at `path`, and brings its tables up to date. A missing file is
    /// created, readable by its owner only.
    ///
    /// # Errors
    ///
    /// [`StoreError::Setup`] if the directory does not exist, the file is no database, another
    /// store has it open under any name, or a newer release has made it incompatible.
    /// [`StoreError::Unavailable`] if trying again may help.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let given = path.as_ref();
        let (path, lock) = FileLock::acquire(given)?;
        Self::open_locked(path, lock).await.map_err(|error| match error {
            SchemaError::Sql(error) if error::primary_code(&error) == Some(code::NOTADB) => {
                cannot_open(given, "the file is not an SQLite database")
            }
            SchemaError::Sql(error) if error::is_transient(&error) => {
                StoreError::Unavailable(cannot_open(given, error).into())
            }
            error => cannot_open(given, error),
        })
    }

    /// [Opens](Self::open) the store at `sqlite://FILE`. `FILE` is taken as it stands:
    /// `sqlite://data/app.db` is relative, and `sqlite:///var/lib/app.db` absolute.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::open(file::path_of_url(url)?).await
    }

    /// Connections to the file for the application, with the same durability as the store's.
    ///
    /// They read without waiting. A write waits in SQLite's busy handler for up to five seconds,
    /// and under heavy traffic may never get its turn: write through
    /// [`begin`](matssocket_store::TransactionalStore::begin), which takes turns with the store.
    pub fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// The canonical path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The connections that the store reads on, for tests that count their work.
    #[doc(hidden)]
    pub fn readers(&self) -> &SqlitePool {
        &self.readers
    }

    async fn open_locked(path: PathBuf, lock: FileLock) -> Result<Self, SchemaError> {
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .synchronous(SqliteSynchronous::Full)
            // Without it, a sync on macOS stops at the drive's cache.
            .pragma("fullfsync", "ON");
        let mut connection = for_writer(options.clone()).connect().await?;
        schema::migrate(&mut connection).await?;
        schema::forget_statistics(&mut connection).await?;
        let enlisted = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM matssocket_enlisted)");
        let enlisting = AtomicBool::new(enlisted.fetch_one(&mut connection).await?);

        // A reader's thread runs ahead by this many rows, which a read of a topic may not want.
        let for_readers = options.clone().read_only(true).row_buffer_size(16);
        let pool = || SqlitePoolOptions::new().test_before_acquire(false);
        Ok(Self {
            path,
            writer: Arc::new(Mutex::new(Writer::new(connection, lock).await?)),
            readers: pool().max_connections(READERS).connect_lazy_with(for_readers),
            pool: pool().connect_lazy_with(options),
            enlisting,
            nodes: Default::default(),
        })
    }

    pub(crate) fn nodes(&self) -> Arc<Nodes> {
        self.nodes.lock().clone()
    }

    pub(crate) fn note_nodes(&self, roster: &Roster) {
        let mut nodes = self.nodes.lock();
        if let Some(updated) = nodes.updated(roster) {
            *nodes = Arc::new(updated);
        }
    }

    pub(crate) async fn turn(&self) -> Result<Turn, StoreError> {
        Turn::take(&self.writer).await.map_err(|error| match error {
            sqlx::Error::PoolClosed => StoreError::Unavailable("it has been closed".into()),
            error => unavailable(error),
        })
    }
}

fn for_writer(options: SqliteConnectOptions) -> SqliteConnectOptions {
    options
        .journal_mode(SqliteJournalMode::Wal)
        .pragma("temp_store", "MEMORY")
        // Large messages would otherwise spill into the log, be read back, and be copied out of it
        // after nearly every commit.
        .pragma("cache_size", "-16384")
        .pragma("wal_autocheckpoint", "4000")
        .pragma("journal_size_limit", "67108864")
        // Every size of the store's statements, and the application's besides.
        .statement_cache_capacity(512)
        .row_buffer_size(1024)
        .disable_statement_logging()
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path).finish_non_exhaustive()
    }
}
