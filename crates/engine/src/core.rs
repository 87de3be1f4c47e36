//! What all parts of one server share.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use matssocket_cluster::EventBus;
use matssocket_protocol::{ByteString, DirectJson, MessageId, SessionId, Stamp};
use matssocket_session::{Config, Limits, Push, PushKind};
use matssocket_store::{Node, Store, StoreError};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::SendError;
use crate::api::holds_only_writer;
use crate::auth::{Authenticator, Login};
use crate::backoff::Backoff;
use crate::board::Board;
use crate::commit::Queue;
use crate::connection::Admission;
use crate::environment::Environment;
use crate::hints::Hints;
use crate::jobs::{Queues, Runner, Supervisor};
use crate::live::Live;
use crate::observe::{Counters, EnvelopeRecord, Outlet, SessionEvent, TraceContext};
use crate::routing::Endpoints;
use crate::server::Asks;
use crate::topics::Topics;

pub(crate) type TopicRule = Box<dyn Fn(&Login, &str) -> bool + Send + Sync>;

pub(crate) struct Core {
    pub(crate) config: Arc<Config>,
    pub(crate) node: Arc<Node>,
    pub(crate) environment: Box<dyn Environment>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) bus: Arc<dyn EventBus>,

    pub(crate) authenticator: Box<dyn Authenticator>,
    pub(crate) origins: Vec<String>,
    pub(crate) topic_rules: Vec<TopicRule>,
    pub(crate) endpoints: Endpoints,
    pub(crate) services: Vec<Arc<Supervisor>>,
    /// Those of the services that are workers.
    pub(crate) runners: Vec<Arc<Runner>>,
    pub(crate) session_events: Outlet<SessionEvent>,
    pub(crate) envelope_events: Outlet<(SessionId, Arc<EnvelopeRecord>)>,
    pub(crate) state: http::Extensions,
    pub(crate) reports_session_ends: bool,
    pub(crate) trace_context: Option<Box<dyn TraceContext>>,

    /// The sessions that this node owns.
    pub(crate) sessions: Mutex<BTreeMap<SessionId, Arc<Live>>>,
    pub(crate) queue: Queue,
    pub(crate) topics: Topics,
    pub(crate) hints: Hints,
    pub(crate) job_queues: Arc<Queues>,
    pub(crate) board: Board,
    pub(crate) asks: Asks,
    pub(crate) transaction_turn: tokio::sync::Mutex<()>,
    pub(crate) counters: Counters,
    /// Numbers pushes and connections.
    pub(crate) counter: AtomicU64,
    pub(crate) admission: Admission,

    pub(crate) connections: TaskTracker,
    pub(crate) tasks: TaskTracker,
    pub(crate) stop_begun: Mutex<bool>,
    pub(crate) stopping: CancellationToken,
    /// Ends every task that was [spawned](Self::spawn).
    pub(crate) halted: CancellationToken,
    pub(crate) stopped: CancellationToken,
}

impl Core {
    pub(crate) fn limits(&self) -> &Limits {
        &self.config.limits
    }

    pub(crate) fn now(&self) -> u64 {
        self.environment.now()
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.halted.clone().run_until_cancelled_owned(task));
    }

    pub(crate) fn session(&self, id: &SessionId) -> Option<Arc<Live>> {
        self.sessions.lock().get(id).cloned()
    }

    pub(crate) fn all_sessions(&self) -> Vec<Arc<Live>> {
        self.sessions.lock().values().cloned().collect()
    }

    pub(crate) fn service(&self, name: &str) -> Option<&Arc<Supervisor>> {
        self.services.iter().find(|supervisor| supervisor.service.name == name)
    }

    /// The time on the store's clock when `period` will have passed.
    pub(crate) fn deadline(&self, period: Duration) -> u64 {
        const CENTURY_MS: u128 = 100 * 365 * 24 * 3600 * 1000;
        self.config.store_time(self.now()) + period.as_millis().min(CENTURY_MS) as u64
    }

    pub(crate) fn traceparent(&self) -> Option<String> {
        self.trace_context.as_ref()?.current()
    }

    /// Makes a call to the store that is safe to repeat, and waits out passing trouble.
    pub(crate) async fn patiently<T, Fut>(&self, call: impl Fn() -> Fut) -> Result<T, SendError>
    where
        Fut: Future<Output = Result<T, StoreError>>,
    {
        let (began, mut backoff) = (Instant::now(), Backoff::STORE);
        loop {
            let answer = timeout(self.limits().store_timeout, call()).await;
            match answer.unwrap_or_else(|late| Err(StoreError::Unavailable(late.into()))) {
                Err(_) if self.halted.is_cancelled() => return Err(SendError::Stopped),
                Err(StoreError::Unavailable(_))
                    if began.elapsed() < self.limits().store_timeout =>
                {
                    backoff.wait(&*self.environment).await;
                }
                result => return Ok(result?),
            }
        }
    }

    pub(crate) async fn patiently_writing<T, Fut>(
        &self,
        call: impl Fn() -> Fut,
    ) -> Result<T, SendError>
    where
        Fut: Future<Output = Result<T, StoreError>>,
    {
        if holds_only_writer() {
            return Err(SendError::InsideTransaction);
        }
        self.patiently(call).await
    }

    pub(crate) fn new_push(
        &self,
        kind: PushKind,
        trace_id: ByteString,
        payload: DirectJson,
    ) -> Push {
        let created = Stamp { at: self.now(), node: self.node.name.clone() };
        Push {
            smid: self.new_smid(),
            kind,
            trace_id,
            payload: payload.detached(),
            created,
            expires_at: None,
        }
    }

    /// The node's random key and a count, so that it never repeats.
    fn new_smid(&self) -> MessageId {
        let unique =
            u128::from(self.node.key.0.cast_unsigned()) << 64 | u128::from(self.next_number());
        let mut text = [0; 22];
        URL_SAFE_NO_PAD.encode_slice(unique.to_be_bytes(), &mut text).expect("16 bytes take 22");
        MessageId::from(str::from_utf8(&text).expect("base64 is ASCII"))
    }

    pub(crate) fn check_size(&self, bytes: usize) -> Result<(), SendError> {
        let limit = self.limits().max_message_bytes;
        if bytes > limit { Err(SendError::TooLarge { bytes, limit }) } else { Ok(()) }
    }
}

pub(crate) fn downcast_store<S: Store>(store: &dyn Store) -> Option<&S> {
    (store as &dyn Any).downcast_ref()
}
