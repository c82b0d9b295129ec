//! What muster logs in with: key files, their certificates, and the SSH agent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_files as files;
use muster_proto::{Reason, Unread};
use russh::AgentAuthError;
use russh::client::{AuthResult, Handle, Handler};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use super::Failure;

#[derive(Clone)]
pub(super) enum Identity {
    Key(Arc<PrivateKey>),
    Certified(Arc<PrivateKey>, Arc<Certificate>),
    InAgent(SshAgent, Arc<AgentIdentity>),
}

/// The key at `path`, after the certificate beside it if there is one, as OpenSSH offers them.
pub(super) fn from_file(path: &Path) -> Result<Vec<Identity>, Unread> {
    let unusable = |problem: &dyn std::fmt::Display| Unread::unusable_file("key", path, problem);
    let text = files::read_settings(path).map_err(|error| unusable(&error))?;
    let lines: Vec<&str> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let key =
        russh::keys::decode_secret_key(&lines.join("\n"), None).map_err(|error| match error {
            russh::keys::Error::KeyIsEncrypted => {
                unusable(&"it has a passphrase; add it to an SSH agent instead")
            }
            _ => {
                unusable(&"it is not a private key in OpenSSH or PEM format, without a passphrase")
            }
        })?;
    match key.algorithm() {
        Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. } => {}
        Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256 => {
            return Err(unusable(
                &"only its security key can sign; add it to an SSH agent instead",
            ));
        }
        other => {
            return Err(unusable(&format!(
                "muster cannot sign with a key of type {other}"
            )));
        }
    }
    let key = Arc::new(key);

    let mut certificate_path = PathBuf::from(path);
    certificate_path.as_mut_os_string().push("-cert.pub");
    let certificate = files::read_settings(&certificate_path).ok();
    let certificate = certificate.and_then(|text| Certificate::from_openssh(text.trim()).ok());
    let certified =
        certificate.map(|certificate| Identity::Certified(key.clone(), Arc::new(certificate)));
    Ok(certified.into_iter().chain([Identity::Key(key)]).collect())
}

pub(super) async fn from_agent() -> Result<Vec<Identity>, Unread> {
    let mut client = AgentClient::connect_env().await.map_err(agent_problem)?;
    let held = client.request_identities().await.map_err(agent_problem)?;
    if held.is_empty() {
        return Err(agent_problem("it holds no keys"));
    }
    let agent = SshAgent(Arc::new(Mutex::new(Some(client))));
    Ok(held
        .into_iter()
        .map(|identity| Identity::InAgent(agent.clone(), Arc::new(identity)))
        .collect())
}

pub(super) fn agent_problem(problem: impl std::fmt::Display) -> Unread {
    Unread::new(
        Reason::Settings,
        format!(
            "There is no key file to log in with, and the SSH agent cannot be used: {problem}."
        ),
        "Name the key with --identity (in a cluster, on the agent), or load it into the SSH agent at SSH_AUTH_SOCK.",
    )
}

impl Identity {
    pub(super) fn public_key(&self) -> KeyData {
        match self {
            Self::Key(key) | Self::Certified(key, _) => key.public_key().key_data().clone(),
            Self::InAgent(_, identity) => identity.public_key().key_data().clone(),
        }
    }

    /// Whether the server accepts this identity for `user`.
    pub(super) async fn log_in<H: Handler>(
        &self,
        handle: &mut Handle<H>,
        user: &str,
        legacy: bool,
    ) -> Result<AuthResult, Failure> {
        let is_rsa = self.public_key().algorithm().is_rsa();
        let hash = match is_rsa {
            false => None,
            true => match handle.best_supported_rsa_hash().await? {
                Some(None) | None if legacy => None,
                best => best.flatten().or(Some(HashAlg::Sha256)),
            },
        };
        let by_agent = match self {
            // Signing at once saves the round trip of asking whether the key would do.
            Self::Key(key) => {
                return Ok(handle
                    .authenticate_publickey_direct(
                        user,
                        PrivateKeyWithHashAlg::new(key.clone(), hash),
                    )
                    .await?);
            }
            Self::Certified(key, certificate) => {
                let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
                return Ok(handle
                    .authenticate_openssh_cert(user, key, (**certificate).clone())
                    .await?);
            }
            Self::InAgent(agent, identity) => match (**identity).clone() {
                AgentIdentity::PublicKey { key, .. } => {
                    handle
                        .authenticate_publickey_with(user, key, hash, &mut agent.clone())
                        .await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    handle
                        .authenticate_certificate_with(user, certificate, hash, &mut agent.clone())
                        .await
                }
            },
        };
        by_agent.map_err(|error| match error {
            AgentAuthError::Send(_) => russh::Error::SendError.into(),
            AgentAuthError::Key(error) => Failure::Refused(agent_problem(error)),
        })
    }
}

/// One connection to the SSH agent, shared by all logins.
#[derive(Clone)]
pub(super) struct SshAgent(Arc<Mutex<Option<AgentClient<UnixStream>>>>);

impl russh::Signer for SshAgent {
    type Error = AgentAuthError;

    async fn auth_sign(
        &mut self,
        key: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, AgentAuthError> {
        let mut shared = self.0.lock().await;
        // Taken out meanwhile: a request cut off by a time-out would leave its reply for the next.
        let mut client = match shared.take() {
            Some(client) => client,
            None => AgentClient::connect_env().await?,
        };
        let signed = client.sign_request(key, hash, data).await?;
        *shared = Some(client);
        Ok(signed)
    }
}
