//! Tokens of the form `DummyAuth:<user>:<expiry in epoch ms, or -1>`, some of which fail on cue.

use std::time::{Duration, SystemTime};

use axum::http::HeaderMap;
use matssocket_server::authentication::{HttpRequest, Login, Peer, Route};
use matssocket_server::monitoring::DebugBits;
use matssocket_server::{AuthError, Authenticator, Identity, async_trait};

pub(crate) struct DummyAuth;

#[derive(Clone)]
pub(crate) struct Principal {
    /// The token that came in the handshake's cookie.
    pub(crate) cookie_token: Option<String>,
}

fn unless(token: &str, cue: &str) -> Result<(), AuthError> {
    if token.contains(cue) {
        Err(AuthError::invalid(format!("asked to fail by {cue}")))
    } else {
        Ok(())
    }
}

#[async_trait]
impl Authenticator for DummyAuth {
    async fn authenticate(&self, peer: &mut Peer, token: &str) -> Result<Identity, AuthError> {
        let ["DummyAuth", user, expiry] = token.split(':').collect::<Vec<_>>()[..] else {
            return Err(AuthError::invalid("the token is not DummyAuth:<user>:<expiry>"));
        };
        unless(user, "fail_initialAuthentication")?;
        let principal = peer.extensions.get().cloned().unwrap_or(Principal { cookie_token: None });
        let mut identity = Identity::new(user).with_principal(principal);
        if user == "enableAllDebugOptions" {
            identity = identity.allow_debug(DebugBits::ALL);
        }
        Ok(match expiry.parse::<i64>().map_err(AuthError::failed)? {
            -1 => identity,
            millis => {
                let since_epoch = Duration::from_millis(millis.try_into().unwrap_or(0));
                identity.expires_at(SystemTime::UNIX_EPOCH + since_epoch)
            }
        })
    }

    async fn reevaluate(
        &self,
        peer: &mut Peer,
        token: &str,
        current: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        unless(token, ":fail_reevaluateAuthentication:")?;
        if token == current.credential() {
            return Ok(None);
        }
        self.authenticate(peer, token).await.map(Some)
    }

    async fn reevaluate_outgoing(&self, peer: &mut Peer, current: &Login) -> Result<(), AuthError> {
        unless(current.credential(), ":fail_reevaluateAuthenticationForOutgoingMessage:")?;
        self.reevaluate(peer, current.credential(), current).await.map(drop)
    }

    fn allows_user_change(&self) -> bool {
        true
    }

    fn allows_origin(&self, request: &HttpRequest) -> bool {
        request.route() != Route::PreConnect || request.header("origin").is_none_or(is_test_origin)
    }

    async fn check_pre_connect(&self, _: &mut Peer, token: &str) -> Result<(), AuthError> {
        unless(token, ":fail_preConnectOperationServlet:")
    }

    async fn check_handshake(&self, peer: &mut Peer, _: &mut HeaderMap) -> Result<(), AuthError> {
        let request = &peer.request;
        if request.header("cookie").is_none() || request.query("preconnect").is_none() {
            return Ok(());
        }
        let token = (request.pre_connect_credential())
            .ok_or_else(|| AuthError::invalid("the pre-connect cookie is missing"))?;
        unless(&token, ":fail_checkHandshake:")?;
        peer.extensions.insert(Principal { cookie_token: Some(token) });
        Ok(())
    }
}

/// Whether the official suites or demo pages can be served from this origin.
pub(crate) fn is_test_origin(origin: &str) -> bool {
    let host = origin.split("://").nth(1).and_then(|rest| rest.split(':').next()).unwrap_or("");
    let within =
        |domain: &str| host.strip_suffix(domain).is_some_and(|s| s.is_empty() || s.ends_with('.'));
    host == "localhost" || within("mats3.io") || within("mats3.org")
}
