//! Whether a connection's credential lets messages in and payloads out, and when to send REAUTH.

use matssocket_protocol::{ByteString, DebugBits};

/// What a valid credential allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// When it stops being valid, in epoch milliseconds.
    pub expires_at: Option<u64>,
    /// The debug bits that the user may ask for.
    pub debug: DebugBits,
}

impl Access {
    /// Whether the credential has run out.
    pub fn is_expired(&self, now: u64) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }
}

/// A question for the authenticator. Only one is open at a time.
#[derive(PartialEq, Eq)]
pub enum Check {
    /// May a frame come in? It brought this credential, or else relies on the current one.
    Incoming(Option<ByteString>),
    /// May the outbox be sent on the current credential?
    Outgoing,
}

impl std::fmt::Debug for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Outgoing { "Outgoing" } else { "Incoming" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Question {
    Incoming { new_credential: bool },
    Outgoing,
}

#[derive(Default)]
pub(crate) struct Gate {
    access: Access,
    /// A frame that has not been checked yet, and the credential it brought.
    due: Option<Option<ByteString>>,
    open: Option<Question>,
    /// An incoming check failed or the credential ran out, and no check has passed since.
    shut: bool,
    /// An outgoing check failed, and no incoming one has passed since.
    outbox_paused: bool,
    outbox_cleared: bool,
    /// The current credential has drawn a REAUTH by failing an outgoing check. It may go on passing
    /// incoming ones, and each of those must not draw another.
    asked_for_outgoing: bool,
    reauth_unsent: bool,
}

impl Gate {
    pub(crate) fn new(access: Access) -> Self {
        Self { access, ..Self::default() }
    }

    pub(crate) fn allowed_debug(&self) -> DebugBits {
        self.access.debug
    }

    pub(crate) fn is_shut(&self) -> bool {
        self.shut
    }

    /// Whether something is held, so that any frame is a reason to check again.
    pub(crate) fn holds_anything(&self) -> bool {
        self.shut || self.outbox_paused
    }

    pub(crate) fn is_checking_incoming(&self) -> bool {
        self.due.is_some() || matches!(self.open, Some(Question::Incoming { .. }))
    }

    /// Whether everything that has arrived so far has passed.
    pub(crate) fn admits(&self) -> bool {
        !self.shut && !self.is_checking_incoming()
    }

    pub(crate) fn frame_arrived(&mut self, credential: Option<ByteString>) {
        self.due = Some(credential.or(self.due.take().flatten()));
    }

    pub(crate) fn poll_check(&mut self, outbox_waiting: bool) -> Option<Check> {
        if self.open.is_some() {
            return None;
        }
        if let Some(credential) = self.due.take() {
            self.open = Some(Question::Incoming { new_credential: credential.is_some() });
            return Some(Check::Incoming(credential));
        }
        (outbox_waiting && !self.holds_anything() && !self.outbox_cleared).then(|| {
            self.open = Some(Question::Outgoing);
            Check::Outgoing
        })
    }

    pub(crate) fn handle_verdict(&mut self, verdict: Option<Access>, now: u64) {
        let Some(question) = self.open.take() else { return };
        match (question, verdict.filter(|access| !access.is_expired(now))) {
            (Question::Incoming { new_credential }, Some(access)) => {
                self.access = access;
                self.shut = false;
                self.outbox_paused = false;
                self.asked_for_outgoing &= !new_credential;
            }
            (Question::Incoming { .. }, None) => self.shut_and_ask(),
            (Question::Outgoing, Some(_)) => {
                self.outbox_cleared = true;
                self.asked_for_outgoing = false;
            }
            (Question::Outgoing, None) => {
                self.outbox_paused = true;
                self.reauth_unsent |=
                    !std::mem::replace(&mut self.asked_for_outgoing, true) && !self.shut;
            }
        }
    }

    /// Whether a payload that is ready may leave. If expiry is what holds it, REAUTH follows.
    pub(crate) fn releases_payload(&mut self, now: u64) -> bool {
        let expired = self.access.is_expired(now);
        // A check that is under way may be about to bring a new credential.
        if expired && self.admits() {
            self.shut_and_ask();
        }
        !expired && !self.shut
    }

    pub(crate) fn is_outbox_cleared(&self) -> bool {
        self.outbox_cleared
    }

    /// Whether REAUTH or the outbox is about to be sent.
    pub(crate) fn has_output(&self) -> bool {
        self.reauth_unsent || self.outbox_cleared
    }

    /// The next batch of the outbox needs a check of its own.
    pub(crate) fn outbox_batch_sent(&mut self) {
        self.outbox_cleared = false;
    }

    pub(crate) fn take_reauth(&mut self) -> bool {
        std::mem::take(&mut self.reauth_unsent)
    }

    fn shut_and_ask(&mut self) {
        self.reauth_unsent |= !self.shut;
        self.shut = true;
        self.outbox_cleared = false;
    }
}
