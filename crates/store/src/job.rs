//! Work for services, from its creation to its end.

use bytes::Bytes;
use matssocket_protocol::ByteString;
use matssocket_session::{Undelivered, encode_stored};
use serde::{Deserialize, Serialize};

use crate::effects::Effects;
use crate::removal::EndedSession;

/// Work for a service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    /// The service.
    pub service: ByteString,
    /// Jobs of one service that share a lane are leased in the order of their creation, and a node
    /// gets one only if it holds all earlier ones that remain.
    pub lane: Option<i64>,
    /// Opaque to the store.
    #[serde(with = "crate::record::opaque")]
    pub body: Bytes,
    /// From this store time on, upkeep deletes the job unless it is held or dead, and its lane goes
    /// on without it. Until upkeep does, it can be leased like any other.
    pub expires_at: Option<u64>,
}

/// The service that tells the application about [`Undelivered`] pushes.
pub const NOTICE_SERVICE: &str = "matssocket.undelivered";

/// The service that tells the application about each [`EndedSession`].
pub const REMOVAL_SERVICE: &str = "matssocket.removed";

impl NewJob {
    /// The job that tells the application about a push that did not arrive.
    pub fn notice(undelivered: &Undelivered) -> Self {
        Self::telling(NOTICE_SERVICE, undelivered)
    }

    /// The job that tells the application about a session that is gone.
    pub fn removal(ended: &EndedSession) -> Self {
        Self::telling(REMOVAL_SERVICE, ended)
    }

    fn telling(service: &'static str, news: &impl Serialize) -> Self {
        let (service, body) = (ByteString::from_static(service), encode_stored(news).into());
        Self { service, lane: None, body, expires_at: None }
    }
}

/// Given to a job by the store: above zero, never used again, and above that of any job that was
/// created earlier in its batch or committed before that began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub i64);

/// A job, handed to the node that now holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeasedJob {
    /// Its id.
    pub id: JobId,
    /// The job.
    pub job: NewJob,
    /// How many attempts at it have failed, on any node.
    pub attempts: u32,
    /// It was [deferred](JobEnding::Defer), and that time has passed.
    pub deferred: bool,
    /// It has been dead.
    pub revived: bool,
}

impl LeasedJob {
    /// A job that has only just been created.
    pub fn new(id: JobId, job: NewJob) -> Self {
        Self { id, job, attempts: 0, deferred: false, revived: false }
    }
}

/// A job as the store has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredJob {
    /// Its id.
    pub id: JobId,
    /// The job. A dead one still shows its lane and expiry, though neither counts.
    pub job: NewJob,
    /// How many attempts at it have failed.
    pub attempts: u32,
    /// In store time.
    pub created_at: u64,
    /// Why the latest attempt failed.
    pub failure: Option<ByteString>,
    /// The store time of its death, if it is dead.
    pub dead_at: Option<u64>,
    /// It has been [revived](crate::Store::revive_job).
    pub revived: bool,
}

/// Adds one to a job's attempts. Its holder goes on holding it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedAttempt {
    /// The job.
    pub job: JobId,
    /// What went wrong, for operators.
    pub cause: ByteString,
}

/// The end of a node's hold on a job.
#[derive(Clone, Debug)]
pub struct Completion {
    /// The fence: unless this node holds the job, nothing of this completion happens.
    ///
    /// The effects of a [deferral](JobEnding::Defer) happen all the same, unless the receipt says
    /// that the node has lapsed: only its own answer can then have taken the job from it.
    pub job: JobId,
    /// What becomes of the job.
    pub ending: JobEnding,
    /// Lowers the fence for [`JobEnding::Done`] or [`JobEnding::Dead`] and a job with no lane: it
    /// is enough that the job exists and is not dead. It may be waiting, deferred or held by any
    /// node.
    pub forced: bool,
    /// What the worker did, the reply included.
    pub effects: Effects,
}

/// What becomes of a job with a completion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobEnding {
    /// It is deleted.
    Done,
    /// One more attempt has failed, for this cause, and it is kept as *dead*: not leased again, and
    /// no longer holding up its lane.
    Dead(ByteString),
    /// It waits again, with its place and its attempts, and its service is reported as
    /// [unleased](crate::Receipt::unleased).
    ///
    /// Of a lane, a node gives back only the newest jobs that it holds: some or all, in any order
    /// within one batch.
    GiveBack,
    /// It waits again, hidden from searches for the time being. It is *deferred* from now on,
    /// whoever holds it, unless it is revived. A node defers no job that has a lane.
    Defer {
        /// The store time from which searches find it, in its old place.
        until: u64,
    },
}
