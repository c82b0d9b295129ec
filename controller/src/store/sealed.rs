//! A sealed chunk, wherever its bytes are.

use std::io;
use std::sync::Arc;

use prost::bytes::Bytes;

/// Cheap to clone. One that is on disk stays there for as long as any clone is held.
#[derive(Clone)]
pub(crate) enum Sealed {
    InMemory(Bytes),
    OnDisk(Arc<dyn Stored>),
}

pub(crate) trait Stored: Send + Sync {
    fn size(&self) -> usize;
    fn read(&self) -> io::Result<Bytes>;
}

impl Sealed {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::OnDisk(stored) => stored.size(),
        }
    }

    /// It may wait for the disk.
    pub(crate) fn read(&self) -> io::Result<Bytes> {
        match self {
            Self::InMemory(bytes) => Ok(bytes.clone()),
            Self::OnDisk(stored) => stored.read(),
        }
    }
}
