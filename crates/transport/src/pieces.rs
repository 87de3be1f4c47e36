use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

/// More than a full queue of the shortest pieces that are worth sharing.
const SLICES_PER_WRITE: usize = 64;

/// Output that is written from where it lies, ahead of the writer's own buffer.
#[derive(Default)]
pub(crate) struct Pieces {
    queue: VecDeque<Bytes>,
    len: usize,
}

impl Pieces {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn push(&mut self, piece: Bytes) {
        self.len += piece.len();
        self.queue.push_back(piece);
    }

    /// The first pieces and, if that is all of them, `tail`.
    pub(crate) fn slices<'a>(&'a self, tail: &'a [u8]) -> Vec<IoSlice<'a>> {
        let pieces = self.queue.iter().map(|piece| &piece[..]).chain([tail]);
        pieces.take(SLICES_PER_WRITE).map(IoSlice::new).collect()
    }

    /// Drops `written` bytes, and says how many of them lay beyond the pieces.
    pub(crate) fn advance(&mut self, mut written: usize) -> usize {
        self.len = self.len.saturating_sub(written);
        while let Some(piece) = self.queue.pop_front_if(|piece| piece.len() <= written) {
            written -= piece.len();
        }
        let Some(piece) = self.queue.front_mut() else { return written };
        piece.advance(written);
        0
    }
}
