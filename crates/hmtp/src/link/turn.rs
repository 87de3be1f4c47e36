//! A link's loop: what has happened, what the client says, what waits for it, and one write.

use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use matssocket_engine::door::Ending;
use matssocket_session::Check;
use tokio::time::sleep;

use super::{Checking, Link};
use crate::ActorError;

/// How many packets are read, and how many delivered, before a write and other tasks' turns.
pub(super) const PACKETS_PER_TURN: usize = 64;

impl Link {
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        self.turn(cx).map_or_else(Poll::Ready, |()| Poll::Pending)
    }

    fn turn(&mut self, cx: &mut Context<'_>) -> Result<(), Ending> {
        (self.now, self.admitted) = (self.guest.now(), None);
        // The session stands still during a check, so it is heard before another can begin.
        let verdict = self.poll_verdict(cx)?;
        self.hear_session(cx)?;
        self.take_verdict(verdict, cx)?;
        self.collect_queries(cx);
        let is_starved = self.read_packets(cx)?;
        if self.checking.is_none()
            && !self.mail_held
            && !self.wire.is_backed_up()
            && self.port.inbox().queue.poll_ready(cx).is_ready()
        {
            self.check(Check::Outgoing, Checking::Mail, cx)?;
        }
        self.hear_session(cx)?;
        self.give_up_overdue_calls(cx);
        self.finish_draining(cx)?;

        self.wake_after(self.reading_pause(), cx);
        let reading = self.wants_packet();
        if let Poll::Ready(error) = self.wire.socket.poll_keepalive(cx, reading) {
            return Err(error.into());
        }
        let was_backed_up = self.wire.is_backed_up();
        _ = self.wire.socket.poll_flush(cx)?;
        if (reading && !is_starved) || (was_backed_up && !self.wire.is_backed_up()) {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }

    /// Says whether the socket has no more, and so will wake the task itself.
    fn read_packets(&mut self, cx: &mut Context<'_>) -> Result<bool, Ending> {
        for _ in 0..PACKETS_PER_TURN {
            if !self.wants_packet() {
                break;
            }
            let Poll::Ready(message) = self.wire.poll_message(cx)? else { return Ok(true) };
            match self.admitted {
                Some(admitted) => self.take_packet(message, admitted, cx)?,
                None => self.check(Check::Incoming(None), Checking::Packet(message), cx)?,
            }
        }
        Ok(false)
    }

    /// Reading pauses only for what clears without the client.
    fn wants_packet(&self) -> bool {
        let limits = self.guest.server().limits();
        let waits_for_client = !self.asked.is_empty() || self.needs_credential;
        self.checking.is_none()
            && !self.wire.is_backed_up()
            && !self.guest.is_behind()
            && self.reading_pause().is_none()
            && (self.bridge.message_bytes() < limits.max_in_flight_bytes || waits_for_client)
    }

    fn reading_pause(&self) -> Option<Duration> {
        self.allowance.wait(self.guest.server().limits().max_items_per_second, self.now)
    }

    fn wake_after(&mut self, pause: Option<Duration>, cx: &mut Context<'_>) {
        self.pause = pause.map(|pause| Box::pin(sleep(pause)));
        if self.pause.as_mut().is_some_and(|timer| timer.poll_unpin(cx).is_ready()) {
            cx.waker().wake_by_ref();
        }
    }

    pub(super) fn check(
        &mut self,
        check: Check,
        waiting: Checking,
        cx: &mut Context<'_>,
    ) -> Result<(), Ending> {
        self.guest.begin_check(check, self.now);
        self.checking = Some(waiting);
        let verdict = self.poll_verdict(cx)?;
        self.take_verdict(verdict, cx)
    }

    fn poll_verdict(&mut self, cx: &mut Context<'_>) -> Result<Poll<bool>, Ending> {
        Ok(if self.checking.is_some() { self.guest.poll_check(cx)? } else { Poll::Pending })
    }

    fn take_verdict(&mut self, verdict: Poll<bool>, cx: &mut Context<'_>) -> Result<(), Ending> {
        let Poll::Ready(passed) = verdict else { return Ok(()) };
        // A new credential that is refused leaves the current one as it was.
        if passed || !matches!(self.checking, Some(Checking::Renewal(_))) {
            self.is_refused = !passed;
        }
        match (self.checking.take(), passed) {
            (Some(Checking::Packet(message)), passed) => {
                self.admitted = Some(passed);
                self.mail_held &= !passed;
                return self.take_packet(message, passed, cx);
            }
            (Some(Checking::Renewal(message)), passed) => self.finish_renewal(&message, passed),
            (_, true) => self.deliver_mail(cx),
            (_, false) => {
                self.mail_held = true;
                self.ask_for_credential();
            }
        }
        Ok(())
    }

    /// Ends the link of a stopping server, once no reply is coming or the wait is over.
    fn finish_draining(&mut self, cx: &mut Context<'_>) -> Result<(), Ending> {
        let Some((close, patience)) = &mut self.draining else { return Ok(()) };
        if self.bridge.expects_replies() && patience.poll_unpin(cx).is_pending() {
            return Ok(());
        }
        for message in self.bridge.take_unbegun() {
            self.wire.refuse(&message, ActorError::stopping());
        }
        Err((**close).clone().into())
    }
}
