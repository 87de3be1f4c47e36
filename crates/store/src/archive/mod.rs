//! A whole store as a JSON Lines file: a header, one [`Record`] on each line, and a trailer.

mod check;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub use self::reader::{import, import_with_progress};
pub use self::writer::{export, export_with_progress};
use crate::StoreError;
use crate::record::Record;

/// The version of the file format that [`export`] writes and [`import`] reads.
const FORMAT_VERSION: u32 = 1;

const FORMAT_NAME: &str = "matssocket-store";

/// Far more than a session can hold under any sane limits.
const MAX_LINE_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Trailer {
    End { records: u64 },
}

/// How much has been exported or imported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Records of all kinds.
    pub records: u64,
    /// Sessions.
    pub sessions: u64,
    /// The pushes that those have yet to settle.
    pub pushes: u64,
    /// Topics.
    pub topics: u64,
    /// The entries of their logs.
    pub publications: u64,
    /// Jobs, dead ones included.
    pub jobs: u64,
    /// Idempotency keys.
    pub keys: u64,
    /// Notes.
    pub notes: u64,
}

impl Totals {
    fn count(&mut self, record: &Record) {
        self.records += 1;
        match record {
            Record::Session(session) => {
                self.sessions += 1;
                self.pushes = self.pushes.saturating_add(session.backlog.count);
            }
            Record::Topic(_) => self.topics += 1,
            Record::Publication(_) => self.publications += 1,
            Record::Job(_) => self.jobs += 1,
            Record::Key(_) => self.keys += 1,
            Record::Note(_) => self.notes += 1,
            Record::Counters(_) | Record::Enlisted(_) => {}
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [
            (self.sessions, "session", "s"),
            (self.pushes, "pending push", "es"),
            (self.topics, "topic", "s"),
            (self.publications, "publication", "s"),
            (self.jobs, "job", "s"),
            (self.keys, "idempotency key", "s"),
            (self.notes, "note", "s"),
        ];
        let phrases = kinds.map(|(count, noun, plural)| {
            format!("{count} {noun}{}", if count == 1 { "" } else { plural })
        });
        f.write_str(&phrases.join(", "))
    }
}

/// Why an export or an import failed. After a failed import the store is as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransferError {
    /// The input is not a whole, valid export.
    #[error("line {line}: {cause}")]
    Invalid {
        /// Counted from 1. For a duplicate, a store may have read some lines further.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The input could not be read, or the output written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A file could not be opened or replaced.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The store failed, or was not empty.
    #[error(transparent)]
    Store(StoreError),
}

impl TransferError {
    /// Takes it through the store, from where `From` gets it back.
    fn interrupting(self) -> StoreError {
        StoreError::Interrupted(Box::new(self))
    }
}

impl From<StoreError> for TransferError {
    fn from(error: StoreError) -> Self {
        let StoreError::Interrupted(cause) = error else { return Self::Store(error) };
        cause
            .downcast()
            .map_or_else(|other| Self::Store(StoreError::Interrupted(other)), |own| *own)
    }
}
