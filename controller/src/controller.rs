//! What a controller's services share: the ledger, the way to change it, and the dispatcher.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_proto::{AuditEntry, JobResult, Manifest};
use prost::Message;
use tokio::sync::{RwLock, watch};
use tonic::Status;

use crate::Settings;
use crate::history::Histories;
use crate::runs::dispatcher;
use crate::store::ledger::Shared;
use crate::store::raft::Raft;
use crate::store::vault::Vault;
use crate::wire::command::Change;
use crate::wire::{Blob, Chunk, Command, Expire, Results, Run};

/// With a quorum, a commit takes milliseconds.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Controller {
    pub ledger: Shared,
    pub vault: Vault,
    /// None in process, where a command is committed by applying it.
    pub raft: Option<Raft>,
    /// There while this controller leads.
    pub dispatcher: watch::Sender<Option<dispatcher::Handle>>,
    pub certificate_lifetime_seconds: u32,
    pub allows_state_command: bool,
    /// Where people open the web page, without a closing slash.
    pub page_url: Option<String>,
    pub histories: Histories,
    keep_runs: usize,
    /// Keeps expiry from sweeping up chunks whose owner is not committed yet.
    storing: RwLock<()>,
    /// The manifest of the newest submission, until the dispatcher takes it. That spares decoding a second copy.
    submitted: Mutex<Option<(Blob, Manifest)>>,
}

pub(crate) fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(crate) fn not_leading() -> Status {
    Status::unavailable("this controller does not lead, or has lost its quorum")
}

/// Runs what may take long enough to hold up heartbeats.
pub(crate) async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Status> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Status::internal(error.to_string()))
}

impl Controller {
    pub(crate) fn new(
        ledger: Shared,
        vault: Vault,
        raft: Option<Raft>,
        settings: &Settings,
    ) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            vault,
            raft,
            dispatcher: watch::Sender::default(),
            certificate_lifetime_seconds: settings.certificate_lifetime_seconds,
            allows_state_command: settings.allows_state_command,
            page_url: settings
                .page_url
                .as_ref()
                .map(|url| url.trim_end_matches('/').to_owned()),
            histories: Histories::default(),
            keep_runs: settings.keep_runs.get(),
            storing: RwLock::default(),
            submitted: Mutex::default(),
        })
    }

    pub(crate) fn leading(&self) -> Result<dispatcher::Handle, Status> {
        self.dispatcher.borrow().clone().ok_or_else(not_leading)
    }

    pub(crate) async fn commit(&self, change: Change) -> Result<u64, Status> {
        self.commit_by("", change).await
    }

    /// For a change that the member `by` asked for, which the audit log is to show.
    pub(crate) async fn commit_by(&self, by: &str, change: Change) -> Result<u64, Status> {
        self.append(by, Vec::new(), Some(change)).await
    }

    /// Puts something in the audit log that changes nothing else.
    pub(crate) async fn note(
        &self,
        by: &str,
        action: &str,
        subject: String,
    ) -> Result<u64, Status> {
        self.commit_by(
            by,
            Change::Note(AuditEntry {
                action: action.into(),
                subject,
                ..AuditEntry::default()
            }),
        )
        .await
    }

    /// Stores `message`, and commits the change that refers to it. Each chunk is a log entry of
    /// its own, so that other commands go in between. Chunks that are there already are not sent.
    pub(crate) async fn commit_with(
        &self,
        message: impl Message + 'static,
        change: impl FnOnce(Blob) -> Change,
    ) -> Result<u64, Status> {
        let vault = self.vault.clone();
        self.commit_chunks(
            spawn_blocking(move || vault.chunks(&message)).await?,
            change,
        )
        .await
    }

    pub(crate) async fn commit_run(&self, manifest: Manifest, run: Run) -> Result<u64, Status> {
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
    ) -> Result<u64, Status> {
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

    pub(crate) async fn expire(&self) -> Result<u64, Status> {
        let _alone = self.storing.write().await;
        self.forget_submission();
        let runs = self.ledger.get().surplus_runs(self.keep_runs);
        self.commit(Change::Expire(Expire { runs })).await
    }

    async fn append(
        &self,
        by: &str,
        chunks: Vec<Chunk>,
        change: Option<Change>,
    ) -> Result<u64, Status> {
        let command = Command {
            now_ms: now_ms(),
            chunks,
            change,
            by: by.to_owned(),
        };
        let reply = match &self.raft {
            None => self.ledger.apply(command),
            Some(raft) => {
                match tokio::time::timeout(COMMIT_TIMEOUT, raft.client_write(command)).await {
                    Ok(Ok(written)) => written.data,
                    Ok(Err(_)) | Err(_) => return Err(not_leading()),
                }
            }
        };
        Ok(reply?)
    }

    /// The manifest of a run that is about to be worked on.
    pub(crate) async fn take_manifest(&self, id: u64, run: &Run) -> Result<Manifest, Status> {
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

    pub(crate) async fn manifest(&self, run: u64) -> Result<Manifest, Status> {
        let sealed = {
            let ledger = self.ledger.get();
            ledger.sealed(ledger.run(run)?.manifest.as_ref())?
        };
        let vault = self.vault.clone();
        spawn_blocking(move || vault.join(&sealed)).await?
    }

    pub(crate) async fn results(&self, run: u64) -> Result<Vec<JobResult>, Status> {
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
