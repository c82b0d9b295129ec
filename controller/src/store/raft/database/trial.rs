//! A database file that is opened on trial: what redb writes stays in memory, and the file as it is.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redb::{BackendError, StorageBackend};

const BLOCK_BYTES: u64 = 4096;

#[derive(Debug)]
pub(super) struct Trial(Mutex<Overlay>);

#[derive(Debug)]
struct Overlay {
    file: File,
    length: u64,
    /// Of the file's bytes, only so many still count.
    kept: u64,
    /// The blocks that were written to, by number.
    written: BTreeMap<u64, Vec<u8>>,
}

impl Trial {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self(Mutex::new(Overlay {
            file,
            length,
            kept: length,
            written: BTreeMap::new(),
        })))
    }

    fn overlay(&self) -> MutexGuard<'_, Overlay> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Overlay {
    fn block(&self, number: u64) -> io::Result<Vec<u8>> {
        if let Some(block) = self.written.get(&number) {
            return Ok(block.clone());
        }
        let start = number * BLOCK_BYTES;
        let mut block = vec![0; BLOCK_BYTES as usize];
        let from_file = self.kept.saturating_sub(start).min(BLOCK_BYTES);
        self.file
            .read_exact_at(&mut block[..from_file as usize], start)?;
        Ok(block)
    }

    /// For each block of a range: its number, where the range starts in it, and how many of its bytes are covered.
    fn pieces(&self, offset: u64, size: usize) -> io::Result<Vec<(u64, usize, usize)>> {
        let end = offset
            .checked_add(size as u64)
            .filter(|&end| end <= self.length);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        let piece = |number: u64| {
            let block_start = number * BLOCK_BYTES;
            let start = offset.max(block_start);
            let size = end.min(block_start + BLOCK_BYTES) - start;
            (number, (start - block_start) as usize, size as usize)
        };
        Ok((offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES))
            .map(piece)
            .collect())
    }
}

impl StorageBackend for Trial {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.overlay().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let overlay = self.overlay();
        let mut done = 0;
        for (number, start, size) in overlay.pieces(offset, out.len())? {
            out[done..][..size].copy_from_slice(&overlay.block(number)?[start..][..size]);
            done += size;
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut overlay = self.overlay();
        overlay.length = length;
        overlay.kept = overlay.kept.min(length);
        overlay
            .written
            .retain(|number, _| number * BLOCK_BYTES < length);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut overlay = self.overlay();
        let mut done = 0;
        for (number, start, size) in overlay.pieces(offset, data.len())? {
            let mut block = overlay.block(number)?;
            block[start..][..size].copy_from_slice(&data[done..][..size]);
            overlay.written.insert(number, block);
            done += size;
        }
        Ok(())
    }
}
