//! Exactly-once WebSocket messaging: a MatsSocket server to embed or run.
//!
//! ```no_run
//! use matssocket_server::{AuthError, Context, Error, Identity, Server, open};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::builder(async |token: String| match token.as_str() {
//!     "secret" => Ok(Identity::new("alice")),
//!     _ => Err(AuthError::invalid("unknown token")),
//! })
//! .request("Greet", async |_: Context, name: String| Ok::<_, Error>(format!("Hello {name}")))
//! .start(open("sqlite://app.db").await?)
//! .await?;
//! server.run("127.0.0.1:8080").await?;
//! # Ok(()) }
//! ```
//!
//! | To | Begin with |
//! |---|---|
//! | Describe a server | [`Builder`], [`Authenticator`], [`Limits`] |
//! | Handle a message | [`Endpoint`], [`Context`], [`Error`] |
//! | Push, publish or manage sessions from anywhere | [`Server`] |
//! | Work in the background | [`Service`], [`Job`], [`services`] |
//! | Commit your own SQL with messages | [`Endpoint::transactional`], [`Server::transaction`] |
//! | Mount it in a router, or add TLS | [`serving`] |
//! | Watch it | [`monitoring`], [`sessions`], [`pubsub`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | The SQLite store |
//! | `postgres` | The Postgres store and bus |
//! | `any-sql` | Both, and the module `sql`: handlers whose SQL runs on either |
//! | `nats` | The NATS bus |
//! | `hmtp` | HMTP actors, and a second door to the endpoints |
//! | `tls` | TLS for a server that listens by itself |
//! | `testing` | The module `testing`: a client for an application's tests, with no sockets |

mod open;
#[cfg(feature = "any-sql")]
pub mod sql;
#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use matssocket_cluster as cluster;
pub use matssocket_engine::{
    Action, AskError, AuthError, Authenticator, Backend, Builder, Context, Control, Emitted,
    Endpoint, Error, Forward, Identity, Job, Limits, Message, MessageKind, Outgoing, Publish, Push,
    Reach, SendError, Server, Service, StartError, To, Tx, Update, authentication, handlers,
    monitoring, pubsub, services, sessions, setup,
};
#[cfg(feature = "hmtp")]
pub use matssocket_hmtp as hmtp;
pub use matssocket_protocol::{ByteString, DirectJson, FromJson, IntoJson, JsonError, SessionId};
pub use matssocket_store as store;
pub use matssocket_store::MemoryStore;
#[cfg(feature = "postgres")]
pub use matssocket_store_postgres::{self as postgres, PostgresStore};
#[cfg(feature = "sqlite")]
pub use matssocket_store_sqlite::{self as sqlite, SqliteStore};
pub use open::{BackendOptions, open};

/// Putting a [`Server`] on the network, by itself or in the application's router.
pub mod serving {
    pub use matssocket_engine::serving::*;
    pub use matssocket_transport::{ServeOptions, bind, serve};
    #[cfg(feature = "tls")]
    pub use matssocket_transport::{Tls, TlsError};
}

/// The manual's snippets are doctests.
#[cfg(all(doctest, feature = "any-sql", feature = "testing"))]
mod manual {
    macro_rules! pages {
        ($($name:ident),+) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
            mod $name {}
        )+};
    }
    pages!(rust, sessions, topics, services, cluster, transactions, testing, postgres);

    #[doc = include_str!("../README.md")]
    mod readme {}
}
