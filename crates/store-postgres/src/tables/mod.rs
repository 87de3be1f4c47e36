//! The store's statements, by table. None is sent when it would have nothing to do.
//!
//! # Locks
//!
//! A batch takes them in this order, and each kind in key order: its node's row, users and
//! idempotency keys, sessions, enlisted effects, live sessions, bundles, jobs, values, roles,
//! topics, services and lanes. Whatever is read after a lock is read by a later statement, whose
//! snapshot shows what the previous holder committed.
//!
//! # Plans
//!
//! Tables swing between empty and huge faster than statistics follow, and a plan is kept for as
//! long as its connection. So each statement leaves the planner, which may neither scan a table nor
//! sort, only one way:
//!
//! - `key = ANY (ARRAY[x])` joins by looking each `x` up, since it cannot be hashed or merged.
//! - `key BETWEEN x AND x ... ORDER BY key, id` cannot be answered from an index on `id` alone.
//! - `IS NOT DISTINCT FROM` and `num_nulls` test a column without drawing in an index on it.
//! - An index on `x || ''` or `x + 0` serves only the statements that ask for just that.

pub(crate) mod bundles;
pub(crate) mod completions;
pub(crate) mod enlisted;
pub(crate) mod evictions;
pub(crate) mod jobs;
pub(crate) mod journals;
pub(crate) mod keys;
pub(crate) mod listing;
pub(crate) mod names;
pub(crate) mod nodes;
pub(crate) mod notes;
pub(crate) mod parcels;
pub(crate) mod parked;
pub(crate) mod presence;
pub(crate) mod queues;
pub(crate) mod roles;
pub(crate) mod sessions;
pub(crate) mod topics;
pub(crate) mod values;
