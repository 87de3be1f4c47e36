//! Writing publications to many sockets in one task, which costs far less than a turn of each
//! connection's own.

use std::sync::Arc;

use crate::core::Core;

/// How many connections one courier visits. Several couriers share the cores.
const ROUND: usize = 128;

/// How much a courier writes before other tasks get to run.
const BYTES_PER_TURN: u64 = 256 * 1024;

/// A connection's socket, as seen from another task.
pub(crate) trait Wire: Send + Sync {
    /// Writes what the session has queued, or else wakes the connection. Gives the bytes queued.
    fn send(&self, now: u64) -> u64;
}

/// Collects wires, and sends a courier for each round of them and for the rest when dropped.
pub(crate) struct Couriers<'a> {
    core: &'a Arc<Core>,
    wires: Vec<Arc<dyn Wire>>,
}

impl<'a> Couriers<'a> {
    pub(crate) fn new(core: &'a Arc<Core>) -> Self {
        Self { core, wires: Vec::new() }
    }

    pub(crate) fn add(&mut self, wire: Arc<dyn Wire>) {
        self.wires.push(wire);
        if self.wires.len() == ROUND {
            self.dispatch();
        }
    }

    fn dispatch(&mut self) {
        if !self.wires.is_empty() {
            self.core.spawn(visit(self.core.clone(), std::mem::take(&mut self.wires)));
        }
    }
}

impl Drop for Couriers<'_> {
    fn drop(&mut self) {
        self.dispatch();
    }
}

async fn visit(core: Arc<Core>, wires: Vec<Arc<dyn Wire>>) {
    let mut wires = wires.into_iter();
    while wires.len() > 0 {
        let (now, mut bytes) = (core.now(), 0);
        while bytes < BYTES_PER_TURN
            && let Some(wire) = wires.next()
        {
            bytes += wire.send(now);
        }
        core.counters.bytes_sent.add(bytes);
        if wires.len() > 0 {
            tokio::task::yield_now().await;
        }
    }
}
