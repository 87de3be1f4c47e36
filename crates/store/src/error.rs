//! How a store fails.

use matssocket_session::FormatError;

/// Any error, as its cause.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a store could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store cannot be reached or written just now. A write may or may not have happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(BoxError),
    /// The application's own transaction cannot commit, and would not on another try: it broke a
    /// constraint, say. It was rolled back.
    #[error("the transaction was refused: {0}")]
    Refused(BoxError),
    /// The store cannot be used as it is set up: a bad URL, a file that another process has open,
    /// a schema that this release does not understand.
    #[error("{0}")]
    Setup(String),
    /// An import found data in the store.
    #[error("the store is not empty")]
    NotEmpty,
    /// An import was given two records for one session, topic, job, key or note. This says which.
    #[error("{0} appears twice")]
    Duplicate(String),
    /// The [sink](crate::record::RecordSink) of an export or the [source](crate::record::RecordSource) of an import
    /// failed.
    #[error(transparent)]
    Interrupted(BoxError),
    /// Stored bytes cannot be read.
    #[error(transparent)]
    Format(#[from] FormatError),
}
