//! The endpoints, workers and listeners of every node, on the public API.

use std::sync::Arc;
use std::time::Duration;

use matssocket_engine::handlers::Subject;
use matssocket_engine::sessions::{Notice, SessionEnd};
use matssocket_engine::{
    Action, Builder, Context, Endpoint, Error, Job, Message, Outgoing, Publish, Push, SendError,
    Server, Service,
};

use super::authenticator::Tokens;
use super::port::{Output, Port, Surroundings};
use crate::clock::Time;
use crate::work::{
    Body, CLIENT_ENDPOINT, Deed, Entry, LEDGER, MISSING_ENDPOINT, Op, PushKind, Run, TOPICS, Target,
};

const SERVICE: &str = "worker";
const ANSWER_ENDPOINT: &str = "Answer";
const HANDLER_VALUE: &str = "handled";
const WORKER_VALUE: &str = "worked";

pub(super) fn describe(port: &Arc<Port>) -> Builder {
    Server::builder(Tokens(port.clone()))
        .environment(Surroundings(port.clone()))
        .node_name(&port.setup.name)
        .limits(port.setup.limits.clone())
        .state(port.clone())
        .allow_topics(|_, topic| TOPICS.contains(&topic))
        .terminator(Target::Count.id(), count)
        .endpoint(Endpoint::new(Target::Relay.id(), forward))
        .request(Target::Direct.id(), direct)
        .endpoint(Endpoint::new(Target::Forwarded.id(), forward))
        .query(Target::Query.id(), query)
        .terminator(Target::Refuse.id(), refuse)
        .terminator(ANSWER_ENDPOINT, answer)
        .service(Service::new(SERVICE, work).concurrency(4).attempts(100))
        .on_undelivered(undelivered)
        .on_session_end(ended)
}

async fn count(context: Context, body: Body) -> Result<(), Error> {
    let count = increment(&context, HANDLER_VALUE, body.pause).await.inspect_err(|_| {
        port(&context).emit(Output::HandlerFailed(body.op));
    })?;
    finish(&context, &body, Entry::Handled, Some(count)).map(drop)
}

async fn direct(context: Context, body: Body) -> Result<Body, Error> {
    pause(body.pause).await;
    let reply = finish(&context, &body, Entry::Handled, None)?;
    Ok(Body { padding: ".".repeat(if body.op.is_multiple_of(2) { 100 } else { 0 }), ..reply })
}

async fn forward(context: Context, body: Body) -> Result<Action, Error> {
    pause(body.pause / 4).await;
    finish(&context, &Body::of(body.op), Entry::Handled, None)?;
    Ok(Action::forward(SERVICE, body))
}

async fn work(job: Context<Job>, body: Body) -> Result<Body, Error> {
    let count = if job.expects_reply() {
        pause(body.pause).await;
        None
    } else {
        match increment(&job, WORKER_VALUE, body.pause).await {
            Err(SendError::UnknownSession) => None,
            count => Some(count?),
        }
    };
    let reply = finish(&job, &body, Entry::Worked, count)?;
    if job.attempt() <= body.failures { Err("it was told to fail".into()) } else { Ok(reply) }
}

async fn query(_: Message, body: Body) -> Result<Body, Error> {
    pause(body.pause).await;
    Ok(Body::of(body.op))
}

async fn refuse(context: Context, body: Body) -> Result<(), Error> {
    pause(body.pause).await;
    finish(&context, &body, Entry::Handled, None)?;
    Err(Error::deny())
}

async fn answer(context: Context, body: Body) -> Result<(), Error> {
    pause(body.pause).await;
    Ok(context.publish(LEDGER, Entry::Answered(body.op))?)
}

async fn undelivered(notice: Context<Notice>) -> Result<(), Error> {
    let (op, fate) = (notice.push.payload.decode::<Body>()?.op, notice.fate.clone());
    let entry = if notice.push.is_reply() { Entry::ReplyUndelivered } else { Entry::Undelivered };
    Ok(notice.publish(LEDGER, entry(op, fate))?)
}

async fn ended(notice: Context<Notice<SessionEnd>>) -> Result<(), Error> {
    let count = notice.values.get(HANDLER_VALUE).map_or(Ok(0), |value| value.decode())?;
    Ok(notice.publish(LEDGER, Entry::Ended { session: notice.session_id.to_string(), count })?)
}

/// It waits between the read and the write, where a second handler of the session would do harm.
async fn increment(
    context: &Context<impl Subject>,
    key: &str,
    wait: Time,
) -> Result<u64, SendError> {
    let count = context.value::<u64>(key).await?.unwrap_or(0) + 1;
    pause(wait).await;
    context.set_value(key, count).await?;
    Ok(count)
}

/// Enters this run in the ledger, does the body's deed, and gives the reply.
fn finish(
    context: &Context<impl Subject>,
    body: &Body,
    entry: fn(Run) -> Entry,
    count: Option<u64>,
) -> Result<Body, Error> {
    let (op, id) = (body.op, port(context).roll(999_999) as u32);
    context.publish(LEDGER, entry(Run { op, id, count }))?;
    for outgoing in body.deed.iter().flat_map(|deed| effects_of(op, deed)) {
        context.emit(outgoing)?;
    }
    Ok(Body { run: id, ..Body::of(op) })
}

/// The deed itself, and its entry in the ledger.
pub(super) fn effects_of(op: Op, deed: &Deed) -> [Outgoing; 2] {
    let body = Body::of(op);
    let effect = match deed {
        Deed::Publish { topic } => Publish::new(TOPICS[*topic], body).into(),
        Deed::Push { session, kind, lifetime } => {
            let to = session.as_str();
            let push = match kind {
                PushKind::Send => Push::send(to, CLIENT_ENDPOINT, body),
                PushKind::Stray => Push::send(to, MISSING_ENDPOINT, body),
                PushKind::Request => Push::request(to, CLIENT_ENDPOINT, body, ANSWER_ENDPOINT),
            };
            match lifetime {
                Some(lifetime) => push.expires_in(Duration::from_millis(*lifetime)).into(),
                None => push.into(),
            }
        }
    };
    [effect, Publish::new(LEDGER, Entry::Did(op)).into()]
}

fn port(context: &Context<impl Subject>) -> &Arc<Port> {
    context.server().state()
}

/// No pause at all keeps a handler on the engine's path for those that never wait.
pub(super) async fn pause(period: Time) {
    if period > 0 {
        tokio::time::sleep(Duration::from_millis(period)).await;
    }
}
