use std::mem;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use crate::Settings;
use crate::timer::{Timer, after};

/// Watches the traffic of a connection, and says when to ping and when to give up.
pub(crate) struct Keepalive {
    timer: Timer,
    last_heard: Instant,
    /// When the stream last accepted bytes, or began to refuse them.
    last_write: Instant,
    last_ping: Instant,
    paused_since: Option<Instant>,
    /// Stands in for `last_heard` until the next poll, which saves a clock reading per message.
    just_heard: bool,
    write_blocked: bool,
}

pub(crate) enum Due {
    Ping,
    Idle,
}

/// Keeps an interval of zero from spinning.
const SHORTEST_PING_INTERVAL: Duration = Duration::from_millis(1);

impl Keepalive {
    pub(crate) fn new() -> Self {
        let now = Instant::now();
        Self {
            timer: Timer::default(),
            last_heard: now,
            last_write: now,
            last_ping: now,
            paused_since: None,
            just_heard: false,
            write_blocked: false,
        }
    }

    pub(crate) fn heard(&mut self) {
        self.just_heard = true;
    }

    pub(crate) fn wrote(&mut self) {
        self.last_write = Instant::now();
        // A buffer with room takes bytes for a dead peer too. Only a live one drains a full buffer.
        if mem::take(&mut self.write_blocked) {
            self.last_heard = self.last_write;
        }
    }

    /// Notes that the stream refuses bytes, and is ready once it has done so for `timeout`.
    pub(crate) fn poll_stalled(&mut self, timeout: Duration, cx: &mut Context<'_>) -> Poll<()> {
        if !mem::replace(&mut self.write_blocked, true) {
            self.last_write = Instant::now();
        }
        self.timer.poll_until(after(self.last_write, timeout), cx)
    }

    pub(crate) fn poll_due(
        &mut self,
        settings: &Settings,
        reading: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Due> {
        self.update_idle_clock(reading);
        let quiet_since = self.last_heard.min(self.last_write).max(self.last_ping);
        let ping_at = after(quiet_since, settings.ping_interval.max(SHORTEST_PING_INTERVAL));
        let idle_at = after(self.last_heard, settings.idle_timeout);
        if reading && idle_at <= ping_at {
            return self.timer.poll_until(idle_at, cx).map(|()| Due::Idle);
        }
        ready!(self.timer.poll_until(ping_at, cx));
        self.last_ping = Instant::now();
        Poll::Ready(Due::Ping)
    }

    fn update_idle_clock(&mut self, reading: bool) {
        if mem::take(&mut self.just_heard) {
            self.last_heard = Instant::now();
        }
        if !reading {
            self.paused_since.get_or_insert_with(Instant::now);
        } else if let Some(paused_since) = self.paused_since.take() {
            let silence_before_pause = paused_since.saturating_duration_since(self.last_heard);
            self.last_heard = Instant::now() - silence_before_pause;
        }
    }
}
