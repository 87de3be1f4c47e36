//! A source that notes what it is told.

use std::sync::Arc;

use matssocket_server::services::{
    Lifecycle, PauseReason, Poller, ResumeReason, StateHandler, Status,
};
use matssocket_server::{Error, async_trait};
use parking_lot::Mutex;

use crate::harness::{Log, millis};

/// What a call does, the next time that it is made.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Report(Status),
    Fail,
    Panic,
    Hang,
}

#[derive(Clone)]
pub(crate) struct Witness {
    /// Each is noted as it ends, and each takes a while.
    pub(crate) calls: Log<String>,
    pub(crate) handlers: Log<StateHandler>,
    pub(crate) polls: Log<()>,
    script: Arc<Mutex<Vec<(&'static str, Step)>>>,
}

impl Witness {
    pub(crate) fn new(script: &[(&'static str, Step)]) -> Self {
        let script = Arc::new(Mutex::new(script.to_vec()));
        Self { calls: Log::new(), handlers: Log::new(), polls: Log::new(), script }
    }

    pub(crate) fn handler(&self) -> StateHandler {
        self.handlers.entries().pop().unwrap()
    }

    async fn act(&self, call: &str) -> Result<(), Error> {
        let steps: Vec<_> =
            self.script.lock().extract_if(.., |(name, _)| call.starts_with(*name)).collect();
        for (_, step) in steps {
            match step {
                Step::Report(status) => {
                    let state = self.handler().report_status(status, "inside", "").await;
                    self.calls.note(format!("{status:?} gave {state:?}"));
                }
                Step::Fail => return Err("out of order".into()),
                Step::Panic => panic!("out of order"),
                Step::Hang => std::future::pending().await,
            }
        }
        Ok(())
    }

    async fn told(&self, call: String) -> Result<(), Error> {
        tokio::time::sleep(millis(10)).await;
        self.act(&call).await?;
        self.calls.note(call);
        Ok(())
    }
}

#[async_trait]
impl Lifecycle for Witness {
    async fn start(&self, state: StateHandler) -> Result<(), Error> {
        self.handlers.note(state);
        self.told("start".into()).await
    }

    async fn pause(&self, reason: PauseReason) {
        self.told(format!("pause {reason:?}")).await.unwrap();
    }

    async fn resume(&self, reason: ResumeReason) -> Result<(), Error> {
        self.told(format!("resume {reason:?}")).await
    }

    async fn stop(&self) {
        self.told("stop".into()).await.unwrap();
    }
}

#[async_trait]
impl Poller for Witness {
    async fn poll(&self, _: &StateHandler) -> Result<(), Error> {
        self.polls.note(());
        self.act("poll").await
    }
}
