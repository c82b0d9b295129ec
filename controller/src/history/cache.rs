//! The projects' histories, opened once for each version.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use muster_drift::Audience;
use muster_proto::History;

use super::journal::Journal;
use super::{causes, parts};
use crate::store::{Error, Store, pages, spawn_blocking};
use crate::wire::{Blob, Revision};

/// One version of a project's history, as far as its audience may see it.
#[derive(Clone)]
pub(crate) struct Opened {
    pub version: Option<Blob>,
    /// What is open, and the latest checks.
    pub history: Arc<History>,
    /// All that has ended.
    pub journal: Journal,
}

#[derive(Default)]
pub(crate) struct Histories(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Slot>>>>);

#[derive(Default)]
struct Slot {
    trusted: Option<Opened>,
    for_anyone: Option<Arc<History>>,
    /// The version that this controller is committing, and its history.
    expected: Option<(Option<Blob>, History)>,
}

impl Histories {
    fn slot(&self, store: &Store, project: &str) -> Result<Arc<tokio::sync::Mutex<Slot>>, Error> {
        let ledger = store.ledger.get();
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() > ledger.records.projects.len() || !slots.contains_key(project) {
            slots.retain(|name, _| ledger.records.projects.contains_key(name));
        }
        ledger.project(project)?;
        Ok(slots.entry(project.to_owned()).or_default().clone())
    }

    /// Spares reading all of `history` back, once `revision` is committed.
    pub(crate) async fn expect(
        &self,
        store: &Store,
        project: &str,
        revision: &Revision,
        history: History,
    ) -> Result<(), Error> {
        self.slot(store, project)?.lock().await.expected = Some((revision.head.clone(), history));
        Ok(())
    }

    pub(crate) async fn get(
        &self,
        store: &Store,
        project: &str,
        audience: Audience,
    ) -> Result<Opened, Error> {
        let slot = self.slot(store, project)?;
        let mut slot = slot.lock().await;
        let trusted = slot.trusted(store, project).await?;
        if audience == Audience::Trusted {
            return Ok(trusted);
        }
        let history = match &slot.for_anyone {
            Some(history) => history.clone(),
            None => {
                let copy =
                    spawn_blocking(move || causes::for_anyone(History::clone(&trusted.history)));
                slot.for_anyone.insert(Arc::new(copy.await?)).clone()
            }
        };
        Ok(Opened {
            version: trusted.version,
            history,
            journal: trusted.journal.for_anyone(),
        })
    }
}

impl Slot {
    async fn trusted(&mut self, store: &Store, project: &str) -> Result<Opened, Error> {
        let (version, head, parts, pages) = {
            let ledger = store.ledger.get();
            let project = ledger.project(project)?;
            if let Some(opened) = self
                .trusted
                .as_ref()
                .filter(|it| it.version == project.history)
            {
                return Ok(opened.clone());
            }
            let parts = project.holdings.iter().flat_map(|it| it.parts.values());
            let parts: Result<Vec<_>, _> = parts.map(|part| ledger.sealed(Some(part))).collect();
            let pages = project.holdings.as_ref().map_or(&[][..], |it| &it.journal);
            (
                project.history.clone(),
                ledger.sealed(project.history.as_ref())?,
                parts?,
                pages::hold(&ledger, pages)?,
            )
        };
        let stale = std::mem::take(self);
        let vault = store.vault.clone();
        let open = move || {
            drop(stale.for_anyone);
            let journal = Journal::open(&vault, pages, stale.trusted.map(|opened| opened.journal))?;
            let history = match stale.expected {
                Some((expected, history)) if expected == version => history,
                _ => parts::join(
                    vault.join(&head)?,
                    parts.iter().map(|part| vault.join(part)),
                )?,
            };
            Ok::<_, Error>(Opened {
                version,
                history: Arc::new(history),
                journal,
            })
        };
        Ok(self.trusted.insert(spawn_blocking(open).await??).clone())
    }
}
