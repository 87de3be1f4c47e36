//! The configuration file: what it can say.

mod pattern;
mod rule;
mod source;
mod validate;
mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use matssocket_auth::Algorithm;
use matssocket_server::{BackendOptions, Limits};
use matssocket_webhook::Secret;
use serde::Deserialize;
use toml::Spanned;

pub(crate) use rule::{RequiredClaims, Rule};
pub(crate) use source::{ConfigArgs, ConfigError, Loaded, Problem};
pub(crate) use values::{HttpUrl, List, LogFilter, Network, Origin, Parsed, Password, Period};

/// The service that posts the [`Webhooks`]. No configured one may have its name.
pub(crate) const WEBHOOK_SERVICE: &str = "webhooks";

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    listen: Option<Parsed<values::Address>>,
    store: Option<Spanned<String>>,
    bus: Option<Spanned<String>>,
    instance: Option<Spanned<String>>,
    migrate: Option<bool>,
    pub(crate) node_name: Option<String>,
    pub(crate) origins: List<Parsed<Origin>>,
    pub(crate) trusted_proxies: List<Parsed<Network>>,
    pub(crate) compression: Option<bool>,
    pub(crate) grace: Option<Parsed<Period>>,
    pub(crate) presence: List<String>,
    pub(crate) tls: Option<Spanned<Tls>>,
    pub(crate) admin: Admin,
    pub(crate) log: Log,
    pub(crate) auth: Auth,
    pub(crate) services: BTreeMap<Spanned<String>, Service>,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) topics: Vec<Rule>,
    pub(crate) hmtp: Option<Hmtp>,
    pub(crate) webhooks: Option<Webhooks>,
    pub(crate) limits: Option<Spanned<Limits>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Admin {
    listen: Option<Parsed<values::Address>>,
    pub(crate) tls: Option<Spanned<Tls>>,
    pub(crate) api_keys: List<Parsed<Password<24>>>,
    pub(crate) console_password: Option<Parsed<Password<12>>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Log {
    pub(crate) level: Option<Parsed<LogFilter>>,
    pub(crate) format: LogFormat,
    pub(crate) otlp_url: Option<Parsed<HttpUrl>>,
    pub(crate) sample_ratio: Option<Spanned<f64>>,
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Auth {
    pub(crate) jwt: Option<Spanned<Jwt>>,
    pub(crate) callback: Option<Spanned<Callback>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Jwt {
    pub(crate) secrets: List<Parsed<Password<32>>>,
    pub(crate) public_key: Option<PathBuf>,
    pub(crate) jwks_url: Option<String>,
    pub(crate) issuer: List<String>,
    pub(crate) audience: List<String>,
    pub(crate) algorithms: List<Algorithm>,
    pub(crate) user_claim: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Callback {
    pub(crate) url: Parsed<HttpUrl>,
    #[serde(default)]
    pub(crate) secrets: List<Parsed<Secret>>,
    #[serde(default)]
    pub(crate) topics: bool,
    pub(crate) recheck_after: Option<Parsed<Period>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Service {
    pub(crate) url: Option<Parsed<HttpUrl>>,
    pub(crate) secrets: List<Parsed<Secret>>,
    pub(crate) health_url: Option<Parsed<HttpUrl>>,
    pub(crate) nats: Option<Spanned<String>>,
    pub(crate) concurrency: Option<NonZeroUsize>,
    pub(crate) timeout: Option<Parsed<Period>>,
    pub(crate) attempts: Option<NonZeroU32>,
    pub(crate) settle_within: Option<Parsed<Period>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Endpoint {
    pub(crate) id: Spanned<List<String>>,
    pub(crate) service: Spanned<String>,
    #[serde(default)]
    pub(crate) claims: RequiredClaims,
    pub(crate) ordered: Option<bool>,
    pub(crate) essential: Option<bool>,
    #[serde(default)]
    pub(crate) pass_claims: List<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hmtp {
    pub(crate) domain: Spanned<String>,
    /// Its patterns are for the ids of the users whose clients may be reached.
    #[serde(default)]
    pub(crate) reach: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhooks {
    pub(crate) url: Parsed<HttpUrl>,
    pub(crate) secrets: Spanned<List<Parsed<Secret>>>,
    pub(crate) events: List<Event>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
pub(crate) enum Event {
    #[serde(rename = "session.connected")]
    Connected,
    #[serde(rename = "session.disconnected")]
    Disconnected,
    #[serde(rename = "session.ended")]
    Ended,
    #[serde(rename = "push.undelivered")]
    Undelivered,
}

impl Config {
    pub(crate) fn listen(&self) -> SocketAddr {
        self.listen.as_ref().map_or((Ipv4Addr::LOCALHOST, 8080).into(), |addr| addr.0)
    }

    pub(crate) fn admin_listen(&self) -> SocketAddr {
        self.admin.listen.as_ref().map_or((Ipv4Addr::LOCALHOST, 8081).into(), |addr| addr.0)
    }

    pub(crate) fn instance(&self) -> Option<&str> {
        self.instance.as_ref().map(|name| name.get_ref().as_str())
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits.as_ref().map(|limits| limits.get_ref().clone()).unwrap_or_default()
    }
}

impl Loaded {
    /// The store's URL. A relative SQLite file is beside the configuration, unless a flag or the
    /// environment named it.
    pub(crate) fn store_url(&self) -> String {
        let url = self.config.store.as_ref().map_or("sqlite://matssocket.db", |url| url.get_ref());
        let is_override = self.config.store.as_ref().is_some_and(|url| self.is_override(url));
        match url.strip_prefix("sqlite://").filter(|_| !is_override) {
            Some(file) => format!("sqlite://{}", self.path(file.as_ref()).display()),
            None => url.to_owned(),
        }
    }

    pub(crate) fn backend(&self) -> BackendOptions {
        let config = &self.config;
        let options = BackendOptions::new(self.store_url()).migrate(config.migrate.unwrap_or(true));
        let options = config.instance().into_iter().fold(options, BackendOptions::instance);
        config.bus.iter().map(Spanned::get_ref).fold(options, BackendOptions::bus)
    }
}
