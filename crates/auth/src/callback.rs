//! Asking the application, over HTTP.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use matssocket_engine::authentication::{Login, Peer};
use matssocket_engine::{AuthError, Authenticator, Identity};
use matssocket_webhook::{HeaderMap, Reply, Webhook};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::Claims;

/// Asks the application who a credential or a cookie belongs to and, if [told to](Self::with_topics),
/// who may subscribe to what.
///
/// Every call is a signed `POST` of JSON with `type`, `credential`, `cookie` (the upgrade's header),
/// `origin` and `address`. 401 or 403 means no, and any other failure counts as passing.
///
/// | `type` | Also has | Yes is |
/// |---|---|---|
/// | `authenticate` | | 200 with `user`, and optionally `name`, `claims` and `expires_at` (epoch ms) |
/// | `subscribe` | `user`, `topic`, `claims` | Any 2xx |
///
/// Both are asked again for a new credential, when the old one has expired, and every five minutes
/// while the client sends data.
#[derive(Clone, Debug)]
#[must_use]
pub struct Callback {
    webhook: Webhook,
    decides_topics: bool,
    recheck_after: Duration,
}

/// When a connection's credential was last asked about.
#[derive(Clone)]
struct Asked(Instant);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    user: String,
    name: Option<String>,
    #[serde(default)]
    claims: Claims,
    expires_at: Option<u64>,
}

impl Callback {
    /// Asks at `webhook`.
    pub fn new(webhook: Webhook) -> Self {
        let webhook = webhook.timeout(Duration::from_secs(10)).max_reply_bytes(1024 * 1024);
        Self { webhook, decides_topics: false, recheck_after: Duration::from_secs(5 * 60) }
    }

    /// Also asks about each topic that no rule allows.
    pub fn with_topics(self) -> Self {
        Self { decides_topics: true, ..self }
    }

    /// Sets how long an answer about a credential stands.
    pub fn recheck_after(self, period: Duration) -> Self {
        Self { recheck_after: period, ..self }
    }

    /// `None` if the answer is no.
    async fn ask(
        &self,
        peer: &Peer,
        credential: &str,
        mut question: Value,
    ) -> Result<Option<Reply>, AuthError> {
        let cookies: Vec<_> = peer.request.headers("cookie").collect();
        question["credential"] = credential.into();
        question["cookie"] = (!cookies.is_empty()).then(|| cookies.join("; ")).into();
        question["origin"] = peer.request.header("origin").into();
        question["address"] =
            json!(peer.originating_addr.or(peer.remote_addr.map(|addr| addr.ip())));

        let id = format!("{:032x}", rand::random::<u128>());
        let call = self.webhook.post(&id, question.to_string().into_bytes(), HeaderMap::new());
        let reply = call.await.map_err(AuthError::unavailable)?;
        match reply.status.as_u16() {
            200..300 => Ok(Some(reply)),
            401 | 403 => Ok(None),
            // The body is left out, since it may echo the credential.
            _ => Err(AuthError::unavailable(format!("the callback answered {}", reply.status))),
        }
    }
}

#[async_trait]
impl Authenticator for Callback {
    async fn authenticate(&self, peer: &mut Peer, credential: &str) -> Result<Identity, AuthError> {
        let reply = self.ask(peer, credential, json!({ "type": "authenticate" })).await?;
        let reply = reply.ok_or_else(|| AuthError::invalid("not authenticated"))?;
        let User { user, name, claims, expires_at } =
            serde_json::from_slice(&reply.body).map_err(|error| {
                AuthError::unavailable(format!("the callback's answer is not a user: {error}"))
            })?;
        peer.extensions.insert(Asked(Instant::now()));
        let expiry =
            expires_at.and_then(|at| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(at)));
        let identity = expiry.into_iter().fold(Identity::new(user), Identity::expires_at);
        Ok(name.into_iter().fold(identity, Identity::with_name).with_principal(claims))
    }

    async fn reevaluate(
        &self,
        peer: &mut Peer,
        credential: &str,
        current: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        let stands = credential == current.credential()
            && current.identity().expiry().is_none_or(|expiry| expiry > SystemTime::now());
        if stands
            && peer.extensions.get().is_some_and(|Asked(at)| at.elapsed() < self.recheck_after)
        {
            return Ok(None);
        }
        match self.authenticate(peer, credential).await {
            Err(AuthError::Unavailable(_)) if stands => {
                peer.extensions.insert(Asked(Instant::now()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// A new identity could not be taken in here, so asking would only put off the next real check.
    async fn reevaluate_outgoing(&self, _: &mut Peer, _: &Login) -> Result<(), AuthError> {
        Ok(())
    }

    async fn allows_topic(
        &self,
        peer: &mut Peer,
        login: &Login,
        topic: &str,
    ) -> Result<bool, AuthError> {
        let claims = Claims::of(login.identity());
        let question = json!({ "type": "subscribe", "user": login.user_id(), "topic": topic, "claims": claims });
        Ok(self.decides_topics && self.ask(peer, login.credential(), question).await?.is_some())
    }
}
