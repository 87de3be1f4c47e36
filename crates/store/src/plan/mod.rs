//! The rules of the contract as plain functions, for those who write a store.
//!
//! Nothing here does I/O. Each helper takes rows that the store has read, all at once if it likes,
//! and says what to write. A batch goes through them in this order:
//!
//! | Step | Read | Decide with |
//! |---|---|---|
//! | Writes | their sessions, and the parcels of those released | [`SessionRow`], [`net_presence`], [`wake_time`] |
//! | Attempts and completions | their jobs | [`failures`], [`JobRow::admits`] |
//! | Effects | the [`Findings`], the sessions that those and [`addressees`] name, and what ended sessions leave | [`Sorter`] |
//! | Claims | their sessions, and those of [`Judge::users`] | [`Judge`] |
//! | Topics | the heads of [`Sorted::topics`] and of those opened | [`new_log`], [`chunks`] |
//! | Jobs | free jobs if searched for, then the [`lanes`] of new ones | [`place_jobs`], [`report_jobs`] |
//!
//! Outside a batch, [`TopicPage`] answers a read of a topic, [`Matcher`] and [`version_key`] apply a
//! filter to sessions, and [`net_values`] serves a transaction that commits a message. [`Roster`]
//! keeps track of nodes and roles for a store that lives in one process.

mod claims;
mod findings;
mod jobs;
mod log;
mod matcher;
mod parcel;
mod roster;
mod row;
mod sorter;
mod time;
mod values;
mod version;

pub use claims::{Award, ClaimedRow, Judge, UserSessions};
pub use findings::{
    Findings, addressed_sessions, addressed_users, addressees, effects_of, fenced_effects,
    idempotency_keys,
};
pub use jobs::{
    Failures, JobRow, LaneTail, PAGE_BYTES, Placement, failures, lanes, place_jobs, report_jobs,
};
pub use log::{Chunk, TopicPage, chunks, new_log};
pub use matcher::Matcher;
pub use parcel::{NewParcel, pack_letters, pack_outcome, unpack_parcel, wake_time};
pub use roster::Roster;
pub use row::{Life, SessionRow, net_presence};
pub use sorter::{Remains, Sorted, Sorter};
pub use time::{END_OF_TIME, has_aged, later};
pub use values::{ValueWrite, net_values};
pub use version::version_key;
