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
//! Begin with [`Builder`], [`Endpoint`] and [`Context`]. [`Server`] is the handle to call from
//! anywhere, [`Service`] takes forwarded messages, and [`Limits`] has every limit.
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | The SQLite store |
//! | `postgres` | The Postgres store and bus |
//! | `nats` | The NATS bus |
//! | `hmtp` | HMTP actors, and a second door to the endpoints |
//! | `tls` | TLS for a server that listens by itself |

mod open;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use matssocket_cluster as cluster;
pub use matssocket_engine::*;
#[cfg(feature = "hmtp")]
pub use matssocket_hmtp as hmtp;
pub use matssocket_protocol::{
    ByteString, CloseCode, DebugBits, DirectJson, FromJson, Hello, IntoJson, JsonError, SessionId,
};
pub use matssocket_store as store;
pub use matssocket_store::MemoryStore;
#[cfg(feature = "postgres")]
pub use matssocket_store_postgres::{self as postgres, PostgresStore};
#[cfg(feature = "sqlite")]
pub use matssocket_store_sqlite::{self as sqlite, SqliteStore};
pub use matssocket_transport::{ServeOptions, bind, serve};
#[cfg(feature = "tls")]
pub use matssocket_transport::{Tls, TlsError};
pub use open::{BackendOptions, open};

/// The manual's snippets are doctests.
#[cfg(all(doctest, feature = "sqlite"))]
mod manual {
    macro_rules! pages {
        ($($name:ident),+) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
            mod $name {}
        )+};
    }
    pages!(rust, sessions, topics, services, cluster);
}
