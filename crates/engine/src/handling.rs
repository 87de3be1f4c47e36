//! One message, from its handler to its outcome.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use matssocket_protocol::{DataKind, DirectJson, Settlement, Stamp};
use matssocket_session::{ForwardedRequest, Incoming, Outcome, Ticket};
use matssocket_store::Effects;
use tracing::{Instrument, Span};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::api::{
    Accepts, Action, Caller, Context, Decision, Endpoint, Error, Failure, IdempotencyKey, Message,
    MessageKind, Run,
};
use crate::backpressure;
use crate::core::Core;
use crate::guard::{guard, guard_call};
use crate::live::{Lane, Live, Queued};
use crate::observe::message_span;

/// A NACK's text quotes the client's payload, and is stored.
const MAX_DESCRIPTION_CHARS: usize = 300;

pub(crate) enum Handled {
    /// To be committed with the session's next write.
    Stored(Outcome, Effects),
    /// A query's, or one that has been committed already.
    Unstored(Outcome),
}

impl Handled {
    fn effects(&self) -> Option<&Effects> {
        if let Self::Stored(_, effects) = self { Some(effects) } else { None }
    }
}

pub(crate) enum Handling {
    Done(Handled),
    Waiting(BoxFuture<'static, Handled>),
}

/// Starts a message's handler. Most return without waiting, and those never become a task.
pub(crate) fn start(live: &Arc<Live>, caller: &Arc<Caller>, incoming: Incoming, now: u64) {
    let Incoming { mut ticket, kind, payload, reply_to } = incoming;
    let message = Message { caller: caller.clone(), asked: ticket.asked().clone(), kind, reply_to };
    let core = &caller.server.core;
    let endpoint = match find_endpoint(core, &message) {
        Ok(endpoint) => endpoint,
        Err(refusal) => {
            let handled = Handled::Stored(Outcome::refused(refusal), Effects::default());
            return live.lock().settle(ticket, handled, now);
        }
    };

    let ordered = endpoint.ordered && message.kind() == MessageKind::Send;
    if ordered {
        let state = &mut *live.lock();
        if let Some(lane) = state.lanes.iter_mut().find(|lane| lane.endpoint == endpoint.id) {
            state.session.note_queued(&mut ticket);
            return lane.queue.push_back(Queued { ticket, message, payload });
        }
    }

    let handling = match run(live, endpoint, message, payload, &ticket) {
        Handling::Done(handled)
            if !handled.effects().is_some_and(|it| backpressure::applies(core, live, it)) =>
        {
            return live.lock().settle(ticket, handled, now);
        }
        handling => handling,
    };
    if ordered {
        live.lock().lanes.push(Lane { endpoint: endpoint.id.clone(), queue: Default::default() });
    }
    core.spawn(finish(core.clone(), live.clone(), endpoint.clone(), handling, ticket, ordered));
}

/// Waits for a handler and then, if it heads a lane, runs those that have queued behind it.
async fn finish(
    core: Arc<Core>,
    live: Arc<Live>,
    endpoint: Arc<Endpoint>,
    mut handling: Handling,
    mut ticket: Ticket,
    ordered: bool,
) {
    loop {
        let handled = match handling {
            Handling::Done(handled) => handled,
            Handling::Waiting(future) => future.await,
        };
        if let Some(effects) = handled.effects() {
            backpressure::wait(&core, &live, effects, &mut ticket).await;
        }
        let next = live.update(&core, |state| {
            state.settle(ticket, handled, core.now());
            ordered.then(|| state.next_in_lane(&endpoint.id)).flatten()
        });
        let Some(next) = next else { return };
        ticket = next.ticket;
        handling = run(&live, &endpoint, next.message, next.payload, &ticket);
        tokio::task::consume_budget().await;
    }
}

fn find_endpoint<'a>(core: &'a Core, message: &Message) -> Result<&'a Arc<Endpoint>, &'static str> {
    let endpoint = core.endpoints.get(message.endpoint()).ok_or("there is no such endpoint")?;
    match (endpoint.accepts, message.kind() == MessageKind::Request) {
        (Accepts::OneWay, true) => Err("the endpoint is a terminator, which takes no requests"),
        (Accepts::Requests, false) => Err("the endpoint takes only requests"),
        _ => Ok(endpoint),
    }
}

fn run(
    live: &Arc<Live>,
    endpoint: &Arc<Endpoint>,
    message: Message,
    payload: DirectJson,
    ticket: &Ticket,
) -> Handling {
    let span = message_span(&message.caller.server.core, &message);
    let limit = message.caller.server.core.limits().handler_timeout;
    match &endpoint.run {
        Run::Stored(handler) => {
            let call = |context: &Context| handler(context.clone(), &payload);
            begin(endpoint, Context::new(message), span, limit, call, conclude_stored)
        }
        Run::Query(handler) => {
            let call = |message: &Message| handler(message.clone(), &payload);
            begin(endpoint, message, span, limit, call, conclude_query)
        }
        Run::Transactional(handler) => {
            let (handler, endpoint, live) = (handler.clone(), endpoint.clone(), live.clone());
            let answers = ticket.answers().cloned();
            let handling =
                async move { handler.run(&endpoint, &live, message, &payload, answers).await };
            Handling::Waiting(handling.instrument(span).boxed())
        }
    }
}

/// Calls a handler and polls it once. Only if it waits is anything else put on the heap.
pub(crate) fn begin<S: Send + 'static>(
    endpoint: &Arc<Endpoint>,
    subject: S,
    span: Span,
    limit: Duration,
    call: impl FnOnce(&S) -> BoxFuture<'static, Result<Action, Error>>,
    conclude: impl FnOnce(&Endpoint, &S, Result<Action, Error>) -> Handled + Send + 'static,
) -> Handling {
    let entered = span.enter();
    let polled = guard_call(|| {
        let mut future = call(&subject);
        (&mut future).now_or_never().ok_or(future)
    });
    let future = match polled.unwrap_or_else(|mishap| Ok(Err(mishap.into()))) {
        Ok(result) => return Handling::Done(conclude(endpoint, &subject, result)),
        Err(future) => future,
    };
    drop(entered);
    let endpoint = endpoint.clone();
    let rest = async move {
        let result = guard(limit, future).await.unwrap_or_else(|mishap| Err(mishap.into()));
        conclude(&endpoint, &subject, result)
    };
    Handling::Waiting(rest.instrument(span).boxed())
}

fn conclude_stored(
    endpoint: &Endpoint,
    context: &Context,
    result: Result<Action, Error>,
) -> Handled {
    match decide(endpoint, context, result) {
        Ok((outcome, effects)) => Handled::Stored(outcome, effects),
        Err(error) => Handled::Stored(failure(context, error), Effects::default()),
    }
}

pub(crate) fn conclude_query(
    endpoint: &Endpoint,
    message: &Message,
    result: Result<Action, Error>,
) -> Handled {
    let outcome =
        result.and_then(|action| outcome(endpoint, message, action, &mut Effects::default()));
    Handled::Unstored(outcome.unwrap_or_else(|error| failure(message, error)))
}

/// The outcome and the effects of a handler that has returned.
pub(crate) fn decide(
    endpoint: &Endpoint,
    context: &Context,
    result: Result<Action, Error>,
) -> Result<(Outcome, Effects), Error> {
    let mut effects = context.take_effects();
    Ok((outcome(endpoint, context, result?, &mut effects)?, effects))
}

fn outcome(
    endpoint: &Endpoint,
    message: &Message,
    action: Action,
    effects: &mut Effects,
) -> Result<Outcome, Error> {
    let core = &message.caller.server.core;
    let is_request = message.kind() == MessageKind::Request;
    Ok(match action.0 {
        Decision::None if is_request => Outcome::refused("the handler gave no reply"),
        Decision::None => Outcome::Accepted,
        Decision::Deny => Outcome::refused("denied"),
        Decision::Reply(..) if !is_request => return Err("only a request can be replied to".into()),
        Decision::Reply(settlement, payload) => {
            let payload = payload?;
            core.check_size(payload.len())?;
            Outcome::Replied(settlement, payload)
        }
        Decision::Forward(forward) => {
            let lane =
                (endpoint.ordered && matches!(message.kind, DataKind::Send { .. })).then(|| {
                    let session = xxh3_64(message.session_id().as_str().as_bytes());
                    xxh3_64_with_seed(endpoint.id.as_bytes(), session).cast_signed()
                });
            effects.jobs.push(forward.into_job(message, lane, message.timeout(), |body| {
                body.cause.key = IdempotencyKey::derive(&[&body.cause.key.0], u64::MAX);
                if let Some(correlation) = message.correlation() {
                    let reply =
                        if message.kind() == MessageKind::Resolve { "resolve" } else { "reject" };
                    body.properties.extend([
                        ("reply".into(), reply.into()),
                        ("correlation".into(), correlation.into()),
                    ]);
                }
                body.adapted = endpoint.adapter.is_some();
                body.request = is_request.then(|| ForwardedRequest {
                    key: message.asked.key.clone(),
                    debug: message.asked.debug,
                    received: Stamp { at: message.asked.received_at, node: core.node.name.clone() },
                    forwarded_at: core.now(),
                });
            })?);
            if is_request { Outcome::Forwarded } else { Outcome::Accepted }
        }
    })
}

/// The outcome of a handler that has failed. The client learns the cause only if it is its own.
pub(crate) fn failure(message: &Message, error: Error) -> Outcome {
    let core = &message.caller.server.core;
    match *error.0 {
        Failure::Rejected(payload)
            if message.kind() == MessageKind::Request && core.check_size(payload.len()).is_ok() =>
        {
            Outcome::Replied(Settlement::Reject, payload)
        }
        Failure::Rejected(_) | Failure::Denied => Outcome::refused("denied"),
        Failure::Unfit(_) => {
            let text: String = error.to_string().chars().take(MAX_DESCRIPTION_CHARS).collect();
            Outcome::Refused(text.into())
        }
        Failure::Failed(_) | Failure::Scheduled(..) => {
            core.counters.handler_failures.add(1);
            let session = message.session_id();
            let (endpoint, user, trace_id) =
                (message.endpoint(), message.user_id(), message.trace_id());
            tracing::error!(%session, ?endpoint, ?user, ?trace_id, ?error, "a handler failed");
            Outcome::refused("the handler failed")
        }
    }
}
