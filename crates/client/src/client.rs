use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use matssocket_protocol::{ByteString, Close, FromJson, IntoJson, SessionId};
use tokio::sync::SetOnce;

use crate::call::Call;
use crate::machine::stopped;
use crate::shared::{Shared, now};
use crate::{ClientBuilder, CloseError, MessageOptions, Request, Sending, State, Subscription};

/// A handle on one session, kept connected by a background task. Clones share the session.
///
/// When the last clone, call and subscription are dropped, the client [leaves](Self::leave).
#[derive(Clone)]
pub struct Client(Arc<Owner>);

/// The part that only the application holds, so that its end stops the driver.
struct Owner {
    shared: Arc<Shared>,
    departed: Departed,
}

/// How the driver's goodbye went.
pub(crate) type Departed = Arc<SetOnce<Result<(), CloseError>>>;

/// A handle that does not keep the client running.
#[derive(Clone)]
pub(crate) struct WeakClient(Weak<Owner>);

impl Client {
    /// Starts configuring a client. The server sees this name and version of the application.
    pub fn builder(
        app_name: impl Into<ByteString>,
        app_version: impl Into<ByteString>,
    ) -> ClientBuilder {
        ClientBuilder::new(app_name.into(), app_version.into())
    }

    /// Queues a message that expects no reply.
    ///
    /// Messages take their place in line when called, not when awaited. Past
    /// [`max_in_flight`](ClientBuilder::max_in_flight) they wait for room.
    pub fn send(&self, endpoint: impl Into<ByteString>, payload: impl IntoJson) -> Sending {
        self.send_with(endpoint, payload, MessageOptions::new())
    }

    /// [`send`](Self::send) with options.
    pub fn send_with(
        &self,
        endpoint: impl Into<ByteString>,
        payload: impl IntoJson,
        options: MessageOptions,
    ) -> Sending {
        Sending(Call::start(self, endpoint.into(), payload.into_json(), false, options))
    }

    /// Queues a request, in the same line as [`send`](Self::send).
    pub fn request<Out: FromJson>(
        &self,
        endpoint: impl Into<ByteString>,
        payload: impl IntoJson,
    ) -> Request<Out> {
        self.request_with(endpoint, payload, MessageOptions::new())
    }

    /// [`request`](Self::request) with options.
    pub fn request_with<Out: FromJson>(
        &self,
        endpoint: impl Into<ByteString>,
        payload: impl IntoJson,
        options: MessageOptions,
    ) -> Request<Out> {
        Request(Call::start(self, endpoint.into(), payload.into_json(), true, options), PhantomData)
    }

    /// Listens to a topic. The server subscribes before it handles any message queued later.
    pub fn subscribe(&self, topic: impl Into<ByteString>) -> Subscription {
        Subscription::start(self, topic.into())
    }

    /// The session's id, once known. It can be given to [`resume`](ClientBuilder::resume).
    pub fn session_id(&self) -> Option<SessionId> {
        self.shared().lock().machine.session_id().cloned()
    }

    /// Where the client stands now. For changes, see [`on_event`](ClientBuilder::on_event).
    pub fn state(&self) -> State {
        let state = self.shared().lock().machine.watch_state();
        state.borrow().clone()
    }

    /// Waits until the client is connected, however long that takes. Fails with the reason if the
    /// session has ended or the client has stopped.
    pub async fn connected(&self) -> Result<SessionId, Close> {
        let mut state = self.shared().lock().machine.watch_state();
        let settled = state.wait_for(|now| !matches!(now, State::Connecting | State::Displaced));
        match settled.await.as_deref() {
            Ok(State::Connected(session_id)) => Ok(session_id.clone()),
            Ok(State::Ended(close)) => Err(close.clone()),
            _ => Err(stopped()),
        }
    }

    /// Drops the connection, if any, and connects at once to the next URL. Nothing is lost. An
    /// attempt that is under way carries on.
    pub fn reconnect(&self) {
        self.shared().update(|machine| machine.reconnect(now()));
    }

    /// Ends the session and stops the client, for all its clones. Everything outstanding fails.
    ///
    /// If the server does not confirm over the socket, each URL is asked over HTTP until one does.
    pub async fn close(&self) -> Result<(), CloseError> {
        self.stop(true).await
    }

    /// Stops the client, for all its clones, and leaves the session for another to
    /// [`resume`](ClientBuilder::resume). Everything outstanding fails.
    pub async fn leave(&self) {
        let _ = self.stop(false).await;
    }

    async fn stop(&self, close_session: bool) -> Result<(), CloseError> {
        self.shared().update(|machine| machine.stop(close_session));
        self.0.departed.wait().await.clone()
    }

    pub(crate) fn new(shared: Arc<Shared>, departed: Departed) -> Self {
        Self(Arc::new(Owner { shared, departed }))
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub(crate) fn downgrade(&self) -> WeakClient {
        WeakClient(Arc::downgrade(&self.0))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl WeakClient {
    pub(crate) fn upgrade(&self) -> Option<Client> {
        self.0.upgrade().map(Client)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.update(|machine| machine.stop(false));
    }
}
