//! The outside system that payments go through.

use std::time::Duration;

use matssocket_server::{Error, async_trait};
use tokio::time::sleep;

/// A payment provider. A call that repeats a [key](Charge::key) must not move money again.
#[async_trait]
pub trait Bank: Send + Sync {
    /// Sets the money aside.
    async fn reserve(&self, charge: &Charge) -> Result<Verdict, Error>;

    /// Takes what was set aside.
    async fn capture(&self, charge: &Charge) -> Result<(), Error>;
}

/// One payment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The same for every attempt at it.
    pub key: String,
    /// The amount.
    pub cents: i64,
}

/// What a bank says to a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The money is set aside.
    Approved,
    /// It is not.
    Declined,
}

/// A make-believe bank that takes this long over each step, and declines more than 100.00.
#[derive(Debug)]
pub struct SlowBank(pub Duration);

#[async_trait]
impl Bank for SlowBank {
    async fn reserve(&self, charge: &Charge) -> Result<Verdict, Error> {
        sleep(self.0).await;
        Ok(if charge.cents > 10_000 { Verdict::Declined } else { Verdict::Approved })
    }

    async fn capture(&self, _: &Charge) -> Result<(), Error> {
        sleep(self.0).await;
        Ok(())
    }
}
