//! From a session's frames to its socket's queue.

use matssocket_transport::WebSocket;

use super::Io;
use crate::core::Core;
use crate::live::State;

/// The payload of the ping behind WELCOME.
pub(super) const WELCOME_PING: &[u8] = b"welcome";

/// Queues frames while there is room, and says how many bytes they had.
pub(super) fn queue(
    core: &Core,
    state: &mut State,
    socket: &mut WebSocket<impl Io>,
    now: u64,
) -> u64 {
    let State { session, tap, link: Some(link), .. } = state else { return 0 };
    let mut bytes = 0;
    while !socket.is_backed_up() {
        if let Some(envelopes) = session.poll_shared(now) {
            if let Some(tap) = tap {
                tap.outgoing(core, session, &[b"[", &envelopes[..], b"]"].concat(), now);
            }
            bytes += envelopes.len() + "[]".len();
            socket.queue_shared_text("[", envelopes, "]");
            continue;
        }
        let write = |out: &mut Vec<u8>| {
            let start = out.len();
            let written = session.poll_transmit(now, out);
            bytes += out.len() - start;
            if let Some(tap) = tap.as_mut().filter(|_| written) {
                tap.outgoing(core, session, &out[start..], now);
            }
            written
        };
        if !socket.queue_text_with(write) {
            break;
        }
        if std::mem::take(&mut link.welcome_ping_due) {
            socket.queue_ping(WELCOME_PING);
        }
    }
    bytes as u64
}
