//! A way in for another protocol than MatsSocket's, such as HMTP.
//!
//! A [`Door`] is given each socket that has passed the server's checks of origin, handshake and
//! capacity. It reads a credential in its own way, and trades its [`Entrance`] for a [`Guest`]: a
//! session that it speaks to in envelopes, as a client would. So endpoints, limits, revocation and
//! stopping are the same on every door. A guest's session ends with its socket.

mod pipe;
mod query;

use futures_util::future::BoxFuture;
use matssocket_transport::{Stream, WebSocket};

pub use crate::connection::{Ending, Entrance, Guest, GuestEvent};
pub(crate) use pipe::Pipe;
pub use query::{Answering, Target};

/// A protocol, to [mount](crate::serving::SocketService::with_door) in place of MatsSocket's.
pub trait Door: std::fmt::Debug + Send + Sync + 'static {
    /// The subprotocol to agree to. A client need not offer any.
    fn subprotocol(&self) -> &'static str;

    /// Serves one socket until it is closed.
    fn serve(&self, socket: WebSocket<Stream>, entrance: Entrance) -> BoxFuture<'static, ()>;
}
