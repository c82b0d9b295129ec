//! The keys and known_hosts files of one run, each read once.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_files as files;
use muster_proto::{Endpoint, Reason, Unread};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, PublicKey};
use tokio::sync::OnceCell;

use super::algorithms::Algorithms;
use super::host_key::{Approval, Listing, Trust};
use super::identities::{Candidates, Identity};
use super::key_file::{self, KeyFile};
use super::known_hosts::KnownHosts;
use super::login::Server;
use super::ssh_agent::{self, HeldKey};
use crate::settings::{KeySources, Need, Settings};

type Loaded<T> = Mutex<HashMap<PathBuf, T>>;
type AgentKeys = Result<Vec<HeldKey>, String>;

#[derive(Default)]
pub(super) struct Keyring {
    keys: Loaded<KeyFile>,
    certificates: Loaded<Result<Arc<Certificate>, String>>,
    agents: Loaded<Arc<OnceCell<AgentKeys>>>,
    known_hosts: Loaded<Result<Arc<KnownHosts>, Arc<io::Error>>>,
    revocations: Loaded<Result<Arc<KnownHosts>, Unread>>,
}

impl Keyring {
    pub(super) async fn server(
        &self,
        settings: &Settings,
        endpoint: &Endpoint,
        name: String,
    ) -> Result<Server, Unread> {
        let algorithms = Algorithms::of(endpoint)?;
        let (mut identities, mut left_out) = self.identities(&settings.keys(endpoint)).await?;
        let found = identities.len();
        identities.retain(|it| !it.signatures(&algorithms.user_keys).is_empty());
        if identities.len() < found {
            left_out.push("keys of a type that PubkeyAcceptedAlgorithms leaves out".into());
        }
        if identities.is_empty() {
            return Err(Unread::new(
                Reason::Settings,
                format!("There is no key to log in with: {}.", left_out.join("; ")),
                "Name the key with --identity (in a cluster, on the agent), or load it into the SSH agent at SSH_AUTH_SOCK.",
            ));
        }
        Ok(Server {
            identities,
            left_out,
            trust: self.trust(settings, endpoint, &algorithms)?,
            algorithms,
            endpoint: endpoint.clone(),
            name,
        })
    }

    /// What to offer, and what cannot be offered, with why.
    async fn identities(
        &self,
        sources: &KeySources,
    ) -> Result<(Vec<Identity>, Vec<String>), Unread> {
        let mut left_out = Vec::new();
        let paths = sources.files.iter();
        let files = Vec::from_iter(paths.map(|path| load(&self.keys, path, KeyFile::read)));
        let mut certificates = Vec::new();
        for path in &sources.certificates {
            match load(&self.certificates, path, key_file::read_certificate) {
                Ok(certificate) => certificates.push(certificate),
                Err(problem) => left_out.push(format!("{} ({problem})", path.display())),
            }
        }
        let needs_agent = sources.offers_all_agent_keys
            || !certificates.is_empty()
            || files.iter().any(|file| file.private.is_err());
        let in_agent = if needs_agent {
            self.agent_keys(sources.agent.as_deref()).await
        } else {
            Ok(Vec::new())
        };
        let candidates = Candidates {
            files: &files,
            certificates: &certificates,
            in_agent: in_agent.as_deref().unwrap_or_default(),
            offers_all_agent_keys: sources.offers_all_agent_keys,
        };

        for (path, file) in sources.files.iter().zip(&files) {
            match (&file.private, sources.need) {
                _ if candidates.can_sign_for(file) => {}
                (Err(problem), Need::Each) => {
                    return Err(Unread::unusable_file("key", path, problem));
                }
                (Err(problem), need) if file.exists || need == Need::Any => {
                    left_out.push(format!("{} ({problem})", path.display()));
                }
                _ => {}
            }
        }
        let identities = candidates.in_order();
        if identities.is_empty() {
            if sources.need == Need::None {
                left_out.push("~/.ssh has no usable key with one of ssh's default names".into());
            }
            let problem = in_agent.err().unwrap_or("it holds none that fits".into());
            left_out.push(format!("the SSH agent cannot be used: {problem}"));
        }
        Ok((identities, left_out))
    }

    async fn agent_keys(&self, socket: Option<&Path>) -> AgentKeys {
        let socket = socket.ok_or("SSH_AUTH_SOCK is not set, or IdentityAgent names none")?;
        let listed = load(&self.agents, socket, |_| Arc::default());
        listed.get_or_init(|| ssh_agent::keys(socket)).await.clone()
    }

    fn trust(
        &self,
        settings: &Settings,
        endpoint: &Endpoint,
        algorithms: &Algorithms,
    ) -> Result<Trust, Unread> {
        let Some(sources) = settings.known_hosts(endpoint) else {
            return pin(endpoint).map(Trust::Pinned);
        };
        let is_pinned = endpoint.pinned_host_key.is_some();
        let trusts_pin = is_pinned && settings.policy.as_ref().is_some_and(|it| it.trusts_pins);
        let approval = match (&settings.policy, &endpoint.approved_host_key) {
            (None, _) => Approval::Impossible,
            (Some(policy), Some(key)) if policy.trusts_approvals => Approval::Given(key.clone()),
            (Some(_), _) => Approval::Lacking,
        };
        let needs_no_file = trusts_pin
            || settings
                .policy
                .as_ref()
                .is_some_and(|it| it.trusts_approvals);
        let read = |path: &Path| {
            let text = files::read_settings(path)?;
            Ok(Arc::new(KnownHosts::parse(path, &text)))
        };
        let mut known = Vec::new();
        for path in &sources.files {
            match load(&self.known_hosts, path, read) {
                Ok(file) => known.push(file),
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound
                        && (needs_no_file || sources.need != Need::Each) => {}
                Err(error) => return Err(Unread::unusable_file("known_hosts", path, error)),
            }
        }
        if known.is_empty() {
            let usual = sources.files.first();
            let usual = usual.map_or(Path::new("any known_hosts file"), PathBuf::as_path);
            known.push(Arc::new(KnownHosts::parse(usual, "")));
        }
        let revocations = match &sources.revoked_keys {
            Some(path) => Some(load(&self.revocations, path, read_revocations)?),
            None => None,
        };
        let mut listing = Listing::new(known, revocations, endpoint, &algorithms.authorities);
        listing.approval = approval;
        Ok(if trusts_pin {
            Trust::PinnedUnlessRevoked(pin(endpoint)?, listing)
        } else if is_pinned {
            Trust::PinnedAndListed(pin(endpoint)?, listing)
        } else {
            Trust::Listed(listing)
        })
    }
}

/// As for ssh, no host is trusted while the file cannot be read.
fn read_revocations(path: &Path) -> Result<Arc<KnownHosts>, Unread> {
    let read = || KnownHosts::revoking(path, &files::read_settings(path)?);
    read()
        .map(Arc::new)
        .map_err(|error| Unread::unusable_file("RevokedHostKeys", path, error))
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

fn load<T: Clone>(loaded: &Loaded<T>, path: &Path, read: impl FnOnce(&Path) -> T) -> T {
    let mut loaded = loaded.lock().unwrap_or_else(PoisonError::into_inner);
    loaded
        .entry(path.to_owned())
        .or_insert_with(|| read(path))
        .clone()
}
