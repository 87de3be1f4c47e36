//! The byte format of what is stored: one version byte, then postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 1;

/// Stored bytes that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// Written by a newer release.
    #[error("stored data has format {0}, and this release reads only format {VERSION}")]
    UnknownVersion(u8),
    /// Cut short or altered.
    #[error("stored data is damaged: {0}")]
    Damaged(postcard::Error),
}

// Not `#[from]`, which would make a report name the cause twice.
impl From<postcard::Error> for FormatError {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(error)
    }
}

/// Writes a sequence of values in the stored format.
#[derive(Debug)]
pub struct StoredWriter(Vec<u8>);

impl StoredWriter {
    /// An empty sequence, with room for about `bytes` bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(bytes + 1);
        buffer.push(VERSION);
        Self(buffer)
    }

    /// Appends a value.
    pub fn push(&mut self, value: &impl Serialize) {
        self.0 = postcard::to_extend(value, std::mem::take(&mut self.0))
            .expect("stored types have known lengths");
    }

    /// The bytes to store.
    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

/// Encodes a single value in the stored format.
pub fn encode_stored(value: &impl Serialize) -> Vec<u8> {
    let mut writer = StoredWriter::with_capacity(255);
    writer.push(value);
    writer.finish()
}

/// Reads what [`encode_stored`] wrote.
pub fn decode_stored<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    Ok(postcard::from_bytes(body(bytes)?)?)
}

/// Reads what a [`StoredWriter`] wrote.
pub fn decode_stored_all<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, FormatError> {
    let mut rest = body(bytes)?;
    let mut values = Vec::new();
    while !rest.is_empty() {
        let (value, after) = postcard::take_from_bytes(rest)?;
        values.push(value);
        rest = after;
    }
    Ok(values)
}

fn body(bytes: &[u8]) -> Result<&[u8], FormatError> {
    match bytes {
        [VERSION, body @ ..] => Ok(body),
        [version, ..] => Err(FormatError::UnknownVersion(*version)),
        [] => Err(postcard::Error::DeserializeUnexpectedEnd.into()),
    }
}
