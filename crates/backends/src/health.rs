//! Reporting RED while a back end is down, and probing it back to GREEN.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use matssocket_engine::services::{StateHandler, Status};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// One probe speaks for all the calls that failed at about the same time.
const PROBE_VALIDITY: Duration = Duration::from_millis(100);

#[async_trait]
pub(crate) trait Probe: Send + Sync + 'static {
    /// The error says why the back end is down.
    async fn probe(&self) -> Result<(), String>;
}

pub(crate) struct Health {
    probe: Arc<dyn Probe>,
    last_probe: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    service: Option<(StateHandler, CancellationToken)>,
    recovering: bool,
    /// The latest time until which the back end has asked to be left alone.
    closed_until: Option<Instant>,
    /// It grows until a call succeeds, since a back end can pass its probe and still refuse calls.
    pause: Duration,
}

impl Health {
    pub(crate) fn new(probe: Arc<dyn Probe>) -> Arc<Self> {
        Arc::new(Self { probe, last_probe: Default::default(), state: Mutex::default() })
    }

    /// The token is cancelled when the service stops.
    pub(crate) fn start(&self, service: StateHandler) -> CancellationToken {
        let stopped = CancellationToken::new();
        *self.state.lock() =
            State { service: Some((service, stopped.clone())), ..State::default() };
        stopped
    }

    pub(crate) fn stop(&self) {
        if let Some((_, stopped)) = self.state.lock().service.take() {
            stopped.cancel();
        }
    }

    pub(crate) fn call_succeeded(&self) {
        self.state.lock().pause = Duration::ZERO;
    }

    /// After a failure that may be the job's own or the back end's: finds out which.
    pub(crate) async fn check(self: &Arc<Self>) {
        let mut last = self.last_probe.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() > PROBE_VALIDITY) {
            let result = self.probe.probe().await;
            *last = Some((Instant::now(), result));
        }
        let cause = last.as_ref().and_then(|(_, result)| result.clone().err());
        drop(last);
        if let Some(cause) = cause {
            self.down(&cause, Duration::ZERO).await;
        }
    }

    /// Returns once the service is paused, so that the attempt that found this does not count.
    pub(crate) async fn down(self: &Arc<Self>, cause: &str, for_at_least: Duration) {
        let Some((service, stopped)) = self.state.lock().service.clone() else { return };
        let begin_recovery = async {
            let mut state = self.state.lock();
            state.closed_until = state.closed_until.max(Some(Instant::now() + for_at_least));
            if !std::mem::replace(&mut state.recovering, true) {
                tokio::spawn(
                    stopped.run_until_cancelled_owned(self.clone().recover(service.clone())),
                );
            }
        };
        // Right behind the report, and not after its wait: a caller that times out there must not
        // leave the service RED with nobody probing.
        let report = service.report_status(Status::Red, "the back end is down", cause);
        _ = tokio::join!(biased; report, begin_recovery);
    }

    async fn recover(self: Arc<Self>, service: StateHandler) {
        loop {
            let next_probe = {
                let mut state = self.state.lock();
                state.pause = (state.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                let soonest = Instant::now() + state.pause;
                state.closed_until.map_or(soonest, |until| until.max(soonest))
            };
            sleep_until(next_probe).await;
            if self.probe.probe().await.is_ok()
                && self.state.lock().closed_until <= Some(Instant::now())
            {
                break;
            }
        }
        // Cleared first: a RED that comes after this starts a recovery of its own.
        self.state.lock().recovering = false;
        _ = service.report_status(Status::Green, "the back end is up", "").await;
    }
}
