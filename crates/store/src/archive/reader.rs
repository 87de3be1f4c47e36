//! Reading the file.

use std::pin::pin;

use async_trait::async_trait;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::check::Checker;
use super::{FORMAT_NAME, FORMAT_VERSION, Header, MAX_LINE_BYTES, Totals, Trailer, TransferError};
use crate::record::{Record, RecordSource};
use crate::{Store, StoreError};

/// Loads what [`export`](super::export) wrote into an empty store: all of it, or nothing.
///
/// Sessions that had an owner arrive as orphans, for a node to adopt, and nobody holds a job. A byte
/// order mark, CRLF and blank lines are accepted.
pub async fn import(
    store: &dyn Store,
    input: impl AsyncBufRead + Send,
) -> Result<Totals, TransferError> {
    import_with_progress(store, input, |_| {}).await
}

/// [`import`], calling `progress` after each record.
pub async fn import_with_progress(
    store: &dyn Store,
    input: impl AsyncBufRead + Send,
    progress: impl FnMut(&Totals) + Send,
) -> Result<Totals, TransferError> {
    let input = pin!(input);
    let (line, number, checker, totals, has_ended) = Default::default();
    let mut reader = Reader { input, progress, line, number, checker, totals, has_ended };
    reader.read_header().await?;
    match store.import_records(&mut reader).await {
        Ok(()) => Ok(reader.totals),
        Err(duplicate @ StoreError::Duplicate(_)) => {
            Err(reader.invalid(format!("{duplicate}, here or earlier")))
        }
        Err(error) => Err(error.into()),
    }
}

/// So that a file of another kind is refused without reading much of it.
const MAX_HEADER_BYTES: usize = 64 * 1024;

struct Reader<R, P> {
    input: R,
    progress: P,
    line: Vec<u8>,
    number: u64,
    checker: Checker,
    totals: Totals,
    has_ended: bool,
}

impl<R: AsyncBufRead + Unpin, P: FnMut(&Totals)> Reader<R, P> {
    async fn read_header(&mut self) -> Result<(), TransferError> {
        if !self.next_line(MAX_HEADER_BYTES).await? {
            return Err(self.invalid("the file is empty"));
        }
        let foreign = "this is not the header of a matssocket export in UTF-8";
        match serde_json::from_slice::<Header>(&self.line) {
            Ok(header) if header.format != FORMAT_NAME => Err(self.invalid(foreign)),
            Ok(Header { version: FORMAT_VERSION, .. }) => Ok(()),
            Ok(Header { version, .. }) => Err(self.invalid(format!(
                "the export has format {version}, and this release reads only {FORMAT_VERSION}"
            ))),
            Err(error) => Err(self.invalid(format!("{foreign}: {}", explain(&error)))),
        }
    }

    async fn read_record(&mut self) -> Result<Option<Record>, TransferError> {
        if self.has_ended {
            return Ok(None);
        }
        if !self.next_line(MAX_LINE_BYTES).await? {
            return Err(self.invalid("the export is cut short: its trailer is missing"));
        }
        let error = match serde_json::from_slice(&self.line) {
            Ok(mut record) => {
                self.checker.check(&mut record).map_err(|cause| self.invalid(cause))?;
                self.totals.count(&record);
                (self.progress)(&self.totals);
                return Ok(Some(record));
            }
            Err(error) => error,
        };
        match serde_json::from_slice(&self.line) {
            Ok(Trailer::End { records }) => self.finish(records).await.map(|()| None),
            Err(error) if self.line.starts_with(br#"{"end""#) => Err(self.invalid(explain(&error))),
            Err(_) => Err(self.invalid(explain(&error))),
        }
    }

    async fn finish(&mut self, expected: u64) -> Result<(), TransferError> {
        let found = self.totals.records;
        if found != expected {
            return Err(self.invalid(format!("the trailer counts {expected} records, not {found}")));
        }
        self.checker.check_log_is_whole().map_err(|cause| self.invalid(cause))?;
        if self.next_line(MAX_LINE_BYTES).await? {
            return Err(self.invalid("there is more after the trailer"));
        }
        self.has_ended = true;
        Ok(())
    }

    /// Reads the next line that is not blank, and says whether there was one.
    async fn next_line(&mut self, limit: usize) -> Result<bool, TransferError> {
        loop {
            self.line.clear();
            self.number += 1;
            let mut input = (&mut self.input).take(limit as u64 + 1);
            match input.read_until(b'\n', &mut self.line).await? {
                0 => return Ok(false),
                length if length > limit => {
                    return Err(self.invalid(format!("it is longer than {limit} bytes")));
                }
                _ => {}
            }
            const BOM: &[u8] = "\u{feff}".as_bytes();
            if self.number == 1 && self.line.starts_with(BOM) {
                self.line.drain(..BOM.len());
            }
            self.line.truncate(self.line.trim_ascii_end().len());
            if !self.line.is_empty() {
                return Ok(true);
            }
        }
    }

    fn invalid(&self, cause: impl Into<String>) -> TransferError {
        TransferError::Invalid { line: self.number, cause: cause.into() }
    }
}

/// The parser sees one line at a time, so its own count of lines would mislead.
fn explain(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "the line is cut short".into();
    }
    let (text, column) = (error.to_string(), error.column());
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    // It may quote a value of any length.
    if column == 0 { format!("{cause:.300}") } else { format!("{cause:.300} at column {column}") }
}

#[async_trait]
impl<R: AsyncBufRead + Unpin + Send, P: FnMut(&Totals) + Send> RecordSource for Reader<R, P> {
    async fn next_record(&mut self) -> Result<Option<Record>, StoreError> {
        self.read_record().await.map_err(TransferError::interrupting)
    }
}
