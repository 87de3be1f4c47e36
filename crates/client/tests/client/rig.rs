use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use matssocket_client::{Client, ClientBuilder, Event, Subscription, TopicEvent};
use matssocket_server::authentication::Peer;
use matssocket_server::monitoring::DebugBits;
use matssocket_server::{
    AuthError, Authenticator, Builder, Context, DirectJson, Error, Identity, Job, Limits,
    MemoryStore, MessageKind, Server, Service, async_trait,
};
use matssocket_testkit::Proxy;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// A server, and a proxy in front of it.
pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) proxy: Proxy,
    pub(crate) addr: SocketAddr,
    /// What `record` was given, each time it ran.
    pub(crate) recorded: Arc<Mutex<Vec<u64>>>,
}

/// Refuses the token `bad`, and lets `brief` expire after a moment.
struct Tokens;

/// The cookies and header that came with the upgrade.
#[derive(Clone)]
struct Handshake([Option<String>; 3]);

#[async_trait]
impl Authenticator for Tokens {
    async fn authenticate(&self, peer: &mut Peer, token: &str) -> Result<Identity, AuthError> {
        let request = &peer.request;
        let handshake = Handshake([
            request.pre_connect_credential(),
            request.cookie("flavour").map(Into::into),
            request.header("x-tenant").map(Into::into),
        ]);
        let identity = Identity::new("user").with_principal(handshake).allow_debug(DebugBits::ALL);
        match token {
            "bad" => Err(AuthError::invalid("a bad token")),
            "brief" => Ok(identity.expires_at(SystemTime::now() + Duration::from_millis(300))),
            _ => Ok(identity),
        }
    }
}

impl Rig {
    pub(crate) async fn start() -> Self {
        Self::with(|builder| builder).await
    }

    pub(crate) async fn with_limits(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::with(|builder| builder.limits(limits)).await
    }

    pub(crate) async fn with(configure: impl FnOnce(Builder) -> Builder) -> Self {
        let recorded = Arc::<Mutex<Vec<u64>>>::default();
        let record = {
            let recorded = Arc::clone(&recorded);
            move |context: Context, number: u64| {
                recorded.lock().push(number);
                async move {
                    context.send(context.session_id(), "pushed", number)?;
                    Ok(context.publish("news", number)?)
                }
            }
        };
        let builder = Server::builder(Tokens)
            .allow_topics(|_, topic| topic != "secret")
            .service(Service::new("worker", async |_: Context<Job>, json: DirectJson| Ok(json)))
            .forward("forward", "worker")
            .terminator("record", record)
            .request("echo", async |_: Context, json: DirectJson| Ok(json))
            .request("reject", async |_: Context, why: String| Err::<(), _>(Error::reject(why)))
            .request("hang", async |_: Context, (): ()| {
                std::future::pending::<Result<(), _>>().await
            })
            .request("token", async |context: Context, (): ()| Ok(context.credential().to_owned()))
            .request("handshake", async |context: Context, (): ()| {
                Ok(context.identity().principal::<Handshake>().map(|seen| seen.0.clone()))
            })
            .terminator("answered", async |context: Context, json: DirectJson| {
                let resolved = context.kind() == MessageKind::Resolve;
                let answer = (resolved, json.as_str(), context.credential());
                Ok(context.send(context.session_id(), "answer", answer)?)
            });
        let server = configure(builder).start(MemoryStore::new()).await.unwrap();
        let addr = server.listen("127.0.0.1:0").await.unwrap().addr();
        Self { server, proxy: Proxy::start(addr), addr, recorded }
    }

    /// A client that goes through the proxy.
    pub(crate) fn client(&self) -> ClientBuilder {
        client(self.proxy.addr())
    }
}

pub(crate) fn url(addr: SocketAddr) -> String {
    format!("ws://{addr}/matssocket")
}

pub(crate) fn client(addr: SocketAddr) -> ClientBuilder {
    let quick = Duration::from_millis(5);
    Client::builder("Tests", "1").url(url(addr)).token("good").reconnect_delay(quick, quick * 4)
}

/// Fails the test rather than hanging it.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it took too long")
}

pub(crate) struct Inbox<T>(UnboundedReceiver<T>);

impl<T> Inbox<T> {
    pub(crate) async fn next(&mut self) -> T {
        soon(self.0.recv()).await.expect("the sender lives")
    }

    pub(crate) async fn find(&mut self, wanted: impl Fn(&T) -> bool) -> T {
        loop {
            let item = self.next().await;
            if wanted(&item) {
                return item;
            }
        }
    }
}

pub(crate) fn inbox<T: Send>() -> (impl Fn(T) + Clone + Send + Sync, Inbox<T>) {
    let (sender, receiver) = unbounded_channel();
    (move |item| drop(sender.send(item)), Inbox(receiver))
}

pub(crate) fn with_events(builder: ClientBuilder) -> (ClientBuilder, Inbox<Event>) {
    let (put, events) = inbox();
    (builder.on_event(put), events)
}

pub(crate) fn with_terminator<T>(builder: ClientBuilder, id: &str) -> (ClientBuilder, Inbox<T>)
where
    T: serde::de::DeserializeOwned + Send + 'static,
{
    let (put, received) = inbox();
    let terminator = move |_, payload| {
        put(payload);
        async {}
    };
    (builder.terminator(id, terminator), received)
}

/// The next publication's payload, or the status that came instead.
pub(crate) async fn hear(subscription: &mut Subscription) -> String {
    match soon(subscription.recv()).await {
        Some(TopicEvent::Publication(publication)) => publication.payload.to_string(),
        Some(TopicEvent::Status(status)) => format!("{status:?}"),
        None => "end".to_owned(),
    }
}
