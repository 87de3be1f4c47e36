//! An order desk: an example application on `matssocket-server`. Its README is the tour.

mod bank;
mod order;
mod ordering;
mod page;
mod payments;
mod prices;

use std::sync::Arc;
use std::time::Duration;

use matssocket_server::sql::{AnySql, Dialect, sqlx};
use matssocket_server::{Builder, Error, Identity, Server, Service, Tx};

pub use bank::{Bank, Charge, SlowBank, Verdict};
pub use order::{Order, State};
pub use ordering::NewOrder;
pub use page::router;
pub use prices::Prices;

/// What differs between running the desk and testing it.
#[derive(Clone)]
pub struct Desk {
    /// Who takes the payments.
    pub bank: Arc<dyn Bank>,
    /// How long a customer has to confirm an order.
    pub confirm_within: Duration,
    /// How often prices move, if at all.
    pub prices_move_every: Option<Duration>,
}

impl Desk {
    /// The whole application, to start on either SQL store.
    pub fn builder(self) -> Builder {
        let market = self.prices_move_every.map(prices::market);
        // This takes any token as a user id. A real server verifies the token here.
        let builder = Server::builder(async |token: String| Ok(Identity::new(token)))
            .state(self)
            .before_start(create_tables)
            .query("Prices.list", prices::list)
            .allow_topics(|_, topic| topic == prices::TOPIC)
            .query("Order.list", ordering::list)
            .transactional("Order.place", ordering::place)
            .transactional(ordering::ANSWER, ordering::answer)
            .on_undelivered(ordering::cancel_unanswered)
            .service(Service::new(payments::SERVICE, payments::pay));
        market.into_iter().fold(builder, Builder::service)
    }
}

async fn create_tables(mut tx: Tx<AnySql>) -> Result<(), Error> {
    if tx.dialect() == Dialect::Postgres {
        // Nodes that start together would collide, `IF NOT EXISTS` or not.
        let take_turns = "SELECT pg_advisory_xact_lock(hashtext('order desk'))";
        sqlx::query(take_turns).execute(&mut *tx).await?;
    }
    sqlx::raw_sql(include_str!("schema.sql")).execute(&mut *tx).await?;
    Ok(())
}
