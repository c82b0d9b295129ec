//! The keys and known_hosts files of one run, each read once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_files as files;
use muster_proto::{Endpoint, Reason, Unread};
use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;
use tokio::sync::OnceCell;

use super::connection::Server;
use super::host_key::{Listing, Trust};
use super::identities::{self, Identity};
use super::known_hosts::KnownHosts;
use crate::settings::Settings;

const AGENT_TIMEOUT: Duration = Duration::from_secs(10);

type Loaded<T> = Mutex<HashMap<PathBuf, Result<T, Unread>>>;

#[derive(Default)]
pub(super) struct Keyring {
    keys: Loaded<Vec<Identity>>,
    known_hosts: Loaded<Arc<KnownHosts>>,
    agent: OnceCell<Result<Vec<Identity>, Unread>>,
}

impl Keyring {
    pub(super) async fn server(
        &self,
        settings: &Settings,
        endpoint: &Endpoint,
        name: String,
    ) -> Result<Server, Unread> {
        Ok(Server {
            identities: self.identities(settings, endpoint).await?,
            trust: self.trust(settings, endpoint)?,
            endpoint: endpoint.clone(),
            name,
        })
    }

    async fn identities(
        &self,
        settings: &Settings,
        endpoint: &Endpoint,
    ) -> Result<Vec<Identity>, Unread> {
        let paths = settings.identity_files(endpoint);
        if paths.is_empty() {
            let list = || async {
                let listed = tokio::time::timeout(AGENT_TIMEOUT, identities::from_agent()).await;
                listed.unwrap_or_else(|_| Err(identities::agent_problem("it does not answer")))
            };
            return self.agent.get_or_init(list).await.clone();
        }
        let each = paths
            .iter()
            .map(|path| load(&self.keys, path, identities::from_file));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn trust(&self, settings: &Settings, endpoint: &Endpoint) -> Result<Trust, Unread> {
        let Some(path) = settings.known_hosts_file(endpoint) else {
            return pin(endpoint).map(Trust::Pinned);
        };
        let read = |path: &Path| match files::read_settings(path) {
            Ok(text) => Ok(Arc::new(KnownHosts::parse(&text))),
            Err(error) => Err(Unread::unusable_file("known_hosts", path, error)),
        };
        let is_pinned = endpoint.pinned_host_key.is_some();
        let trusts_pin = is_pinned
            && settings
                .policy
                .as_ref()
                .is_some_and(|policy| policy.trusts_pins);
        if trusts_pin && matches!(path.try_exists(), Ok(false)) {
            // Without the file, nothing is revoked.
            return pin(endpoint).map(Trust::Pinned);
        }
        let known = load(&self.known_hosts, &path, read)?;
        let listing = Listing::new(known, path.display().to_string(), endpoint);
        Ok(if trusts_pin {
            Trust::PinnedUnlessRevoked(pin(endpoint)?, listing)
        } else if is_pinned {
            Trust::PinnedAndListed(pin(endpoint)?, listing)
        } else {
            Trust::Listed(listing)
        })
    }
}

fn pin(endpoint: &Endpoint) -> Result<KeyData, Unread> {
    let words: Vec<&str> = endpoint
        .pinned_host_key()
        .split_whitespace()
        .take(2)
        .collect();
    match PublicKey::from_openssh(&words.join(" ")) {
        Ok(key) => Ok(key.key_data().clone()),
        Err(_) => Err(Unread::new(
            Reason::Settings,
            format!("The `host_key` of {endpoint} is not a public key."),
            "Write it as in a .pub file: the key's type, a space, and the key in base64.",
        )),
    }
}

fn load<T: Clone>(
    loaded: &Loaded<T>,
    path: &Path,
    read: impl FnOnce(&Path) -> Result<T, Unread>,
) -> Result<T, Unread> {
    let mut loaded = loaded.lock().unwrap_or_else(PoisonError::into_inner);
    loaded
        .entry(path.to_owned())
        .or_insert_with(|| read(path))
        .clone()
}
