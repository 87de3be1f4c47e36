//! Describing a server, checking the description, and starting it.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use matssocket_cluster::{EventBus, LocalBus};
use matssocket_protocol::{FromJson, IntoJson, SessionId};
use matssocket_session::{Config, Limits, LimitsError};
use matssocket_store::{Batch, History, Node, NodeKey, Policy, REMOVAL_SERVICE, Store, StoreError};

use crate::api::{
    Action, Context, Database, Endpoint, Error, Handler, Message, Notice, Run, SessionEnd, Tx,
};
use crate::auth::{Authenticator, Login, is_origin};
use crate::commit::{self, Queue};
use crate::connection::Admission;
use crate::core::{Core, TopicRule};
use crate::environment::{Environment, System, random};
use crate::hints::{self, Hints};
use crate::jobs::{Queues, Service, Supervisor};
use crate::observe::{EnvelopeRecord, Listeners, SessionEvent, TraceContext};
use crate::routing::{Endpoints, check_endpoint_id, check_own_name};
use crate::server::{Server, prepare};
use crate::{builtin, upkeep};

/// Describes a server. Mistakes are reported by [`start`](Self::start), with their line.
#[must_use]
pub struct Builder {
    authenticator: Box<dyn Authenticator>,
    endpoints: Vec<Endpoint>,
    services: Vec<Service>,
    notices: Service,
    session_ends: Option<Service>,
    session_listeners: Listeners<SessionEvent>,
    envelope_listeners: Listeners<(SessionId, Arc<EnvelopeRecord>)>,
    trace_context: Option<Box<dyn TraceContext>>,
    presence_prefixes: Vec<String>,
    state: http::Extensions,
    origins: Vec<String>,
    topic_rules: Vec<TopicRule>,
    limits: Limits,
    node_name: Option<String>,
    environment: Box<dyn Environment>,
    preparations: Vec<Preparation>,
}

type Preparation =
    Box<dyn FnOnce(Arc<dyn Store>) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// Where a server keeps its state, and how it reaches the other nodes. Any [`Store`] converts into
/// one with no bus, on which nodes find out about each other by polling.
pub struct Backend {
    store: Arc<dyn Store>,
    bus: Arc<dyn EventBus>,
}

impl Backend {
    /// A store, which the server closes when it stops.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, bus: Arc::new(LocalBus::new()) }
    }

    /// Adds the bus between nodes, which the server closes when it stops.
    #[must_use]
    pub fn with_bus(self, bus: impl EventBus) -> Self {
        Self { bus: Arc::new(bus), ..self }
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }
}

impl<S: Store> From<S> for Backend {
    fn from(store: S) -> Self {
        Self::new(Arc::new(store))
    }
}

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// An endpoint or service cannot be used.
    #[error("{at}: the {what} {name:?} {problem}")]
    Definition {
        /// Where it was defined.
        at: &'static Location<'static>,
        /// "endpoint" or "service".
        what: &'static str,
        /// Its id or name.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A listed origin could never match.
    #[error(
        "{0:?} is not an origin: write a scheme, a host and any port, as in https://app.example"
    )]
    Origin(String),
    /// What was to be done [before the start](Builder::before_start) failed, and was rolled back.
    #[error("the database could not be prepared: {0}")]
    Preparation(Error),
    /// The limits cannot work.
    #[error(transparent)]
    Limits(#[from] LimitsError),
    /// The store did not answer.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Builder {
    pub(crate) fn new(authenticator: Box<dyn Authenticator>) -> Self {
        Self {
            authenticator,
            endpoints: Vec::new(),
            services: Vec::new(),
            notices: builtin::notice_service(builtin::log_undelivered),
            session_ends: None,
            session_listeners: Listeners::default(),
            envelope_listeners: Listeners::default(),
            trace_context: None,
            presence_prefixes: Vec::new(),
            state: http::Extensions::new(),
            origins: Vec::new(),
            topic_rules: Vec::new(),
            limits: Limits::default(),
            node_name: None,
            environment: Box::new(System),
            preparations: Vec::new(),
        }
    }

    /// Adds an endpoint of any kind. An id that ends in `*` takes every id that begins like it and has
    /// no better match. Ids that begin with `mats` or `ms.` are reserved.
    pub fn endpoint(mut self, endpoint: Endpoint) -> Self {
        self.endpoints.push(endpoint);
        self
    }

    /// Adds an [`Endpoint::request`].
    #[track_caller]
    pub fn request<In: FromJson, Out: IntoJson + 'static>(
        self,
        id: &str,
        handler: impl Handler<Context, In, Out>,
    ) -> Self {
        self.endpoint(Endpoint::request(id, handler))
    }

    /// Adds an [`Endpoint::terminator`].
    #[track_caller]
    pub fn terminator<In: FromJson>(
        self,
        id: &str,
        handler: impl Handler<Context, In, ()>,
    ) -> Self {
        self.endpoint(Endpoint::terminator(id, handler))
    }

    /// Adds an [`Endpoint::query`].
    #[track_caller]
    pub fn query<In: FromJson, Out: IntoJson + 'static>(
        self,
        id: &str,
        handler: impl Handler<Message, In, Out>,
    ) -> Self {
        self.endpoint(Endpoint::query(id, handler))
    }

    /// Adds an [`Endpoint::forward`].
    #[track_caller]
    pub fn forward(self, id: &str, service: &str) -> Self {
        self.endpoint(Endpoint::forward(id, service))
    }

    /// Adds an [`Endpoint::transactional`].
    #[track_caller]
    pub fn transactional<D: Database, In: FromJson + 'static, Fut>(
        self,
        id: &str,
        handler: impl Fn(Context, Tx<D>, In) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Action, Error>> + Send + 'static,
    {
        self.endpoint(Endpoint::transactional(id, handler))
    }

    /// Adds a transaction that is committed before any handler, job or source runs: the place to
    /// create the application's tables. Every node runs it on every start, and fails to start if it
    /// fails.
    pub fn before_start<D: Database, Fut>(
        mut self,
        work: impl FnOnce(Tx<D>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.preparations.push(Box::new(|store| Box::pin(prepare(store, work))));
        self
    }

    /// Adds a service. Names that begin with `matssocket.` are reserved.
    pub fn service(mut self, service: Service) -> Self {
        self.services.push(service);
        self
    }

    /// Sets what is done about each push that its client is not known to have handled. By default
    /// it is logged. Notices are durable jobs: one node gets each, and tries again after an error.
    pub fn on_undelivered<Fut>(
        mut self,
        listener: impl Fn(Context<Notice>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.notices = builtin::notice_service(listener);
        self
    }

    /// Sets what is done when a session is closed or times out. Like
    /// [`on_undelivered`](Self::on_undelivered) it is a durable job, so it is the place to clean up.
    /// Give it to every node: one that has none does not report the sessions that it ends.
    pub fn on_session_end<Fut>(
        mut self,
        listener: impl Fn(Context<Notice<SessionEnd>>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.session_ends = Some(Service::for_notices(REMOVAL_SERVICE, Notice::ended, listener));
        self
    }

    /// Adds a listener for this node's [`SessionEvent`]s. It gets them one at a time and in order, in a
    /// task of its own, so it may be slow, may panic and may call the server. If it falls
    /// [far behind](Limits::max_queued_events) it misses some.
    pub fn on_session<Fut>(
        mut self,
        listener: impl Fn(Server, SessionEvent) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.session_listeners.add(listener);
        self
    }

    /// Adds a listener, like [`on_session`](Self::on_session), for every envelope in and out of this
    /// node. That costs several times what handling a message does; to watch one session,
    /// [record](crate::sessions::LiveSession::set_recording) it instead.
    pub fn on_envelope<Fut>(
        mut self,
        listener: impl Fn(Server, SessionId, Arc<EnvelopeRecord>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.envelope_listeners
            .add(move |server, (session, record)| listener(server, session, record));
        self
    }

    /// Keeps track of [who is present](Server::presence) on the topics that begin with `prefix`. Each
    /// join and leave is published on `presence:<topic>`, as
    /// `{"event": "join" | "leave", "user": …, "member": …}`. Give every node the same prefixes.
    pub fn presence(mut self, prefix: &str) -> Self {
        self.presence_prefixes.push(prefix.to_owned());
        self
    }

    /// Carries a distributed trace from each message into its jobs, and from there to back ends.
    pub fn trace_context(mut self, context: impl TraceContext) -> Self {
        self.trace_context = Some(Box::new(context));
        self
    }

    /// Adds a rule that lets users subscribe to topics. By default nobody may subscribe to any.
    pub fn allow_topics(
        mut self,
        rule: impl Fn(&Login, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.topic_rules.push(Box::new(rule));
        self
    }

    /// Lets pages from this origin connect, such as `https://app.example`. By default only pages
    /// from the server's own host can, and clients that send no `Origin`.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.origins.push(origin.trim_end_matches('/').to_owned());
        self
    }

    /// Adds something of the application's own, such as a connection pool, for handlers to
    /// [get](Server::state) by its type.
    pub fn state(mut self, state: impl Clone + Send + Sync + 'static) -> Self {
        self.state.insert(state);
        self
    }

    /// Replaces the default [`Limits`].
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Names this node in debug fields and in the store. By default, the host's name.
    pub fn node_name(mut self, name: impl Into<String>) -> Self {
        self.node_name = Some(name.into());
        self
    }

    /// Replaces the system's clock and randomness.
    pub fn environment(mut self, environment: impl Environment) -> Self {
        self.environment = Box::new(environment);
        self
    }

    /// Starts the server. It takes connections once it [listens](Server::listen) or is
    /// [mounted](Server::service).
    pub async fn start(mut self, backend: impl Into<Backend>) -> Result<Server, StartError> {
        let Backend { store, bus } = backend.into();
        self.check(&store)?;
        for preparation in self.preparations {
            preparation(store.clone()).await.map_err(StartError::Preparation)?;
        }
        self.endpoints.extend(builtin::endpoints());
        let reports_session_ends = self.session_ends.is_some();
        self.services
            .extend([builtin::ping_service(), self.notices].into_iter().chain(self.session_ends));

        let name =
            self.node_name.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into());
        let key = NodeKey(i64::from_le_bytes(random(&*self.environment)));
        let node = Arc::new(Node { key, name: name.into(), policy: policy(&self.limits) });
        let mut config = Config::new(self.limits, node.name.clone());
        config.presence_prefixes = self.presence_prefixes;
        store.commit(&Batch::new(node.clone(), 1)).await?;
        let limits = &config.limits;

        let services: Vec<_> = self.services.into_iter().map(Supervisor::new).collect();
        let (session_events, start_session_listeners) =
            self.session_listeners.open(limits.max_queued_events);
        let (envelope_events, start_envelope_listeners) =
            self.envelope_listeners.open(limits.max_queued_events);
        let core = Arc::new(Core {
            queue: Queue::new(limits),
            admission: Admission::new(limits),
            job_queues: Arc::new(Queues::new(limits.max_queued_jobs)),
            hints: Hints::new(bus.is_distributed()),
            config: Arc::new(config),
            node,
            environment: self.environment,
            store,
            bus,
            authenticator: self.authenticator,
            origins: self.origins,
            topic_rules: self.topic_rules,
            endpoints: Endpoints::new(self.endpoints),
            runners: services.iter().filter_map(|service| service.runner.clone()).collect(),
            services,
            session_events,
            envelope_events,
            reports_session_ends,
            trace_context: self.trace_context,
            board: Default::default(),
            asks: Default::default(),
            transaction_turn: Default::default(),
            state: self.state,
            counters: Default::default(),
            sessions: Default::default(),
            topics: Default::default(),
            counter: Default::default(),
            connections: Default::default(),
            tasks: Default::default(),
            stop_begun: Default::default(),
            stopping: Default::default(),
            halted: Default::default(),
            stopped: Default::default(),
        });
        // Revocations and operators' pauses are in force before anything is served.
        core.board.read(&core).await?;
        let server = Server { core: core.clone() };
        start_session_listeners(&server);
        start_envelope_listeners(&server);
        core.spawn(commit::run(core.clone(), 2));
        hints::start(&core);
        // The first poll brings the store's time, which deadlines are kept by.
        core.queue.poll_soon();
        _ = core.queue.flush().await;

        for service in &core.services {
            core.spawn(service.clone().run(core.clone()));
        }
        let everywhere = core.services.iter().filter(|service| service.role().is_none());
        join_all(everywhere.map(|service| service.start()).collect::<Vec<_>>()).await;
        upkeep::start(&core);
        Ok(server)
    }

    fn check(&self, store: &Arc<dyn Store>) -> Result<(), StartError> {
        self.limits.check()?;
        if let Some(origin) = self.origins.iter().find(|origin| !is_origin(origin)) {
            return Err(StartError::Origin(origin.clone()));
        }

        let endpoints = self.endpoints.iter().map(|e| (&*e.id, e.defined_at));
        check_names("endpoint", check_endpoint_id, endpoints)?;
        check_names(
            "service",
            |name| check_own_name(name, &[crate::setup::RESERVED_PREFIX]),
            self.services.iter().map(|s| (&*s.name, s.defined_at)),
        )?;
        for endpoint in &self.endpoints {
            if let Run::Transactional(handler) = &endpoint.run
                && let Some(needed) = handler.unmet_need(store)
            {
                return Err(StartError::Definition {
                    at: endpoint.defined_at,
                    what: "endpoint",
                    name: endpoint.id.to_string(),
                    problem: format!("needs a {needed}, and the server has another store"),
                });
            }
        }
        Ok(())
    }
}

fn check_names<'a>(
    what: &'static str,
    check: fn(&str) -> Result<(), String>,
    definitions: impl Iterator<Item = (&'a str, &'static Location<'static>)>,
) -> Result<(), StartError> {
    let mut seen = BTreeMap::new();
    for (name, at) in definitions {
        let problem = match (check(name), seen.insert(name, at)) {
            (Err(problem), _) => problem,
            (Ok(()), Some(first)) => format!("is already defined at {first}"),
            (Ok(()), None) => continue,
        };
        return Err(StartError::Definition { at, what, name: name.to_owned(), problem });
    }
    Ok(())
}

fn policy(limits: &Limits) -> Policy {
    Policy {
        node_lease: limits.node_lease,
        session_lifetime: limits.session_lifetime,
        max_connected_per_user: limits.max_connected_per_user,
        max_sessions_per_user: limits.max_sessions_per_user,
        max_backlog: limits.max_backlog(),
        history: History {
            // A node that has not read a burst by then is taken for dead anyway.
            min_age: limits.node_lease.min(limits.history_age),
            max_age: limits.history_age,
            max_count: limits.history_messages,
            max_bytes: limits.history_bytes,
        },
        // A topic has to outlive every stored subscription to it.
        topic_lifetime: limits.session_lifetime.max(Duration::from_secs(3600)).saturating_mul(2),
        max_values: limits.max_values,
        key_lifetime: limits.idempotency_lifetime,
        dead_job_lifetime: limits.dead_job_lifetime,
    }
}
