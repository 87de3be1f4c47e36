//! What a link tells its client when it refuses a packet, or closes over one.

use matssocket_engine::door::Ending;
use matssocket_protocol::{Close, CloseCode};

use crate::{ActorError, ErrorGroup, ErrorKind, hessian};

/// The WebSocket close code for a message that does not hold what it should.
const INVALID_DATA: CloseCode = CloseCode(1007);

impl From<hessian::Error> for Ending {
    fn from(error: hessian::Error) -> Self {
        let is_limit = matches!(error, hessian::Error::Limit(_));
        let code = if is_limit { CloseCode::TOO_BIG } else { INVALID_DATA };
        Close::new(code, format!("a bad packet: {error}")).into()
    }
}

impl ActorError {
    pub(super) fn not_authorized(text: &str) -> Self {
        Self::new(ErrorKind::Auth, ErrorGroup::NotAuthorized, text)
    }

    pub(super) fn stale_credential() -> Self {
        Self::not_authorized("the credential is no longer valid")
    }

    pub(super) fn malformed_address(text: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Modify, ErrorGroup::AddressMalformed, text)
    }

    pub(super) fn stopping() -> Self {
        Self::wait(ErrorGroup::ServiceUnavailable, "the server is stopping, and did not begin this")
    }
}
