//! Payloads in what the binary prints, answers and posts.

use matssocket_server::DirectJson;
use serde_json::value::RawValue;

/// A payload, as part of a larger JSON value.
pub(crate) fn raw(json: &DirectJson) -> Box<RawValue> {
    RawValue::from_string(json.as_str().to_owned()).expect("a payload is valid JSON")
}

/// In JSON a line break can only be white space.
pub(crate) fn one_line(json: impl ToString) -> String {
    json.to_string().replace(['\n', '\r'], " ")
}
