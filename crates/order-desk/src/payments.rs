//! The worker that takes a confirmed order through the bank.

use matssocket_server::{Context, Error, Job};

use crate::Desk;
use crate::bank::{Charge, Verdict};
use crate::order::{Order, State, advance};

pub(crate) const SERVICE: &str = "payments";

/// After an error or a restart this runs again from the top. The bank then knows the key, and
/// [`advance`] skips the steps that were committed.
pub(crate) async fn pay(job: Context<Job>, order: Order) -> Result<(), Error> {
    let user_id = job.user_id().ok_or_else(|| Error::permanent("a payment needs a customer"))?;
    let bank = &job.server().state::<Desk>().bank;
    let charge = Charge { key: job.idempotency_key(), cents: order.cents };
    // The job's own context commits only at its end, and progress should show before that.
    let record = |step| {
        job.server().transaction(async move |context, mut tx| {
            advance(&context, &mut tx, (user_id, order.number), step).await.map(drop)
        })
    };

    if bank.reserve(&charge).await? == Verdict::Declined {
        return record([State::Reserving, State::Declined]).await;
    }
    record([State::Reserving, State::Capturing]).await?;
    bank.capture(&charge).await?;
    record([State::Capturing, State::Paid]).await
}
