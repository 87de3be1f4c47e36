//! What the store answers to a batch.

use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::{Parcel, Position};
use serde::{Deserialize, Serialize};

use crate::batch::Epoch;
use crate::job::LeasedJob;
use crate::node::NodeKey;
use crate::topic::Published;

/// The answer to a [`Batch`](crate::Batch). A field named like one of the batch's has one answer
/// for each of its items, in the same order. The other lists are in no particular order, and name
/// no session's parcels, topic, node or service twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    /// The node had lapsed. It had lost its jobs and roles before this batch, and its sessions may
    /// have been adopted.
    pub lapsed: bool,
    /// The store time, at least if the batch [polls](crate::Batch::poll). For a repeated batch it
    /// is read again.
    pub now: Option<u64>,
    /// Whether each write passed its fence.
    pub writes: Vec<bool>,
    /// Whether each completion passed its fence.
    pub completions: Vec<bool>,
    /// What became of each submission.
    pub submissions: Vec<Submitted>,
    /// If the batch lists roles, those that the node holds now, each once and in any order.
    pub roles: Option<Vec<ByteString>>,
    /// What became of each claim.
    pub claims: Vec<ClaimResult>,
    /// The head of each opened topic, this batch's publications included.
    pub open_topics: Vec<Position>,
    /// The jobs that each appetite got.
    pub appetites: Vec<Leases>,
    /// All parcels, oldest first, of each session that this node owns and that has any, if the
    /// batch mailed to it or collects it. With [`poll`](crate::Batch::poll), of any such session.
    ///
    /// A parcel may be shown again until a write collects it. Sessions granted to a claim in this
    /// batch have their parcels in the [`Grant`], and need not be here.
    pub parcels: Vec<(SessionId, Vec<Parcel>)>,
    /// What this commit added to topic logs.
    pub published: Vec<Published>,
    /// Sessions that other nodes have claimed from this one. Each is told once, to a poll, even
    /// if this node had lapsed or has taken the session back: compare the epochs.
    pub evictions: Vec<Eviction>,
    /// Other nodes that own a session for which this commit left mail.
    pub mailed_nodes: Vec<NodeKey>,
    /// Services for which this commit created jobs that nobody holds, or took some back.
    pub unleased: Vec<ByteString>,
}

/// What became of a [`Submission`](crate::Submission).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Submitted {
    /// Its effects happened.
    Applied(Applied),
    /// Nothing happened, since its key had been used with the same fingerprint. This is what
    /// happened then.
    Repeated(Applied),
    /// Nothing happened, since its key had been used with another fingerprint.
    KeyReused,
    /// Nothing happened, since the node does not hold its role.
    Deposed,
}

/// What the effects of a submission came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// One for each piece of mail.
    pub mail: Vec<Reach>,
    /// One for each change to a value.
    pub values: Vec<Written>,
    /// The submission's [fingerprint](crate::Submission::fingerprint).
    #[serde(with = "crate::record::opaque")]
    pub fingerprint: Bytes,
}

/// How many sessions a piece of mail came to. An unknown or expired one counts nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    /// Those that it was stored for. A command to disconnect counts offline sessions too.
    pub sessions: u64,
    /// Those of them that were connected, after the batch's writes and before its claims.
    pub connected: u64,
    /// Those that refused it because their backlog was at its limit.
    pub full: u64,
}

/// What became of a [`ValueChange`](crate::ValueChange).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Written {
    /// This many sessions were changed. Updating or deleting an absent key changes none.
    Sessions(u64),
    /// It names a session that does not exist, or has expired.
    UnknownSession,
    /// It would have taken a session past [`max_values`](crate::Policy::max_values), and so changed
    /// none.
    TooManyKeys,
}

/// What became of a [`Claim`](crate::Claim). Only a grant changes anything.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimResult {
    /// The node owns the session now.
    Granted(Grant),
    /// There is no such session. To a resume, an expired session is unknown too.
    Unknown,
    /// The session is another user's.
    WrongUser,
    /// The user has too many connected sessions.
    TooManySessions,
    /// The condition of the purpose does not hold.
    NotDue,
}

/// A session, handed to its new owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The new epoch.
    pub epoch: Epoch,
    /// Whose session it is.
    pub user_id: ByteString,
    /// The store time of its creation.
    pub created_at: u64,
    /// The owner it was taken from, which may be the claimant itself.
    pub previous_owner: Option<PreviousOwner>,
    /// The journal's entries, oldest first. Empty for a new session.
    pub journal: Vec<Bytes>,
    /// All its parcels, oldest first.
    pub parcels: Vec<Parcel>,
}

/// The node that a session was taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreviousOwner {
    /// The node.
    pub node: NodeKey,
    /// Whether it has lapsed.
    pub lapsed: bool,
}

/// Tells a node that a session is no longer its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Eviction {
    /// The session.
    pub session: SessionId,
    /// The epoch that the claim was granted.
    pub epoch: Epoch,
    /// Why it was claimed.
    pub cause: EvictionCause,
}

/// Why a session was taken from its owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvictionCause {
    /// Its client connected elsewhere.
    Resumed,
    /// It is being closed, for this reason.
    Closed(ByteString),
    /// The owner was taken for dead.
    Adopted,
}

/// Jobs that a node now holds, until it completes them or lapses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leases {
    /// The jobs. Those of one lane are in order.
    pub jobs: Vec<LeasedJob>,
}
