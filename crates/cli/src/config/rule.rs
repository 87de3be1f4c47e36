//! Who may use which names.

use std::collections::BTreeMap;

use matssocket_auth::Claims;
use matssocket_server::Identity;
use serde::Deserialize;
use toml::Spanned;

use super::Problem;
use super::pattern::TopicPattern;
use super::values::{List, Parsed, Scalar};

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pattern: Spanned<List<Parsed<TopicPattern>>>,
    #[serde(default)]
    claims: RequiredClaims,
}

/// Each named claim must have one of its listed values.
#[derive(Deserialize, Default, Clone)]
pub(crate) struct RequiredClaims(BTreeMap<String, List<Scalar>>);

impl Rule {
    pub(crate) fn allows(&self, identity: &Identity, name: &str) -> bool {
        let claims = Claims::of(identity);
        self.pattern
            .get_ref()
            .iter()
            .any(|pattern| pattern.matches(name, identity.user_id(), claims))
            && self.claims.are_met_by(claims)
    }
}

impl RequiredClaims {
    pub(crate) fn are_met_by(&self, claims: &Claims) -> bool {
        self.0
            .iter()
            .all(|(name, allowed)| allowed.iter().any(|value| claims.contains(name, &value.0)))
    }
}

pub(super) fn check_topics(rules: &[Rule]) -> Result<(), Problem> {
    let mut earlier = Vec::<&TopicPattern>::new();
    for rule in rules {
        for pattern in rule.pattern.get_ref().iter() {
            let pattern = &**pattern;
            if let Some(other) = earlier.iter().find(|other| other.clashes_with(pattern)) {
                let advice = format!(
                    "expected `{pattern}` and `{other}` to begin differently: an id that holds a \
                     separator could reach somebody else's topic"
                );
                return Err(Problem::at(&rule.pattern, advice));
            }
            earlier.push(pattern);
        }
    }
    Ok(())
}
