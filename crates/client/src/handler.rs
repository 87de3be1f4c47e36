use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use matssocket_protocol::{
    ByteString, DebugInfo, DirectJson, FromJson, IntoJson, JsonError, Settlement,
};

use crate::machine::{Handled, Incoming, RENEW_AUTH, Ticket};
use crate::{BuildError, Client};

/// What a terminator or endpoint knows of its message besides the payload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// The client that received it. A handler may send and await requests of its own.
    pub client: Client,
    /// The id that it was sent to.
    pub endpoint: ByteString,
    /// The server's trace id.
    pub trace_id: ByteString,
    /// When and where it was sent, if that was asked for and allowed.
    pub debug: Option<Box<DebugInfo>>,
}

/// Decodes the payload and starts the application's function.
type Handler = Box<dyn Fn(Delivery, &DirectJson) -> Result<Running, JsonError> + Send + Sync>;
type Running = BoxFuture<'static, Handled>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Terminator,
    Endpoint,
}

/// The application's terminators and endpoints.
#[derive(Default)]
pub(crate) struct Handlers {
    named: HashMap<ByteString, (Kind, Handler)>,
    /// By kind.
    fallbacks: [Option<Handler>; 2],
}

impl Handlers {
    pub(crate) fn add_terminator<In: FromJson, F>(
        &mut self,
        id: Option<ByteString>,
        terminator: impl Fn(Delivery, In) -> F + Send + Sync + 'static,
    ) -> Result<(), BuildError>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let handler: Handler = Box::new(move |delivery, payload| {
            Ok(terminator(delivery, In::from_json(payload)?).map(|()| Handled::Done).boxed())
        });
        self.add(id, Kind::Terminator, handler)
    }

    pub(crate) fn add_endpoint<In: FromJson, Out: IntoJson, Rejection: IntoJson, F>(
        &mut self,
        id: Option<ByteString>,
        endpoint: impl Fn(Delivery, In) -> F + Send + Sync + 'static,
    ) -> Result<(), BuildError>
    where
        F: Future<Output = Result<Out, Rejection>> + Send + 'static,
    {
        let handler: Handler = Box::new(move |delivery, payload| {
            let running = endpoint(delivery, In::from_json(payload)?);
            Ok(Box::pin(async move { reply(running.await) }))
        });
        self.add(id, Kind::Endpoint, handler)
    }

    /// Without an id it is the fallback.
    fn add(
        &mut self,
        id: Option<ByteString>,
        kind: Kind,
        handler: Handler,
    ) -> Result<(), BuildError> {
        let Some(id) = id else {
            self.fallbacks[kind as usize] = Some(handler);
            return Ok(());
        };
        match self.named.entry(id) {
            Entry::Vacant(free) if free.key() != RENEW_AUTH => {
                free.insert((kind, handler));
                Ok(())
            }
            taken => Err(BuildError::DuplicateHandler(taken.key().to_string())),
        }
    }

    /// Runs the queued `SEND`s one after another. Each is acknowledged once it has been handled.
    pub(crate) async fn run_terminators(self: Arc<Self>, client: Client) {
        let mut next = client.shared().lock().machine.next_send();
        while let Some(incoming) = next {
            let (ticket, started) = self.start(Kind::Terminator, &client, incoming);
            let handled = match started {
                Ok(running) => guarded(running).await.unwrap_or_else(|| Handled::Refused(PANICKED)),
                Err(why) => Handled::Refused(why),
            };
            next = client.shared().update(|machine| {
                machine.finish(ticket, handled);
                machine.next_send()
            });
        }
    }

    /// Runs one `REQUEST`, which is acknowledged as soon as its endpoint has it.
    pub(crate) async fn run_endpoint(self: Arc<Self>, client: Client, incoming: Incoming) {
        let (ticket, started) = self.start(Kind::Endpoint, &client, incoming);
        let handled = match started {
            Ok(running) => {
                client.shared().update(|machine| machine.acknowledge(&ticket));
                guarded(running).await.unwrap_or_else(empty_rejection)
            }
            Err(why) => Handled::Refused(why),
        };
        client.shared().update(|machine| machine.finish(ticket, handled));
    }

    fn start(
        &self,
        kind: Kind,
        client: &Client,
        incoming: Incoming,
    ) -> (Ticket, Result<Running, ByteString>) {
        let Incoming { endpoint, payload, debug, ticket } = incoming;
        let (client, trace_id) = (client.clone(), ticket.trace_id.clone());
        let delivery = Delivery { client, endpoint: endpoint.clone(), trace_id, debug };
        let named = self.named.get(&endpoint).filter(|(found, _)| *found == kind);
        let handler = named.map(|(_, handler)| handler).or(self.fallbacks[kind as usize].as_ref());
        let started = match handler {
            Some(handler) => catch_unwind(AssertUnwindSafe(|| handler(delivery, &payload)))
                .map_err(|_| PANICKED)
                .and_then(|started| started.map_err(|error| error.to_string().into())),
            _ if kind == Kind::Terminator => Err("the client has no such terminator".into()),
            _ => Err("the client has no such endpoint".into()),
        };
        if started.is_err() {
            tracing::warn!(?endpoint, trace_id = ?ticket.trace_id, "refused a message from the server");
        }
        (ticket, started)
    }
}

const PANICKED: ByteString = ByteString::from_static("the client's handler panicked");

async fn guarded(running: Running) -> Option<Handled> {
    AssertUnwindSafe(running).catch_unwind().await.ok()
}

fn reply(result: Result<impl IntoJson, impl IntoJson>) -> Handled {
    let (settlement, payload) = match result {
        Ok(answer) => (Settlement::Resolve, answer.into_json()),
        Err(rejection) => (Settlement::Reject, rejection.into_json()),
    };
    payload.map(|payload| Handled::Replied(settlement, payload)).unwrap_or_else(|error| {
        tracing::warn!(%error, "rejected a request because its reply has no JSON form");
        empty_rejection()
    })
}

fn empty_rejection() -> Handled {
    Handled::Replied(Settlement::Reject, DirectJson::null())
}
