//! A client for an application's own tests. It reaches the real server through memory.
//!
//! Begin with [`TestClient::connect`]. Whatever waits for the server panics after 30 s, saying what it
//! waited for, and so does a payload that does not fit the type asked for.

mod clock;
mod link;
mod mailbox;

use std::ops::Deref;
use std::time::Duration;

pub use matssocket_client as client;
use matssocket_client::{
    Client, ClientBuilder, Close, Delivery, State, SubStatus, Subscription, TopicEvent,
};
use matssocket_engine::Server;
use matssocket_protocol::{DirectJson, FromJson, IntoJson, SessionId};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

pub use clock::Clock;
use link::Link;
use mailbox::Mailbox;

/// Long enough for a loaded machine. It only ever delays a test that fails.
const PATIENCE: Duration = Duration::from_secs(30);
const GLANCE: Duration = Duration::from_millis(1);

/// One session with a server in this process, like one tab of a browser.
///
/// It is a [`Client`], which has `send`, `request` and `close`, and keeps whatever the server sends
/// until the test asks for it.
pub struct TestClient {
    client: Client,
    link: Link,
    pushes: Mailbox<DirectJson>,
    questions: Mailbox<Question<DirectJson>>,
}

impl TestClient {
    /// Starts a session. `token` goes to the server's authenticator, and a refusal is the error.
    pub async fn connect(server: &Server, token: &str) -> Result<Self, Close> {
        Self::connect_with(server, Client::builder("test", "0").token(token)).await
    }

    /// Like [`connect`](Self::connect), with a token provider, headers or handlers of your own. The
    /// builder needs no URL.
    ///
    /// # Panics
    ///
    /// If the builder has a mistake.
    pub async fn connect_with(server: &Server, builder: ClientBuilder) -> Result<Self, Close> {
        let (link, pushes, questions) = (Link::to(server), Mailbox::new(), Mailbox::new());
        let (far, pushed, asked) = (link.clone(), pushes.clone(), questions.clone());
        let builder = builder
            .url("ws://localhost/matssocket")
            .connector(move |_, _| far.clone().open())
            .reconnect_delay(GLANCE, 20 * GLANCE)
            .fallback_terminator(move |delivery: Delivery, payload: DirectJson| {
                pushed.put(delivery.endpoint, payload);
                async {}
            })
            .fallback_endpoint(move |delivery: Delivery, payload: DirectJson| {
                let (answer, answered) = oneshot::channel();
                asked.put(delivery.endpoint, Question { payload, answer });
                async {
                    match answered.await {
                        Ok(answer) => answer,
                        Err(_) => std::future::pending().await,
                    }
                }
            });
        let client = builder.build().unwrap_or_else(|error| panic!("{error}"));
        let this = Self { client, link, pushes, questions };
        patiently("a connection", this.client.connected()).await?;
        Ok(this)
    }

    /// The id of its session.
    ///
    /// # Panics
    ///
    /// If the session has ended.
    #[track_caller]
    pub fn session(&self) -> SessionId {
        self.client.session_id().expect("the session has ended")
    }

    /// Waits for the next push to `terminator`. Pushes to others are kept.
    pub async fn pushed<T: FromJson>(&self, terminator: &str) -> T {
        decode(terminator, &self.pushes.next("a push", terminator).await)
    }

    /// Takes the pushes to `terminator` that have arrived, without waiting for more.
    pub fn unread<T: FromJson>(&self, terminator: &str) -> Vec<T> {
        let unread = std::iter::from_fn(|| self.pushes.take(terminator));
        unread.map(|payload| decode(terminator, &payload)).collect()
    }

    /// Waits for the server's next request to `endpoint`.
    pub async fn asked<T: FromJson>(&self, endpoint: &str) -> Question<T> {
        let Question { payload, answer } = self.questions.next("a request", endpoint).await;
        Question { payload: decode(endpoint, &payload), answer }
    }

    /// Subscribes, and waits until that is in force. A refusal is [`SubStatus::NoAuth`].
    pub async fn subscribe(&self, topic: &str) -> Result<Topic, SubStatus> {
        let mut topic = Topic(self.client.subscribe(topic));
        match topic.event().await {
            TopicEvent::Status(SubStatus::Ok) => Ok(topic),
            TopicEvent::Status(status) => Err(status),
            TopicEvent::Publication(_) => unreachable!("a subscription begins with a status"),
        }
    }

    /// Cuts the connection without a goodbye, and waits until both sides have noticed. The client
    /// stays away until it is [resumed](Self::resume), and queues what it is given meanwhile.
    pub async fn disconnect(&self) {
        let Some(server) = self.link.cut() else { return };
        let is_connected = async || {
            let Some(session) = self.client.session_id() else { return false };
            // A server that has stopped can tell nothing more.
            matches!(self.client.state(), State::Connected(_))
                || server.readiness().is_ok()
                    && matches!(server.session(session).await, Ok(Some(s)) if s.node.is_some())
        };
        patiently("the connection to end", async {
            while is_connected().await {
                sleep(GLANCE).await;
            }
        })
        .await;
    }

    /// Continues the session on `server`: the same one, another node, or one that was restarted. If
    /// the session is gone, the error says why.
    pub async fn resume(&self, server: &Server) -> Result<(), Close> {
        self.disconnect().await;
        self.link.lead_to(server);
        patiently("a connection", self.client.connected()).await.map(drop)
    }
}

impl Deref for TestClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl std::fmt::Debug for TestClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TestClient").field("state", &self.client.state()).finish_non_exhaustive()
    }
}

/// A request of the server. Dropping it leaves the request acknowledged and never answered.
#[derive(Debug)]
pub struct Question<T> {
    /// What was asked.
    pub payload: T,
    answer: oneshot::Sender<Result<DirectJson, DirectJson>>,
}

impl<T> Question<T> {
    /// Answers with RESOLVE.
    #[track_caller]
    pub fn resolve(self, payload: impl IntoJson) {
        _ = self.answer.send(Ok(payload.into_json().expect("the answer has no JSON form")));
    }

    /// Answers with REJECT.
    #[track_caller]
    pub fn reject(self, payload: impl IntoJson) {
        _ = self.answer.send(Err(payload.into_json().expect("the answer has no JSON form")));
    }
}

/// A subscription that lasts through reconnects. Dropping it unsubscribes.
#[derive(Debug)]
pub struct Topic(Subscription);

impl Topic {
    /// Waits for the next publication.
    ///
    /// # Panics
    ///
    /// If the server announces a gap, or ends the subscription. To test those, use
    /// [`event`](Self::event).
    pub async fn next<T: FromJson>(&mut self) -> T {
        loop {
            match self.event().await {
                TopicEvent::Publication(next) => return decode(self.0.topic(), &next.payload),
                TopicEvent::Status(SubStatus::Ok) => {}
                TopicEvent::Status(status) => {
                    panic!("the subscription to {:?} got {status:?}", self.0.topic());
                }
            }
        }
    }

    /// Waits for the next publication or status.
    pub async fn event(&mut self) -> TopicEvent {
        let what = format!("the topic {:?}", self.0.topic());
        let event = patiently(&what, self.0.recv()).await;
        event.unwrap_or_else(|| panic!("the session ended while waiting for {what}"))
    }
}

fn decode<T: FromJson>(id: &str, payload: &DirectJson) -> T {
    let text = payload.as_str();
    T::from_json(payload)
        .unwrap_or_else(|error| panic!("{id:?} got {text}, which does not fit: {error}"))
}

async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = timeout(PATIENCE, future).await;
    result.unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain for {what}"))
}
