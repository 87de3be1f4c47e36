//! Writing the file.

use std::io;
use std::pin::pin;

use async_trait::async_trait;
use serde::Serialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{FORMAT_NAME, FORMAT_VERSION, Header, MAX_LINE_BYTES, Totals, Trailer, TransferError};
use crate::record::{Record, RecordSink};
use crate::{Store, StoreError};

/// Writes all that a store holds, as it was at one moment, as JSON Lines that [`import`](super::import)
/// loads into a store of any kind.
///
/// Nodes may go on using the store meanwhile. `out` needs no buffer, and is flushed at the end.
///
/// ```
/// use matssocket_store::archive::{export, import};
/// use matssocket_store::MemoryStore;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), matssocket_store::archive::TransferError> {
/// let (old, new) = (MemoryStore::new(), MemoryStore::new());
/// let mut file = Vec::new();
/// let exported = export(&old, &mut file).await?;
/// assert_eq!(import(&new, &file[..]).await?, exported);
/// # Ok(()) }
/// ```
pub async fn export(
    store: &dyn Store,
    out: impl AsyncWrite + Send,
) -> Result<Totals, TransferError> {
    export_with_progress(store, out, |_| {}).await
}

/// [`export`], calling `progress` after each record.
pub async fn export_with_progress(
    store: &dyn Store,
    out: impl AsyncWrite + Send,
    progress: impl FnMut(&Totals) + Send,
) -> Result<Totals, TransferError> {
    let out = pin!(out);
    let mut writer = Writer { out, progress, buffer: Vec::new(), totals: Totals::default() };
    writer.add_line(&Header { format: FORMAT_NAME.into(), version: FORMAT_VERSION }).await?;
    store.export_records(&mut writer).await?;
    writer.add_line(&Trailer::End { records: writer.totals.records }).await?;
    writer.out.write_all(&writer.buffer).await?;
    writer.out.flush().await?;
    Ok(writer.totals)
}

const WRITE_BYTES: usize = 256 * 1024;

struct Writer<W, P> {
    out: W,
    progress: P,
    buffer: Vec<u8>,
    totals: Totals,
}

impl<W: AsyncWrite + Unpin, P> Writer<W, P> {
    async fn add_line(&mut self, line: &impl Serialize) -> io::Result<()> {
        let start = self.buffer.len();
        serde_json::to_writer(&mut self.buffer, line)?;
        self.buffer.push(b'\n');
        if self.buffer.len() - start > MAX_LINE_BYTES {
            return Err(io::Error::other("a record is too large to be imported again"));
        }
        if self.buffer.len() >= WRITE_BYTES {
            self.out.write_all(&self.buffer).await?;
            self.buffer.clear();
        }
        Ok(())
    }
}

#[async_trait]
impl<W: AsyncWrite + Unpin + Send, P: FnMut(&Totals) + Send> RecordSink for Writer<W, P> {
    async fn put(&mut self, record: Record) -> Result<(), StoreError> {
        self.add_line(&record).await.map_err(|error| TransferError::Io(error).interrupting())?;
        self.totals.count(&record);
        (self.progress)(&self.totals);
        Ok(())
    }
}
