use std::borrow::Cow;
use std::ops::Range;

use bytestring::ByteString;

use crate::json::scan::{self, Kind, Span};
use crate::json::text::{canonical_decimal, unescape};
use crate::{DebugBits, DirectJson, MessageId, SyntaxError};

/// One validated JSON value in a frame, and the ways to read it.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    frame: &'a ByteString,
    span: Span,
}

/// The largest integer that JavaScript holds exactly.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

impl<'a> Value<'a> {
    #[inline(always)]
    pub(super) fn new(frame: &'a ByteString, span: Span) -> Self {
        Self { frame, span }
    }

    #[inline(always)]
    pub(super) fn kind(self) -> Kind {
        self.span.kind
    }

    /// The value's text, less the quotes if it is a string.
    #[inline(always)]
    fn inside(self) -> &'a str {
        &self.frame[self.inside_range()]
    }

    /// As [`Self::inside`], without the cost of checking character boundaries.
    #[inline(always)]
    fn inside_bytes(self) -> &'a [u8] {
        &self.frame.as_bytes()[self.inside_range()]
    }

    #[inline(always)]
    fn inside_range(self) -> Range<usize> {
        let quote = usize::from(matches!(self.kind(), Kind::PlainString | Kind::EscapedString));
        self.span.start + quote..self.span.end - quote
    }

    /// The text of a key or a type, for matching.
    #[inline(always)]
    pub(super) fn name(self) -> Cow<'a, [u8]> {
        match self.kind() {
            Kind::EscapedString => self.unescaped().into_bytes().into(),
            _ => self.inside_bytes().into(),
        }
    }

    /// The text of a scalar, sharing the frame unless it has escapes.
    #[inline(always)]
    pub(super) fn shared_text(self) -> ByteString {
        match self.kind() {
            Kind::EscapedString => self.owned_text(),
            _ => self.frame.slice_ref(self.inside()),
        }
    }

    /// The text of a scalar, in an allocation of its own.
    pub(super) fn owned_text(self) -> ByteString {
        match self.kind() {
            Kind::EscapedString => self.unescaped().into_boxed_str().into(),
            _ => self.inside().into(),
        }
    }

    /// Whether reading the text replaces a lone surrogate with U+FFFD.
    #[inline(always)]
    pub(super) fn is_lossy(self) -> bool {
        self.kind() == Kind::EscapedString && self.has_lone_surrogate()
    }

    #[cold]
    fn has_lone_surrogate(self) -> bool {
        char::decode_utf16(unescape(self.inside())).any(|decoded| decoded.is_err())
    }

    #[cold]
    fn unescaped(self) -> String {
        char::decode_utf16(unescape(self.inside()))
            .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }

    /// The id, if the value is a string or a number.
    #[inline(always)]
    pub(super) fn id(self) -> Option<MessageId> {
        match self.kind() {
            Kind::Number | Kind::PlainString => Some(self.inside().into()),
            Kind::EscapedString => Some(MessageId::from_utf16(unescape(self.inside()).collect())),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn json(self) -> DirectJson {
        let text = self.frame.slice_ref(&self.frame[self.span.start..self.span.end]);
        DirectJson::cut_from(text, self.frame.len())
    }

    /// A duration or a time, if the value can stand for one.
    #[inline(always)]
    pub(super) fn millis(self) -> Option<u64> {
        let millis = canonical_decimal(self.inside_bytes()).or_else(|| self.rounded_up())?;
        (millis <= MAX_SAFE_INTEGER).then_some(millis)
    }

    #[cold]
    fn rounded_up(self) -> Option<u64> {
        let number: f64 = self.inside().parse().ok()?;
        (number >= 0.0).then(|| number.ceil() as u64)
    }

    /// The low eight bits of an integer; the others have no meaning.
    #[inline]
    pub(super) fn debug_bits(self) -> Option<DebugBits> {
        self.inside().parse::<i64>().ok().map(|bits| DebugBits(bits as u8))
    }

    /// Visits the items of an array.
    #[inline]
    pub(super) fn items<E: From<SyntaxError>>(
        self,
        mut visit: impl FnMut(Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let bytes = self.frame.as_bytes();
        let item = |at| {
            let span = scan::value(bytes, at)?;
            visit(Self::new(self.frame, span)).map(|()| span.end)
        };
        scan::array(bytes, self.span.start, item).map(drop)
    }

    /// Visits the members of an object.
    pub(super) fn members(self, mut visit: impl FnMut(&[u8], Self)) -> Result<(), SyntaxError> {
        let bytes = self.frame.as_bytes();
        let member = |at| {
            let (key, at) = scan::key(bytes, at)?;
            let span = scan::value(bytes, at)?;
            visit(&Self::new(self.frame, key).name(), Self::new(self.frame, span));
            Ok(span.end)
        };
        scan::object(bytes, self.span.start, member).map(drop)
    }
}
