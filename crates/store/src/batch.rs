//! What a node asks of the store in one commit.

use std::sync::Arc;

use bytes::Bytes;
use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Changes;
use serde::{Deserialize, Serialize};

use crate::effects::Effects;
use crate::job::{Completion, FailedAttempt};
use crate::node::Node;
use crate::removal::Removal;

/// The changes of many sessions, jobs and callers. They take effect in the order of the fields.
///
/// The effects of accepted writes, accepted completions and submissions are applied in that order,
/// after all writes and before any claim. Every limit and lifetime is that of the
/// [`Policy`](crate::Policy) of the node that asks.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Who asks. Committing renews its lease, and revives it if it had lapsed.
    pub node: Arc<Node>,
    /// Rises by one with each new batch of the node, from 1. A repeated batch keeps its number.
    pub number: u64,
    /// At most one for each session.
    pub writes: Vec<SessionWrite>,
    /// Several may name one job. Those for a job that this node does not hold are ignored.
    pub attempts: Vec<FailedAttempt>,
    /// At most one for each job.
    pub completions: Vec<Completion>,
    /// Effects from callers who wait to hear what became of them.
    pub submissions: Vec<Submission>,
    /// The *roles* that this node wants: names that one node at most holds at a time. It gives up
    /// those it holds that are not listed, and gets those listed that nobody holds. `None` changes
    /// nothing. A node sends this about once a second, so it should cost no write if all stays the
    /// same.
    pub roles: Option<Vec<ByteString>>,
    /// At most one for each session. A session may have a write in the same batch.
    pub claims: Vec<Claim>,
    /// Sessions whose parcels this node wants, if it owns them. The answer waits for any
    /// [`commit_message`](crate::TransactionalStore::commit_message) of that session which has
    /// passed its fence, and so settles whether that commit happened.
    pub collect: Vec<SessionId>,
    /// Topics whose head this node wants. Opening creates the log if there is none, and keeps it
    /// from being dropped as idle.
    pub open_topics: Vec<ByteString>,
    /// The services that this node takes jobs for, each at most once. It gets no others.
    pub appetites: Vec<Appetite>,
    /// Also look for what other writers have left: parcels for any session of this node,
    /// evictions, and whatever applications' own transactions have enlisted.
    pub poll: bool,
}

impl Batch {
    /// A batch that asks for nothing.
    pub fn new(node: Arc<Node>, number: u64) -> Self {
        Self {
            node,
            number,
            writes: Vec::new(),
            attempts: Vec::new(),
            completions: Vec::new(),
            submissions: Vec::new(),
            roles: None,
            claims: Vec::new(),
            collect: Vec::new(),
            open_topics: Vec::new(),
            appetites: Vec::new(),
            poll: false,
        }
    }
}

/// Counts the claims on a session. A new session has epoch 1.
pub type Epoch = u64;

/// One session's changes, from its owner.
#[derive(Clone, Debug)]
pub struct SessionWrite {
    /// The session.
    pub session: SessionId,
    /// The fence: unless the session exists, has an owner and is at this epoch, nothing of this
    /// write happens.
    pub epoch: Epoch,
    /// The session's own state. Parking under an id in use replaces that reply, and unparking comes
    /// after parking. Ids that name no parcel or reply of this session are ignored.
    pub changes: Changes,
    /// What its handlers did.
    pub effects: Effects,
    /// What becomes of the session.
    pub tenure: Tenure,
    /// Topics at which it becomes present (`true`) or ceases to be, in order. It stays present
    /// until it says otherwise or ends, though it is [listed](crate::Store::presence) only while
    /// connected.
    pub presence: Vec<(ByteString, bool)>,
    /// Read only with [`Tenure::Release`]: the store time at which the session next needs an owner.
    ///
    /// Its *wake time* is the earliest of this, the deadlines of the pushes in its parcels, and now
    /// if a parcel holds a command. That goes for the parcels that it has at the release, and for
    /// those that come while it has no owner. Any grant clears the wake time.
    pub wake_at: Option<u64>,
    /// Read only with [`Tenure::End`]: has the same commit add
    /// [`NewJob::removal`](crate::NewJob::removal), behind the notices for the session's parcels.
    pub removal: Option<Removal>,
}

/// What becomes of a session with a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// The node goes on owning it.
    Keep,
    /// It has no owner from now on. If it was connected, it goes offline.
    Release,
    /// It is deleted, with all it has. Each push in a parcel that is not among
    /// [`Changes::collected`] is returned as never sent, ahead of the batch's effects.
    End,
}

/// Effects that a caller waits for.
///
/// Its mail is never returned, since the caller is told what became of it.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    /// What is to happen.
    pub effects: Effects,
    /// The fence: unless the node held this [role](Batch::roles) when the batch began, nothing
    /// happens, whatever the key.
    pub role: Option<ByteString>,
    /// An idempotency key of up to 512 bytes. If any node has applied a submission with this key
    /// within [`key_lifetime`](crate::Policy::key_lifetime), even earlier in this batch, nothing
    /// happens. That does not prolong the key's life.
    pub key: Option<ByteString>,
    /// Up to 32 opaque bytes that stand for what was asked, and are kept with the key. A later
    /// submission with that key gets the first result only if it has the same.
    pub fingerprint: Bytes,
}

impl From<Effects> for Submission {
    fn from(effects: Effects) -> Self {
        Self { effects, role: None, key: None, fingerprint: Bytes::new() }
    }
}

/// A node's bid to own a session. When granted, the session's epoch rises by one.
///
/// A session is *connected* from the grant of a claim that [connects](Purpose::connects) it. It goes
/// *offline* when it is released or granted for any other purpose, and that fixes its *expiry time*:
/// the [lifetime](crate::Policy::session_lifetime) of the node that asks, from then. Only connecting
/// again lifts that; other claims and releases leave it as it is.
///
/// A session has *expired* while its expiry time has come and it has no owner.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The session.
    pub session: SessionId,
    /// Why, and so on which conditions.
    pub purpose: Purpose,
}

/// Why a session is claimed.
#[derive(Clone, Debug)]
pub enum Purpose {
    /// It is new. An id that exists already is not due.
    Create(Client),
    /// Its client is back. It must not have expired, and then be the same user's; no cap applies.
    Resume(Client),
    /// It is to be ended, with this reason for a connected client. No condition: it may even have
    /// expired.
    Close(ByteString),
    /// It must have an owner, which has lapsed. The claimant has not: this batch revives it.
    Adopt,
    /// It must have expired.
    Expire,
    /// It must have no owner and not have expired, and its [wake time](SessionWrite::wake_at) must
    /// have come.
    Wake,
}

impl Purpose {
    /// The client that a grant connects, and that the session is described by from then on.
    pub fn connects(&self) -> Option<&Client> {
        match self {
            Self::Create(client) | Self::Resume(client) => Some(client),
            Self::Close(_) | Self::Adopt | Self::Expire | Self::Wake => None,
        }
    }
}

/// Who said HELLO.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    /// The authenticated user.
    pub user_id: ByteString,
    /// The client library and its version.
    pub client_lib: ByteString,
    /// The application's name.
    pub app_name: ByteString,
    /// The application's version.
    pub app_version: ByteString,
}

/// How many jobs of one service a node will take.
#[derive(Clone, Debug)]
pub struct Appetite {
    /// The service.
    pub service: ByteString,
    /// The most jobs to lease in this batch. Jobs that this batch creates are leased at once, as
    /// far as there is room and their lanes allow.
    pub room: usize,
    /// Also search for jobs that nobody holds. They go first, oldest first. The search stops early
    /// once it has leased about [`PAGE_BYTES`](crate::plan::PAGE_BYTES) of bodies.
    pub search: bool,
}
