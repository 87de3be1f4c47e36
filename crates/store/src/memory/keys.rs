//! The memory store's idempotency keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use matssocket_protocol::ByteString;

use super::pop_aged;
use crate::Applied;
use crate::plan::has_aged;
use crate::record::KeyRecord;

#[derive(Default)]
pub(super) struct Keys {
    pub(super) all: BTreeMap<ByteString, KeyRecord>,
    by_use: BTreeSet<(u64, ByteString)>,
}

impl Keys {
    /// Says whether the key is new.
    pub(super) fn add(&mut self, key: &str, used_at: u64, applied: Applied) -> bool {
        let key = ByteString::from(key);
        let before = self.all.insert(key.clone(), KeyRecord { key: key.clone(), used_at, applied });
        let is_new = before.is_none_or(|old| !self.by_use.remove(&(old.used_at, old.key)));
        self.by_use.insert((used_at, key));
        is_new
    }

    pub(super) fn result(&self, key: &str, lifetime: Duration, now: u64) -> Option<&Applied> {
        let record = self.all.get(key)?;
        (!has_aged(record.used_at, lifetime, now)).then_some(&record.applied)
    }

    pub(super) fn drop_old(&mut self, lifetime: Duration, now: u64) {
        while let Some(key) = pop_aged(&mut self.by_use, lifetime, now) {
            self.all.remove(&key);
        }
    }
}
