//! Short ways to make what goes into batches, and to read what comes out.
//!
//! Pushes, publications and jobs are told apart by a *label*.

mod answers;
mod effects;
mod writes;

use std::time::Duration;

use bytes::Bytes;
use matssocket_session::Backlog;

pub use self::answers::*;
pub use self::effects::*;
pub use self::writes::*;
use crate::{
    Appetite, Claim, Client, Completion, Effects, FailedAttempt, History, JobEnding, JobId, Policy,
    Purpose, Submission,
};

/// A period that no test outlasts.
pub const LONG: Duration = Duration::from_secs(24 * 60 * 60);
/// A period that a test waits out.
pub const BRIEF: Duration = Duration::from_millis(1);
/// A store time that has come.
pub const PAST: u64 = 1_000_000_000_000;
/// A store time that no test reaches.
pub const FUTURE: u64 = 30_000_000_000_000;
/// The service of [`job`].
pub const SERVICE: &str = "service";

/// Limits that nothing reaches.
pub fn lenient_policy() -> Policy {
    Policy {
        node_lease: LONG,
        session_lifetime: LONG,
        max_connected_per_user: usize::MAX,
        max_sessions_per_user: usize::MAX,
        max_backlog: Backlog { count: u64::MAX, bytes: u64::MAX },
        max_values: usize::MAX,
        key_lifetime: LONG,
        history: History { min_age: LONG, max_age: LONG, max_count: u64::MAX, max_bytes: u64::MAX },
        topic_lifetime: LONG,
        dead_job_lifetime: LONG,
    }
}

/// A client of this user.
pub fn client(user_id: &str) -> Client {
    Client {
        user_id: user_id.into(),
        client_lib: "conformance,1".into(),
        app_name: "app".into(),
        app_version: "1.0".into(),
    }
}

/// The purpose of a new session for this user.
pub fn create(user_id: &str) -> Purpose {
    Purpose::Create(client(user_id))
}

/// The purpose of a resume by this user.
pub fn resume(user_id: &str) -> Purpose {
    Purpose::Resume(client(user_id))
}

/// The purpose of a close.
pub fn close() -> Purpose {
    Purpose::Close("closed".into())
}

/// A claim.
pub fn claim(session: &str, purpose: Purpose) -> Claim {
    Claim { session: session.into(), purpose }
}

/// An appetite for new jobs only.
pub fn appetite(service: &str, room: usize) -> Appetite {
    Appetite { service: service.into(), room, search: false }
}

/// An appetite that searches.
pub fn search(service: &str, room: usize) -> Appetite {
    Appetite { search: true, ..appetite(service, room) }
}

/// The fingerprint of every [`keyed`] submission.
pub const FINGERPRINT: Bytes = Bytes::from_static(b"\0\xFFsame");

/// A submission with an idempotency key.
pub fn keyed(key: &str, effects: Effects) -> Submission {
    Submission { key: Some(key.into()), fingerprint: FINGERPRINT, ..effects.into() }
}

/// A submission that needs a role.
pub fn in_role(role: &str, effects: Effects) -> Submission {
    Submission { role: Some(role.into()), ..effects.into() }
}

/// A failed attempt.
pub fn attempt(job: JobId, cause: &str) -> FailedAttempt {
    FailedAttempt { job, cause: cause.into() }
}

/// A job's success.
pub fn done(job: JobId, effects: Effects) -> Completion {
    Completion { job, ending: JobEnding::Done, forced: false, effects }
}

/// A job's success, from a node that need not hold it.
pub fn forced(job: JobId, effects: Effects) -> Completion {
    Completion { forced: true, ..done(job, effects) }
}

/// A job's final failure.
pub fn failed(job: JobId, cause: &str) -> Completion {
    Completion { ending: JobEnding::Dead(cause.into()), ..done(job, Effects::default()) }
}

/// A job that is given back.
pub fn given_back(job: JobId) -> Completion {
    Completion { ending: JobEnding::GiveBack, ..done(job, Effects::default()) }
}

/// A job that is deferred.
pub fn deferred(job: JobId, until: u64) -> Completion {
    Completion { ending: JobEnding::Defer { until }, ..done(job, Effects::default()) }
}
