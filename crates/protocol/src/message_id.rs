use std::fmt::{self, Write};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::text;

/// The id of a message (`cmid`, `smid`) or of a ping (`x`).
///
/// `7`, `"7"` and `"\u0037"` on the wire are one id, and it is always written as a string. Decimal
/// ids order by value, before all others. Text of up to 24 bytes needs no allocation.
///
/// JavaScript strings can hold a lone surrogate, which Rust's cannot. Such an id survives the
/// wire and serde unchanged, but `Display` shows the surrogate as an escape, so store ids through
/// serde. Human-readable formats get a string, binary ones a compact form that is kept stable.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(Repr);

/// Each id has exactly one form. The order of the variants is part of the stored format.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Repr {
    Number(u64),
    Text(CompactString),
    /// Holds at least one lone surrogate.
    Utf16(Box<[u16]>),
}

impl MessageId {
    /// The number, if the id is a decimal without sign or leading zeros that fits.
    #[inline]
    pub fn as_u64(&self) -> Option<u64> {
        match self.0 {
            Repr::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The length in bytes of the id as displayed.
    pub fn len(&self) -> usize {
        match &self.0 {
            Repr::Number(number) => number.checked_ilog10().map_or(1, |log| log as usize + 1),
            Repr::Text(text) => text.len(),
            Repr::Utf16(_) => self.to_string().len(),
        }
    }

    /// The memory that the id takes beyond its own size, which is none for the usual ones.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Repr::Text(text) if text.is_heap_allocated() => text.capacity(),
            Repr::Utf16(units) => size_of_val(&**units),
            Repr::Number(_) | Repr::Text(_) => 0,
        }
    }

    /// Whether the id is the empty string.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn from_utf16(units: Box<[u16]>) -> Self {
        match CompactString::from_utf16(&units) {
            Ok(text) => text.as_str().into(),
            Err(_) => Self(Repr::Utf16(units)),
        }
    }

    /// Appends what goes between the quotes of the id's JSON string.
    #[inline]
    pub(crate) fn write_escaped(&self, out: &mut Vec<u8>) {
        match &self.0 {
            Repr::Number(number) => text::write_number(out, *number),
            Repr::Text(id) => text::write_escaped(out, id),
            Repr::Utf16(units) => out.extend(units.iter().copied().flat_map(text::unicode_escape)),
        }
    }
}

impl Clone for MessageId {
    /// Small enough to be inlined, which the derived one is not.
    #[inline]
    fn clone(&self) -> Self {
        self.as_u64().map_or_else(|| Self(self.0.clone()), Self::from)
    }
}

impl From<u64> for MessageId {
    #[inline]
    fn from(number: u64) -> Self {
        Self(Repr::Number(number))
    }
}

impl From<&str> for MessageId {
    #[inline]
    fn from(id: &str) -> Self {
        Self(match text::canonical_decimal(id.as_bytes()) {
            Some(number) => Repr::Number(number),
            None => Repr::Text(id.into()),
        })
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Number(number) => number.fmt(f),
            Repr::Text(text) => f.pad(text),
            Repr::Utf16(units) => {
                char::decode_utf16(units.iter().copied()).try_for_each(|decoded| match decoded {
                    Ok(character) => f.write_char(character),
                    Err(lone) => write!(f, "\\u{:04x}", lone.unpaired_surrogate()),
                })
            }
        }
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MessageId({:?})", self.to_string())
    }
}

impl Serialize for MessageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && !matches!(self.0, Repr::Utf16(_)) {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for MessageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a message id")]
        enum Readable {
            Text(CompactString),
            Tagged(Repr),
        }

        let repr = if deserializer.is_human_readable() {
            match Readable::deserialize(deserializer)? {
                Readable::Text(text) => Repr::Text(text),
                Readable::Tagged(repr) => repr,
            }
        } else {
            Repr::deserialize(deserializer)?
        };
        Ok(match repr {
            Repr::Number(number) => number.into(),
            Repr::Text(text) => text.as_str().into(),
            Repr::Utf16(units) => Self::from_utf16(units),
        })
    }
}
