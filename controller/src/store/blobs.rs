//! Manifests, results, histories and baselines, which are too large for one log entry and are stored in chunks.

use std::collections::HashMap;
use std::io;

use muster_proto::{Manifest, PackedManifest};
use prost::Message;

use super::ledger::Shared;
use super::sealed::Sealed;
use super::vault::{Vault, cuts};
use super::{Error, Store, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{Blob, Chunk, Expire, Run};

/// A log entry takes chunks until it is this large.
const ENTRY_BYTES: usize = 512 << 10;
/// Several chunks.
const PENDING_BYTES: usize = 4 << 20;

/// The chunks of the blobs that one change refers to.
pub(crate) struct Bundle {
    vault: Vault,
    ledger: Shared,
    chunks: Vec<Chunk>,
    /// Those that were stored already. Holding them keeps their bytes, should they expire before the commit.
    stored: HashMap<Vec<u8>, Sealed>,
}

/// Adds a blob to a bundle piece by piece, so that it is never in memory whole.
pub(crate) struct BlobWriter<'a> {
    bundle: &'a mut Bundle,
    blob: Blob,
    pending: Vec<u8>,
}

impl BlobWriter<'_> {
    fn add(&mut self, length: usize) {
        let added = self.bundle.add_bytes(&self.pending[..length]);
        self.blob.chunks.extend(added.chunks);
        self.pending.drain(..length);
    }

    pub(crate) fn finish(mut self) -> Blob {
        self.add(self.pending.len());
        self.blob
    }
}

impl io::Write for BlobWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend(bytes);
        if self.pending.len() >= PENDING_BYTES {
            // Where the last chunk ends depends on what follows.
            self.add(cuts(&self.pending).last().map_or(0, |cut| cut.offset));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Bundle {
    pub(crate) fn writer(&mut self) -> BlobWriter<'_> {
        BlobWriter {
            bundle: self,
            blob: Blob::default(),
            pending: Vec::new(),
        }
    }

    /// It may take long.
    pub(crate) fn add(&mut self, message: &impl Message) -> Blob {
        self.add_bytes(&message.encode_to_vec())
    }

    fn add_manifest(&mut self, manifest: &PackedManifest) -> Blob {
        let mut writer = self.writer();
        manifest
            .write_to(&mut writer)
            .expect("a bundle takes any write");
        writer.finish()
    }

    fn add_bytes(&mut self, bytes: &[u8]) -> Blob {
        let find = |hash: &[u8]| self.ledger.get().chunks.get(hash).cloned();
        let mut stored = HashMap::new();
        let chunks = self.vault.chunks(bytes, |hash| {
            stored.extend(find(hash).map(|sealed| (hash.to_vec(), sealed)));
            stored.contains_key(hash)
        });
        let blob = Blob {
            chunks: chunks.iter().map(|chunk| chunk.hash.clone()).collect(),
        };
        self.stored.extend(stored);
        self.chunks.extend(chunks);
        blob
    }
}

impl Store {
    pub(crate) fn bundle(&self) -> Bundle {
        Bundle {
            vault: self.vault.clone(),
            ledger: self.ledger.clone(),
            chunks: Vec::new(),
            stored: HashMap::new(),
        }
    }

    /// Stores `message`, and commits the change that refers to it.
    pub(crate) async fn commit_with(
        &self,
        message: impl Message + 'static,
        change: impl FnOnce(Blob) -> Change,
    ) -> Result<u64, Error> {
        let mut bundle = self.bundle();
        let (blob, bundle) = spawn_blocking(move || (bundle.add(&message), bundle)).await?;
        self.commit_bundle("", bundle, change(blob)).await
    }

    pub(crate) async fn commit_run(
        &self,
        manifest: PackedManifest,
        run: Run,
    ) -> Result<u64, Error> {
        let _place = self.place_for_a_run().await;
        if run.check == 0 {
            self.confirm_quorum().await?;
        }
        let mut bundle = self.bundle();
        let (blob, bundle, manifest) =
            spawn_blocking(move || (bundle.add_manifest(&manifest), bundle, manifest)).await?;
        *self.submitted.lock().expect("no holder panics") = Some((blob.clone(), manifest));
        let start = Change::StartRun(Run {
            manifest: Some(blob),
            ..run
        });
        self.commit_bundle("", bundle, start)
            .await
            .inspect_err(|_| self.forget_submission())
    }

    /// For one that was refused, or was a retry. Forgetting another only costs its decoding.
    fn forget_submission(&self) {
        self.submitted.lock().expect("no holder panics").take();
    }

    /// The chunks take several log entries, so that other commands go in between. Those that are there already are
    /// not sent. `by` is as for `commit_by`.
    pub(crate) async fn commit_bundle(
        &self,
        by: &str,
        bundle: Bundle,
        change: Change,
    ) -> Result<u64, Error> {
        let _storing = self.storing.read().await;
        let mut entry = Vec::new();
        let mut bytes = 0;
        for mut chunk in bundle.chunks {
            if self.ledger.get().chunks.contains_key(&chunk.hash) {
                continue;
            }
            if let Some(expired) = bundle.stored.get(&chunk.hash) {
                chunk.sealed = expired.read()?;
            }
            if bytes >= ENTRY_BYTES {
                self.append("", std::mem::take(&mut entry), None).await?;
                bytes = 0;
            }
            bytes += chunk.sealed.len();
            entry.push(chunk);
        }
        self.append(by, entry, Some(change)).await
    }

    pub(crate) async fn expire(&self) -> Result<u64, Error> {
        let _exclusive = self.storing.write().await;
        self.forget_submission();
        let runs = self.ledger.get().surplus_runs(self.retention.runs.get());
        let removed_before_ms = self.clock.now_ms() - self.retention.history_ms;
        self.commit(Change::Expire(Expire {
            runs,
            removed_before_ms,
        }))
        .await
    }

    /// The manifest of a run that is about to be worked on.
    pub(crate) async fn take_manifest(&self, id: u64, run: &Run) -> Result<PackedManifest, Error> {
        let is_its = |(blob, _): &mut (Blob, PackedManifest)| Some(&*blob) == run.manifest.as_ref();
        let submitted = self
            .submitted
            .lock()
            .expect("no holder panics")
            .take_if(is_its);
        match submitted {
            Some((_, manifest)) => Ok(manifest),
            None => self.packed_manifest(id).await,
        }
    }

    fn sealed_manifest(&self, run: u64) -> Result<Vec<Sealed>, Error> {
        let ledger = self.ledger.get();
        Ok(ledger.sealed(ledger.run(run)?.manifest.as_ref())?)
    }

    pub(crate) async fn packed_manifest(&self, run: u64) -> Result<PackedManifest, Error> {
        self.open(self.sealed_manifest(run)?).await
    }

    pub(crate) async fn manifest(&self, run: u64) -> Result<Manifest, Error> {
        let packed = self.packed_manifest(run).await?;
        spawn_blocking(move || packed.into_manifest(|_, _| {})).await
    }

    pub(crate) async fn open<M: Message + Default + 'static>(
        &self,
        sealed: Vec<Sealed>,
    ) -> Result<M, Error> {
        let vault = self.vault.clone();
        spawn_blocking(move || vault.join(&sealed)).await?
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_blob_that_is_written_in_pieces_has_the_same_chunks() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 2 * PENDING_BYTES + 1];
        random.fill(&mut bytes);
        let mut bundle = Store::in_memory().bundle();
        let mut writer = bundle.writer();
        for piece in bytes.chunks(100_003) {
            writer.write_all(piece).unwrap();
        }
        assert_eq!(writer.finish(), bundle.add_bytes(&bytes));
    }
}
