//! Terminators that make the server push, publish or close.

use std::f64::consts::PI;

use matssocket_server::{
    Context, DirectJson, Endpoint, Error, Message, MessageKind, Publish, Push, SessionId,
};

use crate::back_end::{forward, pause};
use crate::payloads::Data;

pub(crate) const CLIENT_TERMINATOR: &str = "ClientSide.terminator";

const CORRELATION: (&str, &[u8]) = ("CorrelationString", b"CorrelationBinary");
const RENEWAL_CORRELATION: (&str, &[u8]) = ("123", &[1, 2, 3]);

pub(crate) fn ask_client(session: &SessionId, data: Data, reply_to: &str) -> Push {
    Push::request(session, "ClientSide.endpoint", data, reply_to)
        .correlation(CORRELATION.0)
        .correlation_bytes(CORRELATION.1)
}

fn check_correlation(reply: &Message, expected: (&str, &[u8])) -> Result<(), Error> {
    if reply.correlation().zip(reply.correlation_bytes()) != Some(expected) {
        return Err("the correlation is not the request's".into());
    }
    Ok(())
}

fn marked_reply(reply: &Message, data: Data) -> Result<Data, Error> {
    check_correlation(reply, CORRELATION)?;
    Ok(data.plus(if reply.kind() == MessageKind::Resolve { ":RESOLVE" } else { ":REJECT" }))
}

fn terminator(id: &str, handle: fn(&Context, Data) -> Result<(), Error>) -> Endpoint {
    Endpoint::terminator(id, move |context: Context, data: Option<Data>| {
        std::future::ready(handle(&context, data.unwrap_or_default()))
    })
}

/// A terminator that hands what it makes of its input to the back end.
fn via_back_end(id: &str, prepare: fn(&Message, Data) -> Result<Data, Error>) -> Endpoint {
    Endpoint::new(id, move |context: Context, data: Option<Data>| {
        std::future::ready(match context.kind() {
            MessageKind::Request => Err(Error::deny()),
            _ => prepare(&context, data.unwrap_or_default()).and_then(forward),
        })
    })
}

pub(crate) fn endpoints() -> Vec<Endpoint> {
    vec![
        via_back_end("Test.server.send.matsStage", |_, data| Ok(data)),
        terminator("Test.server.send.thread", |context, data| {
            let (server, session) = (context.server().clone(), context.session_id());
            let push =
                Push::send(session, CLIENT_TERMINATOR, Data::new(data.number, session.as_str(), 2))
                    .trace_id(format!("{}:SentFromThread", context.trace_id()));
            tokio::spawn(async move { server.emit(push).await });
            Ok(())
        }),
        terminator("Test.server.request.direct", |context, data| {
            let reply_to = "Test.server.request.replyReceiver.direct";
            Ok(context.emit(ask_client(context.session_id(), data, reply_to))?)
        }),
        terminator("Test.server.request.replyReceiver.direct", |context, data| {
            Ok(context.send(
                context.session_id(),
                CLIENT_TERMINATOR,
                marked_reply(context, data)?,
            )?)
        }),
        via_back_end("Test.server.request.viaMats", |_, data| Ok(data)),
        via_back_end("Test.server.request.replyReceiver.viaMats", marked_reply),
        Endpoint::terminator("Test.renewAuth", async |context: Context, _: DirectJson| {
            let push = Push::request(
                context.session_id(),
                "MatsSocket.renewAuth",
                "",
                "Test.renewAuth_reply",
            );
            Ok(context.emit(
                push.correlation(RENEWAL_CORRELATION.0).correlation_bytes(RENEWAL_CORRELATION.1),
            )?)
        }),
        Endpoint::terminator("Test.renewAuth_reply", async |context: Context, _: DirectJson| {
            check_correlation(&context, RENEWAL_CORRELATION)?;
            Ok(context.send(
                context.session_id(),
                "Client.renewAuth_terminator",
                context.credential(),
            )?)
        }),
        Endpoint::terminator("Test.closeThisSession", async |context: Context, _: DirectJson| {
            let (server, session) = (context.server().clone(), context.session_id().clone());
            tokio::spawn(async move {
                pause(250).await;
                server.close_session(session, "closed, as asked").await
            });
            Ok(())
        }),
        Endpoint::terminator("Test.publish", async |context: Context, topic: String| {
            let publish = Publish::new(&topic, Data::new(PI, "Test from Java!", 42));
            Ok(context.emit(publish.trace_id("Test 1 2 3"))?)
        }),
    ]
}
