//! The simulated application's vocabulary, which clients, handlers and the checker share.

use matssocket_engine::sessions::Fate;
use serde::{Deserialize, Serialize};

use crate::clock::Time;

/// Numbers one piece of work. Every message, push and ledger entry that stems from it carries it.
pub(crate) type Op = usize;

pub(crate) const TOPICS: [&str; 2] = ["news", "chat"];

/// The topic on which every handler records that it ran, in the same commit as its other effects.
pub(crate) const LEDGER: &str = "ledger";

/// The client's one endpoint, and one that it does not have.
pub(crate) const CLIENT_ENDPOINT: &str = "View";
pub(crate) const MISSING_ENDPOINT: &str = "Missing";

/// The server's endpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    /// Takes SENDs, and adds one to a session value.
    Count,
    /// Forwards SENDs to a worker, which adds one to another value.
    Relay,
    Direct,
    Forwarded,
    Query,
    /// Does its effects, and then fails.
    Refuse,
}

impl Target {
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::Count => "Count",
            Self::Relay => "Relay",
            Self::Direct => "Direct",
            Self::Forwarded => "Forwarded",
            Self::Query => "Query",
            Self::Refuse => "Refuse",
        }
    }

    pub(crate) fn takes_requests(self) -> bool {
        matches!(self, Self::Direct | Self::Forwarded | Self::Query)
    }

    pub(crate) fn forwards(self) -> bool {
        matches!(self, Self::Relay | Self::Forwarded)
    }
}

/// Every payload, in both directions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Body {
    pub(crate) op: Op,
    /// How long each handler and worker takes.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pause: Time,
    /// How many attempts the worker fails.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deed: Option<Deed>,
    /// In a reply, which run of the handler made it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) run: u32,
    /// Makes a reply large enough to be parked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) padding: String,
}

impl Body {
    pub(crate) fn of(op: Op) -> Self {
        Self { op, ..Self::default() }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a handler, a worker or a caller of the handle does beyond its own session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Deed {
    Push { session: String, kind: PushKind, lifetime: Option<Time> },
    Publish { topic: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum PushKind {
    Send,
    Request,
    /// A SEND to [`MISSING_ENDPOINT`].
    Stray,
}

/// A call on a node's handle.
#[derive(Clone, Debug)]
pub(crate) enum Call {
    Emit(Deed),
    Ask { session: String },
    Close { session: String },
}

/// What such a call returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Returned {
    Done,
    Answered(Op),
    /// It was committed, but its push had no session or no room.
    PushRefused,
    NothingDone,
    Unknown,
}

/// An entry of the [`LEDGER`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Entry {
    Handled(Run),
    Worked(Run),
    /// The work's [`Deed`] is in this commit.
    Did(Op),
    /// The client's reply to a server request was handled.
    Answered(Op),
    Undelivered(Op, Fate),
    ReplyUndelivered(Op, Fate),
    Ended {
        session: String,
        count: u64,
    },
}

/// One run of a handler or worker.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) op: Op,
    /// Drawn at random.
    pub(crate) id: u32,
    /// What it set its session value to.
    pub(crate) count: Option<u64>,
}

/// A credential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Token {
    pub(crate) user: usize,
    /// From then on the authenticator wants another on a live connection. The client is not told.
    pub(crate) stale_at: Time,
    pub(crate) expires_at: Time,
}

impl Token {
    pub(crate) fn text(self) -> String {
        format!("{}:{}:{}", self.user, self.stale_at, self.expires_at)
    }

    pub(crate) fn parse(text: &str) -> Self {
        let mut fields = text.split(':').map(|field| field.parse().ok());
        let mut next = || fields.next().flatten().expect("only the model client makes tokens");
        Self { user: next() as usize, stale_at: next(), expires_at: next() }
    }
}
