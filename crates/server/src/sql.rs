//! SQL that runs on whichever store the server was started on, SQLite or Postgres.
//!
//! Write `Tx<AnySql>` where a handler would name one store. Statements then go through sqlx's
//! [`Any`] driver, whose values are `i16`, `i32`, `i64`, `f32`, `f64`, text, bytes, and options of
//! those. Both databases understand `$1`, `RETURNING` and `ON CONFLICT`; for what they do not share,
//! ask for the [dialect](Connection::dialect).

use std::any::type_name;
use std::borrow::{Borrow, BorrowMut};
use std::fmt::Debug;
use std::sync::Arc;

use futures_util::future::{BoxFuture, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use matssocket_engine::handlers::{Access, Database};
use matssocket_engine::{SendError, Server};
use matssocket_store::Store;
pub use sqlx;
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::pool::PoolConnection;
use sqlx::{Any, Describe, Either, Execute, Executor, SqlStr};
use sqlx_core::any::AnyConnectionBackend;
use sqlx_postgres::PgConnection;
use sqlx_sqlite::SqliteConnection;

use crate::{PostgresStore, SqliteStore};

/// Stands for both SQL stores in a [`Tx`](crate::Tx).
#[derive(Debug)]
pub enum AnySql {}

impl AnySql {
    /// A connection from the store's pool, for reading. Run statements on `&mut *connection`.
    ///
    /// To write, use [`Server::transaction`], which takes turns with the store on SQLite.
    pub async fn connect(server: &Server) -> Result<Box<dyn Connection>, SendError> {
        let unavailable = |error: sqlx::Error| SendError::StoreUnavailable(error.into());
        if let Some(store) = server.store::<SqliteStore>() {
            return Ok(Box::new(store.pool().acquire().await.map_err(unavailable)?));
        }
        let store = server.store::<PostgresStore>();
        let store = store.ok_or(SendError::WrongStore(type_name::<Self>()))?;
        Ok(Box::new(store.pool().acquire().await.map_err(unavailable)?))
    }
}

impl Database for AnySql {
    type Connection = dyn Connection;

    fn access(store: &Arc<dyn Store>) -> Option<Access<dyn Connection>> {
        Access::through::<SqliteStore>(store).or_else(|| Access::through::<PostgresStore>(store))
    }
}

/// A connection to either database. `&mut dyn Connection` is an sqlx [`Executor`].
pub trait Connection: Debug + Send {
    /// Which database it leads to.
    fn dialect(&self) -> Dialect;

    #[doc(hidden)]
    fn driver(&mut self) -> &mut dyn AnyConnectionBackend;
}

/// The database behind a [`Connection`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite.
    Sqlite,
    /// PostgreSQL.
    Postgres,
}

macro_rules! connection {
    ($connection:ty, $dialect:ident) => {
        impl Connection for $connection {
            fn dialect(&self) -> Dialect {
                Dialect::$dialect
            }

            fn driver(&mut self) -> &mut dyn AnyConnectionBackend {
                self
            }
        }

        impl Borrow<dyn Connection> for $connection {
            fn borrow(&self) -> &(dyn Connection + 'static) {
                self
            }
        }

        impl BorrowMut<dyn Connection> for $connection {
            fn borrow_mut(&mut self) -> &mut (dyn Connection + 'static) {
                self
            }
        }
    };
}

connection!(SqliteConnection, Sqlite);
connection!(PgConnection, Postgres);

impl<D: sqlx::Database<Connection: Connection>> Connection for PoolConnection<D> {
    fn dialect(&self) -> Dialect {
        (**self).dialect()
    }

    fn driver(&mut self) -> &mut dyn AnyConnectionBackend {
        (**self).driver()
    }
}

impl<'c> Executor<'c> for &'c mut (dyn Connection + '_) {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
        self,
        mut query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<AnyQueryResult, AnyRow>>>
    where
        'c: 'e,
    {
        let persistent = query.persistent();
        match query.take_arguments() {
            Ok(arguments) => self.driver().fetch_many(query.sql(), persistent, arguments),
            Err(error) => stream::iter([Err(sqlx::Error::Encode(error))]).boxed(),
        }
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
        self,
        mut query: E,
    ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
    {
        let persistent = query.persistent();
        match query.take_arguments() {
            Ok(arguments) => self.driver().fetch_optional(query.sql(), persistent, arguments),
            Err(error) => ready(Err(sqlx::Error::Encode(error))).boxed(),
        }
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.driver().prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Any>>>
    where
        'c: 'e,
    {
        self.driver().describe(sql)
    }
}
