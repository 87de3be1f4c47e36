//! The engine of a matssocket server: it drives sessions over sockets, runs handlers and jobs, and
//! commits for all of them together.
//!
//! It knows no particular store or bus. Most programs depend on `matssocket-server`, which adds
//! those and re-exports what applications need of this.

mod api;
mod auth;
mod backoff;
mod backpressure;
mod board;
mod builder;
mod builtin;
mod commit;
mod connection;
mod core;
mod courier;
pub mod door;
mod environment;
mod guard;
mod handling;
mod hints;
mod http;
mod jobs;
mod live;
mod observe;
mod routing;
mod server;
mod stopping;
mod topics;
mod transaction;
mod upkeep;

pub use api::{
    Action, Context, Control, Endpoint, Error, Forward, Job, Message, MessageKind, Outgoing,
    Publish, Push, SendError, To, Tx, Update,
};
pub use auth::{AuthError, Authenticator, Identity};
pub use builder::{Backend, Builder, StartError};
pub use jobs::Service;
pub use matssocket_session::Limits;
pub use matssocket_store::Reach;
pub use server::{AskError, Emitted, Server};

/// What an [`Authenticator`] is told of a connection, beyond its token.
pub mod authentication {
    pub use matssocket_protocol::Hello;

    pub use crate::auth::{HttpRequest, Login, Peer, Route};
}

/// For code that is generic over handlers, their contexts or their databases.
pub mod handlers {
    pub use crate::api::{Access, Database, Handler, Subject};
    pub use crate::server::Transaction;
}

/// A node's counters, its endpoints, and the envelopes and traces that pass through it.
pub mod monitoring {
    pub use matssocket_protocol::DebugBits;

    pub use crate::api::{EndpointInfo, EndpointKind};
    pub use crate::observe::{Direction, EnvelopeRecord, Resolution, Stats, TraceContext};
    pub use crate::server::IMPLEMENTATION;
}

/// Reading topics on the server: their history, what is published, and who is present.
pub mod pubsub {
    pub use matssocket_store::StoredTopic;

    pub use crate::server::{Follower, Member, Publication};
}

/// A [`Service`] that is more than a function: its lifecycle, its health and its dead letters.
pub mod services {
    pub use matssocket_store::JobId;

    pub use crate::jobs::{
        Lifecycle, PauseReason, Poller, ResumeReason, ServiceInfo, ServiceKind, ServiceState,
        StateHandler, Status, StatusReport, Worker,
    };
    pub use crate::server::DeadLetter;
}

/// Putting a [`Server`] on the network.
pub mod serving {
    pub use crate::http::{DEFAULT_PATH, Listener, SocketService, shutdown_signal};
}

/// Listing and watching sessions, and hearing of their ends and undelivered pushes.
pub mod sessions {
    pub use matssocket_protocol::CloseCode;
    pub use matssocket_session::{Fate, PushKind, Undelivered};
    pub use matssocket_store::{RemovalCause, SessionFilter, StoredSession};

    pub use crate::api::{Notice, SessionEnd};
    pub use crate::observe::{LiveSession, SessionEvent, SessionSnapshot};
}

/// Checking settings before there is a [`Builder`], and replacing a node's clock and randomness.
pub mod setup {
    pub use matssocket_session::LimitsError;

    pub use crate::auth::is_origin;
    pub use crate::environment::Environment;
    pub use crate::routing::check_endpoint_id;

    /// Services and topics whose names begin with this are the server's own.
    pub const RESERVED_PREFIX: &str = "matssocket.";
}
