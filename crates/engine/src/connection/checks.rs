//! Questions to the authenticator, and what its answers mean for a connection.

use std::sync::Arc;

use matssocket_protocol::{ByteString, Close, CloseCode};
use matssocket_session::{Access, Check, Limits};

use crate::api::{Caller, check_name};
use crate::auth::{AuthError, Identity, Login, Peer};
use crate::board::REVOKED_REASON;
use crate::core::Core;
use crate::guard::{Mishap, guard};
use crate::setup::RESERVED_PREFIX;

/// Calls a hook. One that hangs is passing trouble; one that panics has failed.
pub(crate) async fn ask<T>(
    core: &Core,
    hook: impl Future<Output = Result<T, AuthError>>,
) -> Result<T, AuthError> {
    let result = match guard(core.limits().auth_timeout, hook).await {
        Ok(result) => result,
        Err(mishap @ Mishap::TimedOut(_)) => Err(AuthError::unavailable(mishap)),
        Err(mishap) => Err(AuthError::failed(mishap)),
    };
    if let Err(error @ (AuthError::Unavailable(_) | AuthError::Failed(_))) = &result {
        tracing::error!(error = ?error.to_string(), "the authenticator gave no answer");
    }
    result
}

impl From<AuthError> for Close {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::Invalid(reason) => Self::new(CloseCode::VIOLATED_POLICY, reason),
            AuthError::Unavailable(_) => {
                Self::new(CloseCode::TRY_AGAIN_LATER, "authentication is unavailable")
            }
            AuthError::Failed(_) => Self::new(CloseCode::VIOLATED_POLICY, "authentication failed"),
        }
    }
}

pub(super) async fn authenticate(
    core: &Core,
    peer: &mut Peer,
    credential: &str,
) -> Result<Identity, AuthError> {
    ask(core, async { usable(core, core.authenticator.authenticate(peer, credential).await?) })
        .await
}

pub(crate) fn usable(core: &Core, identity: Identity) -> Result<Identity, AuthError> {
    check_name("user id", identity.user_id(), Limits::MAX_NAME_CHARS).map_err(AuthError::failed)?;
    if identity.access.is_expired(core.now()) {
        return Err(AuthError::invalid("the credential has expired"));
    }
    if core.board.is_revoked(&identity) {
        return Err(AuthError::invalid(REVOKED_REASON));
    }
    Ok(identity)
}

/// What the credential allows, or `None` if it is invalid. A new one replaces `caller`.
pub(super) async fn check(
    peer: &mut Peer,
    caller: &mut Arc<Caller>,
    check: Check,
    now: u64,
) -> Result<Option<Access>, Close> {
    let (core, current) = (&caller.server.core, &caller.login);
    let offered = match &check {
        Check::Incoming(Some(offered)) => offered,
        _ => current.credential(),
    };
    let verdict = ask(core, async {
        let authenticator = &core.authenticator;
        let renewed = match check {
            Check::Incoming(_) => authenticator.reevaluate(peer, offered, current).await?,
            Check::Outgoing => {
                return authenticator.reevaluate_outgoing(peer, current).await.map(|()| None);
            }
        };
        current.note_checked(now);
        renewed.map(|identity| usable(core, identity)).transpose()
    });
    let identity = match verdict.await {
        Ok(None) => return Ok(Some(current.identity().access)),
        Ok(Some(identity)) => identity,
        Err(AuthError::Invalid(_)) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    if identity.user_id() != current.user_id() && !core.authenticator.allows_user_change() {
        let reason = "the new credential's user does not match the connection's";
        return Err(Close::new(CloseCode::VIOLATED_POLICY, reason));
    }
    let access = identity.access;
    *caller = Arc::new(Caller {
        server: caller.server.clone(),
        session_id: caller.session_id.clone(),
        login: Login::new(offered.into(), identity, now),
        client: caller.client.clone(),
        ..**caller
    });
    Ok(Some(access))
}

pub(super) async fn allows_topic(
    peer: &mut Peer,
    caller: &Caller,
    topic: &ByteString,
) -> Result<bool, Close> {
    let (core, login) = (&caller.server.core, &caller.login);
    if topic.starts_with(RESERVED_PREFIX) {
        return Ok(false);
    }
    let verdict = ask(core, async {
        Ok(core.topic_rules.iter().any(|rule| rule(login, topic))
            || core.authenticator.allows_topic(peer, login, topic).await?)
    });
    match verdict.await {
        Err(AuthError::Invalid(_)) => Ok(false),
        verdict => Ok(verdict?),
    }
}
