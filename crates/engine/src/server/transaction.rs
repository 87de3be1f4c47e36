//! The application's own SQL outside a transactional endpoint.

use std::any::type_name;
use std::sync::Arc;

use matssocket_protocol::ByteString;
use matssocket_store::{Effects, Store};

use super::Server;
use crate::api::{
    Begin, Cause, Context, Database, Error, SendError, Source, Subject, Turn, Tx, holds_only_writer,
};
use crate::transaction::note_committed;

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
        let store = access::<D>(&core.store)?;
        let turn = Turn::wait(core, &*store).await;
        let context = Context::new(Transaction(self.clone()));
        let work = |tx| work(context.clone(), tx);
        let (value, effects) = transact(store, &turn, work, || context.take_effects()).await?;
        note_committed(core, &effects);
        Ok(value)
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
    transact(access::<D>(&store)?, &Turn::unlimited(), work, Effects::default).await.map(drop)
}

fn access<D: Database>(store: &Arc<dyn Store>) -> Result<Arc<dyn Begin<D::Connection>>, SendError> {
    Ok(D::access(store).ok_or(SendError::WrongStore(type_name::<D>()))?.0)
}

/// Commits the SQL of `work` together with its effects, or rolls it back if it fails.
async fn transact<D: Database, T, Fut: Future<Output = Result<T, Error>>>(
    store: Arc<dyn Begin<D::Connection>>,
    turn: &Turn<'_>,
    work: impl FnOnce(Tx<D>) -> Fut,
    take_effects: impl FnOnce() -> Effects,
) -> Result<(T, Effects), Error> {
    let lent = Tx::lend(store.begin().await?, turn, work).await;
    let effects = take_effects();
    let (transaction, result) = lent?;
    match result {
        Ok(_) => transaction.commit(&effects).await?,
        Err(_) => _ = transaction.rollback().await,
    }
    Ok((result?, effects))
}
