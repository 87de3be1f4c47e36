//! Endpoints whose own SQL commits together with the message that they handle.

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use async_trait::async_trait;
use matssocket_protocol::{DirectJson, FromJson, MessageId};
use matssocket_session::Outcome;
use matssocket_store::{Effects, HandledMessage, Store, StoreError, TransactionalStore};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::api::{
    Accepts, Action, Context, Endpoint, Error, Failure, Message, MessageKind, Run, call_typed,
};
use crate::backoff::Backoff;
use crate::core::downcast_store;
use crate::guard::guard;
use crate::handling::{Handled, decide, failure};
use crate::live::Live;

tokio::task_local! {
    static HOLDS_ONLY_WRITER: bool;
}

/// Whether this task is inside a transaction that every commit is waiting for.
pub(crate) fn holds_only_writer() -> bool {
    HOLDS_ONLY_WRITER.try_with(|holds| *holds).unwrap_or(false)
}

/// The open transaction of a [transactional endpoint](Endpoint::transactional). Run statements on
/// `&mut *tx`, and leave the commit to the server.
pub struct Tx<S: TransactionalStore> {
    /// Present until it is dropped, which hands the transaction back.
    loan: Option<(S::Transaction, oneshot::Sender<S::Transaction>)>,
}

impl<S: TransactionalStore> Deref for Tx<S> {
    type Target = S::Connection;

    fn deref(&self) -> &S::Connection {
        &self.loan.as_ref().expect("only drop takes the transaction").0
    }
}

impl<S: TransactionalStore> DerefMut for Tx<S> {
    fn deref_mut(&mut self) -> &mut S::Connection {
        &mut self.loan.as_mut().expect("only drop takes the transaction").0
    }
}

impl<S: TransactionalStore> Drop for Tx<S> {
    fn drop(&mut self) {
        if let Some((transaction, lender)) = self.loan.take() {
            _ = lender.send(transaction);
        }
    }
}

impl Endpoint {
    /// Takes any message, like [`Endpoint::new`], and hands the handler a transaction on the
    /// server's own database. That commits together with the message's id, its outcome and its
    /// effects, so the handler's SQL happens exactly once. An error rolls it all back.
    ///
    /// After a lost connection, a deadlock or a serialization failure the handler is run again.
    /// On a store with a single writer it runs under
    /// [a short deadline](crate::Limits::exclusive_transaction_timeout).
    #[track_caller]
    pub fn transactional<S, In, Fut>(
        id: &str,
        handler: impl Fn(Context, Tx<S>, In) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        S: TransactionalStore,
        In: FromJson + 'static,
        Fut: Future<Output = Result<Action, Error>> + Send + 'static,
    {
        let typed = Typed { handler, types: PhantomData };
        Self::with::<In>(id, Accepts::Anything, None, Run::Transactional(Arc::new(typed)))
    }
}

#[async_trait]
pub(crate) trait Transactional: Send + Sync {
    /// The name of the store type that the handler needs, if `store` is of another.
    fn unmet_need(&self, store: &dyn Store) -> Option<&'static str>;

    async fn run(
        &self,
        endpoint: &Endpoint,
        live: &Arc<Live>,
        message: Message,
        payload: &DirectJson,
        answers: Option<MessageId>,
    ) -> Handled;
}

struct Typed<S, In, F> {
    handler: F,
    types: PhantomData<fn(S, In)>,
}

enum Attempt {
    /// The commit was sent, and only the store knows for sure what came of it.
    Offered,
    /// Nothing was committed, for a reason that will pass.
    Again,
    /// Nothing was committed, since these effects would add to a full queue of jobs.
    Full(Effects),
    /// The handler's statements ran into something that may pass.
    Unlucky(Error),
    Failed(Error),
}

#[async_trait]
impl<S, In, F, Fut> Transactional for Typed<S, In, F>
where
    S: TransactionalStore,
    In: FromJson,
    F: Fn(Context, Tx<S>, In) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Action, Error>> + Send + 'static,
{
    fn unmet_need(&self, store: &dyn Store) -> Option<&'static str> {
        downcast_store::<S>(store).is_none().then(type_name::<S>)
    }

    async fn run(
        &self,
        endpoint: &Endpoint,
        live: &Arc<Live>,
        message: Message,
        payload: &DirectJson,
        answers: Option<MessageId>,
    ) -> Handled {
        let core = &message.caller.server.core;
        // An earlier SEND's outcome must not be lost to a crash that spares this one's, and earlier
        // handlers' values must not commit later and overwrite its own.
        let is_ordered = endpoint.ordered && message.kind() == MessageKind::Send;
        if is_ordered || live.lock().has_uncommitted_values() {
            let earlier = live.update(core, |state| state.session.latest_write());
            let is_pending = || {
                let state = live.lock();
                state.is_owned() && !state.session.has_committed(earlier)
            };
            while is_pending() && core.queue.flush().await.is_ok() {}
        }
        let mut backoff = Backoff::STORE;
        let mut unlucky_since = None;
        while live.lock().is_owned() {
            let context = Context::new(message.clone());
            let error = match self.attempt(endpoint, live, context, payload, &answers).await {
                Attempt::Offered => {
                    // This waits for the transaction, so the outcome is here afterwards or never.
                    _ = core.queue.collect(live.id.clone()).await;
                    let outcome = live.lock().session.delivered_outcome(&message.asked.key);
                    if let Some(outcome) = outcome {
                        return Handled::Unstored(outcome);
                    }
                    None
                }
                Attempt::Again => None,
                Attempt::Full(effects) => {
                    core.job_queues.wait_for_room(&effects, || live.lock().is_owned()).await;
                    None
                }
                Attempt::Unlucky(error) => {
                    let since = *unlucky_since.get_or_insert_with(Instant::now);
                    (since.elapsed() > core.limits().handler_timeout).then_some(error)
                }
                Attempt::Failed(error) => Some(error),
            };
            if let Some(error) = error {
                return Handled::Stored(failure(&message, error), Effects::default());
            }
            backoff.wait(&*core.environment).await;
        }
        // Nothing more is written for this copy of the session, so nobody hears of this.
        Handled::Stored(Outcome::refused("the session has moved"), Effects::default())
    }
}

impl<S, In, F, Fut> Typed<S, In, F>
where
    S: TransactionalStore,
    In: FromJson,
    F: Fn(Context, Tx<S>, In) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Action, Error>> + Send + 'static,
{
    async fn attempt(
        &self,
        endpoint: &Endpoint,
        live: &Live,
        context: Context,
        payload: &DirectJson,
        answers: &Option<MessageId>,
    ) -> Attempt {
        let core = &context.server().core;
        let store = downcast_store::<S>(&*core.store).expect("checked when the server started");
        // The group commit queues for the same writer, so only one transaction may be ahead of it.
        // A session has only one in the line for that, so that no session can fill the line.
        let _turn = match store.holds_only_writer() {
            true => Some((
                live.transaction_turn().lock_owned().await,
                core.transaction_turn.lock().await,
            )),
            false => None,
        };
        let transaction = match store.begin().await {
            Ok(transaction) => transaction,
            Err(error) => {
                tracing::debug!(%error, "a transaction could not begin");
                return Attempt::Again;
            }
        };

        let (lender, mut returned) = oneshot::channel();
        let tx = Tx { loan: Some((transaction, lender)) };
        let exclusive = store.holds_only_writer();
        let limit = match exclusive {
            true => core.limits().exclusive_transaction_timeout,
            false => core.limits().handler_timeout,
        };
        let call = async {
            call_typed(payload, |input| (self.handler)(context.clone(), tx, input), |a| a).await
        };
        let result = HOLDS_ONLY_WRITER.scope(exclusive, guard(limit, call)).await;
        let result = result.unwrap_or_else(|mishap| Err(mishap.into()));
        let Ok(transaction) = returned.try_recv() else {
            context.take_effects();
            return Attempt::Failed("the handler kept its transaction after it returned".into());
        };

        let (outcome, effects) = match decide(endpoint, &context, result) {
            Ok(decided) => decided,
            Err(error) => {
                let transient = matches!(&*error.0, Failure::Failed(e) if store.is_transient(&**e));
                let broken = store.rollback(transaction).await.is_err();
                return if transient || broken {
                    Attempt::Unlucky(error)
                } else {
                    Attempt::Failed(error)
                };
            }
        };
        let outcome = match (outcome, answers) {
            (Outcome::Accepted, Some(smid)) => Outcome::Answered(smid.clone()),
            // Only `Answered` can use the request up, so a denied reply commits nothing here.
            (_, Some(_)) => {
                _ = store.rollback(transaction).await;
                return Attempt::Failed(Error::deny());
            }
            (outcome, None) => outcome,
        };
        if core.job_queues.would_overflow(&effects) {
            _ = store.rollback(transaction).await;
            return Attempt::Full(effects);
        }
        let (session, epoch, key) = (live.id.clone(), live.lock().epoch, context.asked.key.clone());
        let handled = HandledMessage { session, epoch, key, outcome, effects };
        match store.commit_message(transaction, &handled).await {
            Err(StoreError::Refused(cause)) => Attempt::Failed(cause.into()),
            result => {
                if let Err(error) = result {
                    tracing::debug!(%error, "a transaction's commit was not confirmed");
                }
                if !handled.effects.is_empty() {
                    core.job_queues.note_added(&handled.effects.jobs);
                    core.queue.poll_soon();
                }
                Attempt::Offered
            }
        }
    }
}
