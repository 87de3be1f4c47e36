//! TCP, TLS, HTTP and WebSocket framing.

mod address;
mod dialer;
mod reader;
mod socket;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

pub(crate) use address::Address;
pub(crate) use dialer::{Connector, Dialer, Io, PreConnect};
pub(crate) use reader::Received;
pub(crate) use socket::Socket;
pub(crate) use tls::Tls;
