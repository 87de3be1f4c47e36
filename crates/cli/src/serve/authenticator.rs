//! The configured ways in: a JWT, a callback, or a JWT for users and a callback for topics.

use std::net::IpAddr;

use axum::http::HeaderMap;
use matssocket_auth::{Callback, Jwt};
use matssocket_server::authentication::{Login, Peer};
use matssocket_server::{AuthError, Authenticator, Identity, async_trait};
use toml::Spanned;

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

/// The nearest address that is not one of our proxies. Anything further out is the client's word.
fn client_address(proxies: &[Network], peer: IpAddr, forwarded_for: &str) -> Option<IpAddr> {
    let is_proxy =
        |addr: IpAddr| proxies.iter().any(|network| network.0.contains(&addr.to_canonical()));
    let mut hops = forwarded_for.rsplit(',').map_while(|hop| hop.trim().parse().ok());
    let mut client = hops.next().filter(|_| is_proxy(peer))?;
    while is_proxy(client)
        && let Some(further) = hops.next()
    {
        client = further;
    }
    Some(client)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_is_believed() {
        let proxies = ["127.0.0.0/24".parse().unwrap()];
        let cases = [
            ("127.0.0.1", "192.0.2.7", Some("192.0.2.7")),
            ("::ffff:127.0.0.1", "192.0.2.7", Some("192.0.2.7")),
            ("127.0.0.1", "198.51.100.1, 192.0.2.7, 127.0.0.2", Some("192.0.2.7")),
            ("127.0.0.1", "nonsense", None),
            ("127.0.1.1", "192.0.2.7", None),
        ];
        for (peer, header, expected) in cases {
            let expected = expected.map(|addr| addr.parse().unwrap());
            assert_eq!(
                client_address(&proxies, peer.parse().unwrap(), header),
                expected,
                "{header}"
            );
        }
    }
}
