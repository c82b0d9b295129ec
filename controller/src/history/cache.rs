//! The projects' histories, opened once for each check.

use std::collections::HashMap;
use std::sync::Arc;

use muster_drift::Audience;
use muster_proto::History;
use tokio::sync::Mutex;

use crate::store::{Error, Store, spawn_blocking};
use crate::wire::Blob;

#[derive(Default)]
pub(crate) struct Histories(Mutex<HashMap<(String, Audience), Opened>>);

type Opened = (Option<Blob>, Arc<History>);

impl Histories {
    pub(crate) async fn get(
        &self,
        store: &Store,
        project: &str,
        audience: Audience,
    ) -> Result<Arc<History>, Error> {
        let key = (project.to_owned(), audience);
        let mut opened = self.0.lock().await;
        let (blob, sealed) = {
            let ledger = store.ledger.get();
            opened.retain(|(name, _), _| ledger.records.projects.contains_key(name));
            let blob = &ledger.project(project)?.history;
            if let Some((_, history)) = opened.get(&key).filter(|(known, _)| known == blob) {
                return Ok(history.clone());
            }
            (blob.clone(), ledger.sealed(blob.as_ref())?)
        };
        let vault = store.vault.clone();
        let open = move || match audience {
            Audience::Trusted => vault.join(&sealed),
            Audience::Anyone => vault.join(&sealed).map(super::causes::for_anyone),
        };
        let history: Arc<History> = Arc::new(spawn_blocking(open).await??);
        opened.insert(key, (blob, history.clone()));
        Ok(history)
    }
}
