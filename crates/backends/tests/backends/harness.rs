//! What the tests share.

use std::ops::Deref;
use std::time::Duration;

use matssocket_client::{Client, ClientBuilder, RequestError, Subscription, TopicEvent};
use matssocket_server::services::{DeadLetter, ServiceInfo, ServiceState};
use matssocket_server::{Backend, Builder, Identity, Limits, MemoryStore, Server};
use serde_json::{Value, json};
use tokio::sync::watch;

/// How long anything may take; generous, for loaded machines.
const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A server with open topics, on which a token is its user's id.
pub(crate) fn app() -> Builder {
    app_with(|_| {})
}

pub(crate) fn app_with(change: impl FnOnce(&mut Limits)) -> Builder {
    let mut limits = Limits::default();
    limits.poll_interval = millis(25);
    change(&mut limits);
    let builder = Server::builder(async |user: String| Ok(Identity::new(user)));
    builder.limits(limits).allow_topics(|_, _| true)
}

pub(crate) struct Node {
    server: Server,
    pub(crate) url: String,
}

impl Node {
    pub(crate) async fn start(builder: Builder) -> Self {
        Self::start_on(MemoryStore::new().into(), builder).await
    }

    pub(crate) async fn join(store_url: &str, builder: Builder) -> Self {
        Self::start_on(matssocket_server::open(store_url).await.unwrap(), builder).await
    }

    async fn start_on(backend: Backend, builder: Builder) -> Self {
        let server = builder.start(backend).await.unwrap();
        Self { url: server.listen("127.0.0.1:0").await.unwrap().url(), server }
    }

    pub(crate) fn client(&self, user: &str) -> Client {
        self.client_builder(user).build().unwrap()
    }

    pub(crate) fn client_builder(&self, user: &str) -> ClientBuilder {
        Client::builder("tests", "1").url(&self.url).token(user).request_timeout(PATIENCE)
    }

    pub(crate) fn info(&self, service: &str) -> ServiceInfo {
        self.services().into_iter().find(|info| info.name == service).unwrap()
    }

    pub(crate) async fn becomes(&self, service: &str, state: ServiceState) {
        let what = format!("{service} to be {state:?}");
        eventually(&what, async || self.info(service).state == state).await;
    }

    pub(crate) async fn dead(&self) -> Vec<DeadLetter> {
        self.dead_letters(None, None, 100).await.unwrap()
    }
}

impl Deref for Node {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// A request's end: `["resolve", payload]`, or `["reject", payload, description]`.
pub(crate) fn ending(result: Result<Value, RequestError>) -> Value {
    match result {
        Ok(payload) => json!(["resolve", payload]),
        Err(RequestError::Rejected(reply)) => {
            json!(["reject", reply.payload.decode::<Value>().unwrap(), reply.description])
        }
        Err(error) => panic!("the request got no reply: {error}"),
    }
}

/// All that a client is told of a dead letter.
pub(crate) fn given_up() -> Value {
    json!(["reject", null, "the request failed"])
}

pub(crate) async fn subscribe(client: &Client, topic: &str) -> Subscription {
    let mut subscription = client.subscribe(topic);
    patiently("SUB_OK", subscription.recv()).await;
    subscription
}

pub(crate) async fn published(subscription: &mut Subscription) -> Value {
    match patiently("a publication", subscription.recv()).await {
        Some(TopicEvent::Publication(publication)) => publication.payload.decode().unwrap(),
        other => panic!("expected a publication, and got {other:?}"),
    }
}

/// The rest of a topic's publications so far.
pub(crate) async fn all_published(server: &Server, subscription: &mut Subscription) -> Vec<Value> {
    server.publish(subscription.topic(), "the end").await.unwrap();
    let mut payloads = Vec::new();
    loop {
        match published(subscription).await {
            end if end == "the end" => return payloads,
            payload => payloads.push(payload),
        }
    }
}

pub(crate) async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(PATIENCE, future).await;
    result.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    patiently(what, async {
        while !holds().await {
            tokio::time::sleep(millis(5)).await;
        }
    })
    .await;
}

/// A list that any task can add to. It is leaked, so that closures can copy it.
pub(crate) struct Log<T: 'static>(&'static watch::Sender<Vec<T>>);

impl<T: Clone> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Box::leak(Box::new(watch::Sender::new(Vec::new()))))
    }

    pub(crate) fn note(self, entry: T) {
        self.0.send_modify(|entries| entries.push(entry));
    }

    pub(crate) fn entries(self) -> Vec<T> {
        self.0.borrow().clone()
    }

    pub(crate) fn take(self) -> Vec<T> {
        self.0.send_replace(Vec::new())
    }

    pub(crate) async fn reaches(self, count: usize) -> Vec<T> {
        let (mut entries, what) = (self.0.subscribe(), format!("{count} entries"));
        patiently(&what, entries.wait_for(|entries| entries.len() >= count)).await.unwrap().clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Log<T> {}
