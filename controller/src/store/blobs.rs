//! Manifests, results and histories, which are too large for one log entry and are stored in chunks.

use muster_proto::{JobResult, Manifest};
use prost::Message;

use super::{Error, Store, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{Blob, Chunk, Expire, Results, Run};

impl Store {
    /// Stores `message`, and commits the change that refers to it. Each chunk is a log entry of
    /// its own, so that other commands go in between. Chunks that are there already are not sent.
    pub(crate) async fn commit_with(
        &self,
        message: impl Message + 'static,
        change: impl FnOnce(Blob) -> Change,
    ) -> Result<u64, Error> {
        let vault = self.vault.clone();
        let chunks = spawn_blocking(move || vault.chunks(&message)).await?;
        self.commit_chunks(chunks, change).await
    }

    pub(crate) async fn commit_run(&self, manifest: Manifest, run: Run) -> Result<u64, Error> {
        let vault = self.vault.clone();
        let (chunks, manifest) =
            spawn_blocking(move || (vault.chunks(&manifest), manifest)).await?;
        let start = |blob: Blob| {
            *self.submitted.lock().expect("no holder panics") = Some((blob.clone(), manifest));
            Change::StartRun(Run {
                manifest: Some(blob),
                ..run
            })
        };
        self.commit_chunks(chunks, start)
            .await
            .inspect_err(|_| self.forget_submission())
    }

    /// For one that was refused, or was a retry. Forgetting another only costs its decoding.
    fn forget_submission(&self) {
        self.submitted.lock().expect("no holder panics").take();
    }

    async fn commit_chunks(
        &self,
        mut chunks: Vec<Chunk>,
        change: impl FnOnce(Blob) -> Change,
    ) -> Result<u64, Error> {
        let blob = Blob {
            chunks: chunks.iter().map(|chunk| chunk.hash.clone()).collect(),
        };
        let _storing = self.storing.read().await;
        chunks.retain(|chunk| !self.ledger.get().chunks.contains_key(&chunk.hash));
        let last = chunks.pop();
        for chunk in chunks {
            self.append("", vec![chunk], None).await?;
        }
        self.append("", Vec::from_iter(last), Some(change(blob)))
            .await
    }

    pub(crate) async fn expire(&self) -> Result<u64, Error> {
        let _exclusive = self.storing.write().await;
        self.forget_submission();
        let runs = self.ledger.get().surplus_runs(self.keep_runs.get());
        self.commit(Change::Expire(Expire { runs })).await
    }

    /// The manifest of a run that is about to be worked on.
    pub(crate) async fn take_manifest(&self, id: u64, run: &Run) -> Result<Manifest, Error> {
        let is_its = |(blob, _): &mut (Blob, Manifest)| Some(&*blob) == run.manifest.as_ref();
        let submitted = self
            .submitted
            .lock()
            .expect("no holder panics")
            .take_if(is_its);
        match submitted {
            Some((_, manifest)) => Ok(manifest),
            None => self.manifest(id).await,
        }
    }

    pub(crate) async fn manifest(&self, run: u64) -> Result<Manifest, Error> {
        let sealed = {
            let ledger = self.ledger.get();
            ledger.sealed(ledger.run(run)?.manifest.as_ref())?
        };
        let vault = self.vault.clone();
        spawn_blocking(move || vault.join(&sealed)).await?
    }

    pub(crate) async fn results(&self, run: u64) -> Result<Vec<JobResult>, Error> {
        let batches: Vec<_> = {
            let ledger = self.ledger.get();
            let batches = ledger.run(run)?.batches.iter();
            batches
                .map(|batch| ledger.sealed(batch.results.as_ref()))
                .collect::<Result<_, _>>()?
        };
        let vault = self.vault.clone();
        let open = move || {
            batches
                .iter()
                .map(|sealed| vault.join(sealed))
                .collect::<Result<Vec<Results>, _>>()
        };
        Ok(spawn_blocking(open)
            .await??
            .into_iter()
            .flat_map(|batch| batch.results)
            .collect())
    }
}
