//! The application's own SQL outside a transactional endpoint.

use std::any::type_name;
use std::sync::Arc;
use std::time::Duration;

use matssocket_protocol::ByteString;
use matssocket_store::{Effects, Store};

use super::Server;
use crate::api::{
    Cause, Context, Database, Error, SendError, Source, Subject, Tx, holds_only_writer,
};

impl Server {
    /// Runs `work` in a transaction on the server's database. Its SQL, and the pushes, publications
    /// and jobs of its context, commit together if it returns `Ok`, and otherwise not at all.
    ///
    /// It is for workers, sources and HTTP routes. It has the deadlines of a
    /// [transactional endpoint](crate::Endpoint::transactional), but is not tried again, and cannot
    /// change session values. If the connection breaks during the commit, it fails though it may have
    /// committed.
    pub async fn transaction<D: Database, T, Fut>(
        &self,
        work: impl FnOnce(Context<Transaction>, Tx<D>) -> Fut,
    ) -> Result<T, Error>
    where
        Fut: Future<Output = Result<T, Error>>,
    {
        if holds_only_writer() {
            return Err(SendError::InsideTransaction.into());
        }
        let core = &self.core;
        let store = D::access(&core.store).ok_or(SendError::WrongStore(type_name::<D>()))?.0;
        let exclusive = store.holds_only_writer();
        // The group commit queues for the same writer, so only one transaction may be ahead of it.
        let (_turn, limit) = match exclusive {
            true => {
                let turn = core.transaction_turn.lock().await;
                (Some(turn), self.limits().exclusive_transaction_timeout)
            }
            false => (None, self.limits().handler_timeout),
        };
        let context = Context::new(Transaction(self.clone()));
        let work = |tx| work(context.clone(), tx);
        let lent = Tx::<D>::lend(store.begin().await?, exclusive, limit, work).await;
        let effects = context.take_effects();
        let (transaction, result) = lent?;
        if result.is_err() {
            _ = transaction.rollback().await;
            return result;
        }
        transaction.commit(&effects).await?;
        if !effects.is_empty() {
            core.job_queues.note_added(&effects.jobs);
            core.queue.poll_soon();
        }
        result
    }
}

/// What the [`Context`] of a [`Server::transaction`] is about. It stems from no client's message.
#[derive(Debug)]
pub struct Transaction(Server);

impl Source for Transaction {
    fn server(&self) -> &Server {
        &self.0
    }

    fn trace(&self) -> ByteString {
        self.0.trace()
    }

    fn cause(&self) -> Cause {
        self.0.cause()
    }
}

impl Subject for Transaction {}

/// A transaction before there is a server, so with no effects and no deadline.
pub(crate) async fn prepare<D: Database, Fut>(
    store: Arc<dyn Store>,
    work: impl FnOnce(Tx<D>) -> Fut,
) -> Result<(), Error>
where
    Fut: Future<Output = Result<(), Error>>,
{
    let store = D::access(&store).ok_or(SendError::WrongStore(type_name::<D>()))?.0;
    let (transaction, result) =
        Tx::<D>::lend(store.begin().await?, false, Duration::MAX, work).await?;
    if result.is_err() {
        _ = transaction.rollback().await;
        return result;
    }
    Ok(transaction.commit(&Effects::default()).await?)
}
