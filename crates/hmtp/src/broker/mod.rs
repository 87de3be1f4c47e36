//! Routing between the actors of a server and its clients.

mod directory;
mod port;
mod registry;
mod relay;
pub(crate) mod wrapper;

use std::fmt;
use std::sync::Arc;

use matssocket_engine::serving::SocketService;
use matssocket_engine::{Identity, Server};
use parking_lot::RwLock;

pub(crate) use directory::{hello, is_taken_elsewhere};
pub(crate) use port::Port;
use registry::Registry;
pub(crate) use registry::Role;
use relay::Cluster;

use crate::link::Gateway;
use crate::{ActorError, ErrorGroup, Jid, JidError, Limits, Mailbox, Sender};

/// Where HMTP is commonly served.
pub const DEFAULT_PATH: &str = "/hmtp";

type Rule = Box<dyn Fn(&Identity, &str) -> bool + Send + Sync>;

/// One node's actors, and its way to the clients of all nodes. Clone it freely.
///
/// It can be made before the server, and so be given to handlers as state.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    domain: String,
    limits: Limits,
    rules: Vec<Rule>,
    registry: Registry,
    /// Present while it serves a node that may have others beside it.
    cluster: RwLock<Option<Arc<Cluster>>>,
}

/// Describes a [`Broker`].
#[must_use]
pub struct BrokerBuilder(Shared);

/// Another actor has the address, or a client has its user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the address {0} is in use")]
pub struct AddressInUse(pub Jid);

impl BrokerBuilder {
    /// Adds a rule that lets a client reach the clients of a user, given by id. By default no
    /// client reaches any other.
    pub fn allow(mut self, rule: impl Fn(&Identity, &str) -> bool + Send + Sync + 'static) -> Self {
        self.0.rules.push(Box::new(rule));
        self
    }

    /// Replaces the default [`Limits`].
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// Makes the broker, unless its domain cannot be part of an address.
    pub fn build(self) -> Result<Broker, JidError> {
        Jid::named("any", &self.0.domain).map(|_| Broker(Arc::new(self.0)))
    }
}

impl Broker {
    /// Begins to describe a broker whose endpoints and users are at `domain`. Give every node the
    /// same one.
    pub fn builder(domain: &str) -> BrokerBuilder {
        BrokerBuilder(Shared {
            domain: domain.to_owned(),
            limits: Limits::default(),
            rules: Vec::new(),
            registry: Registry::default(),
            cluster: RwLock::default(),
        })
    }

    /// The HMTP door to `server`, as a tower service. A broker serves one, and stops with it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn service(&self, server: &Server) -> SocketService {
        if server.any_store().is_shared() || server.bus().is_distributed() {
            self.0.cluster.write().get_or_insert_with(|| Arc::new(Cluster::new(server.clone())));
        }
        let (broker, stopping) = (self.clone(), server.clone());
        tokio::spawn(async move {
            stopping.stopped().await;
            *broker.0.cluster.write() = None;
            broker.0.registry.shut();
        });
        server.service().with_door(Gateway(self.clone()))
    }

    /// Adds an actor to this node. Every client of the node can reach it, and it can reach every
    /// client of any node. It leaves when its mailbox and all its senders are dropped.
    pub fn register(&self, jid: Jid) -> Result<Mailbox, AddressInUse> {
        let port = Port::open(self, jid, Role::Actor)?;
        let (inbox, timeout) = (port.inbox().clone(), self.limits().query_timeout);
        Ok(Mailbox::new(Sender::new(inbox, Arc::new(port), timeout)))
    }

    /// Its domain.
    pub fn domain(&self) -> &str {
        &self.0.domain
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The bare address of a user's clients.
    ///
    /// An id that is an address in another domain is kept. Any other is [named](Jid::named) in this
    /// one, so that no two users share an address.
    pub fn address_of(&self, user_id: &str) -> Result<Jid, JidError> {
        let is_foreign = |jid: &Jid| {
            jid.user().is_some() && jid.resource().is_none() && jid.domain() != self.domain()
        };
        let kept = user_id.parse().ok().filter(is_foreign);
        kept.map_or_else(|| Jid::named(user_id, self.domain()), Ok)
    }

    /// The id of the user whose clients would have this address.
    pub fn user_at(&self, jid: &Jid) -> Option<String> {
        let id = if jid.domain() == self.domain() { jid.name()? } else { jid.bare_str().into() };
        (self.address_of(&id).ok()?.as_str() == jid.bare_str()).then(|| id.into_owned())
    }

    fn allows(&self, sender: &Identity, to: &Jid) -> bool {
        self.user_at(to).is_some_and(|user| self.0.rules.iter().any(|rule| rule(sender, &user)))
    }

    fn cluster(&self) -> Option<Arc<Cluster>> {
        self.0.cluster.read().clone()
    }
}

impl ActorError {
    /// Also for a client that no rule allows, so that nobody learns who is connected.
    pub(crate) fn unknown_address() -> Self {
        Self::cancel(ErrorGroup::ItemNotFound, "no actor can be reached at this address")
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("domain", &self.domain()).finish_non_exhaustive()
    }
}
