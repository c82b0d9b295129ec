//! The file with the cluster key and those before it.

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use muster_files::{read_settings, write_private};

use super::Settings;
use crate::store::Store;
use crate::store::vault::Vault;

#[derive(Clone)]
pub(super) struct KeyFile {
    path: PathBuf,
    /// In the data folder: the keys that a read-only file could not take, sealed with that file's.
    supplement: PathBuf,
}

impl KeyFile {
    pub(super) fn of(settings: &Settings) -> Self {
        let default = || settings.data_dir.join("cluster.key");
        Self {
            path: settings.cluster_key.clone().unwrap_or_else(default),
            supplement: settings.data_dir.join("later-keys.sealed"),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.path.exists()
    }

    fn read(&self) -> anyhow::Result<Vault> {
        let read = || {
            Vault::from_text(&read_settings(&self.path)?).context("it does not hold a cluster key")
        };
        read().with_context(|| {
            format!(
                "the cluster key {} cannot be used. Copy it from another controller",
                self.path.display()
            )
        })
    }

    pub(super) fn load(&self) -> anyhow::Result<Vault> {
        let vault = self.read()?;
        if self.supplement.exists() {
            let sealed = std::fs::read(&self.supplement)
                .with_context(|| format!("{} cannot be read", self.supplement.display()))?;
            // A wrong key is reported when it fails to open the ledger.
            vault.learn(vault.open(&sealed).unwrap_or_default().as_chunks().0);
        }
        Ok(vault)
    }

    /// After this, `load` gives every key of `vault`. The file never loses a key.
    pub(super) fn keep(&self, vault: &Vault) -> anyhow::Result<()> {
        if !self.exists() {
            return write_private(&self.path, vault.to_text().as_bytes());
        }
        let stored = self.read()?;
        let is_stored = |key: &[u8; 32]| stored.keys().contains(key);
        if vault.keys().iter().all(is_stored) {
            return Ok(());
        }
        ensure!(
            vault.keys().iter().any(is_stored),
            "{} holds another cluster's key",
            self.path.display()
        );
        vault.learn(&stored.keys());
        self.replace(vault).or_else(|error| {
            tracing::warn!(
                "{error:#}, so it lacks the key that new backups need. Replace it with the file from `muster backup --key-out`"
            );
            write_private(&self.supplement, &stored.seal(vault.keys().concat()))
        })
    }

    fn replace(&self, vault: &Vault) -> anyhow::Result<()> {
        let path = self.path.canonicalize()?;
        ensure!(
            !path.metadata()?.permissions().readonly(),
            "{} is read-only",
            path.display()
        );
        write_private(&path, vault.to_text().as_bytes())
    }

    /// A failure here loses nothing: the ledger holds each new key for this controller.
    pub(super) async fn keep_up(&self, store: &Store) -> Infallible {
        let mut changes = store.ledger.watch_trust();
        loop {
            let (file, vault) = (self.clone(), store.vault.clone());
            if let Ok(Err(error)) = crate::store::spawn_blocking(move || file.keep(&vault)).await {
                tracing::warn!("the cluster key was not saved: {error:#}");
            }
            changes.changed().await.expect("the store holds the sender");
        }
    }
}
