//! Values that are checked as they are read, so that an error has their line.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use matssocket_webhook::{Secret, Webhook};
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use sha2::{Digest, Sha256};
use tracing_subscriber::EnvFilter;

/// A value that is written as a string.
#[derive(Clone)]
pub(crate) struct Parsed<T>(T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Text(PhantomData)).map(Self)
    }
}

/// An error from inside a visitor gets the place of its own item, and not that of the whole array.
struct Text<T>(PhantomData<T>);

impl<T: FromStr<Err: Display>> Visitor<'_> for Text<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

impl<T> Deref for Parsed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// An array, or a single item without the brackets.
#[derive(Clone)]
pub(crate) struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMany(PhantomData)).map(Self)
    }
}

struct OneOrMany<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> OneOrMany<T> {
    fn one<E: de::Error>(value: toml::Value) -> Result<Vec<T>, E> {
        T::deserialize(value).map(|item| vec![item]).map_err(|error| E::custom(error.message()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or an array of them")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Self::one(text.into())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Vec<T>, E> {
        Self::one(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Vec<T>, E> {
        Self::one(value.into())
    }
}

/// A string, a number or a boolean, as text.
#[derive(Clone)]
pub(crate) struct Scalar(pub(crate) String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(number) => Ok(Self(number.to_string())),
            toml::Value::Boolean(value) => Ok(Self(value.to_string())),
            _ => Err(de::Error::custom("expected a string, a whole number or a boolean")),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Period(pub(crate) Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let period = humantime::parse_duration(text).ok().filter(|period| !period.is_zero());
        period
            .map(Self)
            .ok_or_else(|| "expected a period such as \"500ms\", \"30s\" or \"2h\"".into())
    }
}

#[derive(Clone)]
pub(crate) struct HttpUrl {
    pub(crate) text: String,
    webhook: Webhook,
}

impl HttpUrl {
    pub(crate) fn signed_with(&self, secrets: &[Parsed<Secret>]) -> Webhook {
        secrets.iter().map(|secret| secret.0.clone()).fold(self.webhook.clone(), Webhook::secret)
    }
}

impl FromStr for HttpUrl {
    type Err = matssocket_webhook::InvalidUrl;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { text: text.to_owned(), webhook: Webhook::new(text)? })
    }
}

pub(super) struct Address(pub(super) SocketAddr);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse()
            .map(Self)
            .map_err(|_| "expected an IP address and a port, such as \"127.0.0.1:8080\"")
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Network(pub(crate) IpNet);

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        network.map(Self).ok_or("expected an IP address, or a network such as \"127.0.0.0/8\"")
    }
}

#[derive(Clone)]
pub(crate) struct LogFilter(pub(crate) String);

impl FromStr for LogFilter {
    type Err = &'static str;

    /// To the filter's own parser any word is a target, so a mistyped level would silence the log.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_level =
            |part: &str| part.trim().parse::<tracing::level_filters::LevelFilter>().is_ok();
        let valid = text.split(',').all(|part| part.contains('=') || is_level(part));
        (valid && EnvFilter::try_new(text).is_ok())
            .then(|| Self(text.to_owned()))
            .ok_or("expected error, warn, info, debug or trace, and then any `,target=level`")
    }
}

/// A secret of at least `MIN` bytes.
#[derive(Clone)]
pub(crate) struct Password<const MIN: usize>(pub(crate) String);

impl<const MIN: usize> Password<MIN> {
    /// Digests are compared, so that the time taken says nothing about the secret.
    pub(crate) fn is(&self, offered: &str) -> bool {
        Sha256::digest(&self.0) == Sha256::digest(offered)
    }
}

impl<const MIN: usize> FromStr for Password<MIN> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.len() >= MIN)
            .then(|| Self(text.to_owned()))
            .ok_or_else(|| format!("expected a secret of at least {MIN} characters"))
    }
}

#[derive(Clone)]
pub(crate) struct Origin(pub(crate) String);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        matssocket_server::setup::is_origin(text)
            .then(|| Self(text.to_owned()))
            .ok_or("expected a scheme, a host and any port, such as \"https://app.example\"")
    }
}
