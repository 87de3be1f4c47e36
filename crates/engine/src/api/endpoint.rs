//! Endpoints: an id, and the function that handles what comes to it.

use std::any::type_name;
use std::panic::Location;
use std::sync::Arc;

use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, TryFutureExt};
use matssocket_protocol::{ByteString, DirectJson, FromJson, IntoJson};

use serde::Serialize;

use super::{Action, Context, Error, Job, Message};
use crate::transaction::Transactional;

/// An async function from a context `C` and a payload `In` to `Result<Out, Error>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler of the kind that is needed here",
    note = "write `async fn(context: {C}, payload: In) -> Result<Out, Error>`, where `In` is \
            `Deserialize` or `DirectJson`, and the future is `Send`"
)]
pub trait Handler<C, In, Out>: Fn(C, In) -> Self::Future + Send + Sync + 'static {
    /// What the function returns.
    type Future: Future<Output = Result<Out, Error>> + Send + 'static;
}

impl<F, Fut, C, In, Out> Handler<C, In, Out> for F
where
    F: Fn(C, In) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Out, Error>> + Send + 'static,
{
    type Future = Fut;
}

/// An id that clients can send to, and its handler.
///
/// Payloads are any `Deserialize` and `Serialize` types, or [`DirectJson`] to leave them as they
/// are. SENDs from one session are handled in order; requests run concurrently.
#[must_use]
pub struct Endpoint {
    pub(crate) id: ByteString,
    pub(crate) accepts: Accepts,
    pub(crate) run: Run,
    pub(crate) ordered: bool,
    pub(crate) adapter: Option<Adapter>,
    /// The names of the types of its input and of its reply.
    types: (&'static str, Option<&'static str>),
    pub(crate) defined_at: &'static Location<'static>,
}

/// An endpoint, as [`Server::endpoints`](crate::Server::endpoints) lists it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EndpointInfo {
    /// Its id.
    pub id: String,
    /// Its kind.
    pub kind: EndpointKind,
    /// Whether SENDs are handled in order.
    pub ordered: bool,
    /// The name of the type that it takes.
    pub input_type: &'static str,
    /// The name of the type that it replies with, if it always does.
    pub reply_type: Option<&'static str>,
}

/// Which constructor of [`Endpoint`] made an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndpointKind {
    /// [`Endpoint::new`] or [`Endpoint::forward`].
    General,
    /// [`Endpoint::request`].
    Request,
    /// [`Endpoint::terminator`].
    Terminator,
    /// [`Endpoint::query`], which is free of side effects.
    Query,
    /// [`Endpoint::transactional`].
    Transactional,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Accepts {
    Requests,
    /// SENDs, and clients' replies.
    OneWay,
    Anything,
}

type Erased<C> =
    Box<dyn Fn(C, &DirectJson) -> BoxFuture<'static, Result<Action, Error>> + Send + Sync>;
type Adapter = Box<dyn Fn(&Job, &DirectJson) -> Result<Action, Error> + Send + Sync>;

pub(crate) enum Run {
    Stored(Erased<Context>),
    Query(Erased<Message>),
    Transactional(Arc<dyn Transactional>),
}

/// Decodes a payload, calls a typed function with it, and converts what that returns.
pub(crate) fn call_typed<In: FromJson, Out, T: Send + 'static, Fut>(
    payload: &DirectJson,
    function: impl FnOnce(In) -> Fut,
    convert: impl FnOnce(Out) -> T + Send + 'static,
) -> BoxFuture<'static, Result<T, Error>>
where
    Fut: Future<Output = Result<Out, Error>> + Send + 'static,
{
    match In::from_json(payload) {
        Ok(input) => function(input).map_ok(convert).boxed(),
        Err(cause) => ready(Err(Error::unfit(cause))).boxed(),
    }
}

fn erase<C, In: FromJson, Out: 'static>(
    handler: impl Handler<C, In, Out>,
    convert: fn(Out) -> Action,
) -> Erased<C> {
    Box::new(move |context, payload| call_typed(payload, |input| handler(context, input), convert))
}

impl Endpoint {
    #[track_caller]
    pub(crate) fn with<In>(
        id: &str,
        accepts: Accepts,
        reply: Option<&'static str>,
        run: Run,
    ) -> Self {
        let types = (type_name::<In>(), reply);
        let defined_at = Location::caller();
        Self { id: id.into(), accepts, run, ordered: true, adapter: None, types, defined_at }
    }

    pub(crate) fn info(&self) -> EndpointInfo {
        let kind = match (&self.run, self.accepts) {
            (Run::Query(_), _) => EndpointKind::Query,
            (Run::Transactional(_), _) => EndpointKind::Transactional,
            (Run::Stored(_), Accepts::Requests) => EndpointKind::Request,
            (Run::Stored(_), Accepts::OneWay) => EndpointKind::Terminator,
            (Run::Stored(_), Accepts::Anything) => EndpointKind::General,
        };
        let (input_type, reply_type) = self.types;
        EndpointInfo {
            id: self.id.to_string(),
            kind,
            ordered: self.ordered,
            input_type,
            reply_type,
        }
    }

    /// Takes any message, and decides on an [`Action`] for each.
    #[track_caller]
    pub fn new<In: FromJson>(id: &str, handler: impl Handler<Context, In, Action>) -> Self {
        Self::with::<In>(id, Accepts::Anything, None, Run::Stored(erase(handler, |action| action)))
    }

    /// Takes requests, and resolves each with what the handler returns.
    #[track_caller]
    pub fn request<In: FromJson, Out: IntoJson + 'static>(
        id: &str,
        handler: impl Handler<Context, In, Out>,
    ) -> Self {
        Self::with::<In>(
            id,
            Accepts::Requests,
            Some(type_name::<Out>()),
            Run::Stored(erase(handler, Action::resolve)),
        )
    }

    /// Takes SENDs, and clients' replies to the server's requests.
    #[track_caller]
    pub fn terminator<In: FromJson>(id: &str, handler: impl Handler<Context, In, ()>) -> Self {
        Self::with::<In>(
            id,
            Accepts::OneWay,
            None,
            Run::Stored(erase(handler, |()| Action::none())),
        )
    }

    /// Takes requests that change nothing. Nothing is stored, so the reply leaves at once, and the
    /// handler runs again if that is lost.
    #[track_caller]
    pub fn query<In: FromJson, Out: IntoJson + 'static>(
        id: &str,
        handler: impl Handler<Message, In, Out>,
    ) -> Self {
        Self::with::<In>(
            id,
            Accepts::Requests,
            Some(type_name::<Out>()),
            Run::Query(erase(handler, Action::resolve)),
        )
    }

    /// Hands every message on to a service, unchanged.
    #[track_caller]
    pub fn forward(id: &str, service: &str) -> Self {
        let service = service.to_owned();
        Self::new(id, move |_: Context, payload: DirectJson| {
            ready(Ok(Action::forward(&service, payload)))
        })
    }

    /// Lets SENDs from one session be handled, and forwarded, concurrently.
    pub fn unordered(mut self) -> Self {
        self.ordered = false;
        self
    }

    /// Puts a function between the service's result and the client, which otherwise gets that
    /// result as RESOLVE. It runs on the node that ran the job. Anything but
    /// [`Action::resolve`] and [`Action::reject`] gives the client a REJECT with no payload.
    pub fn adapt_reply<Reply: FromJson>(
        mut self,
        adapter: impl Fn(&Job, Reply) -> Result<Action, Error> + Send + Sync + 'static,
    ) -> Self {
        self.adapter = Some(Box::new(move |job, reply| adapter(job, Reply::from_json(reply)?)));
        self
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Endpoint").field("id", &self.id).finish_non_exhaustive()
    }
}
