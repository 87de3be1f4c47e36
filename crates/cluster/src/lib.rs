//! An event bus between nodes: in-process, on PostgreSQL or on NATS.
//!
//! A node publishes an event, and each sink on every other node gets it at most once, whole and in
//! order. Nothing is stored. A sink that may have missed events is told so, and should then reread
//! whatever they speak of.
//!
//! | Bus | Feature |
//! |---|---|
//! | [`LocalBus`], alone or in a [`LocalNetwork`] | |
//! | `PostgresBus` | `postgres` |
//! | `NatsBus` | `nats` |
//!
//! To write another, implement [`EventBus`] around a [`SinkSet`] and run the suite behind the
//! `conformance` feature.
//!
//! ```
//! use matssocket_cluster::{EventBus, LocalNetwork, sink_fn};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let network = LocalNetwork::new();
//! let (here, there) = (network.join(), network.join());
//!
//! let (sender, mut received) = tokio::sync::mpsc::channel(16);
//! let _attachment = there.attach(sink_fn(move |event| {
//!     let sender = sender.clone();
//!     async move { Ok(sender.send(event).await?) }
//! }));
//!
//! here.publish("prices.changed", "EUR".into()).await?;
//! let event = received.recv().await.unwrap();
//! assert_eq!((&event.origin, &event.payload[..]), (here.node_id(), &b"EUR"[..]));
//! # Ok(())
//! # }
//! ```

mod bus;
#[cfg(feature = "conformance")]
pub mod conformance;
mod local;
#[cfg(feature = "nats")]
mod nats;
mod node_id;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "nats"))]
mod remote;
mod sink;
mod sink_set;

pub use bus::{BusError, Event, EventBus, MAX_KIND_LEN, MAX_PAYLOAD_LEN};
pub use local::{LocalBus, LocalNetwork};
#[cfg(feature = "nats")]
pub use nats::{NatsBus, NatsBusOptions, nats_target};
pub use node_id::{InvalidNodeId, NodeId};
#[cfg(feature = "postgres")]
pub use postgres::{PostgresBus, PostgresBusOptions};
#[cfg(any(feature = "postgres", feature = "nats"))]
pub use remote::ConnectError;
pub use sink::{Attachment, EventSink, SinkError, sink_fn};
pub use sink_set::{SINK_QUEUE_BYTES, SINK_QUEUE_EVENTS, SinkSet};

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("../README.md")]
struct Manual;
