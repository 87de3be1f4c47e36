//! JSON Web Tokens.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use matssocket_engine::authentication::Peer;
use matssocket_engine::{AuthError, Authenticator, Identity};
use matssocket_webhook::Webhook;

use crate::Claims;
use crate::jwks::Jwks;

/// Anything shorter can be guessed from one token (RFC 7518, section 3.2).
const MIN_SECRET_BYTES: usize = 32;

/// Takes a signed JWT as the credential, with or without `Bearer ` in front.
///
/// A token needs `exp` and the user's claim. Its algorithm must be one for the key's type, so never
/// `none`. One that has an `aud` is refused unless an [audience](Self::audience) is set.
#[must_use]
pub struct Jwt {
    keys: Keys,
    algorithms: Option<Vec<Algorithm>>,
    issuers: Vec<String>,
    audiences: Vec<String>,
    user_claim: String,
}

enum Keys {
    Fixed(Vec<Arc<DecodingKey>>),
    Jwks(Arc<Jwks>),
}

/// A key that tokens cannot be checked with.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidKey {
    /// The secret is too short to be safe.
    #[error("a shared secret needs at least {MIN_SECRET_BYTES} bytes")]
    ShortSecret,
    /// The text is not a public key.
    #[error("expected an RSA, EC or Ed25519 public key in PEM form")]
    NotPem,
    /// The JWKS URL cannot be called.
    #[error(transparent)]
    Url(#[from] matssocket_webhook::InvalidUrl),
}

impl Jwt {
    fn new(keys: Keys) -> Self {
        Self {
            keys,
            algorithms: None,
            issuers: Vec::new(),
            audiences: Vec::new(),
            user_claim: "sub".into(),
        }
    }

    /// Tokens signed by HMAC with any of these secrets: give two while one replaces the other.
    pub fn secrets(
        secrets: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self, InvalidKey> {
        let key = |secret: &[u8]| {
            let key =
                DecodingKey::from_secret(secret).ok().filter(|_| secret.len() >= MIN_SECRET_BYTES);
            key.map(Arc::new).ok_or(InvalidKey::ShortSecret)
        };
        let keys: Vec<_> =
            secrets.into_iter().map(|secret| key(secret.as_ref())).collect::<Result<_, _>>()?;
        if keys.is_empty() {
            Err(InvalidKey::ShortSecret)
        } else {
            Ok(Self::new(Keys::Fixed(keys)))
        }
    }

    /// Tokens signed with the private half of this key.
    pub fn public_key(pem: &[u8]) -> Result<Self, InvalidKey> {
        let readers =
            [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        // The RSA reader also takes a private key, with which no token would then verify.
        let is_public = !String::from_utf8_lossy(pem).contains("PRIVATE KEY");
        let key = readers
            .into_iter()
            .find_map(|read| read(pem).ok())
            .filter(|_| is_public)
            .ok_or(InvalidKey::NotPem)?;
        Ok(Self::new(Keys::Fixed(vec![Arc::new(key)])))
    }

    /// Tokens signed with a key that this URL lists. The list is read again when it is five minutes
    /// old, and when a token names a key that it lacks. While it cannot be read, it stands for a day.
    pub fn jwks(url: &str) -> Result<Self, InvalidKey> {
        Ok(Self::new(Keys::Jwks(Jwks::new(Webhook::new(url)?))))
    }

    /// Requires `iss` to be this, or another that was given.
    pub fn issuer(mut self, issuer: &str) -> Self {
        self.issuers.push(issuer.to_owned());
        self
    }

    /// Requires `aud` to hold this, or another that was given.
    pub fn audience(mut self, audience: &str) -> Self {
        self.audiences.push(audience.to_owned());
        self
    }

    /// Allows only these algorithms.
    pub fn algorithms(mut self, algorithms: impl IntoIterator<Item = Algorithm>) -> Self {
        self.algorithms = Some(algorithms.into_iter().collect());
        self
    }

    /// Sets the claim that holds the user's id. By default, `sub`.
    pub fn user_claim(mut self, claim: &str) -> Self {
        self.user_claim = claim.to_owned();
        self
    }

    /// Checks a token. The identity's principal is its [`Claims`].
    pub async fn verify(&self, credential: &str) -> Result<Identity, AuthError> {
        let token = match credential.trim().split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim_start(),
            _ => credential.trim(),
        };
        let header = jsonwebtoken::decode_header(token).map_err(|error| refusal(error.kind()))?;
        if self.algorithms.as_ref().is_some_and(|allowed| !allowed.contains(&header.alg)) {
            return Err(refusal(&ErrorKind::InvalidAlgorithm));
        }
        let keys = match &self.keys {
            Keys::Fixed(keys) => keys.clone(),
            Keys::Jwks(jwks) => jwks.keys_for(&header).await?,
        };

        let validation = self.validation(header.alg);
        let mut failure = ErrorKind::InvalidAlgorithm;
        for key in keys.iter().filter(|key| key.family() == header.alg.family()) {
            match jsonwebtoken::decode::<Claims>(token, key, &validation) {
                Ok(token) => return self.identity(token.claims),
                Err(error) => failure = error.into_kind(),
            }
            if failure != ErrorKind::InvalidSignature {
                break;
            }
        }
        Err(refusal(&failure))
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        validation.validate_nbf = true;
        if !self.issuers.is_empty() {
            validation.set_issuer(&self.issuers);
            validation.required_spec_claims.insert("iss".into());
        }
        if !self.audiences.is_empty() {
            validation.set_audience(&self.audiences);
            validation.required_spec_claims.insert("aud".into());
        }
        validation
    }

    fn identity(&self, claims: Claims) -> Result<Identity, AuthError> {
        let time = |name| {
            let seconds = Duration::try_from_secs_f64(claims.get(name)?.as_f64()?).ok()?;
            SystemTime::UNIX_EPOCH.checked_add(seconds)
        };
        // The library allows a minute for clocks that differ, which suits `nbf` but not this.
        let expiry = time("exp").filter(|expiry| *expiry > SystemTime::now());
        let expiry = expiry.ok_or_else(|| refusal(&ErrorKind::ExpiredSignature))?;
        let user = claims.text(&self.user_claim).filter(|user| !user.is_empty());
        let user =
            user.ok_or_else(|| refusal(&ErrorKind::MissingRequiredClaim(self.user_claim.clone())))?;
        // A token of unknown age is as old as any revocation.
        let identity = Identity::new(user)
            .expires_at(expiry)
            .issued_at(time("iat").unwrap_or(SystemTime::UNIX_EPOCH));
        Ok(claims
            .text("name")
            .into_iter()
            .fold(identity, Identity::with_name)
            .with_principal(claims))
    }
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, _: &mut Peer, credential: &str) -> Result<Identity, AuthError> {
        self.verify(credential).await
    }
}

impl std::fmt::Debug for Jwt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Jwt").field("issuers", &self.issuers).finish_non_exhaustive()
    }
}

fn refusal(kind: &ErrorKind) -> AuthError {
    AuthError::invalid(match kind {
        ErrorKind::MissingRequiredClaim(claim) => {
            return AuthError::invalid(format!("the token has no `{claim}`"));
        }
        ErrorKind::InvalidSignature => "the token's signature is wrong",
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidIssuer => "the token is from another issuer",
        ErrorKind::InvalidAudience => "the token is for another audience",
        ErrorKind::InvalidAlgorithm => "the token's algorithm is not allowed",
        _ => "the credential is not a signed JWT",
    })
}

/// Signs claims with a shared secret, by HS256. `iat` and `exp` are set from `lifetime`.
pub fn sign_token(
    secret: &[u8],
    mut claims: Claims,
    lifetime: Duration,
) -> Result<String, InvalidKey> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    claims.0.insert("iat".into(), now.as_secs().into());
    claims.0.insert("exp".into(), now.saturating_add(lifetime).as_secs().into());
    let key = EncodingKey::from_secret(secret).ok().filter(|_| secret.len() >= MIN_SECRET_BYTES);
    key.and_then(|key| jsonwebtoken::encode(&Header::default(), &claims, &key).ok())
        .ok_or(InvalidKey::ShortSecret)
}
