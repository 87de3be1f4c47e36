//! A connection that its own task drives, and that a courier may write to between two turns.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use matssocket_protocol::{Close, CloseCode};
use matssocket_transport::WebSocket;
use parking_lot::Mutex;

use super::{Driver, assemble, lock};
use crate::connection::opening::Opened;
use crate::connection::{Io, Seat, output};
use crate::courier::Wire;
use crate::guard::{Mishap, guard_call};
use crate::live::Live;

/// More than this is worth a turn, and compressing it would hold up the rest of the round.
const MOST_FOR_A_COURIER: usize = 16 * 1024;

struct Shared<S> {
    live: Arc<Live>,
    /// Locked before the session, and for a whole turn.
    driver: Mutex<Option<Driver<S>>>,
}

/// The task's hold. A task that is dropped must close its socket, whoever else has the wire.
struct Owner<S>(Arc<Shared<S>>);

impl<S> Drop for Owner<S> {
    fn drop(&mut self) {
        let driver = self.0.driver.lock().take();
        drop(driver);
    }
}

pub(in crate::connection) fn drive<S: Io>(
    seat: Seat,
    socket: WebSocket<S>,
    opened: Opened,
) -> impl Future<Output = ()> {
    let (live, number) = (opened.live.clone(), opened.number);
    let driver = Mutex::new(Some(assemble(seat, socket, opened)));
    let owner = Owner(Arc::new(Shared { live, driver }));
    if let Ok(mut state) = lock(&owner.0.live, number)
        && let Some(link) = &mut state.link
    {
        link.wire = Some(owner.0.clone());
    }
    poll_fn(move |cx| {
        let mut slot = owner.0.driver.lock();
        const OWNED: &str = "only this task takes the driver";
        let stop = ready!(slot.as_mut().expect(OWNED).poll(cx));
        let driver = slot.take().expect(OWNED);
        // In a task apart, so that an idle connection keeps no room for it.
        driver.seat.0.clone().connections.spawn(driver.close(stop));
        Poll::Ready(())
    })
}

impl<S: Io> Wire for Shared<S> {
    fn send(&self, now: u64) -> u64 {
        let mut bytes = 0;
        // A turn runs handlers, which a courier must not wait for.
        let is_done = self.driver.try_lock().is_some_and(|mut driver| {
            driver.as_mut().is_some_and(|driver| {
                let sent = guard_call(|| driver.send_between_turns(now, &mut bytes));
                sent.unwrap_or_else(|mishap| driver.give_up(&mishap))
            })
        });
        if !is_done {
            self.live.recall_courier();
        }
        bytes
    }
}

impl<S: Io> Driver<S> {
    /// Sends what publications have queued, and says whether the task may sleep on.
    fn send_between_turns(&mut self, now: u64, bytes: &mut u64) -> bool {
        let Ok(mut state) = lock(&self.live, self.number) else { return false };
        if state.session.queued_publication_bytes() > MOST_FOR_A_COURIER {
            return false;
        }
        let Some(link) = &mut state.link else { return false };
        link.awaits_courier = false;
        // Without a waker the task has a turn coming.
        let Some(task) = link.waker.clone() else { return true };
        *bytes = output::queue(&self.seat.0, &mut state, &mut self.socket, now);
        if state.session.publications_need_input() || self.socket.is_backed_up() {
            return false;
        }
        drop(state);
        !matches!(self.socket.poll_flush(&mut Context::from_waker(&task)), Poll::Ready(Err(_)))
    }

    /// The stream may be the application's own. Its panic must cost only this connection.
    fn give_up(&self, mishap: &Mishap) -> bool {
        tracing::error!(session = %self.live.id, %mishap, "a connection could not be written to");
        let close = Close::new(CloseCode::ABNORMAL, "the connection could not be written to");
        self.live.update(&self.seat.0, |state| {
            if state.link.as_ref().is_some_and(|link| link.number == self.number) {
                state.dismiss(&self.seat.0, close);
            }
        });
        false
    }
}
