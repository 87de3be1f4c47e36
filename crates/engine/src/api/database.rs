//! The store's database as the application's SQL sees it, and a transaction that is lent to that.

use std::any::Any;
use std::borrow::{Borrow, BorrowMut};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use matssocket_store::{Effects, HandledMessage, Store, StoreError, TransactionalStore};
use tokio::sync::{MutexGuard, oneshot};

use super::Error;
use crate::core::Core;
use crate::guard::guard;

/// An open transaction on the server's database. Run statements on `&mut *tx`, and leave the commit
/// to the server.
pub struct Tx<D: Database> {
    /// Present until it is dropped, which hands the transaction back.
    loan: Option<(Opened<D>, oneshot::Sender<Opened<D>>)>,
}

/// What a [`Tx`] is on: any [`TransactionalStore`], or a type that stands for several.
pub trait Database: 'static {
    /// What statements run on.
    type Connection: ?Sized + Send + 'static;

    /// The way into `store`, unless this does not stand for it.
    #[doc(hidden)]
    fn access(store: &Arc<dyn Store>) -> Option<Access<Self::Connection>>;
}

impl<S: TransactionalStore> Database for S {
    type Connection = S::Connection;

    fn access(store: &Arc<dyn Store>) -> Option<Access<S::Connection>> {
        Access::through::<S>(store)
    }
}

/// A transactional store of whatever type, whose connections can be seen as `C`.
#[doc(hidden)]
pub struct Access<C: ?Sized>(pub(crate) Arc<dyn Begin<C>>);

impl<C: ?Sized + 'static> Access<C> {
    /// `None` unless `store` is an `S`.
    pub fn through<S>(store: &Arc<dyn Store>) -> Option<Self>
    where
        S: TransactionalStore<Connection: BorrowMut<C>>,
    {
        let store: Arc<dyn Any + Send + Sync> = store.clone();
        Some(Self(store.downcast::<S>().ok()?))
    }
}

#[async_trait]
pub(crate) trait Begin<C: ?Sized>: Send + Sync {
    fn holds_only_writer(&self) -> bool;
    fn is_transient(&self, error: &(dyn std::error::Error + 'static)) -> bool;
    async fn begin(self: Arc<Self>) -> Result<Box<dyn Open<C>>, StoreError>;
}

#[async_trait]
pub(crate) trait Open<C: ?Sized>: Send {
    fn connection(&self) -> &C;
    fn connection_mut(&mut self) -> &mut C;
    async fn commit(self: Box<Self>, effects: &Effects) -> Result<(), StoreError>;
    async fn commit_message(self: Box<Self>, message: &HandledMessage) -> Result<bool, StoreError>;
    async fn rollback(self: Box<Self>) -> Result<(), StoreError>;
}

type Opened<D> = Box<dyn Open<<D as Database>::Connection>>;

#[async_trait]
impl<C: ?Sized + 'static, S: TransactionalStore<Connection: BorrowMut<C>>> Begin<C> for S {
    fn holds_only_writer(&self) -> bool {
        TransactionalStore::holds_only_writer(self)
    }

    fn is_transient(&self, error: &(dyn std::error::Error + 'static)) -> bool {
        TransactionalStore::is_transient(self, error)
    }

    async fn begin(self: Arc<Self>) -> Result<Box<dyn Open<C>>, StoreError> {
        let transaction = TransactionalStore::begin(&*self).await?;
        Ok(Box::new(OpenOn { store: self, transaction }))
    }
}

struct OpenOn<S: TransactionalStore> {
    store: Arc<S>,
    transaction: S::Transaction,
}

#[async_trait]
impl<C: ?Sized + 'static, S: TransactionalStore<Connection: BorrowMut<C>>> Open<C> for OpenOn<S> {
    fn connection(&self) -> &C {
        <S::Connection as Borrow<C>>::borrow(&self.transaction)
    }

    fn connection_mut(&mut self) -> &mut C {
        <S::Connection as BorrowMut<C>>::borrow_mut(&mut self.transaction)
    }

    async fn commit(self: Box<Self>, effects: &Effects) -> Result<(), StoreError> {
        let Self { store, mut transaction } = *self;
        store.enlist(&mut transaction, effects).await?;
        store.commit_transaction(transaction).await
    }

    async fn commit_message(self: Box<Self>, message: &HandledMessage) -> Result<bool, StoreError> {
        self.store.commit_message(self.transaction, message).await
    }

    async fn rollback(self: Box<Self>) -> Result<(), StoreError> {
        self.store.rollback(self.transaction).await
    }
}

tokio::task_local! {
    static HOLDS_ONLY_WRITER: bool;
}

/// Whether this task is inside a transaction that every commit is waiting for.
pub(crate) fn holds_only_writer() -> bool {
    HOLDS_ONLY_WRITER.try_with(|holds| *holds).unwrap_or(false)
}

/// Leave to run a transaction, and for how long. Keep it until the transaction has ended.
pub(crate) struct Turn<'a> {
    only_writer: Option<MutexGuard<'a, ()>>,
    limit: Duration,
}

impl<'a> Turn<'a> {
    /// For when there is no server yet, so that nothing else waits for the store.
    pub(crate) fn unlimited() -> Self {
        Self { only_writer: None, limit: Duration::MAX }
    }

    pub(crate) async fn wait<C: ?Sized>(core: &'a Core, store: &dyn Begin<C>) -> Self {
        if !store.holds_only_writer() {
            return Self { only_writer: None, limit: core.limits().handler_timeout };
        }
        // The group commit queues for the same writer, so only one transaction may be ahead of it.
        let only_writer = Some(core.transaction_turn.lock().await);
        Self { only_writer, limit: core.limits().exclusive_transaction_timeout }
    }
}

impl<D: Database> Tx<D> {
    /// Lends a transaction to the application, and gives it back with the result. It is an error
    /// for `work` to keep it.
    pub(crate) async fn lend<T, Fut: Future<Output = Result<T, Error>>>(
        transaction: Opened<D>,
        turn: &Turn<'_>,
        work: impl FnOnce(Self) -> Fut,
    ) -> Result<(Opened<D>, Result<T, Error>), Error> {
        let (lender, mut returned) = oneshot::channel();
        let call = async { work(Self { loan: Some((transaction, lender)) }).await };
        let exclusive = turn.only_writer.is_some();
        let result = HOLDS_ONLY_WRITER.scope(exclusive, guard(turn.limit, call)).await;
        let result = result.unwrap_or_else(|mishap| Err(mishap.into()));
        let kept = |_| "the handler kept its transaction after it returned";
        Ok((returned.try_recv().map_err(kept)?, result))
    }
}

impl<D: Database> Deref for Tx<D> {
    type Target = D::Connection;

    fn deref(&self) -> &D::Connection {
        self.loan.as_ref().expect("only drop takes the transaction").0.connection()
    }
}

impl<D: Database> DerefMut for Tx<D> {
    fn deref_mut(&mut self) -> &mut D::Connection {
        self.loan.as_mut().expect("only drop takes the transaction").0.connection_mut()
    }
}

impl<D: Database> Drop for Tx<D> {
    fn drop(&mut self) {
        if let Some((transaction, lender)) = self.loan.take() {
            _ = lender.send(transaction);
        }
    }
}
