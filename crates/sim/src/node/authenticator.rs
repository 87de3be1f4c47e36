//! The simulated identity provider, which takes its time and is sometimes down.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use matssocket_engine::authentication::{Login, Peer};
use matssocket_engine::{AuthError, Authenticator, Identity};

use super::application::pause;
use super::port::{Output, Port};
use crate::clock::ORIGIN;
use crate::work::Token;

pub(super) struct Tokens(pub(super) Arc<Port>);

impl Tokens {
    async fn consult(&self) -> Result<(), AuthError> {
        pause(self.0.roll(self.0.setup.auth_latency)).await;
        if self.0.is_auth_down() {
            self.0.emit(Output::AuthFailed);
            return Err(AuthError::unavailable("the identity provider is down"));
        }
        Ok(())
    }
}

#[async_trait]
impl Authenticator for Tokens {
    async fn authenticate(&self, _: &mut Peer, credential: &str) -> Result<Identity, AuthError> {
        self.consult().await?;
        let token = Token::parse(credential);
        let identity = Identity::new(format!("user{}", token.user));
        let expiry = SystemTime::UNIX_EPOCH + Duration::from_millis(ORIGIN + token.expires_at);
        Ok(if self.0.setup.tells_expiry { identity.expires_at(expiry) } else { identity })
    }

    async fn reevaluate(
        &self,
        peer: &mut Peer,
        credential: &str,
        current: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        if credential != current.credential() {
            return self.authenticate(peer, credential).await.map(Some);
        }
        self.consult().await?;
        let is_stale = Token::parse(credential).stale_at <= self.0.now();
        if is_stale { Err(AuthError::invalid("the token is stale")) } else { Ok(None) }
    }
}
