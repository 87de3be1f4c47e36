//! What the application's handlers and workers are given, and what they give back.

mod action;
mod context;
mod database;
mod effects;
mod endpoint;
mod error;
mod fingerprint;
mod job;
mod message;
mod notice;
mod outgoing;
mod values;

pub(crate) use action::Decision;
pub use action::{Action, Forward};
pub(crate) use context::Source;
pub use context::{Context, Subject};
pub use database::{Access, Database, Tx};
pub(crate) use database::{Begin, Turn, holds_only_writer};
pub(crate) use effects::{
    BLOB_KEY, check_name, check_topic, cut_reason, value_bytes, value_key, within,
};
pub(crate) use endpoint::{Accepts, Run, call_typed};
pub use endpoint::{Endpoint, EndpointInfo, EndpointKind, Handler};
pub(crate) use error::Failure;
pub use error::{Error, SendError};
pub(crate) use fingerprint::fingerprint;
pub use job::Job;
pub(crate) use job::{Cause, IdempotencyKey, JobBody, Sender, Verdict};
pub(crate) use message::Caller;
pub use message::{Message, MessageKind};
pub use notice::{Notice, SessionEnd};
pub use outgoing::{Control, Outgoing, Publish, Push, To, Update};
pub(crate) use values::{decode_value, read_values};
