//! Pushing, publishing and starting jobs from outside a handler.

use std::any::type_name;

use matssocket_protocol::{ByteString, IntoJson, SessionId};
use matssocket_session::Limits;
use matssocket_store::{
    Addressee, Applied, Effects, Reach, Submission, Submitted, TransactionalStore, Written,
};
use tokio::sync::OwnedSemaphorePermit;

use super::Server;
use crate::api::{
    Outgoing, Publish, Push, SendError, To, check_name, fingerprint, holds_only_writer,
};
use crate::guard::guard;

/// What came of [`Server::emit_all`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Emitted {
    /// For each item, what [`Server::emit`] would have said about its sessions.
    pub results: Vec<Result<Reach, SendError>>,
    /// The same call had been made with this key: nothing was done, and these are its results.
    pub repeated: bool,
}

/// Where to find what became of one item.
#[derive(Clone, Copy)]
enum Place {
    Mail { index: usize, to_user: bool },
    Value(usize),
    Nowhere,
}

impl Server {
    /// Sends to a terminator of a session's client, on any node, now or when it reconnects.
    pub fn send<S: Into<SessionId>, P: IntoJson>(
        &self,
        session: S,
        terminator: &str,
        payload: P,
    ) -> impl Future<Output = Result<(), SendError>> + Send + use<'_, S, P> {
        self.emit_plainly(Push::send(session.into(), terminator, payload).into())
    }

    /// Sends to every session of a user, and says how many there were and how many were connected.
    pub fn send_to_user<P: IntoJson>(
        &self,
        user_id: &str,
        terminator: &str,
        payload: P,
    ) -> impl Future<Output = Result<Reach, SendError>> + Send + use<'_, P> {
        self.emit_as(None, Push::send(To::user(user_id), terminator, payload).into())
    }

    /// Asks an endpoint of a session's client. The reply goes to the terminator `reply_to`; to await
    /// it instead, use [`ask`](Self::ask).
    pub fn request<S: Into<SessionId>, P: IntoJson>(
        &self,
        session: S,
        endpoint: &str,
        payload: P,
        reply_to: &str,
    ) -> impl Future<Output = Result<(), SendError>> + Send + use<'_, S, P> {
        self.emit_plainly(Push::request(session.into(), endpoint, payload, reply_to).into())
    }

    /// Publishes to a topic's subscribers, on all nodes.
    pub fn publish<P: IntoJson>(
        &self,
        topic: &str,
        payload: P,
    ) -> impl Future<Output = Result<(), SendError>> + Send + use<'_, P> {
        self.emit_plainly(Publish::new(topic, payload).into())
    }

    /// Does anything [`Outgoing`], with all its options, and says how many sessions it reached. For a
    /// publication or a job that is none.
    pub async fn emit(&self, outgoing: impl Into<Outgoing>) -> Result<Reach, SendError> {
        self.emit_as(None, outgoing.into()).await
    }

    async fn emit_plainly(&self, outgoing: Outgoing) -> Result<(), SendError> {
        self.emit_as(None, outgoing).await.map(drop)
    }

    pub(crate) async fn emit_as(
        &self,
        role: Option<ByteString>,
        outgoing: Outgoing,
    ) -> Result<Reach, SendError> {
        let mut effects = Effects::default();
        let place = self.place(outgoing, &mut effects)?;
        let (applied, _) = self.submit(Submission { role, ..effects.into() }).await?;
        place.result_in(&applied)
    }

    /// [Emits](Self::emit) many things, in order and in one commit. If any is malformed, none is done.
    ///
    /// Of all calls with the same `idempotency_key`, on any node within
    /// [`Limits::idempotency_lifetime`], only the first has any effect. A later one gets its results if
    /// it asks for the same, trace ids and lengths of lifetimes aside, and otherwise
    /// [`SendError::KeyReused`]. Payloads are compared as JSON text, and a `HashMap` that is built
    /// again has another order: use a `BTreeMap`, or keep the [`DirectJson`](matssocket_protocol::DirectJson).
    pub async fn emit_all(
        &self,
        outgoing: Vec<Outgoing>,
        idempotency_key: Option<&str>,
    ) -> Result<Emitted, SendError> {
        if let Some(key) = idempotency_key {
            check_name("idempotency key", key, Limits::MAX_NAME_CHARS / 2)?;
        }
        let fingerprint = idempotency_key.map(|_| fingerprint(&outgoing)).unwrap_or_default();
        let mut effects = Effects::default();
        let places = outgoing.into_iter().map(|outgoing| self.place(outgoing, &mut effects));
        let places: Vec<_> = places.collect::<Result<_, _>>()?;
        let key = idempotency_key.map(ByteString::from);
        let submission = Submission { effects, role: None, key, fingerprint };
        let (applied, repeated) = self.submit(submission).await?;
        let results = places.into_iter().map(|place| place.result_in(&applied)).collect();
        Ok(Emitted { results, repeated })
    }

    /// [`emit`](Self::emit), as part of the application's own transaction on the server's database: it
    /// happens if and when that commits, within a [poll interval](Limits::poll_interval). A push that
    /// then finds no session is [reported](crate::Builder::on_undelivered). An
    /// [`Update`](crate::Update) cannot be done this way.
    pub async fn emit_in<S: TransactionalStore>(
        &self,
        transaction: &mut S::Connection,
        outgoing: impl Into<Outgoing>,
    ) -> Result<(), SendError> {
        let store = self.store::<S>().ok_or(SendError::WrongStore(type_name::<S>()))?;
        let mut effects = Effects::default();
        if let Place::Value(_) = self.place(outgoing.into(), &mut effects)? {
            return Err(SendError::NotInTransaction);
        }
        Ok(store.enlist(transaction, &effects).await?)
    }

    fn place(&self, outgoing: Outgoing, effects: &mut Effects) -> Result<Place, SendError> {
        let (index, values) = (effects.mail.len(), effects.values.len());
        outgoing.add_to(effects, self)?;
        Ok(match effects.mail.get(index) {
            Some(mail) => Place::Mail { index, to_user: matches!(mail.to, Addressee::User(_)) },
            None if effects.values.len() > values => Place::Value(values),
            None => Place::Nowhere,
        })
    }

    /// Also says whether the submission's key had been used.
    pub(super) async fn submit(
        &self,
        submission: Submission,
    ) -> Result<(Applied, bool), SendError> {
        let room = self.wait_for_room(&submission.effects).await?;
        match self.core.queue.submit(submission, room).await.map_err(|_| SendError::Stopped)? {
            Submitted::Applied(applied) => Ok((applied, false)),
            Submitted::Repeated(applied) => Ok((applied, true)),
            Submitted::KeyReused => Err(SendError::KeyReused),
            Submitted::Deposed => Err(SendError::ServiceStopped),
        }
    }

    pub(super) async fn wait_for_room(
        &self,
        effects: &Effects,
    ) -> Result<OwnedSemaphorePermit, SendError> {
        if holds_only_writer() {
            return Err(SendError::InsideTransaction);
        }
        let (core, limit) = (&self.core, self.limits().store_timeout);
        let job_room = core.job_queues.wait_for_room(effects, || !core.halted.is_cancelled());
        guard(limit, job_room).await.map_err(|_| SendError::QueueFull)?;
        let room = guard(limit, core.queue.room_for(effects)).await;
        room.map_err(|mishap| SendError::StoreUnavailable(mishap.into()))?.ok_or(SendError::Stopped)
    }
}

impl Place {
    fn result_in(self, applied: &Applied) -> Result<Reach, SendError> {
        match self {
            Self::Nowhere => Ok(Reach::default()),
            Self::Mail { index, to_user } => {
                match applied.mail.get(index).copied().unwrap_or_default() {
                    reach if to_user || reach.sessions > 0 => Ok(reach),
                    Reach { full: 0, .. } => Err(SendError::UnknownSession),
                    Reach { .. } => Err(SendError::OutboxFull),
                }
            }
            Self::Value(index) => match applied.values.get(index) {
                Some(&Written::Sessions(sessions)) => Ok(Reach { sessions, ..Reach::default() }),
                _ => Err(SendError::UnknownSession),
            },
        }
    }
}
