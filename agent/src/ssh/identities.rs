//! What muster logs in with, and in which order: key files, certificates, and the SSH agent's keys.

use std::sync::Arc;

use russh::AgentAuthError;
use russh::client::{AuthResult, Handle, Handler};
use russh::keys::agent::AgentIdentity;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg};

use super::algorithms::Signatures;
use super::key_file::KeyFile;
use super::ssh_agent::HeldKey;

#[derive(Clone)]
pub(super) struct Identity {
    pub public_key: KeyData,
    certificate: Option<Arc<Certificate>>,
    signer: Signer,
}

#[derive(Clone)]
enum Signer {
    File(Arc<PrivateKey>),
    Agent(HeldKey),
}

pub(super) enum LoginError {
    ConnectionLost,
    AgentRefused,
}

/// All that one login could use.
pub(super) struct Candidates<'a> {
    pub files: &'a [KeyFile],
    /// If there are any, they take the place of those beside the files.
    pub certificates: &'a [Arc<Certificate>],
    pub in_agent: &'a [HeldKey],
    pub offers_all_agent_keys: bool,
}

impl Candidates<'_> {
    /// ssh's order: certificates that are named, named keys that the agent holds, its other keys, and other named keys.
    pub(super) fn in_order(&self) -> Vec<Identity> {
        let mut named = Vec::new();
        for file in self.files {
            if self.certificates.is_empty() {
                named.extend(file.certificate.iter().filter_map(|it| self.certified(it)));
            }
            named.extend(file.public.iter().filter_map(|key| self.plain(key)));
        }
        let held = Vec::from_iter(self.in_agent.iter().map(Identity::held));
        let has = |identities: &[Identity], identity: &Identity| {
            let mut keys = identities.iter().map(|it| &it.public_key);
            keys.any(|key| *key == identity.public_key)
        };
        let certified = self.certificates.iter().filter_map(|it| self.certified(it));
        let named_and_held = named.iter().filter(|it| has(&held, it));
        let offered_by_agent = held
            .iter()
            .filter(|it| self.offers_all_agent_keys || has(&named, it));
        let uncertified = named_and_held.chain(offered_by_agent).chain(&named);

        let mut ordered: Vec<Identity> = Vec::new();
        for identity in certified.chain(uncertified.cloned()) {
            if !ordered.iter().any(|it| it.is_same_as(&identity)) {
                ordered.push(identity);
            }
        }
        ordered
    }

    pub(super) fn can_sign_for(&self, file: &KeyFile) -> bool {
        file.public.iter().any(|key| self.plain(key).is_some())
    }

    /// A file signs sooner than an agent.
    fn plain(&self, key: &KeyData) -> Option<Identity> {
        let mut private_keys = self.files.iter().filter_map(|it| it.private.as_ref().ok());
        let signer = match private_keys.find(|it| it.public_key().key_data() == key) {
            Some(private) => Signer::File(private.clone()),
            None => {
                let mut held = self.in_agent.iter();
                let held = held.find(|it| it.identity.public_key().key_data() == key)?;
                Signer::Agent(held.clone())
            }
        };
        Some(Identity {
            public_key: key.clone(),
            certificate: None,
            signer,
        })
    }

    fn certified(&self, certificate: &Arc<Certificate>) -> Option<Identity> {
        Some(Identity {
            certificate: Some(certificate.clone()),
            ..self.plain(certificate.public_key())?
        })
    }
}

impl Identity {
    fn held(held: &HeldKey) -> Self {
        Self {
            public_key: held.identity.public_key().key_data().clone(),
            certificate: match &*held.identity {
                AgentIdentity::PublicKey { .. } => None,
                AgentIdentity::Certificate { certificate, .. } => {
                    Some(Arc::new(certificate.clone()))
                }
            },
            signer: Signer::Agent(held.clone()),
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.public_key == other.public_key && self.certificate == other.certificate
    }

    /// Those of the allowed signatures that it can make.
    pub(super) fn signatures(&self, allowed: &Signatures) -> Vec<Algorithm> {
        allowed.of(&self.public_key.algorithm(), self.certificate.is_some())
    }

    /// Whether the server accepts this identity for `user`.
    pub(super) async fn log_in<H: Handler>(
        &self,
        handle: &mut Handle<H>,
        user: &str,
        allowed: &Signatures,
    ) -> Result<AuthResult, LoginError> {
        let hash = if self.public_key.is_rsa() {
            let servers_best = handle.best_supported_rsa_hash().await?.flatten();
            rsa_hash(&self.signatures(allowed), servers_best)
        } else {
            None
        };
        let certificate = self.certificate.as_deref().cloned();
        Ok(match (self.signer.clone(), certificate) {
            // Signing at once saves the round trip of asking whether the key would do.
            (Signer::File(key), None) => {
                let key = PrivateKeyWithHashAlg::new(key, hash);
                handle.authenticate_publickey_direct(user, key).await?
            }
            (Signer::File(key), Some(certificate)) => {
                let key = PrivateKeyWithHashAlg::new(key, hash);
                let login = handle.authenticate_openssh_cert(user, key, certificate);
                login.await?
            }
            (Signer::Agent(mut held), None) => {
                let key = self.public_key.clone().into();
                let login = handle.authenticate_publickey_with(user, key, hash, &mut held);
                login.await?
            }
            (Signer::Agent(mut held), Some(certificate)) => {
                let login =
                    handle.authenticate_certificate_with(user, certificate, hash, &mut held);
                login.await?
            }
        })
    }
}

/// None is SHA-1. A server that names no hash may still know SHA-256.
fn rsa_hash(allowed: &[Algorithm], servers_best: Option<HashAlg>) -> Option<HashAlg> {
    let by_preference = [servers_best, Some(HashAlg::Sha256), Some(HashAlg::Sha512)];
    let is_allowed = |&hash: &Option<HashAlg>| allowed.contains(&Algorithm::Rsa { hash });
    by_preference.into_iter().find(is_allowed).flatten()
}

impl From<russh::Error> for LoginError {
    fn from(_: russh::Error) -> Self {
        Self::ConnectionLost
    }
}

impl From<AgentAuthError> for LoginError {
    fn from(error: AgentAuthError) -> Self {
        match error {
            AgentAuthError::Send(_) => Self::ConnectionLost,
            AgentAuthError::Key(_) => Self::AgentRefused,
        }
    }
}
