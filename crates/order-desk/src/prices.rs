//! The price list, and a market that moves it.

use std::collections::BTreeMap;
use std::time::Duration;

use matssocket_server::services::StateHandler;
use matssocket_server::sql::{AnySql, Connection, sqlx};
use matssocket_server::{Error, Message, Service, Tx};

pub(crate) const TOPIC: &str = "prices";

/// Cents by product. Each publication is the whole list, so a tab that misses one loses nothing.
pub type Prices = BTreeMap<String, i64>;

pub(crate) async fn list(message: Message, (): ()) -> Result<Prices, Error> {
    read(&mut *AnySql::connect(message.server()).await?).await
}

/// One node of a cluster runs it.
pub(crate) fn market(period: Duration) -> Service {
    Service::every("market", period, move_prices).singleton()
}

async fn move_prices(source: StateHandler) -> Result<(), Error> {
    let server = source.server();
    server
        .transaction(async |context, mut tx: Tx<AnySql>| {
            let mut prices = read(&mut *tx).await?;
            for (product, cents) in &mut prices {
                *cents = (*cents + rand::random_range(-10..=10)).max(100);
                let update = sqlx::query("UPDATE products SET cents = $1 WHERE name = $2");
                update.bind(*cents).bind(product).execute(&mut *tx).await?;
            }
            Ok(context.publish(TOPIC, prices)?)
        })
        .await
}

async fn read(database: &mut dyn Connection) -> Result<Prices, Error> {
    let rows = sqlx::query_as("SELECT name, cents FROM products").fetch_all(database).await?;
    Ok(rows.into_iter().collect())
}
