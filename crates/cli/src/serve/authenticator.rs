//! The configured ways in: a JWT, a callback, or a JWT for users and a callback for topics.

use axum::http::HeaderMap;
use matssocket_auth::{Callback, Jwt};
use matssocket_server::authentication::{Login, Peer};
use matssocket_server::{AuthError, Authenticator, Identity, async_trait};
use toml::Spanned;

use super::proxies::client_address;
use crate::config::{self, Loaded, Network, Problem};

pub(super) struct Doorman {
    users: Box<dyn Authenticator>,
    topics: Option<Callback>,
    proxies: Vec<Network>,
}

impl Doorman {
    pub(super) fn new(loaded: &Loaded) -> Result<Self, Problem> {
        let config = &loaded.config;
        let callback = config.auth.callback.as_ref().map(Spanned::get_ref).map(|config| {
            let callback = Callback::new(config.url.signed_with(&config.secrets));
            let callback = config
                .recheck_after
                .iter()
                .map(|period| period.0)
                .fold(callback, Callback::recheck_after);
            if config.topics { callback.with_topics() } else { callback }
        });
        let users: Box<dyn Authenticator> = match (&config.auth.jwt, &callback) {
            (Some(config), _) => Box::new(jwt(loaded, config)?),
            (None, Some(callback)) => Box::new(callback.clone()),
            (None, None) => {
                let advice = "no authentication is configured: add [auth.jwt] or [auth.callback], or run `matssocket init`";
                return Err(Problem::overall(advice));
            }
        };
        Ok(Self {
            users,
            topics: callback,
            proxies: config.trusted_proxies.iter().map(|network| **network).collect(),
        })
    }
}

fn jwt(loaded: &Loaded, table: &Spanned<config::Jwt>) -> Result<Jwt, Problem> {
    let config = table.get_ref();
    let jwt = match (&config.secrets[..], &config.public_key, &config.jwks_url) {
        (secrets @ [_, ..], None, None) => Jwt::secrets(secrets.iter().map(|secret| &secret.0)),
        ([], Some(file), None) => {
            let file = loaded.path(file);
            let unreadable =
                |error| Problem::at(table, format!("cannot read {}: {error}", file.display()));
            Jwt::public_key(&std::fs::read(&file).map_err(unreadable)?)
        }
        ([], None, Some(_)) if config.issuer.is_empty() => {
            return Err(Problem::at(
                table,
                "expected `issuer` beside `jwks_url`, since a provider may sign for others with the same keys",
            ));
        }
        ([], None, Some(url)) => Jwt::jwks(url),
        _ => {
            return Err(Problem::at(
                table,
                "expected exactly one of `secrets`, `public_key` and `jwks_url`",
            ));
        }
    };
    let jwt = jwt.map_err(|error| Problem::at(table, error))?;
    let jwt = config.issuer.iter().fold(jwt, |jwt, issuer| jwt.issuer(issuer));
    let jwt = config.audience.iter().fold(jwt, |jwt, audience| jwt.audience(audience));
    let jwt = config.user_claim.iter().fold(jwt, |jwt, claim| jwt.user_claim(claim));
    Ok(if config.algorithms.is_empty() {
        jwt
    } else {
        jwt.algorithms(config.algorithms.iter().copied())
    })
}

#[async_trait]
impl Authenticator for Doorman {
    async fn check_handshake(&self, peer: &mut Peer, _: &mut HeaderMap) -> Result<(), AuthError> {
        let forwarded_for = peer.request.headers("x-forwarded-for").collect::<Vec<_>>().join(",");
        peer.originating_addr = peer
            .remote_addr
            .and_then(|addr| client_address(&self.proxies, addr.ip(), &forwarded_for));
        Ok(())
    }

    async fn authenticate(&self, peer: &mut Peer, credential: &str) -> Result<Identity, AuthError> {
        self.users.authenticate(peer, credential).await
    }

    async fn reevaluate(
        &self,
        peer: &mut Peer,
        credential: &str,
        current: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        self.users.reevaluate(peer, credential, current).await
    }

    async fn reevaluate_outgoing(&self, peer: &mut Peer, current: &Login) -> Result<(), AuthError> {
        self.users.reevaluate_outgoing(peer, current).await
    }

    async fn allows_topic(
        &self,
        peer: &mut Peer,
        login: &Login,
        topic: &str,
    ) -> Result<bool, AuthError> {
        match &self.topics {
            Some(callback) => callback.allows_topic(peer, login, topic).await,
            None => Ok(false),
        }
    }
}
