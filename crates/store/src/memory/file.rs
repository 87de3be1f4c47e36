//! Lets the memory store outlive a restart.

use std::io;
use std::path::{self, Path};

use tempfile::NamedTempFile;
use tokio::fs::File;
use tokio::io::BufReader;

use super::MemoryStore;
use crate::archive::{Totals, TransferError, export, import};

const READ_BYTES: usize = 256 * 1024;

impl MemoryStore {
    /// A store with the contents of a file that [`save`](Self::save) or [`export`] wrote. It is an
    /// error if there is no such file.
    pub async fn load(path: impl AsRef<Path>) -> Result<Self, TransferError> {
        let path = path.as_ref();
        let file = File::open(path).await.map_err(|error| naming(path, error.into()))?;
        let store = Self::new();
        let imported = import(&store, BufReader::with_capacity(READ_BYTES, file)).await;
        imported.map_err(|error| naming(path, error))?;
        Ok(store)
    }

    /// [Exports](export) the store to a file that only its owner can read, and returns once that is
    /// synced. A file that is there already stays whole until the new one takes its place.
    ///
    /// What is committed afterwards is not in the file, so stop the nodes first.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<Totals, TransferError> {
        let path = path.as_ref();
        self.replace(path).await.map_err(|error| naming(path, error))
    }

    async fn replace(&self, path: &Path) -> Result<Totals, TransferError> {
        let path = path::absolute(path)?;
        let directory = path.parent().ok_or(io::Error::from(io::ErrorKind::IsADirectory))?;
        let (file, temporary) = NamedTempFile::new_in(directory)?.into_parts();
        let mut file = File::from_std(file);
        let totals = export(self, &mut file).await?;
        file.sync_all().await?;
        temporary.persist(&path).map_err(io::Error::from)?;
        if cfg!(unix) {
            File::open(directory).await?.sync_all().await?;
        }
        Ok(totals)
    }
}

fn naming(path: &Path, error: TransferError) -> TransferError {
    match error {
        TransferError::Io(cause) => TransferError::File { path: path.into(), cause },
        other => other,
    }
}
