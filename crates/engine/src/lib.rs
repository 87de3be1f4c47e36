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
    Access, Action, Context, Control, Database, Endpoint, EndpointInfo, EndpointKind, Error,
    Forward, Handler, Job, Message, MessageKind, Notice, Outgoing, Publish, Push, SendError,
    SessionEnd, Subject, To, Tx, Update,
};
pub use auth::{AuthError, Authenticator, HttpRequest, Identity, Login, Peer, Route, is_origin};
pub use builder::{Backend, Builder, StartError};
pub use environment::Environment;
pub use jobs::{
    Lifecycle, PauseReason, Poller, ResumeReason, Service, ServiceInfo, ServiceKind, ServiceState,
    StateHandler, Status, StatusReport, Worker,
};
pub use matssocket_session::{Fate, Limits, LimitsError, PushKind, Undelivered};
pub use matssocket_store::{JobId, Reach, RemovalCause, SessionFilter, StoredSession, StoredTopic};
pub use observe::{
    Direction, EnvelopeRecord, LiveSession, Resolution, SessionEvent, SessionSnapshot, Stats,
    TraceContext,
};
pub use routing::check_endpoint_id;
pub use server::{
    AskError, DeadLetter, Emitted, Follower, IMPLEMENTATION, Member, Publication, Server,
    Transaction,
};

pub use self::http::{DEFAULT_PATH, Listener, SocketService, shutdown_signal};

/// Services and topics whose names begin with this are the server's own.
pub const RESERVED_PREFIX: &str = "matssocket.";
