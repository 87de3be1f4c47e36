//! Placing an order, and having the customer confirm it.

use matssocket_server::sessions::Notice;
use matssocket_server::sql::{AnySql, sqlx};
use matssocket_server::{
    Action, Context, DirectJson, Error, Forward, Message, MessageKind, Push, Tx,
};
use serde::{Deserialize, Serialize};

use crate::order::{Order, State, advance, announce};
use crate::{Desk, payments};

/// The client's endpoint that is asked, and ours that takes the answer.
const CONFIRM: &str = "Order.confirm";
pub(crate) const ANSWER: &str = "Order.answer";

/// The payload of `Order.place`.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewOrder {
    /// A name from the price list.
    pub product: String,
    /// From 1 to 100.
    pub quantity: i64,
}

pub(crate) async fn list(message: Message, (): ()) -> Result<Vec<Order>, Error> {
    let mut database = AnySql::connect(message.server()).await?;
    let latest = "SELECT * FROM orders WHERE user_id = $1 ORDER BY number DESC LIMIT 50";
    Ok(sqlx::query_as(latest).bind(message.user_id()).fetch_all(&mut *database).await?)
}

/// The rows, the pushes, the question and the reply are one commit. An error undoes them all.
pub(crate) async fn place(
    context: Context,
    mut tx: Tx<AnySql>,
    new: NewOrder,
) -> Result<Action, Error> {
    if !(1..=100).contains(&new.quantity) {
        return Err(Error::reject("order from 1 to 100"));
    }
    let user_id = context.user_id();
    let count = "INSERT INTO customers VALUES ($1, 1) ON CONFLICT (user_id)
        DO UPDATE SET last_order = customers.last_order + 1 RETURNING last_order";
    let number: i64 = sqlx::query_scalar(count).bind(user_id).fetch_one(&mut *tx).await?;

    let insert = "INSERT INTO orders (user_id, number, product, quantity, cents)
        SELECT $1, $2, name, $3, cents * $3 FROM products WHERE name = $4 RETURNING *";
    let insert = sqlx::query_as(insert).bind(user_id).bind(number).bind(new.quantity);
    let order = insert.bind(&new.product).fetch_optional(&mut *tx).await?;
    let order: Order = order.ok_or_else(|| Error::reject("there is no such product"))?;
    announce(&context, user_id, &order)?;

    // The correlation stays on the server, so the client cannot answer for another order.
    let question = Push::request(context.session_id(), CONFIRM, &order, ANSWER)
        .correlation(format_args!("{number} {user_id}"))
        .expires_in(context.server().state::<Desk>().confirm_within);
    context.emit(question)?;
    Ok(Action::resolve(order))
}

pub(crate) async fn answer(
    context: Context,
    mut tx: Tx<AnySql>,
    answer: DirectJson,
) -> Result<Action, Error> {
    // Only a reply has a correlation, so a client cannot send here unasked.
    let key = context.correlation().and_then(order_key).ok_or_else(Error::deny)?;
    let confirmed = context.kind() == MessageKind::Resolve && answer.decode() == Ok(true);
    let next = if confirmed { State::Reserving } else { State::Cancelled };
    if let Some(order) = advance(&context, &mut tx, key, [State::Confirming, next]).await?
        && confirmed
    {
        context.emit(Forward::to(payments::SERVICE, order))?;
    }
    Ok(Action::none())
}

/// The tab was closed, or its time ran out.
pub(crate) async fn cancel_unanswered(notice: Context<Notice>) -> Result<(), Error> {
    let question = notice.correlation().filter(|_| notice.endpoint() == Some(CONFIRM));
    let Some(key) = question.and_then(order_key) else { return Ok(()) };
    let cancel = async |context, mut tx| {
        advance(&context, &mut tx, key, [State::Confirming, State::Cancelled]).await
    };
    notice.server().transaction(cancel).await.map(drop)
}

fn order_key(correlation: &str) -> Option<(&str, i64)> {
    let (number, user_id) = correlation.split_once(' ')?;
    Some((user_id, number.parse().ok()?))
}
