//! Endpoints whose own SQL commits together with the message that they handle.

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use matssocket_protocol::{DirectJson, FromJson, MessageId};
use matssocket_session::Outcome;
use matssocket_store::{Effects, HandledMessage, Store, StoreError};
use tokio::time::Instant;

use crate::api::{
    Accepts, Action, Context, Database, Endpoint, Error, Failure, Message, MessageKind, Run, Turn,
    Tx, call_typed,
};
use crate::backoff::Backoff;
use crate::core::Core;
use crate::handling::{Handled, decide, failure};
use crate::live::Live;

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
        S: Database,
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
    fn unmet_need(&self, store: &Arc<dyn Store>) -> Option<&'static str>;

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
    S: Database,
    In: FromJson,
    F: Fn(Context, Tx<S>, In) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Action, Error>> + Send + 'static,
{
    fn unmet_need(&self, store: &Arc<dyn Store>) -> Option<&'static str> {
        S::access(store).is_none().then(type_name::<S>)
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
    S: Database,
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
        let store = S::access(&core.store).expect("checked when the server started").0;
        // A session has only one in the line for the only writer, so that none can fill the line.
        let _place = match store.holds_only_writer() {
            true => Some(live.transaction_turn().lock_owned().await),
            false => None,
        };
        let turn = Turn::wait(core, &*store).await;
        let transaction = match store.clone().begin().await {
            Ok(transaction) => transaction,
            Err(error) => {
                tracing::debug!(%error, "a transaction could not begin");
                return Attempt::Again;
            }
        };

        let call =
            |tx| call_typed(payload, |input| (self.handler)(context.clone(), tx, input), |a| a);
        let (transaction, result) = match Tx::<S>::lend(transaction, &turn, call).await {
            Ok(returned) => returned,
            Err(kept) => {
                context.take_effects();
                return Attempt::Failed(kept);
            }
        };

        let (outcome, effects) = match decide(endpoint, &context, result) {
            Ok(decided) => decided,
            Err(error) => {
                let transient = matches!(&*error.0, Failure::Failed(e) if store.is_transient(&**e));
                let broken = transaction.rollback().await.is_err();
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
                _ = transaction.rollback().await;
                return Attempt::Failed(Error::deny());
            }
            (outcome, None) => outcome,
        };
        if core.job_queues.would_overflow(&effects) {
            _ = transaction.rollback().await;
            return Attempt::Full(effects);
        }
        let (session, epoch, key) = (live.id.clone(), live.lock().epoch, context.asked.key.clone());
        let handled = HandledMessage { session, epoch, key, outcome, effects };
        match transaction.commit_message(&handled).await {
            Err(StoreError::Refused(cause)) => Attempt::Failed(cause.into()),
            result => {
                if let Err(error) = result {
                    tracing::debug!(%error, "a transaction's commit was not confirmed");
                }
                note_committed(core, &handled.effects);
                Attempt::Offered
            }
        }
    }
}

/// Effects that a transaction has committed lie in the store until a poll takes them up.
pub(crate) fn note_committed(core: &Core, effects: &Effects) {
    if !effects.is_empty() {
        core.job_queues.note_added(&effects.jobs);
        core.queue.poll_soon();
    }
}
