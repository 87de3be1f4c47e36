//! A session in this node's memory, shared by its connection, its handlers and the committer.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use matssocket_protocol::{ByteString, Close, CloseCode, DirectJson, SessionId};
use matssocket_session::{Command, Parcel, Session, Ticket};
use matssocket_store::{Effects, Epoch, Grant, Removal, RemovalCause, ValueChange};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use crate::api::{Caller, Message};
use crate::core::Core;
use crate::courier::Wire;
use crate::handling::Handled;
use crate::observe::{SessionEvent, Tap};

pub(crate) struct Live {
    pub(crate) id: SessionId,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) session: Session,
    pub(crate) epoch: Epoch,
    pub(crate) user_id: ByteString,
    pub(crate) created_at: u64,
    /// What the handlers did whose outcomes the session's next write holds.
    pub(crate) effects: Option<Box<Effects>>,
    pub(crate) extras: Option<Box<Extras>>,
    pub(crate) tap: Option<Box<Tap>>,
    /// It is in the commit queue.
    pub(crate) queued: bool,
    /// This copy is no longer the session, and is never written again.
    pub(crate) disowned: bool,
    pub(crate) link: Option<Link>,
    pub(crate) lanes: Vec<Lane>,
    /// Set when the session ends.
    pub(crate) funeral: Option<Box<Funeral>>,
}

/// What only sessions with values or transactions need.
#[derive(Default)]
pub(crate) struct Extras {
    /// The changes to values in the write that is under way.
    pub(crate) committing_values: Vec<ValueChange>,
    /// The keys of its values, once a handler has set one. Deleted ones may be among them.
    pub(crate) value_keys: Option<BTreeSet<ByteString>>,
    transaction_turn: Arc<tokio::sync::Mutex<()>>,
}

pub(crate) struct Funeral {
    pub(crate) removal: Removal,
    /// Those who wait for the end to be committed.
    pub(crate) mourners: Vec<oneshot::Sender<bool>>,
}

/// How to reach the connection's task.
pub(crate) struct Link {
    pub(crate) number: u64,
    pub(crate) caller: Arc<Caller>,
    pub(crate) since: u64,
    pub(crate) waker: Option<Waker>,
    /// A guest has none, since its door does the writing.
    pub(crate) wire: Option<Arc<dyn Wire>>,
    pub(crate) awaits_courier: bool,
    pub(crate) welcome_ping_due: bool,
    /// The node is stopping: close once nothing is being handled.
    pub(crate) draining: bool,
    dismiss: oneshot::Sender<Dismissal>,
}

/// Tells a connection that it has lost its session.
pub(crate) struct Dismissal {
    pub(crate) close: Close,
    /// Dropped once the close frame is written.
    pub(crate) written: oneshot::Sender<()>,
}

/// SENDs to one endpoint that wait for the one being handled.
pub(crate) struct Lane {
    pub(crate) endpoint: ByteString,
    pub(crate) queue: VecDeque<Queued>,
}

pub(crate) struct Queued {
    pub(crate) ticket: Ticket,
    pub(crate) message: Message,
    pub(crate) payload: DirectJson,
}

impl Link {
    pub(crate) fn new(number: u64, caller: Arc<Caller>) -> (Self, oneshot::Receiver<Dismissal>) {
        let (dismiss, dismissed) = oneshot::channel();
        (
            Self {
                number,
                since: caller.server.core.now(),
                caller,
                waker: None,
                wire: None,
                awaits_courier: false,
                welcome_ping_due: true,
                draining: false,
                dismiss,
            },
            dismissed,
        )
    }
}

impl Live {
    pub(crate) fn new(core: &Core, session: Session, grant: &Grant) -> Arc<Self> {
        let id = session.id().clone();
        let state = State {
            session,
            epoch: grant.epoch,
            user_id: grant.user_id.clone(),
            created_at: grant.created_at,
            extras: None,
            tap: Tap::for_new_session(core),
            effects: None,
            queued: false,
            disowned: false,
            link: None,
            lanes: Vec::new(),
            funeral: None,
        };
        Arc::new(Self { id, state: Mutex::new(state) })
    }

    /// For those who see to it themselves that the session is written and its connection woken.
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn transaction_turn(&self) -> Arc<tokio::sync::Mutex<()>> {
        self.lock().extras.get_or_insert_default().transaction_turn.clone()
    }

    /// Changes the session, then has it written and its connection woken.
    pub(crate) fn update<R>(
        self: &Arc<Self>,
        core: &Core,
        change: impl FnOnce(&mut State) -> R,
    ) -> R {
        let mut state = self.lock();
        let result = change(&mut state);
        self.enqueue_if_needed(&mut state, core);
        wake(state);
        result
    }

    /// Gives the session publications. Returns its wire if a courier is to be sent to it.
    pub(crate) fn offer(&self, offer: impl FnOnce(&mut Session)) -> Option<Arc<dyn Wire>> {
        let mut state = self.lock();
        offer(&mut state.session);
        let link = state.link.as_mut()?;
        if link.wire.is_none() {
            wake(state);
            return None;
        }
        let is_due = link.waker.is_some() && !std::mem::replace(&mut link.awaits_courier, true);
        is_due.then(|| link.wire.clone()).flatten()
    }

    /// Leaves to the connection what a courier could not do.
    pub(crate) fn recall_courier(&self) {
        let mut state = self.lock();
        if let Some(link) = &mut state.link {
            link.awaits_courier = false;
        }
        wake(state);
    }

    /// Takes a connection off the session, unless it has been dismissed already.
    pub(crate) fn detach(
        self: &Arc<Self>,
        core: &Core,
        number: u64,
        close: &Close,
        end_session: bool,
    ) {
        self.update(core, |state| {
            if state.link.take_if(|link| link.number == number).is_none() {
                return;
            }
            if end_session {
                state.end(RemovalCause::Close, Some(close.code), close.reason.as_str().into());
            } else {
                state.deregister(core, Some(close.code), &close.reason);
            }
        });
    }

    pub(crate) fn enqueue_if_needed(self: &Arc<Self>, state: &mut State, core: &Core) {
        if !state.queued && !state.disowned && state.session.wants_write() {
            state.queued = true;
            core.queue.write(self.clone());
        }
    }
}

fn wake(mut state: MutexGuard<'_, State>) {
    let waker = state.link.as_mut().and_then(|link| link.waker.take());
    drop(state);
    if let Some(waker) = waker {
        waker.wake();
    }
}

impl State {
    pub(crate) fn is_owned(&self) -> bool {
        !self.disowned && !self.session.has_ended()
    }

    /// Oldest first.
    pub(crate) fn uncommitted_values(&self) -> impl Iterator<Item = &ValueChange> {
        let committing = self.extras.iter().flat_map(|extras| &extras.committing_values);
        committing.chain(self.effects.iter().flat_map(|effects| &effects.values))
    }

    pub(crate) fn has_uncommitted_values(&self) -> bool {
        self.uncommitted_values().next().is_some()
    }

    pub(crate) fn settle(&mut self, ticket: Ticket, handled: Handled, now: u64) {
        if let Some(tap) = &mut self.tap {
            match &handled {
                Handled::Stored(outcome, effects) => {
                    tap.handled(ticket.asked(), outcome, Some(effects), now)
                }
                Handled::Unstored(outcome) => tap.handled(ticket.asked(), outcome, None, now),
            }
        }
        match handled {
            Handled::Unstored(outcome) => self.session.settle_unstored(ticket, outcome, now),
            Handled::Stored(outcome, effects) => {
                if self.session.settle(ticket, outcome, now) && !effects.is_empty() {
                    self.effects.get_or_insert_default().append(effects);
                }
            }
        }
    }

    /// The next SEND to handle in a lane, which is closed if there is none or no point.
    pub(crate) fn next_in_lane(&mut self, endpoint: &ByteString) -> Option<Queued> {
        let index = self.lanes.iter().position(|lane| lane.endpoint == *endpoint)?;
        let next = self.lanes[index].queue.pop_front().filter(|_| self.is_owned());
        if next.is_none() {
            self.lanes.swap_remove(index);
        }
        next
    }

    pub(crate) fn take_parcels(&mut self, core: &Core, parcels: Vec<Parcel>) {
        if self.is_owned() {
            self.session.handle_parcels(parcels);
            self.obey_command(core);
        }
    }

    pub(crate) fn obey_command(&mut self, core: &Core) {
        match self.session.take_command() {
            Some(Command::Close(reason)) => {
                self.close(core, Close::new(CloseCode::CLOSE_SESSION, reason))
            }
            Some(Command::Disconnect(reason)) => {
                _ = self.dismiss(core, Close::new(CloseCode::RECONNECT, reason))
            }
            Some(Command::Revoke(_)) | None => {}
        }
    }

    /// Ends the session, and closes its connection if it has one.
    pub(crate) fn close(&mut self, core: &Core, close: Close) {
        let code = self.link.as_ref().map(|_| close.code);
        self.end(RemovalCause::Close, code, close.reason.as_str().into());
        self.dismiss(core, close);
    }

    /// The first reason given is the one that is reported.
    pub(crate) fn end(
        &mut self,
        cause: RemovalCause,
        code: Option<CloseCode>,
        reason: ByteString,
    ) -> &mut Funeral {
        self.session.end();
        let removal = Removal { cause, close_code: code.map(|code| code.0), reason };
        self.funeral.get_or_insert_with(|| Box::new(Funeral { removal, mourners: Vec::new() }))
    }

    pub(crate) fn deregister(&mut self, core: &Core, close_code: Option<CloseCode>, reason: &str) {
        self.session.disconnect();
        if core.session_events.is_wanted() {
            let (session_id, user_id) = (self.session.id().clone(), self.user_id.clone());
            let event =
                SessionEvent::Deregister { session_id, user_id, close_code, reason: reason.into() };
            core.session_events.emit(core, &event, 0);
        }
    }

    /// Closes the connection, if there is one. The result completes once its client has been told.
    pub(crate) fn dismiss(&mut self, core: &Core, close: Close) -> Option<oneshot::Receiver<()>> {
        let link = self.link.take()?;
        if close.code.ends_session_from_server() {
            self.session.disconnect();
        } else {
            self.deregister(core, Some(close.code), &close.reason);
        }
        let (written, told) = oneshot::channel();
        _ = link.dismiss.send(Dismissal { close, written });
        if let Some(waker) = link.waker {
            waker.wake();
        }
        Some(told)
    }
}
