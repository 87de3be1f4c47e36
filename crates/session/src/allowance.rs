//! A token bucket, on a clock that may be set back.

use std::time::Duration;

/// How much more may be done at a steady rate. It begins with a burst of two seconds' worth, and
/// saves up no more than that.
///
/// Spending always succeeds, and whoever has overspent waits the debt off. Times are in epoch
/// milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// What had been spent and not earned back at `at`, in thousandths.
    spent: u64,
    at: u64,
}

const BURST_MS: u64 = 2000;

impl Allowance {
    /// What a new credential counts as, towards [`max_items_per_second`](crate::Limits::max_items_per_second).
    pub const ITEMS_PER_CREDENTIAL: usize = 10;

    /// What a frame of this size counts as, beside what it holds.
    pub fn items_in_frame(bytes: usize) -> usize {
        1 + bytes / 1024
    }

    fn spent_by(self, now: u64, per_second: u64) -> u64 {
        // A clock that was set back says nothing of how long it has been, and must not stall us.
        self.spent.saturating_sub(now.abs_diff(self.at).saturating_mul(per_second))
    }

    /// Spends `amount` of `per_second`.
    pub fn spend(&mut self, amount: u64, per_second: u64, now: u64) {
        let spent = self.spent_by(now, per_second).saturating_add(amount.saturating_mul(1000));
        *self = Self { spent, at: now };
    }

    /// How long until more may be spent, unless that is now.
    pub fn wait(self, per_second: u64, now: u64) -> Option<Duration> {
        let debt = self.spent_by(now, per_second).checked_sub(per_second.saturating_mul(BURST_MS));
        debt.map(|debt| Duration::from_millis(debt / per_second.max(1) + 1))
    }
}
