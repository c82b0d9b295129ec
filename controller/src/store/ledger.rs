//! Everything that controllers agree on. It changes only by applying commands, in the log's order.

mod audit;
mod events;
mod holdings;
mod members;
mod outboxes;
mod projects;
mod runs;
mod trust;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::watch;

use super::Refusal;
use super::envelope::Recipient;
use super::sealed::Sealed;
use crate::wire::command::Change;
use crate::wire::{Command, Records};
pub(crate) use audit::{CLUSTER, project_entry};
pub(crate) use projects::MAX_PROJECTS;
pub(crate) use runs::MAX_LIVE_RUNS;

/// Cheap to clone: the chunks, which are most of it, are only referred to.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    pub records: Records,
    /// The pieces of all blobs, by hash.
    pub chunks: HashMap<Vec<u8>, Sealed>,
}

/// The id of what a command made, if it made anything.
pub(crate) type Reply = Result<u64, Refusal>;

impl Ledger {
    pub(crate) fn apply(&mut self, command: Command) -> Reply {
        let Command {
            now_ms,
            chunks,
            change,
            by,
            makes_events,
        } = command;
        self.chunks.extend(
            chunks
                .into_iter()
                .map(|chunk| (chunk.hash, Sealed::InMemory(chunk.sealed))),
        );
        let audit_events = change
            .as_ref()
            .map(|change| self.audit_events(change))
            .unwrap_or_default();
        let id = match change {
            None => Ok(0),
            Some(Change::CreateToken(grant)) => self.create_token(grant, now_ms),
            Some(Change::Enrol(enrol)) => self.enrol(enrol, now_ms),
            Some(Change::Renewed(renewed)) => self.note_renewal(renewed),
            Some(Change::Revoke(request)) => self.revoke(&request.name),
            Some(Change::Readmit(request)) => self.readmit(&request),
            Some(Change::EndPass(pass)) => self.end_pass(pass, now_ms),
            Some(Change::LockOut(lock_out)) => self.lock_out(lock_out, now_ms),
            Some(Change::KeyExported(new_keys)) => self.note_key_export(new_keys),
            Some(Change::StartRotation(authority)) => self.start_rotation(authority),
            Some(Change::FinishRotation(request)) => self.finish_rotation(request.force),
            Some(Change::StartRun(run)) => self.start_run(run, now_ms),
            Some(Change::AddResults(results)) => self.add_results(results, now_ms),
            Some(Change::EndRun(end)) => self.end_run(end, now_ms),
            Some(Change::Expire(expire)) => self.expire(&expire, now_ms),
            Some(Change::ApplyProjects(changes)) => self.apply_projects(changes, &by, now_ms),
            Some(Change::QueueCheck(queued)) if queued.rewinds => {
                self.rewind(&queued.project, queued.check.unwrap_or_default())
            }
            Some(Change::QueueCheck(queued)) => {
                self.queue_check(&queued.project, queued.check.unwrap_or_default())
            }
            Some(Change::FinishCheck(finish)) => self.finish_check(finish),
            Some(Change::QueueAlerts(queued)) if !queued.channel.is_empty() => {
                self.catch_up(queued)
            }
            Some(Change::QueueAlerts(queued)) => self.queue_alerts(&queued.project, &queued.alerts),
            Some(Change::Delivery(delivery)) => self.note_delivery(delivery),
            Some(Change::ReviseHistory(revise)) => self.revise_history(revise),
            Some(Change::SetBaseline(set)) => self.set_baseline(set),
            Some(Change::FileAudit(file)) => self.file_audit(file),
            Some(Change::FileEvents(file)) => self.file_events(file),
            Some(Change::SignIn(person)) => self.sign_in(person),
            Some(Change::Note(_)) => Ok(0),
        }?;
        let entries = self.audit_entries(audit_events, &by, id, now_ms);
        self.audit(entries, makes_events);
        Ok(id)
    }
}

/// The ledger, for the one who writes it and the many who wait on it.
#[derive(Clone, Default)]
pub(crate) struct Shared {
    ledger: watch::Sender<Ledger>,
    /// Apart, since every connection waits on it and most commands are results.
    trust_changes: watch::Sender<()>,
    /// Learns a new cluster key before anyone sees what is sealed with it.
    recipient: Option<Arc<Recipient>>,
    /// Of the commands that this process has taken from the log.
    pub log_bytes: Arc<AtomicU64>,
}

impl Shared {
    pub(crate) fn for_recipient(recipient: Recipient) -> Self {
        Self {
            recipient: Some(Arc::new(recipient)),
            ..Self::default()
        }
    }

    fn follow_keys(&self, ledger: &Ledger) {
        if let Some(recipient) = &self.recipient {
            recipient.follow(&ledger.records);
        }
    }

    pub(crate) fn get(&self) -> watch::Ref<'_, Ledger> {
        self.ledger.borrow()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Ledger> {
        self.ledger.subscribe()
    }

    /// Fires when a member may have lost its right to be connected, or the cluster key may have changed.
    pub(crate) fn watch_trust(&self) -> watch::Receiver<()> {
        self.trust_changes.subscribe()
    }

    /// For the chunks of a command, once they are on disk. Nobody waits for a chunk.
    pub(crate) fn add_chunks(&self, chunks: Vec<(Vec<u8>, Sealed)>) {
        self.ledger.send_if_modified(|ledger| {
            ledger.chunks.extend(chunks);
            false
        });
    }

    pub(crate) fn apply(&self, command: Command) -> Reply {
        let narrows_trust = matches!(
            command.change,
            Some(Change::Revoke(_) | Change::FinishRotation(_) | Change::LockOut(_))
        );
        let mut reply = Ok(0);
        let brings_key = matches!(command.change, Some(Change::LockOut(_)));
        self.ledger.send_modify(|ledger| {
            reply = ledger.apply(command);
            if brings_key {
                self.follow_keys(ledger);
            }
        });
        self.trust_changes.send_if_modified(|()| narrows_trust);
        reply
    }

    pub(crate) fn replace(&self, ledger: Ledger) {
        self.follow_keys(&ledger);
        self.ledger.send_replace(ledger);
        self.trust_changes.send_replace(());
    }
}
