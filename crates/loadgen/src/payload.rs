use std::collections::BTreeMap;

use matssocket_client::DirectJson;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, Options, Result};

const HEAD: &str = r#"{"number":"#;
/// The digits of a typical marker, which count toward the payload's size.
const MARKER_DIGITS: usize = 7;

/// Makes each message's payload, and knows it again.
pub(crate) enum Payloads {
    Marked {
        /// What follows the marker.
        tail: String,
        exact: bool,
    },
    Fixed(DirectJson),
}

impl Payloads {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let marked = |tail| Ok(Self::Marked { tail, exact: options.exact });
        let Some(given) = &options.payload else {
            let bare = HEAD.len() + MARKER_DIGITS + r#","string":""}"#.len();
            let filler = ('a'..='z').cycle().take(options.payload_size.saturating_sub(bare));
            return marked(format!(r#","string":"{}"}}"#, String::from_iter(filler)));
        };
        let json = DirectJson::parse(given.as_str())
            .map_err(|error| Error::Options(format!("the payload is not JSON: {error}")))?;
        if options.unchecked {
            return Ok(Self::Fixed(json));
        }
        let mut fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(json.as_str()).map_err(|_| {
                Error::Options("unless unchecked, the payload must be an object".to_owned())
            })?;
        fields.remove("number");
        let others = serde_json::to_string(&fields).expect("a map of JSON by name is JSON");
        marked(if fields.is_empty() { "}".into() } else { others.replacen('{', ",", 1) })
    }

    pub(crate) fn make(&self, marker: u64) -> DirectJson {
        match self {
            Self::Marked { tail, .. } => {
                DirectJson::parse([HEAD, itoa::Buffer::new().format(marker), tail].concat())
                    .expect("the tail completes the object")
            }
            Self::Fixed(json) => json.clone(),
        }
    }

    /// The marker of a payload that came back, if it is good enough to count.
    pub(crate) fn marker_of(&self, payload: &[u8]) -> Option<u64> {
        match self {
            Self::Marked { tail, exact: true } => {
                let digits =
                    payload.strip_prefix(HEAD.as_bytes())?.strip_suffix(tail.as_bytes())?;
                str::from_utf8(digits).ok()?.parse().ok()
            }
            _ => find_marker(payload),
        }
    }

    pub(crate) fn typical_size(&self) -> usize {
        self.make(10u64.pow(MARKER_DIGITS as u32 - 1)).len()
    }
}

/// The marker that came back, which a server may have spelled as a float.
fn find_marker(payload: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Marked {
        number: f64,
    }

    let leading = payload.strip_prefix(HEAD.as_bytes()).and_then(|rest| {
        let end = rest.iter().position(|byte| matches!(byte, b',' | b'}'))?;
        let number = str::from_utf8(&rest[..end]).ok()?;
        number.strip_suffix(".0").unwrap_or(number).parse().ok()
    });
    leading.or_else(|| {
        let Marked { number } = serde_json::from_slice(payload).ok()?;
        (number as u64 as f64 == number).then_some(number as u64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(payload: &str, unchecked: bool) -> Result<String> {
        let options = Options { payload: Some(payload.into()), unchecked, ..Options::new("") };
        Ok(Payloads::new(&options)?.make(7).to_string())
    }

    #[test]
    fn a_generated_payload_has_the_size_asked_for() {
        let size = |payload_size| {
            Payloads::new(&Options { payload_size, ..Options::new("") }).unwrap().typical_size()
        };
        assert_eq!([size(0), size(100), size(10_000)], [30, 100, 10_000]);
    }

    #[test]
    fn a_given_payload_gets_the_marker_unless_unchecked() {
        assert_eq!(
            given(r#"{"a":{"b":1.50},"number":1}"#, false).unwrap(),
            r#"{"number":7,"a":{"b":1.50}}"#
        );
        assert_eq!(given("{}", false).unwrap(), r#"{"number":7}"#);
        assert_eq!(given("[1, 2]", true).unwrap(), "[1, 2]");
        assert!(given("[1, 2]", false).unwrap_err().to_string().contains("must be an object"));
        assert!(given("{", true).unwrap_err().to_string().contains("not JSON"));
    }

    #[test]
    fn the_marker_is_found_however_a_server_spells_it() {
        let marker = |text: &str| find_marker(text.as_bytes());
        assert_eq!(marker(r#"{"number":12,"string":""}"#), Some(12));
        assert_eq!(marker(r#"{"number":12.0}"#), Some(12));
        assert_eq!(marker(r#"{"string":"", "number": 1.2E7}"#), Some(12_000_000));
        for wrong in [r#"{"number":12.5}"#, r#"{"number":-1}"#, r#"{"number":"12"}"#, "{}", "null"]
        {
            assert_eq!(marker(wrong), None, "{wrong}");
        }
    }
}
