//! Awaiting a client's reply. It may come in on any node, so it travels back on a topic that only
//! the asking node follows.

use std::collections::BTreeMap;
use std::time::Duration;

use matssocket_protocol::{DirectJson, FromJson, IntoJson, SessionId};
use matssocket_session::{Fate, PushKind};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot};

use super::Server;
use crate::api::{
    Context, Endpoint, Error, MessageKind, Notice, Publish, Push, SendError, Subject,
};
use crate::setup::RESERVED_PREFIX;

const ANSWER_ENDPOINT: &str = "MatsSocket.answer";

/// Why [`Server::ask`] has no reply to give.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AskError {
    /// The client answered REJECT, with this payload.
    #[error("the client rejected the request")]
    Rejected(DirectJson),
    /// No reply came in time. The client may have handled the request all the same.
    #[error("the client did not reply in time")]
    TimedOut,
    /// No reply will come: the client refused the request, or its session ended.
    #[error("the request was not answered: {0:?}")]
    Unanswered(Fate),
    /// The request could not be sent, or its reply is not of the expected type.
    #[error(transparent)]
    Send(#[from] SendError),
}

type Answer = Result<DirectJson, AskError>;

#[derive(Default)]
pub(crate) struct Asks {
    /// The topic, once it is being followed.
    topic: OnceCell<String>,
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<Answer>>>,
}

impl Server {
    /// Asks an endpoint of a session's client, on any node, and awaits the reply. A handler may call
    /// this; the request then leaves at once, and again if the handler runs again.
    pub fn ask<Out: FromJson>(
        &self,
        session: impl Into<SessionId>,
        endpoint: &str,
        payload: impl IntoJson,
        timeout: Duration,
    ) -> impl Future<Output = Result<Out, AskError>> + Send {
        let request =
            Push::request(session.into(), endpoint, payload, ANSWER_ENDPOINT).expires_in(timeout);
        async move {
            let answer = tokio::time::timeout(timeout, self.exchange(request)).await;
            Ok(Out::from_json(&answer.map_err(|_| AskError::TimedOut)??)
                .map_err(SendError::from)?)
        }
    }

    async fn exchange(&self, request: Push) -> Answer {
        let asks = &self.core.asks;
        let topic = asks.topic.get_or_try_init(|| self.follow_answers()).await?;
        let (answered, answer) = oneshot::channel();
        let waiting = Waiting(asks, self.core.next_number());
        asks.waiting.lock().insert(waiting.1, answered);
        self.emit(request.correlation(topic).correlation_bytes(waiting.1.to_string())).await?;
        let answer = self.core.halted.run_until_cancelled(answer).await;
        answer.and_then(Result::ok).ok_or(SendError::Stopped)?
    }

    async fn follow_answers(&self) -> Result<String, SendError> {
        let topic = format!("{RESERVED_PREFIX}answers.{:x}", self.core.node.key.0);
        let (mut follower, core) = (self.follow(&topic).await?, self.core.clone());
        self.core.spawn(async move {
            loop {
                let publication = match follower.next().await {
                    Ok(publication) => publication,
                    // Those whose answers were in the gap time out.
                    Err(SendError::HistoryLost) => continue,
                    Err(_) => return,
                };
                let Some((number, kind)) = publication.trace_id.split_once(' ') else { continue };
                let asker =
                    number.parse().ok().and_then(|number| core.asks.waiting.lock().remove(&number));
                if let Some(asker) = asker {
                    _ = asker.send(match (kind, publication.payload) {
                        ("resolve", payload) => Ok(payload),
                        ("reject", payload) => Err(AskError::Rejected(payload)),
                        (_, fate) => Err(match fate.decode() {
                            Ok(Fate::Expired { .. }) | Err(_) => AskError::TimedOut,
                            Ok(fate) => AskError::Unanswered(fate),
                        }),
                    });
                }
            }
        });
        Ok(topic)
    }
}

struct Waiting<'a>(&'a Asks, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

fn relay(
    context: &Context<impl Subject>,
    (topic, number): (&str, &[u8]),
    kind: &str,
    payload: impl IntoJson,
) -> Result<(), Error> {
    let trace_id = format!("{} {kind}", String::from_utf8_lossy(number));
    Ok(context.emit(Publish::new(topic, payload).trace_id(trace_id))?)
}

pub(crate) fn answer_endpoint() -> Endpoint {
    Endpoint::terminator(ANSWER_ENDPOINT, async |reply: Context, payload: DirectJson| {
        // Only a reply has a correlation, so a client cannot send here by itself.
        let asker = reply.correlation().zip(reply.correlation_bytes()).ok_or_else(Error::deny)?;
        let kind = if reply.kind() == MessageKind::Resolve { "resolve" } else { "reject" };
        relay(&reply, asker, kind, payload)
    })
}

/// Tells whoever awaits the reply to an undelivered request.
pub(crate) fn relay_undelivered(notice: &Context<Notice>) -> Result<(), Error> {
    match &notice.push.kind {
        PushKind::Request { reply_to, .. } if reply_to.terminator == ANSWER_ENDPOINT => relay(
            notice,
            (&reply_to.correlation, &reply_to.correlation_bytes),
            "unanswered",
            &notice.fate,
        ),
        _ => Ok(()),
    }
}
