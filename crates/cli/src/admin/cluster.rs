//! What only each node knows, gathered over the bus: its figures, its services, its live sessions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use matssocket_server::Server;
use matssocket_server::cluster::{Event, sink_fn};
use matssocket_server::monitoring::{EnvelopeRecord, Stats};
use matssocket_server::services::{ServiceInfo, Status};
use matssocket_server::sessions::{LiveSession, SessionSnapshot};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::ToSchema;

const EVENT_KIND: &str = "matssocket.admin";
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// A node that has not reported for this long is left out.
const REPORT_LIFETIME: Duration = Duration::from_secs(5);

/// A session is recorded for this long after its trace was last asked for.
const RECORDING_LIFETIME: Duration = Duration::from_secs(60);

const TRACE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Cluster {
    server: Server,
    reports: Mutex<BTreeMap<String, (Instant, NodeReport)>>,
    recordings: Mutex<BTreeMap<String, (Instant, LiveSession)>>,
    traces_wanted: Mutex<Vec<(String, oneshot::Sender<Trace>)>>,
}

/// One node, as it last reported.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(super) struct NodeReport {
    /// It changes when the node restarts, and its counts begin again.
    id: String,
    name: String,
    version: String,
    /// When it reported, in epoch milliseconds.
    at: u64,
    /// Its counts since it started, and its gauges. The metrics have the same names.
    #[schema(value_type = BTreeMap<String, u64>)]
    stats: Stats,
    /// Each has `name`, `kind`, `state`, `reasons`, `status`, `running_jobs` and `queued_jobs`.
    #[schema(value_type = Vec<Object>)]
    services: Vec<ServiceInfo>,
}

/// A connected session, and its envelopes since its trace was first asked for.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(super) struct Trace {
    #[schema(value_type = Object)]
    session: SessionSnapshot,
    /// The last 200, oldest first. They never hold a credential.
    #[schema(value_type = Vec<Object>)]
    envelopes: Vec<Arc<EnvelopeRecord>>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Report(NodeReport),
    TraceWanted(String),
    Trace(Trace),
    Status { service: String, status: Status, title: String, description: String },
}

impl Cluster {
    pub(super) fn join(server: &Server) -> Arc<Self> {
        let (reports, recordings, traces_wanted) = Default::default();
        let cluster = Arc::new(Self { server: server.clone(), reports, recordings, traces_wanted });
        let listener = cluster.clone();
        let attachment = server.bus().attach(sink_fn(move |event| listener.clone().receive(event)));
        let reporter = cluster.clone();
        tokio::spawn(async move {
            let _attachment = attachment;
            loop {
                reporter.tell(&Message::Report(reporter.own_report())).await;
                reporter.forget_old();
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
        });
        cluster
    }

    pub(super) fn nodes(&self) -> Vec<NodeReport> {
        let mut nodes: Vec<_> =
            self.reports.lock().values().map(|(_, report)| report.clone()).collect();
        nodes.push(self.own_report());
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    /// `None` if no node answers for the session.
    pub(super) async fn trace(&self, session: &str) -> Option<Trace> {
        if let Some(trace) = self.own_trace(session) {
            return Some(trace);
        }
        let (found, trace) = oneshot::channel();
        self.traces_wanted.lock().push((session.to_owned(), found));
        self.tell(&Message::TraceWanted(session.to_owned())).await;
        tokio::time::timeout(TRACE_TIMEOUT, trace).await.ok()?.ok()
    }

    /// Has the other nodes make the same report.
    pub(super) async fn pass_on_status(
        &self,
        service: String,
        status: Status,
        title: String,
        description: String,
    ) {
        self.tell(&Message::Status { service, status, title, description }).await;
    }

    fn own_report(&self) -> NodeReport {
        let server = &self.server;
        NodeReport {
            id: server.bus().node_id().to_string(),
            name: server.node_name().to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            stats: server.stats(),
            services: server.services(),
        }
    }

    fn own_trace(&self, session: &str) -> Option<Trace> {
        let live = self.server.live_session(session)?;
        live.set_recording(true);
        let trace = Trace { session: live.snapshot()?, envelopes: live.recorded() };
        self.recordings.lock().insert(session.to_owned(), (Instant::now(), live));
        Some(trace)
    }

    fn forget_old(&self) {
        self.reports.lock().retain(|_, (at, _)| at.elapsed() < REPORT_LIFETIME);
        self.traces_wanted.lock().retain(|(_, found)| !found.is_closed());
        let mut recordings = self.recordings.lock();
        for (_, (_, live)) in
            recordings.extract_if(.., |_, (at, _)| at.elapsed() > RECORDING_LIFETIME)
        {
            live.set_recording(false);
        }
    }

    async fn tell(&self, message: &Message) {
        let bus = self.server.bus();
        if bus.is_distributed()
            && let Ok(json) = serde_json::to_vec(message)
            && let Err(error) = bus.publish(EVENT_KIND, json.into()).await
        {
            tracing::debug!(%error, "the other nodes were not told");
        }
    }

    async fn receive(
        self: Arc<Self>,
        event: Event,
    ) -> Result<(), matssocket_server::cluster::SinkError> {
        if event.kind != EVENT_KIND {
            return Ok(());
        }
        match serde_json::from_slice(&event.payload)? {
            Message::Report(report) => {
                _ = self.reports.lock().insert(report.id.clone(), (Instant::now(), report))
            }
            Message::TraceWanted(session) => {
                if let Some(trace) = self.own_trace(&session) {
                    self.tell(&Message::Trace(trace)).await;
                }
            }
            Message::Trace(trace) => {
                let mut wanted = self.traces_wanted.lock();
                for (_, found) in
                    wanted.extract_if(.., |(session, _)| session == trace.session.id.as_str())
                {
                    _ = found.send(trace.clone());
                }
            }
            Message::Status { service, status, title, description } => {
                if let Some(service) = self.server.state_handler(&service) {
                    service.report_status(status, &title, &description).await?;
                }
            }
        }
        Ok(())
    }
}
