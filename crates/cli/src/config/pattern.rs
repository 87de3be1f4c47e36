//! Patterns of topic names, such as `user:{user}` or `team:{claim:teams}:*`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use matssocket_auth::Claims;

/// A name in which `{user}` stands for the user's id and `{claim:NAME}` for any value of that claim.
/// A `*` at the end stands for anything.
#[derive(Clone)]
pub(crate) struct TopicPattern {
    text: String,
    parts: Vec<Part>,
    open_ended: bool,
}

#[derive(Clone, PartialEq)]
enum Part {
    Char(char),
    User,
    Claim(String),
}

impl TopicPattern {
    pub(crate) fn matches(&self, topic: &str, user: &str, claims: &Claims) -> bool {
        self.matches_from(&self.parts, topic, user, claims)
    }

    fn matches_from(&self, parts: &[Part], topic: &str, user: &str, claims: &Claims) -> bool {
        let Some((part, later)) = parts.split_first() else {
            return self.open_ended || topic.is_empty();
        };
        let values = match part {
            Part::Char(c) => {
                let rest = topic.strip_prefix(*c);
                return rest.is_some_and(|rest| self.matches_from(later, rest, user, claims));
            }
            Part::User => vec![Cow::from(user)],
            Part::Claim(name) => claims.values(name),
        };
        // With `user:{user}:*`, a user named `alice:inbox` would otherwise reach into Alice's topics.
        let separator = separator(later);
        let usable = values
            .iter()
            .filter(|value| !value.is_empty() && !separator.is_some_and(|c| value.contains(c)));
        usable
            .filter_map(|value| topic.strip_prefix(&**value))
            .any(|rest| self.matches_from(later, rest, user, claims))
    }

    /// Whether one topic might fit both, with a different user or claim value in each.
    /// `user:al:inbox` is Al's by `user:{user}:*`, and somebody else's by `user:{user}`.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        let shared = self.owners().filter(|owner| other.parts.contains(owner)).map(Some);
        let both_have_owners = self.owners().next().and(other.owners().next()).is_some();
        let mut owners = shared.chain(both_have_owners.then_some(None));
        owners.any(|owner| !agree_on(owner, &self.parts, &other.parts))
    }

    fn owners(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| !matches!(part, Part::Char(_)))
    }
}

/// Whether every topic that fits both has the same text for `owner` in each, or with none for
/// their first placeholders. In doubt, no.
fn agree_on(owner: Option<&Part>, one: &[Part], other: &[Part]) -> bool {
    let ([a, one @ ..], [b, other @ ..]) = (one, other) else { return false };
    match (a, b) {
        (Part::Char(a), Part::Char(b)) => a != b || agree_on(owner, one, other),
        (Part::Char(_), _) | (_, Part::Char(_)) => false,
        _ if separator(one) != separator(other) => false,
        _ => owner.is_none_or(|owner| a == owner && b == owner) || agree_on(owner, one, other),
    }
}

/// What ends a value that these parts follow.
fn separator(later: &[Part]) -> Option<char> {
    if let [Part::Char(c), ..] = later { Some(*c) } else { None }
}

impl fmt::Display for TopicPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for TopicPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut rest, open_ended) =
            text.strip_suffix('*').map_or((text, false), |rest| (rest, true));
        if text.is_empty() || rest.contains('*') {
            return Err("expected a topic's name, with `*` only at its end");
        }
        let mut parts = Vec::new();
        while !rest.is_empty() {
            let Some(inside) = rest.strip_prefix('{') else {
                let (text, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
                parts.extend(text.chars().map(Part::Char));
                rest = after;
                continue;
            };
            let (name, after) = inside.split_once('}').unwrap_or(("", ""));
            parts.push(match name.strip_prefix("claim:") {
                Some(claim) if !claim.is_empty() => Part::Claim(claim.to_owned()),
                _ if name == "user" => Part::User,
                _ => return Err("expected `{user}` or `{claim:NAME}` between braces"),
            });
            // `user:{user}*` would give a user named `al` the topics of `alice`.
            if after.starts_with('{') || (after.is_empty() && open_ended) {
                return Err("expected a separator, such as `:`, after the closing brace");
            }
            rest = after;
        }
        Ok(Self { text: text.to_owned(), parts, open_ended })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(pattern: &str, user: &str, topic: &str) -> bool {
        let claims = serde_json::from_str(r#"{"teams":["red","blue"],"org":{"id":7}}"#).unwrap();
        pattern.parse::<TopicPattern>().unwrap().matches(topic, user, &claims)
    }

    #[test]
    fn a_pattern_stands_for_the_users_own_topics() {
        let cases = [
            ("news", "al", "news", true),
            ("news", "al", "news2", false),
            ("news.*", "al", "news.sport", true),
            ("*", "al", "anything", true),
            ("user:{user}", "al", "user:al", true),
            ("user:{user}", "al", "user:alice", false),
            ("user:{user}", "*", "user:alice", false),
            ("user:{user}:*", "al", "user:al:inbox", true),
            ("user:{user}:*", "alice:inbox", "user:alice:inbox:1", false),
            ("team:{claim:teams}", "al", "team:blue", true),
            ("team:{claim:teams}", "al", "team:green", false),
            ("org:{claim:org.id}:*", "al", "org:7:news", true),
            ("org:{claim:missing}:*", "al", "org::news", false),
        ];
        for (pattern, user, topic, expected) in cases {
            assert_eq!(allows(pattern, user, topic), expected, "{pattern} for {user} on {topic}");
        }
    }

    #[test]
    fn two_patterns_clash_if_a_topic_could_have_two_owners() {
        let cases = [
            ("user:{user}", "user:{user}:*", true),
            ("user:{user}", "user:{user}.inbox", true),
            ("user:{user}:*", "user:{user}/*", true),
            ("user:{user}", "user:admin:{user}", true),
            ("{user}:*", "inbox:{user}", true),
            ("team:{claim:teams}", "team:{claim:teams}:*", true),
            ("dm:{user}:{claim:a}", "dm:{claim:a}:{user}", true),
            ("{user}:*", "team:{claim:teams}", true),
            ("room:{user}", "room:{claim:teams}:*", true),
            ("user:{user}", "user:{claim:deputy_of}", false),
            ("user:{user}", "team:{claim:teams}", false),
            ("user:{user}", "user:{user}", false),
            ("user:{user}", "inbox:{user}:*", false),
            ("user:{user}:inbox", "user:{user}:feed:*", false),
            ("org:{claim:org}:a:{user}", "org:{claim:org}:b:{user}:*", false),
            ("user:{user}", "user:*", false),
        ];
        for (one, other, expected) in cases {
            let [a, b] = [one, other].map(|text| text.parse::<TopicPattern>().unwrap());
            assert_eq!([a.clashes_with(&b), b.clashes_with(&a)], [expected; 2], "{a} and {b}");
        }
    }

    #[test]
    fn a_pattern_that_is_unclear_or_too_wide_is_refused() {
        for pattern in ["", "a*b", "{name}", "{user", "{claim:}", "user:{user}*", "{user}{claim:a}"]
        {
            assert!(pattern.parse::<TopicPattern>().is_err(), "{pattern}");
        }
    }
}
