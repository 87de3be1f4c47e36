//! The loop between a socket and its session: one input, all actions, all output, wait.

pub(super) mod guest;
pub(super) mod shared;

use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use matssocket_protocol::ByteString;
use matssocket_session::{Action, Position};
use matssocket_transport::{Event, WebSocket};
use parking_lot::MutexGuard;
use smallvec::SmallVec;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, sleep_until};

use super::errands::{self, Done, Question};
use super::opening::Opened;
use super::output::{self, WELCOME_PING};
use super::{Ending, Io, Seat, restarting};
use crate::api::Caller;
use crate::auth::Peer;
use crate::handling;
use crate::live::{Dismissal, Live, State};
use crate::topics::Subscriber;

/// How many frames are read before their answers are written, and other tasks get to run.
const STEPS_PER_TURN: usize = 64;

/// Sessions keep time in whole milliseconds, so one deadline reads differently from turn to turn.
const TIMER_SLACK: Duration = Duration::from_millis(2);

struct Driver<S> {
    seat: Seat,
    socket: WebSocket<S>,
    live: Arc<Live>,
    number: u64,
    dismissed: oneshot::Receiver<Dismissal>,
    caller: Arc<Caller>,
    /// Lent to one question at a time, which keeps calls to the authenticator apart.
    peer: Option<Box<Peer>>,
    errands: SmallVec<BoxFuture<'static, Done>, 1>,
    waiting: Option<Box<Waiting>>,
    topics: BTreeSet<ByteString>,
    timer: Option<Pin<Box<Sleep>>>,
    uncounted: Tally,
}

/// It is empty nearly always, and then takes no room.
#[derive(Default)]
struct Waiting {
    questions: VecDeque<Question>,
    /// What came before the session did.
    early: VecDeque<Event>,
}

/// The node's counters are shared by all cores, so they are added to once a turn.
#[derive(Default)]
struct Tally {
    messages: u64,
    received: u64,
    sent: u64,
}

struct Acted {
    /// Something was done, so there may be more to send.
    any: bool,
    wants_frame: bool,
}

/// Why the loop stops.
enum Stop {
    Ending(Ending),
    /// The session is no longer this connection's, and a [`Dismissal`] says why.
    Dismissed,
}

impl<E: Into<Ending>> From<E> for Stop {
    fn from(ending: E) -> Self {
        Self::Ending(ending.into())
    }
}

fn assemble<S: Io>(seat: Seat, socket: WebSocket<S>, opened: Opened) -> Driver<S> {
    let Opened { live, number, dismissed, peer, caller, early } = opened;
    Driver {
        seat,
        socket,
        live,
        number,
        dismissed,
        caller,
        peer: Some(peer),
        errands: SmallVec::new(),
        waiting: (!early.is_empty())
            .then(|| Box::new(Waiting { early: early.into(), ..Waiting::default() })),
        topics: BTreeSet::new(),
        timer: None,
        uncounted: Tally::default(),
    }
}

/// The session's state, as long as the connection with this number has it.
fn lock(live: &Live, number: u64) -> Result<MutexGuard<'_, State>, Stop> {
    let state = live.lock();
    match &state.link {
        Some(link) if link.number == number => Ok(state),
        _ => Err(Stop::Dismissed),
    }
}

impl<S: Io> Driver<S> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Stop> {
        let turn = self.turn(cx);
        let (tally, counters) = (std::mem::take(&mut self.uncounted), &self.seat.0.counters);
        counters.messages.add(tally.messages);
        counters.bytes_received.add(tally.received);
        counters.bytes_sent.add(tally.sent);
        turn.map_or_else(Poll::Ready, |()| Poll::Pending)
    }

    fn turn(&mut self, cx: &mut Context<'_>) -> Result<(), Stop> {
        let now = self.seat.0.now();
        // From here on, whoever changes the session has this task polled again.
        if let Some(link) = &mut lock(&self.live, self.number)?.link {
            link.waker.get_or_insert_with(|| cx.waker().clone());
        }

        let (mut steps, mut starved, mut has_sent) = (0, false, false);
        let reading = loop {
            let Acted { any, wants_frame } = self.act(cx, now)?;
            let reading = wants_frame && !self.is_backed_up();
            steps += 1;
            if steps < STEPS_PER_TURN && reading && !starved {
                starved = !self.read(cx, now)?;
                if !starved {
                    has_sent = false;
                    continue;
                }
            }
            // Sending makes room, which may let the session start on something else.
            has_sent = (any || !has_sent) && self.transmit(now)?;
            if !has_sent || steps >= STEPS_PER_TURN {
                break reading;
            }
        };

        let timeout = {
            let state = &mut *lock(&self.live, self.number)?;
            self.live.enqueue_if_needed(state, &self.seat.0);
            if state.link.as_ref().is_some_and(|link| link.draining) && state.session.is_quiet() {
                return Err(restarting().into());
            }
            state.session.poll_timeout(now).filter(|_| !self.is_backed_up())
        };
        self.wake_after(cx, timeout);

        if let Poll::Ready(error) = self.socket.poll_keepalive(cx, reading) {
            return Err(Ending::of(Err(error)).into());
        }
        let was_backed_up = self.is_backed_up();
        _ = self.socket.poll_flush(cx).map_err(|error| Ending::of(Err(error)))?;
        if steps >= STEPS_PER_TURN || (was_backed_up && !self.is_backed_up()) {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }

    fn is_backed_up(&self) -> bool {
        self.socket.is_backed_up()
    }

    /// Does all that the session asks for.
    fn act(&mut self, cx: &mut Context<'_>, now: u64) -> Result<Acted, Stop> {
        let (mut next, mut any) = (0, false);
        loop {
            // Errands before `next` have been polled, and are waiting.
            while let Some(errand) = self.errands.get_mut(next) {
                match errand.poll_unpin(cx) {
                    Poll::Pending => next += 1,
                    Poll::Ready(done) => {
                        drop(self.errands.remove(next));
                        self.take_result(done, now)?;
                        any = true;
                    }
                }
            }
            let mut state = lock(&self.live, self.number)?;
            let Some(action) = state.session.poll_action(now) else {
                return Ok(Acted { any, wants_frame: state.session.wants_frame(now) });
            };
            drop(state);
            any = true;
            self.start(action, now)?;
        }
    }

    fn start(&mut self, action: Action, now: u64) -> Result<(), Stop> {
        let core = &self.seat.0;
        match action {
            Action::Handle(incoming) => {
                self.uncounted.messages += 1;
                handling::start(&self.live, &self.caller, incoming, now);
            }
            Action::Check(check) => self.ask(Question::Check(check), now),
            Action::Subscribe(topics) => self.ask(Question::Subscribe(topics), now),
            Action::Unsubscribe(topic) => self.leave(&topic),
            Action::ReadTopic { topic, after } => {
                self.errands.push(errands::read_topic(core.clone(), topic, after).boxed());
            }
            Action::Recall(id) => {
                self.errands.push(errands::recall(core.clone(), self.live.id.clone(), id).boxed());
            }
            Action::Close(close) => return Err(close.into()),
        }
        Ok(())
    }

    fn ask(&mut self, question: Question, now: u64) {
        match self.peer.take() {
            Some(peer) => self.errands.push(errands::ask(question, peer, self.caller.clone(), now)),
            None => self.waiting.get_or_insert_default().questions.push_back(question),
        }
    }

    fn take_waiting<T>(&mut self, take: impl FnOnce(&mut Waiting) -> Option<T>) -> Option<T> {
        let taken = take(self.waiting.as_mut()?);
        self.waiting.take_if(|waiting| waiting.questions.is_empty() && waiting.early.is_empty());
        taken
    }

    fn take_result(&mut self, done: Done, now: u64) -> Result<(), Stop> {
        let peer = match done {
            Done::Checked { peer, caller, verdict } => {
                let state = &mut *lock(&self.live, self.number)?;
                state.session.handle_verdict(verdict?, now);
                if let Some(link) =
                    state.link.as_mut().filter(|_| !Arc::ptr_eq(&self.caller, &caller))
                {
                    link.caller = caller.clone();
                    self.caller = caller;
                    state.session.recheck_subscriptions();
                }
                peer
            }
            Done::Subscribed { peer, topics, heads } => {
                self.join(topics, &heads?)?;
                peer
            }
            Done::TopicRead(result) => {
                lock(&self.live, self.number)?.session.handle_topic_read(result);
                return Ok(());
            }
            Done::Recalled(payload) => {
                lock(&self.live, self.number)?.session.handle_recalled(payload);
                return Ok(());
            }
        };
        self.peer = Some(peer);
        if let Some(question) = self.take_waiting(|waiting| waiting.questions.pop_front()) {
            self.ask(question, now);
        }
        Ok(())
    }

    fn join(&mut self, topics: Vec<ByteString>, heads: &[Option<Position>]) -> Result<(), Stop> {
        lock(&self.live, self.number)?.session.handle_subscribed(heads);
        for (topic, head) in topics.into_iter().zip(heads) {
            let Some(head) = *head else {
                self.leave(&topic);
                continue;
            };
            let core = &self.seat.0;
            let missed_up_to = core.topics.join(
                core,
                &topic,
                head,
                self.number,
                Subscriber::Session(self.live.clone()),
            );
            self.live.lock().session.handle_published(&topic, &[], missed_up_to);
            self.topics.insert(topic);
        }
        Ok(())
    }

    fn leave(&mut self, topic: &ByteString) {
        if self.topics.remove(topic) {
            self.seat.0.topics.leave(topic, self.number);
        }
    }

    /// Takes one event from the socket, and says whether there was one.
    fn read(&mut self, cx: &mut Context<'_>, now: u64) -> Result<bool, Stop> {
        let event = match self.take_waiting(|waiting| waiting.early.pop_front()) {
            Some(event) => Ok(event),
            None => match self.socket.poll_event(cx) {
                Poll::Ready(event) => event,
                Poll::Pending => return Ok(false),
            },
        };
        let State { session, tap, .. } = &mut *lock(&self.live, self.number)?;
        match event {
            Ok(Event::Text(text)) => {
                self.uncounted.received += text.len() as u64;
                if let Some(tap) = tap {
                    tap.incoming(&self.seat.0, session.id(), &text, now);
                }
                session.handle_frame(&text, now)?;
            }
            Ok(Event::Pong(payload)) if payload == WELCOME_PING => {
                session.handle_welcome_received()
            }
            Ok(Event::Pong(_)) => {}
            other => return Err(Ending::of(other).into()),
        }
        Ok(true)
    }

    /// Queues the session's frames while there is room, and says whether it had any.
    fn transmit(&mut self, now: u64) -> Result<bool, Stop> {
        let state = &mut *lock(&self.live, self.number)?;
        let bytes = output::queue(&self.seat.0, state, &mut self.socket, now);
        self.uncounted.sent += bytes;
        Ok(bytes > 0)
    }

    /// A timer that will go off early is left to run, which is cheaper than moving it.
    fn wake_after(&mut self, cx: &mut Context<'_>, timeout: Option<Duration>) {
        self.timer.take_if(|timer| timer.is_elapsed());
        let Some(deadline) = timeout.map(|timeout| Instant::now() + timeout) else { return };
        if self.timer.as_ref().is_none_or(|timer| timer.deadline() > deadline + TIMER_SLACK) {
            self.timer = Some(Box::pin(sleep_until(deadline)));
        }
        if self.timer.as_mut().is_some_and(|timer| timer.poll_unpin(cx).is_ready()) {
            cx.waker().wake_by_ref();
        }
    }

    async fn close(mut self, stop: Stop) {
        self.errands.clear();
        let mut ending = match stop {
            Stop::Ending(ending) => ending,
            Stop::Dismissed => restarting().into(),
        };
        if matches!(ending, Ending::Close(_)) {
            _ = lock(&self.live, self.number).map(|mut state| state.session.hurry());
            _ = self.transmit(self.seat.0.now());
        }
        self.live.detach(&self.seat.0, self.number, ending.close(), ending.ends_session());
        for topic in std::mem::take(&mut self.topics) {
            self.seat.0.topics.leave(&topic, self.number);
        }

        let mut written = None;
        if let Ok(dismissal) = self.dismissed.try_recv() {
            ending = dismissal.close.into();
            written = Some(dismissal.written);
        }
        let broken = matches!(ending, Ending::Broken(_));
        ending.send(&mut self.socket).await;
        drop(written);
        if !broken {
            self.socket.finish().await;
        }
    }
}
