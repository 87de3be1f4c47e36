//! HMTP, a small actor protocol over WebSocket, and the Hessian 2 codec that it is written in.
//!
//! Actors have a [`Jid`], and exchange six kinds of [`Packet`]. Delivery is at most once.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`hessian`], addresses and packets, on serde alone |
//! | `json` | The mapping between Hessian and JSON |
//! | `client` (default) | `Client`, and the `ActorStream`, `Mailbox` and `Sender` of any actor |
//! | `server` (default) | `Broker`: actors in a matssocket server, and a door to its endpoints |

#[cfg(feature = "actors")]
#[cfg_attr(not(all(feature = "client", feature = "server")), allow(dead_code, unused_imports))]
mod actor;
#[cfg(feature = "server")]
mod broker;
#[cfg(feature = "client")]
mod client;
mod error;
pub mod hessian;
mod jid;
#[cfg(feature = "json")]
pub mod json;
#[cfg(feature = "server")]
mod link;
mod login;
mod packet;

#[cfg(feature = "actors")]
pub use actor::{ActorStream, Limits, Mailbox, Query, Sender};
#[cfg(feature = "server")]
pub use broker::{AddressInUse, Broker, BrokerBuilder, DEFAULT_PATH};
#[cfg(feature = "client")]
pub use client::{Client, Closed, ConnectError};
pub use error::{ActorError, ErrorGroup, ErrorKind};
pub use hessian::Value;
pub use jid::{Jid, JidError};
pub use login::{AuthQuery, AuthResult};
pub use packet::{Head, Kind, Packet};

/// The manual's snippets are doctests.
#[cfg(all(doctest, feature = "client", feature = "server"))]
#[doc = include_str!("../README.md")]
struct Manual;
