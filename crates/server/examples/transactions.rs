//! The application's data and its messages commit together, in `shop.db`.
//!
//! A request to `Shop.buy` takes an item from the stock exactly once, however often it is resent,
//! and the topic `stock` hears of every change that was committed and of no other.

use std::time::Duration;

use matssocket_server::handlers::Transaction;
use matssocket_server::services::StateHandler;
use matssocket_server::sqlite::sqlx;
use matssocket_server::{Action, Context, Error, Identity, Server, Service, SqliteStore, Tx};

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, count INT NOT NULL)";

/// The update, the publication and the reply are one commit. An error undoes all three.
async fn buy(context: Context, mut tx: Tx<SqliteStore>, item: String) -> Result<Action, Error> {
    let take = "UPDATE stock SET count = count - 1 WHERE item = ? AND count > 0 RETURNING count";
    let left = sqlx::query_scalar(take).bind(&item).fetch_optional(&mut *tx).await?;
    let left: i64 = left.ok_or_else(|| Error::reject("sold out"))?;
    context.publish("stock", (item, left))?;
    Ok(Action::resolve(left))
}

async fn create_tables(mut tx: Tx<SqliteStore>) -> Result<(), Error> {
    sqlx::query(SCHEMA).execute(&mut *tx).await?;
    Ok(())
}

/// Outside an endpoint, the server lends a transaction and a context in the same way.
async fn restock(source: StateHandler) -> Result<(), Error> {
    let restock = async |context: Context<Transaction>, mut tx: Tx<SqliteStore>| {
        sqlx::query("REPLACE INTO stock VALUES ('tea', 10)").execute(&mut *tx).await?;
        Ok(context.publish("stock", ("tea", 10))?)
    };
    source.server().transaction(restock).await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This takes any token as a user id. A real server verifies the token here.
    let server = Server::builder(async |token: String| Ok(Identity::new(token)))
        .before_start(create_tables)
        .transactional("Shop.buy", buy)
        .service(Service::every("restock", Duration::from_secs(60), restock))
        .allow_topics(|_login, topic| topic == "stock")
        .start(SqliteStore::open("shop.db").await?)
        .await?;
    Ok(server.run("127.0.0.1:8080").await?)
}
