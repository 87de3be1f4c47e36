use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http::{HeaderMap, HeaderName, HeaderValue};
use matssocket_protocol::{ByteString, FromJson, IntoJson, SessionId};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;

use crate::client::Departed;
use crate::driver::{Application, Driver, EventHandler};
use crate::handler::Handlers;
use crate::machine::{Backoff, Machine};
use crate::net::{Address, Connector, Dialer, Io, PreConnect, Tls};
use crate::settings::{Capacity, Settings, period};
use crate::shared::{Shared, now};
use crate::token::Provider;
use crate::{BuildError, Client, Delivery, Event, Token, TokenReason};

/// Configures a [`Client`]. It needs a URL, and a token or token provider.
#[must_use]
pub struct ClientBuilder {
    settings: Settings,
    servers: Vec<Address>,
    pre_connect: PreConnect,
    headers: HeaderMap,
    extra_roots: Vec<Vec<u8>>,
    connector: Option<Connector>,
    session_id: Option<SessionId>,
    provider: Option<Provider>,
    handlers: Handlers,
    on_event: Option<EventHandler>,
    /// The first mistake, which `build` reports.
    mistake: Option<BuildError>,
}

impl ClientBuilder {
    pub(crate) fn new(app_name: ByteString, app_version: ByteString) -> Self {
        Self {
            settings: Settings::new(app_name, app_version),
            servers: Vec::new(),
            pre_connect: PreConnect::No,
            headers: HeaderMap::new(),
            extra_roots: Vec::new(),
            connector: None,
            session_id: None,
            provider: None,
            handlers: Handlers::default(),
            on_event: None,
            mistake: None,
        }
    }

    /// Adds a `ws://` URL, or with the feature `tls` a `wss://` one. The URLs are shuffled once
    /// and then tried in turn, and must all lead to the same sessions.
    pub fn url(mut self, url: impl AsRef<str>) -> Self {
        let added = Address::socket(url.as_ref()).map(|address| self.servers.push(address));
        self.note(added)
    }

    /// Adds each [`url`](Self::url).
    pub fn urls(self, urls: impl IntoIterator<Item: AsRef<str>>) -> Self {
        urls.into_iter().fold(self, Self::url)
    }

    /// Authenticates with a token that never changes.
    pub fn token(self, token: impl Into<ByteString>) -> Self {
        let token = Token::new(token);
        self.token_provider(move |_| ready(Ok::<_, Infallible>(token.clone())))
    }

    /// Authenticates with tokens from an async function, which is asked whenever one is needed.
    /// If it fails it is asked again, less and less often, while messages wait.
    pub fn token_provider<F, T, E>(
        mut self,
        provider: impl Fn(TokenReason) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Into<Token>,
        E: fmt::Display,
    {
        self.provider = Some(Provider::new(provider));
        self
    }

    /// How long before its expiry a token is replaced; at most half its lifetime. Default: 30 s.
    pub fn token_margin(mut self, margin: Duration) -> Self {
        self.settings.token_margin = margin;
        self
    }

    /// How long the token provider may take before it is asked anew. Default: 30 s.
    pub fn token_timeout(mut self, timeout: Duration) -> Self {
        self.settings.token_timeout = period(timeout);
        self
    }

    /// Handles the server's `SEND`s to `id`. All terminators share one line: each message is
    /// handled after the one that arrived before it, and acknowledged afterwards. A payload of
    /// the wrong shape or a panic is answered with `NACK`.
    pub fn terminator<In: FromJson, F>(
        mut self,
        id: impl Into<ByteString>,
        terminator: impl Fn(Delivery, In) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let added = self.handlers.add_terminator(Some(id.into()), terminator);
        self.note(added)
    }

    /// Answers the server's `REQUEST`s to `id`, concurrently: `Ok` resolves and `Err` rejects.
    /// A payload of the wrong shape is answered with `NACK`, and a panic rejects with `null`.
    pub fn endpoint<In: FromJson, Out: IntoJson, Rejection: IntoJson, F>(
        mut self,
        id: impl Into<ByteString>,
        endpoint: impl Fn(Delivery, In) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Out, Rejection>> + Send + 'static,
    {
        let added = self.handlers.add_endpoint(Some(id.into()), endpoint);
        self.note(added)
    }

    /// Like [`terminator`](Self::terminator), for every id that has none of its own.
    pub fn fallback_terminator<In: FromJson, F>(
        mut self,
        terminator: impl Fn(Delivery, In) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let added = self.handlers.add_terminator(None, terminator);
        self.note(added)
    }

    /// Like [`endpoint`](Self::endpoint), for every id that has none of its own.
    pub fn fallback_endpoint<In: FromJson, Out: IntoJson, Rejection: IntoJson, F>(
        mut self,
        endpoint: impl Fn(Delivery, In) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Out, Rejection>> + Send + 'static,
    {
        let added = self.handlers.add_endpoint(None, endpoint);
        self.note(added)
    }

    /// Calls `listener` with each [`Event`], in order, on the client's task. It must not block.
    pub fn on_event(mut self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.on_event = Some(Box::new(listener));
        self
    }

    /// Continues this session instead of starting one, and takes it from any other connection.
    pub fn resume(mut self, session_id: impl Into<SessionId>) -> Self {
        let well_formed = self.session_id.insert(session_id.into()).is_well_formed();
        self.note(well_formed.then_some(()).ok_or(BuildError::SessionId))
    }

    /// Before each attempt, sends the token as `Authorization` in a `GET` to the socket's URL,
    /// and passes the cookies of the answer to the upgrade. Default: off.
    pub fn pre_connect(mut self) -> Self {
        self.pre_connect = PreConnect::AtServer;
        self
    }

    /// Like [`pre_connect`](Self::pre_connect), but to this `http://` or `https://` URL.
    pub fn pre_connect_url(mut self, url: impl AsRef<str>) -> Self {
        let set = Address::http(url.as_ref()).map(|url| self.pre_connect = PreConnect::At(url));
        self.note(set)
    }

    /// Adds a header to every HTTP request: the upgrade, the pre-connect and the close.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        match (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_ref())) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                self.headers.append(name, value);
                self
            }
            _ => self.note(Err(BuildError::Header(name.to_owned()))),
        }
    }

    /// Trusts the certificates in this PEM text, besides those of the operating system.
    #[cfg(feature = "tls")]
    pub fn extra_roots(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.extra_roots.push(pem.into());
        self
    }

    /// Makes every connection with this function of the URL's host and port, instead of TCP: through a
    /// proxy, to a Unix socket, or in memory. TLS and HTTP run on what it returns.
    pub fn connector<F, S>(
        mut self,
        connector: impl Fn(String, u16) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        self.connector = Some(Box::new(move |host, port| {
            let connecting = connector(host, port);
            Box::pin(async { Ok(Box::new(connecting.await?) as Box<dyn Io>) })
        }));
        self
    }

    /// How long one attempt may take, from the pre-connect to `WELCOME`. Default: 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = period(timeout);
        self
    }

    /// The pause between attempts. It doubles from `first` to `longest` each time all URLs have
    /// failed, and is cut by up to half at random. Default: 250 ms to 10 s.
    pub fn reconnect_delay(mut self, first: Duration, longest: Duration) -> Self {
        self.settings.reconnect = Backoff { first: period(first), longest: period(longest) };
        self
    }

    /// How long a request waits unless its options say otherwise. Default: 45 s.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.settings.request_timeout = period(timeout);
        self
    }

    /// Sends a `PING` every `interval`, and reconnects if the server is then silent for
    /// `timeout`. Default: 15 s and 10 s.
    pub fn ping(mut self, interval: Duration, timeout: Duration) -> Self {
        self.settings.ping_interval = period(interval);
        self.settings.ping_timeout = period(timeout);
        self
    }

    /// How much may be sent and unacknowledged. Further calls wait. Default: 1,024 and 8 MiB.
    pub fn max_in_flight(mut self, messages: usize, bytes: usize) -> Self {
        self.settings.in_flight = Capacity::new(messages, bytes);
        self
    }

    /// How much may wait for terminators and endpoints. The excess stays with the server, and
    /// the client reconnects for it once it has caught up. Default: 100,000 and 64 MiB.
    pub fn max_backlog(mut self, messages: usize, bytes: usize) -> Self {
        self.settings.backlog = Capacity::new(messages, bytes);
        self
    }

    /// How far each subscription may lag before it loses its oldest publications, and is told
    /// so. Default: 10,000 and 16 MiB.
    pub fn topic_buffer(mut self, messages: usize, bytes: usize) -> Self {
        self.settings.topic_buffer = Capacity::new(messages, bytes);
        self
    }

    /// The largest WebSocket message to accept, in bytes. A larger one ends the session, since
    /// the server would send it again. Default: 64 MiB.
    pub fn max_incoming_size(mut self, bytes: usize) -> Self {
        self.settings.max_incoming_size = bytes;
        self
    }

    /// Makes the client, which starts connecting on the current tokio runtime.
    pub fn build(mut self) -> Result<Client, BuildError> {
        self.mistake.map_or(Ok(()), Err)?;
        if self.servers.is_empty() {
            return Err(BuildError::NoUrl);
        }
        let provider = self.provider.ok_or(BuildError::NoToken)?;
        let runtime = Handle::try_current().map_err(|_| BuildError::NoRuntime)?;

        let mut rng: SmallRng = rand::make_rng();
        self.servers.shuffle(&mut rng);
        let names = self.servers.iter().map(|server| server.to_string().into()).collect();
        let secure = self.servers.iter().chain(self.pre_connect.address()).any(Address::is_secure);
        let dialer = Dialer {
            tls: secure.then(|| Tls::new(&self.extra_roots)).transpose()?,
            servers: self.servers,
            pre_connect: self.pre_connect,
            headers: self.headers,
            connector: self.connector,
            timeout: self.settings.connect_timeout,
            max_incoming_size: self.settings.max_incoming_size,
        };
        let token_timeout = self.settings.token_timeout;
        let machine = Machine::new(self.settings, names, self.session_id, rng, now());
        let (shared, departed) = (Arc::new(Shared::new(machine)), Departed::default());
        let client = Client::new(Arc::clone(&shared), Arc::clone(&departed));
        let application = Application {
            client: client.downgrade(),
            handlers: Arc::new(self.handlers),
            provider,
            token_timeout,
            on_event: self.on_event,
        };
        runtime.spawn(Driver::new(shared, departed, dialer, application).run());
        Ok(client)
    }

    fn note(mut self, result: Result<(), BuildError>) -> Self {
        self.mistake = self.mistake.or(result.err());
        self
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
