//! What can be wrong between one key and another.

use std::collections::BTreeSet;

use matssocket_backends::is_nats_name;
use matssocket_server::Limits;
use matssocket_server::cluster::nats_target;
use matssocket_server::postgres::migration_sql;
use matssocket_server::setup::RESERVED_PREFIX;
use toml::Spanned;

use super::{Config, Problem, Service, WEBHOOK_SERVICE, rule};

impl Config {
    pub(crate) fn validate(&self) -> Result<(), Problem> {
        if let Some(limits) = &self.limits {
            limits.get_ref().check().map_err(|error| Problem::at(limits, error))?;
        }
        check_url(&self.store, &["memory:", "sqlite://", "postgres://", "postgresql://"])?;
        if self.bus.as_ref().is_some_and(|bus| bus.get_ref() != "none") {
            check_url(&self.bus, &["postgres://", "postgresql://", "nats://", "tls://"])?;
        }
        // Postgres has the strictest rule, and the command line may yet choose it as the store.
        if let Some(name) = &self.instance {
            migration_sql(Some(name.get_ref())).map_err(|error| Problem::at(name, error))?;
        }
        if let Some(ratio) =
            self.log.sample_ratio.as_ref().filter(|ratio| !(0.0..=1.0).contains(ratio.get_ref()))
        {
            return Err(Problem::at(ratio, "expected a number from 0 to 1"));
        }
        if let (Some(_), Some(callback)) = (&self.auth.jwt, &self.auth.callback)
            && !callback.get_ref().topics
        {
            return Err(Problem::at(
                callback,
                "expected `topics = true`: beside [auth.jwt], the callback decides only on topics",
            ));
        }
        if let Some(webhooks) = &self.webhooks
            && webhooks.secrets.get_ref().is_empty()
        {
            return Err(Problem::at(
                &webhooks.secrets,
                "expected a secret, to sign the calls with",
            ));
        }
        self.services.iter().try_for_each(|(name, service)| check_service(name, service))?;
        rule::check_topics(&self.topics)?;

        let mut ids = BTreeSet::new();
        for endpoint in &self.endpoints {
            if !self.services.contains_key(endpoint.service.get_ref().as_str()) {
                let known: Vec<_> = self.services.keys().map(Spanned::get_ref).collect();
                return Err(Problem::at(
                    &endpoint.service,
                    format!("expected one of the [services]: {known:?}"),
                ));
            }
            for id in endpoint.id.get_ref().iter() {
                let problem = match matssocket_server::setup::check_endpoint_id(id) {
                    Err(problem) => problem,
                    Ok(()) if id.strip_suffix('*').unwrap_or(id).contains('*') => {
                        "may have a `*` only at its end".into()
                    }
                    Ok(()) if !ids.insert(id) => "is already defined".into(),
                    Ok(()) => continue,
                };
                return Err(Problem::at(&endpoint.id, format!("the endpoint {id:?} {problem}")));
            }
        }
        Ok(())
    }
}

fn check_url(url: &Option<Spanned<String>>, beginnings: &[&str]) -> Result<(), Problem> {
    match url {
        Some(url) if !beginnings.iter().any(|beginning| url.get_ref().starts_with(beginning)) => {
            Err(Problem::at(url, format!("expected it to begin with one of {beginnings:?}")))
        }
        _ => Ok(()),
    }
}

fn check_service(name: &Spanned<String>, service: &Service) -> Result<(), Problem> {
    let text = name.get_ref();
    if text.trim().is_empty()
        || text.len() > Limits::MAX_NAME_CHARS
        || text == WEBHOOK_SERVICE
        || text.starts_with(RESERVED_PREFIX)
    {
        return Err(Problem::at(
            name,
            "expected another name: this one is blank, too long or reserved",
        ));
    }
    match (&service.url, &service.nats) {
        (Some(_), None) if service.secrets.is_empty() => {
            Err(Problem::at(name, "expected `secrets`, to sign the calls with"))
        }
        (Some(_), None) => Ok(()),
        (None, Some(_)) if !is_nats_name(text) => {
            Err(Problem::at(name, matssocket_backends::InvalidName))
        }
        (None, Some(url)) => {
            nats_target(url.get_ref()).map(drop).map_err(|error| Problem::at(url, error))
        }
        _ => Err(Problem::at(name, "expected either `url` or `nats`")),
    }
}
