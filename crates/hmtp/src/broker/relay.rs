//! Packets for other nodes. One goes as a push to its recipient's session, and any answer comes
//! back on a topic that only the sender's node follows.

use std::collections::HashMap;
use std::sync::Arc;

use matssocket_engine::sessions::StoredSession;
use matssocket_engine::setup::RESERVED_PREFIX;
use matssocket_engine::{Outgoing, Publish, Push, SendError, Server};
use matssocket_protocol::SessionId;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::directory::links_of;
use super::wrapper::{TERMINATOR, unwrap, wrap};
use super::{Broker, Role};
use crate::actor::{Queue, Refused};
use crate::{ActorError, ErrorGroup, Jid, Kind, Packet, Value};

/// The most packets of one sender in a commit.
const BATCH: usize = 256;

/// With more users' turns than this, all start again.
const MAX_TURNS: usize = 16_384;

pub(super) struct Cluster {
    pub(super) server: Server,
    runtime: Handle,
    /// This node's topic, once it is being followed.
    topic: OnceCell<String>,
    turns: Mutex<HashMap<String, usize>>,
}

pub(super) struct Errand {
    pub(super) packet: Packet,
    pub(super) route: Route,
}

pub(super) enum Route {
    /// To a client of the user with this id.
    User(String),
    /// To the node that follows this topic.
    Node(String),
}

impl AsRef<Packet> for Errand {
    fn as_ref(&self) -> &Packet {
        &self.packet
    }
}

impl Cluster {
    pub(super) fn new(server: Server) -> Self {
        Self { server, runtime: Handle::current(), topic: OnceCell::new(), turns: Mutex::default() }
    }

    /// A queue whose packets are sent in order, until it is closed and empty.
    pub(super) fn start_relay(self: Arc<Self>, broker: &Broker) -> Arc<Queue<Errand>> {
        let queue = Arc::new(Queue::new(broker.limits()));
        let (broker, errands) = (broker.clone(), queue.clone());
        self.runtime.clone().spawn(async move {
            while let Some(first) = errands.next().await {
                let rest = std::iter::from_fn(|| errands.pop());
                let batch = std::iter::once(first).chain(rest).take(BATCH).collect();
                self.send_batch(&broker, batch).await;
            }
        });
        queue
    }

    async fn send_batch(&self, broker: &Broker, batch: Vec<Errand>) {
        let bounce = |refused: Refused| _ = refused.bounce().map(|it| broker.deliver_answer(it));
        let mut directory = HashMap::new();
        let (mut packets, mut outgoing) = (Vec::new(), Vec::new());
        for Errand { packet, route } in batch {
            match self.address(broker, &packet, route, &mut directory).await {
                Ok(Way::Here(jid)) => match broker.0.registry.find(&jid, Role::Client) {
                    Some(recipient) => recipient.deliver(packet).unwrap_or_else(bounce),
                    None => bounce(Refused::new(packet, ActorError::recipient_gone())),
                },
                Ok(Way::Store(item)) => {
                    outgoing.push(*item);
                    packets.push(packet);
                }
                Err(error) => bounce(Refused::new(packet, error)),
            }
        }
        if packets.is_empty() {
            return;
        }
        let emitted = self.server.emit_all(outgoing, None).await;
        for (index, packet) in packets.into_iter().enumerate() {
            let result = emitted.as_ref().and_then(|emitted| emitted.results[index].as_ref());
            if let Err(error) = result {
                bounce(Refused::new(packet, explain(error)));
            }
        }
    }

    async fn address(
        &self,
        broker: &Broker,
        packet: &Packet,
        route: Route,
        directory: &mut HashMap<String, Vec<StoredSession>>,
    ) -> Result<Way, ActorError> {
        let user = match route {
            Route::User(user) => user,
            Route::Node(topic) => {
                let wrapped =
                    wrap(packet, None, &self.server).or_else(|error| match packet.kind {
                        Kind::QueryResult(id) | Kind::QueryError(id, _) => {
                            let (to, from) = (packet.to.clone(), packet.from.clone());
                            let kind = Kind::QueryError(id, error.into());
                            wrap(
                                &Packet { to, from, kind, payload: Value::Null },
                                None,
                                &self.server,
                            )
                        }
                        _ => Err(error),
                    })?;
                return Ok(Way::store(Publish::new(&topic, wrapped)));
            }
        };
        if !directory.contains_key(&user) {
            let mut links = links_of(&self.server, &user).await.map_err(|error| explain(&error))?;
            links.dedup_by(|later, first| later.app_version == first.app_version);
            directory.insert(user.clone(), links);
        }
        let (session, jid) = (packet.to.as_ref())
            .and_then(|to| self.choose(to, &user, &directory[&user]))
            .ok_or_else(ActorError::unknown_address)?;
        if broker.0.registry.find(&jid, Role::Client).is_some() {
            return Ok(Way::Here(jid));
        }
        let topic = self.topic.get_or_try_init(|| self.follow_answers(broker)).await;
        let wrapped = wrap(packet, Some(topic.map_err(|error| explain(&error))?), &self.server)?;
        Ok(Way::store(Push::send(session, TERMINATOR, wrapped)))
    }

    fn choose(&self, to: &Jid, user: &str, links: &[StoredSession]) -> Option<(SessionId, Jid)> {
        let link = match to.resource() {
            Some(resource) => links.iter().find(|link| link.app_version == *resource)?,
            None if links.len() < 2 => links.first()?,
            None => {
                let mut turns = self.turns.lock();
                if turns.len() >= MAX_TURNS {
                    turns.clear();
                }
                let turn = turns.entry(user.to_owned()).and_modify(|turn| *turn += 1).or_default();
                &links[*turn % links.len()]
            }
        };
        Some((link.id.clone(), to.with_resource(&link.app_version).ok()?))
    }

    async fn follow_answers(&self, broker: &Broker) -> Result<String, SendError> {
        let topic = format!("{RESERVED_PREFIX}hmtp.{:x}", rand::random::<u64>());
        let (mut follower, broker) = (self.server.follow(&topic).await?, broker.clone());
        self.runtime.spawn(async move {
            loop {
                match follower.next().await {
                    Ok(publication) => {
                        let answer = unwrap(&publication.payload, &broker);
                        _ = answer.map(|(packet, _)| broker.deliver_answer(packet));
                    }
                    // Those whose answers were in the gap time out.
                    Err(SendError::HistoryLost) => {}
                    Err(_) => return,
                }
            }
        });
        Ok(topic)
    }
}

enum Way {
    Here(Jid),
    Store(Box<Outgoing>),
}

impl Way {
    fn store(outgoing: impl Into<Outgoing>) -> Self {
        Self::Store(Box::new(outgoing.into()))
    }
}

fn explain(error: &SendError) -> ActorError {
    match error {
        SendError::UnknownSession => ActorError::unknown_address(),
        SendError::OutboxFull => ActorError::mailbox_full(),
        _ => ActorError::wait(ErrorGroup::ServiceUnavailable, "other nodes cannot be reached"),
    }
}
