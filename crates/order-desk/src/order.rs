//! An order, and the one way in which it changes.

use matssocket_server::handlers::Subject;
use matssocket_server::sql::sqlx::any::AnyRow;
use matssocket_server::sql::sqlx::{FromRow, Row};
use matssocket_server::sql::{AnySql, sqlx};
use matssocket_server::{Context, Error, To, Tx};
use serde::de::IntoDeserializer;
use serde::de::value::Error as ValueError;
use serde::{Deserialize, Serialize};

/// A row of `orders`, as its customer sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Its place among the customer's orders.
    pub number: i64,
    /// What was ordered.
    pub product: String,
    /// How many.
    pub quantity: i64,
    /// The total, at the price when it was placed.
    pub cents: i64,
    /// How far it has come.
    pub state: State,
    /// Rises with each change, so that a tab can tell which is newer of a listing and a push.
    pub version: i64,
}

/// How far an order has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The customer is being asked.
    Confirming,
    /// The bank is setting the money aside.
    Reserving,
    /// The bank is moving it.
    Capturing,
    /// It is done.
    Paid,
    /// The bank said no.
    Declined,
    /// The customer said no, or nothing.
    Cancelled,
}

impl State {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Moves an order on, and tells all of its customer's tabs. If it is not in the state `from` this does
/// nothing and returns `None`, so code that runs twice changes it once.
pub(crate) async fn advance(
    context: &Context<impl Subject>,
    tx: &mut Tx<AnySql>,
    (user_id, number): (&str, i64),
    [from, to]: [State; 2],
) -> Result<Option<Order>, Error> {
    let update = "UPDATE orders SET state = $1, version = version + 1
        WHERE user_id = $2 AND number = $3 AND state = $4 RETURNING *";
    let update = sqlx::query_as(update).bind(to.name()).bind(user_id).bind(number);
    let order = update.bind(from.name()).fetch_optional(&mut **tx).await?;
    if let Some(order) = &order {
        announce(context, user_id, order)?;
    }
    Ok(order)
}

pub(crate) fn announce(
    context: &Context<impl Subject>,
    user_id: &str,
    order: &Order,
) -> Result<(), Error> {
    Ok(context.send(To::user(user_id), "Order.changed", order)?)
}

impl FromRow<'_, AnyRow> for Order {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let state = State::deserialize(row.try_get::<String, _>("state")?.into_deserializer());
        Ok(Self {
            number: row.try_get("number")?,
            product: row.try_get("product")?,
            quantity: row.try_get("quantity")?,
            cents: row.try_get("cents")?,
            state: state.map_err(|error: ValueError| sqlx::Error::decode(error))?,
            version: row.try_get("version")?,
        })
    }
}
