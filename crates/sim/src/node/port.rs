//! A node's only way out, and its clock and randomness.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use matssocket_cluster::Event;
use matssocket_engine::setup::Environment;
use matssocket_engine::{Limits, Server};
use parking_lot::Mutex;
use rand::{Rng, RngExt, SeedableRng};
use tokio::time::Instant;

use super::StoreCall;
use crate::clock::{ORIGIN, Time};
use crate::scenario::millis;
use crate::stage::Dice;
use crate::wire::LinkId;
use crate::work::{Op, Returned};

pub(crate) struct Setup {
    pub(crate) name: String,
    pub(crate) seed: u64,
    pub(crate) limits: Limits,
    /// How far its wall clock is ahead.
    pub(crate) skew: Time,
    pub(crate) auth_latency: Time,
    /// Whether the authenticator tells the engine when a credential runs out.
    pub(crate) tells_expiry: bool,
}

pub(crate) enum Output {
    Started(Server),
    /// It has stopped, or failed to start.
    Exited,
    Accepted(LinkId),
    /// With the time on its own wall clock.
    Wrote(LinkId, Vec<u8>, Time),
    Closed(LinkId),
    Store(StoreCall),
    Bus(Event),
    Returned(Op, Returned),
    /// A handler could not reach the store for its session's values.
    HandlerFailed(Op),
    AuthFailed,
}

pub(super) struct Port {
    pub(super) setup: Setup,
    born: (Instant, Time),
    dice: Mutex<Dice>,
    outputs: Mutex<Vec<Output>>,
    auth_back_at: AtomicU64,
}

impl Port {
    pub(super) fn new(setup: Setup, now: Time) -> Self {
        Self {
            born: (Instant::now(), now),
            dice: Mutex::new(Dice::seed_from_u64(setup.seed)),
            setup,
            outputs: Mutex::default(),
            auth_back_at: AtomicU64::new(0),
        }
    }

    /// On the node's wall clock.
    pub(super) fn now(&self) -> Time {
        self.born.1 + millis(self.born.0.elapsed()) + self.setup.skew
    }

    pub(super) fn roll(&self, most: u64) -> u64 {
        self.dice.lock().random_range(0..=most)
    }

    pub(super) fn emit(&self, output: Output) {
        self.outputs.lock().push(output);
    }

    pub(super) fn take_outputs(&self) -> Vec<Output> {
        std::mem::take(&mut self.outputs.lock())
    }

    pub(super) fn begin_auth_outage(&self, period: Time) {
        self.auth_back_at.store(self.now() + period, Ordering::Relaxed);
    }

    pub(super) fn is_auth_down(&self) -> bool {
        self.now() < self.auth_back_at.load(Ordering::Relaxed)
    }
}

pub(super) struct Surroundings(pub(super) Arc<Port>);

impl Environment for Surroundings {
    fn now(&self) -> u64 {
        ORIGIN + self.0.now()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.0.dice.lock().fill_bytes(bytes);
    }
}
