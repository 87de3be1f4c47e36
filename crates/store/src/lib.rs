//! The matssocket store contract, an in-memory store and a conformance suite.
//!
//! A [`Store`] keeps what must outlive a connection or a process: sessions, their mail and values,
//! topic logs and jobs. A node changes them through [`Store::commit`], which takes one [`Batch`] of many
//! sessions' changes and answers each of them in a [`Receipt`].
//!
//! [`archive::export`] writes all that a store holds to a file, and [`archive::import`] loads that into
//! a store of any kind.
//!
//! To write a store, implement [`Store`] with the helpers in [`plan`], and run the suite in the
//! `conformance` module, which the feature of that name turns on. [`MemoryStore`] is the reference.
//! The types of other crates that the contract names are exported here too.

pub mod archive;
mod batch;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod contract;
mod effects;
mod error;
mod job;
mod listing;
mod memory;
mod node;
pub mod plan;
mod receipt;
pub mod record;
mod removal;
mod topic;
mod transactional;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use matssocket_protocol::{ByteString, SessionId};
pub use matssocket_session::{Backlog, Changes, JournalWrite, Letter, Parcel, Position};

pub use batch::{Appetite, Batch, Claim, Client, Epoch, Purpose, SessionWrite, Submission, Tenure};
pub use contract::{CONTRACT_VERSION, Census, Note, Store, Upkeep};
pub use effects::{Addressee, Effects, Mail, ValueChange, ValueOp};
pub use error::{BoxError, StoreError};
pub use job::{
    Completion, FailedAttempt, JobEnding, JobId, LeasedJob, NOTICE_SERVICE, NewJob,
    REMOVAL_SERVICE, StoredJob,
};
pub use listing::{SessionFilter, StoredSession};
pub use memory::MemoryStore;
pub use node::{History, Node, NodeKey, Policy};
pub use receipt::{
    Applied, ClaimResult, Eviction, EvictionCause, Grant, Leases, PreviousOwner, Reach, Receipt,
    Submitted, Written,
};
pub use removal::{EndedSession, Removal, RemovalCause};
pub use topic::{Publication, Published, StoredTopic, TopicRead};
pub use transactional::{HandledMessage, TransactionalStore};
