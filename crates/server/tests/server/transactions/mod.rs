//! The application's own SQL, committed with its messages. These run on real time.

mod any_sql;
mod both;
mod postgres;
mod sqlite;

use std::future::pending;

use matssocket_server::sqlite::sqlx;
use matssocket_server::store::TransactionalStore;
use matssocket_server::{Action, Builder, Context, Endpoint, Error, Server, Tx, async_trait};

use crate::harness::{Client, Log, PATIENCE, app, has_no_more_pushes, limits};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS accounts (id INT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS payments (
        account INT REFERENCES accounts DEFERRABLE INITIALLY DEFERRED
    )";
const PAY: &str = "INSERT INTO payments VALUES (NULL)";
const COUNT: &str = "SELECT count(*) FROM payments";

/// What differs between the SQL stores.
#[async_trait]
trait Sql: TransactionalStore + Sized {
    /// A database of one test's own.
    type Database: Sync;

    fn create() -> Self::Database;

    async fn open(database: &Self::Database) -> Self;

    async fn execute(connection: &mut Self::Connection, sql: &'static str) -> sqlx::Result<()>;

    /// How many are committed.
    async fn payments(&self) -> i64;
}

async fn serve<S: Sql>(database: &S::Database, builder: Builder) -> Server {
    let store = S::open(database).await;
    let mut transaction = store.begin().await.unwrap();
    S::execute(&mut transaction, SCHEMA).await.unwrap();
    store.commit_transaction(transaction).await.unwrap();
    builder.start(store).await.unwrap()
}

async fn payments<S: Sql>(server: &Server) -> i64 {
    server.store::<S>().unwrap().payments().await
}

async fn connect(server: &Server) -> Client {
    Client::dial(server).greet("ann", None).await
}

/// `Pay` makes a payment, pushes its input to the caller, logs the run, and ends as it is told.
fn bank<S: Sql>(runs: Log<String>) -> Builder {
    let pay = move |context: Context, mut tx: Tx<S>, ending: String| async move {
        S::execute(&mut tx, PAY).await?;
        context.send(context.session_id(), "Inbox", &ending)?;
        runs.note(ending.clone());
        match &*ending {
            "resolve" => return Ok(Action::resolve("paid")),
            "forward" => return Ok(Action::forward("clerk", ())),
            "Error::deny" => return Err(Error::deny()),
            "Error::reject" => return Err(Error::reject("no")),
            "error" => return Err("secret".into()),
            "panic" => panic!("secret"),
            "hang" => pending().await,
            "bad statement" => S::execute(&mut tx, "SELECT secret FROM nowhere").await?,
            "bad commit" => S::execute(&mut tx, "INSERT INTO payments VALUES (404)").await?,
            "keep" => drop(tokio::spawn(async move {
                tokio::task::yield_now().await;
                drop(tx);
            })),
            _ => {}
        }
        Ok(Action::none())
    };
    // The default deadline is short enough for a loaded machine to miss.
    let limits = limits(|limits| limits.exclusive_transaction_timeout = PATIENCE);
    app().endpoint(Endpoint::transactional("Pay", pay)).limits(limits)
}
