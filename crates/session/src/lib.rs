//! The server's side of a MatsSocket session, as a state machine with no socket, clock or store.
//!
//! Give a [`Session`] one input, then drain its outputs: [actions](Session::poll_action), a
//! [write](Session::take_write) for the store, and [frames](Session::poll_transmit). An answer
//! never leaves before the write that makes it true is committed.
//!
//! ```
//! use std::sync::Arc;
//! use matssocket_session::{Access, Action, Config, Greeting, Limits, Outcome, Session};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Arc::new(Config::new(Limits::default(), "node-1".into()));
//! let now = 0;
//!
//! let hello = r#"[{"t":"HELLO","clv":"js","an":"Shop","av":"1","auth":"token","sid":"abc"}]"#;
//! let greeting = Greeting::read(&hello.into(), &config.limits)?.expect("not an empty frame");
//! let mut session = Session::restore("abc".into(), config, &[], Vec::new(), false, now)?;
//! session.connect(greeting, Access::default(), now)?;
//! assert!(session.poll_transmit(now, &mut Vec::new()), "WELCOME");
//! session.handle_welcome_received();
//!
//! session.handle_frame(&r#"[{"t":"SEND","eid":"Log","tid":"t","cmid":7,"msg":1}]"#.into(), now)?;
//! while let Some(action) = session.poll_action(now) {
//!     match action {
//!         Action::Check(_) => session.handle_verdict(Some(Access::default()), now),
//!         Action::Handle(message) => _ = session.settle(message.ticket, Outcome::Accepted, now),
//!         other => panic!("nothing else was asked for: {other:?}"),
//!     }
//! }
//! let mut frame = Vec::new();
//! assert!(!session.poll_transmit(now, &mut frame), "no ACK before the commit");
//!
//! let _for_the_store = session.take_write();
//! session.handle_committed(now);
//! assert!(session.poll_transmit(now, &mut frame));
//! assert_eq!(frame, br#"[{"t":"ACK","cmid":"7"}]"#);
//! # Ok(()) }
//! ```

mod action;
mod allowance;
mod answers;
mod feed;
mod gate;
mod handshake;
mod hold;
mod inbox;
mod journal;
mod limit_value;
mod limits;
mod message_map;
mod outbox;
mod outcome;
mod position;
mod push;
mod run;
mod send_queue;
mod session;
mod sparse;
mod stored;
mod subscriptions;
mod write;

pub use action::{Action, Incoming, Parting, Ticket, Write};
pub use allowance::Allowance;
pub use answers::Asked;
pub use gate::{Access, Check};
pub use handshake::Greeting;
pub use limits::{Limits, LimitsError, exceeds_chars};
pub use outcome::{MessageKey, Outcome};
pub use position::Position;
pub use push::{
    Command, Fate, ForwardedReply, ForwardedRequest, Letter, Parcel, Push, PushKind, ReplyTo,
    Undelivered,
};
pub use run::Run;
pub use send_queue::SendQueue;
pub use session::{Activity, Config, PRESENCE_PREFIX, Session};
pub use stored::{FormatError, StoredWriter, decode_stored, decode_stored_all, encode_stored};
pub use write::{Backlog, Changes, JournalWrite};

/// Gives back the memory of a drained queue, so that an idle session does not pay for a busy past.
fn shrink_if_empty<T>(queue: &mut std::collections::VecDeque<T>, keep: usize) {
    if queue.is_empty() && queue.capacity() > keep {
        *queue = std::collections::VecDeque::new();
    }
}
