use std::fmt;

use bytestring::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::JsonError;
use crate::json::{scan, typed};

/// A payload: the text of one JSON value, known to be valid and within
/// [`MAX_DEPTH`](crate::MAX_DEPTH).
///
/// It passes through byte for byte, and clones share the text. Equality compares that text, so
/// `1.0` differs from `1`. For a field of a serde type, see [`json_text`](crate::json_text).
///
/// ```
/// use matssocket_protocol::DirectJson;
///
/// let json = DirectJson::parse("[1.50, 2]")?;
/// assert_eq!(json.as_str(), "[1.50, 2]");
/// assert_eq!(json.decode::<Vec<f64>>()?, [1.5, 2.0]);
/// # Ok::<(), matssocket_protocol::JsonError>(())
/// ```
#[derive(Clone)]
pub struct DirectJson {
    text: ByteString,
    /// `ByteString` cannot tell whether it is part of something larger.
    pins_frame: bool,
}

impl DirectJson {
    /// JSON's `null`.
    pub const fn null() -> Self {
        Self { text: ByteString::from_static("null"), pins_frame: false }
    }

    /// Validates `text` and keeps it without copying, less any whitespace around the value.
    pub fn parse(text: impl Into<ByteString>) -> Result<Self, JsonError> {
        let text = text.into();
        let value = scan::document(text.as_bytes())?;
        let whole = text.len();
        Ok(Self::cut_from(if value.len() == whole { text } else { text.slice(value) }, whole))
    }

    /// Takes text from a writer that can produce only valid JSON, with no whitespace around it and
    /// within [`MAX_DEPTH`](crate::MAX_DEPTH). Only debug builds check that.
    #[inline]
    pub fn from_valid(text: ByteString) -> Self {
        debug_assert!(scan::document(text.as_bytes()).is_ok_and(|value| value.len() == text.len()));
        Self { text, pins_frame: false }
    }

    /// Wraps a part that the scanner has validated, of a frame of `frame_len` bytes.
    #[inline]
    pub(crate) fn cut_from(text: ByteString, frame_len: usize) -> Self {
        Self { pins_frame: frame_len - text.len() > text.len() / 16, text }
    }

    /// Serializes `value` into one allocation of exactly its size.
    ///
    /// As in JavaScript, a float that is not finite becomes `null`.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, JsonError> {
        Self::parse(typed::encode(value)?)
    }

    /// Deserializes the value.
    ///
    /// A lone surrogate in a string that `T` reads is an error, as is a number beyond `f64`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        typed::decode(&self.text)
    }

    /// The same value, copied if it was cut from a frame, so that keeping it lets the frame go. A
    /// frame that is at most a sixteenth larger than the value is not worth the copy.
    #[must_use]
    pub fn detached(self) -> Self {
        if self.pins_frame { self.to_detached() } else { self }
    }

    /// A clone that is [detached](Self::detached).
    #[must_use]
    pub fn to_detached(&self) -> Self {
        let text = if self.pins_frame { self.as_str().into() } else { self.text.clone() };
        Self { text, pins_frame: false }
    }

    /// The JSON text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The JSON text as UTF-8.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    /// The JSON text, without copying it.
    #[inline]
    pub fn into_text(self) -> ByteString {
        self.text
    }

    /// The length of the text in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "JSON is never empty")]
    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// Whether the value is `null`.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }
}

impl Default for DirectJson {
    fn default() -> Self {
        Self::null()
    }
}

impl PartialEq for DirectJson {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for DirectJson {}

impl fmt::Display for DirectJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for DirectJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DirectJson").field(&self.as_str()).finish()
    }
}

/// What a payload can be read as: any owned serde type, or [`DirectJson`] to leave it unparsed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a JSON payload",
    note = "derive `serde::Deserialize` on a type that borrows nothing, or take a `DirectJson`"
)]
pub trait FromJson: Sized {
    /// Reads the payload.
    fn from_json(json: &DirectJson) -> Result<Self, JsonError>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> FromJson for T {
    fn from_json(json: &DirectJson) -> Result<Self, JsonError> {
        json.decode()
    }
}

impl FromJson for DirectJson {
    fn from_json(json: &DirectJson) -> Result<Self, JsonError> {
        Ok(json.clone())
    }
}

/// What can become a payload: any serde type, or [`DirectJson`] to pass it on unchanged.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a JSON payload",
    note = "derive `serde::Serialize`, or pass a `DirectJson`"
)]
pub trait IntoJson {
    /// Makes the payload.
    fn into_json(self) -> Result<DirectJson, JsonError>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> IntoJson for T {
    fn into_json(self) -> Result<DirectJson, JsonError> {
        DirectJson::encode(&self)
    }
}

impl IntoJson for DirectJson {
    fn into_json(self) -> Result<DirectJson, JsonError> {
        Ok(self)
    }
}

impl IntoJson for &DirectJson {
    fn into_json(self) -> Result<DirectJson, JsonError> {
        Ok(self.clone())
    }
}
