//! What has come from the server, until the test asks for it.

use matssocket_protocol::ByteString;
use tokio::sync::watch;
use tokio::time::timeout;

use super::PATIENCE;

/// In order of arrival, each with the id that it was sent to.
pub(super) struct Mailbox<T>(watch::Sender<Vec<(ByteString, T)>>);

impl<T> Mailbox<T> {
    pub(super) fn new() -> Self {
        Self(watch::Sender::new(Vec::new()))
    }

    pub(super) fn put(&self, id: ByteString, item: T) {
        self.0.send_modify(|items| items.push((id, item)));
    }

    pub(super) fn take(&self, id: &str) -> Option<T> {
        let mut taken = None;
        self.0.send_if_modified(|items| {
            taken = items.extract_if(.., |(to, _)| to == id).next();
            false
        });
        taken.map(|(_, item)| item)
    }

    pub(super) async fn next(&self, what: &str, id: &str) -> T {
        let mut arrivals = self.0.subscribe();
        let waiting = async {
            loop {
                match self.take(id) {
                    Some(item) => break item,
                    None => _ = arrivals.changed().await,
                }
            }
        };
        timeout(PATIENCE, waiting).await.unwrap_or_else(|_| {
            let others = Vec::from_iter(self.0.borrow().iter().map(|(to, _)| to.to_string()));
            panic!("waited {PATIENCE:?} in vain for {what} to {id:?}; unread: {others:?}")
        })
    }
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
