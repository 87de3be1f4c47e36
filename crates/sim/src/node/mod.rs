//! One run of one node: the real engine, on a runtime of its own.
//!
//! It shares nothing with the world but its [`Input`]s and [`Output`]s, and runs only when it is
//! stepped. So a frozen node is one that is not stepped, and a crashed one is no longer heard.

mod application;
mod authenticator;
mod backend;
mod handle;
mod port;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use matssocket_cluster::{Event, SinkSet};
use matssocket_engine::monitoring::Stats;
use matssocket_engine::{Backend, Server};

use self::backend::{Bus, RemoteStore};
use self::port::Port;
use self::socket::Socket;
use crate::clock::{Clock, Time};
use crate::wire::LinkId;
use crate::work::{Call, Op};

pub(crate) use backend::{Answer, StoreCall, at_once};
pub(crate) use port::{Output, Setup};
pub(crate) use socket::Inbound;

pub(crate) enum Input {
    Upgrade(LinkId, Arc<Inbound>),
    /// `None` ends the stream.
    Bytes(Arc<Inbound>, Option<Vec<u8>>),
    Reset(Arc<Inbound>),
    Store(Answer),
    /// `None` announces a gap.
    Bus(Option<Event>),
    Call(Op, Call),
    /// The identity provider is down for this long.
    AuthOutage(Time),
    Stop {
        grace: Time,
    },
}

pub(crate) struct Node {
    clock: Clock,
    port: Arc<Port>,
    sinks: Arc<SinkSet>,
    /// Once it has started.
    server: Option<Server>,
    /// While it is frozen, what waits for it.
    frozen: Option<Vec<Input>>,
}

impl Node {
    pub(crate) fn start(setup: Setup, now: Time) -> Self {
        let (clock, sinks) = (Clock::new(now), Arc::new(SinkSet::new()));
        let port = clock.enter(|| Arc::new(Port::new(setup, now)));
        let backend = Backend::new(Arc::new(RemoteStore(port.clone())))
            .with_bus(Bus::new(port.clone(), sinks.clone()));
        let (builder, shared) = (application::describe(&port), port.clone());
        clock.enter(|| {
            tokio::spawn(async move {
                shared.emit(builder.start(backend).await.map_or(Output::Exited, Output::Started));
            })
        });
        Self { clock, port, sinks, server: None, frozen: None }
    }

    pub(crate) fn started(&mut self, server: Server) {
        self.server = Some(server);
    }

    pub(crate) fn has_started(&self) -> bool {
        self.server.is_some()
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.frozen.is_some()
    }

    pub(crate) fn stats(&self) -> Option<Stats> {
        self.server.as_ref().map(Server::stats)
    }

    /// Whether it has run up to this time.
    pub(crate) fn is_at(&self, time: Time) -> bool {
        self.clock.now() >= time
    }

    /// Runs it up to `now`, unless it is frozen, and gives what it did.
    pub(crate) fn step(&mut self, now: Time) -> Vec<Output> {
        if !self.is_frozen() {
            self.clock.run_to(now);
        }
        self.port.take_outputs()
    }

    /// It acts on this in its next step.
    pub(crate) fn give(&mut self, input: Input) {
        if let Some(waiting) = &mut self.frozen {
            return waiting.push(input);
        }
        let port = self.port.clone();
        self.clock.enter(|| match (input, self.server.clone()) {
            (Input::Upgrade(link, inbound), server) => {
                let (socket, request) = (Socket::new(link, inbound, port), http::Request::new(()));
                if server.is_some_and(|server| server.accept(socket, &request)) {
                    self.port.emit(Output::Accepted(link));
                }
            }
            (Input::Bytes(inbound, bytes), _) => inbound.add(bytes),
            (Input::Reset(inbound), _) => inbound.reset(),
            (Input::Store(answer), _) => answer(),
            (Input::Bus(Some(event)), _) => self.sinks.deliver(&event),
            (Input::Bus(None), _) => self.sinks.report_gap(),
            (Input::AuthOutage(period), _) => port.begin_auth_outage(period),
            (Input::Call(op, call), Some(server)) => {
                tokio::spawn(async move {
                    port.emit(Output::Returned(op, handle::call(&server, op, call).await));
                });
            }
            (Input::Stop { grace }, Some(server)) => {
                tokio::spawn(async move {
                    server.stop(Duration::from_millis(grace)).await;
                    port.emit(Output::Exited);
                });
            }
            (Input::Call(..) | Input::Stop { .. }, None) => unreachable!("it has not started"),
        });
    }

    pub(crate) fn freeze(&mut self) {
        self.frozen.get_or_insert_default();
    }

    /// Its overdue timers fire before it sees what has piled up, or else after.
    pub(crate) fn thaw(&mut self, now: Time, timers_first: bool) {
        let Some(waiting) = self.frozen.take() else { return };
        if timers_first {
            self.clock.jump_to(now - 1);
            self.clock.run_to(now);
        } else {
            self.clock.jump_to(now);
        }
        waiting.into_iter().for_each(|input| self.give(input));
    }

    /// Ends it, unheard from here on, and says whether all of its memory was freed.
    pub(crate) fn bury(self) -> bool {
        let Self { clock, port, sinks, server, frozen } = self;
        // A server refers to itself until it has stopped, and no process ends here to free that.
        clock.finish(async move {
            if let Some(server) = server {
                server.stop(Duration::ZERO).await;
            }
        });
        drop((sinks, frozen, port.take_outputs()));
        Arc::strong_count(&port) == 1
    }
}
