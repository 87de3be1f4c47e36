//! A service's own view of its state, and an operator's.

use std::sync::Arc;

use matssocket_protocol::IntoJson;
use matssocket_store::Reach;
use serde::{Deserialize, Serialize};

use super::{PauseReason, ServiceKind, Supervisor};
use crate::api::{Outgoing, Publish, SendError};
use crate::server::Server;

/// What one service reports its health and publishes through. It is of no use once that has stopped.
#[derive(Clone)]
pub struct StateHandler {
    pub(super) server: Server,
    pub(super) supervisor: Arc<Supervisor>,
    /// Which start of the service it belongs to.
    pub(super) life: u64,
}

/// Where a service is in its life, on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ServiceState {
    /// It has not finished starting. A singleton that runs elsewhere stays here.
    Initial,
    /// It takes jobs, is polled and may publish.
    Active,
    /// It does none of that, for at least one [`PauseReason`].
    Paused,
    /// It has ended.
    Stopped,
}

/// A service's own opinion of its health.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    /// It cannot work. This pauses it.
    Red,
    /// It works, but somebody should look.
    Amber,
    /// It works.
    Green,
}

/// One report of a service's status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatusReport {
    /// The status.
    pub status: Status,
    /// A few words.
    pub title: String,
    /// More words.
    pub description: String,
    /// When it was made, in epoch milliseconds.
    pub at: u64,
}

/// A service on one node, as [`Server::services`] lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServiceInfo {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: ServiceKind,
    /// Whether it runs on one node at a time.
    pub singleton: bool,
    /// Its state.
    pub state: ServiceState,
    /// What keeps it paused.
    pub reasons: Vec<PauseReason>,
    /// Its latest report.
    pub status: Option<StatusReport>,
    /// How many of its jobs this node is running.
    pub running_jobs: usize,
    /// About how many of its jobs are waiting or running, on all nodes.
    pub queued_jobs: u64,
}

impl StateHandler {
    /// The service's state.
    pub fn state(&self) -> ServiceState {
        self.supervisor.state_in(self.life)
    }

    /// Reports the service's health, and gives its state once any pause or resume that follows from
    /// that has finished.
    ///
    /// RED pauses the service; GREEN or AMBER lifts that, and resumes it unless another reason
    /// still holds it. From inside one of the service's own [`Lifecycle`](crate::services::Lifecycle) calls,
    /// this returns the present state at once, and the change follows when that call has returned.
    pub async fn report_status(
        &self,
        status: Status,
        title: &str,
        description: &str,
    ) -> Result<ServiceState, SendError> {
        let (title, description) = (title.to_owned(), description.to_owned());
        let report = StatusReport { status, title, description, at: self.server.core.now() };
        self.supervisor.report(self.life, report).await
    }

    /// Publishes to a topic, unless the service is paused.
    pub fn publish<P: IntoJson>(
        &self,
        topic: &str,
        payload: P,
    ) -> impl Future<Output = Result<(), SendError>> + Send + use<'_, P> {
        let publish = Publish::new(topic, payload);
        async move { self.emit(publish).await.map(drop) }
    }

    /// [`Server::emit`], unless the service is paused.
    pub async fn emit(&self, outgoing: impl Into<Outgoing>) -> Result<Reach, SendError> {
        self.supervisor.check_may_emit(self.life)?;
        self.server.emit_as(self.supervisor.role(), outgoing.into()).await
    }

    /// The server.
    pub fn server(&self) -> &Server {
        &self.server
    }
}

impl std::fmt::Debug for StateHandler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StateHandler").field("service", &self.supervisor.service.name).finish()
    }
}
